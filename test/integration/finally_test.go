package integration

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A finally task", func() {
	finish := func(outcome string) scripted.Reply {
		return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": "Done."})
	}
	never := scripted.Say("Never.").Behind(scripted.NewGate())

	DescribeTable("runs as a command, and is told how the work ended",
		func(reply scripted.Reply, patch string, phase v1alpha1.Phase, reason string) {
			s := local.Space(scripted.Always(reply))
			// The first call spends the budget.
			s.ApplyWorkflow(`
budget: {tokens: 1}
workspace: {checkpoints: false}
agents: [{name: model}, {name: script, command: [cat]}]
tasks:
- {name: work, agent: model, description: Work., outcomes: [good, bad]}
- {name: tidy, agent: script, finally: true}`)
			if patch != "" {
				s.AwaitTask("wf-work", v1alpha1.Running)
				s.Patch(s.Workflow("wf"), patch)
			}
			Expect(s.AwaitWorkflow("wf", phase).Status.Reason).To(Equal(reason))

			// The workflow ends after it, so there is nothing to wait for.
			told := s.Task("wf-tidy").Status.Output
			Expect(told).To(ContainSubstring(`"namespace":%q,"workflow":"wf","task":"tidy"`, s.Name))
			Expect(told).To(And(ContainSubstring(`"ending":{"phase":%q`, phase), ContainSubstring(reason)))
		},
		Entry("on completion", finish("good"), "", v1alpha1.Completed, ""),
		Entry("on a failure", scripted.Fail(http.StatusBadRequest, "no"), "", v1alpha1.Failed, v1alpha1.ReasonTaskFailed),
		Entry("on the timeout", never, "{spec: {timeout: 1ms}}", v1alpha1.Failed, v1alpha1.ReasonTimeout),
		Entry("on a cancel", never, "{spec: {cancel: true}}", v1alpha1.Cancelled, v1alpha1.ReasonCancelled),
		Entry("on an unhandled outcome", finish("bad"), "", v1alpha1.Failed, v1alpha1.ReasonUnhandledOutcome),
	)

	It("runs its sample", func() {
		s := local.Space(done)
		for _, sample := range read("config/samples/finally.yaml") {
			s.Apply(sample)
		}
		s.AwaitWorkflow("scratch", v1alpha1.Completed)
		Expect(s.Task("scratch-tidy").Status.Output).To(Equal("Removed the drafts of " + s.Name + "/scratch."))
	})
})

var _ = It("A workflow's own labels reach its tasks and Pods, and those that GitOps tools track by do not", func() {
	s := local.Space(scripted.Always(scripted.Say("Done.").Behind(scripted.NewGate())))
	s.Apply(`
kind: AgentWorkflow
metadata:
  name: wf
  labels: {team: shop, tier: low, app.kubernetes.io/instance: app, kustomize.toolkit.fluxcd.io/name: apps, belay.dev/role: job}
spec:
  agents: [{name: a, labels: {tier: high}}]
  tasks: [{name: work, description: Work.}]`)
	task := s.AwaitTask("wf-work", v1alpha1.Running)
	pod := s.Pods()[0]
	Expect(task.Labels).To(And(HaveKeyWithValue("tier", "low"), Not(HaveKey(v1alpha1.LabelRole))))
	Expect(pod.Labels).To(And(HaveKeyWithValue("tier", "high"), HaveKeyWithValue(v1alpha1.LabelRole, "runner")))
	Expect([]map[string]string{task.Labels, pod.Labels}).To(HaveEach(And(HaveKeyWithValue("team", "shop"),
		Not(HaveKey("app.kubernetes.io/instance")), Not(HaveKey("kustomize.toolkit.fluxcd.io/name")))))
})
