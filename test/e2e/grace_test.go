package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// locking takes a lock, and in its first run waits for SIGTERM. It then takes six seconds to free the
// lock, which is longer than a new Pod needs to start.
const locking = `mkdir lock || exit 9; if [ -e ran ]; then echo free; exit; fi
trap 'sleep 6; rmdir lock; exit 1' TERM; touch ran; echo locked; sleep 600 & wait`

var _ = Describe("A program that frees a lock on SIGTERM", func() {
	evict := func(s *harness.Space, pod *corev1.Pod) {
		Expect(s.Client.SubResource("eviction").Create(context.Background(), pod, &policyv1.Eviction{})).To(Succeed())
	}

	DescribeTable("has done so before its command runs again", func(settings string, stop func(*harness.Space, string)) {
		s := cluster.Space(nil)
		s.ApplyWorkflow(`
agents: [{name: script, ` + shellAgent(locking) + `}]
tasks: [{name: a, description: Work., ` + settings + `}]`)
		pod := s.Owner("wf-a")
		awaitFile(s, pod, "ran")
		stop(s, pod)
		Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output).To(Equal("free"))
	},
		Entry("after a timeout", "timeout: 8s, retries: 1", func(*harness.Space, string) {}),
		Entry("after a suspend", "", func(s *harness.Space, _ string) {
			s.Patch(s.Workflow("wf"), `spec: {suspend: true}`)
			s.AwaitWorkflow("wf", v1alpha1.Suspended)
			s.Patch(s.Workflow("wf"), `spec: {suspend: false}`)
		}),
		Entry("after an eviction", "", func(s *harness.Space, pod string) {
			evict(s, harness.Get(s, pod, &corev1.Pod{}))
		}),
	)

	It("has done so before a job is told as stopped", func() {
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			return []scripted.Reply{
				background(locking), bash(`until [ -e ran ]; do sleep 0.05; done`),
				scripted.Use("TaskStop", scripted.Args{"task_id": "bg_0001"}),
				bash(locking), scripted.Say(r.Result()),
			}[r.Turn()]
		})
		s.ApplyWorkflow(oneShellTask)
		Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status.Output).To(Equal("free\n"))
		Expect(s.Model.Calls()[3].Result()).To(ContainSubstring("status: Cancelled"))
	})

	It("may do so as a job that times out, is cancelled or is evicted", func() {
		s := cluster.Space(nil)
		const script = `trap 'sleep 6; echo freed; exit' TERM; echo locked; sleep 600 & wait`
		timeouts := map[string]string{"slow": "10s", "cancelled": "1h", "evicted": "1h"}
		for name, timeout := range timeouts {
			s.Apply(fmt.Sprintf(`{kind: BackgroundJob, metadata: {name: %s}, spec: {command: %q, timeout: %s}}`,
				name, script, timeout))
		}
		for name := range timeouts {
			Eventually(kubectl).WithArguments(s, "logs", "job/"+name).Should(ContainSubstring("locked"))
		}
		s.Patch(s.Job("cancelled"), `spec: {cancel: true}`)
		for _, pod := range jobPods(s) {
			if pod.OwnerReferences[0].Name == "evicted" {
				evict(s, &pod)
			}
		}
		freed := func(reason string) OmegaMatcher {
			return And(HaveField("Reason", reason), HaveField("Output", ContainSubstring("freed")))
		}
		Expect(s.AwaitJob("slow", v1alpha1.Failed).Status).To(freed("Timeout"))
		Expect(s.AwaitJob("cancelled", v1alpha1.Cancelled).Status).To(freed("Cancelled"))
		Expect(s.AwaitJob("evicted", v1alpha1.Failed).Status).To(freed("Evicted"))
	})
})
