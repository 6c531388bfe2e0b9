package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/pods"
)

// +kubebuilder:rbac:groups="",resources=events,verbs=list

// patience is how long a Pod may take to start before its tasks say more than that they wait.
const patience = 2 * time.Second

// hint is the last Event about a Pod or its claim. Kubernetes tells nowhere else of a missing
// StorageClass, or of a Secret that a volume needs.
type hint struct {
	text string
	at   time.Time
}

// podProblem says why a Pod has not come to do its work, once that is more than an ordinary start.
func (p *pass) podProblem(ctx context.Context, pod *corev1.Pod) (reason, message string) {
	if reason, message, ended := pods.Ended(pod); ended {
		if reason == pods.ReasonDeleted || reason == pods.ReasonCompleted {
			return "", ""
		}
		return "PodFailed", message
	}
	reason, message = pods.Waiting(pod)
	if ripe := p.watches[pod.UID].seen.Add(patience); ripe.After(p.world.Now) {
		p.wakeAt(ripe)
		if reason == pods.ReasonStarting || reason == corev1.PodReasonUnschedulable {
			return "", ""
		}
		return reason, message
	}
	switch unbound := p.claim != nil && p.claim.Status.Phase != corev1.ClaimBound && mounts(pod, p.claim.Name); {
	case reason == "" && pod.Labels[labelPool] != "" && p.world.Now.Sub(p.watches[pod.UID].seen) > leaseTime:
		return "GatewayUnreachable", fmt.Sprintf("Pod %s runs but has not reached %s; see its log, and any NetworkPolicy", pod.Name, p.Pods.GatewayURL)
	case reason != "" && unbound:
		if text := p.lastEvent(ctx, pod, p.claim); text != "" {
			return "WorkspaceUnavailable", fmt.Sprintf("PersistentVolumeClaim %s is not bound: %s", p.claim.Name, text)
		}
	case reason == pods.ReasonStarting:
		if text := p.lastEvent(ctx, pod, pod); text != "" {
			return "PodNotStarting", fmt.Sprintf("Pod %s cannot start: %s", pod.Name, text)
		}
		return "", ""
	}
	return reason, message
}

func mounts(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
	})
}

// lastEvent returns the last complaint about an object that a Pod waits for.
func (p *pass) lastEvent(ctx context.Context, pod *corev1.Pod, about client.Object) string {
	known := p.hints[pod.UID]
	if p.world.Now.Sub(known.at) < patience {
		return known.text
	}
	var events corev1.EventList
	// Without the hint, the message is only less exact.
	_ = p.Live.List(ctx, &events, client.InNamespace(about.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(about.GetUID())})
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	known = hint{at: p.world.Now}
	for _, e := range events.Items {
		if e.Type == corev1.EventTypeWarning && e.Reason != "FailedScheduling" || e.Reason == "FailedBinding" {
			known.text = e.Message
		}
	}
	p.hints[pod.UID] = known
	return known.text
}
