package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;create;delete

const (
	// leaseTime is how long a runner may be silent before its tasks move.
	leaseTime = 30 * time.Second
	idleTime  = 30 * time.Second
	// crashBackoff is how long a Pod that failed at its start stays, to be read and to slow a loop.
	crashBackoff = 10 * time.Second
	labelPool    = "belay.dev/pool"
)

// podWatch is what this manager has seen of a Pod. Its times start when the manager does, and again
// after any failure of the journal, so an outage expires no lease.
type podWatch struct {
	beats int64
	// seen, heard, used and ended are when it was first seen, last beat, last had a task and ended.
	seen, heard, used, ended time.Time
	// deleted is set once the Pod has been deleted, which the cache may not show yet.
	deleted bool
}

// template is an agent's Pod, and the key of the pool of such Pods.
type template struct {
	pool    string
	options pods.Options
}

// observePods tells which runners are connected, and which are lost.
func (p *pass) observePods(ctx context.Context) error {
	var list corev1.PodList
	if err := p.Client.List(ctx, &list, p.owned()...); err != nil {
		return err
	}
	now := p.world.Now
	p.podList = p.pods.over(pointers(list.Items), now)
	slices.SortFunc(p.podList, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	var beats map[string]int64
	if len(p.podList) > 0 {
		var err error
		if beats, err = p.Journal.Beats(ctx, string(p.uid)); err != nil {
			return journalError{err}
		}
		p.wakeIn(protocol.Heartbeat)
	}
	// If passes have stopped for long, it was this manager that was deaf.
	deaf := now.Sub(p.observed) > leaseTime/2
	p.observed = now

	watches, healthy := map[types.UID]*podWatch{}, map[types.UID]bool{}
	for _, pod := range p.podList {
		w := cmp.Or(p.watches[pod.UID], &podWatch{seen: now, heard: now, used: now})
		watches[pod.UID] = w
		count := beats[string(pod.UID)]
		if heard := max(count, -count); heard != w.beats || deaf {
			w.beats, w.heard = heard, now
		}
		runner := plan.Runner{Name: pod.Name, UID: pod.UID, Pool: pod.Labels[labelPool], Connected: count != 0, HungUp: count < 0}
		switch reason, message, ended := pods.Ended(pod); {
		case ended:
			runner.Loss, runner.Cause = reason, message
		case w.deleted:
			runner.Loss, runner.Cause = pods.ReasonDeleted, "Pod "+pod.Name+" was deleted"
		case runner.Connected && now.Sub(w.heard) >= leaseTime:
			runner.Loss, runner.Cause = "LeaseExpired", fmt.Sprintf("Pod %s sent no heartbeat for %s", pod.Name, leaseTime)
		}
		if runner.Loss != "" && w.ended.IsZero() {
			w.ended = now
		}
		if pod.Labels[v1alpha1.LabelRole] == pods.RoleRunner {
			p.world.Runners = append(p.world.Runners, runner)
			healthy[pod.UID] = runner.Loss == ""
		}
	}
	p.watches = watches
	maps.DeleteFunc(p.hints, func(uid types.UID, _ hint) bool { return watches[uid] == nil })

	p.world.Progress = map[string]int64{}
	for _, t := range p.state.Tasks {
		if t.Lease.ID != "" && !healthy[t.Lease.PodUID] {
			var err error
			if p.world.Progress[t.RunID], err = p.Journal.Progress(ctx, t.RunID); err != nil {
				return journalError{err}
			}
		}
	}
	p.observePreparation(ctx)
	return nil
}

// observePools finds each agent's pool, and what keeps its tasks from starting.
func (p *pass) observePools(ctx context.Context) error {
	spec := cmp.Or(p.world.Spec, p.state.Spec)
	if spec == nil {
		return nil
	}
	p.world.Pools = map[string]plan.Pool{}
	for name, agent := range spec.Agents {
		t, err := p.template(spec, agent)
		if err != nil {
			return err
		}
		pool := plan.Pool{Key: t.pool}
		if pool.Model, err = p.modelProblem(ctx, agent); err != nil {
			return err
		}
		pool.Reason, pool.Message = p.poolProblem(ctx, t)
		p.world.Pools[name] = pool
	}
	return nil
}

func (p *pass) template(spec *plan.Spec, agent *plan.Agent) (template, error) {
	options := pods.Options{Settings: agent.PodSettings, MCPServers: agent.MCPServers}
	if agent.UsesFiles {
		p.mountWorkspace(&options, spec)
	}
	if known, ok := p.templates[agent]; ok && known.options.OneNode == options.OneNode {
		return known, nil
	}
	pod, err := p.Pods.Runner(options)
	if err != nil {
		return template{}, err
	}
	data, err := json.Marshal(pod)
	sum := sha256.Sum256(fmt.Append(data, agent.Slots))
	p.templates[agent] = template{fmt.Sprintf("%x", sum[:8]), options}
	return p.templates[agent], err
}

// poolProblem says why the pool's newest Pod is not there or not starting.
func (p *pass) poolProblem(ctx context.Context, t template) (reason, message string) {
	if refused := p.refusals[t.pool].message; refused != "" {
		return "PodRefused", refused
	}
	if t.options.Claim != "" && p.world.Workspace.UID == "" && p.world.Workspace.Problem != "" {
		return "WorkspaceUnavailable", p.world.Workspace.Problem
	}
	for _, pod := range p.podList {
		if w := p.watches[pod.UID]; pod.Labels[labelPool] == t.pool && w.beats == 0 && !w.deleted {
			if reason, message = p.podProblem(ctx, pod); reason != "" {
				break
			}
		}
	}
	return reason, message
}

// syncPods creates the runner Pods that the decision asks for, and deletes those that it does not.
func (p *pass) syncPods(ctx context.Context) error {
	busy := map[types.UID]bool{}
	for _, t := range p.state.Tasks {
		if t.Lease.ID != "" {
			busy[t.Lease.PodUID] = true
		}
	}
	active := len(p.decision.Pods)+len(busy) > 0
	templates := map[string]template{}
	if spec := p.state.Spec; spec != nil {
		for _, agent := range spec.Agents {
			t, err := p.template(spec, agent)
			if err != nil {
				return err
			}
			templates[t.pool] = t
		}
	}

	// Busy Pods count first, then connected ones, so that it is the surplus which goes idle.
	runners := slices.Clone(p.world.Runners)
	slices.SortStableFunc(runners, func(a, b plan.Runner) int {
		return cmp.Or(firstIf(busy[a.UID], busy[b.UID]), firstIf(a.Connected, b.Connected))
	})
	var work []func() (*corev1.Pod, error)
	have := map[string]int{}
	for _, runner := range runners {
		w, now := p.watches[runner.UID], p.world.Now
		t, current := templates[runner.Pool]
		wanted := have[runner.Pool] < p.decision.Pods[runner.Pool]
		var keep bool
		switch {
		case runner.Loss != "":
			keep = wanted && !runner.Connected && !w.deleted && runner.Loss != pods.ReasonDeleted && now.Sub(w.ended) < crashBackoff
		case busy[runner.UID] || wanted:
			keep, w.used = true, now
		default:
			keep = active && current && now.Sub(w.used) < idleTime && (t.options.Claim == "" || !p.state.Root.Workspace.Preparing)
		}
		if !keep || runner.HungUp && !busy[runner.UID] {
			work = append(work, p.deletePod(ctx, runner.UID)...)
		} else if !runner.HungUp {
			have[runner.Pool]++
		}
	}
	_, err := inParallel(work)
	if err != nil {
		clear(p.watches) // so that the deletions are tried again
	}
	for pool, want := range p.decision.Pods {
		if want > have[pool] {
			p.createRunners(ctx, templates[pool], want-have[pool])
		} else {
			delete(p.refusals, pool)
		}
	}
	return err
}

func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// deletePod returns the write that deletes a Pod, unless that has been done.
func (p *pass) deletePod(ctx context.Context, uid types.UID) []func() (*corev1.Pod, error) {
	pod := p.podList[slices.IndexFunc(p.podList, func(pod *corev1.Pod) bool { return pod.UID == uid })]
	if p.watches[uid].deleted || pod.DeletionTimestamp != nil {
		return nil
	}
	p.watches[uid].deleted = true
	return []func() (*corev1.Pod, error){func() (*corev1.Pod, error) { return nil, p.delete(ctx, pod) }}
}

func (p *pass) deleteAllPods(ctx context.Context) error { return p.deletePodsOf(ctx, p.root) }

func (p *pass) createRunners(ctx context.Context, t template, count int) {
	if t.options.Claim != "" && p.claim == nil || !p.mayCreate(t.pool) {
		return
	}
	var spec corev1.PodTemplateSpec
	var err error
	if t.options.SecretVars, err = p.secretVars(ctx, p.root.GetNamespace(), t.options.Settings); err == nil {
		spec, err = p.Pods.Runner(t.options)
	}
	if err == nil {
		spec.Labels[labelPool] = t.pool
		create := func() (*corev1.Pod, error) {
			pod := p.newPod(spec)
			pod.GenerateName = shorten(p.root.GetName(), 50) + "-runner-"
			return pod, p.Client.Create(ctx, pod)
		}
		var created []*corev1.Pod
		created, err = inParallel(slices.Repeat([]func() (*corev1.Pod, error){create}, min(count, batch)))
		for _, pod := range created {
			p.pods.put(pod, p.world.Now)
		}
	}
	p.noteRefusal(t.pool, err)
}

func (p *pass) newPod(spec corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: p.root.child(""), Spec: *spec.Spec.DeepCopy()}
	pod.Annotations = maps.Clone(spec.Annotations)
	own := pod.Labels
	pod.Labels = maps.Clone(spec.Labels)
	maps.Copy(pod.Labels, own)
	return pod
}

// secretVars returns the names of the variables that envFrom takes from Secrets, whose values the
// runner keeps out of the journal.
func (d Deps) secretVars(ctx context.Context, namespace string, settings v1alpha1.PodSettings) (names []string, err error) {
	for _, source := range settings.EnvFrom {
		if ref := source.SecretRef; ref != nil {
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
	}
	return names, nil
}
