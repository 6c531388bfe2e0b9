package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("On a ReadWriteOnce volume", func() {
	It("agents with different nodeSelectors work on each other's files", func() {
		nodes := cluster.Nodes()
		if len(nodes) < 2 {
			Skip("this needs two nodes")
		}
		s := cluster.Space(echo("echo more >> log; cat log"))
		s.ApplyWorkflow(fmt.Sprintf(`
workspace: {retention: 1s}
agents:
- {name: here, tools: [Bash], nodeSelector: {kubernetes.io/hostname: %s}}
- {name: there, tools: [Bash], nodeSelector: {kubernetes.io/hostname: %s}}
tasks:
- {name: first, agent: here, description: Work.}
- {name: second, agent: there, description: Work., blockedBy: [first]}`, nodes[0], nodes[1]))
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Task("wf-second").Status.Output).To(Equal("more\nmore\n"))
		Expect(s.Reasons("wf-second")()).NotTo(ContainElement(v1alpha1.ReasonFilesLost))

		By("giving up the volume, and getting the files back for a rewind")
		claims := func() []corev1.PersistentVolumeClaim {
			return harness.List(s, &corev1.PersistentVolumeClaimList{}).Items
		}
		Eventually(claims).Should(BeEmpty())
		Expect(s.Ask("wf", v1alpha1.ActionRewind, "second", 0)).To(BeEmpty())
		Expect(s.AwaitTask("wf-second-r2", v1alpha1.Completed).Status.Output).To(Equal("more\nmore\n"))
	})

	It("an agent that requests over half a node runs a background job", func(ctx context.Context) {
		var node corev1.Node
		Expect(cluster.Client.Get(ctx, client.ObjectKey{Name: cluster.Nodes()[0]}, &node)).To(Succeed())
		s := cluster.Space(scripted.Turns(background("echo built"),
			scripted.Use("TaskOutput", scripted.Args{"task_id": "bg_0001"}), scripted.Say("Built.")))
		s.ApplyWorkflow(fmt.Sprintf(`
agents: [{name: large, tools: [Bash], resources: {requests: {memory: "%d"}}}]
tasks: [{name: build, description: Build.}]`, node.Status.Allocatable.Memory().Value()*55/100))
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Jobs()).To(HaveExactElements(HaveField("Status.Output", "built\n")))
	})
})
