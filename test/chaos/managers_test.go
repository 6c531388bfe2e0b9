package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// heldCalls starts the workflow "wf", and returns once each of its first tasks has a call in flight
// from a Pod of its own. Its last task waits for them all.
func heldCalls(calls int) (*harness.Space, *scripted.Gate) {
	gate := scripted.NewGate()
	s := cluster.Space(scripted.Route(scripted.When("Hold.", scripted.Say("Held.").Behind(gate)), scripted.When("Go.", scripted.Say("Gone."))))
	DeferCleanup(gate.Open)
	tasks, names := "", ""
	for i := range calls {
		tasks, names = tasks+fmt.Sprintf("{name: t%d, description: Hold.}, ", i), names+fmt.Sprintf("t%d, ", i)
	}
	s.ApplyWorkflow("agents: [{name: a, tasksPerPod: 1}]\ntasks: [" + tasks + "{name: last, description: Go., blockedBy: [" + names + "]}]")
	Eventually(gate.Reached).Should(Equal(calls))
	return s, gate
}

func outlastsLeader(ctx context.Context) {
	s, gate := heldCalls(4)
	lost := time.Now()
	crash(func() corev1.Pod { return leader(s) })
	gate.Open()
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	stall := time.Since(lost)
	AddReportEntry("stall", fmt.Sprintf("%s, with %d of 4 calls made again", stall.Round(time.Second/10), s.Model.Repeats()))
	Expect(stall).To(BeNumerically("<=", 20*time.Second))
	Expect(s.Events()).NotTo(ContainElement(HaveField("Reason", "Resumed")))
	awaitManagers(ctx)
}

func drainsCalls(ctx context.Context) {
	s, gate := heldCalls(4)
	old := awaitManagers(ctx)
	administer("rollout restart deployment belay-manager")
	Eventually(func() []corev1.Pod { return awaitManagers(ctx) }).ShouldNot(ContainElement(HaveField("UID", BeElementOf(old[0].UID, old[1].UID))))

	By("starting other work while the old managers wait for their calls")
	s.Apply("{kind: AgentTask, metadata: {name: meanwhile}, spec: {description: Go., agent: {}}}")
	s.AwaitTask("meanwhile", v1alpha1.Completed)
	Expect(s.Managers()).To(ContainElement(HaveField("DeletionTimestamp", Not(BeNil()))))
	gate.Open()

	Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Usage.Calls).To(BeEquivalentTo(5))
	Expect(s.Model.Count()).To(Equal(6))
	Expect(s.Events()).NotTo(ContainElement(HaveField("Reason", BeElementOf("Resumed", "ModelBackoff"))))
	Eventually(s.Managers).Should(HaveLen(2))
}

func refusesSecondManager(ctx context.Context) {
	s, gate := heldCalls(1)
	// On another node it would not get as far as the journal, for want of the disk.
	cluster.CordonAllBut(awaitManagers(ctx)[0].Spec.NodeName)
	administer("scale deployment belay-manager --replicas 2")
	DeferCleanup(func(ctx context.Context) {
		administer("scale deployment belay-manager --replicas 1")
		awaitManagers(ctx)
	})
	Eventually(func() string { return administer("describe pods") }).WithContext(ctx).WithTimeout(harness.Patience).Should(
		ContainSubstring("another manager has this SQLite journal open; run one manager, or use PostgreSQL"))
	gate.Open()
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Model.Count()).To(Equal(2))
}

// onSmallDisk gives the manager a new journal on a disk of its own until the spec ends, and returns that disk's root.
func onSmallDisk(ctx context.Context) string {
	home := &harness.Space{Cluster: cluster, Name: system}
	name := "small-" + rand.String(5) // The claim of an earlier spec may not have gone yet.
	// The file system keeps a part for itself, and about 16 MiB are left.
	home.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ` + name + `},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 22Mi}}}}`)
	use := func(ctx context.Context, claim string) {
		administer("patch deployment belay-manager --field-manager kubectl --patch",
			`{"spec": {"template": {"spec": {"volumes": [{"name": "journal", "persistentVolumeClaim": {"claimName": "`+claim+`"}}]}}}}`)
		awaitManagers(ctx)
	}
	DeferCleanup(func(ctx context.Context) {
		use(ctx, "belay-journal")
		administer("delete persistentvolumeclaim --wait=false", name)
	})
	use(ctx, name)
	return home.MountedAt(awaitManagers(ctx)[0].Name, name)
}

func outlastsFullDisk(ctx context.Context) {
	ballast := filepath.Join(onSmallDisk(ctx), "ballast")
	s, gate := heldCalls(2)
	DeferCleanup(os.RemoveAll, ballast) // or the manager would not stop, for the replies that it holds
	Expect(os.WriteFile(ballast, make([]byte, 22<<20), 0o600)).To(MatchError(syscall.ENOSPC))
	gate.Open()
	s.Apply("{kind: AgentTask, metadata: {name: new}, spec: {description: Go., agent: {}}}")

	shown := func() []v1alpha1.Progress {
		return []v1alpha1.Progress{s.Workflow("wf").Status.Progress, s.Task("new").Status.Progress}
	}
	full := HaveEach(And(HaveField("Reason", "JournalUnavailable"), HaveField("Message", ContainSubstring("disk is full"))))
	Eventually(shown, harness.Patience).Should(full)
	Consistently(shown, 3*time.Second, time.Second/10).Should(full)
	Expect(s.Model.Count()).To(Equal(2))

	Expect(os.Remove(ballast)).To(Succeed())
	Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status).To(And(HaveField("Usage.Calls", int64(3)), HaveField("Message", "")))
	s.AwaitTask("new", v1alpha1.Completed)
	Expect(s.Model.Count()).To(Equal(4))
	Expect(s.Events()).NotTo(ContainElement(HaveField("Reason", "Resumed")))
}

// A storm has few tasks at once. Here a restart meets dozens of requests on one connection.
func restartsWhenBusy(ctx context.Context) {
	const count = 200
	s := cluster.Space(scripted.Always(scripted.Say("Done.")))
	var tasks []string
	for i := range count {
		tasks = append(tasks, fmt.Sprintf("{name: t%d, description: Go.}", i))
	}
	s.ApplyWorkflow("parallelism: 30\nagents: [{name: a}]\ntasks: [" + strings.Join(tasks, ", ") + "]")
	Eventually(s.Model.Count).WithPolling(time.Millisecond).Should(BeNumerically(">", 20))
	Expect(s.Client.Delete(ctx, &s.Managers()[0])).To(Succeed())
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Model.Count()).To(Equal(count))
	awaitManagers(ctx)
}
