package controller

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/speccheck"
	"belay.dev/belay/internal/statelog"
)

// rootKey names a workflow or a lone task.
type rootKey struct {
	Kind      string
	Namespace string
	Name      string
}

// root is the object that a scope belongs to.
type root struct {
	client.Object
	rootKind
}

// rootKind is all in which a workflow and a lone task differ as roots.
type rootKind interface {
	kind() string
	controls() v1alpha1.Controls
	source() statelog.Spec
	// ownTask returns the root itself if it is an AgentTask, and else nil.
	ownTask() *v1alpha1.AgentTask

	// status returns the part of status that both kinds have, and withStatus a copy of the object with another.
	status() rootStatus
	withStatus(rootStatus) client.Object
	// showing returns a copy of the object whose status shows the scope, and how that differs from the present one.
	showing(*pass, shownScope) (client.Object, difference)
}

type rootStatus struct {
	v1alpha1.Progress
	Request *v1alpha1.RequestStatus
}

type workflowRoot struct{ object *v1alpha1.AgentWorkflow }

func (workflowRoot) kind() string                  { return v1alpha1.KindWorkflow }
func (workflowRoot) ownTask() *v1alpha1.AgentTask  { return nil }
func (r workflowRoot) controls() v1alpha1.Controls { return r.object.Spec.Controls }
func (r workflowRoot) source() statelog.Spec       { return plan.WorkflowSource(r.object.Spec) }

func (r workflowRoot) status() rootStatus {
	return rootStatus{r.object.Status.Progress, r.object.Status.Request}
}

func (r workflowRoot) withStatus(status rootStatus) client.Object {
	changed := r.object.DeepCopy()
	changed.Status.Progress, changed.Status.Request = status.Progress, status.Request.DeepCopy()
	return changed
}

type taskRoot struct{ object *v1alpha1.AgentTask }

func (taskRoot) kind() string                   { return v1alpha1.KindTask }
func (r taskRoot) ownTask() *v1alpha1.AgentTask { return r.object }
func (r taskRoot) controls() v1alpha1.Controls  { return r.object.Spec.Controls }
func (r taskRoot) source() statelog.Spec        { return plan.TaskSource(r.object.Spec) }

func (r taskRoot) status() rootStatus {
	return rootStatus{r.object.Status.Progress, r.object.Status.Request}
}

func (r taskRoot) withStatus(status rootStatus) client.Object {
	changed := r.object.DeepCopy()
	changed.Status.Progress, changed.Status.Request = status.Progress, status.Request.DeepCopy()
	return changed
}

// rootOf takes an AgentWorkflow or an AgentTask.
func rootOf(object client.Object) root {
	if task, isTask := object.(*v1alpha1.AgentTask); isTask {
		return root{object, taskRoot{task}}
	}
	workflow, _ := object.(*v1alpha1.AgentWorkflow)
	return root{object, workflowRoot{workflow}}
}

func getRoot(ctx context.Context, from client.Reader, key rootKey, options ...client.GetOption) (root, error) {
	var object client.Object = &v1alpha1.AgentWorkflow{}
	if key.Kind == v1alpha1.KindTask {
		object = &v1alpha1.AgentTask{}
	}
	err := from.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, object, options...)
	return rootOf(object), err
}

// ownerKey returns the workflow or task that controls an object, if one does.
func ownerKey(object client.Object) (rootKey, bool) {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || !strings.HasPrefix(owner.APIVersion, v1alpha1.GroupVersion.Group+"/") {
		return rootKey{}, false
	}
	if owner.Kind != v1alpha1.KindWorkflow && owner.Kind != v1alpha1.KindTask {
		return rootKey{}, false
	}
	return rootKey{owner.Kind, object.GetNamespace(), owner.Name}, true
}

func (r root) key() rootKey { return rootKey{r.kind(), r.GetNamespace(), r.GetName()} }

// isRoot is false for a task that Belay made, whether or not it still has its owner.
func (r root) isRoot() bool {
	_, owned := ownerKey(r)
	return r.ownTask() == nil || !owned && !pods.Orphaned(r)
}

// request returns the annotation. One that cannot be read has no action, and so is refused.
func (r root) request() *v1alpha1.Request { return speccheck.ReadRequest(r.GetAnnotations()) }

// newRequest returns the annotation, unless status has answered it.
func (r root) newRequest() *v1alpha1.Request {
	return speccheck.NewRequest(r.GetAnnotations(), r.status().Request)
}

func (r root) reference() journal.Object {
	return journal.Object{Kind: r.kind(), Namespace: r.GetNamespace(), Name: r.GetName(), UID: r.GetUID()}
}
