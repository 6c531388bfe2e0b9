package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = It("A cancelled fan-out is cleaned up after, on its volume and in Pods with the workflow's labels", func() {
	s := cluster.Space(scripted.Always(scripted.Say("No model is called.")))
	s.Apply(`
kind: AgentWorkflow
metadata: {name: wf, labels: {team: shop}}
spec:
  inputs: {list: [quick, slow]}
  agents:
  - {name: worker, command: [sh, -c, 'touch $BELAY_TASK; if grep -q slow; then exec sleep 600; fi']}
  - {name: cleaner, command: [sh, -c, 'rm each.1 && grep -o "phase.:.[A-Za-z]*"']}
  tasks:
  - {name: each, agent: worker, forEach: {input: list, parallelism: 1}}
  - {name: tidy, agent: cleaner, finally: true}`)
	s.AwaitTask("wf-each-2", v1alpha1.Running)
	Expect(s.Pods()).To(HaveEach(HaveField("Labels", HaveKeyWithValue("team", "shop"))))

	s.Patch(s.Workflow("wf"), "{spec: {cancel: true}}")
	s.AwaitWorkflow("wf", v1alpha1.Cancelled)
	Expect(s.Task("wf-tidy").Status.Output).To(Equal(`phase":"Cancelled`))
	Expect(s.Phases()).To(Equal(map[string]v1alpha1.Phase{"wf-each": v1alpha1.Cancelled,
		"wf-each-1": v1alpha1.Completed, "wf-each-2": v1alpha1.Cancelled, "wf-tidy": v1alpha1.Completed}))
	Eventually(s.Pods).Should(BeEmpty())
})
