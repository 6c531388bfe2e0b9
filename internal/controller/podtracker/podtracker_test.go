package podtracker_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/controller/podtracker"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

func TestPodTracker(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Pod tracker")
}

var _ = Describe("The tracker", func() {
	var (
		tracker podtracker.Tracker
		now     time.Time
		list    []*corev1.Pod
		beats   map[string]int64
		runners []plan.Runner
	)
	addRunner := func(name string, count int64) *corev1.Pod {
		labels := map[string]string{v1alpha1.LabelRole: pods.RoleRunner, podtracker.LabelPool: "pool"}
		pod := &corev1.Pod{Name: name, UID: types.UID(name), Labels: labels}
		list, beats[name] = append(list, pod), count
		runners = tracker.Observe(now, list, beats)
		return pod
	}
	// watch has a pass come at each heartbeat for a time, in which the named runners beat.
	watch := func(d time.Duration, beating ...string) {
		for end := now.Add(d); now.Before(end); {
			now = now.Add(protocol.Heartbeat)
			for _, name := range beating {
				beats[name]++
			}
			runners = tracker.Observe(now, list, beats)
		}
	}
	surplus := func(needs podtracker.Needs) []types.UID {
		doomed, _ := tracker.Sort(now, runners, needs)
		return doomed
	}
	healthy, expired := HaveField("Loss", BeZero()), HaveField("Loss.Reason", v1alpha1.ReasonLeaseExpired)

	BeforeEach(func() {
		tracker, now, list, beats = podtracker.Tracker{}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), nil, map[string]int64{}
	})

	It("expires a runner that has been silent for the lease's time, and no other", func() {
		addRunner("silent", 1)
		addRunner("beating", 1)
		addRunner("starting", 0)
		watch(podtracker.LeaseTime-protocol.Heartbeat, "beating")
		Expect(runners).To(HaveEach(healthy))
		watch(protocol.Heartbeat, "beating")
		Expect(runners).To(HaveExactElements(expired, healthy, healthy))
	})

	It("counts no silence from a time in which the manager did not look", func() {
		addRunner("silent", 1)
		now = now.Add(time.Hour)
		watch(podtracker.LeaseTime)
		Expect(runners).To(HaveExactElements(healthy))
		watch(protocol.Heartbeat)
		Expect(runners).To(HaveExactElements(expired))
	})

	It("takes a hang-up for no heartbeat, and keeps such a runner only while it has a lease", func() {
		addRunner("gone", 3)
		watch(podtracker.LeaseTime - protocol.Heartbeat)
		beats["gone"] = -3
		runners = tracker.Observe(now, list, beats)
		Expect(surplus(podtracker.Needs{Busy: map[types.UID]bool{"gone": true}})).To(BeEmpty())
		Expect(surplus(podtracker.Needs{Pods: map[string]int{"pool": 1}})).To(HaveLen(1))
		watch(protocol.Heartbeat)
		Expect(runners).To(HaveExactElements(expired))
	})

	It("lets a runner that is not needed idle for a while, where its pool may", func() {
		addRunner("idle", 1)
		addRunner("busy", 1)
		needs := podtracker.Needs{Busy: map[types.UID]bool{"busy": true}, Pods: map[string]int{"pool": 1}}
		Expect(surplus(needs)).To(ConsistOf(types.UID("idle")))
		needs.MayIdle = map[string]bool{"pool": true}
		Expect(surplus(needs)).To(BeEmpty())
		watch(time.Minute, "idle", "busy")
		Expect(surplus(needs)).To(ConsistOf(types.UID("idle")))
	})

	It("keeps a Pod that failed at its start for a while, in place of another", func() {
		addRunner("crashed", 0).Status.Phase = corev1.PodFailed
		watch(protocol.Heartbeat)
		needs := podtracker.Needs{Pods: map[string]int{"pool": 1}}
		_, have := tracker.Sort(now, runners, needs)
		Expect(have).To(HaveKeyWithValue("pool", 1))
		watch(podtracker.CrashBackoff)
		Expect(surplus(needs)).To(HaveLen(1))
	})
})
