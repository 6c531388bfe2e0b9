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
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Two managers on PostgreSQL", Ordered, ContinueOnFailure, func() {
	var database *postgres.Server
	var provider *scripted.Server
	var gate *scripted.Gate
	var a, b *gateway

	BeforeAll(func(ctx context.Context) {
		var err error
		database, err = postgres.New(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(database.Close)
	})

	BeforeEach(func(ctx context.Context) {
		url, err := database.NewDatabase(ctx)
		Expect(err).NotTo(HaveOccurred())
		gate = scripted.NewGate()
		provider = startProvider(scripted.Always(scripted.Reply{Text: "Hi.", After: 1, Gate: gate}))
		manager := func() *gateway {
			j, err := journal.OpenPostgres(ctx, url)
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(j.Close)
			return newGateway(GinkgoT(), j, provider, scripted.Anthropic)
		}
		a, b = manager(), manager()
	})

	sendAndDie := func(ctx context.Context, name string) {
		try := journal.Try{Ref: run, Name: name, ID: "never beats"}
		Expect(a.journal.BeginTry(ctx, try)).To(BeZero())
		Expect(a.journal.NoteSent(ctx, try, journal.SentCall{
			Estimate: protocol.CallSummary{Name: name, InputTokens: 1000}, Reserved: journal.Amount{Tokens: 9000},
		})).To(Succeed())
	}

	crowd := func(ctx context.Context, n int) {
		var answers []*answer
		for i := range n {
			answers = append(answers, a.ask(ctx, fmt.Sprint("a", i)), b.ask(ctx, fmt.Sprint("b", i)), b.ask(ctx, fmt.Sprint("a", i)))
		}
		for _, answer := range answers {
			Expect(answer.whole().Text()).To(lastEvent)
		}
		Expect(provider.Count()).To(Equal(2 * n))
	}

	It("hold one budget together", func(ctx context.Context) {
		provider.SetScript(scripted.Always(scripted.Reply{Text: "Hi.", Gate: gate, Usage: scripted.Usage{Input: 1000}}))
		budget := modelBudget(v1alpha1.Budget{Tokens: 20_000})
		a.limitTo(budget)
		b.limitTo(budget)
		answers := askAtOnce(ctx, 100, a, b)
		Eventually(func() int { return a.inLine() + b.inLine() }).Should(Equal(98))
		gate.Open()
		Expect(statuses(answers)).To(Equal(map[int]int{http.StatusOK: 20, http.StatusPaymentRequired: 80}))
	})

	It("join a call for as long as its manager lives, and take over one whose manager has died", func(ctx context.Context) {
		first := a.ask(ctx, "alive")
		Eventually(gate.Reached).Should(Equal(1))
		joiner := b.ask(ctx, "alive")
		Eventually(b.connected).Should(Equal(1))
		sendAndDie(ctx, "dead")
		heir := b.ask(ctx, "dead")

		Eventually(gate.Reached).Should(Equal(2))
		Expect(a.usage(ctx)).To(Equal(journal.Usage{Calls: 1, Input: 1000}))
		gate.Open()
		Expect(heir.whole().Text()).To(lastEvent)
		Expect(joiner.whole().Text()).To(Equal(first.whole().Text()))
		Expect(provider.Count()).To(Equal(2))
		Expect(a.usage(ctx).Calls).To(BeEquivalentTo(3))
	})

	It("count a call that has stopped beating although nobody asks for it again", func(ctx context.Context) {
		a.ask(ctx, "alive")
		Eventually(gate.Reached).Should(Equal(1))
		sendAndDie(ctx, "dead")
		lost := lostCalls{journal: b.journal}
		for range missedBeats + 1 {
			Expect(b.history(ctx)).To(BeEmpty())
			Expect(a.beat(ctx)).To(Succeed())
			Expect(lost.count(ctx)).To(Succeed())
		}
		Expect(b.history(ctx)).To(ConsistOf(HaveField("Name", "dead")))
	})

	It("keep to one concurrency limit", func(ctx context.Context) {
		provider.SetScript(scripted.Always(scripted.Reply{Text: "Hi.", Delay: 30 * time.Millisecond}))
		a.model.Spec.Limits.Concurrency, b.model.Spec.Limits.Concurrency = 4, 4
		crowd(ctx, 10)
		Expect(provider.PeakConcurrency()).To(BeNumerically("<=", 3))
	})

	It("keep to one pace", func(ctx context.Context) {
		gate.Open()
		a.model.Spec.Limits.RequestsPerMinute, b.model.Spec.Limits.RequestsPerMinute = 1500, 1500
		start := time.Now()
		crowd(ctx, 10)
		Expect(time.Since(start)).To(BeNumerically(">=", 19*50*time.Millisecond))
	})

	It("hold back the end of a reply until the database is there to record it", func(ctx context.Context) {
		caller := a.ask(ctx, "1")
		Eventually(gate.Reached).Should(Equal(1))
		Expect(database.Stop(ctx)).To(Succeed())
		gate.Open()
		Eventually(caller.Text).Should(ContainSubstring("content_block_stop"))
		Consistently(caller.Text).ShouldNot(stopEvent)

		Expect(database.Start(ctx)).To(Succeed())
		Expect(caller.whole().Text()).To(lastEvent)
		Eventually(func() string { return b.ask(ctx, "1").whole().Text() }).Should(Equal(caller.Text()))
		Expect(provider.Count()).To(Equal(1))
	})
})
