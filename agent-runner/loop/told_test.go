package loop_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

func told(number int64, text string) protocol.Told {
	return protocol.Told{Number: number, Task: "write", Output: text}
}

var _ = Describe("What a person has told an agent", onEachAPI(func(api scripted.API) {
	const words = "Never touch main.go."

	It("is in each later request once, through any number of compactions", func() {
		script := calls(look("a"), reads(3000), look("b"), tooLong, done, reads(3000), look("c"), tooLong, done)
		w := start(api, summarizing(summary, script))
		w.task.Told = []protocol.Told{told(7, words)}
		w.run()
		Expect(w.Reasons()).To(Equal([]string{"ContextFull", "ContextCompacted", "ContextFull", "ContextCompacted"}))
		Expect(strings.Count(w.said(), words)).To(Equal(1))
		Expect(w.End.Finish.Heard).To(BeEquivalentTo(7))
	})

	It("waits for the reply to a call that an earlier runner has sent", func() {
		w := start(api, calls(look("a"), scripted.Say("First."), scripted.Say("Second.")))
		w.killAt("models/", 2, true)
		Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
		w.task.Told = []protocol.Told{told(7, words)}
		w.run()
		Expect(w.model.Count()).To(Equal(3))
		Expect(w.last().Last().Text).To(ContainSubstring(words))
		Expect(w.End.Finish.Output).To(Equal("Second."))
	})

	It("takes back the Finish of a conversation that has ended, and is not heard again in the next round", func() {
		finish := func(outcome string) scripted.Reply {
			return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": "It is " + outcome + "."})
		}
		first := start(api, calls(finish("good").And("Finish", scripted.Args{"outcome": "bad", "output": "Twice."})))
		first.task.Outcomes, first.task.Agent.MaxTurns = []string{"good", "bad"}, 1
		second := first.run().from(0, calls(finish("bad")))
		second.task.Told = []protocol.Told{told(7, words)}
		Expect(second.run().End.Finish).To(Equal(&protocol.Finish{Outcome: "bad", Output: "It is bad.", Heard: 7}))

		third := second.from(0, calls(finish("good")))
		third.task.Told = append(third.task.Told, told(9, "And hurry."))
		third.run()
		Expect(third.model.Refusals()).To(BeEmpty())
		Expect(third.said()).To(MatchRegexp(`(?s)main\.go.*And hurry`))
		Expect(strings.Count(third.said(), words)).To(Equal(1))
	})

	It("is not repeated by a conversation that begins with it among its remarks", func() {
		w := start(api, calls(done))
		w.task.Remarks = []protocol.Result{told(7, words).Result}
		w.task.Told, w.task.RemarksUntil = []protocol.Told{told(7, words), told(9, "And hurry.")}, 8
		Expect(strings.Count(w.run().said(), words)).To(Equal(1))
		Expect(w.said()).To(ContainSubstring("And hurry."))
	})
}))
