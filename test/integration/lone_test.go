package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A lone task", func() {
	It("that is blocked by a workflow's task waits for the verdict, and gets the round that stands", func() {
		s := local.Space(scripted.Route(
			scripted.When("Publish.", scripted.Say("published")),
			scripted.When("Too short.", scripted.Say("the second draft")),
			scripted.When("Write.", scripted.Say("the first draft"))))
		s.ApplyWorkflow(`
agents: [{name: a}]
tasks: [{name: write, description: Write.}, {name: review, human: true, description: Good., blockedBy: [write]}]
transitions: [{from: review, event: rejected, to: write}]`)
		s.Apply(`{kind: AgentTask, metadata: {name: publish}, spec: {description: Publish., agent: {}, blockedBy: [wf-write, wf-review]}}`)

		s.Patch(s.AwaitTask("wf-review", v1alpha1.WaitingInput), `spec: {answer: {outcome: rejected, text: Too short.}}`)
		second := s.AwaitTask("wf-review-r2", v1alpha1.WaitingInput)
		Eventually(func() string { return s.Task("publish").Status.Reason }).Should(Equal(v1alpha1.ReasonWaitingForWorkflow))
		s.Patch(second, `spec: {answer: {outcome: approved}}`)

		s.AwaitTask("publish", v1alpha1.Completed)
		Expect(s.Requests("Publish.")).To(HaveExactElements(
			HaveField("Prompt()", And(ContainSubstring("the second draft"), Not(ContainSubstring("the first draft"))))))
	})

	It("for a person asks again on a retry after a cancel", func() {
		s := local.Space(nil)
		s.Apply(`{kind: AgentTask, metadata: {name: ask}, spec: {description: Good., human: true}}`)
		s.Patch(s.AwaitTask("ask", v1alpha1.WaitingInput), `spec: {cancel: true}`)
		s.Patch(s.AwaitTask("ask", v1alpha1.Cancelled),
			`{spec: {cancel: false}, metadata: {annotations: {belay.dev/request: '{"id": "1", "action": "Retry"}'}}}`)
		Expect(s.AwaitTask("ask", v1alpha1.WaitingInput).Status.Question.ID).To(BeEquivalentTo(2))
	})
})
