package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/controller/podtracker"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=patch

// slowStart is how long a task waits for a Pod before its volume's node is suspected.
const slowStart = 5 * time.Second

// site is what is known of where a volume is, if that ties its Pods to one node.
type site struct {
	claim types.UID
	// node is where the volume's Pods are, or last were. reading is set while the work is held up there.
	node    string
	reading nodeReading
	// used is when a Pod last had the volume, and bound when the claim was first seen to be bound.
	used, bound time.Time
}

// observeNode finds the volume's node, and tells of its fault once that holds up the work.
func (v *volume) observeNode(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	if v.claim == nil || state.Spec == nil {
		v.site = site{}
		return nil
	}
	if v.site.claim != v.claim.UID {
		v.site = site{claim: v.claim.UID}
	}
	if v.site.bound.IsZero() && v.claim.Status.Phase == corev1.ClaimBound {
		v.site.bound = p.now
	}
	if !v.needsOneNode(state.Spec) {
		return nil
	}
	// The oldest Pod comes last, so that its node counts.
	for _, pod := range slices.Backward(v.pods.list) {
		if !v.isHeldBy(pod) {
			continue
		}
		v.site.node = pod.Spec.NodeName
		if !v.pods.awaitsDetach(pod) {
			v.site.used = p.now
		}
	}

	maxAge, heldUp := v.heldUp(p, state)
	if !heldUp || v.site.node == "" {
		v.site.reading = nodeReading{}
		return nil
	}
	v.site.reading = p.nodes.read(ctx, p, v.site.node, maxAge)
	if fault := v.site.reading.fault; fault != "" {
		world.Volume.NodeFault = plan.NodeFault{Node: v.site.node, Message: fault}
	}
	if v.site.reading.fault != "" && !v.site.reading.lost && state.Spec.Checkpoints() {
		v.pods.awaitLastCheckpoints(p, world.Runners, v.isHeldBy)
	}
	p.wakeIn(patience)
	return nil
}

// isHeldBy reports whether a Pod keeps the volume's other Pods on its node.
func (v *volume) isHeldBy(pod *corev1.Pod) bool {
	onNode := pod.Spec.NodeName != "" && !pods.Finished(pod)
	return onNode && pod.Labels[pods.LabelClaim] != "" && mounts(pod, v.claim.Name)
}

// heldUp reports whether a task that uses the volume has a silent runner, or is slow to get one. It also says how
// old a reading of the node may be: a node is cordoned only a moment before its Pods are evicted.
func (v *volume) heldUp(p *pass, state *plan.State) (maxAge time.Duration, heldUp bool) {
	for _, round := range state.Rounds {
		attempt := &round.Attempt
		switch {
		case !round.UsesFiles():
		case attempt.Lease.ID != "":
			runner := v.pods.tracker.Pod(attempt.Lease.PodUID)
			if runner == nil || !runner.Ended.IsZero() {
				return 0, true
			}
			if silence := runner.Silence(p.now); silence >= 2*protocol.Heartbeat {
				heldUp = true
				p.wakeIn(podtracker.LeaseTime - silence)
			}
		case !attempt.Stuck.IsZero():
			afterFault := attempt.Losses.Last.Pod != "" || v.site.reading.fault != ""
			heldUp = heldUp || afterFault || p.now.Sub(attempt.Stuck) >= slowStart
		}
	}
	return patience, heldUp
}

// misplacement says why a Pod that has a problem could start if the volume were elsewhere, or returns "".
func (v *volume) misplacement(p *pass, pod *corev1.Pod) string {
	if v.claim == nil || v.site.bound.IsZero() || !mounts(pod, v.claim.Name) {
		return ""
	}
	var why string
	switch {
	case pods.HeldBackByVolume(pod):
		why = fmt.Sprintf("Pod %s cannot be scheduled where the volume is", pod.Name)
	case v.pods.awaitsDetach(pod):
		why = fmt.Sprintf("Pod %s would have to wait for the volume to be detached from another node", pod.Name)
	default:
		return ""
	}
	// A Pod that has the volume may also hold the room, and gives way once it is idle. That is quicker than a move.
	if settled := v.site.used.Add(patience); settled.After(p.now) {
		p.wakeAt(settled)
		return ""
	}
	return why
}

// awaitsDetach reports whether the last word on a Pod that has not started is that its volume is on another node.
func (s *scopePods) awaitsDetach(pod *corev1.Pod) bool {
	reason, _ := pods.Waiting(pod)
	return reason == pods.ReasonStarting && strings.Contains(s.hints[pod.UID].text, "Multi-Attach error")
}

// steer sends a Pod that mounts the volume to where that is attached, or away from a node that is at fault.
func (v *volume) steer(template *corev1.PodTemplateSpec, state *plan.State) {
	left := state.Scope.Workspace.Move.FaultyNodes()
	switch {
	case v.site.reading.lost:
		pods.Avoid(&template.Spec, append(left, v.site.node)...)
	case v.site.node != "":
		pods.Prefer(&template.Spec, v.site.node)
	case len(left) > 0:
		pods.Avoid(&template.Spec, left...)
	}
}

// abandonLostNode serves a workspace that cannot move. A Pod on a lost node stays Terminating, and its label would
// keep its successors on that node for good. Without the label they can start wherever Kubernetes brings the volume.
func (v *volume) abandonLostNode(ctx context.Context, p *pass) error {
	all, err := v.podsOfScope(ctx, p)
	var doomed []types.UID
	for _, pod := range all {
		if !v.isHeldBy(pod) || pod.Spec.NodeName != v.site.node {
			continue
		}
		doomed = append(doomed, pod.UID)
		unlabel := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}}}`, pods.LabelClaim)
		failure := p.Client.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, unlabel))
		err = errors.Join(err, client.IgnoreNotFound(failure))
	}
	return errors.Join(err, v.pods.delete(ctx, p, doomed))
}

// replaceParkedPods deletes the Pods that the scheduler has turned down for a state of the claim that is over.
// It can miss the change, and then tries again only after five minutes.
func (v *volume) replaceParkedPods(ctx context.Context, p *pass) error {
	var doomed []types.UID
	for _, pod := range v.pods.list {
		since := v.pods.tracker.Pod(pod.UID).FirstSeen
		switch {
		case !mounts(pod, v.claim.Name):
			continue
		case pods.AwaitsClaim(pod, v.claim.Name):
		case pods.AwaitsBinding(pod) && !v.site.bound.IsZero():
			since = slices.MaxFunc([]time.Time{since, v.site.bound}, time.Time.Compare)
		default:
			continue
		}
		if due := since.Add(slowStart); due.After(p.now) {
			p.wakeAt(due)
		} else {
			doomed = append(doomed, pod.UID)
		}
	}
	return v.pods.delete(ctx, p, doomed)
}
