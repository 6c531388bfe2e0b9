package controller

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/pods"
)

// load reads the BackgroundJob of a name and its job in the journal. It ends the jobs of earlier objects of that name.
func (p *jobPass) load(ctx context.Context, name types.NamespacedName) error {
	object := &v1alpha1.BackgroundJob{}
	err := p.Client.Get(ctx, name, object)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil && object.DeletionTimestamp == nil {
		p.object = object
	}

	jobs, err := p.Journal.JobsNamed(ctx, name)
	for _, job := range jobs {
		err = errors.Join(err, p.match(ctx, job))
	}
	if err != nil || p.object == nil {
		return err
	}
	if p.job.Phase == "" {
		p.readers.ensure(ctx, p.Client, name.Namespace, p.now)
		if err := p.addLoneJob(ctx); err != nil {
			return err
		}
	}
	if p.job.Owner.UID == "" {
		p.loneJobs.Store(p.object.UID, true)
	}
	return nil
}

// match takes a job of the object's name as the pass's own, if it is the object's.
func (p *jobPass) match(ctx context.Context, job journal.Job) (err error) {
	switch {
	case p.object == nil:
	case job.Object.UID == p.object.UID:
		p.job = job
		return nil
	case job.Object.UID == "" && metav1.IsControlledBy(p.object, &metav1.ObjectMeta{UID: job.Owner.UID}):
		p.job, err = p.Journal.BindJob(ctx, job.JobKey, p.object.UID)
		return err
	}
	return p.endWithoutObject(ctx, job)
}

func (p *jobPass) addLoneJob(ctx context.Context) (err error) {
	object := p.object
	task, ofAgent := ownerKey(object)
	found := jobplan.Find{Timeout: object.Spec.Timeout.Or(jobplan.DefaultTimeout),
		Status: object.Status, OfAgent: ofAgent}
	if pods.Orphaned(object) || ofAgent && p.isOrphanedTask(ctx, task.Name) {
		found.Orphaned = orphanMessage(object)
	}
	sign := signOfCopy(object)
	if sign != "" {
		found.Restored = "not run, since it may have run before: " + sign + "; to run it, delete it and apply it again"
	}
	reference := journal.Object{Kind: v1alpha1.KindJob, Namespace: object.Namespace, Name: object.Name, UID: object.UID}
	p.job, err = p.Journal.AddLoneJob(ctx, reference, object.Spec.Command, found, p.now)
	return err
}

func (p *jobPass) isOrphanedTask(ctx context.Context, name string) bool {
	var task v1alpha1.AgentTask
	err := p.Client.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: name}, &task)
	return err == nil && pods.Orphaned(&task)
}

// endWithoutObject sees to a job whose BackgroundJob has gone, or has not come yet.
func (p *jobPass) endWithoutObject(ctx context.Context, job journal.Job) error {
	// Only a deletion that this manager has seen takes a lone job's journal along. Any other is left to the sweep.
	if _, ok := p.loneJobs.Load(job.Object.UID); ok {
		if err := p.Journal.Delete(ctx, job.Scope); err != nil {
			return err
		}
		p.loneJobs.Delete(job.Object.UID)
		return nil
	}

	var input jobplan.Input = jobplan.ObjectDeleted{Name: job.Object.Name}
	if job.Object.UID == "" {
		input = jobplan.ObjectAwaited{Name: job.Object.Name}
	}
	job, err := p.step(ctx, job, input)
	switch {
	case err != nil:
		return err
	case !job.Phase.Ended():
		p.wakeAt(jobplan.ObjectDue(job.State))
	case job.Seen != job.Changes:
		return p.Journal.JobShown(ctx, job, nil)
	}
	return nil
}
