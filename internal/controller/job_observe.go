package controller

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/pods"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get

// observe gathers what the cluster shows of the job.
func (p *jobPass) observe(ctx context.Context) error {
	p.seen = jobplan.Observation{Phase: p.job.Phase, Cancel: p.object.Spec.Cancel}
	batch := &batchv1.Job{}
	if err := p.Client.Get(ctx, p.batchKey(), batch); client.IgnoreNotFound(err) != nil {
		return err
	}
	if metav1.IsControlledBy(batch, p.object) {
		p.batch = batch
		p.seen.HadPod = batch.Status.Failed > 0
	}
	pod, err := p.findPod(ctx)
	if err != nil {
		return err
	}
	if pod != nil {
		p.seen.Pod = p.describePod(pod)
	}
	if p.job.Owner.UID == "" {
		return nil
	}
	if pods.Orphaned(p.object) {
		p.seen.Orphaned = orphanMessage(p.object)
	}
	return p.observeTask(ctx)
}

// findPod returns the Pod that has started the job, or until one has, that of its Job. It may be nil.
func (p *jobPass) findPod(ctx context.Context) (*corev1.Pod, error) {
	var list corev1.PodList
	err := p.Client.List(ctx, &list, client.InNamespace(p.object.Namespace),
		client.MatchingFields{jobIndex: string(p.object.UID)})
	if err != nil {
		return nil, err
	}
	process := p.job.Process
	for _, pod := range pointers(list.Items) {
		if pod.UID == process.Pod || process.Pod == "" && p.batch != nil && metav1.IsControlledBy(pod, p.batch) {
			return pod, nil
		}
	}
	if p.job.Phase != v1alpha1.Running {
		return nil, nil
	}
	// The cache may be behind, so only the API server is believed that the Pod is gone.
	pod := &corev1.Pod{}
	err = p.Live.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: process.PodName}, pod)
	if err != nil || pod.UID != process.Pod {
		return nil, client.IgnoreNotFound(err)
	}
	return pod, nil
}

func (p *jobPass) describePod(pod *corev1.Pod) *jobplan.Pod {
	described := &jobplan.Pod{
		Name: pod.Name, Created: pod.CreationTimestamp.Time, GatewayURL: p.Pods.GatewayURL, Exited: pods.Exited(pod),
		Finished: pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
	}
	reason, message := pods.Waiting(pod)
	if reason != "" {
		described.Waiting = &jobplan.PodProblem{Reason: reason, Message: message}
	}
	reason, message, ended := pods.Ended(pod)
	if ended {
		described.Ended = &jobplan.PodProblem{Reason: reason, Message: message}
	}
	return described
}

// observeTask finds out whether the agent that started the job still has a use for it.
func (p *jobPass) observeTask(ctx context.Context) error {
	owner := p.job.Owner
	var object v1alpha1.AgentTask
	key := client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}
	if err := p.Client.Get(ctx, key, &object, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return err
	}
	task := jobplan.Task{Name: owner.Name, Deleted: object.UID != owner.UID, Orphaned: pods.Orphaned(&object),
		Phase: object.Status.Phase, RunID: object.Status.RunID}
	why := task.WhyEnded(p.job.Run)
	if why == "" || task.Orphaned {
		p.seen.TaskEnded = why
		return nil
	}
	// Status follows the journal, so it may not show yet that the run has been given a runner.
	leased, err := p.Journal.Leased(ctx, p.job.Scope, p.job.Run)
	if leased {
		p.wakeAt(p.now.Add(time.Second))
	} else {
		p.seen.TaskEnded = why
	}
	return err
}
