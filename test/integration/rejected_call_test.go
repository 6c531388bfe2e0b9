package integration

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = DescribeTableSubtree("A call that a person was asked about,", func(background bool) {
	var s *harness.Space
	apply := func(gated, more string) {
		s.ApplyWorkflow(fmt.Sprintf(`
agents: [{name: worker, tools: [Bash], requireApproval: [%s]}]
tasks: [{name: a, description: Deploy.}]
%s`, gated, more))
	}
	answer := func(task, outcome string) {
		s.AwaitTask(task, v1alpha1.WaitingInput)
		s.Patch(s.Task(task), fmt.Sprintf(`spec: {answer: {question: 1, outcome: %s}}`, outcome))
	}
	result := func() string {
		Eventually(s.Model.Count).Should(Equal(2))
		return s.Requests("Deploy.")[1].Result()
	}
	BeforeEach(func() {
		deploy := scripted.Use("Bash", scripted.Args{"command": "echo deployed", "run_in_background": background})
		s = local.Space(func(r *scripted.Request) scripted.Reply {
			if r.Turn() == 0 {
				return deploy
			}
			return scripted.Say("Done.")
		})
		apply("Bash", "")
		s.AwaitTask("wf-a", v1alpha1.WaitingInput)
	})

	It("does not run if it is rejected after requireApproval was removed", func() {
		apply("", "")
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		answer("wf-a", "rejected")
		Expect(result()).To(ContainSubstring("not approved"))
	})

	It("does not run if it is rejected during a suspend, and requireApproval is removed with the resume", func() {
		apply("Bash", "suspend: true")
		s.AwaitWorkflow("wf", v1alpha1.Suspended)
		s.Patch(s.Task("wf-a"), `spec: {answer: {question: 1, outcome: rejected}}`)
		apply("", "")
		Expect(result()).To(ContainSubstring("not approved"))
	})

	It("is asked about again in a retry, though requireApproval was removed", func() {
		s.Patch(s.Task("wf-a"), `spec: {cancel: true, answer: {question: 1, outcome: rejected}}`)
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		apply("", "")
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		answer("wf-a-r2", "rejected")
		Expect(result()).To(ContainSubstring("not approved"))
	})

	It("runs if it is approved after requireApproval was removed", func() {
		apply("", "")
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		answer("wf-a", "approved")
		Expect(result()).To(MatchRegexp("deployed|Background task"))
	})
}, Entry("in the foreground,", false), Entry("in the background,", true))
