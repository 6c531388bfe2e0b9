package modelproxy

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/ratelimit"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Waiting", func() {
	hello := scripted.Always(scripted.Say("Hi."))

	It("aims just under a share of the provider's figures", func() {
		limits := v1alpha1.ModelLimits{RequestsPerMinute: 1000, TokensPerMinute: 400_000, Concurrency: 1}
		Expect(target(limits)).To(Equal(ratelimit.Limits{RequestsPerMinute: 792, TokensPerMinute: 316_800, Concurrency: 1}))
		Expect(target(v1alpha1.ModelLimits{Concurrency: 50, TargetPercent: 50})).To(Equal(ratelimit.Limits{Concurrency: 25}))
	})

	It("shares a limit by endpoint, key and model, whatever the namespace", func() {
		key := func(namespace, host, path, apiKey, model string) string {
			r := request{base: &url.URL{Host: host, Path: path}, APIKey: apiKey, Model: &v1alpha1.AgentModel{}}
			r.Model.Namespace, r.Model.Spec.Model = namespace, model
			return r.limit().Key
		}
		Expect(key("a", "host", "/v1", "k", "m")).To(And(Equal(key("b", "HOST", "/v1/", "k", "m")), Not(BeElementOf(
			key("a", "other", "/v1", "k", "m"), key("a", "host", "/v1", "other", "m"), key("a", "host", "/v1", "k", "other")))))
	})

	Context("behind a call that holds the only slot", func() {
		var g *gateway
		var provider *scripted.Server
		var gate *scripted.Gate
		var admits atomic.Int32
		var spent atomic.Bool
		BeforeEach(func() {
			gate = scripted.NewGate()
			g, provider = setup(scripted.Anthropic, scripted.Always(scripted.Say("Hi.").Behind(gate)))
			g.model.Spec.Limits.Concurrency = 1
			admits.Store(0)
			spent.Store(false)
			g.call.Admit = func(ctx context.Context) error {
				shut := spent.Swap(false)
				if admits.Add(1); shut {
					spent.Store(true)
					<-ctx.Done()
				}
				return ctx.Err()
			}
			g.ask(context.Background(), "first")
			Eventually(gate.Reached).Should(Equal(1))
		})

		It("shows the wait in the journal while it lasts", func(ctx context.Context) {
			start := time.Now()
			queued := g.ask(ctx, "second")
			Eventually(g.usage).WithContext(ctx).Should(HaveField("Queued", BeNumerically(">", 0)))
			Expect(provider.Count()).To(Equal(1))
			gate.Open()
			Expect(queued.whole().Text()).To(lastEvent)
			Expect(g.usage(ctx).Queued).To(BeNumerically("<", time.Since(start)))
		})

		It("drops a call whose caller has gone, and makes it for one who had joined", func(ctx context.Context) {
			doomed, kill := context.WithCancel(ctx)
			g.ask(doomed, "dropped")
			g.ask(doomed, "joined")
			Eventually(admits.Load).Should(BeEquivalentTo(3))
			joiner := g.ask(ctx, "joined")
			Eventually(g.connected).Should(Equal(4))
			kill()
			Eventually(g.connected).Should(Equal(2))
			gate.Open()
			Expect(joiner.whole().Text()).To(lastEvent)
			Expect(g.history(ctx)).To(ConsistOf(HaveField("Name", "first"), HaveField("Name", "joined")))
		})

		It("stops a queued call at a budget that was spent meanwhile, and gives its slot to others", func(ctx context.Context) {
			g.ask(ctx, "second")
			Eventually(g.usage).WithContext(ctx).Should(HaveField("Queued", BeNumerically(">", 0)))
			spent.Store(true)
			gate.Open()
			Eventually(admits.Load).Should(BeEquivalentTo(4))
			Eventually(func() bool { return spent.Swap(false) }).Should(BeTrue())
			Expect(g.ask(ctx, "other").whole().Text()).To(lastEvent)
			Expect(g.history(ctx)).To(ConsistOf(HaveField("Name", "first"), HaveField("Name", "other")))
		})
	})

	It("answers for the gate as the gateway, and replays without asking it", func(ctx context.Context) {
		g, _ := setup(scripted.Anthropic, hello)
		g.ask(ctx, "1").whole()
		g.call.Admit = func(context.Context) error { return journal.ErrLeaseLost }
		refused := g.ask(ctx, "2").whole()
		Expect(refused.Status).To(Equal(http.StatusGone))
		Expect(refused.Header).To(HaveKey(protocol.HeaderError))
		Expect(g.ask(ctx, "1").whole().Text()).To(lastEvent)
	})

	It("exports metrics that count a replayed call once", func(ctx context.Context) {
		g, _ := setup(scripted.Anthropic, scripted.Always(scripted.Reply{Text: "Hi.", Usage: scripted.Usage{Output: 1000}}))
		g.model.Name, g.model.Spec.Pricing = "metered", &v1alpha1.Pricing{Output: "2000"}
		g.ask(ctx, "1").whole()
		g.ask(ctx, "1").whole()
		scrape := httptest.NewRecorder()
		promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
		Expect(strings.Split(scrape.Body.String(), "\n")).To(ContainElements(
			`belay_model_tokens_total{kind="output",model="metered",namespace="team"} 1000`,
			`belay_model_cost_total{model="metered",namespace="team"} 2`,
			`belay_model_replays_total{model="metered",namespace="team"} 1`,
			`belay_model_call_duration_seconds_count{model="metered",namespace="team",result="complete"} 1`,
			`belay_model_first_byte_seconds_count{model="metered",namespace="team"} 1`,
			`belay_model_limit_wait_seconds_count{model="metered",namespace="team"} 1`))
	})

	It("holds back other calls for as long as a 429 says", func(ctx context.Context) {
		limited := scripted.Reply{Error: &scripted.Error{Status: 429, Header: http.Header{"Retry-After-Ms": {"300"}}}}
		g, provider := setup(scripted.OpenAIChat, scripted.Sequence(limited, scripted.Say("Hi.")))
		Expect(g.ask(ctx, "1").whole().Header.Get("Retry-After-Ms")).To(Equal("300"))
		g.ask(ctx, "2").whole()
		calls := provider.Calls()
		Expect(calls[1].Start).To(BeTemporally(">=", calls[0].Start.Add(300*time.Millisecond)))
	})

	DescribeTable("judges an error", func(status int, retryAfter, body string, pause time.Duration, problem string) {
		x := exchange{
			request: &request{base: &url.URL{}, endpoint: endpoint{generates: true}},
			status:  status, header: http.Header{"Retry-After": {retryAfter}}, reply: reply{tail: []byte(body)},
		}
		v := x.verdict()
		Expect(v.pause).To(Equal(pause))
		Expect(v.problem).To(MatchRegexp(problem))
	},
		Entry("a bad key", 401, "", `{"error":{"message":"invalid\nkey"}}`, nil, "refused the key: HTTP 401: invalid key$"),
		Entry("an unknown model", 404, "", `{}`, nil, "no such model"),
		Entry("no credit", 400, "", `Your credit balance is too low to access the Anthropic API`, nil, "to bill"),
		Entry("a spend limit", 429, "", `{"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}`, nil, "to bill"),
		Entry("no quota", 429, "", `{"error":{"type":"insufficient_quota"}}`, nil, "to bill"),
		Entry("no balance", 402, "", `Insufficient Balance`, nil, "to bill"),
		Entry("a 402 that clears", 402, "2", `{}`, nil, "^$"),
		Entry("a cap that the balance cannot cover", 402, "", `This request requires more credits, or fewer max_tokens. You can only afford 9000.`, nil, "^$"),
		Entry("a request above the token limit", 429, "", `Request too large for gpt on tokens per min (TPM)`, nil, "^$"),
		Entry("Gemini's minute", 429, "NaN", `You exceeded your current quota, please check your plan and billing details.`, defaultPause, "^$"),
		Entry("a day's wait", 429, "86400", `{}`, maxPause, "^$"),
		Entry("a limit within a stream", 200, "", `{"error":{"type":"rate_limit_error"}}`, defaultPause, "^$"),
		Entry("a wait within a stream", 200, "", `{"error":{"message":"Please try again in 174ms."}}`, 174*time.Millisecond, "^$"),
		Entry("overload", 529, "", `Overloaded`, nil, "^$"),
	)
})
