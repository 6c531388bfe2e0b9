package controller

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

// +kubebuilder:rbac:groups=belay.dev,resources=agenttasks,verbs=get;list;watch;create;patch;delete

// batch bounds the writes of one pass that no runner waits for, so that a large workflow's first
// tasks run while its last are still being created.
const batch = 32

// observeTasks finds the AgentTask of each round.
func (p *pass) observeTasks(ctx context.Context) error {
	var list v1alpha1.AgentTaskList
	if err := p.Client.List(ctx, &list, p.owned()...); err != nil {
		return err
	}
	cached := pointers(list.Items)
	if p.root.task != nil {
		cached = append(cached, p.root.task)
	} else {
		p.root.workflow = p.workflows.over([]*v1alpha1.AgentWorkflow{p.root.workflow}, p.world.Now)[0]
		p.root.Object = p.root.workflow
	}
	p.objects = make(map[plan.Key]*v1alpha1.AgentTask, len(cached))
	for _, object := range p.tasks.over(cached, p.world.Now) {
		key := plan.Key{ID: plan.LoneID}
		if object.UID == p.uid {
			p.root.task, p.root.Object = object, object
		} else {
			key = roundOf(object)
		}
		if other := p.objects[key]; object.DeletionTimestamp == nil && (other == nil || object.CreationTimestamp.Before(&other.CreationTimestamp)) {
			p.objects[key] = object
		}
	}
	p.world.Obstacle = p.refusals[v1alpha1.KindTask].message
	p.world.Object = func(key plan.Key) (plan.Object, bool) {
		object := p.object(key)
		if object == nil {
			return plan.Object{}, false
		}
		if object.UID != p.uid && !p.root.isScopeOf(object) {
			return plan.Object{Name: object.Name, UID: object.UID}, true // An old copy was applied over it.
		}
		o := plan.Object{Name: object.Name, UID: object.UID, Answer: object.Spec.Answer}
		if object.UID != p.uid {
			o.Suspend, o.Cancel = object.Spec.Suspend, object.Spec.Cancel
		}
		return o, true
	}
	return nil
}

// object returns a round's AgentTask, or nil. All rounds of a lone task share the user's own.
func (p *pass) object(key plan.Key) *v1alpha1.AgentTask {
	if p.isRootTask(key) {
		return p.root.task
	}
	return p.objects[key]
}

func (p *pass) isRootTask(key plan.Key) bool { return p.root.task != nil && key.ID == plan.LoneID }

// definition is what an AgentTask's spec was last made from.
type definition struct {
	def       *plan.Def
	blockedBy []string
	// generation is the object's, so that a user's edit of it is undone.
	generation int64
}

// syncTasks gives each current round its AgentTask, and removes those of deleted tasks.
func (p *pass) syncTasks(ctx context.Context) error {
	var work []func() (*v1alpha1.AgentTask, error)
	var missing []*plan.Task
	for _, t := range p.state.Tasks {
		switch object := p.objects[t.Key]; {
		case p.isRootTask(t.Key) || !t.Retired.IsZero():
		case object == nil:
			missing = append(missing, t)
		case !p.root.isScopeOf(object):
			work = append(work, func() (*v1alpha1.AgentTask, error) {
				changed := p.root.withoutOldCopy(object)
				return changed, p.Client.Patch(ctx, changed, client.MergeFrom(object))
			})
		default:
			if changed := p.respecify(t, object); changed != nil {
				work = append(work, func() (*v1alpha1.AgentTask, error) {
					return changed, p.Client.Patch(ctx, changed, client.MergeFrom(object))
				})
			}
		}
	}
	for key, object := range p.objects {
		if t := p.state.Round(key); object.UID != p.uid && (t == nil || t.Deleted) {
			p.tasks.remove(object)
			work = append(work, func() (*v1alpha1.AgentTask, error) { return nil, p.delete(ctx, object) })
		}
	}
	patched, err := inParallel(work)
	if err != nil {
		clear(p.synced)
	}
	for _, object := range patched {
		p.tasks.put(object, p.world.Now)
		p.objects[roundOf(object)] = object
	}

	if len(missing) > 0 && p.mayCreate(v1alpha1.KindTask) {
		work = nil
		for _, t := range missing[:min(len(missing), batch)] {
			work = append(work, func() (*v1alpha1.AgentTask, error) { return p.createTask(ctx, t) })
		}
		created, refused := inParallel(work)
		p.noteRefusal(v1alpha1.KindTask, refused)
		for _, object := range created {
			p.tasks.put(object, p.world.Now)
			p.wakeIn(0)
		}
	}
	return err
}

func roundOf(object *v1alpha1.AgentTask) plan.Key {
	round, _ := strconv.ParseInt(object.Labels[v1alpha1.LabelRound], 10, 32)
	return plan.Key{ID: object.Labels[v1alpha1.LabelTask], Round: int32(round)}
}

// respecify returns the object with the spec that it should have, or nil if it has that.
func (p *pass) respecify(t *plan.Task, object *v1alpha1.AgentTask) *v1alpha1.AgentTask {
	want := definition{t.Def, p.blockerNames(t), object.Generation}
	if was := p.synced[t.Key]; was.def == want.def && was.generation == want.generation && slices.Equal(was.blockedBy, want.blockedBy) {
		return nil
	}
	p.synced[t.Key] = want
	spec := taskSpec(t, want.blockedBy)
	spec.Answer, spec.Suspend, spec.Cancel = object.Spec.Answer, object.Spec.Suspend, object.Spec.Cancel
	if equality.Semantic.DeepEqual(spec, object.Spec) {
		return nil
	}
	changed := object.DeepCopy()
	spec.DeepCopyInto(&changed.Spec)
	return changed
}

func taskSpec(t *plan.Task, blockedBy []string) v1alpha1.AgentTaskSpec {
	spec := v1alpha1.AgentTaskSpec{Work: t.Def.Work, BlockedBy: blockedBy}
	if t.Def.Agent != nil {
		spec.Agent = &t.Def.Agent.Agent
	}
	return spec
}

func (p *pass) blockerNames(t *plan.Task) []string {
	var names []string
	for _, b := range p.state.Blockers(t) {
		names = append(names, p.taskName(b))
	}
	return names
}

// taskName returns the name that a round's AgentTask has, or will have unless it is taken.
func (p *pass) taskName(t *plan.Task) string {
	if t.Name != "" {
		return t.Name
	}
	name := p.root.GetName() + "-" + t.ID
	if t.Round > 1 {
		name += fmt.Sprintf("-r%d", t.Round)
	}
	return shorten(name, 253)
}

func (p *pass) createTask(ctx context.Context, t *plan.Task) (*v1alpha1.AgentTask, error) {
	plain := p.taskName(t)
	for _, name := range []string{plain, plain, hashed(plain, string(p.uid)+t.ID, 253)} {
		object := &v1alpha1.AgentTask{ObjectMeta: p.root.child(name)}
		object.Labels[v1alpha1.LabelTask], object.Labels[v1alpha1.LabelRound] = t.ID, strconv.Itoa(int(t.Round))
		spec := taskSpec(t, p.blockerNames(t))
		spec.DeepCopyInto(&object.Spec)
		err := p.Client.Create(ctx, object)
		if !apierrors.IsAlreadyExists(err) {
			return object, err
		}

		var taken v1alpha1.AgentTask
		if err := p.Live.Get(ctx, client.ObjectKeyFromObject(object), &taken); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		owner, _ := ownerKey(&taken)
		switch ours := metav1.IsControlledBy(&taken, p.root); {
		case ours && taken.DeletionTimestamp == nil && roundOf(&taken) == t.Key:
			return &taken, nil
		case p.root.isOrphanOf(&taken) && !p.root.replaceable(&taken):
			return nil, fmt.Errorf("AgentTask %s is left of an earlier %s of this name; delete it", name, p.root.kind)
		case p.root.isOrphanOf(&taken), !ours && owner.Kind == p.root.kind && owner.Name == p.root.GetName():
			// It is left of a deleted object of the same name.
			if err := p.delete(ctx, &taken); err != nil {
				return nil, err
			}
		}
	}
	return nil, fmt.Errorf("the name %s is taken", plain)
}
