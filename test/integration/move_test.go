package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// twoNodes stands in for the scheduler and for kubelets. Pods go to the first node until that is lost.
type twoNodes struct {
	*harness.Space
	first, second string

	mu   sync.Mutex
	lost bool
}

func startTwoNodes(s *harness.Space) *twoNodes {
	n := &twoNodes{Space: s, first: s.Name + "-first", second: s.Name + "-second"}
	ctx, cancel := context.WithCancel(context.Background())
	for _, name := range []string{n.first, n.second} {
		Expect(s.Client.Create(ctx, &corev1.Node{Name: name})).To(Succeed())
	}
	local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, _ *protocol.Client, _ func()) bool {
		binding := &corev1.Binding{Name: pod.Name, Target: corev1.ObjectReference{Name: n.sound()}}
		return s.Client.SubResource("binding").Create(ctx, pod.DeepCopy(), binding) == nil
	})
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, n.endDeletedPods, 50*time.Millisecond) })
	DeferCleanup(func(ctx context.Context) error {
		cancel()
		running.Wait()
		return s.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(s.Name), client.GracePeriodSeconds(0))
	})
	return n
}

func (n *twoNodes) sound() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lost {
		return n.second
	}
	return n.first
}

// endDeletedPods leaves those on a lost node Terminating.
func (n *twoNodes) endDeletedPods(ctx context.Context) {
	var list corev1.PodList
	_ = n.Client.List(ctx, &list, client.InNamespace(n.Name)) // It is tried again.
	for _, pod := range list.Items {
		if pod.DeletionTimestamp != nil && pod.Spec.NodeName == n.sound() {
			_ = n.Client.Delete(ctx, &pod, client.GracePeriodSeconds(0))
		}
	}
}

// loseFirst does what Kubernetes does in the end to a node that has lost its power.
func (n *twoNodes) loseFirst(ctx context.Context) {
	n.mu.Lock()
	n.lost = true
	n.mu.Unlock()
	node := &corev1.Node{}
	Expect(n.Client.Get(ctx, client.ObjectKey{Name: n.first}, node)).To(Succeed())
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	Expect(n.Client.Status().Update(ctx, node)).To(Succeed())
	for _, pod := range n.Pods() {
		if pod.Labels[v1alpha1.LabelRole] == pods.RoleRunner {
			Expect(client.IgnoreNotFound(n.Client.Delete(ctx, &pod))).To(Succeed())
		}
	}
}

var _ = Describe("A shared workspace", func() {
	bash := func(command string) scripted.Reply { return scripted.Use("Bash", scripted.Args{"command": command}) }
	end := scripted.Say("Done.")
	claims := func(s *harness.Space) func() []string {
		return func() (names []string) {
			for _, claim := range harness.List(s, &corev1.PersistentVolumeClaimList{}).Items {
				names = append(names, claim.Name)
			}
			return names
		}
	}
	// logOf reads the file "log" on the present claim.
	logOf := func(s *harness.Space) func() string {
		return func() string {
			data, _ := os.ReadFile(filepath.Join(local.Kubelet.Workspace(s.Name, s.Workflow("wf").Status.Workspace), "log"))
			return string(data)
		}
	}
	const oneTask = "agents: [{name: a, tools: [Bash]}]\ntasks: [{name: work, description: Work.}]\n"
	hangs := scripted.Turns(bash("echo one >> log"), bash("echo two >> log; sleep 600"), bash("echo three >> log"), end)

	It("leaves a lost node without its last turn, says so, and keeps the old claim", func(ctx context.Context) {
		s := local.Space(hangs)
		nodes := startTwoNodes(s)
		s.ApplyWorkflow(oneTask)
		Eventually(logOf(s)).Should(Equal("one\ntwo\n"))
		old := s.Workflow("wf").Status.Workspace

		nodes.loseFirst(ctx)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(logOf(s)()).To(Equal("one\nthree\n"))
		Expect(claims(s)()).To(ConsistOf(old, old+"-2"))
		Expect(s.Requests("Work.")[2].Last().Text).To(ContainSubstring("the tool calls of turn 2"))
		Expect(s.Model.Count()).To(Equal(4))
		Eventually(s.Reasons("wf")).Should(ContainElement(v1alpha1.ReasonWorkspaceMoved))
		Eventually(s.Reasons("wf-work")).Should(ContainElement(v1alpha1.ReasonFilesLost))

		By("rewinding to a turn from before the move")
		Expect(s.Ask("wf", v1alpha1.ActionRewind, "work", 2)).To(BeEmpty())
		Eventually(logOf(s)).Should(Equal("one\ntwo\n"))
	})

	It("fails a job on a lost node, and tells the model that its files are lost", func(ctx context.Context) {
		job := scripted.Use("Bash", scripted.Args{"command": "echo job >> log; sleep 600", "run_in_background": true})
		s := local.Space(scripted.Turns(job, end))
		nodes := startTwoNodes(s)
		local.RunJobs(s)
		s.ApplyWorkflow(oneTask)
		Eventually(logOf(s)).Should(Equal("job\n"))
		Eventually(s.Model.Count).Should(Equal(2))

		nodes.loseFirst(ctx)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Eventually(s.Jobs).Should(HaveExactElements(HaveField("Status.Reason", v1alpha1.JobReasonNodeLost)))
		calls := s.Model.Calls()
		Expect(string(calls[len(calls)-1].Body)).To(ContainSubstring("background tasks since the last checkpoint"))
	})

	It("that cannot move is not tied to a lost node by a Terminating Pod", func(ctx context.Context) {
		s := local.Space(hangs)
		nodes := startTwoNodes(s)
		s.ApplyWorkflow(oneTask + "workspace: {checkpoints: false}")
		Eventually(logOf(s)).Should(Equal("one\ntwo\n"))
		old := s.Owner("wf-work")

		nodes.loseFirst(ctx)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(logOf(s)()).To(Equal("one\ntwo\nthree\n"))
		Expect(claims(s)()).To(HaveLen(1))
		Expect(harness.Get(s, old, &corev1.Pod{}).Labels).To(And(Not(BeEmpty()), Not(HaveKey(pods.LabelClaim))))
	})

	DescribeTable("makes room in a quota only once its files have been read back", func(ctx context.Context, sound bool) {
		s := local.Space(scripted.Turns(bash("echo one >> log"), end.Behind(scripted.NewGate())))
		nodes := startTwoNodes(s)
		s.ApplyWorkflow(oneTask)
		scope := s.Workflow("wf").UID
		Eventually(checkpointsOf).WithArguments(ctx, scope).Should(HaveLen(2))
		s.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {persistentvolumeclaims: "1"}}}`)
		quota := harness.Get(s, "one", &corev1.ResourceQuota{})
		quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: quota.Spec.Hard}
		Expect(s.Client.Status().Update(ctx, quota)).To(Succeed())
		another := &corev1.PersistentVolumeClaim{Namespace: s.Name, Name: "another"}
		another.Spec = succeeded(pods.Claim(v1alpha1.Workspace{Size: "1Gi", AccessMode: corev1.ReadWriteOnce}))
		tryAnother := func() error { return s.Client.Create(ctx, another.DeepCopy(), client.DryRunAll) }
		Eventually(tryAnother).Should(Satisfy(pods.QuotaFull))
		if sound {
			nodes.loseFirst(ctx)
			Eventually(claims(s)).Should(BeEmpty())
			return
		}

		losePacks(ctx, scope)
		nodes.loseFirst(ctx)
		Eventually(local.Journal.ListPacks).WithArguments(ctx, string(scope), int64(0)).
			Should(HaveField("Packs", ContainElement(HaveField("Damaged", true))))
		Consistently(claims(s), time.Second/2).Should(HaveLen(1))
	}, Entry("from a sound store", true), Entry("and so not with a damaged one", false))

	Context("with a path that cannot be read", func() {
		// Not even root can open a file by a path of over 4,096 bytes.
		unreadable := bash(`for i in $(seq 20); do mkdir $(printf %0250d 1); cd $(printf %0250d 1); done`)

		It("outlasts its retention, and says why", func() {
			s := local.Space(scripted.Turns(unreadable, end))
			s.ApplyWorkflow(oneTask + "workspace: {retention: 1ms}")
			Eventually(s.Reasons("wf")).Should(ContainElement(v1alpha1.ReasonWorkspaceKept))
			Expect(claims(s)()).To(HaveLen(1))
		})

		It("keeps its old claim after a move", func(ctx context.Context) {
			moved := scripted.NewGate()
			s := local.Space(scripted.Turns(unreadable, end.Behind(moved)))
			nodes := startTwoNodes(s)
			s.ApplyWorkflow(oneTask)
			Eventually(checkpointsOf).WithArguments(ctx, s.Workflow("wf").UID).Should(HaveLen(2))
			nodes.loseFirst(ctx)
			Eventually(claims(s)).Should(HaveLen(2))
			moved.Open()
			s.AwaitWorkflow("wf", v1alpha1.Completed)
			Consistently(claims(s), time.Second/2).Should(HaveLen(2))
		})
	})

	It("is given up only once no Pod has it, and comes back for a retry", func(ctx context.Context) {
		mounted := scripted.NewGate()
		s := local.Space(scripted.Sequence(bash("echo one >> log"), scripted.Fail(400, "no").Behind(mounted),
			bash("cat log"), end))
		s.ApplyWorkflow(oneTask + "workspace: {retention: 1ms}")
		Eventually(logOf(s)).Should(Equal("one\n"))
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: mine}, spec: {
			securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
			containers: [{name: c, image: i, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}],
			volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}]}}`, s.Workflow("wf").Status.Workspace))
		mounted.Open()
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		Eventually(s.Pods).Should(BeEmpty())
		Consistently(claims(s), time.Second/2).Should(HaveLen(1))

		s.DeletePod("mine")
		s.Patch(s.Workflow("wf"), "metadata: {annotations: {look: again}}")
		Eventually(claims(s)).Should(BeEmpty())
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Model.Calls()[3].Result()).To(Equal("one\n"))
	})

	It("replaces a Pod that the scheduler has parked for a claim that is bound by now", func(ctx context.Context) {
		s := local.Space(done)
		var once sync.Once
		local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, _ *protocol.Client, _ func()) (starts bool) {
			starts = true
			once.Do(func() {
				starts = false
				was := pod.DeepCopy()
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
					Message: "0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims."}}
				Expect(s.Client.Status().Patch(ctx, pod, client.MergeFrom(was))).To(Succeed())
			})
			return starts
		})
		s.ApplyWorkflow(oneTask)
		Eventually(claims(s)).Should(HaveLen(1))
		claim := harness.Get(s, claims(s)()[0], &corev1.PersistentVolumeClaim{})
		claim.Status.Phase = corev1.ClaimBound
		Expect(s.Client.Status().Update(ctx, claim)).To(Succeed())
		s.AwaitWorkflow("wf", v1alpha1.Completed)
	})

	It("moves and is given up once, when its manager is killed before and after every write", func(ctx context.Context) {
		awaitManager()
		local.StopManager()
		DeferCleanup(local.StartManager)
		const lanes = 4
		var wires []*harness.Tripwire
		inLanes(lanes, func(lane int, s *harness.Space) func() {
			// The other sweep has the writes of tasks and Events.
			wire := harness.NewTripwire(func(p harness.Point) bool {
				place := 2 * p.N
				if p.After {
					place++
				}
				ofMove := strings.Contains(p.Write, "persistentvolumeclaims") || strings.Contains(p.Write, "pods") ||
					strings.Contains(p.Write, "scopes")
				return ofMove && place%lanes == lane
			})
			wires = append(wires, wire)
			local.StartCrashing(s, wire)
			return func() {
				s.ApplyWorkflow(`
workspace: {retention: 1ms}
agents: [{name: a, command: [sh, -c, "echo more >> log; cat log"]}]
tasks:
- {name: first, description: Add.}
- {name: gate, human: true, description: Go on., blockedBy: [first]}
- {name: last, description: Add., blockedBy: [gate]}`)
				gate := s.AwaitTask("wf-gate", v1alpha1.WaitingInput)
				Expect(s.Client.DeleteAllOf(ctx, &corev1.PersistentVolumeClaim{}, client.InNamespace(s.Name))).To(Succeed())
				Eventually(s.Reasons("wf")).Should(ContainElement(v1alpha1.ReasonWorkspaceMoved))
				s.Patch(gate, "spec: {answer: {outcome: approved}}")
				Expect(s.AwaitTask("wf-last", v1alpha1.Completed).Status.Output).To(Equal("more\nmore"))
				Eventually(claims(s)).Should(BeEmpty())
				Eventually(s.Reasons("wf")).Should(ContainElement(v1alpha1.ReasonWorkspaceReleased))
				Expect(strings.Count(fmt.Sprint(s.Reasons("wf")()), "Workspace")).To(Equal(2))
			}
		})
		var crashes []harness.Point
		for _, wire := range wires {
			crashes = append(crashes, wire.Crashes()...)
		}
		for _, write := range []string{"POST persistentvolumeclaims", "DELETE persistentvolumeclaims"} {
			for _, after := range []bool{false, true} {
				Expect(crashes).To(ContainElement(And(HaveField("Write", write), HaveField("After", after))))
			}
		}
	})
})
