package modelproxy

import (
	"context"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// A manager whose call is held at the provider's gate records nothing, so to the next one it is as good as killed.
var _ = Describe("A call that is lost with its manager", func() {
	var (
		j        *journal.Journal
		provider *scripted.Server
		gate     *scripted.Gate
		prompt   = strings.Repeat("word", 1000)
	)
	BeforeEach(func() {
		j, gate = openSQLite(GinkgoT()), scripted.NewGate()
		reply := scripted.Reply{Text: "Hi.", Gate: gate, Usage: scripted.Usage{Input: 700, Output: 5}}
		provider = startProvider(scripted.Always(reply))
	})
	// restart starts the next manager, which holds calls to a budget of tokens.
	restart := func(budget int64) *gateway {
		g := newGateway(GinkgoT(), j, provider, scripted.Anthropic)
		g.model.Spec.Pricing = &v1alpha1.Pricing{Input: "1000"}
		g.call.Admit = func(ctx context.Context) error {
			balance, err := j.Balance(ctx, journal.Budget{Scope: run.Scope})
			if balance.Spent.Tokens >= budget {
				return &protocol.RefusedError{Status: http.StatusPaymentRequired}
			}
			return err
		}
		return g
	}
	loseCalls := func(ctx context.Context, count int, budget int64) {
		GinkgoHelper()
		for i := range count {
			g := restart(budget)
			g.post(ctx, "1", g.body(true, prompt))
			Eventually(gate.Reached).Should(Equal(i + 1))
		}
	}
	askAgain := func(ctx context.Context, g *gateway) *answer {
		GinkgoHelper()
		a := g.post(ctx, "1", g.body(true, prompt))
		Eventually(a.done).Should(BeClosed())
		return a
	}

	It("is counted by its estimate before the budget lets it be sent again", func(ctx context.Context) {
		loseCalls(ctx, 3, 2500)
		g := restart(2500)
		Expect(askAgain(ctx, g).Status).To(Equal(http.StatusPaymentRequired))
		Expect(g.usage(ctx)).To(And(HaveField("Calls", BeEquivalentTo(3)),
			HaveField("Input", BeNumerically("~", 3000, 100)), HaveField("Cost", BeNumerically("~", 3, 0.1))))
		Expect(g.history(ctx)).To(And(HaveLen(3), HaveEach(And(HaveField("Name", "1"), HaveField("Estimated", true),
			HaveField("Error", ContainSubstring("the manager stopped"))))))
	})

	It("is sent ten times at most where there is no budget", func(ctx context.Context) {
		loseCalls(ctx, 10, 1<<60)
		refused := askAgain(ctx, restart(1<<60))
		Expect(refused.Status).To(Equal(http.StatusBadRequest))
		Expect(refused.Text()).To(ContainSubstring("has been sent 10 times"))
		Expect(provider.Count()).To(Equal(10))
	})

	It("is counted if nobody asks for it again, and by its real usage if it is recorded after all", func(ctx context.Context) {
		loseCalls(ctx, 1, 1<<60)
		g := restart(1 << 60)
		usage := func() journal.Usage { return g.usage(ctx) }
		Eventually(usage).Should(HaveField("Input", BeNumerically(">", 1000)))
		gate.Open()
		Eventually(usage).Should(And(HaveField("Calls", BeEquivalentTo(1)),
			HaveField("Input", BeEquivalentTo(700)), HaveField("Cost", BeNumerically("~", 0.7, 1e-9))))
	})

	It("is not counted if it was still queued", func(ctx context.Context) {
		g := restart(1 << 60)
		g.model.Spec.Limits.Concurrency = 1
		g.ask(ctx, "sent")
		Eventually(gate.Reached).Should(Equal(1))
		g.ask(ctx, "queued")
		Eventually(g.connected).Should(Equal(2))
		Expect(askAgain(ctx, restart(0)).Status).To(Equal(http.StatusPaymentRequired))
		Expect(g.history(ctx)).To(ConsistOf(HaveField("Name", "sent")))
	})
})
