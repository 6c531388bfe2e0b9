package controller

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/controller/podtracker"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
)

// +kubebuilder:rbac:groups="",resources=events,verbs=list

// patience is how long a Pod may take to start before its tasks say more than that they wait.
const patience = 2 * time.Second

// hint is the last Event about a Pod or its volume. Kubernetes tells nowhere else of a missing StorageClass,
// or of a Secret that a volume needs.
type hint struct {
	text string
	read time.Time
}

// problem says why a Pod has not come to do its work, once that is more than an ordinary start.
// The workspace's PersistentVolumeClaim may be nil.
func (s *scopePods) problem(
	ctx context.Context, p *pass, pod *corev1.Pod, workspace *corev1.PersistentVolumeClaim,
) plan.Problem {
	if reason, message, ended := pods.Ended(pod); ended {
		if reason == pods.ReasonDeleted || reason == pods.ReasonCompleted {
			return plan.Problem{}
		}
		return plan.Problem{Reason: v1alpha1.ReasonPodFailed, Message: message}
	}

	reason, message := pods.Waiting(pod)
	firstSeen := s.tracker.Pod(pod.UID).FirstSeen
	age := p.now.Sub(firstSeen)
	unbound := workspace != nil && workspace.Status.Phase != corev1.ClaimBound && mounts(pod, workspace.Name)
	switch {
	case age < patience:
		p.wakeAt(firstSeen.Add(patience))
		if reason == pods.ReasonStarting || reason == corev1.PodReasonUnschedulable {
			return plan.Problem{}
		}
	case reason == "" && pod.Labels[podtracker.LabelPool] != "" && age > podtracker.LeaseTime:
		return plan.Problem{Reason: v1alpha1.ReasonGatewayUnreachable, Message: gatewayUnreachable(pod, p.Pods)}
	case reason != "" && unbound:
		if text := s.lastComplaint(ctx, p, pod, workspace); text != "" {
			message = fmt.Sprintf("PersistentVolumeClaim %s is not bound: %s", workspace.Name, text)
			return plan.Problem{Reason: v1alpha1.ReasonWorkspaceUnavailable, Message: message}
		}
	case reason == pods.ReasonStarting:
		text := s.lastComplaint(ctx, p, pod, pod)
		if text == "" {
			return plan.Problem{}
		}
		reason, message = v1alpha1.ReasonPodNotStarting, fmt.Sprintf("Pod %s cannot start: %s", pod.Name, text)
	}
	return plan.Problem{Reason: reason, Message: message}
}

func gatewayUnreachable(pod *corev1.Pod, config pods.Config) string {
	return fmt.Sprintf("Pod %s runs but has not reached %s; see its log, and any NetworkPolicy",
		pod.Name, config.GatewayURL)
}

func mounts(pod *corev1.Pod, claimName string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claimName
	})
}

// lastComplaint returns the message of the last warning about an object that a Pod waits for.
func (s *scopePods) lastComplaint(ctx context.Context, p *pass, pod *corev1.Pod, about client.Object) string {
	if known := s.hints[pod.UID]; p.now.Sub(known.read) < patience {
		return known.text
	}
	var events corev1.EventList
	// Without the hint, the message is only less exact.
	_ = p.Live.List(ctx, &events, client.InNamespace(about.GetNamespace()),
		client.MatchingFields{"involvedObject.uid": string(about.GetUID())})
	last := hint{text: lastWarning(events.Items), read: p.now}
	if s.hints == nil {
		s.hints = map[types.UID]hint{}
	}
	s.hints[pod.UID] = last
	return last.text
}

// bareError matches what the kubelet adds after a warning that has the details, such as "Error: ErrImagePull".
var bareError = regexp.MustCompile(`^Error: \w+$`)

// lastWarning returns the message of the last Event that explains a problem.
func lastWarning(events []corev1.Event) (message string) {
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	for _, event := range events {
		// The Pod's own status has what the scheduler says. A missing StorageClass is told as a normal Event.
		warns := event.Type == corev1.EventTypeWarning && event.Reason != "FailedScheduling"
		addsNothing := message != "" && bareError.MatchString(event.Message)
		if (warns || event.Reason == "FailedBinding") && !addsNothing {
			message = event.Message
		}
		if event.Reason == "SuccessfulAttachVolume" {
			message = "" // What kept the volume from the Pod is over.
		}
	}
	return message
}
