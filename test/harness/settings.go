package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/protocol"
)

// Restart starts another manager, after change has altered its settings. The old ones come back when
// the spec ends.
func (l *Local) Restart(change func()) {
	GinkgoHelper()
	dir, url, configure := l.JournalDir, l.JournalURL, l.Configure
	serve := func() {
		l.StartManager()
		Eventually(func() error { _, err := l.get("/", ""); return err }).Should(MatchError(ContainSubstring("404")))
	}
	restart := func(change func()) {
		if l.stop != nil {
			serve() // one that is stopped while it starts reports that as an error
		}
		l.StopManager()
		change()
		serve()
	}
	DeferCleanup(restart, func() { l.JournalDir, l.JournalURL, l.Configure = dir, url, configure })
	restart(change)
}

// History reads the first page of a scope's history from the gateway. params is a query string.
func (l *Local) History(s *Space, scope types.UID, params string) (page []protocol.Record, err error) {
	body, err := l.get(protocol.HistoryPath+string(scope)+"?"+params, s.ReaderToken())
	if err == nil {
		err = json.Unmarshal(body, &page)
	}
	return page, err
}

func (l *Local) get(path, token string) ([]byte, error) {
	var ca corev1.Secret
	if err := l.Client.Get(context.Background(), client.ObjectKey{Namespace: "belay-system", Name: "belay-gateway-ca"}, &ca); err != nil {
		return nil, err
	}
	gateway, err := protocol.NewClient(l.GatewayURL, ca.Data[corev1.TLSCertKey], "")
	Expect(err).NotTo(HaveOccurred())
	request, err := http.NewRequest(http.MethodGet, l.GatewayURL+path, nil)
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set(protocol.HeaderToken, token)
	response, err := gateway.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}
