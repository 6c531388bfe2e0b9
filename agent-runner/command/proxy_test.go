package command

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
)

func TestCommand(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Command")
}

var _ = Describe("The proxy", func() {
	var p *proxy
	var requests chan http.Header
	// start runs a proxy whose gateway has a handler for its first request, and answers the others whole.
	start := func(first http.HandlerFunc) {
		requests = make(chan http.Header, 8)
		handlers := make(chan http.HandlerFunc, 1)
		handlers <- first
		gateway := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests <- r.Header
			w.Header().Set("Trailer", protocol.TrailerIncomplete)
			select {
			case handler := <-handlers:
				handler(w, r)
			default:
			}
		}))
		gateway.EnableHTTP2 = true
		gateway.StartTLS()
		DeferCleanup(gateway.Close)
		client := &protocol.Client{URL: gateway.URL, Transport: gateway.Client().Transport}
		client.Token = func() (string, error) { return "pod", nil }
		var err error
		p, err = startProxy(protocol.Session{Client: client, Lease: "lease"}, []protocol.Model{{Name: "default"}}, nil)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(p.close)
	}
	post := func(header http.Header) *http.Response {
		request, err := http.NewRequest(http.MethodPost, p.url+"/v1/messages", strings.NewReader(`{"stream": true}`))
		Expect(err).NotTo(HaveOccurred())
		request.Header = header
		request.Header.Set("X-Api-Key", p.key)
		resp, err := new(http.Transport).RoundTrip(request)
		Expect(err).NotTo(HaveOccurred())
		return resp
	}
	ask := func() {
		resp := post(http.Header{})
		defer func() { _ = resp.Body.Close() }()
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	sendEvent := func(w http.ResponseWriter) {
		_, _ = io.WriteString(w, "data: {}\n\n")
		_ = http.NewResponseController(w).Flush()
	}
	secondName := func() string {
		<-requests
		return (<-requests).Get(protocol.HeaderCall)
	}

	DescribeTable("names a repeated request", func(first http.HandlerFunc, suffix string) {
		start(first)
		ask()
		ask()
		Expect(secondName()).To(HaveSuffix(suffix))
	},
		Entry("anew after a whole reply", func(w http.ResponseWriter, _ *http.Request) { sendEvent(w) }, "/2"),
		Entry("alike after an error", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(529) }, "/1"),
		Entry("alike after a reply that the gateway calls incomplete", func(w http.ResponseWriter, _ *http.Request) {
			sendEvent(w)
			w.Header().Set(protocol.TrailerIncomplete, "true")
		}, "/1"),
		Entry("alike after the gateway was lost", func(w http.ResponseWriter, _ *http.Request) {
			sendEvent(w)
			panic(http.ErrAbortHandler)
		}, "/1"),
	)

	DescribeTable("names a request that is repeated after the program hung up", func(more bool, suffix string) {
		hungUp := make(chan struct{})
		start(func(w http.ResponseWriter, _ *http.Request) {
			sendEvent(w)
			<-hungUp
			if more {
				sendEvent(w)
			}
		})
		resp := post(http.Header{})
		Expect(bufio.NewReader(resp.Body).ReadString('\n')).To(Equal("data: {}\n"))
		f := p.forward.Transport.(*forwarder)
		f.mu.Lock()
		first := slices.Collect(maps.Keys(f.open))[0]
		f.mu.Unlock()
		Expect(resp.Body.Close()).To(Succeed())
		<-first.program.Done()
		close(hungUp)
		ask()
		Expect(secondName()).To(HaveSuffix(suffix))
	},
		Entry("anew if it had got the last event", false, "/2"),
		Entry("alike if it had not", true, "/1"),
	)

	It("passes on the program's headers, but not its key or a wish for a WebSocket", func() {
		start(func(http.ResponseWriter, *http.Request) {})
		resp := post(http.Header{"Anthropic-Beta": {"x"}, "Connection": {"Upgrade"}, "Upgrade": {"websocket"}})
		Expect(resp.Body.Close()).To(Succeed())
		Expect(<-requests).To(And(
			HaveKeyWithValue("Anthropic-Beta", []string{"x"}),
			HaveKeyWithValue("Authorization", []string{"Bearer pod"}),
			Not(HaveKey("X-Api-Key")), Not(HaveKey("Upgrade"))))
	})
})
