package controller

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

// +kubebuilder:rbac:groups=belay.dev,resources=agenttasks,verbs=get;list;watch;create;patch;delete

// batch bounds the writes of one pass that no runner waits for, so that a large workflow's first tasks run
// while its last are still being created.
const batch = 32

// taskObjects is the part that gives each round its AgentTask. A lone task's own object is not among them.
type taskObjects struct {
	objects map[statelog.Key]*v1alpha1.AgentTask
	writes  overlay[*v1alpha1.AgentTask]
	// checked has what each object's spec was last compared with.
	checked map[statelog.Key]definition
	refusal refusal
	listing taskListing
}

// definition is what an AgentTask's spec is made from.
type definition struct {
	def       *plan.Definition
	blockedBy []string
	// generation is the object's, so that a user's edit of it is undone.
	generation int64
}

type taskWrite = func() (*v1alpha1.AgentTask, error)

// observe finds the AgentTask of each round.
func (t *taskObjects) observe(ctx context.Context, p *pass, world *plan.World) error {
	world.ObjectProblem = t.refusal.message
	world.Object = func(key statelog.Key) (plan.Object, bool) { return t.said(p.root, key) }
	if !t.listing.begin(p, len(t.objects)) {
		return nil
	}
	return t.list(ctx, p)
}

// list reads the AgentTasks from the cache. Of two for one round, the older counts.
func (t *taskObjects) list(ctx context.Context, p *pass) error {
	var list v1alpha1.AgentTaskList
	if err := p.Client.List(ctx, &list, p.owned()...); err != nil {
		return err
	}
	t.objects = make(map[statelog.Key]*v1alpha1.AgentTask, len(list.Items))
	for _, object := range t.writes.over(pointers(list.Items), p.now) {
		key := roundOf(object)
		other := t.objects[key]
		if object.DeletionTimestamp == nil && (other == nil || object.CreationTimestamp.Before(&other.CreationTimestamp)) {
			t.objects[key] = object
		}
	}
	return nil
}

// said returns a round's AgentTask, with what users have said through it.
func (t *taskObjects) said(r root, key statelog.Key) (plan.Object, bool) {
	if own := r.ownTask(); own != nil && key.ID == statelog.LoneID {
		// Its suspend and its cancel are the scope's.
		signature := own.Annotations[v1alpha1.AnnotationAnsweredBy]
		return plan.Object{Name: own.Name, UID: own.UID, Answer: own.Spec.Answer, Signature: signature}, true
	}
	object := t.objects[key]
	if object == nil {
		return plan.Object{}, false
	}
	said := plan.Object{Name: object.Name, UID: object.UID, Signature: object.Annotations[v1alpha1.AnnotationAnsweredBy]}
	hasWord := object.Spec.Answer != nil || object.Spec.Suspend || object.Spec.Cancel
	// An old copy that was applied over the object has what people said to an earlier task, until sync mends it.
	if hasWord && r.isScopeOf(object) {
		said.Answer, said.Suspend, said.Cancel = object.Spec.Answer, object.Spec.Suspend, object.Spec.Cancel
	}
	if said.Cancel {
		said.CancelledBy = v1alpha1.Canceller(object)
	}
	return said, true
}

func roundOf(object client.Object) statelog.Key {
	labels := object.GetLabels()
	number, _ := strconv.ParseInt(labels[v1alpha1.LabelRound], 10, 32)
	return statelog.Key{ID: labels[v1alpha1.LabelTask], Number: int32(number)}
}

// needsObject reports whether Belay keeps an AgentTask for the round in step with its definition.
func needsObject(round *plan.Round) bool { return !round.Retirement.Retired && !round.Applied() }

// sync creates, corrects and deletes AgentTasks.
func (t *taskObjects) sync(ctx context.Context, p *pass, state *plan.State) error {
	var work []taskWrite
	var missing []*plan.Round
	for round := range t.listing.rounds(state) {
		switch object := t.objects[round.Key]; {
		case round.Retirement.Deleted && object != nil:
			work = append(work, t.deletion(ctx, p, object))
		case !needsObject(round):
		case object == nil:
			missing = append(missing, round)
		default:
			if changed := t.corrected(p.root, state, round, object); changed != nil {
				work = append(work, func() (*v1alpha1.AgentTask, error) {
					return changed, p.Client.Patch(ctx, changed, client.MergeFrom(object))
				})
			}
		}
	}
	for _, object := range t.strays(state) {
		work = append(work, t.deletion(ctx, p, object))
	}
	if len(work)+len(missing) > 0 {
		t.listing.expire()
	}
	err := t.write(p, work)
	if err != nil {
		t.checked = nil
	}
	t.createMissing(ctx, p, state, missing)
	return err
}

// strays returns the AgentTasks that belong to no round. Only a listing can bring one.
func (t *taskObjects) strays(state *plan.State) (objects []*v1alpha1.AgentTask) {
	if !t.listing.fresh {
		return nil
	}
	for key, object := range t.objects {
		if state.Round(key) == nil {
			objects = append(objects, object)
		}
	}
	return objects
}

func (t *taskObjects) deletion(ctx context.Context, p *pass, object *v1alpha1.AgentTask) taskWrite {
	t.writes.remove(object)
	return func() (*v1alpha1.AgentTask, error) { return nil, p.delete(ctx, object) }
}

// write does writes that return AgentTasks, and keeps the results.
func (t *taskObjects) write(p *pass, work []taskWrite) error {
	written, err := inParallel(work)
	for _, object := range written {
		t.writes.put(object, p.now)
		t.objects[roundOf(object)] = object
	}
	if err != nil {
		t.listing.expire()
	}
	return err
}

// corrected returns the object as it should be, or nil if it is so.
func (t *taskObjects) corrected(
	r root, state *plan.State, round *plan.Round, object *v1alpha1.AgentTask,
) *v1alpha1.AgentTask {
	if !r.isScopeOf(object) {
		return r.withoutOldCopy(object)
	}
	want := definition{round.Def, blockerNames(r, state, round), object.Generation}
	was := t.checked[round.Key]
	if was.def == want.def && was.generation == want.generation && slices.Equal(was.blockedBy, want.blockedBy) {
		return nil
	}
	if t.checked == nil {
		t.checked = map[statelog.Key]definition{}
	}
	t.checked[round.Key] = want

	spec := taskSpec(round, want.blockedBy)
	spec.Answer, spec.Suspend, spec.Cancel = object.Spec.Answer, object.Spec.Suspend, object.Spec.Cancel
	if equality.Semantic.DeepEqual(spec, object.Spec) {
		return nil
	}
	changed := object.DeepCopy()
	spec.DeepCopyInto(&changed.Spec)
	return changed
}

func taskSpec(round *plan.Round, blockedBy []string) v1alpha1.AgentTaskSpec {
	spec := v1alpha1.AgentTaskSpec{Work: round.Def.Work, BlockedBy: blockedBy}
	if round.Def.Agent != nil && round.Def.Push == nil {
		spec.Agent = &round.Def.Agent.Agent
	}
	return spec
}

func blockerNames(r root, state *plan.State, round *plan.Round) (names []string) {
	for _, blocker := range state.Blockers(round) {
		names = append(names, taskName(r, blocker))
	}
	return names
}

// taskName returns the name that a round's AgentTask has, or will have unless it is taken.
func taskName(r root, round *plan.Round) string {
	if round.Name != "" {
		return round.Name
	}
	name := r.GetName() + "-" + strings.ReplaceAll(round.ID, ".", "-")
	if round.Number > 1 {
		name += fmt.Sprintf("-r%d", round.Number)
	}
	return shorten(name, nameLength)
}

// createMissing creates a batch of AgentTasks. The next pass ties them to their rounds.
func (t *taskObjects) createMissing(ctx context.Context, p *pass, state *plan.State, missing []*plan.Round) {
	if len(missing) == 0 || !t.refusal.mayTry(p) {
		return
	}
	var work []taskWrite
	for _, round := range missing[:min(len(missing), batch)] {
		spec := taskSpec(round, blockerNames(p.root, state, round))
		work = append(work, func() (*v1alpha1.AgentTask, error) { return createTask(ctx, p, round, spec) })
	}
	created, err := inParallel(work)
	t.refusal.note(p, err)
	for _, object := range created {
		t.writes.put(object, p.now)
		p.wakeIn(0)
	}
}

// createTask tries the plain name twice, since the first try may clear a leftover away, and then one with a hash.
func createTask(
	ctx context.Context, p *pass, round *plan.Round, spec v1alpha1.AgentTaskSpec,
) (*v1alpha1.AgentTask, error) {
	plain := taskName(p.root, round)
	for _, name := range []string{plain, plain, hashed(plain, p.scopeID()+round.ID, nameLength)} {
		object := &v1alpha1.AgentTask{ObjectMeta: p.root.child(name), Spec: *spec.DeepCopy()}
		object.Labels[v1alpha1.LabelTask] = round.ID
		object.Labels[v1alpha1.LabelRound] = strconv.Itoa(int(round.Number))
		if round.IsItem() {
			object.Labels[v1alpha1.LabelItemOf] = round.Created.By
		}
		err := p.Client.Create(ctx, object)
		if !apierrors.IsAlreadyExists(err) {
			return object, err
		}
		ours, err := resolveNameClash(ctx, p, round, name)
		if ours != nil || err != nil {
			return ours, err
		}
	}
	return nil, fmt.Errorf("the name %s is taken", plain)
}

// resolveNameClash returns the AgentTask of a name if it is the round's own. It deletes one that is left of an
// earlier root of the same name.
func resolveNameClash(ctx context.Context, p *pass, round *plan.Round, name string) (*v1alpha1.AgentTask, error) {
	taken := &v1alpha1.AgentTask{}
	if err := p.Live.Get(ctx, p.key(name), taken); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	owner, _ := ownerKey(taken)
	ours := metav1.IsControlledBy(taken, p.root)
	orphan := p.root.isOrphanOf(taken)
	switch {
	case ours && taken.DeletionTimestamp == nil && roundOf(taken) == round.Key:
		return taken, nil
	case orphan && !p.root.replaceable(taken):
		return nil, fmt.Errorf("AgentTask %s is left of an earlier %s of this name; delete it", name, p.root.kind())
	case orphan || !ours && owner == p.root.key():
		return nil, p.delete(ctx, taken)
	}
	return nil, nil
}
