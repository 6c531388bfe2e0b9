package e2e

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const oneShellTask = `
agents: [{name: worker, tools: [Bash]}]
tasks: [{name: a, description: Work.}]`

// awaitFile waits until a tool in the Pod has made a file.
func awaitFile(s *harness.Space, pod, path string) {
	GinkgoHelper()
	Eventually(func() (string, error) { return kubectl(s, "exec", pod, "--", "ls", path) }).Should(ContainSubstring(path))
}

var _ = DescribeTableSubtree("A runner that is", func(kill func(s *harness.Space, pod string)) {
	It("during a model call repeats no call, and keeps its files", func() {
		gate := scripted.NewGate()
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			return []scripted.Reply{bash("echo kept > file"), bash("cat file").Behind(gate), scripted.Say(r.Result())}[r.Turn()]
		})
		s.ApplyWorkflow(oneShellTask)
		Eventually(gate.Reached).Should(Equal(1))
		kill(s, s.Owner("wf-a"))
		Eventually(s.Reasons("wf-a")).Should(ContainElement("Resumed"))
		gate.Open()

		task := s.AwaitTask("wf-a", v1alpha1.Completed)
		Expect(task.Status).To(And(HaveField("Output", HavePrefix("kept")), HaveField("Attempt", int32(1)), HaveField("Usage.Calls", int64(3))))
		Expect(s.Model.Count()).To(Equal(3))
		Eventually(s.Reasons("wf-a")).Should(Equal([]string{"Running", "Resumed", "Completed"}))
	})

	It("during a tool call does not run it again, and tells the model", func() {
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			return []scripted.Reply{bash("echo once >> effect; sleep 600"), bash("cat effect"), scripted.Say(r.Result())}[r.Turn()]
		})
		s.ApplyWorkflow(oneShellTask)
		pod := s.Owner("wf-a")
		awaitFile(s, pod, "effect")
		kill(s, pod)

		Expect(strings.Count(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output, "once")).To(Equal(1))
		Expect(s.Model.Calls()[1].Request.Results()).To(HaveExactElements(
			And(HaveField("IsError", true), HaveField("Text", MatchRegexp("(?is)interrupted.*unknown")))))
		Expect(s.Model.Count()).To(Equal(3))
	})
},
	Entry("deleted", (*harness.Space).DeletePod),
	Entry("killed", func(s *harness.Space, pod string) { s.Signal(s.Name, pod, "KILL") }),
)

var _ = It("A manager that is restarted mid-workflow loses nothing and stops no tool", Serial, func(ctx context.Context) {
	// On another node the next manager would wait for the disk, and not for the journal's lock.
	cluster.CordonAllBut(cluster.Managers()[0].Spec.NodeName)
	gate := scripted.NewGate()
	s := cluster.Space(scripted.Route(
		scripted.When("Start.", scripted.Say("started")),
		scripted.When("Think.", scripted.Say("thought").Behind(gate)),
		scripted.Case{Match: []string{"Work."}, Script: echo("touch waiting; until [ -e go ]; do sleep 0.1; done; echo worked")},
		scripted.When("End.", scripted.Say("ended"))))
	s.ApplyWorkflow(`
agents: [{name: worker, tools: [Bash]}]
tasks:
- {name: start, description: Start.}
- {name: think, description: Think., blockedBy: [start]}
- {name: work, description: Work., blockedBy: [start]}
- {name: end, description: End., blockedBy: [think, work]}`)
	pod := s.Owner("wf-work")
	awaitFile(s, pod, "waiting")
	Eventually(gate.Reached).Should(Equal(1))

	manager := s.Managers()[0]
	Expect(s.Client.Delete(ctx, &manager)).To(Succeed())
	Eventually(func() (logs string) {
		for _, next := range s.Managers() {
			log, _ := s.Clientset.CoreV1().Pods(next.Namespace).GetLogs(next.Name, &corev1.PodLogOptions{}).DoRaw(ctx) // it may not have started
			logs += string(log)
		}
		return logs
	}).Should(And(ContainSubstring("All workers finished"), ContainSubstring("Waiting for the last manager")))
	Expect(kubectl(s, "exec", pod, "--", "touch", "go")).To(BeEmpty())
	gate.Open() // the old manager stays for this call

	Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Usage.Calls).To(BeEquivalentTo(5))
	Eventually(s.Managers).ShouldNot(ContainElement(HaveField("UID", manager.UID)))
	Expect(s.Model.Count()).To(Equal(5))
	Expect(s.Requests("End.")[0].Prompt()).To(And(ContainSubstring("thought"), ContainSubstring("worked")))
	Eventually(s.Reasons("wf")).Should(Equal([]string{"Running", "Completed"}))
	Expect(s.Reasons("wf-work")()).NotTo(ContainElement("Resumed"))
})
