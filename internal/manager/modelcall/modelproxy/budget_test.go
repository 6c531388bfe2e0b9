package modelproxy

import (
	"context"
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// limitTo has budgets count the gateway's calls. Once one is spent, they are refused with 402.
func (g *gateway) limitTo(budgets ...journal.Budget) {
	g.locked(func() { g.budgets = budgets })
	g.call.Admit = func(ctx context.Context) error {
		budgets, _ := g.call.Budgets(ctx, time.Time{})
		spent, err := g.journal.AnySpent(ctx, budgets)
		if spent {
			return &protocol.RefusedError{Status: http.StatusPaymentRequired}
		}
		return err
	}
}

func scopeBudget(limit v1alpha1.Budget) journal.Budget {
	return journal.Budget{Limit: limit, Scope: run.Scope}
}

func modelBudget(limit v1alpha1.Budget) journal.Budget {
	return journal.Budget{Limit: limit, Namespace: "team", Model: "default"}
}

// askAtOnce spreads calls over gateways.
func askAtOnce(ctx context.Context, count int, gateways ...*gateway) (answers []*answer) {
	for i := range count {
		answers = append(answers, gateways[i%len(gateways)].ask(ctx, fmt.Sprint("call ", i)))
	}
	return answers
}

// statuses waits for the answers, and counts them by status.
func statuses(answers []*answer) map[int]int {
	counts := map[int]int{}
	for _, a := range answers {
		counts[a.whole().Status]++
	}
	return counts
}

func (g *gateway) inLine() (calls int) {
	g.lines.mu.Lock()
	defer g.lines.mu.Unlock()
	for _, line := range g.lines.byKey {
		calls += line.calls
	}
	return calls
}

var _ = Describe("A budget", func() {
	var g *gateway
	var provider *scripted.Server
	var gate *scripted.Gate
	BeforeEach(func() {
		gate = scripted.NewGate()
		reply := scripted.Reply{Text: "Hi.", Gate: gate, Usage: scripted.Usage{Input: 900, Output: 100}}
		g, provider = setup(scripted.Anthropic, scripted.Always(reply))
		g.model.Spec.Pricing = &v1alpha1.Pricing{Input: "100", Output: "100"}
	})

	DescribeTable("is used up by 100 calls at once, and no more than that", func(ctx context.Context, budget journal.Budget) {
		g.limitTo(budget)
		answers := askAtOnce(ctx, 100, g)
		Eventually(g.inLine).Should(Equal(98))
		gate.Open()
		Expect(statuses(answers)).To(Equal(map[int]int{http.StatusOK: 20, http.StatusPaymentRequired: 80}))
		Expect(provider.Count()).To(Equal(20))
		Expect(g.inLine()).To(BeZero())
	},
		Entry("in tokens", scopeBudget(v1alpha1.Budget{Tokens: 20_000})),
		Entry("in money", scopeBudget(v1alpha1.Budget{Cost: "2"})),
		Entry("of an AgentModel", modelBudget(v1alpha1.Budget{Cost: "2"})))

	It("with room holds back no call", func(ctx context.Context) {
		g.limitTo(scopeBudget(v1alpha1.Budget{Tokens: 2_000_000}))
		answers := askAtOnce(ctx, 100, g)
		Eventually(gate.Reached).Should(Equal(100))
		gate.Open()
		Expect(statuses(answers)).To(Equal(map[int]int{http.StatusOK: 100}))
	})

	It("reports a wait for room as queued, and ends it when raised", func(ctx context.Context) {
		g.limitTo(scopeBudget(v1alpha1.Budget{Tokens: 10}))
		answers := askAtOnce(ctx, 2, g)
		Eventually(g.usage).WithContext(ctx).Should(HaveField("Queued", BeNumerically(">", 0)))
		Expect(provider.Count()).To(Equal(1))
		g.locked(func() { g.budgets = []journal.Budget{scopeBudget(v1alpha1.Budget{Tokens: 50_000})} })
		Eventually(gate.Reached).Should(Equal(2))
		gate.Open()
		Expect(statuses(answers)).To(Equal(map[int]int{http.StatusOK: 2}))
	})

	It("gives the place of a caller that leaves to the next", func(ctx context.Context) {
		g.limitTo(scopeBudget(v1alpha1.Budget{Tokens: 5000}))
		g.ask(ctx, "sent")
		Eventually(gate.Reached).Should(Equal(1))
		doomed, kill := context.WithCancel(ctx)
		g.ask(doomed, "leaves")
		Eventually(g.inLine).Should(Equal(1))
		next := g.ask(ctx, "next")
		Eventually(g.inLine).Should(Equal(2))
		kill()
		Eventually(g.inLine).Should(Equal(1))
		gate.Open()
		Expect(next.whole().Status).To(Equal(http.StatusOK))
		Expect(provider.Count()).To(Equal(2))
	})

	It("gets back what a dead manager had reserved", func(ctx context.Context) {
		budget := scopeBudget(v1alpha1.Budget{Tokens: 5000})
		g.limitTo(budget)
		g.ask(ctx, "lost")
		Eventually(gate.Reached).Should(Equal(1))
		heir := newGateway(GinkgoT(), g.journal, provider, scripted.Anthropic)
		heir.limitTo(budget)
		heir.ask(ctx, "next")
		Eventually(gate.Reached).Should(Equal(2))
	})

	It("allows for what earlier calls have used beyond their requests", func(ctx context.Context) {
		searching := scripted.Reply{Text: "Hi.", Usage: scripted.Usage{Input: 100_000}}
		provider.SetScript(scripted.Always(searching))
		g.limitTo(scopeBudget(v1alpha1.Budget{Tokens: 450_000}))
		g.ask(ctx, "first").whole()
		provider.SetScript(scripted.Always(searching.Behind(gate)))
		answers := askAtOnce(ctx, 20, g)
		Eventually(g.inLine).Should(Equal(16))
		gate.Open()
		Expect(statuses(answers)).To(HaveKeyWithValue(http.StatusOK, 4))
	})
})

var _ = DescribeTable("The output that a call reserves", func(body string, modelCap int32, want int) {
	shaped, refusal := shape([]byte(body), &v1alpha1.AgentModelSpec{MaxOutputTokens: modelCap}, endpoint{generates: true})
	Expect(refusal).NotTo(HaveOccurred())
	Expect(shaped.outputCap).To(BeEquivalentTo(want))
},
	Entry("is what it asks for", `{"max_completion_tokens":500}`, int32(0), 500),
	Entry("is no more than the model allows", `{"max_tokens":500}`, int32(100), 100),
	Entry("is the model's cap if it names none", `{"max_tokens":-1}`, int32(100), 100),
	Entry("is assumed if there is no cap at all", `{}`, int32(0), 32_000),
	Entry("counts every choice", `{"max_tokens":500,"n":3}`, int32(0), 1500))

var _ = DescribeTable("Web searches are charged", func(api v1alpha1.API, events ...string) {
	model := &v1alpha1.AgentModel{Spec: v1alpha1.AgentModelSpec{Pricing: &v1alpha1.Pricing{WebSearch: "10"}}}
	x := exchange{request: &request{Model: model}, meter: meter{api: api}, status: http.StatusOK}
	for _, event := range events {
		x.meter.event(event)
	}
	Expect(x.outcome(0).usage.Cost).To(BeNumerically("~", 0.02, 1e-12))
},
	Entry("on Anthropic", v1alpha1.Anthropic,
		`{"type":"message_delta","usage":{"server_tool_use":{"web_search_requests":1}}}`,
		`{"type":"message_delta","usage":{"server_tool_use":{"web_search_requests":2}}}`),
	Entry("on Responses", v1alpha1.OpenAIResponses,
		`{"type":"response.output_item.done","item":{"type":"web_search_call","action":{"type":"search"}}}`,
		`{"type":"response.output_item.done","item":{"type":"web_search_call","action":{"type":"open_page"}}}`,
		`{"type":"response.output_item.done","item":{"type":"web_search_call"}}`))
