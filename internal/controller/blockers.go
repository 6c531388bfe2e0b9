package controller

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// blockerReader is the part that reads the AgentTasks of other scopes that a lone task is blocked by.
type blockerReader struct {
	// offers are how the tasks that Belay made for other scopes stood, by the UIDs of their AgentTasks.
	offers map[types.UID]offer
}

// offer is how a task stood at one version of its scope.
type offer struct {
	plan.External
	version int64
}

func (r *blockerReader) observe(ctx context.Context, p *pass, _ *plan.State, world *plan.World) (err error) {
	own := p.root.ownTask()
	if own == nil || len(own.Spec.BlockedBy) == 0 {
		return nil
	}
	// get returns an empty object for one that does not exist.
	get := func(name string) *v1alpha1.AgentTask {
		task := &v1alpha1.AgentTask{}
		failure := p.Client.Get(ctx, p.key(name), task, client.UnsafeDisableDeepCopy)
		err = errors.Join(err, client.IgnoreNotFound(failure))
		return task
	}
	reject(world, plan.CheckCycle(own.Name, func(name string) []string {
		task := get(name)
		// What has a result holds nobody up, so a long finished chain is not walked again.
		hasResult := task.Status.Phase == v1alpha1.Completed && task.Status.ObservedGeneration == task.Generation
		if hasResult && name != own.Name {
			return nil
		}
		return task.Spec.BlockedBy
	}))

	world.External = map[string]plan.External{}
	for _, name := range own.Spec.BlockedBy {
		if task := get(name); task.UID != "" {
			external, failure := r.read(ctx, p, task)
			world.External[name] = external
			err = errors.Join(err, failure)
		}
	}
	return err
}

// read returns how a blocker stands. One that Belay made may be an early round of its task, and its workflow may
// have more to say. So its scope's journal is asked, which has all of that at one moment.
func (r *blockerReader) read(ctx context.Context, p *pass, task *v1alpha1.AgentTask) (plan.External, error) {
	if _, owned := ownerKey(task); !owned {
		return externalFromStatus(task), nil
	}
	external, err := r.readJournal(ctx, p, task)
	if errors.Is(err, journal.ErrNotFound) {
		return externalFromStatus(task), nil
	}
	return external, err
}

func (r *blockerReader) readJournal(ctx context.Context, p *pass, task *v1alpha1.AgentTask) (plan.External, error) {
	owner := metav1.GetControllerOfNoCopy(task)
	scope, err := p.Journal.Scope(ctx, string(owner.UID))
	if err != nil {
		return plan.External{}, journalError{err}
	}
	known := r.offers[task.UID]
	if known.version == scope.Version {
		return known.External, nil
	}

	id := roundOf(task).ID
	latest, err := p.blockerStates.offer(ctx, p.Journal, scope.ID, id)
	if err != nil {
		return plan.External{}, err
	}
	latest.Identity = scope.ID + "/" + id
	latest.Result.Task = task.Name
	if r.offers == nil {
		r.offers = map[types.UID]offer{}
	}
	r.offers[task.UID] = latest
	return latest.External, nil
}

func externalFromStatus(task *v1alpha1.AgentTask) plan.External {
	external, status := plan.External{Identity: string(task.UID)}, task.Status
	if status.ObservedGeneration != task.Generation {
		return external
	}
	external.Round, external.Over = status.Round, status.Phase.Ended()
	external.Result = protocol.Result{Task: task.Name, Subject: task.Spec.Subject, RunID: status.RunID,
		Event: string(status.Phase), Output: status.Output}
	switch {
	case status.Superseded:
		external.Result.Event = v1alpha1.ReasonSuperseded
	case status.Phase == v1alpha1.Completed:
		external.Result.Event = cmp.Or(status.Outcome, v1alpha1.EventDone)
		external.Passed = plan.Passes(task.Spec.Work, status.Outcome)
	}
	return external
}

// dependentsOfTask returns the lone tasks that are blocked by an AgentTask, or by another round of its task.
func (r *scopeReconciler) dependentsOfTask(ctx context.Context, task client.Object) []rootKey {
	owner := metav1.GetControllerOfNoCopy(task)
	if round := roundOf(task); owner != nil && round.Number > 1 {
		sameTask := client.MatchingLabels{v1alpha1.LabelTask: round.ID}
		return r.dependentsOfOwned(ctx, task.GetNamespace(), owner.UID, sameTask)
	}
	return r.blockedBy(ctx, task)
}

// dependentsOfWorkflow returns the lone tasks that are blocked by any of a workflow's tasks.
func (r *scopeReconciler) dependentsOfWorkflow(ctx context.Context, workflow client.Object) []rootKey {
	return r.dependentsOfOwned(ctx, workflow.GetNamespace(), workflow.GetUID(), nil)
}

func (r *scopeReconciler) dependentsOfOwned(
	ctx context.Context, namespace string, owner types.UID, labels client.MatchingLabels,
) (keys []rootKey) {
	for _, task := range r.indexedTasks(ctx, namespace, client.MatchingFields{ownerIndex: string(owner)}, labels) {
		keys = append(keys, r.blockedBy(ctx, task)...)
	}
	return keys
}

func (r *scopeReconciler) blockedBy(ctx context.Context, blocker client.Object) (keys []rootKey) {
	index := client.MatchingFields{blockerIndex: blocker.GetName()}
	for _, task := range r.indexedTasks(ctx, blocker.GetNamespace(), index, nil) {
		keys = append(keys, rootKey{v1alpha1.KindTask, task.Namespace, task.Name})
	}
	return keys
}

func (r *scopeReconciler) indexedTasks(
	ctx context.Context, namespace string, index client.MatchingFields, labels client.MatchingLabels,
) []*v1alpha1.AgentTask {
	var list v1alpha1.AgentTaskList
	// The index is registered, so this cannot fail.
	_ = r.Client.List(ctx, &list, client.InNamespace(namespace), index, labels, client.UnsafeDisableDeepCopy)
	return pointers(list.Items)
}
