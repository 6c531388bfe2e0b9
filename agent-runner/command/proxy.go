package command

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/internal/protocol"
)

// proxy is the provider as one task's program sees it. It listens on loopback, where its key keeps
// out the other tasks of the Pod.
type proxy struct {
	// model has no Name if the agent has no AgentModel.
	model    protocol.Model
	key, url string
	server   *http.Server
	forward  *httputil.ReverseProxy
}

func startProxy(session protocol.Session, models []protocol.Model, shown *live.Task) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{key: "belay-" + rand.Text(), url: "http://" + listener.Addr().String()}
	if len(models) > 0 {
		p.model = models[0]
	}
	p.forward = &httputil.ReverseProxy{
		Rewrite:       dropHeaders,
		Transport:     newForwarder(session, p.model.Name, shown),
		FlushInterval: -1,
		ErrorHandler:  answerError,
		// A stream that breaks off is the program's to report.
		ErrorLog: log.New(io.Discard, "", 0),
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
	case p.model.Name == "":
		refuse(w, http.StatusNotFound, `this agent has no AgentModel; set its model, or create one named "default"`)
	case !strings.HasPrefix(r.URL.Path, "/v1/") || strings.Contains(r.URL.Path, ".."):
		refuse(w, http.StatusNotFound, "Belay forwards only model endpoints under /v1/")
	default:
		p.forward.ServeHTTP(w, r)
	}
}

// dropHeaders removes the task's key, and what asks for more than a plain request and response. A program
// that asks for a WebSocket then gets a refusal from the gateway.
func dropHeaders(r *httputil.ProxyRequest) {
	for _, name := range []string{"X-Api-Key", "Connection", "Upgrade", "Expect", "Accept-Encoding", "Content-Length"} {
		r.Out.Header.Del(name)
	}
}

// answerError answers a call that got no response from the provider.
func answerError(w http.ResponseWriter, r *http.Request, err error) {
	if refused, ok := errors.AsType[*protocol.RefusedError](err); ok {
		refuse(w, refused.Status, refused.Message)
		return
	}
	// An error could make the program fail the task, so after a lost lease it waits to be stopped.
	if errors.Is(err, protocol.ErrLeaseLost) {
		<-r.Context().Done()
	}
	panic(http.ErrAbortHandler)
}

// refuse answers in a form that the SDKs of both providers read.
func refuse(w http.ResponseWriter, status int, message string) {
	quoted, _ := json.Marshal(message)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"type":"error","error":{"type":"invalid_request_error","message":%s}}`, quoted)
}
