package loop_test

import (
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// A scenario is a run that must come to the same end wherever its runner is killed.
type scenario struct {
	script  scripted.Script
	options scripted.Options
	setup   func(*world)
	end     OmegaMatcher
	// reasons are those of the recovery steps, apart from ToolInterrupted.
	reasons any
	check   func(*world)
	// undisturbed checks the run in which nothing is killed.
	undisturbed func(*world)
}

// survives plays a scenario whole, then with a kill before and after each operation on the gateway in turn.
func survives(api scripted.API, s scenario) {
	play := func(prepare func(*world)) *world {
		w := newWorld(api, s.script, s.options)
		defer w.model.Close()
		if s.setup != nil {
			s.setup(w)
		}
		prepare(w)
		Expect(w.run().End).To(s.end)
		reasons := slices.DeleteFunc(w.Reasons(), func(reason string) bool { return reason == "ToolInterrupted" })
		switch expected := s.reasons.(type) {
		case OmegaMatcher:
			Expect(strings.Join(reasons, " ")).To(expected)
		case string:
			Expect(strings.Join(reasons, " ")).To(Equal(expected))
		default:
			Expect(reasons).To(BeEmpty())
		}
		Expect(w.model.Repeats()).To(BeZero())
		if s.options.ContextWindow+s.options.MaxOutputTokens == 0 {
			Expect(w.model.Refusals()).To(BeEmpty())
		}
		if s.check != nil {
			s.check(w)
		}
		return w
	}
	operations := 0
	whole := play(func(w *world) {
		w.Intercept = func(_ string, after bool) int {
			if after {
				operations++
			}
			return 0
		}
	})
	if s.undisturbed != nil {
		s.undisturbed(whole)
	}
	for n := 1; n <= operations; n++ {
		for _, after := range []bool{false, true} {
			GinkgoWriter.Printf("kill at operation %d, after: %t\n", n, after)
			play(func(w *world) { w.killAt("", n, after) })
		}
	}
}

func cut(text string) scripted.Reply { return scripted.Reply{Text: text, CutOff: true} }

func cutCall(reply scripted.Reply) scripted.Reply {
	reply.CutOff = true
	return reply
}

func hasCaps(caps ...int) func(*world) {
	return func(w *world) { Expect(w.caps()).To(Equal(caps)) }
}

func makesCalls(n int) func(*world) {
	return func(w *world) { Expect(w.model.Count()).To(Equal(n)) }
}

func failsAtOnce(reply scripted.Reply, reason, words string) scenario {
	return scenario{script: scripted.Always(reply), end: And(failWith(reason, words), HaveField("Fail.Final", true)), undisturbed: makesCalls(1)}
}

func ranNothing(w *world) { Expect(w.effects).To(BeEmpty()) }

var _ = Describe("Recovery, with a kill at every step,", onEachAPI(func(api scripted.API) {
	overloaded := scripted.Fail(529, "Overloaded")

	DescribeTable("of output that is cut off", func(s scenario) { survives(api, s) },
		Entry("discards it and raises the cap for the rest of the attempt", scenario{
			script: calls(cut("lost"), look("a"), done), end: completeWith("Done."), reasons: "OutputEscalated",
			check:       func(w *world) { Expect(string(w.last().Body)).NotTo(ContainSubstring("lost")) },
			undisturbed: hasCaps(8000, 64000, 64000)}),
		Entry("then continues it, and joins the pieces", scenario{
			script: calls(cut("lost"), thinking(cut("one ")), cut("two "), scripted.Say("three")),
			setup:  func(w *world) { w.task.Agent.MaxTurns = 1 },
			end:    completeWith("one two three"), reasons: "OutputEscalated OutputContinued OutputContinued",
			check: func(w *world) { Expect(w.last().Last().Text).To(Equal("Continue.")) }}),
		Entry("fails after three continuations", scenario{
			script: scripted.Always(cut("more")), end: failWith("OutputTruncated", "3 continuations"),
			reasons: "OutputEscalated OutputContinued OutputContinued OutputContinued", undisturbed: makesCalls(5)}),
		Entry("does not take silence after a continuation for the end", scenario{
			script: calls(cut("lost"), cut("half"), scripted.Say("")), end: failWith("OutputTruncated", ""), reasons: HavePrefix("OutputEscalated")}),
		Entry("never runs a call that was cut off", scenario{
			script: calls(cutCall(bash("a long file")), cutCall(bash("first").And("Bash", nil)), done),
			end:    completeWith("Done."), reasons: "OutputEscalated OutputContinued",
			check: func(w *world) {
				ranNothing(w)
				Expect(w.last().Last().Text).To(ContainSubstring("smaller pieces"))
			}}),
		Entry("sees through a cut-off call that is labelled whole", scenario{
			script: calls(scripted.Reply{ToolCalls: []scripted.ToolCall{{Name: "Bash", Input: "{}"}}, Usage: scripted.Usage{Input: 9, Output: 8000}}, done),
			end:    completeWith("Done."), reasons: "OutputEscalated", check: ranNothing}),
		Entry("appends no reply that held only reasoning", scenario{
			script: calls(thinking(cut("")), thinking(cut("")), done), end: completeWith("Done."), reasons: "OutputEscalated OutputContinued",
			check: func(w *world) { Expect(w.last().Turn()).To(BeZero()) }}),
		Entry("lowers a cap that the provider refuses, and goes on", scenario{
			options: scripted.Options{MaxOutputTokens: 16384}, script: calls(cut("lost"), done, cut("one "), scripted.Say("two")),
			end: completeWith("one two"), reasons: "OutputEscalated OutputCapLowered OutputContinued", undisturbed: hasCaps(8000, 64000, 16384, 16384)}),
		Entry("blames the raised cap for a refusal in unknown words, and takes back what it discarded", scenario{
			script: calls(cut("one "), scripted.Fail(400, "nope"), done, scripted.Say("two")), end: completeWith("one two"),
			reasons: "OutputEscalated OutputCapLowered OutputContinued", undisturbed: hasCaps(8000, 64000, 8000)}),
		Entry("discards nothing when the model allows no more", scenario{
			script: calls(cut("one "), scripted.Say("two")), setup: func(w *world) { w.task.Models[0].MaxOutputTokens = 4096 },
			end: completeWith("one two"), reasons: "OutputContinued", undisturbed: hasCaps(4096, 4096)}),
		Entry("lowers the cap and keeps the history when the two do not fit together", scenario{
			script: calls(look("kept"), cut("lost"), scripted.Fail(400, "input length and `max_tokens` exceed context limit: 143000 + 64000 > 200000"), done),
			end:    completeWith("Done."), reasons: "OutputEscalated OutputCapLowered", undisturbed: hasCaps(8000, 8000, 64000, 57000),
			check: func(w *world) { Expect(w.results()).To(Equal([]string{"kept"})) }}),
	)

	DescribeTable("of a busy provider", func(s scenario) { survives(api, s) },
		Entry("backs off and tries again", scenario{
			script: calls(scripted.Fail(429, "slow down"), overloaded, scripted.Fail(500, "oops"), scripted.Fail(504, "stalled"), done),
			end:    completeWith("Done."), reasons: "ModelBackoff ModelBackoff ModelBackoff ModelBackoff"}),
		Entry("discards a stream that ends in an error, ends early or breaks", scenario{
			script: calls(scripted.Reply{Text: "lost", After: -2, StreamError: overloaded.Error},
				scripted.Reply{Text: "lost", After: 2, Cut: true}, scripted.Reply{Text: "lost", After: 2, Reset: true}, done),
			end: completeWith("Done."), reasons: "ModelBackoff ModelBackoff ModelBackoff"}),
		Entry("makes exactly the configured tries", scenario{
			script: scripted.Always(scripted.Fail(429, "slow down")), reasons: strings.TrimSpace(strings.Repeat("ModelBackoff ", 9)),
			end: And(failWith("ModelUnavailable", "slow down"), HaveField("Fail.Transient", true)), undisturbed: makesCalls(10)}),
		Entry("counts the tries anew in each turn", scenario{
			script: calls(overloaded, look("a"), overloaded, done), setup: func(w *world) { w.task.Agent.Recovery.Tries = 2 },
			end: completeWith("Done."), reasons: "ModelBackoff ModelBackoff"}),
	)

	for _, other := range scripted.APIs {
		It("falls back to a model on "+string(other)+", which is not sent the first one's reasoning or odd ids", func() {
			first := thinking(look("a"))
			if api == scripted.OpenAIChat {
				first.ToolCalls[0].ID = "functions.Look:0"
			}
			survives(api, scenario{
				script: calls(first, overloaded, overloaded, thinking(look("b")), done),
				setup: func(w *world) {
					w.task.Agent.Recovery.Tries = 2
					w.task.Models = append(w.task.Models, protocol.Model{Name: "spare", API: string(other), ID: "model-2"})
				},
				end: completeWith("Done."), reasons: "ModelBackoff ModelFallback",
				check: func(w *world) {
					Expect(w.last()).To(And(HaveField("API", other), HaveField("Model", "model-2")))
					Expect(w.results()).To(Equal([]string{"a", "b"}))
					Expect([]bool{w.last().Messages[1].Thought, w.last().Messages[3].Thought}).To(Equal([]bool{false, true}))
				}})
		})
	}

	DescribeTable("of the rest", func(s scenario) { survives(api, s) },
		Entry("stops for a bad key", failsAtOnce(scripted.Fail(401, "invalid x-api-key"), "Unauthorized", "invalid x-api-key")),
		Entry("stops for no money, also with status 429", failsAtOnce(
			refusal(429, `{"error":{"type":"insufficient_quota","message":"You exceeded your current quota"}}`), "QuotaExhausted", "exceeded your current quota")),
		Entry("stops for a refusal", failsAtOnce(scripted.Reply{Text: "No.", Stop: scripted.Refusal}, "ModelRefused", "refused")),
		Entry("stops for a request that is wrong", failsAtOnce(scripted.Fail(404, "model: nope"), "InvalidRequest", "model: nope")),
		Entry("asks again after an empty reply", scenario{
			script: calls(look("a"), thinking(scripted.Say(" \n")), done), end: completeWith("Done."), reasons: "OutputRejected"}),
		Entry("never completes on empty replies", scenario{
			script: scripted.Always(scripted.Say("")), end: failWith("EmptyOutput", "3 empty"), reasons: "OutputRejected OutputRejected"}),
		Entry("leaves out signed reasoning once the provider refuses it", scenario{
			script: calls(thinking(look("a")), scripted.Fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block"), done),
			end:    completeWith("Done."), reasons: "RequestAdapted",
			check: func(w *world) { Expect(w.last().Messages[1].Thought).To(Equal(api == scripted.OpenAIChat)) }}),
	)

	It("journals nothing of a stream that ends after any event before its stop reason", func() {
		for after := 0; ; after++ {
			reply := thinking(bash("once"))
			reply.Text, reply.After, reply.Cut = "Working.", after, true
			w := start(api, calls(reply, done)).run()
			Expect(w.End).To(completeWith("Done."))
			Expect(w.model.Refusals()).To(BeEmpty())
			if len(w.Reasons()) == 0 {
				Expect(after).To(BeNumerically(">", 5))
				Expect(w.effects).To(Equal([]string{"once"}))
				return
			}
			Expect(w.last().Turn()).To(BeZero())
			ranNothing(w)
		}
	})

	It("obeys Retry-After, also when it resumes during the wait", func() {
		limited := scripted.Fail(429, "slow down")
		limited.Error.Header = http.Header{"Retry-After": {"0.05"}}
		w := start(api, calls(limited, done))
		w.killAt("entries", 2, true)
		made := w.run().model.Calls()
		Expect(made).To(HaveLen(2))
		Expect(made[1].Start.Sub(made[0].Start)).To(BeNumerically(">=", 50*time.Millisecond))
	})
}))

var _ = It("stops asking a model without reasoning for it on the Responses API", func() {
	w := start(scripted.OpenAIResponses, calls(scripted.Fail(400, "Encrypted content is not supported with this model."), done)).run()
	Expect(w.End).To(completeWith("Done."))
	Expect(string(w.model.Calls()[0].Body)).To(ContainSubstring(`"include":["reasoning.encrypted_content"]`))
	Expect(string(w.last().Body)).NotTo(ContainSubstring("include"))
})

var _ = Describe("A Chat Completions server with ways of its own", func() {
	DescribeTable("is sent what it asks for from then on", func(words, wanted string) {
		survives(scripted.OpenAIChat, scenario{script: calls(look("a"), scripted.Fail(400, words), look("b"), done),
			end: completeWith("Done."), reasons: "RequestAdapted",
			check: func(w *world) { Expect(string(w.last().Body)).To(MatchRegexp(wanted)) }})
	},
		Entry("OpenAI", "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
			`"model-1","max_completion_tokens":8000,"stream"`),
		Entry("DeepSeek", "The `reasoning_content` in the thinking mode must be passed back to the API.", `"reasoning_content":" "`),
		Entry("Gemini", "Function call is missing a thought_signature in functionCall parts.", "skip_thought_signature_validator"),
		Entry("one that knows no user", `Invalid JSON payload received. Unknown name "user": Cannot find field.`, `true},"tools"`),
	)

	It("has its calls run though they lack an index and end with stop, and gets their signature back", func() {
		both := look("a").And("Look", scripted.Args{"text": "b"})
		both.Gemini = true
		survives(scripted.OpenAIChat, scenario{script: calls(both, done), end: completeWith("Done."), check: func(w *world) {
			Expect(w.results()).To(Equal([]string{"a", "b"}))
			Expect(string(w.last().Body)).To(ContainSubstring("thought_signature"))
		}})
	})
})
