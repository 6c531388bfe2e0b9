package harness

import (
	"context"
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/protocol"
)

// ReaderToken returns a token that reads the Space's journals.
func (s *Space) ReaderToken() (token string) {
	GinkgoHelper()
	Eventually(func() error {
		request, err := s.Clientset.CoreV1().ServiceAccounts(s.Name).CreateToken(context.Background(), protocol.Reader,
			&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{protocol.ReaderAudience}}}, metav1.CreateOptions{})
		if err == nil {
			token = request.Status.Token
		}
		return err
	}).Should(Succeed())
	return token
}

// History reads a scope's whole journal as a user does, through the API server of the real cluster.
func (s *Space) History(scope types.UID) ([]protocol.Record, error) { return s.Records(scope, "") }

// Records is History with only the records of one kind.
func (s *Space) Records(scope types.UID, kind string) (all []protocol.Record, err error) {
	for token, after := s.ReaderToken(), int64(0); ; after = all[len(all)-1].ID {
		data, err := s.Clientset.CoreV1().RESTClient().Get().Namespace("belay-system").Resource("services").Name("https:belay-gateway:443").
			SubResource("proxy").Suffix(protocol.HistoryPath, string(scope)).Param("kind", kind).Param("after", fmt.Sprint(after)).
			SetHeader(protocol.HeaderToken, token).DoRaw(context.Background())
		var page []protocol.Record
		if err == nil {
			err = json.Unmarshal(data, &page)
		}
		if err != nil || len(page) == 0 {
			return all, err
		}
		all = append(all, page...)
	}
}
