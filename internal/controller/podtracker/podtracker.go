// Package podtracker follows the Pods of one scope from pass to pass. It says which runners are lost, and
// which are of no more use. It does no I/O and has no clock.
package podtracker

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
)

const (
	// LeaseTime is how long a runner may be silent before its tasks move.
	LeaseTime = 30 * time.Second
	// CrashBackoff is how long a Pod that failed at its start stays, so that it can be read and a loop is slow.
	CrashBackoff = 10 * time.Second
	// LabelPool has the key of a runner Pod's pool.
	LabelPool = "belay.dev/pool"
)

// Tracker holds what one manager has seen of a scope's Pods. Its zero value has seen none. A manager starts a
// new one when it starts to lead and after any failure of the journal, so that an outage expires no lease.
type Tracker struct {
	pods     map[types.UID]*Pod
	observed time.Time
}

// Pod is what has been seen of one Pod.
type Pod struct {
	// FirstSeen is when the tracker first saw it, and Ended when it first saw that it is of no more use.
	FirstSeen, Ended time.Time
	// Deleted is set by whoever deletes it, since the cache may not show that yet.
	Deleted bool

	beats int64
	// heard is when its count of heartbeats last changed, and needed when it was last busy or wanted.
	heard, needed time.Time
}

// Connected reports whether the Pod has called the gateway.
func (p *Pod) Connected() bool { return p.beats != 0 }

// Silence returns how long ago the Pod's last heartbeat was noticed.
func (p *Pod) Silence(now time.Time) time.Duration { return now.Sub(p.heard) }

// Pod returns what has been seen of one of the Pods that Observe was last given, and else nil.
func (t *Tracker) Pod(uid types.UID) *Pod { return t.pods[uid] }

// Observe takes a scope's Pods and their counts of heartbeats by UID, and returns those that are runners.
// A count is negative while the runner has hung up.
func (t *Tracker) Observe(now time.Time, list []*corev1.Pod, beats map[string]int64) (runners []plan.Runner) {
	// Passes come every few seconds. If none has for long, it is this manager that could not listen.
	wasAway := now.Sub(t.observed) > LeaseTime/2
	t.observed = now

	known := t.pods
	t.pods = make(map[types.UID]*Pod, len(list))
	for _, pod := range list {
		seen := cmp.Or(known[pod.UID], &Pod{FirstSeen: now, heard: now, needed: now})
		t.pods[pod.UID] = seen
		signed := beats[string(pod.UID)]
		count := max(signed, -signed)
		if count != seen.beats || wasAway {
			seen.beats, seen.heard = count, now
		}
		loss := seen.loss(now, pod)
		if loss.Exists() && seen.Ended.IsZero() {
			seen.Ended = now
		}
		if pod.Labels[v1alpha1.LabelRole] == pods.RoleRunner {
			runners = append(runners, plan.Runner{Name: pod.Name, UID: pod.UID, Pool: pod.Labels[LabelPool],
				Connected: seen.Connected(), HungUp: signed < 0, Loss: loss})
		}
	}
	return runners
}

// loss says why a Pod is of no more use, if that is so.
func (p *Pod) loss(now time.Time, pod *corev1.Pod) plan.Problem {
	reason, message, ended := pods.Ended(pod)
	switch {
	case ended:
		p.Deleted = p.Deleted || pod.DeletionTimestamp != nil
		return plan.Problem{Reason: reason, Message: message}
	case p.Deleted:
		return plan.Problem{Reason: v1alpha1.ReasonDeleted, Message: "Pod " + pod.Name + " was deleted"}
	case p.Connected() && p.Silence(now) >= LeaseTime:
		message := fmt.Sprintf("Pod %s sent no heartbeat for %s", pod.Name, LeaseTime)
		return plan.Problem{Reason: v1alpha1.ReasonLeaseExpired, Message: message}
	}
	return plan.Problem{}
}
