package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Pods that do no work keep no others from it:", func() {
	limitPods := func(s *harness.Space, count int) {
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {pods: %d}}}`, count))
		Eventually(func() corev1.ResourceList { return harness.Get(s, "few", &corev1.ResourceQuota{}).Status.Hard }).ShouldNot(BeEmpty())
	}

	It("one that was started ahead of need gives way to a background job", func() {
		nextPodIsUp := scripted.NewGate()
		s := cluster.Space(scripted.Route(
			scripted.When("Then.", scripted.Say("Done.")),
			scripted.When("Build.", background("echo built").Behind(nextPodIsUp),
				scripted.Use("TaskOutput", scripted.Args{"task_id": "bg_0001"}), scripted.Say("Built."))))
		limitPods(s, 2)
		s.ApplyWorkflow(`
agents: [{name: builder, tools: [Bash]}, {name: other}]
tasks: [{name: build, agent: builder, description: Build.}, {name: next, agent: other, description: Then., blockedBy: [build]}]`)
		Eventually(s.Pods).Should(HaveLen(2))
		nextPodIsUp.Open()
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Jobs()).To(HaveExactElements(HaveField("Status.Output", "built\n")))
	})

	It("tasks with a mistyped image leave their slots to the others", func() {
		s := cluster.Space(scripted.Turns(scripted.Say("Done.")))
		var tasks strings.Builder
		for i := range 3 {
			fmt.Fprintf(&tasks, "- {name: t%d, agent: typo, description: Work.}\n", i)
		}
		s.ApplyWorkflow("parallelism: 3\nagents: [{name: typo, image: localhost/typo:none}, {name: fine}]\ntasks:\n" +
			tasks.String() + "- {name: last, agent: fine, description: Work.}")
		s.AwaitTask("wf-last", v1alpha1.Completed)
		Eventually(table(s, "agenttasks")).Should(MatchRegexp("wf-t0 +Pending .*localhost/typo:none"))
	})
})
