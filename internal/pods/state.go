package pods

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Waiting and Ended give these reasons, those of a lost Pod in api/v1alpha1, and those of Kubernetes such as
// Unschedulable and ImagePullBackOff.
const (
	// ReasonStarting is a wait with nothing known to be wrong.
	ReasonStarting = v1alpha1.JobReasonStarting
	// ReasonCompleted is an exit with code 0.
	ReasonCompleted = string(v1alpha1.Completed)
	// ReasonDeleted is a Pod that is being deleted.
	ReasonDeleted = v1alpha1.ReasonDeleted
)

const maxMessage = 1024

// Waiting says why a Pod has not started. The reason is empty once it has.
func Waiting(pod *corev1.Pod) (reason, message string) {
	state := mainState(pod)
	if state.Running != nil || state.Terminated != nil {
		return "", ""
	}
	c := condition(pod, corev1.PodScheduled)
	if c.Status == corev1.ConditionFalse {
		return cmp.Or(c.Reason, corev1.PodReasonUnschedulable), about(pod, "cannot be scheduled", c.Message)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		w := status.State.Waiting
		if w != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, w.Reason) {
			return w.Reason, about(pod, "cannot start", cmp.Or(w.Message, w.Reason))
		}
	}
	// The kubelet tells only Events of a missing Secret or ConfigMap, so name what it may be.
	var sources []string
	for _, v := range pod.Spec.Volumes {
		if v.Secret != nil {
			sources = append(sources, fmt.Sprintf("Secret %q", v.Secret.SecretName))
		} else if v.ConfigMap != nil {
			sources = append(sources, fmt.Sprintf("ConfigMap %q", v.ConfigMap.Name))
		}
	}
	if len(sources) > 0 && condition(pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue {
		return ReasonStarting, about(pod, "is starting", "it needs "+strings.Join(sources, ", "))
	}
	return ReasonStarting, about(pod, "is starting", "")
}

// Ended says whether a Pod's work is over, and why. A Pod that is being deleted counts, though its
// processes may still run. Only ReasonCompleted is a success.
func Ended(pod *corev1.Pod) (reason, message string, ended bool) {
	exit := mainState(pod).Terminated
	disruption := condition(pod, corev1.DisruptionTarget)
	failed := pod.Status.Phase == corev1.PodFailed
	deleted := pod.DeletionTimestamp != nil
	exitedWell := exit != nil && exit.ExitCode == 0
	switch {
	case exitedWell && pod.Labels[v1alpha1.LabelRole] != RoleRunner:
		return ReasonCompleted, "", true
	case exit != nil && exit.Reason == v1alpha1.ReasonOOMKilled:
		return exit.Reason, about(pod, "ran out of memory", "raise resources.limits.memory"), true
	case pod.Status.Reason == v1alpha1.ReasonEvicted,
		disruption.Status == corev1.ConditionTrue && (exit != nil || failed || deleted):
		return v1alpha1.ReasonEvicted, about(pod, "was evicted", cmp.Or(pod.Status.Message, disruption.Message)), true
	case deleted:
		return ReasonDeleted, about(pod, "was deleted", ""), true
	case failed && pod.Status.Reason != "":
		return pod.Status.Reason, about(pod, "failed", pod.Status.Message), true
	case exit != nil && causeIsToCome(pod, exit):
		return "", "", false
	case exit != nil && wasToldToStop(pod, exit):
		message = about(pod, "was told to stop", "by its node, or by one of its own programs")
		return v1alpha1.ReasonTerminated, message, true
	case exit != nil:
		return v1alpha1.ReasonError, about(pod, fmt.Sprintf("exited with code %d", exit.ExitCode), exit.Message), true
	case !failed:
		return "", "", false
	}
	for _, status := range pod.Status.InitContainerStatuses {
		t := status.State.Terminated
		if t != nil && t.ExitCode != 0 {
			what := fmt.Sprintf("failed in init container %q with code %d", status.Name, t.ExitCode)
			return v1alpha1.ReasonError, about(pod, what, cmp.Or(t.Message, t.Reason)), true
		}
	}
	return v1alpha1.ReasonError, about(pod, "failed", pod.Status.Message), true
}

// causeIsToCome reports whether the kubelet may yet say that it evicted a Pod whose program has exited.
// It shows the exit first, and the reason only with the Pod's last phase, about a second later. That is
// worth the wait for a runner that was told to stop, and for a job, which is not run again anyway.
func causeIsToCome(pod *corev1.Pod, exit *corev1.ContainerStateTerminated) bool {
	hasSidecars := len(pod.Status.ContainerStatuses) > 1
	if pod.Status.Phase != corev1.PodRunning || hasSidecars {
		return false
	}
	return wasToldToStop(pod, exit) || pod.Labels[v1alpha1.LabelRole] == RoleJob
}

// wasToldToStop reports whether a Pod is a runner that has exited on a signal, with or without tasks.
func wasToldToStop(pod *corev1.Pod, exit *corev1.ContainerStateTerminated) bool {
	isRunner := pod.Labels[v1alpha1.LabelRole] == RoleRunner
	return isRunner && (exit.ExitCode == 0 || exit.ExitCode == protocol.ExitInterrupted)
}

// Exited reports whether a Pod's processes are known to be dead.
func Exited(pod *corev1.Pod) bool {
	return mainState(pod).Terminated != nil || pod.Status.Phase == corev1.PodFailed
}

// FailedForGood reports whether a Pod's program has said that running it again cannot help.
func FailedForGood(pod *corev1.Pod) bool {
	exit := mainState(pod).Terminated
	return exit != nil && exit.ExitCode == protocol.ExitForGood
}

func mainState(pod *corev1.Pod) corev1.ContainerState {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == Container {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// about returns one line of bounded length.
func about(pod *corev1.Pod, what, detail string) string {
	message := fmt.Sprintf("Pod %s %s", pod.Name, what)
	words := strings.Fields(detail)
	if len(words) > 0 {
		message += ": " + strings.Join(words, " ")
	}
	return protocol.Cut(message, maxMessage)
}
