package protocol_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
)

func TestProtocol(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Protocol")
}

// gateway is a TLS server that gives its nth request to the nth handler.
type gateway struct {
	protocol.Session
	tokenPath string
	requests  atomic.Int32
}

func startGateway(handlers ...http.HandlerFunc) *gateway {
	g := &gateway{tokenPath: filepath.Join(GinkgoT().TempDir(), "token")}
	Expect(os.WriteFile(g.tokenPath, []byte("first"), 0o600)).To(Succeed())
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(g.requests.Add(1)), len(handlers))-1](w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	DeferCleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	client, err := protocol.NewClient(server.URL, ca, g.tokenPath)
	Expect(err).NotTo(HaveOccurred())
	g.Session = protocol.Session{Client: client, Lease: "lease"}
	return g
}

func ownError(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(protocol.HeaderError, "true")
		http.Error(w, "the cause", status)
	}
}

// echo replies with the request's token, path and body.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = fmt.Fprintf(w, `{"text": %q}`, r.Header.Get("Authorization")+" "+r.URL.RequestURI()+" "+string(body))
}

func breakOff(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, `{"text": "ha`)
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

var _ = Describe("The client", func() {
	request := protocol.Request{Key: "<key>"}

	DescribeTable("sends the same request again", func(ctx context.Context, first http.HandlerFunc) {
		g := startGateway(first, echo)
		Expect(g.Ask(ctx, request)).To(HaveField("Text", `Bearer first /v1/leases/lease/requests {"key":"<key>"}`+"\n"))
		Expect(g.requests.Load()).To(BeEquivalentTo(2))
	},
		Entry("after an outage", ownError(http.StatusServiceUnavailable)),
		Entry("after a rate limit", ownError(http.StatusTooManyRequests)),
		Entry("after a response that broke off", http.HandlerFunc(breakOff)),
	)

	It("reads the token again after it was refused", func(ctx context.Context) {
		var g *gateway
		g = startGateway(func(w http.ResponseWriter, r *http.Request) {
			_ = os.WriteFile(g.tokenPath, []byte("second"), 0o600)
			ownError(http.StatusUnauthorized)(w, r)
		}, echo)
		Expect(g.Ask(ctx, request)).To(HaveField("Text", HavePrefix("Bearer second")))
	})

	DescribeTable("takes as final", func(ctx context.Context, status int, want error) {
		g := startGateway(ownError(status), echo)
		_, err := g.Ask(ctx, request)
		Expect(err).To(Equal(want))
	},
		Entry("a lost lease", http.StatusGone, protocol.ErrLeaseLost),
		Entry("a refusal", http.StatusConflict, &protocol.RefusedError{Status: http.StatusConflict, Message: "the cause"}),
	)

	It("waits until its context ends, and returns the cause of that", func() {
		ctx, cancel := context.WithCancelCause(context.Background())
		cause := errors.New("told to stop")
		away := ownError(http.StatusServiceUnavailable)
		g := startGateway(away, away, away, away, func(http.ResponseWriter, *http.Request) { cancel(cause) }, away)
		Expect(g.Ask(ctx, request)).Error().To(MatchError(cause))
	})

	It("refuses a request past the limit without sending it", func(ctx context.Context) {
		g := startGateway(echo)
		err := g.Append(ctx, protocol.Entry{Text: strings.Repeat("x", protocol.MaxBody)})
		Expect(err).To(HaveField("Status", http.StatusRequestEntityTooLarge))
		Expect(g.requests.Load()).To(BeZero())
	})

	It("needs a CA", func() {
		Expect(protocol.NewClient("https://gateway.invalid", nil, "")).Error().To(
			MatchError(ContainSubstring(protocol.EnvGatewayCA)))
	})
})

var _ = Describe("A model call", func() {
	post := func(g *gateway, stream bool) (status int, body string, err error) {
		transport := protocol.ModelTransport{Session: g.Session, Model: "default", Stream: stream}
		request := httptest.NewRequest(http.MethodPost, "https://any.invalid/v1/messages?beta=1", strings.NewReader("hi"))
		resp, err := transport.RoundTrip(request)
		Expect(err).NotTo(HaveOccurred())
		defer func() { _ = resp.Body.Close() }()
		content, err := io.ReadAll(resp.Body)
		return resp.StatusCode, string(content), err
	}

	It("goes to the lease's model, and is sent again if the gateway is lost in its reply", func() {
		_, body, err := post(startGateway(breakOff, echo), false)
		Expect(body, err).To(ContainSubstring("/v1/leases/lease/models/default/v1/messages?beta=1 hi"))
	})

	It("breaks off instead if it is streamed", func() {
		_, _, err := post(startGateway(breakOff, echo), true)
		Expect(err).To(HaveOccurred())
	})

	It("returns a provider's error as it is", func() {
		overloaded := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }
		status, _, err := post(startGateway(overloaded, echo), false)
		Expect(status, err).To(Equal(http.StatusServiceUnavailable))
	})
})
