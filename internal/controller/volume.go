package controller

import (
	"cmp"
	"context"
	"errors"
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
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;list;watch;create;patch;delete

// volume is the part that creates, grows and deletes the workspace's PersistentVolumeClaims. preparation.go fills
// the present one, volume_node.go watches its node, and volume_inspection.go serves the planner's moves.
type volume struct {
	pods   *scopePods
	writes *overlay[*corev1.PersistentVolumeClaim]

	// moves is the number of the claim that was observed, and owned are all that the scope has.
	moves int
	owned []*corev1.PersistentVolumeClaim
	// claim is nil while there is none. fetched is when it was last read from the API server.
	claim   *corev1.PersistentVolumeClaim
	fetched time.Time
	refusal refusal
	// grownTo is the size that it was last asked to grow to.
	grownTo     string
	preparation preparation
	site        site
	// inspectionAsked is true if the last decision has asked for an inspection.
	inspectionAsked bool
	// verification is nil unless the volume is due to be given up.
	verification *verification
	// readBack is nil until an old claim is due to be deleted.
	readBack *verification
}

// claimSuffix ends the name of a scope's first claim. Later ones add their number.
const claimSuffix = "workspace"

// volumeName returns the name of the claim that has the files after a number of moves.
func volumeName(r root, spec *plan.Spec, moves int) string {
	return cmp.Or(spec.Workspace.ClaimName, ownClaimName(r, moves))
}

func ownClaimName(r root, moves int) string {
	if moves == 0 {
		return r.childName(claimSuffix)
	}
	return r.childName(fmt.Sprintf("%s-%d", claimSuffix, moves+1))
}

// name returns the claim's name, or "" while there is none.
func (v *volume) name() string {
	if v.claim == nil {
		return ""
	}
	return v.claim.Name
}

// needsOneNode reports whether all the Pods that mount the volume must be on one node.
func (v *volume) needsOneNode(spec *plan.Spec) bool {
	if spec.Workspace.ClaimName != "" && v.claim != nil {
		return !slices.Contains(v.claim.Spec.AccessModes, corev1.ReadWriteMany)
	}
	return spec.Workspace.AccessMode != corev1.ReadWriteMany
}

// mount gives a Pod the volume, if there is one.
func (v *volume) mount(options *pods.Options, r root, spec *plan.Spec) {
	if spec.Workspace.Isolated {
		options.Isolated = true
		return
	}
	options.Claim = volumeName(r, spec, v.moves)
	options.Existing = spec.Workspace.ClaimName != ""
	options.OneNode = v.needsOneNode(spec)
}

// observe finds the claim that holds the scope's files.
func (v *volume) observe(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	spec := cmp.Or(state.Spec, world.Spec)
	if spec == nil {
		return nil
	}
	if moves := state.Scope.Workspace.Moves; moves != v.moves {
		*v = volume{pods: v.pods, writes: v.writes, moves: moves}
	}
	world.Volume.Moves, world.Volume.DefaultRetention = v.moves, p.Retention
	claim, err := v.find(ctx, p, state, spec)
	if err != nil {
		return err
	}
	v.claim = nil
	switch {
	case claim != nil && claim.DeletionTimestamp == nil:
		v.claim, world.Volume.UID = claim, claim.UID
	case spec.Workspace.ClaimName != "":
		world.Volume.Problem = fmt.Sprintf("PersistentVolumeClaim %q does not exist in this namespace",
			spec.Workspace.ClaimName)
		if !state.Scope.Phase.Ended() {
			p.wakeIn(patience)
		}
	default:
		world.Volume.Problem = v.refusal.message
	}
	return nil
}

// find returns the claim, or nil.
func (v *volume) find(
	ctx context.Context, p *pass, state *plan.State, spec *plan.Spec,
) (*corev1.PersistentVolumeClaim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := p.Client.List(ctx, &list, p.owned()...); err != nil {
		return nil, err
	}
	name := volumeName(p.root, spec, v.moves)
	v.owned = v.writes.over(pointers(list.Items), p.now)
	for _, claim := range v.owned {
		if claim.Name == name {
			return claim, nil
		}
	}

	// A user's claim is not in the cache, and only the API server is believed that Belay's own is gone.
	isUsers := spec.Workspace.ClaimName != ""
	if isUsers && v.name() == name && p.now.Sub(v.fetched) < patience {
		return v.claim, nil
	}
	if !isUsers && !state.Scope.Workspace.HadVolume() {
		return nil, nil
	}
	claim := &corev1.PersistentVolumeClaim{}
	err := p.Live.Get(ctx, p.key(name), claim)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	v.fetched = p.now
	return claim, err
}

// sync makes the claims and the Pod that prepares the files what the decision says.
func (v *volume) sync(ctx context.Context, p *pass, state *plan.State, decision plan.Decision) error {
	if state.Spec == nil {
		return nil
	}
	v.noteInspection(p, state, decision)
	if v.moves != state.Scope.Workspace.Moves {
		// The files have just left the claim that this pass has observed. The next pass makes the new one.
		v.claim = nil
		p.wakeIn(0)
		return nil
	}
	err := errors.Join(v.syncClaim(ctx, p, state, decision), v.deleteOldClaims(ctx, p, state))
	if v.claim != nil {
		err = errors.Join(err, v.replaceParkedPods(ctx, p))
	}
	if v.claim != nil && v.site.reading.lost && !decision.Inspect && !state.FilesLeased() {
		err = errors.Join(err, v.abandonLostNode(ctx, p))
	}
	return errors.Join(err, v.syncPreparation(ctx, p, state, decision))
}

// deleteOldClaims deletes those that the files have left, unless they have something that the store lacks.
// Kubernetes keeps one for as long as a Pod on a lost node has it.
func (v *volume) deleteOldClaims(ctx context.Context, p *pass, state *plan.State) (err error) {
	workspace := state.Scope.Workspace
	old := map[string]bool{}
	for number := range v.moves {
		old[ownClaimName(p.root, number)] = true
	}
	for _, number := range workspace.KeptClaims() {
		delete(old, ownClaimName(p.root, number))
	}
	for _, claim := range v.owned {
		if old[claim.Name] && claim.DeletionTimestamp == nil && v.canSpareOldClaims(ctx, p, workspace) {
			v.writes.remove(claim)
			err = errors.Join(err, p.delete(ctx, claim))
		}
	}
	return err
}

// canSpareOldClaims reports whether the files are safe without them. Should the store turn out to be damaged or to
// lack something, they have the only copy. So they stay until the files have been read back from the store. That
// waits for the new claim to be filled, unless a quota has no room for it beside them.
func (v *volume) canSpareOldClaims(ctx context.Context, p *pass, workspace statelog.Workspace) bool {
	switch {
	case workspace.Move.Verified:
		return true
	case workspace.Preparing && !v.refusal.forQuota:
		return false
	case !protocol.Stored(workspace.Checkpoint):
		return true
	}
	if v.readBack == nil {
		v.readBack = p.verifier.start(ctx, p.scopeID(), workspace.Checkpoint)
	}
	switch {
	case v.readBack.running():
		p.wakeIn(time.Second)
		return false
	case v.readBack.err == nil || v.readBack.foundLack():
		return v.readBack.err == nil
	}
	v.readBack = nil
	p.wakeIn(expiryPoll)
	return false
}

// syncClaim keeps the present claim as the spec says, unless it is a user's.
func (v *volume) syncClaim(ctx context.Context, p *pass, state *plan.State, decision plan.Decision) error {
	spec, scope := state.Spec, state.Scope
	if spec.Workspace.ClaimName != "" || spec.Workspace.Isolated {
		return nil
	}
	want, err := pods.Claim(spec.Workspace)
	if err != nil {
		return err
	}
	switch {
	case v.claim == nil:
		// A claim that was deleted is not made again under its name, where Pods might take it for the old one.
		isNew := scope.Workspace.UID == "" && !scope.Workspace.Gone
		if spec.UsesFiles() && isNew && !scope.Phase.Ended() {
			v.create(ctx, p, ownClaimName(p.root, v.moves), want)
		}
	case decision.DeleteVolume:
		return v.delete(ctx, p)
	case v.isUnboundAndUnlike(want):
		if err := v.delete(ctx, p); err != nil {
			return err
		}
		return p.deletePodsOf(ctx, p.root)
	case v.isSmallerThan(want) && v.grownTo != spec.Workspace.Size:
		// It is asked once: a class that cannot grow will not learn to.
		v.grownTo = spec.Workspace.Size
		grown := v.claim.DeepCopy()
		grown.Spec.Resources = want.Resources
		return p.Client.Patch(ctx, grown, client.MergeFrom(v.claim))
	}
	return nil
}

// isUnboundAndUnlike reports whether the claim holds nothing yet, and differs in a field that cannot be changed.
func (v *volume) isUnboundAndUnlike(want corev1.PersistentVolumeClaimSpec) bool {
	has := v.claim.Spec
	unbound := v.claim.Status.Phase == corev1.ClaimPending && has.VolumeName == ""
	otherClass := want.StorageClassName != nil && *want.StorageClassName != ptr.Deref(has.StorageClassName, "")
	return unbound && (otherClass || !slices.Equal(want.AccessModes, has.AccessModes))
}

func (v *volume) isSmallerThan(want corev1.PersistentVolumeClaimSpec) bool {
	has := v.claim.Spec.Resources.Requests.Storage()
	return v.claim.Status.Phase == corev1.ClaimBound && has.Cmp(*want.Resources.Requests.Storage()) < 0
}

func (v *volume) create(ctx context.Context, p *pass, name string, spec corev1.PersistentVolumeClaimSpec) {
	if !v.refusal.mayTry(p) {
		return
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: p.root.child(name), Spec: spec}
	claim.Annotations = map[string]string{v1alpha1.AnnotationRunnerImage: p.Pods.RunnerImage}
	err := p.Client.Create(ctx, claim)
	v.refusal.note(p, err)
	if err == nil {
		v.writes.put(claim, p.now)
		v.claim = claim
	}
}

func (v *volume) delete(ctx context.Context, p *pass) error {
	claim := v.claim
	v.writes.remove(claim)
	v.claim = nil
	return p.delete(ctx, claim)
}
