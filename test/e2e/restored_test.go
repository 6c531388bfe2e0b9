package e2e

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// busyWorkflow returns once "wf" has an approved gate, a runner at work and a running background job.
func busyWorkflow() (*harness.Space, *scripted.Gate) {
	gate := scripted.NewGate()
	s := cluster.Space(scripted.Turns(background("sleep 600"), scripted.Say("Deployed.").Behind(gate)))
	DeferCleanup(gate.Open)
	s.ApplyWorkflow(`
agents: [{name: a, tools: [Bash]}]
tasks:
- {name: approve, description: Approve., human: true}
- {name: deploy, description: Deploy., blockedBy: [approve]}
- {name: report, description: Report., blockedBy: [deploy]}`)
	s.Patch(s.AwaitTask("wf-approve", v1alpha1.WaitingInput), "spec: {answer: {question: 1, outcome: approved}}")
	Eventually(gate.Reached).Should(Equal(1))
	Eventually(s.Jobs).Should(HaveExactElements(HaveField("Status.Phase", v1alpha1.Running)))
	return s, gate
}

func expectNothingToRun(s *harness.Space) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		g.Expect(s.Pods()).To(BeEmpty())
		g.Expect(harness.List(s, &batchv1.JobList{}).Items).To(BeEmpty())
		g.Expect(s.Jobs()).To(HaveExactElements(HaveField("Status.Phase",
			BeElementOf(v1alpha1.Cancelled, v1alpha1.Failed))))
	}).Should(Succeed())
	Eventually(table(s, "agenttasks")).Should(And(MatchRegexp(`wf-deploy +Cancelled .*never runs by itself`),
		MatchRegexp(`wf-report +Cancelled .*never runs by itself`)))
}

var _ = Describe("what has lost its owner", func() {
	It("does not deploy again when a completed workflow is restored", func() {
		old := cluster.Space(scripted.Always(scripted.Say("Done.")))
		old.ApplyWorkflow(`
agents: [{name: a}]
tasks:
- {name: code, description: Code.}
- {name: approve, description: Approve., human: true, blockedBy: [code]}
- {name: deploy, description: Deploy., blockedBy: [approve]}`)
		gate := old.AwaitTask("wf-approve", v1alpha1.WaitingInput)
		old.Patch(gate, "spec: {answer: {question: 1, outcome: approved}}")
		old.AwaitWorkflow("wf", v1alpha1.Completed)

		s := cluster.Space(scripted.Always(scripted.Say("Done again.")))
		s.Restore(old.Backup().Labelled())
		Eventually(s.Phases).Should(HaveKeyWithValue("wf-deploy", BeElementOf(v1alpha1.Cancelled, v1alpha1.Completed)))
		Expect(s.Requests("Deploy.")).To(BeEmpty(), "deployments on the old approval")
		Eventually(s.Phases).Should(HaveEach(v1alpha1.Cancelled))
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonRestored))
		Expect(s.Model.Count()).To(BeZero())
	})

	It("runs nothing after a restore, until a retry that needs a new approval", func() {
		old, _ := busyWorkflow()
		old.Apply(`{kind: BackgroundJob, metadata: {name: lone}, spec: {command: "true"}}`)
		old.AwaitJob("lone", v1alpha1.Completed)
		backup := old.Backup().Labelled()

		s := cluster.Space(scripted.Always(scripted.Say("Done.")))
		s.Restore(backup)
		Expect(s.AwaitJob("lone", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonRestored))
		Expect(s.Client.Delete(context.Background(), s.Job("lone"))).To(Succeed())
		expectNothingToRun(s)
		Expect(s.Events()).To(ContainElement(And(HaveField("InvolvedObject.Kind", "Pod"),
			HaveField("Reason", "Orphaned"))))
		Eventually(table(s, "agentworkflows")).Should(MatchRegexp(`wf +Failed .*Velero restore nightly`))

		plugin{s}.prints("retry", "wf")
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		Expect(s.Model.Count()).To(BeZero())
		plugin{s}.prints("approve", "wf")
		s.AwaitWorkflow("wf", v1alpha1.Completed)
	})

	It("stops after a deletion with --cascade=orphan, and holds a workflow of the same name", func() {
		s, gate := busyWorkflow()
		workflow := s.Backup().Only(v1alpha1.KindWorkflow)
		Expect(kubectl(s, "delete", "agentworkflow", "wf", "--cascade=orphan")).Error().NotTo(HaveOccurred())
		expectNothingToRun(s)
		gate.Open()
		Expect(s.Task("wf-approve").Status.Phase).To(Equal(v1alpha1.Completed))

		s.Restore(workflow)
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonRestored))
		Expect(s.Model.Count()).To(Equal(2))
	})

	It("is not run from the output of kubectl get, but is from the original file", func() {
		s := cluster.Space(nil)
		const spec = "tasks: [{name: approve, description: Approve., human: true}]"
		s.ApplyWorkflow(spec)
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		dump, err := kubectl(s, "get", "agentworkflow,agenttasks", "--output", "yaml")
		Expect(err).NotTo(HaveOccurred(), dump)
		file := filepath.Join(GinkgoT().TempDir(), "dump.yaml")
		Expect(os.WriteFile(file, []byte(dump), 0o600)).To(Succeed())

		Expect(kubectl(s, "delete", "agentworkflow", "wf", "--cascade=foreground")).Error().NotTo(HaveOccurred())
		Expect(kubectl(s, "apply", "--filename", file)).Error().NotTo(HaveOccurred())
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonRestored))

		Expect(kubectl(s, "delete", "agentworkflow", "wf")).Error().NotTo(HaveOccurred())
		s.ApplyWorkflow(spec)
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
	})
})
