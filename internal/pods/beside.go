package pods

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// largeShare is the percentage of a node above which two Pods are not expected to fit on it, beside the Pods that
// every node runs.
const largeShare = 40

// FitBesideAgent changes the Pod of an agent's job so that it can run on the agent's node, where their volume is.
// The job has the agent's requests. If the node cannot hold those twice, the job uses the room that the agent has
// reserved, and keeps its limits. A device cannot be shared like that, and the error says so.
func FitBesideAgent(spec *corev1.PodSpec, node *corev1.Node) error {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if err := fitTwice(&containers[i].Resources, node); err != nil {
				return err
			}
		}
	}
	return nil
}

func fitTwice(resources *corev1.ResourceRequirements, node *corev1.Node) error {
	// A limit without a request is a request too.
	asked := corev1.ResourceList{}
	maps.Copy(asked, resources.Limits)
	maps.Copy(asked, resources.Requests)
	requests := corev1.ResourceList{}
	maps.Copy(requests, resources.Requests)

	for _, name := range slices.Sorted(maps.Keys(asked)) {
		amount := asked[name]
		has, known := node.Status.Allocatable[name]
		if !known {
			continue
		}
		share := 100 * amount.AsApproximateFloat64() / has.AsApproximateFloat64()
		switch {
		case isBasic(string(name)) && share > largeShare:
			requests[name] = smallRequest(name)
		case !isBasic(string(name)) && share > 50:
			return fmt.Errorf("the job needs %s of %s beside its agent, which has as much, and their volume's node %s "+
				"has %s in all; run the command in the foreground", amount.String(), name, node.Name, has.String())
		}
	}
	resources.Requests = requests
	return nil
}

func smallRequest(name corev1.ResourceName) resource.Quantity {
	small, known := defaultRequests[name]
	if !known {
		return resource.MustParse("0")
	}
	return small
}
