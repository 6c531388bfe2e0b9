package harness

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/api/v1alpha1"
)

// Backup is a namespace's objects less their UIDs, owners and status, as Velero restores them.
type Backup []*unstructured.Unstructured

// backupKinds are in the order of Velero's restore.
var backupKinds = []schema.GroupVersionKind{
	{Version: "v1", Kind: "PersistentVolumeClaim"}, {Version: "v1", Kind: "Pod"},
	v1alpha1.GroupVersion.WithKind(v1alpha1.KindTask), v1alpha1.GroupVersion.WithKind(v1alpha1.KindWorkflow),
	v1alpha1.GroupVersion.WithKind(v1alpha1.KindJob), {Group: "batch", Version: "v1", Kind: "Job"},
}

// Backup copies the Space's work. It adds no label, and leaves out the managed fields.
func (s *Space) Backup() (backup Backup) {
	GinkgoHelper()
	for _, kind := range backupKinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		for _, original := range List(s, list).Items {
			object := &unstructured.Unstructured{Object: map[string]any{"spec": original.Object["spec"]}}
			object.SetGroupVersionKind(kind)
			object.SetName(original.GetName())
			object.SetLabels(original.GetLabels())
			object.SetAnnotations(original.GetAnnotations())
			unbind(object)
			backup = append(backup, object)
		}
	}
	return backup
}

// unbind removes what ties a claim to its volume, and a Job to its UID.
func unbind(object *unstructured.Unstructured) {
	switch object.GetKind() {
	case "PersistentVolumeClaim":
		unstructured.RemoveNestedField(object.Object, "spec", "volumeName")
		object.SetAnnotations(nil)
	case "Job":
		unstructured.RemoveNestedField(object.Object, "spec", "selector")
		for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
			unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels", label)
		}
	}
}

// Only returns the objects of some kinds.
func (b Backup) Only(kinds ...string) Backup {
	return slices.DeleteFunc(slices.Clone(b), func(o *unstructured.Unstructured) bool {
		return !slices.Contains(kinds, o.GetKind())
	})
}

// Labelled returns the objects with the label that Velero adds.
func (b Backup) Labelled() (labelled Backup) {
	for _, object := range b {
		object = object.DeepCopy()
		Expect(unstructured.SetNestedField(object.Object, "nightly", "metadata", "labels",
			"velero.io/restore-name")).To(Succeed())
		labelled = append(labelled, object)
	}
	return labelled
}

// Restore creates the objects in the Space, in their order.
func (s *Space) Restore(backup Backup) {
	GinkgoHelper()
	for _, object := range backup {
		object = object.DeepCopy()
		object.SetNamespace(s.Name)
		Expect(s.Client.Create(context.Background(), object)).To(Succeed())
	}
}
