package integration

import (
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("What a person has written", func() {
	It("reaches the coder and the reviewer in later rounds, though something else sent the work back", func() {
		const words = "Do not change the public API"
		var reviews atomic.Int32
		s := local.Space(func(r *scripted.Request) scripted.Reply {
			if !strings.Contains(r.Prompt(), "Review.") {
				return scripted.Say("coded")
			}
			outcome := "good"
			if reviews.Add(1) == 2 {
				outcome = "bad"
			}
			return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": "It is " + outcome + "."})
		})
		s.ApplyWorkflow(`
agents: [{name: a}]
tasks:
- {name: code, description: Code.}
- {name: review, description: Review., blockedBy: [code], outcomes: [good, bad]}
- {name: approve, human: true, description: Ship., blockedBy: [review]}
transitions: [{from: review, event: bad, to: code}, {from: approve, event: rejected, to: code}]`)
		s.Patch(s.AwaitTask("wf-approve", v1alpha1.WaitingInput), `spec: {answer: {outcome: rejected, text: `+words+`}}`)
		s.AwaitTask("wf-approve-r2", v1alpha1.WaitingInput)
		hears := HaveField("Prompt()", ContainSubstring(words))
		Expect(s.Requests("Code.")).To(HaveExactElements(Not(hears), hears, hears))
		Expect(s.Requests("Review.")).To(HaveExactElements(Not(hears), hears, hears))
	})
})
