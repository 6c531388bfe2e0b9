package agentmodel

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/misread"
)

// checkMisread refuses a model in which a comma has cut text short, such as a header's value. A spec that status has
// accepted stays usable, since workflows may depend on it.
func checkMisread(model *v1alpha1.AgentModel) error {
	const reason = v1alpha1.ReasonInvalidSpec
	accepted := model.Status.ObservedGeneration == model.Generation && model.Status.Reason != reason
	if accepted || !misread.MayHaveDroppedKeys(model) {
		return nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(model)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: fields}
	object.SetKind(v1alpha1.KindModel)
	if err := misread.Find(object).Err(); err != nil {
		return &UnusableError{reason, err.Error()}
	}
	return nil
}
