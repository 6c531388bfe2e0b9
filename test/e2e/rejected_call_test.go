package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = It("A rejected call does not run when requireApproval is removed before the runner resumes", func() {
	s := cluster.Space(func(r *scripted.Request) scripted.Reply {
		return []scripted.Reply{bash("touch deployed"), bash("ls; echo listed"), scripted.Say(r.Result())}[r.Turn()]
	})
	s.ApplyWorkflow(`
agents: [{name: worker, tools: [Bash], requireApproval: [Bash]}]
tasks: [{name: a, description: Work.}]`)
	s.AwaitTask("wf-a", v1alpha1.WaitingInput)
	s.ApplyWorkflow(oneShellTask)
	s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
	s.Patch(s.Task("wf-a"), `spec: {answer: {outcome: rejected}}`)

	Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output).To(Equal("listed\n"))
	Expect(s.Model.Calls()[1].Result()).To(ContainSubstring("not approved"))
})
