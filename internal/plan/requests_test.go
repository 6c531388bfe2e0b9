package plan_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

func awaitTask(id string) protocol.Request {
	return protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: id}}
}

var _ = Describe("Requests that a Pod's shell could send", func() {
	DescribeTable("fail their own task whatever reason they give", func(reason string) {
		s := start(`
tasks: [{name: a}, {name: b}, {name: c, blockedBy: [a]}, {name: spare, onDemand: true}]
transitions: [{from: b, event: failed, to: spare}]`)
		s.ask("a", protocol.Request{Fail: &protocol.Fail{Reason: reason}})
		s.finish("b")
		Expect(s.phases()).To(Equal("a Failed, b Completed, c Skipped, spare Skipped"))
		Expect(s.task("a").Event()).To(Equal("failed"))
		Expect(s.root()).To(Equal("Failed TaskFailed"))
	},
		Entry(nil, v1alpha1.ReasonOnDemand), Entry(nil, v1alpha1.ReasonStopped), Entry(nil, v1alpha1.ReasonInvalidSpec),
		Entry(nil, v1alpha1.ReasonEndedByTransition), Entry(nil, v1alpha1.ReasonWaitingForOutput),
		Entry(nil, v1alpha1.ReasonTimeout), Entry(nil, "!?"))

	It("cannot pass a created task's failure off as a stop", func() {
		s := start(`tasks: [{name: a}]`)
		s.create("a", "work")
		s.finish("a")
		s.ask("1", protocol.Request{Fail: &protocol.Fail{Reason: v1alpha1.ReasonStopped}})
		Expect(s.root()).To(Equal("Failed TaskFailed"))
	})

	It("wait for one output after the other", func() {
		s := start(`tasks: [{name: a}, {name: b}, {name: c}]`)
		first, second := s.file("a", awaitTask("b")), s.file("a", awaitTask("c"))
		s.settle()
		s.finish("c")
		Expect(s.replies).NotTo(Or(HaveKey(first), HaveKey(second)))
		s.finish("b")
		Expect([]string{s.replies[first].OutputOf, s.replies[second].OutputOf}).To(Equal([]string{"b.1-1", "c.1-1"}))
	})

	It("wait for a person and then for an output that can never come", func() {
		s := start(`tasks: [{name: a}, {name: b, blockedBy: [a]}]`)
		question, output := s.file("a", askUser("Which?")), s.file("a", awaitTask("b"))
		s.settle()
		Expect(s.root()).To(Equal("WaitingInput WaitingForAnswer"))
		s.answer("a", v1alpha1.Answer{Text: "That."})
		Expect(s.replies[question].Text).To(Equal("That."))
		Expect(s.replies[output]).To(refusal("cannot end while you wait"))
	})

	It("never get the approval that a person gave to another", func() {
		s := start(`tasks: [{name: a}]`)
		approve := func(command string) protocol.Request {
			return protocol.Request{Approval: &protocol.ToolCall{Name: "Bash", Input: []byte(command)}}
		}
		late, shown := s.file("a", approve(`"rm"`)), s.file("a", approve(`"ls"`))
		// PostgreSQL may show a request only after one with a higher id.
		inbox := s.world.Inbox
		s.world.Inbox = inbox[1:2:2]
		s.settle()
		s.world.Inbox = inbox
		s.answer("a", v1alpha1.Answer{Outcome: "approved"})
		Expect(s.replies).To(And(HaveKey(shown), Not(HaveKey(late))))
		Expect(s.task("a").Questions.Open.Text).To(ContainSubstring("rm"))
	})

	It("cannot complete a task by both failing and finishing it", func() {
		s := start(`tasks: [{name: a}]`)
		s.ask("a", protocol.Request{Finish: &protocol.Finish{Output: "fine"}, Fail: &protocol.Fail{Reason: "Broken"}})
		Expect(s.phases()).To(Equal("a Failed"))
	})
})

var _ = Describe("A person's request", func() {
	It("is refused at once where the spec was never valid", func() {
		s := start(`tasks: [{name: a, blockedBy: [typo]}]`)
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(Equal("the spec is invalid"))
	})

	It("puts a cancelled lone task's question again", func() {
		s := startLone(v1alpha1.AgentTaskSpec{Human: true})
		s.world.Cancel = true
		s.wait(time.Second)
		s.world.Cancel = false
		Expect(s.request(v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.root()).To(Equal("WaitingInput WaitingForAnswer"))
		Expect(s.task("main").Questions.Open.ID).To(BeEquivalentTo(2))
	})
})
