package modelproxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Recording", func() {
	for _, api := range scripted.APIs {
		Context(string(api), func() {
			DescribeTable("replays a reply from the journal and counts it once", func(ctx context.Context, stream bool) {
				reply := scripted.Use("Bash", scripted.Args{"command": "date"})
				reply.Text, reply.Usage = "Looking.", scripted.Usage{Input: 1000, Output: 200, CacheRead: 30_000, CacheWrite: 4000}
				g, provider := setup(api, scripted.Always(reply))
				g.model.Spec.Pricing = &v1alpha1.Pricing{Input: "3", Output: "15", CacheRead: "0.3"}
				first := g.post(ctx, "1", g.body(stream, "Go.")).whole()
				Expect(first.Status).To(Equal(http.StatusOK), first.Text())

				restarted := newGateway(GinkgoT(), g.journal, provider, api)
				again := restarted.post(ctx, "1", g.body(stream, "Another body.")).whole()
				Expect(again.Text()).To(Equal(first.Text()))
				Expect(again.Header.Get("Content-Type")).To(Equal(first.Header.Get("Content-Type")))
				Expect(provider.Count()).To(Equal(1))

				usage := g.usage(ctx)
				Expect(usage.Cost).To(BeNumerically("~", 0.003+0.003+0.009+0.012, 1e-12))
				usage.Cost = 0
				Expect(usage).To(Equal(journal.Usage{Calls: 1, Input: 1000, Output: 200, CacheRead: 30_000, CacheWrite: 4000}))
				Expect(g.history(ctx)).To(ConsistOf(And(HaveField("Text", "Looking."), HaveField("Estimated", false),
					HaveField("Tools", ConsistOf(protocol.ToolSummary{Name: "Bash", Input: `{"command":"date"}`})))))
				Expect(g.reported()).To(ConsistOf(""))
			}, Entry("streamed", true), Entry("not streamed", false))

			It("streams on while the provider does, and lets a caller join after the first has died", func(ctx context.Context) {
				gate := scripted.NewGate()
				g, provider := setup(api, scripted.Always(scripted.Reply{Text: "aaaabbbb", After: -1, Gate: gate}))
				doomed, kill := context.WithCancel(ctx)
				first := g.ask(doomed, "1")
				Eventually(first.Text).Should(ContainSubstring("bbbb"))
				kill()
				Eventually(g.connected).Should(BeZero())

				second := g.ask(ctx, "1")
				Eventually(second.Text).Should(ContainSubstring("bbbb"))
				Expect(second.Text()).NotTo(stopEvent)
				gate.Open()
				Expect(second.whole().Text()).To(And(HavePrefix(first.Text()), lastEvent))
				Expect(provider.Count()).To(Equal(1))
			})

			It("records no stream that is cut after any event, says so in the stream, and counts what it cost", func(ctx context.Context) {
				g, provider := setup(api, scripted.Always(scripted.Say("Some text.")))
				cuts := strings.Count(g.ask(ctx, "whole").whole().Text(), "\n\n")
				if api == scripted.OpenAIChat {
					cuts-- // its finish reason is enough
				}
				for after := range cuts {
					provider.SetScript(scripted.Always(scripted.Reply{Text: "Some text.", After: after, Cut: after%2 == 0, Reset: after%2 == 1}))
					cut := g.ask(ctx, "cut").whole()
					Expect(cut.Err).NotTo(HaveOccurred())
					Expect(cut.Text()).To(And(Not(stopEvent), MatchRegexp(`ended before the reply did|connection to .* failed`)), "after %d", after)
				}
				Expect(g.usage(ctx).Calls).To(BeEquivalentTo(1 + cuts))
				Expect(g.history(ctx)[cuts]).To(And(HaveField("InputTokens", Not(BeZero())), HaveField("OutputTokens", BeEquivalentTo(3))))
			})

			DescribeTable("passes an error on without the key, and does not record it", func(ctx context.Context, stream bool, fault scripted.Reply, status int) {
				g, _ := setup(api, scripted.Sequence(fault, scripted.Say("Hi.")))
				failed := g.post(ctx, "1", g.body(stream, "Go.")).whole()
				Expect(failed.Status).To(Equal(status))
				Expect(failed.Header).NotTo(HaveKey(protocol.HeaderError))
				Expect(failed.Text()).To(ContainSubstring("Busy [redacted]"))
				Expect(g.history(ctx)).To(ConsistOf(HaveField("Error", ContainSubstring("Busy [redacted]"))))
				Expect(g.ask(ctx, "1").whole().Text()).To(lastEvent)
			},
				Entry("as a status", true, scripted.Fail(529, "Busy "+providerKey), 529),
				Entry("in a stream", true, scripted.Reply{After: 1, StreamError: &scripted.Error{Status: 529, Message: "Busy " + providerKey}}, 200),
				Entry("in a body under 200", false, scripted.Reply{Error: &scripted.Error{Status: 200, Body: `{"error":"Busy sk-provider\/0123456789"}`}}, 200),
			)
		})
	}

	It("records a reply that nobody is left to hear", func(ctx context.Context) {
		gate := scripted.NewGate()
		g, provider := setup(scripted.Anthropic, scripted.Always(scripted.Say("Hi.").Behind(gate)))
		doomed, kill := context.WithCancel(ctx)
		g.ask(doomed, "1")
		Eventually(gate.Reached).Should(Equal(1))
		kill()
		Eventually(g.connected).Should(BeZero())
		gate.Open()
		Eventually(g.history).WithContext(ctx).Should(HaveLen(1))
		Expect(g.ask(ctx, "1").whole().Text()).To(lastEvent)
		Expect(provider.Count()).To(Equal(1))
	})

	It("makes one call for many callers at once, and one for each caller without a key", func(ctx context.Context) {
		for key, want := range map[string]int{"1": 1, "": 20} {
			g, provider := setup(scripted.Anthropic, scripted.Always(scripted.Say("Hi.")))
			var answers []*answer
			for range 20 {
				answers = append(answers, g.post(ctx, key, g.body(true, "Go.")))
			}
			for _, a := range answers {
				Expect(a.whole().Text()).To(lastEvent)
			}
			Expect(provider.Count()).To(Equal(want))
		}
	})

	It("counts a call once, and keeps the first reply, however often it is finished", func(ctx context.Context) {
		g, _ := setup(scripted.Anthropic, nil)
		for _, try := range []struct {
			id       string
			reply    []byte
			recorded bool
		}{{"broken", nil, false}, {"first", []byte("first"), true}, {"late", []byte("late"), false}} {
			for range 2 {
				named := journal.Try{Ref: run, Name: "1", ID: try.id}
				Expect(g.journal.FinishCall(ctx, named, try.reply, journal.Usage{Calls: 1}, protocol.CallSummary{})).To(Equal(try.recorded))
			}
		}
		Expect(g.usage(ctx).Calls).To(BeEquivalentTo(3))
		Expect(g.journal.RecordedReply(ctx, journal.Try{Ref: run, Name: "1"})).To(BeEquivalentTo("first"))
	})

	DescribeTable("ends a call that takes too long", func(ctx context.Context, reply scripted.Reply, idle, total v1alpha1.Duration, status int, message string) {
		g, _ := setup(scripted.Anthropic, scripted.Always(reply))
		g.model.Spec.IdleTimeout, g.model.Spec.CallTimeout = idle, total
		a := g.ask(ctx, "1").whole()
		Expect(a.Err).NotTo(HaveOccurred())
		Expect(a.Status).To(Equal(status))
		Expect(a.Text()).To(ContainSubstring(message))
	},
		Entry("with no headers", scripted.Reply{Stall: true}, v1alpha1.Duration("50ms"), nil, 504, "idleTimeout of 50ms"),
		Entry("with a silent stream", scripted.Reply{After: 1, Stall: true}, v1alpha1.Duration("500ms"), nil, 200, "idleTimeout of 500ms"),
		Entry("with only pings", scripted.Reply{Stall: true, Ping: 1e7}, v1alpha1.Duration("500ms"), v1alpha1.Duration("1s"), 200, "callTimeout of 1s"),
	)

	It("sends a call again only if a kept connection closed under it", func(ctx context.Context) {
		closed := scripted.Reply{Reset: true}
		g, _ := setup(scripted.Anthropic, scripted.Sequence(closed, scripted.Say("Hi."), closed, scripted.Say("Hi.")))
		for i, status := range []int{http.StatusBadGateway, http.StatusOK, http.StatusOK} {
			Expect(g.ask(ctx, fmt.Sprint(i)).whole().Status).To(Equal(status))
		}
	})

	It("does not wait for a provider that leaves a finished stream open", func(ctx context.Context) {
		g, _ := setup(scripted.Anthropic, scripted.Always(scripted.Reply{Text: "Hi.", After: 99, Stall: true}))
		Expect(g.ask(ctx, "1").whole().Text()).To(lastEvent)
	})

	Describe("Draining", func() {
		var g *gateway
		var gate *scripted.Gate
		var inFlight *answer
		BeforeEach(func() {
			gate = scripted.NewGate()
			g, _ = setup(scripted.Anthropic, scripted.Always(scripted.Reply{Text: "Hi.", After: 1, Gate: gate}))
			g.model.Spec.Limits.Concurrency = 1
			inFlight = g.ask(context.Background(), "1")
			Eventually(inFlight.Text).ShouldNot(BeEmpty())
		})

		It("finishes calls in flight and sends the others elsewhere", func(ctx context.Context) {
			queued := g.ask(ctx, "2")
			Eventually(g.connected).Should(Equal(2))
			drained := make(chan struct{})
			go func() {
				g.Drain(ctx)
				close(drained)
			}()
			for _, a := range []*answer{queued.whole(), g.ask(ctx, "3").whole()} {
				Expect(a.Status).To(Equal(http.StatusServiceUnavailable))
				Expect(a.Header).To(HaveKey(protocol.HeaderError))
			}
			Expect(drained).NotTo(BeClosed())
			gate.Open()
			Eventually(drained).Should(BeClosed())
			Expect(inFlight.whole().Text()).To(lastEvent)
		})

		It("looks like a lost gateway once its time is up", func(ctx context.Context) {
			g.kill()
			Expect(inFlight.whole().Err).To(HaveOccurred())
			Expect(g.usage(ctx).Input).NotTo(BeZero())
		})
	})
})
