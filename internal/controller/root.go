package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// rootKey names a workflow or a lone task.
type rootKey struct {
	Kind      string
	Namespace string
	Name      string
}

// root is the object that a scope belongs to. One of workflow and task is set.
type root struct {
	client.Object
	kind     string
	workflow *v1alpha1.AgentWorkflow
	task     *v1alpha1.AgentTask
}

func getRoot(ctx context.Context, from client.Reader, key rootKey, options ...client.GetOption) (root, error) {
	r := root{kind: key.Kind}
	if key.Kind == v1alpha1.KindWorkflow {
		r.workflow = &v1alpha1.AgentWorkflow{}
		r.Object = r.workflow
	} else {
		r.task = &v1alpha1.AgentTask{}
		r.Object = r.task
	}
	return r, from.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, r.Object, options...)
}

// ownerKey returns the workflow or task that controls an object, if one does.
func ownerKey(object client.Object) (rootKey, bool) {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || !strings.HasPrefix(owner.APIVersion, v1alpha1.GroupVersion.Group+"/") ||
		owner.Kind != v1alpha1.KindWorkflow && owner.Kind != v1alpha1.KindTask {
		return rootKey{}, false
	}
	return rootKey{owner.Kind, object.GetNamespace(), owner.Name}, true
}

// isRoot is false for a task that Belay made, whether or not it still has its owner.
func (r root) isRoot() bool {
	_, owned := ownerKey(r)
	return r.workflow != nil || !owned && !pods.Orphaned(r)
}

func (r root) controls() v1alpha1.Controls {
	if r.workflow != nil {
		return r.workflow.Spec.Controls
	}
	return r.task.Spec.Controls
}

func (r root) progress() v1alpha1.Progress {
	if r.workflow != nil {
		return r.workflow.Status.Progress
	}
	return r.task.Status.Progress
}

func (r root) compile() (*plan.Spec, error) {
	if r.workflow != nil {
		return plan.ForWorkflow(r.workflow.Spec)
	}
	return plan.ForTask(r.task.Spec)
}

// request returns the annotation. One that cannot be read has no action, and so is refused.
func (r root) request() *v1alpha1.Request {
	text := r.GetAnnotations()[v1alpha1.AnnotationRequest]
	if text == "" {
		return nil
	}
	var request v1alpha1.Request
	if json.Unmarshal([]byte(text), &request) != nil || request.ID == "" || len(request.ID) > 128 {
		return &v1alpha1.Request{ID: protocol.Cut(text, 128)}
	}
	request.Task = protocol.Cut(request.Task, 256)
	return &request
}

func (r root) reference() journal.Object {
	return journal.Object{Kind: r.kind, Namespace: r.GetNamespace(), Name: r.GetName(), UID: r.GetUID()}
}

// child returns the metadata of an object that the scope owns. Nothing of the root's own labels or
// annotations is copied, since GitOps tools track by those.
func (r root) child(name string) metav1.ObjectMeta {
	labels := map[string]string{v1alpha1.LabelScope: string(r.GetUID())}
	if r.workflow != nil {
		labels[v1alpha1.LabelWorkflow] = shorten(r.GetName(), 63)
	}
	return metav1.ObjectMeta{Namespace: r.GetNamespace(), Name: name, Labels: labels,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(r, v1alpha1.GroupVersion.WithKind(r.kind))}}
}

// childName returns a name that no other scope has, not even an earlier one of the same name.
func (r root) childName(suffix string) string {
	return childName(r.GetName(), string(r.GetUID()), suffix)
}

func childName(rootName, rootUID, suffix string) string {
	return hashed(rootName, rootUID, 62-len(suffix)) + "-" + suffix
}

// shorten returns the name, or its start and a hash where it is too long.
func shorten(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return hashed(name, "", limit)
}

func hashed(name, salt string, limit int) string {
	hash := fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(name+salt)))
	return strings.TrimRight(protocol.Cut(name, limit-len(hash)), "-.") + hash
}
