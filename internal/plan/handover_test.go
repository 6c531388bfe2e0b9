package plan_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

var _ = Describe("What a later round is handed", func() {
	const gated = `
inputs: {pr: "7"}
tasks:
- {name: code}
- {name: test, blockedBy: [code]}
- {name: review, blockedBy: [test], outcomes: [good, bad]}
- {name: approve, human: true, blockedBy: [review]}
- {name: docs}
transitions: [{from: test, event: failed, to: code}, {from: approve, event: rejected, to: code}]`
	const words = "Do not change the public API"
	theRemark := HaveExactElements(protocol.Result{Task: "approve", Subject: "Do it.", Event: "rejected", Output: words})

	rejected := func() *sim {
		s := start(gated)
		s.finish("code", "test", "review:good")
		s.answer("approve", v1alpha1.Answer{Outcome: "rejected", Text: words})
		return s
	}
	withOtherInputs := func() v1alpha1.AgentWorkflowSpec {
		spec := parse(gated)
		spec.Inputs["pr"] = "8"
		return spec
	}

	It("has a person's words in every later round of the task and of its reviewers", func() {
		s := rejected()
		Expect(s.assignment("code")).To(And(HaveField("Feedback", HaveLen(1)), HaveField("Remarks", BeEmpty())))
		s.finish("code")
		s.fail("test")
		Expect(s.assignment("code").Feedback).To(HaveExactElements(HaveField("Task", "test")))
		Expect(s.assignment("code").Remarks).To(theRemark)
		s.finish("code", "test")
		Expect(s.assignment("review").Remarks).To(theRemark)
	})

	It("has them after an edit too, but not for a task that they were not about", func() {
		s := rejected()
		s.finish("code")
		spec := parse(gated)
		spec.Agents[0].Instructions = "New."
		s.apply(spec)
		Expect(s.assignment("code").Remarks).To(theRemark)
		Expect(s.assignment("docs").Remarks).To(BeEmpty())
	})

	It("has the words with which a tool call was rejected, once the conversation starts afresh", func() {
		s := start(review)
		s.file("write", protocol.Request{Approval: &protocol.ToolCall{Name: "Bash", Input: []byte(`"push"`)}})
		s.answer("write", v1alpha1.Answer{Question: 1, Outcome: "rejected", Text: "Never push."})
		remark := HaveExactElements(And(HaveField("Subject", ContainSubstring("push")), HaveField("Output", "Never push.")))
		s.finish("write")
		Expect(s.assignment("review").Remarks).To(remark)
		s.finish("review:needs-fix")
		Expect(s.assignment("write").Remarks).To(remark)
		s.finish("write", "review:approved")
		Expect(s.assignment("publish").Remarks).To(BeEmpty())
	})

	It("has nothing that was said or done about other inputs", func() {
		s := rejected()
		s.finish("code")
		s.world.Suspend = true
		s.fail("test")
		s.apply(withOtherInputs())
		s.world.Suspend = false
		s.settle()
		Expect(s.assignment("code")).To(And(
			HaveField("Previous", BeNil()), HaveField("Feedback", BeEmpty()), HaveField("Remarks", BeEmpty())))
	})
})

var _ = Describe("A lone task that is blocked by a workflow's task", func() {
	// blockedBy has the lone task look at how the workflow's task stands now.
	blockedBy := func(lone, workflow *sim, id string) {
		offer := workflow.state.Offer(id, "report")
		offer.Identity = id
		lone.world.External = map[string]plan.External{"blocker": offer}
		lone.settle()
	}
	var lone, workflow *sim
	BeforeEach(func() {
		lone = startLone(v1alpha1.AgentTaskSpec{BlockedBy: []string{"blocker"}})
		workflow = start(review)
	})

	It("waits for the workflow's verdict, and gets the round that stands", func() {
		workflow.finish("write")
		blockedBy(lone, workflow, "write")
		Expect(lone.root()).To(Equal("Blocked WaitingForWorkflow"))
		workflow.finish("review:needs-fix", "write", "review:approved", "publish")
		blockedBy(lone, workflow, "write")
		Expect(lone.assignment(statelog.LoneID).Upstream).To(HaveExactElements(HaveField("RunID", "write.2-1")))
	})

	It("is not skipped for an outcome that a later round replaces", func() {
		workflow.finish("write", "review:needs-fix")
		blockedBy(lone, workflow, "review")
		Expect(lone.root()).To(Equal("Blocked Blocked"))
		workflow.finish("write", "review:approved", "publish")
		blockedBy(lone, workflow, "review")
		Expect(lone.root()).To(Equal("Running"))
	})

	It("never gets a draft that was rejected to the last", func() {
		for range 3 {
			workflow.finish("write", "review:needs-fix")
		}
		blockedBy(lone, workflow, "write")
		Expect(lone.root()).To(Equal("Skipped BlockerFailed"))
		Expect(lone.state.Status.Message).To(ContainSubstring(`workflow "report", which has ended as failed`))
	})

	It("starts at once where no transition can rework the blocker", func() {
		workflow = start(diamond)
		workflow.finish("a")
		blockedBy(lone, workflow, "a")
		Expect(lone.root()).To(Equal("Running"))
	})
})
