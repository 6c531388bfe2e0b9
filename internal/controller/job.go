package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups=belay.dev,resources=backgroundjobs,verbs=get;list;watch
// +kubebuilder:rbac:groups=belay.dev,resources=backgroundjobs/status;backgroundjobs/finalizers,verbs=update

const (
	// jobIndex finds a job's Pods by the UID of its BackgroundJob.
	jobIndex = "job"
	// annotationJob is, on a job's Pod, the name of its BackgroundJob, which may be too long for a label.
	annotationJob = "belay.dev/job"
)

// jobReconciler runs BackgroundJobs by the rules of package jobplan. A job's Pod tells the journal of its
// start and its exit, through the gateway. The reconciler adds what the cluster shows, and writes status.
type jobReconciler struct {
	Deps
	readers *readerAccounts
	// loneJobs has the UID of each lone job whose object this manager has seen.
	loneJobs *sync.Map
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
	name := pod.GetAnnotations()[annotationJob]
	if name == "" {
		return nil
	}
	return []reconcile.Request{{Namespace: pod.GetNamespace(), Name: name}}
}

func (r jobReconciler) jobsOfTask(ctx context.Context, object client.Object) (requests []reconcile.Request) {
	task, _ := object.(*v1alpha1.AgentTask)
	var list v1alpha1.BackgroundJobList
	// The index is registered, so this cannot fail.
	_ = r.Client.List(ctx, &list, client.InNamespace(task.Namespace),
		client.MatchingFields{ownerIndex: string(task.UID)}, client.UnsafeDisableDeepCopy)
	for _, job := range pointers(list.Items) {
		// An ended job has only its Pod to give up, and keeps that while its task goes on.
		if !job.Status.Phase.Ended() || task.Status.Phase != v1alpha1.Running {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(job)})
		}
	}
	return requests
}

func (r jobReconciler) watchJournal(
	ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request],
) error {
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
	now time.Time
	// object is nil if there is no BackgroundJob of the name.
	object *v1alpha1.BackgroundJob
	job    journal.Job
	// batch is the Job that runs it, or nil.
	batch *batchv1.Job
	seen  jobplan.Observation
	// wake is when the next pass is due.
	wake time.Time
}

func (r jobReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if !r.Leading() {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	p := &jobPass{jobReconciler: r, now: r.Clock.Now()}
	err := p.run(ctx, request.NamespacedName)
	switch {
	case apierrors.IsConflict(err), errors.Is(err, journal.ErrStale):
		p.wakeAt(p.now.Add(10 * time.Millisecond))
	case errors.Is(err, journal.ErrNotFound), apierrors.IsNotFound(err):
		p.wakeAt(p.now.Add(time.Second)) // It is being deleted.
	case err != nil:
		return reconcile.Result{}, err
	}
	if p.wake.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(p.wake.Sub(p.now), time.Millisecond)}, nil
}

func (p *jobPass) run(ctx context.Context, name types.NamespacedName) error {
	if err := p.load(ctx, name); err != nil || p.object == nil {
		return err
	}
	for _, part := range []func(context.Context) error{p.observe, p.launch, p.decide, p.show, p.cleanUp} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *jobPass) decide(ctx context.Context) (err error) {
	p.job, err = p.step(ctx, p.job, p.seen)
	p.wakeAt(jobplan.NextLook(p.job.State, p.now))
	return err
}

// step gives a job an input. Most inputs change nothing, and then cost the journal no write.
func (p *jobPass) step(ctx context.Context, job journal.Job, input jobplan.Input) (journal.Job, error) {
	result, err := jobplan.Step(job.State, input, p.now)
	if err != nil || result.State == job.State {
		return job, err
	}
	return p.Journal.StepJob(ctx, job.JobKey, input, p.now)
}

func (p *jobPass) wakeAt(at time.Time) {
	if !at.IsZero() && (p.wake.IsZero() || at.Before(p.wake)) {
		p.wake = at
	}
}
