package integration

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A workflow's objects", Label("race"), func() {
	It("show a finished task again if it is deleted, without running it", func(ctx context.Context) {
		gate := scripted.NewGate()
		s := local.Space(scripted.Route(scripted.When("First.", scripted.Say("one")), scripted.When("Last.", scripted.Say("two").Behind(gate))))
		s.ApplyWorkflow(chain)
		first := s.AwaitTask("wf-first", v1alpha1.Completed)
		Expect(s.Client.Delete(ctx, first)).To(Succeed())
		Expect(s.AwaitTask("wf-first", v1alpha1.Completed)).To(And(HaveField("UID", Not(Equal(first.UID))), HaveField("Status.Output", "one")))
		gate.Open()
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Model.Count()).To(Equal(2))
	})

	It("start clean under the name of a deleted workflow", func(ctx context.Context) {
		s := local.Space(done)
		s.ApplyWorkflow(chain)
		old := s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Client.Delete(ctx, old)).To(Succeed())
		s.ApplyWorkflow(chain)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Phases()).To(HaveLen(2))
		Expect(s.Model.Count()).To(Equal(4))
		Expect(local.Journal.Scope(ctx, string(old.UID))).Error().To(MatchError(journal.ErrNotFound))
	})

	It("leave alone a user's task that has the name, and bear a long name", func() {
		s := local.Space(done)
		long := strings.Repeat("long.", 50) + "abc"
		s.Apply(lone("wf-first", "description: Mine., human: true") +
			"{kind: AgentWorkflow, metadata: {name: " + long + "}, spec: {agents: [{name: a, tools: [Read]}], tasks: [" + manyTasks(2) + "]}}")
		s.ApplyWorkflow(chain)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.AwaitWorkflow(long, v1alpha1.Completed)
		Expect(s.Task("wf-last").Spec.BlockedBy).To(HaveExactElements(MatchRegexp(`^wf-first-[0-9a-f]{8}$`)))
		Expect(s.Task("wf-first")).To(And(HaveField("Generation", int64(1)), HaveField("Status.Phase", v1alpha1.WaitingInput)))
	})

	It("obey cancel and suspend on one task, and undo any other edit", func() {
		gate := scripted.NewGate()
		s := local.Space(scripted.Turns(scripted.Say("Done.").Behind(gate)))
		s.ApplyWorkflow("agents: [{name: a}]\ntasks: [" + manyTasks(2) + "]")
		Eventually(gate.Reached).Should(Equal(2))
		s.Patch(s.Task("wf-t0"), "spec: {cancel: true}")
		s.Patch(s.Task("wf-t1"), "spec: {suspend: true, description: Other.}")
		s.AwaitWorkflow("wf", v1alpha1.Suspended)
		Expect(s.Task("wf-t1").Spec.Description).To(Equal("Work 1."))
		gate.Open()
		s.Patch(s.Task("wf-t1"), "spec: {suspend: null}")
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Reason).To(Equal("TaskCancelled"))
		Expect(s.Model.Count()).To(Equal(2))
	})

	It("have one Event for each transition of a hundred tasks, in few Pods", func() {
		s := local.Space(done)
		s.ApplyWorkflow("parallelism: 40\nagents: [{name: a}]\ntasks: [" + manyTasks(100) + "]")
		Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status).To(And(HaveField("Tasks", "100/100"), HaveField("Usage.Calls", int64(100))))
		Expect(s.Phases()).To(And(HaveLen(100), HaveEach(v1alpha1.Completed)))
		Eventually(func(g Gomega) {
			counts, pods := map[string]int{}, map[string]bool{}
			for _, e := range s.Events() {
				if counts[e.Reason]++; strings.Contains(e.Message, " runs on ") {
					pods[e.Message] = true
				}
			}
			g.Expect(counts).To(And(HaveKeyWithValue("Running", 101), HaveKeyWithValue("Completed", 101)))
			g.Expect(len(pods)).To(BeNumerically("<=", 2))
		}).Should(Succeed())
	})

	It("lose their volume after its retention, and get another for a rewind", func() {
		s := local.Space(done)
		s.ApplyWorkflow("agents: [{name: a, tools: [Read]}]\ntasks: [{name: a, description: A.}]\nworkspace: {retention: 1s, size: 2Gi}")
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Eventually(func() []corev1.PersistentVolumeClaim {
			return harness.List(s, &corev1.PersistentVolumeClaimList{}).Items
		}).Should(BeEmpty())
		Eventually(func() v1alpha1.AgentWorkflowStatus { return s.Workflow("wf").Status }).Should(
			And(HaveField("Workspace", ""), HaveField("Phase", v1alpha1.Completed)))
		Expect(s.Ask("wf", v1alpha1.ActionRewind, "a", 0)).To(BeEmpty())
		s.AwaitTask("wf-a-r2", v1alpha1.Completed)
	})
})

var _ = Describe("A lone task", func() {
	It("runs again when it is edited, and so does what it blocks", func() {
		s := local.Space(func(r *scripted.Request) scripted.Reply { return scripted.Say("of " + r.System[:3]) })
		s.Apply(lone("a", "description: A., agent: {instructions: old}") + lone("b", "description: B., agent: {}, blockedBy: [a]"))
		s.AwaitTask("b", v1alpha1.Completed)
		s.Apply(lone("a", "description: A., agent: {instructions: new}"))
		Eventually(func() v1alpha1.AgentTaskStatus { return s.Task("b").Status }).Should(And(HaveField("Round", int32(2)), HaveField("Phase", v1alpha1.Completed)))
		Expect(s.Requests("B.")[1].Prompt()).To(ContainSubstring("of new"))
		Expect(s.Model.Count()).To(Equal(4))
	})

	It("is stalled, and not ready, when its blocker fails", func() {
		s := local.Space(scripted.Always(scripted.Fail(401, "invalid x-api-key")))
		s.Apply(lone("a", "description: A., agent: {}, retries: 3") + lone("b", "description: B., agent: {}, blockedBy: [a]"))
		Expect(s.AwaitTask("a", v1alpha1.Failed).Status).To(And(HaveField("Message", ContainSubstring("invalid x-api-key")), HaveField("Attempt", int32(1))))
		Expect(meta.IsStatusConditionTrue(s.AwaitTask("b", v1alpha1.Skipped).Status.Conditions, v1alpha1.ConditionStalled)).To(BeTrue())
		Eventually(func() string { return harness.Get(s, "default", &v1alpha1.AgentModel{}).Status.Reason }).Should(Equal("ProviderRefused"))
	})

	It("hands on what it created, and an output too large to hand over is read in pages", func() {
		large := strings.Repeat("界", 15000) + "the end"
		s := local.Space(scripted.Route(
			scripted.When("Read.", scripted.Use("TaskOutput", scripted.Args{"task_id": "a/1", "offset": 32767}), scripted.Say("Read.")),
			scripted.When("Write much.", scripted.Say(large)),
			scripted.When("Plan.", scripted.Use("TaskCreate", scripted.Args{"subject": "Write much."}), scripted.Say("Planned."))))
		s.Apply(lone("a", "description: Plan., agent: {tools: [TaskCreate], recovery: {outputTokens: 20000}}") + lone("b", "description: Read., agent: {}, blockedBy: [a]"))
		s.AwaitTask("b", v1alpha1.Completed)
		Expect(s.Task("a-1").Status.Output).To(Equal(protocol.Cut(large, 2048)))
		reads := s.Requests("Read.")
		Expect(reads[0].Prompt()).NotTo(ContainSubstring("the end"))
		Expect(reads[1].Result()).To(HaveSuffix("\n" + large[32766:]))
	})
})

var _ = Describe("A restart of the manager", Label("race"), func() {
	BeforeEach(func() { DeferCleanup(local.StartManager) })

	It("notes the absence of what was deleted meanwhile, and keeps a wait for a person", func(ctx context.Context) {
		s := local.Space(scripted.Turns(scripted.Use("AskUser", scripted.Args{"question": "Which colour?"}), scripted.Say("Painted.")))
		s.Apply(lone("gone", "description: x, human: true") + lone("ask", "description: Paint., agent: {tools: [AskUser]}"))
		gone := s.AwaitTask("gone", v1alpha1.WaitingInput)
		Expect(s.AwaitTask("ask", v1alpha1.WaitingInput).Status.Message).To(Equal("Which colour?"))
		Eventually(s.Pods).Should(BeEmpty())

		local.StopManager()
		Expect(s.Client.Delete(ctx, gone)).To(Succeed())
		s.Patch(s.Task("ask"), "spec: {answer: {text: Blue.}}")
		local.StartManager()
		s.AwaitTask("ask", v1alpha1.Completed)
		Expect(s.Model.Calls()).To(HaveExactElements(Not(BeNil()), HaveField("Request.Result()", ContainSubstring("Blue."))))
		Eventually(local.Journal.Absences).WithArguments(ctx).Should(HaveKey(string(gone.UID)))
	})

	It("on a lost journal reruns nothing and says so, and goes on once it is restored", func() {
		s := local.Space(done)
		s.Apply(lone("finished", "description: x, agent: {}"))
		s.ApplyWorkflow(strings.Replace(chain, "description: Last.", "description: Last., human: true", 1))
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		finished := s.AwaitTask("finished", v1alpha1.Completed)

		local.StopManager()
		kept := local.JournalDir
		local.JournalDir = GinkgoT().TempDir()
		restore := func() { local.StopManager(); local.JournalDir = kept; local.StartManager() }
		DeferCleanup(restore)
		local.StartManager()
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Reason).To(Equal("JournalLost"))
		Expect(s.Task("finished").Status).To(Equal(finished.Status))

		restore()
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		Expect(s.Model.Count()).To(Equal(2))
	})
})
