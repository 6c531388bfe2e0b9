package command

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
)

// proxy is the provider as one task's program sees it. It listens on loopback, where its key keeps
// out the other tasks of the Pod, and names each call so that the gateway can replay it.
type proxy struct {
	session protocol.Session
	// model has no Name if the agent has no AgentModel.
	model    protocol.Model
	key, url string
	server   *http.Server
	names    callNames
}

func startProxy(session protocol.Session, models []protocol.Model) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{session: session, key: "belay-" + rand.Text(), url: "http://" + listener.Addr().String(), names: callNames{used: map[string]bool{}}}
	if len(models) > 0 {
		p.model = models[0]
	}
	p.server = &http.Server{Handler: p, ReadHeaderTimeout: time.Minute}
	go func() { _ = p.server.Serve(listener) }()
	return p, nil
}

func (p *proxy) close() { _ = p.server.Close() }

// env points the providers' SDKs, and the programs built on them, at the proxy.
func (p *proxy) env(getenv func(string) string) []string {
	direct := strings.TrimPrefix(cmp.Or(getenv("no_proxy"), getenv("NO_PROXY"))+",127.0.0.1", ",")
	return []string{
		"ANTHROPIC_BASE_URL=" + p.url, "ANTHROPIC_API_KEY=" + p.key,
		"OPENAI_BASE_URL=" + p.url + "/v1", "OPENAI_API_BASE=" + p.url + "/v1", "OPENAI_API_KEY=" + p.key,
		"BELAY_MODEL=" + p.model.ID, "NO_PROXY=" + direct, "no_proxy=" + direct,
		// With any key in its environment, the OpenAI Agents SDK uploads each run's prompts and tool results to
		// OpenAI, whatever the base URL is. OpenAI would refuse the task's key, but only once it has been sent them.
		"OPENAI_AGENTS_DISABLE_TRACING=" + cmp.Or(getenv("OPENAI_AGENTS_DISABLE_TRACING"), "true"),
	}
}

func (p *proxy) authorized(r *http.Request) bool {
	is := func(key string) bool { return subtle.ConstantTimeCompare([]byte(key), []byte(p.key)) == 1 }
	return is(r.Header.Get("X-Api-Key")) || is(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !p.authorized(r):
		refuse(w, http.StatusUnauthorized, "send the key that is in ANTHROPIC_API_KEY and OPENAI_API_KEY")
		return
	case p.model.Name == "":
		refuse(w, http.StatusNotFound, `this agent has no AgentModel; set its model, or create one named "default"`)
		return
	case !strings.HasPrefix(r.URL.Path, "/v1/") || strings.Contains(r.URL.Path, ".."):
		refuse(w, http.StatusNotFound, "Belay forwards only model endpoints under /v1/")
		return
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, protocol.MaxBody+1))
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	name, answered := p.names.take(r.URL.Path, body), false
	defer func() {
		if !answered {
			p.names.giveBack(name)
		}
	}()
	out := r.Clone(r.Context())
	out.Body, out.Header = io.NopCloser(bytes.NewReader(body)), endToEnd(r.Header)
	out.Header.Set(protocol.HeaderCall, name)
	// A reply that is not streamed is read whole, so that losing the gateway costs only a wait.
	stream := gjson.GetBytes(body, "stream").Bool()
	resp, err := protocol.ModelTransport{Session: p.session, Model: p.model.Name, Stream: stream}.RoundTrip(out)
	if refused, ok := errors.AsType[*protocol.RefusedError](err); ok {
		refuse(w, refused.Status, refused.Message)
		return
	}
	if err != nil {
		// The lease is lost. An error could make the program fail the task, so it waits to be killed.
		<-r.Context().Done()
		return
	}
	defer func() { _ = resp.Body.Close() }()
	maps.Copy(w.Header(), endToEnd(resp.Header))
	w.WriteHeader(resp.StatusCode)
	relay := &relay{to: w, stream: stream}
	_, err = io.Copy(relay, resp.Body)
	answered = resp.StatusCode < 300 && relay.answered()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

// endToEnd drops the headers that belong to one connection, and the task's key.
func endToEnd(header http.Header) http.Header {
	header = header.Clone()
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade", "Expect",
		"Accept-Encoding", "Content-Length", "X-Api-Key"} {
		header.Del(name)
	}
	return header
}

// refuse answers in a form that the SDKs of both providers read.
func refuse(w http.ResponseWriter, status int, message string) {
	quoted, _ := json.Marshal(message)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"type":"error","error":{"type":"invalid_request_error","message":%s}}`, quoted)
}
