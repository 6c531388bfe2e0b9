package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/misread"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=list;watch;create;delete

func (p *jobPass) batchKey() client.ObjectKey {
	return client.ObjectKey{Namespace: p.object.Namespace, Name: shorten(p.object.Name, 63)}
}

// launch creates the Job of a job that needs a Pod, or finds out why its Job has made none.
func (p *jobPass) launch(ctx context.Context) (err error) {
	switch {
	case !jobplan.NeedsPod(p.job.State, p.seen, p.now):
	case p.batch == nil:
		p.seen.Launch, err = p.createBatch(ctx)
	case p.now.Sub(p.batch.CreationTimestamp.Time) >= jobplan.UsualStart:
		p.seen.Launch, err = p.tryPod(ctx)
	}
	return err
}

func (p *jobPass) createBatch(ctx context.Context) (*jobplan.Launch, error) {
	options, err := p.podOptions(ctx)
	if apierrors.IsNotFound(err) {
		return &jobplan.Launch{Obstacle: jobplan.MissingObject, Message: err.Error()}, nil
	}
	if err != nil {
		return nil, err
	}
	faults, err := misread.Fetch(ctx, p.Live, p.object)
	if err != nil {
		return nil, err
	}
	template, invalid := p.Pods.Job(options)
	invalid = cmp.Or(faults.Err(), invalid, protocol.CheckCommand(p.job.Command))
	if invalid != nil {
		//nolint:nilerr // An invalid spec goes into status, and is no error of the pass.
		return &jobplan.Launch{Obstacle: jobplan.InvalidSpec, Message: invalid.Error()}, nil
	}
	node, err := p.agentsNode(ctx, template)
	if err != nil {
		return nil, err
	}
	if node != nil {
		if noRoom := pods.FitBesideAgent(&template.Spec, node); noRoom != nil {
			//nolint:nilerr // The agent is told, and that is no error of the pass.
			return &jobplan.Launch{Obstacle: jobplan.Refused, Message: noRoom.Error()}, nil
		}
	}
	err = p.Client.Create(ctx, p.newBatch(template))
	if apierrors.IsAlreadyExists(err) {
		message := fmt.Sprintf("another Job is named %s; delete it, or give this BackgroundJob another name",
			p.batchKey().Name)
		return &jobplan.Launch{Obstacle: jobplan.NameTaken, Message: message}, nil
	}
	return launchOutcome(err)
}

func (p *jobPass) podOptions(ctx context.Context) (options pods.Options, err error) {
	spec := p.object.Spec
	options = pods.Options{Settings: spec.PodSettings, Claim: spec.WorkspaceClaimName}
	options.SecretVars, err = p.secretVars(ctx, p.object.Namespace, spec.PodSettings)
	if err != nil || options.Claim == "" {
		return options, err
	}
	var claim corev1.PersistentVolumeClaim
	err = p.Live.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: options.Claim}, &claim)
	options.Existing = claim.Labels[v1alpha1.LabelScope] == ""
	options.OneNode = !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany)
	return options, err
}

// agentsNode returns the node that an agent's job must share with its agent, for their volume. It may be nil.
func (p *jobPass) agentsNode(ctx context.Context, template corev1.PodTemplateSpec) (*corev1.Node, error) {
	settings, claim := p.object.Spec.Resources, template.Labels[pods.LabelClaim]
	if p.job.Owner.UID == "" || claim == "" || len(settings.Requests)+len(settings.Limits) == 0 {
		return nil, nil
	}
	var list corev1.PodList
	err := p.Client.List(ctx, &list, client.InNamespace(p.object.Namespace),
		client.MatchingLabels{pods.LabelClaim: claim}, client.UnsafeDisableDeepCopy)
	placed := slices.IndexFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName != "" && !pods.Finished(&pod)
	})
	if err != nil || placed < 0 {
		return nil, err
	}
	node := &corev1.Node{}
	err = p.Live.Get(ctx, client.ObjectKey{Name: list.Items[placed].Spec.NodeName}, node)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	return node, err
}

func (p *jobPass) newBatch(template corev1.PodTemplateSpec) *batchv1.Job {
	labels := pods.Inherit(p.object.Labels, p.job.Scope)
	template.Labels = pods.Labels(template, labels)
	template.Labels[protocol.LabelJob] = string(p.object.UID)
	template.Annotations[annotationJob] = p.object.Name
	owner := metav1.NewControllerRef(p.object, v1alpha1.GroupVersion.WithKind(v1alpha1.KindJob))
	// The Pod holds the command to its timeout. The margin lets a result wait out a manager's outage.
	deadline := p.job.Timeout + time.Hour
	return &batchv1.Job{
		Namespace: p.object.Namespace, Name: p.batchKey().Name, Labels: labels,
		OwnerReferences: []metav1.OwnerReference{*owner},
		Spec: batchv1.JobSpec{Template: template, BackoffLimit: new(int32(0)),
			PodReplacementPolicy:  new(batchv1.Failed),
			ActiveDeadlineSeconds: new(int64(deadline.Seconds()))},
	}
}

// tryPod asks the API server what it has against the Job's Pod, since the Job's status does not say.
func (p *jobPass) tryPod(ctx context.Context) (*jobplan.Launch, error) {
	pod := &corev1.Pod{ObjectMeta: p.batch.Spec.Template.ObjectMeta, Spec: p.batch.Spec.Template.Spec}
	pod.Namespace, pod.Name = p.batch.Namespace, p.batch.Name+"-pod"
	err := client.IgnoreAlreadyExists(p.Client.Create(ctx, pod, client.DryRunAll))
	if pods.QuotaFull(err) {
		return &jobplan.Launch{Obstacle: jobplan.PodQuota, Message: err.Error()}, nil
	}
	return launchOutcome(err)
}

// These are the API server's words for refusals that time may mend. It gives them no code of their own.
const (
	quotaUnknown          = "status unknown for quota"
	serviceAccountMissing = "error looking up service account"
)

func forbiddenFor(err error, causes ...string) bool {
	return apierrors.IsForbidden(err) &&
		slices.ContainsFunc(causes, func(cause string) bool { return strings.Contains(err.Error(), cause) })
}

// launchOutcome sorts the API server's answer to a create. An outage is no outcome, and stays an error.
func launchOutcome(err error) (*jobplan.Launch, error) {
	switch {
	case err == nil:
		return &jobplan.Launch{}, nil
	case pods.DeniedForNow(err), pods.QuotaFull(err), forbiddenFor(err, quotaUnknown, serviceAccountMissing):
		return &jobplan.Launch{Obstacle: jobplan.RefusedForNow, Message: err.Error()}, nil
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return &jobplan.Launch{Obstacle: jobplan.Refused, Message: err.Error()}, nil
	}
	return nil, err
}

// cleanUp deletes the Job: at once to stop the command, and otherwise when its log is of no more use.
func (p *jobPass) cleanUp(ctx context.Context) error {
	keep, until := jobplan.KeepPod(p.job.State, p.seen, p.now)
	if keep {
		p.wakeAt(until)
		return nil
	}
	if p.batch == nil || p.batch.DeletionTimestamp != nil {
		return nil
	}
	err := p.Client.Delete(ctx, p.batch, client.Preconditions{UID: &p.batch.UID},
		client.PropagationPolicy(metav1.DeletePropagationBackground))
	return client.IgnoreNotFound(err)
}
