package modelproxy

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

func TestModelProxy(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(20 * time.Second)
	RunSpecs(t, "Model proxy")
}

const providerKey = "sk-provider/0123456789"

var (
	run   = journal.Ref{Scope: "scope", Task: "task", Run: "run"}
	paths = map[v1alpha1.API]string{
		v1alpha1.Anthropic: "v1/messages", v1alpha1.OpenAIResponses: "v1/responses", v1alpha1.OpenAIChat: "v1/chat/completions",
	}
	// lastEvent matches the event that ends a complete stream, and stopEvent the first that a caller acts on.
	lastEvent = MatchRegexp(`message_stop|\[DONE\]|response.completed`)
	stopEvent = MatchRegexp(`"stop_reason":"|"finish_reason":"|response.completed`)
)

// T is what a spec and a benchmark have in common.
type T interface {
	Cleanup(func())
	TempDir() string
	Fatal(...any)
}

// gateway is a proxy behind a stand-in for the gateway, which sends every request to one AgentModel.
type gateway struct {
	*Proxy
	url   string
	model *v1alpha1.AgentModel
	// call is the pattern of each Call.
	call Call

	mu      sync.Mutex
	reports []string
	callers int
	budgets []journal.Budget
}

func openSQLite(t T) *journal.Journal {
	j, err := journal.OpenSQLite(context.Background(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.Close() })
	return j
}

func newGateway(t T, j *journal.Journal, provider *scripted.Server, api scripted.API) *gateway {
	return newGatewayWithin(t, memory.NewQuota(memory.DefaultLimit), j, provider, api)
}

func newGatewayWithin(t T, quota *memory.Quota, j *journal.Journal, provider *scripted.Server, api scripted.API) *gateway {
	g := &gateway{Proxy: New(j, quota, clock.RealClock{}), model: &v1alpha1.AgentModel{
		Namespace: "team", Name: "default",
		Spec: v1alpha1.AgentModelSpec{API: v1alpha1.API(api), Model: "real-model", BaseURL: provider.BaseURL(api)},
	}}
	g.Start()
	g.call = Call{Ref: run, Model: g.model, APIKey: providerKey + "\n", Admit: func(context.Context) error { return nil },
		Report: func(problem string) { g.locked(func() { g.reports = append(g.reports, problem) }) }}
	g.call.Budgets = func(context.Context, time.Time) (budgets []journal.Budget, _ error) {
		g.locked(func() { budgets = g.budgets })
		return budgets, nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := g.call
		c.Key, c.Path = r.Header.Get(protocol.HeaderCall), r.URL.Path[1:]
		g.locked(func() { g.callers++ })
		defer g.locked(func() { g.callers-- })
		g.Serve(w, r, c)
	}))
	g.url = server.URL
	t.Cleanup(func() {
		g.kill()
		_ = server.Config.Close()
	})
	return g
}

// setup starts a provider, and a gateway to it on SQLite.
func setup(api scripted.API, script scripted.Script) (*gateway, *scripted.Server) {
	provider := startProvider(script)
	return newGateway(GinkgoT(), openSQLite(GinkgoT()), provider, api), provider
}

func startProvider(script scripted.Script) *scripted.Server {
	provider := scripted.Start(script, scripted.Options{Key: providerKey})
	DeferCleanup(provider.Close)
	return provider
}

func (g *gateway) locked(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *gateway) reported() (reports []string) {
	g.locked(func() { reports = g.reports })
	return reports
}

func (g *gateway) connected() (n int) {
	g.locked(func() { n = g.callers })
	return n
}

// kill drains with no time to spare.
func (g *gateway) kill() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	g.Drain(ctx)
}

func (g *gateway) body(stream bool, prompt string) string {
	flag := map[bool]string{true: "true", false: "false"}[stream]
	if g.model.Spec.API == v1alpha1.OpenAIResponses {
		return `{"model":"asked","stream":` + flag + `,"max_output_tokens":8000,"input":"` + prompt + `"}`
	}
	return `{"model":"asked","stream":` + flag + `,"max_tokens":8000,"messages":[{"role":"user","content":"` + prompt + `"}]}`
}

// answer is a response, as far as it has come.
type answer struct {
	done chan struct{}

	mu     sync.Mutex
	body   strings.Builder
	Status int
	Header http.Header
	Err    error
}

func (a *answer) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.body.Write(p)
}

func (a *answer) Text() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.body.String()
}

func (a *answer) whole() *answer {
	<-a.done
	return a
}

func send(ctx context.Context, method, url, body string, header http.Header) *answer {
	a := &answer{done: make(chan struct{})}
	go func() {
		defer close(a.done)
		var req *http.Request
		if req, a.Err = http.NewRequestWithContext(ctx, method, url, strings.NewReader(body)); a.Err != nil {
			return
		}
		req.Header = header
		var resp *http.Response
		if resp, a.Err = http.DefaultTransport.RoundTrip(req); a.Err != nil {
			return
		}
		defer resp.Body.Close()
		a.Status, a.Header = resp.StatusCode, resp.Header
		_, a.Err = io.Copy(a, resp.Body)
	}()
	return a
}

func (g *gateway) post(ctx context.Context, key, body string) *answer {
	return send(ctx, http.MethodPost, g.url+"/"+paths[g.model.Spec.API], body, http.Header{protocol.HeaderCall: {key}})
}

// ask starts a streaming call.
func (g *gateway) ask(ctx context.Context, key string) *answer {
	return g.post(ctx, key, g.body(true, key))
}

func (g *gateway) usage(ctx context.Context) journal.Usage {
	GinkgoHelper()
	usage, err := g.journal.Usage(ctx, run.Scope, true)
	Expect(err).NotTo(HaveOccurred())
	return usage[run]
}

func (g *gateway) history(ctx context.Context) (calls []protocol.CallSummary) {
	GinkgoHelper()
	records, err := g.journal.History(ctx, journal.Query{Scope: run.Scope})
	Expect(err).NotTo(HaveOccurred())
	for _, record := range records {
		var call protocol.CallSummary
		Expect(json.Unmarshal(record.Data, &call)).To(Succeed())
		calls = append(calls, call)
	}
	return calls
}
