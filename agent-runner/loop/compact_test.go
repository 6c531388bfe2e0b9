package loop_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// reads asks for results of the given sizes in bytes, in one turn.
func reads(sizes ...int) (reply scripted.Reply) {
	for _, size := range sizes {
		reply = reply.And("Look", scripted.Args{"text": "x", "times": size})
	}
	return thinking(reply)
}

// summarizing answers the requests for a summary, and leaves the others to the script.
func summarizing(summary scripted.Reply, script scripted.Script) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		if forSummary(r) {
			return summary
		}
		return script(r)
	}
}

// until gives a reply up to a call number, and then ends the task.
func until(number int, reply scripted.Reply) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		if callNumber(r) > number {
			return done
		}
		return reply
	}
}

var (
	summary = scripted.Say("So far, so good.")
	tooLong = scripted.Fail(400, "Your input exceeds the context window of this model.")
)

var _ = Describe("Compaction, with a kill at every step,", onEachAPI(func(api scripted.API) {
	keepsTask := func(w *world) {
		Expect(w.last().Prompt()).To(And(ContainSubstring("Write the report."), ContainSubstring("So far, so good.")))
	}

	DescribeTable("of a conversation", func(s scenario) { survives(api, s) },
		Entry("comes ahead of a known window", scenario{
			options: scripted.Options{ContextWindow: 4000}, setup: func(w *world) { w.task.Models[0].ContextWindow = 4000 },
			script: summarizing(summary, until(8, reads(2000))), end: completeWith("Done."), reasons: "ContextCompacted",
			check: func(w *world) {
				keepsTask(w)
				Expect(w.model.Refusals()).To(BeEmpty())
				Expect(w.results()).To(HaveEach(HaveLen(2000)))
			}}),
		Entry("follows a refusal, and keeps the task, a summary and the last messages", scenario{
			script: summarizing(summary, calls(look("first"), reads(3000), look("last"), tooLong, done)),
			end:    completeWith("Done."), reasons: "ContextFull ContextCompacted",
			check: func(w *world) {
				keepsTask(w)
				Expect(w.results()).To(Equal([]string{"last"}))
			},
			undisturbed: func(w *world) {
				Expect(w.model.Calls()[4].Request).To(And(HaveField("Tools", BeEmpty()), HaveField("MaxTokens", 4000),
					HaveField("Prompt()", ContainSubstring("tool: first"))))
			}}),
		Entry("works on a history of twice the window", scenario{
			options: scripted.Options{ContextWindow: 4000},
			script:  summarizing(summary, calls(reads(5000), reads(5000), reads(8000, 8000, 8000), done)),
			end:     completeWith("Done."), reasons: MatchRegexp(`^(ContextFull )+ContextCompacted$`),
			check: func(w *world) {
				keepsTask(w)
				Expect(w.results()).To(And(HaveLen(3), HaveEach(ContainSubstring("bytes left out"))))
			}}),
		Entry("makes do with an excerpt when every request for a summary is too long", scenario{
			script: summarizing(tooLong, calls(look("first"), reads(9000), look("last"), tooLong, done)),
			end:    completeWith("Done."), reasons: "ContextFull ContextFull ContextFull ContextFull ContextCompacted",
			check: func(w *world) { Expect(w.last().Prompt()).To(ContainSubstring("tool: first")) },
			undisturbed: func(w *world) {
				for i, call := range w.model.Calls()[5:8] {
					Expect(call.InputTokens).To(BeNumerically("<", w.model.Calls()[4+i].InputTokens))
				}
			}}),
		Entry("backs off when the provider is too busy for the summary", scenario{
			script: calls(reads(3000), look("last"), tooLong, scripted.Fail(529, "Overloaded"), summary, done),
			end:    completeWith("Done."), reasons: "ContextFull ModelBackoff ContextCompacted", check: keepsTask}),
		Entry("shrinks a request that is above the limit of tokens a minute", scenario{
			script: summarizing(summary, calls(reads(20000), reads(20000), scripted.Fail(429,
				"Request too large for m in organization o on tokens per min (TPM): Limit 9000, Requested 10100."), done)),
			end: completeWith("Done."), reasons: "ContextFull ContextCompacted"}),
		Entry("fails once it frees nothing", scenario{
			script: summarizing(summary, calls(look("a"), look("b"), tooLong)), end: failWith("ContextOverflow", "exceeds the context window"),
			reasons: "ContextFull ContextCompacted ContextFull ContextCompacted"}),
		Entry("is not tried when the task alone is too long", scenario{
			options: scripted.Options{ContextWindow: 10}, script: calls(done), end: failWith("ContextOverflow", "shorten the task"), undisturbed: makesCalls(1)}),
	)

	It("leaves valid requests wherever the window makes it cut", func() {
		for window := 500; window < 2500; window += 130 {
			for _, known := range []int{0, window} {
				w := newWorld(api, summarizing(summary, until(16, reads(100, 700, 300))), scripted.Options{ContextWindow: window})
				w.task.Models[0].ContextWindow = int32(known)
				w.run().model.Close()
				Expect(w.End).To(completeWith("Done."), "window %d", window)
				Expect(w.Reasons()).To(And(ContainElement("ContextCompacted"), HaveEach(HavePrefix("Context"))), "window %d", window)
			}
		}
	})
}))

var _ = Describe("Compaction", func() {
	It("follows a reply that reached the end of the window, which is not continued", func() {
		survives(scripted.Anthropic, scenario{
			script: summarizing(summary, calls(reads(3000), look("a"), scripted.Reply{Text: "lost", Stop: "model_context_window_exceeded"}, done)),
			end:    completeWith("Done."), reasons: "ContextFull ContextCompacted"})
	})

	It("summarizes a last call whose arguments are too long to keep", func() {
		w := start(scripted.Anthropic, summarizing(summary, calls(bash(strings.Repeat("y", 9000)), tooLong, done))).run()
		Expect(w.End).To(completeWith("Done."))
		Expect(w.last().Messages).To(HaveLen(1))
	})

	It("bounds what a resume reads, and can be rewound past", func() {
		w := start(scripted.Anthropic, summarizing(summary, until(200, reads(400))))
		w.task.Models[0].ContextWindow = 3000
		longest, since := 0, 0
		for _, entry := range w.run().Entries {
			if since++; entry.Kind == protocol.EntrySnapshot {
				since = 0
			}
			longest = max(longest, since)
		}
		Expect(longest).To(BeNumerically("<", 60), fmt.Sprint("of ", len(w.Entries)))
		Expect(w.from(3, calls(done)).run().results()).To(HaveLen(2))
	})
})
