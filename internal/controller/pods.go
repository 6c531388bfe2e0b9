package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/controller/podtracker"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;create;delete

// scopePods is the part that watches, creates and deletes the scope's Pods. Other parts say which are needed.
type scopePods struct {
	// list has the Pods, oldest first, and runners are those among them.
	list    []*corev1.Pod
	runners []plan.Runner
	writes  *overlay[*corev1.Pod]
	tracker podtracker.Tracker
	hints   map[types.UID]hint
}

type podWrite = func() (*corev1.Pod, error)

// observe tells which runners are connected, and which are lost.
func (s *scopePods) observe(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	var list corev1.PodList
	if err := p.Client.List(ctx, &list, p.owned()...); err != nil {
		return err
	}
	s.list = s.writes.over(pointers(list.Items), p.now)
	slices.SortFunc(s.list, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})

	var beats map[string]int64
	if len(s.list) > 0 {
		var err error
		beats, err = p.Journal.Beats(ctx, p.scopeID())
		if err != nil {
			return journalError{err}
		}
		p.wakeIn(protocol.Heartbeat)
	}
	s.runners = s.tracker.Observe(p.now, s.list, beats)
	world.Runners = s.runners
	if state.Spec != nil && state.Spec.Workspace.Isolated {
		s.awaitLastCheckpoints(p, world.Runners, func(*corev1.Pod) bool { return true })
	}
	maps.DeleteFunc(s.hints, func(uid types.UID, _ hint) bool { return s.tracker.Pod(uid) == nil })
	return s.observeProgress(ctx, p, state, world)
}

// awaitLastCheckpoints lets the runners that are being stopped, and whose files would be lost with them, keep their
// leases until they have exited. They save the files meanwhile, and take no new tasks.
func (s *scopePods) awaitLastCheckpoints(p *pass, runners []plan.Runner, holdsFiles func(*corev1.Pod) bool) {
	for _, pod := range s.list {
		stopping := pod.DeletionTimestamp != nil && holdsFiles(pod) && !pods.Exited(pod)
		i := slices.IndexFunc(runners, func(runner plan.Runner) bool { return runner.UID == pod.UID })
		if stopping && i >= 0 && p.now.Sub(s.tracker.Pod(pod.UID).Ended) < protocol.PodGrace {
			runners[i].Loss, runners[i].HungUp = plan.Problem{}, true
		}
	}
}

// observeProgress reads how far the runs have got whose runners are lost.
func (s *scopePods) observeProgress(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	healthy := map[types.UID]bool{}
	for _, runner := range s.runners {
		healthy[runner.UID] = !runner.Loss.Exists()
	}
	world.Progress = map[string]int64{}
	for _, round := range state.Rounds {
		attempt := &round.Attempt
		if attempt.Lease.ID == "" || healthy[attempt.Lease.PodUID] {
			continue
		}
		progress, err := p.Journal.Progress(ctx, attempt.RunID)
		if err != nil {
			return journalError{err}
		}
		world.Progress[attempt.RunID] = progress
	}
	return nil
}

// create makes a number of Pods from a template. name sets the name of each.
func (s *scopePods) create(
	ctx context.Context, p *pass, template corev1.PodTemplateSpec, count int, name func(*corev1.Pod),
) error {
	create := func() (*corev1.Pod, error) {
		pod := &corev1.Pod{ObjectMeta: p.root.child(""), Spec: *template.Spec.DeepCopy()}
		pod.Labels, pod.Annotations = pods.Labels(template, pod.Labels), maps.Clone(template.Annotations)
		name(pod)
		return pod, p.Client.Create(ctx, pod)
	}
	created, err := inParallel(slices.Repeat([]podWrite{create}, count))
	for _, pod := range created {
		s.writes.put(pod, p.now)
	}
	return err
}

// delete deletes the given Pods, except those that are being deleted already.
func (s *scopePods) delete(ctx context.Context, p *pass, doomed []types.UID) error {
	var work []podWrite
	for _, pod := range s.list {
		seen := s.tracker.Pod(pod.UID)
		if !slices.Contains(doomed, pod.UID) || seen.Deleted || pod.DeletionTimestamp != nil {
			continue
		}
		work = append(work, func() (*corev1.Pod, error) {
			err := p.delete(ctx, pod)
			seen.Deleted = err == nil
			return nil, err
		})
	}
	_, err := inParallel(work)
	return err
}

// secretVars returns the names of the variables that envFrom takes from Secrets, whose values the runner keeps
// out of the journal.
func (d Deps) secretVars(ctx context.Context, namespace string, settings v1alpha1.PodSettings) ([]string, error) {
	var names []string
	for _, source := range settings.EnvFrom {
		ref := source.SecretRef
		if ref == nil {
			continue
		}
		var secret corev1.Secret
		err := d.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret)
		if ref.Optional != nil && *ref.Optional {
			err = client.IgnoreNotFound(err)
		}
		if err != nil {
			return nil, fmt.Errorf("envFrom: %w", err)
		}
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			names = append(names, source.Prefix+key)
		}
	}
	return names, nil
}
