package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;list;watch;create;patch;delete

// The keys of refusals that concern the workspace.
const (
	forClaim       = "claim"
	forPreparation = "preparation"
)

func (p *pass) claimName(spec *plan.Spec) string {
	return cmp.Or(spec.Workspace.ClaimName, p.root.childName("workspace"))
}

func (p *pass) mountWorkspace(options *pods.Options, spec *plan.Spec) {
	options.Claim, options.Existing = p.claimName(spec), spec.Workspace.ClaimName != ""
	options.OneNode = spec.Workspace.AccessMode != corev1.ReadWriteMany
	if options.Existing && p.claim != nil {
		options.OneNode = !slices.Contains(p.claim.Spec.AccessModes, corev1.ReadWriteMany)
	}
}

// observeWorkspace finds the claim that holds the scope's files.
func (p *pass) observeWorkspace(ctx context.Context) error {
	spec := cmp.Or(p.state.Spec, p.world.Spec)
	if spec == nil {
		return nil
	}
	var list corev1.PersistentVolumeClaimList
	if err := p.Client.List(ctx, &list, p.owned()...); err != nil {
		return err
	}
	name, existing, was := p.claimName(spec), spec.Workspace.ClaimName != "", p.claim
	claims := p.claims.over(pointers(list.Items), p.world.Now)
	p.claim = nil
	switch i := slices.IndexFunc(claims, func(c *corev1.PersistentVolumeClaim) bool { return c.Name == name }); {
	case i >= 0:
		p.claim = claims[i]
	case existing && was != nil && was.Name == name && p.world.Now.Sub(p.claimRead) < patience:
		p.claim = was
	case existing || p.state.Root.Workspace.UID != "" && !p.state.Root.Workspace.Gone:
		// A user's claim is not in the cache, and only the API server is believed that ours is gone.
		claim := &corev1.PersistentVolumeClaim{}
		if err := p.Live.Get(ctx, client.ObjectKey{Namespace: p.root.GetNamespace(), Name: name}, claim); err == nil {
			p.claim, p.claimRead = claim, p.world.Now
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	if p.claim != nil && p.claim.DeletionTimestamp != nil {
		p.claim = nil
	}
	switch {
	case p.claim != nil:
		p.world.Workspace.UID = p.claim.UID
	case existing:
		p.world.Workspace.Problem = fmt.Sprintf("PersistentVolumeClaim %q does not exist in this namespace", name)
		if !p.state.Root.Phase.Ended() {
			p.wakeIn(patience)
		}
	default:
		p.world.Workspace.Problem = p.refusals[forClaim].message
	}
	return nil
}

func (p *pass) preparationName() string {
	return p.root.childName(fmt.Sprintf("prepare-%d", p.state.Root.Workspace.Preparations))
}

// observePreparation reads the Pod that clones or restores the workspace.
func (p *pass) observePreparation(ctx context.Context) {
	volume := &p.world.Workspace
	volume.Problem = cmp.Or(volume.Problem, p.refusals[forPreparation].message)
	for _, pod := range p.podList {
		if pod.Name == p.preparationName() {
			reason, _, _ := pods.Ended(pod)
			volume.Prepared = reason == pods.ReasonCompleted
			if _, problem := p.podProblem(ctx, pod); problem != "" {
				p.preparationFailure = problem
			}
			volume.Problem = cmp.Or(volume.Problem, p.preparationFailure)
			return
		}
	}
	volume.Problem = cmp.Or(volume.Problem, p.preparationFailure)
}

// syncWorkspace creates, prepares, grows and expires the volume.
func (p *pass) syncWorkspace(ctx context.Context) error {
	spec, state := p.state.Spec, p.state.Root
	if spec == nil {
		return nil
	}
	if err := p.syncPreparation(ctx); err != nil || spec.Workspace.ClaimName != "" {
		return err
	}
	want, err := pods.Claim(spec.Workspace)
	switch {
	case err != nil:
		return err
	case p.claim == nil:
		if spec.UsesFiles() && !state.Workspace.Gone && !state.Phase.Ended() && p.mayCreate(forClaim) {
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: p.root.child(p.claimName(spec)), Spec: want}
			claim.Annotations = map[string]string{v1alpha1.AnnotationRunnerImage: p.Pods.RunnerImage}
			err := p.Client.Create(ctx, claim)
			if p.noteRefusal(forClaim, err); err == nil {
				p.claims.put(claim, p.world.Now)
				p.claim = claim
			}
		}
	case state.Phase.Ended() && state.Reason != plan.ReasonInvalid && spec.Workspace.Retention != "":
		expiry := state.Ended.Add(spec.Workspace.Retention.Or(0))
		if !expiry.After(p.world.Now) {
			return p.deleteClaim(ctx)
		}
		p.wakeAt(expiry)
	case p.claim.Status.Phase == corev1.ClaimPending && p.claim.Spec.VolumeName == "" && (!slices.Equal(want.AccessModes, p.claim.Spec.AccessModes) ||
		want.StorageClassName != nil && *want.StorageClassName != ptr.Deref(p.claim.Spec.StorageClassName, "")):
		// It holds nothing yet, and these fields cannot be changed.
		if err := p.deleteClaim(ctx); err != nil {
			return err
		}
		return p.deleteAllPods(ctx)
	case p.claim.Status.Phase == corev1.ClaimBound && want.Resources.Requests.Storage().Cmp(*p.claim.Spec.Resources.Requests.Storage()) > 0 &&
		p.grownTo != spec.Workspace.Size:
		p.grownTo = spec.Workspace.Size // once: a class that cannot grow will not learn to
		grown := p.claim.DeepCopy()
		grown.Spec.Resources = want.Resources
		return p.Client.Patch(ctx, grown, client.MergeFrom(p.claim))
	}
	return nil
}

func (p *pass) deleteClaim(ctx context.Context) error {
	claim := p.claim
	p.claims.remove(claim)
	p.claim = nil
	return p.delete(ctx, claim)
}

// syncPreparation runs the clone or the restore, once nothing else can touch the files.
func (p *pass) syncPreparation(ctx context.Context) error {
	spec, state := p.state.Spec, p.state.Root
	wanted := state.Workspace.Preparing && !state.Phase.Ended()
	if !wanted {
		p.preparationFailure = ""
	}
	var work []func() (*corev1.Pod, error)
	for _, pod := range p.podList {
		if pod.Labels[v1alpha1.LabelRole] != pods.RoleWorkspace {
			continue
		}
		if ended := p.watches[pod.UID].ended; !wanted || pod.Name != p.preparationName() || !ended.IsZero() && p.world.Now.Sub(ended) > crashBackoff {
			work = append(work, p.deletePod(ctx, pod.UID)...)
		}
	}
	if _, err := inParallel(work); err != nil || !wanted {
		return err
	}
	if p.claim == nil {
		p.wakeIn(time.Second / 10)
		return nil
	}

	var users corev1.PodList // job Pods too, which the scope owns only indirectly
	if err := p.Client.List(ctx, &users, client.InNamespace(p.root.GetNamespace()),
		client.MatchingLabels{v1alpha1.LabelScope: string(p.uid)}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if slices.ContainsFunc(slices.Concat(p.podList, pointers(users.Items)), func(pod *corev1.Pod) bool {
		return pod.Name == p.preparationName() ||
			mounts(pod, p.claim.Name) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
	}) || !p.mayCreate(forPreparation) {
		p.wakeIn(time.Second)
		return nil
	}

	var options pods.Options
	for _, agent := range slices.Backward(spec.Source.Agents) {
		if spec.Agents[string(agent.Name)].UsesFiles {
			options.Settings = agent.PodSettings // for its scheduling
		}
	}
	p.mountWorkspace(&options, spec)
	template, err := p.Pods.Restore(options, state.Workspace.Checkpoint)
	if state.Workspace.Checkpoint == "" {
		if options.SecretVars, err = p.secretVars(ctx, p.root.GetNamespace(), options.Settings); err == nil {
			template, err = p.Pods.Clone(options, *spec.Workspace.Git)
		}
	}
	if err == nil {
		pod := p.newPod(template)
		pod.Name = p.preparationName()
		if err = p.Client.Create(ctx, pod); err == nil {
			p.pods.put(pod, p.world.Now)
		}
	}
	p.noteRefusal(forPreparation, err)
	return nil
}
