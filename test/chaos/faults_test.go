package chaos

import (
	"errors"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// fault strikes, and returns once what it broke is back. It undoes its work even if the spec fails.
type fault struct {
	name   string
	strike func(*storm)
}

// lightFaults leave the managers and the cluster alone.
var (
	lightFaults = []fault{runnerOutOfMemory, runnerKilled, runnerEvicted, runnerCutOff, providerFailing}
	heavyFaults = []fault{runnerFrozen, managerKilled, managerStopped, managerCutOff,
		partStopped("kube-apiserver"), partStopped("etcd"), partStopped("kubelet")}
)

var runnerKilled = fault{"runner killed", func(s *storm) {
	s.hitRunner(func(pod corev1.Pod) error { return signal("KILL", pod) })
}}

var runnerEvicted = fault{"runner evicted", func(s *storm) {
	s.hitRunner(func(pod corev1.Pod) error {
		return s.Client.SubResource("eviction").Create(s.ctx, &pod, &policyv1.Eviction{})
	})
}}

// Shared memory counts against the container's limit and belongs to no process, so the kernel kills
// the largest one, which is the runner.
var runnerOutOfMemory = fault{"runner out of memory", func(s *storm) {
	pod, task, gate := s.catchRunner()
	defer gate.Open()
	_, _ = try("kubectl", "--namespace", s.Name, "exec", pod.Name, "--", "dd", "if=/dev/zero", "of=/dev/shm/fill", "bs=64k")
	s.awaitMove(task, pod)
}}

var runnerCutOff = fault{"runner cut off", func(s *storm) {
	s.hitRunner(func(pod corev1.Pod) error { s.cut(pod, time.Second, 3*time.Second); return nil })
}}

var providerFailing = fault{"provider failing", func(s *storm) {
	s.failing.Store(true)
	defer s.failing.Store(false)
	s.last(time.Second/2, 2*time.Second)
}}

// The runner wakes with a reply in its hands and its lease gone. The kubelet is stopped by then, as
// on a node that was away, or it would end the Pod before the runner could try to write.
var runnerFrozen = fault{"runner frozen past its lease", func(s *storm) {
	pod, task, gate := s.catchRunner()
	Expect(signal("STOP", pod)).To(Succeed())
	frozen := time.Now()
	defer func() { s.frozen, _ = "", signal("CONT", pod) }()
	s.frozen = pod.Name
	gate.Open()
	for i := 0; i < len(lightFaults) || time.Since(frozen) < 18*time.Second; i++ {
		s.deal(lightFaults[i%len(lightFaults)])
	}
	without("kubelet", func() {
		s.awaitMove(task, pod)
		_ = signal("CONT", pod) // it is gone if the other faults outlasted its lease
		s.last(time.Second, 2*time.Second)
	})
}}

var managerKilled = fault{"manager killed", func(s *storm) { s.outage(func() { crash(s.manager) }) }}

// A manager that is asked to stop excuses no repeated call.
var managerStopped = fault{"manager stopped", func(s *storm) {
	pod := s.manager()
	Expect(s.Client.Delete(s.ctx, &pod)).To(Succeed())
	awaitManagers(s.ctx)
}}

var managerCutOff = fault{"manager cut off", func(s *storm) {
	pod := s.manager()
	s.outage(func() { s.cut(pod, 2*time.Second, 5*time.Second) })
}}

// It wakes believing that it still leads.
var leaderFrozen = fault{"leader frozen past its lease", func(s *storm) {
	s.outage(func() {
		pod := signalManager("STOP", func() corev1.Pod { return leader(s.Space) })
		defer func() { _ = signal("CONT", pod) }()
		Eventually(holder).WithArguments(s.Space).ShouldNot(HavePrefix(pod.Name))
		s.last(3*time.Second, 6*time.Second)
	})
}}

var databaseStopped = fault{"database stopped", func(s *storm) {
	s.outage(func() {
		Expect(s.database.Stop(s.ctx)).To(Succeed())
		defer func() { Expect(s.database.Start(s.ctx)).To(Succeed()) }()
		s.last(time.Second, 4*time.Second)
	})
}}

func partStopped(part string) fault {
	return fault{part + " stopped", func(s *storm) {
		without(part, func() { s.last(time.Second, 3*time.Second) })
		Eventually(func() error { return s.Clientset.RESTClient().Get().AbsPath("/readyz").Do(s.ctx).Error() }).Should(Succeed())
	}}
}

func without(part string, meanwhile func()) {
	harness.Hack("stop", part)
	defer harness.Hack("start", part)
	meanwhile()
}

func signal(name string, pod corev1.Pod) error {
	if out, err := try("hack/cluster", "signal", name, containerOf(pod)); err != nil {
		return errors.Join(err, errors.New(out))
	}
	return nil
}

// cut drops all that a Pod sends. The rule is in its node's own network namespace.
func (s *storm) cut(pod corev1.Pod, least, most time.Duration) {
	changeRule := func(how string) {
		harness.Hack("on", pod.Spec.NodeName, "iptables", "--wait", "--table", "raw", how, "PREROUTING",
			"--source", pod.Status.PodIP, "--jump", "DROP")
	}
	changeRule("--insert")
	defer changeRule("--delete")
	s.last(least, most)
}

// outage notes a time in which the calls in flight may be lost.
func (s *storm) outage(strike func()) {
	from := time.Now()
	strike()
	s.outages = append(s.outages, harness.Span{From: from, To: time.Now()})
	awaitManagers(s.ctx)
}

// crash kills a manager. Its Pod is replaced too, since the kubelet would wait longer after each kill.
func crash(pick func() corev1.Pod) {
	administer("delete pod --grace-period 1 --wait=false", signalManager("KILL", pick).Name)
}

// signalManager picks again if the manager has just exited by itself, as one that lost its Lease does.
func signalManager(name string, pick func() corev1.Pod) (pod corev1.Pod) {
	Eventually(func() error { pod = pick(); return signal(name, pod) }).Should(Succeed())
	return pod
}

func (s *storm) manager() corev1.Pod {
	managers := awaitManagers(s.ctx)
	return managers[s.random.IntN(len(managers))]
}

// holder returns the leader's identity, which starts with its Pod's name.
func holder(s *harness.Space) string {
	lease := harness.Get(&harness.Space{Cluster: s.Cluster, Name: system}, "belay-manager", &coordinationv1.Lease{})
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func leader(s *harness.Space) (pod corev1.Pod) {
	Eventually(func() bool {
		identity := holder(s)
		return slices.ContainsFunc(s.Managers(), func(manager corev1.Pod) bool {
			pod = manager
			return strings.HasPrefix(identity, pod.Name) && pod.DeletionTimestamp == nil && containerOf(pod) != ""
		})
	}).Should(BeTrue())
	return pod
}

func (s *storm) running() []v1alpha1.AgentTask {
	return slices.DeleteFunc(harness.List(s.Space, &v1alpha1.AgentTaskList{}, client.MatchingFields{"status.phase": string(v1alpha1.Running)}).Items,
		func(task v1alpha1.AgentTask) bool { return task.Status.Owner == "" || task.Status.Owner == s.frozen })
}

// hitRunner hits a runner that has a task, or another if that one has just gone.
func (s *storm) hitRunner(hit func(corev1.Pod) error) {
	pick := s.random.Int()
	Eventually(func(g Gomega) {
		tasks := s.running()
		g.Expect(tasks).NotTo(BeEmpty())
		pod := *harness.Get(s.Space, tasks[pick%len(tasks)].Status.Owner, &corev1.Pod{})
		g.Expect(containerOf(pod)).NotTo(BeEmpty())
		g.Expect(hit(pod)).To(Succeed())
	}).Should(Succeed())
}

// catchRunner returns a runner whose task waits at the gate for a reply with a command in it.
func (s *storm) catchRunner() (pod corev1.Pod, task string, gate *scripted.Gate) {
	t := &trap{scripted.NewGate(), make(chan string, 1)}
	s.trap.Store(t)
	var run string
	Eventually(t.run).Should(Receive(&run))
	Eventually(func() bool {
		return slices.ContainsFunc(s.running(), func(candidate v1alpha1.AgentTask) bool {
			task, pod = candidate.Name, *harness.Get(s.Space, candidate.Status.Owner, &corev1.Pod{})
			return candidate.Status.RunID == run && containerOf(pod) != "" && pod.DeletionTimestamp == nil
		})
	}).Should(BeTrue())
	return pod, task, t.gate
}

func (s *storm) awaitMove(task string, from corev1.Pod) {
	Eventually(func() string { return s.Task(task).Status.Owner }).ShouldNot(Equal(from.Name))
}
