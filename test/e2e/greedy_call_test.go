package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A call that costs its Pod", func() {
	saysThatAllWasWell := HaveField("Message", ContainSubstring("exited with code 0"))

	It("for memory is explained to the model, and fails its task the sixth time", func() {
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			// The model looks around after each loss, which counts as progress.
			if r.Turn()%2 == 1 {
				return bash("ls")
			}
			// Under cgroup v1 the kernel kills only the one process, so the call then takes the Pod with it.
			return bash("tail /dev/zero; kill 1; sleep 600")
		})
		s.ApplyWorkflow(`
agents: [{name: worker, tools: [Bash], resources: {limits: {memory: 64Mi}}}]
tasks: [{name: a, description: Work.}]`)
		Eventually(s.Model.Count).Should(BeNumerically(">", 5))
		Expect(s.AwaitTask("wf-a", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonOOMKilled))
		Expect(s.Model.Count()).To(Equal(11))
		for turn := 1; turn < 11; turn += 2 {
			Expect(s.Model.Calls()[turn].Request.Result()).To(MatchRegexp(`(?s)interrupted.*out of memory.*needs less`))
		}
		Expect(s.Events()).NotTo(ContainElement(saysThatAllWasWell))
	})

	It("by a signal fails its task the sixth time", func() {
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			if r.Turn()%2 == 1 {
				return bash("ls")
			}
			return bash("kill 1; sleep 600")
		})
		s.ApplyWorkflow(`
agents: [{name: worker, tools: [Bash]}]
tasks: [{name: a, description: Work.}]`)
		Eventually(s.Model.Count).Should(BeNumerically(">", 5))
		Expect(s.AwaitTask("wf-a", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonTerminated))
		Expect(s.Model.Count()).To(Equal(11))
	})

	It("for disk is explained to the model", func() {
		s := cluster.Space(echo("head -c 32M /dev/zero >/tmp/large; sleep 600"))
		s.ApplyWorkflow(`
agents: [{name: worker, tools: [Bash], resources: {limits: {ephemeral-storage: 16Mi}}}]
tasks: [{name: a, description: Work.}]`)
		// The kubelet measures a Pod's files only every minute or two.
		Eventually(s.Model.Count).WithTimeout(4 * time.Minute).Should(Equal(2))
		Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output).To(
			MatchRegexp(`(?s)interrupted.*Evicted.*ephemeral.*needs less`))
		Expect(s.Events()).NotTo(ContainElement(saysThatAllWasWell))
	})
})
