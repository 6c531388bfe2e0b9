package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = It("A call that is killed for memory in every turn fails its task with the cause", func() {
	// Under cgroup v1 the kernel kills only the one process, so the call then takes the Pod with it.
	s := cluster.Space(scripted.Always(bash(`tail /dev/zero; kill 1; sleep 600`)))
	s.ApplyWorkflow(`
agents: [{name: worker, tools: [Bash], resources: {limits: {memory: 64Mi}}}]
tasks: [{name: a, description: Work.}]`)
	Expect(s.AwaitTask("wf-a", v1alpha1.Failed).Status.Reason).To(BeElementOf("OOMKilled", "Terminated"))
	Expect(s.Model.Count()).To(Equal(6))
	Expect(s.Events()).NotTo(ContainElement(HaveField("Message", ContainSubstring("exited with code 0"))))
})
