package controller

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/manager/past"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// expiryPoll is how often a volume that is due to be given up is looked at again. Other people's Pods, which may
// have it mounted, are not watched.
const expiryPoll = 30 * time.Second

// inspect gives the planner what it needs to have the files leave the volume, once nothing uses that.
func (v *volume) inspect(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	workspace := state.Scope.Workspace
	// A retry may come in the very pass that misses the claim, and must know whether the store has the files.
	missing := workspace.HadVolume() && workspace.UID != world.Volume.UID
	if !v.inspectionAsked && !missing || state.FilesLeased() || v.verification.running() {
		return nil
	}
	busy, err := v.hasJobs(ctx, p, state)
	if err != nil || busy {
		return err
	}
	expiring := state.Scope.Phase.Ended() && !missing
	if expiring {
		busy, err = v.isMounted(ctx, p)
	}
	if err != nil || busy {
		return err
	}

	if err := recall(ctx, p); err != nil {
		logf.FromContext(ctx).Error(err, "The workspace's volume stays until the archive can be read")
		return nil
	}
	world.Past, err = past.ReadWithWrites(ctx, p.Journal, p.scopeID())
	if err != nil {
		return err
	}
	world.Volume.Inspection = &plan.Inspection{}
	if expiring {
		world.Volume.Inspection = v.verify(ctx, p, world.Past.NewestCheckpoint())
	}
	return nil
}

// verify returns nil until it is known whether the store can give a checkpoint back.
func (v *volume) verify(ctx context.Context, p *pass, checkpoint string) *plan.Inspection {
	if !protocol.Stored(checkpoint) {
		return &plan.Inspection{}
	}
	if v.verification == nil || v.verification.checkpoint != checkpoint {
		v.verification = p.verifier.start(ctx, p.scopeID(), checkpoint)
	}
	if v.verification.running() {
		return nil
	}
	done := v.verification
	v.verification = nil
	switch {
	case done.foundLack():
		return &plan.Inspection{Damage: done.err.Error()}
	case done.err != nil:
		logf.FromContext(ctx).Error(done.err, "The workspace's volume stays until the store can be read")
		return nil
	}
	return &plan.Inspection{}
}

// noteInspection has the next pass inspect the volume, if the planner asks for that.
func (v *volume) noteInspection(p *pass, state *plan.State, decision plan.Decision) {
	switch {
	case !decision.Inspect:
		v.verification = nil
	case !v.inspectionAsked:
		p.wakeIn(0)
	case v.verification != nil:
		p.wakeIn(time.Second)
	case state.Scope.Phase.Ended():
		p.wakeIn(expiryPoll)
	default:
		p.wakeIn(time.Second / 4)
	}
	v.inspectionAsked = decision.Inspect
}

// hasJobs reports whether a background job uses the volume. It first ends those that the node's fault has doomed.
func (v *volume) hasJobs(ctx context.Context, p *pass, state *plan.State) (bool, error) {
	jobs, err := p.Journal.OpenJobs(ctx, p.scopeID())
	if err != nil {
		return false, journalError{err}
	}
	node := v.site.reading
	open := false
	for _, job := range jobs {
		if node.fault != "" {
			job, err = p.Journal.StepJob(ctx, job.JobKey, jobplan.NodeFault{Message: node.fault, Lost: node.lost}, p.now)
		}
		if err != nil {
			return false, journalError{err}
		}
		open = open || !job.Phase.Ended()
	}
	if open || node.lost {
		return open, nil
	}

	// A BackgroundJob that was applied by itself may name the claim too.
	var list corev1.PodList
	err = p.Client.List(ctx, &list, client.InNamespace(p.root.GetNamespace()),
		client.MatchingLabels{v1alpha1.LabelRole: pods.RoleJob}, client.UnsafeDisableDeepCopy)
	return slices.ContainsFunc(pointers(list.Items), func(pod *corev1.Pod) bool {
		runs := pod.Spec.NodeName != "" && !pods.Finished(pod)
		return runs && !p.root.isScopeOf(pod) && mounts(pod, volumeName(p.root, state.Spec, state.Scope.Workspace.Moves))
	}), err
}

// isMounted reports whether any Pod at all has the volume, or waits for it.
func (v *volume) isMounted(ctx context.Context, p *pass) (bool, error) {
	has := func(pod *corev1.Pod) bool { return mounts(pod, v.name()) && !pods.Finished(pod) }
	if slices.ContainsFunc(v.pods.list, has) {
		return true, nil
	}
	var list corev1.PodList
	err := p.Live.List(ctx, &list, client.InNamespace(p.root.GetNamespace()))
	return slices.ContainsFunc(pointers(list.Items), has), err
}
