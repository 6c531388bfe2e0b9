package pods

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LabelClaim is shared by the Pods that one ReadWriteOnce claim keeps on one node.
const LabelClaim = "belay.dev/claim"

// Prefer has the scheduler choose a node if it can.
func Prefer(spec *corev1.PodSpec, node string) { addPreference(spec, corev1.NodeSelectorOpIn, node) }

// Avoid has the scheduler choose another node if it can. Kubernetes takes a node that has lost its power for
// a sound one for most of a minute. This is no requirement, since the node may come back and be the only one.
func Avoid(spec *corev1.PodSpec, nodes ...string) {
	addPreference(spec, corev1.NodeSelectorOpNotIn, nodes...)
}

func addPreference(spec *corev1.PodSpec, operator corev1.NodeSelectorOperator, nodes ...string) {
	// The node affinity is the spec's own, which must not be changed.
	affinity := spec.Affinity.DeepCopy()
	if affinity == nil {
		affinity = &corev1.Affinity{}
	}
	if affinity.NodeAffinity == nil {
		affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	term := corev1.PreferredSchedulingTerm{Weight: 100}
	// A requirement on a field takes only one value.
	for _, node := range nodes {
		term.Preference.MatchFields = append(term.Preference.MatchFields,
			corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{node}})
	}
	terms := &affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, term)
	spec.Affinity = affinity
}

// Finished reports whether all of a Pod's containers have ended, so that it holds no room and no volume.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// HeldBackByVolume reports whether the scheduler has found a node that would take a Pod but for its volume, or for
// the Pods that share that. The scheduler names only the first objection to each node, and tries these last.
func HeldBackByVolume(pod *corev1.Pod) bool {
	return unschedulableFor(pod, "didn't match pod affinity rules", "didn't match PersistentVolume's node affinity",
		"had volume node affinity conflict", "had no available volume zone")
}

// AwaitsBinding reports whether the scheduler last turned a Pod down because its claim was not bound.
func AwaitsBinding(pod *corev1.Pod) bool {
	return unschedulableFor(pod, "unbound immediate PersistentVolumeClaims")
}

// AwaitsClaim reports whether the scheduler last turned a Pod down because it had not heard of a claim.
func AwaitsClaim(pod *corev1.Pod, claim string) bool {
	return unschedulableFor(pod, `persistentvolumeclaim "`+claim+`" not found`)
}

func unschedulableFor(pod *corev1.Pod, causes ...string) bool {
	scheduled := condition(pod, corev1.PodScheduled)
	says := func(cause string) bool { return strings.Contains(scheduled.Message, cause) }
	return scheduled.Status == corev1.ConditionFalse && slices.ContainsFunc(causes, says)
}
