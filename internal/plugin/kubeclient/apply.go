package kubeclient

import (
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
)

// fieldManager is kubectl's own, for which the API server keeps a later "kubectl apply" working.
const fieldManager = "kubectl"

// Apply works like "kubectl apply --server-side --force-conflicts", and creates an object that has
// only a generateName. The object is replaced by what the API server has stored.
func (c *Client) Apply(ctx context.Context, object *unstructured.Unstructured) error {
	if object.GetNamespace() == "" {
		object.SetNamespace(c.Namespace)
	}
	// Work is signed when it is created, and keeps that signature when it is applied again.
	isWork := object.GetAPIVersion() == v1alpha1.GroupVersion.String() &&
		slices.Contains(WorkflowsOrTasks, object.GetKind())
	if isWork {
		c.signStart(ctx, object)
	}
	if object.GetName() == "" {
		return c.kube.Create(ctx, object, client.FieldOwner(fieldManager))
	}
	// Fields that a plain "kubectl apply" has set change hands first, or none could be removed.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(object.GroupVersionKind())
		if err := c.kube.Get(ctx, client.ObjectKeyFromObject(object), live); err != nil {
			return client.IgnoreNotFound(err)
		}
		if isWork {
			unstructured.RemoveNestedField(object.Object, "metadata", "annotations", v1alpha1.AnnotationStartedBy)
			annotate(object, v1alpha1.AnnotationStartedBy, live.GetAnnotations()[v1alpha1.AnnotationStartedBy])
		}
		clientSide := sets.New("kubectl-client-side-apply", "kubectl-create")
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, clientSide, fieldManager)
		if err != nil || patch == nil {
			return err
		}
		return c.kube.Patch(ctx, live, client.RawPatch(types.JSONPatchType, patch))
	})
	if err != nil {
		return err
	}
	configuration := client.ApplyConfigurationFromUnstructured(object)
	return c.kube.Apply(ctx, configuration, client.FieldOwner(fieldManager), client.ForceOwnership)
}

// Typed returns an applied workflow, task or job as its Go type.
func Typed(applied *unstructured.Unstructured) (client.Object, error) {
	// It goes through JSON, since only then is a number taken for a Text.
	data, err := applied.MarshalJSON()
	if err != nil {
		return nil, err
	}
	object := newObject(applied.GetKind())
	return object, json.Unmarshal(data, object)
}
