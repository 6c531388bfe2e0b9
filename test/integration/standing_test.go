package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A result", func() {
	It("stands when a model under its cost budget loses its prices, and only new work waits for them", func() {
		const prices = "pricing: {input: 1, output: 1}"
		s := local.Space(done)
		s.SetModel("default", s.Model, scripted.Anthropic, prices)
		s.ApplyWorkflow(oneReader + "budget: {cost: 5}")
		s.AwaitWorkflow("wf", v1alpha1.Completed)

		s.SetModel("spare", s.Model, scripted.Anthropic, "")
		s.SetModel("default", s.Model, scripted.Anthropic, prices+", fallback: spare")
		// A manager that starts has every object as it is now, and reads each spec anew.
		local.Restart(func() {})
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(Equal("nothing has failed or been cancelled"))
		Expect(s.Workflow("wf").Status.Phase).To(Equal(v1alpha1.Completed))

		Expect(s.Ask("wf", v1alpha1.ActionRewind, "a", 0)).To(BeEmpty())
		Eventually(func() string { return s.Workflow("wf").Status.Message }).Should(ContainSubstring(`"spare" has no pricing`))
		s.SetModel("spare", s.Model, scripted.Anthropic, prices)
		s.AwaitTask("wf-a-r2", v1alpha1.Completed)
	})
})

var _ = Describe("A retry of a workflow that was invalid from the start", func() {
	It("is refused at once", func() {
		s := local.Space(done)
		s.ApplyWorkflow("agents: [{name: a}]\ntasks: [{name: a, description: Work., blockedBy: [typo]}]")
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(Equal("the spec is invalid"))
	})
})
