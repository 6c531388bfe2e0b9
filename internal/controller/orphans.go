package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// An orphan is an object that Belay made and that has lost its owner. It never runs: its budget, its
// blockers and its approvals were its owner's. Tasks are cancelled, and Pods and Jobs, which Kubernetes
// would run, are deleted. Claims stay, since they hold files. The job reconciler sees to BackgroundJobs.

// orphans lets through the events about orphans.
var orphans = predicate.NewPredicateFuncs(func(object client.Object) bool { return pods.Orphaned(object) })

func setupOrphans(mgr manager.Manager, d Deps) error {
	return errors.Join(
		watchOrphans(mgr, "task", &v1alpha1.AgentTask{}, d.cancelOrphanedTask),
		watchOrphans(mgr, "pod", &corev1.Pod{}, d.deleteOrphanedPod),
		watchOrphans(mgr, "job", &batchv1.Job{}, d.deleteOrphanedJob),
	)
}

// watchOrphans has stop called for each orphan of one kind.
func watchOrphans[T client.Object](
	mgr manager.Manager, name string, kind T, stop func(context.Context, T) error,
) error {
	stopOrphan := func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		object, _ := kind.DeepCopyObject().(T)
		err := mgr.GetClient().Get(ctx, request.NamespacedName, object)
		if err == nil && pods.Orphaned(object) && object.GetDeletionTimestamp() == nil {
			err = stop(ctx, object)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return builder.ControllerManagedBy(mgr).Named("orphaned-"+name).WithOptions(options[reconcile.Request](4)).
		For(kind, builder.WithPredicates(orphans)).
		Complete(reconcile.Func(stopOrphan))
}

// orphanMessage says why an orphan does not run.
func orphanMessage(object client.Object) string {
	madeFor := "a task or a job"
	workflow := object.GetLabels()[v1alpha1.LabelWorkflow]
	if workflow != "" {
		madeFor = "workflow " + workflow
	}
	return fmt.Sprintf("Belay made this for %s, and it never runs by itself; "+
		"a restore or a deletion with --cascade=orphan has taken its owner away", madeFor)
}

// cancelOrphanedTask leaves the result of a task that has one.
func (d Deps) cancelOrphanedTask(ctx context.Context, task *v1alpha1.AgentTask) error {
	// It has runners of its own if it was once taken for a lone task.
	if err := d.deletePodsOf(ctx, task); err != nil {
		return err
	}
	status := &task.Status
	if status.Phase.Ended() {
		return nil
	}
	now := stamp(d.Clock.Now())
	status.Phase, status.Reason, status.Message = v1alpha1.Cancelled, v1alpha1.ReasonOrphaned, orphanMessage(task)
	status.ObservedGeneration, status.CompletionTime = task.Generation, now
	status.Owner, status.BlockedBy, status.Question = "", "", nil
	status.SetConditions(status.Phase, *now)
	return d.Client.Status().Update(ctx, task)
}

func (d Deps) deletePodsOf(ctx context.Context, owner client.Object) error {
	var list corev1.PodList
	err := d.Client.List(ctx, &list, client.InNamespace(owner.GetNamespace()),
		client.MatchingFields{ownerIndex: string(owner.GetUID())}, client.UnsafeDisableDeepCopy)
	for _, pod := range pointers(list.Items) {
		err = errors.Join(err, d.delete(ctx, pod))
	}
	return err
}

func (d Deps) deleteOrphanedPod(ctx context.Context, pod *corev1.Pod) error {
	if pod.Labels[v1alpha1.LabelRole] == "" {
		return nil // It is somebody else's, with a label copied from Belay's.
	}
	return d.deleteOrphan(ctx, "Pod", pod)
}

func (d Deps) deleteOrphanedJob(ctx context.Context, job *batchv1.Job) error {
	if job.Spec.Template.Labels[protocol.LabelJob] == "" {
		return nil // It is somebody else's, with a label copied from Belay's.
	}
	return d.deleteOrphan(ctx, "Job", job)
}

// deleteOrphan leaves an Event that says why the object has gone.
func (d Deps) deleteOrphan(ctx context.Context, kind string, object client.Object) error {
	err := d.Client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())},
		client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err != nil {
		return err
	}
	about := journal.Object{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
	return d.events.create(ctx, journal.Event{
		Object:  about,
		Time:    d.Clock.Now(),
		Reason:  v1alpha1.ReasonOrphaned,
		Message: "deleted: " + orphanMessage(object),
		Warning: true,
	})
}

// apiVersionOf knows the kinds that Belay's Events are about.
func apiVersionOf(kind string) string {
	switch kind {
	case "Pod":
		return corev1.SchemeGroupVersion.String()
	case "Job":
		return batchv1.SchemeGroupVersion.String()
	}
	return v1alpha1.GroupVersion.String()
}

// isOrphanOf reports whether an object is an orphan that was made for a workflow or lone task of this name.
func (r root) isOrphanOf(object client.Object) bool {
	if !pods.Orphaned(object) {
		return false
	}
	labels := object.GetLabels()
	if r.kind() == v1alpha1.KindWorkflow {
		return labels[v1alpha1.LabelWorkflow] == shorten(r.GetName(), labelLength)
	}
	if labels[v1alpha1.LabelWorkflow] != "" {
		return false
	}
	// No label names a lone task, but what is made for one is named after it.
	switch object.(type) {
	case *v1alpha1.AgentTask:
		return object.GetName() == shorten(r.GetName()+"-"+labels[v1alpha1.LabelTask], nameLength)
	case *v1alpha1.BackgroundJob:
		return strings.HasPrefix(object.GetName(), r.GetName()+"-bg-")
	default:
		_, number, _ := strings.CutLast(object.GetName(), claimSuffix)
		return object.GetName() == childName(r.GetName(), labels[v1alpha1.LabelScope], claimSuffix+number)
	}
}
