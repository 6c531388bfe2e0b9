package misread

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
)

// Fetch returns the faults of one of Belay's objects. The Go types do not tell a number from its text, and caches
// leave the applied fields out, so an object that could have a fault is read again from the API server.
func Fetch(ctx context.Context, live client.Reader, object client.Object) (Faults, error) {
	if !mayHaveFaults(object) {
		return nil, nil
	}
	names, _, err := kinds().ObjectKinds(object)
	if err != nil {
		return nil, err
	}
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(names[0])
	if err := live.Get(ctx, client.ObjectKeyFromObject(object), stored); err != nil {
		return nil, err
	}
	if stored.GetUID() != object.GetUID() || stored.GetGeneration() != object.GetGeneration() {
		return nil, fmt.Errorf("the cache is behind the API server's generation %d", stored.GetGeneration())
	}
	return Find(stored), nil
}

// fraction fits the JSON of any number that is not a 64-bit integer.
var fraction = regexp.MustCompile(`\d[.e]|\d{19}`)

func mayHaveFaults(object client.Object) bool {
	var inputs map[string]v1alpha1.Text
	var env []v1alpha1.EnvVar
	switch object := object.(type) {
	case *v1alpha1.AgentWorkflow:
		inputs = object.Spec.Inputs
		for _, agent := range object.Spec.Agents {
			env = append(env, agent.Env...)
		}
	case *v1alpha1.AgentTask:
		inputs = object.Spec.Inputs
		if object.Spec.Agent != nil {
			env = object.Spec.Agent.Env
		}
	case *v1alpha1.AgentWorkflowTemplate:
		return true
	case *v1alpha1.BackgroundJob:
		env = object.Spec.Env
	}
	hasFraction := func(v v1alpha1.EnvVar) bool { return fraction.MatchString(string(v.Value)) }
	return inputs != nil || slices.ContainsFunc(env, hasFraction) || MayHaveDroppedKeys(object)
}
