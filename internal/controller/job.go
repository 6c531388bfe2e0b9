package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups=belay.dev,resources=backgroundjobs,verbs=get;list;watch
// +kubebuilder:rbac:groups=belay.dev,resources=backgroundjobs/status;backgroundjobs/finalizers,verbs=update

const (
	jobIndex = "job"
	// annotationJob is, on a job's Pod, the name of its BackgroundJob, which may be too long for a label.
	annotationJob = "belay.dev/job"
	// jobStatusOutput is how much output status shows, and jobProgress how often that is renewed.
	jobStatusOutput = 2 << 10
	jobProgress     = 10 * time.Second
)

// jobReconciler runs BackgroundJobs. A job's Pod tells the journal of its start and its exit, through
// the gateway. The reconciler adds every other way to end, and shows the result.
type jobReconciler struct {
	Deps
	readers *readerAccounts
	// seen has the UID of each lone job whose object this manager has seen.
	seen *sync.Map
}

func setupJobs(ctx context.Context, mgr manager.Manager, d Deps) error {
	r := jobReconciler{d, &readerAccounts{}, &sync.Map{}}
	return errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, jobIndex, func(pod client.Object) []string {
			return []string{pod.GetLabels()[protocol.LabelJob]}
		}),
		builder.ControllerManagedBy(mgr).WithOptions(options[reconcile.Request](8)).
			For(&v1alpha1.BackgroundJob{}, edited).
			Watches(&v1alpha1.BackgroundJob{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(orphans)).
			Owns(&batchv1.Job{}).
			Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(jobOfPod)).
			Watches(&v1alpha1.AgentTask{}, handler.EnqueueRequestsFromMapFunc(r.jobsOfTask)).
			WatchesRawSource(source.Func(r.watchJournal)).
			Complete(r))
}

func jobOfPod(_ context.Context, pod client.Object) []reconcile.Request {
	if name := pod.GetAnnotations()[annotationJob]; name != "" {
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: pod.GetNamespace(), Name: name}}}
	}
	return nil
}

func (r jobReconciler) jobsOfTask(ctx context.Context, task client.Object) (requests []reconcile.Request) {
	var list v1alpha1.BackgroundJobList
	_ = r.Client.List(ctx, &list, client.InNamespace(task.GetNamespace()), // the index is registered, so this cannot fail
		client.MatchingFields{ownerIndex: string(task.GetUID())}, client.UnsafeDisableDeepCopy)
	for _, job := range pointers(list.Items) {
		// An ended job has only its Pod to give up, and keeps that while its task goes on.
		if owner, _ := task.(*v1alpha1.AgentTask); !job.Status.Phase.Ended() || owner.Status.Phase != v1alpha1.Running {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(job)})
		}
	}
	return requests
}

func (r jobReconciler) watchJournal(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := r.Journal.WatchJobs(ctx, 10*time.Minute, func(name types.NamespacedName) {
			if r.serves(name.Namespace) {
				queue.Add(reconcile.Request{NamespacedName: name})
			}
		})
		if err != nil && ctx.Err() == nil {
			logf.FromContext(ctx).Error(err, "Watching the journal's jobs")
		}
	}, time.Second)
	return nil
}

// jobPass is one reconciliation of a job.
type jobPass struct {
	jobReconciler
	now    time.Time
	object *v1alpha1.BackgroundJob
	job    journal.Job
	// batch is the Job and pod its Pod. Either may be nil.
	batch *batchv1.Job
	pod   *corev1.Pod
	// again is how soon the next pass is due.
	again time.Duration
}

func (p *jobPass) wakeIn(d time.Duration) {
	if d = max(d, time.Millisecond); p.again == 0 || d < p.again {
		p.again = d
	}
}

func (r jobReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if !r.Leading() {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	p := &jobPass{jobReconciler: r, now: r.Clock.Now(), object: &v1alpha1.BackgroundJob{}}
	if err := r.Client.Get(ctx, request.NamespacedName, p.object); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if p.object.DeletionTimestamp != nil {
		p.object = &v1alpha1.BackgroundJob{}
	}
	err := p.load(ctx, request.NamespacedName)
	if p.job.Phase != "" && p.job.Owner.UID == "" {
		r.seen.Store(p.object.UID, true)
	}
	for _, step := range []func(context.Context) error{p.observe, p.decide, p.show, p.cleanUp} {
		if err == nil && p.object.UID != "" {
			err = step(ctx)
		}
	}
	switch {
	case apierrors.IsConflict(err), errors.Is(err, journal.ErrStale):
		p.wakeIn(10 * time.Millisecond)
	case errors.Is(err, journal.ErrNotFound), apierrors.IsNotFound(err):
		p.wakeIn(time.Second) // it is being deleted
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.again}, nil
}

// load finds the object's job in the journal, and ends the jobs of earlier objects of its name.
func (p *jobPass) load(ctx context.Context, name types.NamespacedName) error {
	jobs, err := p.Journal.JobsNamed(ctx, name)
	owner := cmp.Or(metav1.GetControllerOf(p.object), &metav1.OwnerReference{})
	for _, job := range jobs {
		switch uid := job.Object.UID; {
		case uid != "" && uid == p.object.UID:
			p.job = job
		case uid == "" && job.Owner.UID == owner.UID:
			var bindErr error
			p.job, bindErr = p.Journal.BindJob(ctx, job.JobKey, p.object.UID)
			err = errors.Join(err, bindErr)
		default:
			err = errors.Join(err, p.forget(ctx, job))
		}
	}
	if err != nil || p.object.UID == "" || p.job.Phase != "" {
		return err
	}
	p.readers.ensure(ctx, p.Client, name.Namespace, p.now)
	p.job, err = p.Journal.AddLoneJob(ctx, p.newJob(ctx))
	return err
}

// newJob runs nothing that may have run before: a job that has a status, or that an agent started.
func (p *jobPass) newJob(ctx context.Context) journal.Job {
	spec, status := p.object.Spec, p.object.Status
	job := journal.Job{
		Object:  journal.Object{Kind: v1alpha1.KindJob, Namespace: p.object.Namespace, Name: p.object.Name, UID: p.object.UID},
		Command: spec.Command, Timeout: spec.Timeout.Or(journal.DefaultJobTimeout), Created: p.now,
	}
	if status.StartTime != nil {
		job.Started = status.StartTime.Time
	}
	_, ofAgent := ownerKey(p.object)
	switch job.Announced = status.Phase; {
	case status.Phase.Ended():
		job.Verdict = journal.Verdict{Phase: status.Phase, Reason: status.Reason, Message: status.Message}
		job.ExitCode, job.Output, job.Ended = status.ExitCode, status.Output, cmp.Or(status.CompletionTime, &metav1.Time{Time: p.now}).Time
	case pods.Orphaned(p.object) || ofAgent && p.taskOrphaned(ctx):
		job.Verdict, job.Ended = cancelled(v1alpha1.ReasonOrphaned, orphanMessage(p.object)), p.now
	case signOfCopy(p.object) != "":
		job.Verdict, job.Ended = failed(v1alpha1.ReasonRestored, "not run, since it may have run before: "+signOfCopy(p.object)+"; to run it, delete it and apply it again"), p.now
	case status.ObservedGeneration > 0 || ofAgent:
		job.Verdict, job.Ended = failed("JournalLost", "the journal does not know this job, which may have run; to run it again, create another"), p.now
	}
	return job
}

// forget ends a job that has no object.
func (p *jobPass) forget(ctx context.Context, job journal.Job) (err error) {
	// Only a deletion that this manager has seen takes the journal along. Any other is left to the sweep.
	if _, seen := p.seen.Load(job.Object.UID); seen {
		if err := p.Journal.Delete(ctx, job.Scope); err != nil {
			return err
		}
		p.seen.Delete(job.Object.UID)
		return nil
	}
	verdict := cancelled("Deleted", "BackgroundJob "+job.Object.Name+" was deleted")
	if job.Object.UID == "" && !job.Phase.Ended() {
		// Its runner keeps asking for it to be created, also through an outage of the API server.
		if wait := job.Created.Add(jobStartLimit).Sub(p.now); wait > 0 {
			p.wakeIn(wait)
			return nil
		}
		verdict = failed("StartTimeout", fmt.Sprintf("the command did not start: BackgroundJob %s could not be created within %s", job.Object.Name, jobStartLimit))
	}
	if !job.Phase.Ended() {
		job, err = p.Journal.UpdateJob(ctx, job.JobKey, func(job *journal.Job) {
			job.Halt(verdict, p.now)
			job.Dead = true // the garbage collector takes its Pod
		})
	}
	if err == nil && job.Seen != job.Changes {
		err = p.Journal.JobShown(ctx, job, nil)
	}
	return err
}

// show writes status, and then the Events that it has not had.
func (p *jobPass) show(ctx context.Context) error {
	job, was := p.job, p.object.Status
	status := v1alpha1.BackgroundJobStatus{ExitCode: job.ExitCode, Output: protocol.Tail(job.Output, jobStatusOutput)}
	status.Progress = v1alpha1.Progress{Phase: job.Phase, StartTime: stamp(job.Started), CompletionTime: stamp(job.Ended), Observed: v1alpha1.Observed{
		ObservedGeneration: p.object.Generation, Reason: job.Reason, Message: plan.OneLine(job.Message, 1024), Conditions: slices.Clone(was.Conditions)}}
	status.SetConditions(job.Phase, *stamp(p.now))
	if !equality.Semantic.DeepEqual(status, was) {
		p.object.Status = status
		if err := p.Client.Status().Update(ctx, p.object); err != nil {
			return err
		}
	}
	if job.Seen != job.Changes {
		if err := p.Journal.JobShown(ctx, job, p.newEvents()); err != nil {
			return err
		}
	}
	p.events.publish(string(p.object.UID), p.now)
	return nil
}

func (p *jobPass) newEvents() (events []journal.Event) {
	job := p.job
	add := func(phase v1alpha1.Phase, message string) {
		events = append(events, journal.Event{Object: job.Object, Time: p.now, Reason: string(phase), Message: message, Warning: phase == v1alpha1.Failed})
	}
	if !job.Started.IsZero() && job.Announced == v1alpha1.Pending {
		add(v1alpha1.Running, "the command has started")
	}
	if job.Phase.Ended() && job.Announced != job.Phase {
		add(job.Phase, cmp.Or(job.Message, "the command exited with code 0"))
	}
	return events
}

func failed(reason, message string) journal.Verdict {
	return journal.Verdict{Phase: v1alpha1.Failed, Reason: reason, Message: message}
}

func cancelled(reason, message string) journal.Verdict {
	return journal.Verdict{Phase: v1alpha1.Cancelled, Reason: reason, Message: message}
}

func (p *jobPass) taskOrphaned(ctx context.Context) bool {
	key, _ := ownerKey(p.object)
	task, err := getRoot(ctx, p.Client, key, client.UnsafeDisableDeepCopy)
	return err == nil && pods.Orphaned(task)
}
