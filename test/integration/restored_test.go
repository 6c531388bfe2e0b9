package integration

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const gatedDeployment = `
agents: [{name: a, tools: [Read]}]
tasks:
- {name: code, description: Code.}
- {name: approve, description: Approve., human: true, blockedBy: [code]}
- {name: deploy, description: Deploy., blockedBy: [approve]}`

const approval = "spec: {answer: {question: 1, outcome: approved}}"

// retryTask asks for the retry of a lone task, and returns the refusal once it is acknowledged.
func retryTask(s *harness.Space, name, id string) string {
	GinkgoHelper()
	s.Patch(s.Task(name), fmt.Sprintf(`{metadata: {annotations: {%s: '{"id": %q, "action": "Retry"}'}}}`,
		v1alpha1.AnnotationRequest, id))
	Eventually(func() *v1alpha1.RequestStatus { return s.Task(name).Status.Request }).Should(
		And(Not(BeNil()), HaveField("ID", id)))
	return s.Task(name).Status.Request.Refusal
}

func expectHeld(s *harness.Space) {
	GinkgoHelper()
	Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status).To(And(HaveField("Reason", v1alpha1.ReasonRestored),
		HaveField("Message", ContainSubstring("kubectl belay retry wf"))))
}

func expectOrphans(s *harness.Space, names ...string) {
	GinkgoHelper()
	for _, name := range names {
		Expect(s.AwaitTask(name, v1alpha1.Cancelled).Status.Reason).To(Equal(v1alpha1.ReasonOrphaned))
	}
}

var _ = Describe("A restored workflow", Ordered, ContinueOnFailure, func() {
	var (
		original                 *v1alpha1.AgentWorkflow
		backup, workflow, others harness.Backup
		s                        *harness.Space
	)
	BeforeAll(func() {
		s := local.Space(done)
		s.ApplyWorkflow(gatedDeployment)
		s.Patch(s.AwaitTask("wf-approve", v1alpha1.WaitingInput), approval)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).NotTo(BeEmpty()) // so the backup has an old request
		original, backup = s.Workflow("wf"), s.Backup()
		workflow, others = backup.Only(v1alpha1.KindWorkflow), backup.Only(v1alpha1.KindTask, "PersistentVolumeClaim")
	})
	BeforeEach(func() { s = local.Space(done) })

	expectClosedGate := func() {
		GinkgoHelper()
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		Expect(s.AwaitTask("wf-approve", v1alpha1.WaitingInput).Spec.Answer).To(BeNil())
		Expect(s.Requests("Code.")).To(HaveLen(1))
		Expect(s.Requests("Deploy.")).To(BeEmpty())
	}

	DescribeTable("runs nothing until a retry, and then asks for a new approval", func(order func() harness.Backup) {
		s.Restore(order())
		expectHeld(s)
		expectOrphans(s, "wf-code", "wf-approve", "wf-deploy")
		Expect(s.Ask("wf", v1alpha1.ActionRewind, "deploy", 0)).To(ContainSubstring("only a retry"))
		Expect(s.Model.Count()).To(BeZero())

		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		expectClosedGate()
		s.Patch(s.Task("wf-approve"), approval)
		Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Request.Refusal).To(BeEmpty())
	},
		Entry("after its tasks", func() harness.Backup { return slices.Concat(others, workflow) }),
		Entry("before its tasks, with labels",
			func() harness.Backup { return slices.Concat(workflow, others).Labelled() }),
	)

	It("is known by its managed fields, and stays held through an edit and a restart", func(ctx context.Context) {
		copied := original.DeepCopy()
		copied.Namespace, copied.UID, copied.ResourceVersion = s.Name, "", ""
		Expect(s.Client.Create(ctx, copied)).To(Succeed())
		expectHeld(s)
		local.Restart(func() {})
		s.Patch(s.Workflow("wf"), "spec: {parallelism: 3}")
		expectHeld(s)
		Expect(s.Phases()).To(BeEmpty())
	})

	It("stops if what is left of it comes only after it has started", func() {
		s.Restore(workflow)
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		s.Restore(backup.Only("PersistentVolumeClaim"))
		s.Patch(s.Task("wf-approve"), "spec: {answer: {outcome: unknown}}") // for another pass
		expectHeld(s)
		Expect(s.Workflow("wf").Status.Message).To(HavePrefix("stopped"))
		Expect(s.Task("wf-approve").Status.Phase).To(Equal(v1alpha1.Cancelled))
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		Expect(s.Model.Count()).To(Equal(1))
	})

	It("is a new run once it is deleted and applied again, though its orphans remain", func(ctx context.Context) {
		s.Restore(slices.Concat(others, workflow))
		expectHeld(s)
		reported := HaveField("Annotations", HaveKey(v1alpha1.AnnotationReported))
		Eventually(func(g Gomega) {
			g.Expect(harness.List(s, &v1alpha1.AgentTaskList{}).Items).To(HaveEach(reported))
			g.Expect(harness.List(s, &corev1.PersistentVolumeClaimList{}).Items).To(HaveEach(reported))
		}).Should(Succeed())
		Expect(s.Client.Delete(ctx, s.Workflow("wf"))).To(Succeed())
		s.ApplyWorkflow(gatedDeployment)
		expectClosedGate()
	})

	It("takes no answer from an old task that is applied over its own", func(ctx context.Context) {
		s.ApplyWorkflow(gatedDeployment)
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		for _, task := range backup.Only(v1alpha1.KindTask) {
			task = task.DeepCopy()
			task.SetNamespace(s.Name)
			Expect(s.Client.Patch(ctx, task, client.Merge)).To(Succeed())
		}
		Eventually(func() *v1alpha1.Answer { return s.Task("wf-approve").Spec.Answer }).Should(BeNil())
		expectClosedGate()
		s.Patch(s.Task("wf-approve"), approval)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
	})
})

var _ = Describe("A restored lone task", func() {
	It("runs only on a retry, and not with its old answer", func() {
		old, s := local.Space(done), local.Space(done)
		old.Apply(lone("gate", "description: Deploy., human: true, answer: {outcome: approved}"))
		old.AwaitTask("gate", v1alpha1.Completed)
		s.Restore(old.Backup().Labelled())
		Expect(s.AwaitTask("gate", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonRestored))
		Expect(retryTask(s, "gate", "first")).To(ContainSubstring("spec.answer"))
		s.Patch(s.Task("gate"), "spec: {answer: null}")
		Expect(retryTask(s, "gate", "second")).To(BeEmpty())
		s.AwaitTask("gate", v1alpha1.WaitingInput)
	})

	It("is known by an answer that names a question", func() {
		s := local.Space(done)
		s.Apply(lone("gate", "description: Deploy., human: true, answer: {question: 1, outcome: approved}"))
		Expect(s.AwaitTask("gate", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonRestored))
	})

	DescribeTable("is known without labels by", func(tools, kind string) {
		script := scripted.Route(scripted.When("Part.", scripted.Say("Done.")),
			scripted.When("Plan.", scripted.Use("TaskCreate", scripted.Args{"subject": "Part."}),
				scripted.Say("Done.")))
		old, s := local.Space(script), local.Space(script)
		old.Apply(lone("a", "description: Plan., agent: {tools: ["+tools+"]}"))
		old.AwaitTask("a", v1alpha1.Completed)
		tasks := old.Backup().Only(v1alpha1.KindTask) // a, and then a-1
		if kind == v1alpha1.KindTask {
			s.Restore(tasks[1:])
		} else {
			s.Restore(old.Backup().Only(kind))
		}
		s.Restore(tasks[:1])
		s.Apply(lone("other", "description: Part., agent: {}"))
		Expect(s.AwaitTask("a", v1alpha1.Failed).Status.Reason).To(Equal(v1alpha1.ReasonRestored))
		s.AwaitTask("other", v1alpha1.Completed)
	},
		Entry("the task that it created", "TaskCreate", v1alpha1.KindTask),
		Entry("its claim", "TaskCreate, Read", "PersistentVolumeClaim"),
	)
})

var _ = Describe("An orphaned runner", func() {
	It("is deleted, but a user's Pod with a copied label is not", func(ctx context.Context) {
		gate := scripted.NewGate()
		s := local.Space(scripted.Turns(scripted.Say("Done.").Behind(gate)))
		DeferCleanup(gate.Open)
		s.Apply(lone("a", "description: A., agent: {}"))
		runner := harness.Get(s, s.Owner("a"), &corev1.Pod{})
		mine := &corev1.Pod{Spec: runner.Spec}
		mine.Namespace, mine.Name, mine.Labels = s.Name, "mine", map[string]string{v1alpha1.LabelScope: "copied"}
		local.Kubelet.SetHook(s.Name, func(*corev1.Pod, *protocol.Client, func()) bool { return false })
		Expect(s.Client.Create(ctx, mine)).To(Succeed())

		s.Patch(runner, "metadata: {ownerReferences: null}")
		Eventually(s.Reasons(runner.Name)).Should(ConsistOf(v1alpha1.ReasonOrphaned))
		Expect(s.Pods()).To(And(ContainElement(HaveField("Name", "mine")),
			Not(ContainElement(HaveField("Name", runner.Name)))))
	})
})
