package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/addresses"
)

// Loopback is what the managers of a Local may post messages to.
var Loopback = addresses.Policy{netip.MustParsePrefix("127.0.0.1/32")}

// Receiver takes the messages of notify.
type Receiver struct {
	URL string

	mu       sync.Mutex
	messages []Message
}

// Message is what a Receiver got. Type and Data are set if it has the format Standard.
type Message struct {
	Header http.Header `json:"-"`
	Body   string      `json:"-"`
	Type   string      `json:"type"`
	Data   struct {
		Name, Reason, Task, Message string
		Commands                    []string
	} `json:"data"`
}

// ID returns what is the same when a message is sent again.
func (m Message) ID() string { return m.Header.Get("Webhook-Id") }

// StartReceiver starts one until the spec ends, and puts its URL under the key "url" of a Secret.
func (s *Space) StartReceiver(secret string) *Receiver {
	GinkgoHelper()
	listener, err := net.Listen("tcp", s.Host+":0")
	Expect(err).NotTo(HaveOccurred())
	r := &Receiver{}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: r}}
	server.Start()
	DeferCleanup(server.Close)
	r.URL = server.URL + "/secret-path"
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {url: %q}}`, secret, r.URL))
	return r
}

func (r *Receiver) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	message := Message{Header: request.Header, Body: string(body)}
	if err != nil || json.Unmarshal(body, &message) != nil {
		panic(http.ErrAbortHandler)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	isRepeat := func(earlier Message) bool { return earlier.ID() == message.ID() && earlier.Body == message.Body }
	if !slices.ContainsFunc(r.messages, isRepeat) {
		r.messages = append(r.messages, message)
	}
}

// Messages returns those that have come, in order and without their repeats.
func (r *Receiver) Messages() []Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.messages)
}

// Types returns the Type of each of the Messages.
func (r *Receiver) Types() (types []string) {
	for _, message := range r.Messages() {
		types = append(types, message.Type)
	}
	return types
}
