package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/misread"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=list;watch;create;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=get

const (
	// jobStartLimit bounds the wait for a job's Pod.
	jobStartLimit = 10 * time.Minute
	// jobStopLimit is how long a Pod has to report after it was told to stop. Its node may be gone.
	jobStopLimit = protocol.PodGrace
	// jobLogTime is how long the Pod of an ended job is kept for its log.
	jobLogTime = time.Hour
)

func (p *jobPass) batchKey() client.ObjectKey {
	return client.ObjectKey{Namespace: p.object.Namespace, Name: shorten(p.object.Name, 63)}
}

// observe finds the Job and its Pod: the one that claimed the job, if one has.
func (p *jobPass) observe(ctx context.Context) error {
	batch := &batchv1.Job{}
	if err := p.Client.Get(ctx, p.batchKey(), batch); client.IgnoreNotFound(err) != nil {
		return err
	}
	if metav1.IsControlledBy(batch, p.object) {
		p.batch = batch
	}
	var list corev1.PodList
	if err := p.Client.List(ctx, &list, client.InNamespace(p.object.Namespace), client.MatchingFields{jobIndex: string(p.object.UID)}); err != nil {
		return err
	}
	for _, pod := range pointers(list.Items) {
		if pod.UID == p.job.Pod || p.job.Pod == "" && p.batch != nil && metav1.IsControlledBy(pod, p.batch) {
			p.pod = pod
		}
	}
	if p.pod != nil || p.job.Phase != v1alpha1.Running {
		return nil
	}
	// Only the API server is believed that the Pod is gone.
	pod := &corev1.Pod{}
	err := p.Live.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: p.job.PodName}, pod)
	if pod.UID == p.job.Pod {
		p.pod = pod
	}
	return client.IgnoreNotFound(err)
}

// decide takes a job that has not ended as far as it can go.
func (p *jobPass) decide(ctx context.Context) error {
	was := p.job
	if was.Phase.Ended() {
		return nil
	}
	standing, err := p.halted(ctx)
	if err == nil && standing.Phase == "" && was.Phase == v1alpha1.Pending {
		standing, err = p.start(ctx)
	}
	if err != nil {
		return err
	}
	dead := was.Phase == v1alpha1.Running && (p.pod == nil || pods.Exited(p.pod) || !was.Stopping.IsZero() && !p.now.Before(p.givenUp()))
	if standing.Phase.Ended() && was.Stopping.IsZero() || standing.Phase == v1alpha1.Pending && standing != was.Verdict || dead && !was.Dead {
		p.job, err = p.Journal.UpdateJob(ctx, was.JobKey, func(job *journal.Job) {
			switch {
			case job.Phase != was.Phase: // the Pod has claimed it meanwhile, which brings another pass
			case standing.Phase.Ended():
				job.Halt(standing, p.now)
				job.Dead = job.Dead || dead
			case standing.Phase == v1alpha1.Pending:
				job.Verdict = standing
			}
		})
	}
	switch {
	case p.job.Phase.Ended():
	case !p.job.Stopping.IsZero():
		p.wakeIn(p.givenUp().Sub(p.now))
	case p.job.Phase == v1alpha1.Pending:
		p.wakeIn(min(patience, p.job.Deadline().Sub(p.now)))
	default:
		p.wakeIn(min(jobProgress, p.job.Deadline().Sub(p.now)))
	}
	return err
}

// overdue reports whether the job is being stopped for its timeout. Its Pod sees to that by itself, and is left
// alone meanwhile: it may hold a result from before the timeout, which an outage has kept it from reporting.
func (p *jobPass) overdue() bool { return p.job.Stop == p.job.TimedOut() }

// givenUp returns when a job that is being stopped counts as dead without its Pod's word.
func (p *jobPass) givenUp() time.Time {
	if p.overdue() {
		return p.job.Stopping.Add(leaseTime)
	}
	return p.job.Stopping.Add(jobStopLimit)
}

// halted returns why the job is to end other than by its command's exit, if it is.
func (p *jobPass) halted(ctx context.Context) (journal.Verdict, error) {
	job := p.job
	if !job.Stopping.IsZero() {
		return job.Stop, nil
	}
	if p.object.Spec.Cancel {
		return cancelled("Cancelled", "spec.cancel is set"), nil
	}
	if pods.Orphaned(p.object) && job.Owner.UID != "" {
		return cancelled(v1alpha1.ReasonOrphaned, orphanMessage(p.object)), nil
	}
	if why, err := p.abandoned(ctx); why != "" || err != nil {
		return cancelled("TaskEnded", why), err
	}
	if p.pod != nil {
		if reason, message, ended := pods.Ended(p.pod); ended {
			return failed(reason, cmp.Or(message, "Pod "+p.pod.Name+" exited and reported nothing")), nil
		}
	}
	switch limit := min(job.Timeout, jobStartLimit); {
	case job.Phase == v1alpha1.Running && p.pod == nil:
		return failed(pods.ReasonDeleted, "Pod "+job.PodName+" was deleted"), nil
	case job.Phase == v1alpha1.Running && !p.now.Before(job.Deadline()):
		return job.TimedOut(), nil
	case job.Phase == v1alpha1.Pending && p.now.Sub(job.Created) >= limit:
		reason := cmp.Or(job.Reason, pods.ReasonStarting)
		if reason == pods.ReasonStarting {
			reason = "StartTimeout"
		}
		return failed(reason, fmt.Sprintf("the command did not start within %s: %s", limit, cmp.Or(job.Message, "it had no Pod"))), nil
	case job.Phase == v1alpha1.Pending && p.pod == nil && p.batch != nil && p.batch.Status.Failed > 0:
		return failed(pods.ReasonDeleted, "the job's Pod was deleted before the command started"), nil
	}
	return journal.Verdict{}, nil
}

// abandoned says why the agent that started the job has no more use for it, if so.
func (p *jobPass) abandoned(ctx context.Context) (why string, err error) {
	owner := p.job.Owner
	if owner.UID == "" {
		return "", nil
	}
	var task v1alpha1.AgentTask
	if err := p.Client.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}, &task, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	switch status := task.Status; {
	case task.UID != owner.UID:
		why = "was deleted"
	case pods.Orphaned(&task):
		return fmt.Sprintf("AgentTask %s has lost its owner", owner.Name), nil
	case status.Phase.Ended(), status.Phase == v1alpha1.Suspended:
		why = "is " + string(status.Phase)
	case status.RunID != p.job.Run, status.Phase == v1alpha1.Pending: // as it is before a retry
		why = "has gone on to another attempt"
	default:
		return "", nil
	}
	// Status follows the journal, so it may not show yet that the run has been given a runner.
	if leased, err := p.Journal.Leased(ctx, p.job.Scope, p.job.Run); leased || err != nil {
		p.wakeIn(time.Second)
		return "", err
	}
	return fmt.Sprintf("AgentTask %s %s", owner.Name, why), nil
}

// start creates the Job, and returns why the command waits or never can start.
func (p *jobPass) start(ctx context.Context) (journal.Verdict, error) {
	switch {
	case p.batch == nil:
		return p.createBatch(ctx)
	case p.pod != nil:
		return p.podStanding(), nil
	case p.now.Sub(p.batch.CreationTimestamp.Time) < patience:
		return p.job.Verdict, nil
	}
	// Admission judges the Pod and not the Job, whose status says nothing of a refusal. So ask it.
	pod := &corev1.Pod{ObjectMeta: p.batch.Spec.Template.ObjectMeta, Spec: p.batch.Spec.Template.Spec}
	pod.Namespace, pod.Name = p.batch.Namespace, p.batch.Name+"-pod"
	return refused(p.Client.Create(ctx, pod, client.DryRunAll))
}

func (p *jobPass) podStanding() journal.Verdict {
	reason, message := pods.Waiting(p.pod)
	switch age := p.now.Sub(p.pod.CreationTimestamp.Time); {
	case reason == "InvalidImageName":
		return failed(reason, message)
	case reason == "" && age > leaseTime:
		return waiting("GatewayUnreachable", fmt.Sprintf("Pod %s runs but has not reached %s; see its log, and any NetworkPolicy", p.pod.Name, p.Pods.GatewayURL))
	case reason == "", reason == pods.ReasonStarting && age < patience:
		return waiting("", "")
	}
	return waiting(reason, message)
}

func waiting(reason, message string) journal.Verdict {
	return journal.Verdict{Phase: v1alpha1.Pending, Reason: reason, Message: message}
}

// refused turns the answer to a create into a wait, where time may help, or into a failure.
func refused(err error) (journal.Verdict, error) {
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return waiting("", ""), nil
	case !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err):
		return journal.Verdict{}, err
	case pods.DeniedForNow(err), slices.ContainsFunc([]string{"exceeded quota", "status unknown for quota", "error looking up service account"},
		func(text string) bool { return strings.Contains(err.Error(), text) }):
		return waiting("PodRefused", err.Error()), nil
	}
	return failed("PodRefused", err.Error()), nil
}

func (p *jobPass) createBatch(ctx context.Context) (journal.Verdict, error) {
	spec := p.object.Spec
	options := pods.Options{Settings: spec.PodSettings, Claim: spec.WorkspaceClaimName}
	var claim corev1.PersistentVolumeClaim
	var err error
	if options.SecretVars, err = p.secretVars(ctx, p.object.Namespace, spec.PodSettings); err == nil && options.Claim != "" {
		err = p.Live.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: options.Claim}, &claim)
	}
	if apierrors.IsNotFound(err) {
		return waiting("NotFound", err.Error()), nil
	}
	if err != nil {
		return journal.Verdict{}, err
	}
	options.Existing, options.OneNode = claim.Labels[v1alpha1.LabelScope] == "", !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
	faults, err := misread.Fetch(ctx, p.Live, p.object)
	if err != nil {
		return journal.Verdict{}, err
	}
	template, invalid := p.Pods.Job(options)
	if invalid = cmp.Or(faults.Err(), invalid, protocol.CheckCommand(p.job.Command)); invalid != nil {
		return failed("InvalidSpec", invalid.Error()), nil
	}
	labels := pods.Inherit(p.object.Labels, p.job.Scope)
	maps.Copy(template.Labels, labels)
	template.Labels[protocol.LabelJob], template.Annotations[annotationJob] = string(p.object.UID), p.object.Name
	err = p.Client.Create(ctx, &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.object.Namespace, Name: p.batchKey().Name, Labels: labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(p.object, v1alpha1.GroupVersion.WithKind(v1alpha1.KindJob))}},
		Spec: batchv1.JobSpec{Template: template, BackoffLimit: new(int32(0)), PodReplacementPolicy: new(batchv1.Failed),
			// The Pod holds the command to its timeout. The margin lets a result wait out a manager's outage.
			ActiveDeadlineSeconds: new(int64((p.job.Timeout + time.Hour).Seconds()))},
	})
	if apierrors.IsAlreadyExists(err) && p.now.Sub(p.job.Created) >= patience {
		return waiting("NameTaken", fmt.Sprintf("another Job is named %s; delete it, or give this BackgroundJob another name", p.batchKey().Name)), nil
	}
	return refused(err)
}

// cleanUp deletes the Job: at once to stop the command, and otherwise when its log is of no more use.
// A Pod that is kept would also keep the workspace's volume from expiring.
func (p *jobPass) cleanUp(ctx context.Context) error {
	job := p.job
	if !job.Phase.Ended() && (job.Stopping.IsZero() || p.overdue()) {
		return nil
	}
	if job.Phase.Ended() && job.Phase != v1alpha1.Cancelled && p.pod != nil && (job.ExitCode != nil || pods.Exited(p.pod)) {
		keep := jobLogTime
		if phase := p.pod.Status.Phase; phase != corev1.PodSucceeded && phase != corev1.PodFailed {
			keep = time.Minute // a sidecar may keep the Pod running
		}
		why, err := p.abandoned(ctx)
		if left := job.Ended.Add(keep).Sub(p.now); err != nil || why == "" && left > 0 {
			p.wakeIn(left)
			return err
		}
	}
	if p.batch == nil || p.batch.DeletionTimestamp != nil {
		return nil
	}
	err := p.Client.Delete(ctx, p.batch, client.Preconditions{UID: &p.batch.UID}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	return client.IgnoreNotFound(err)
}
