package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/controller/podtracker"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
)

// shortageTime is how long after a Pod has found no room the scope keeps no Pod that it does not need.
// Without it, a Pod that has just given way would be started again and take the room back.
const shortageTime = 5 * time.Minute

// runnerPools is the part that gives each pool as many runner Pods as the planner asks for.
type runnerPools struct {
	pods   *scopePods
	volume *volume

	// pools are those of the agents of one spec, by the agents' names.
	pools map[string]*pool
	of    poolSource
	// refusals go by the pools' keys.
	refusals map[string]*refusal
	// lastShortage is when one of the scope's Pods was last seen to find no room.
	lastShortage time.Time
}

// poolSource is all that the pools depend on.
type poolSource struct {
	spec    *plan.Spec
	oneNode bool
	moves   int
}

// pool is the Pods that an agent needs. Agents with the same key share them.
type pool struct {
	key     string
	options pods.Options
	// merges marks the pool that merges the copies of an isolated workspace, and runs no agent.
	merges bool
}

// observe finds each agent's pool, and what keeps its tasks from starting.
func (r *runnerPools) observe(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	spec := cmp.Or(world.Spec, state.Spec)
	if spec == nil {
		return nil
	}
	r.definePools(p, spec)
	world.Pools = map[string]plan.Pool{}
	for name, agent := range spec.Agents {
		seen := r.problem(ctx, p, r.pools[name], world.Volume)
		problem, err := modelProblem(ctx, p, agent)
		if err != nil {
			return err
		}
		if problem != "" && !state.Scope.Phase.Ended() {
			p.wakeIn(time.Second) // Secrets are not watched.
		}
		seen.ModelProblem = problem
		world.Pools[name] = seen
	}

	if merges := r.pools[plan.MergePool]; merges != nil {
		world.Pools[plan.MergePool] = r.problem(ctx, p, merges, world.Volume)
	}

	return r.observeRoom(ctx, p, state, world)
}

// observeRoom tells whether a Pod that the scope needs has lately found no room.
func (r *runnerPools) observeRoom(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	// Only an agent that has files can start a job.
	hasFiles := state.Scope.Workspace.UID != "" || r.of.spec.Workspace.Isolated
	if len(r.pods.runners) > 0 && hasFiles {
		waits, err := p.Journal.JobWaitsForRoom(ctx, p.scopeID())
		if err != nil {
			return journalError{err}
		}
		if waits {
			r.lastShortage = p.now
		}
	}
	world.ShortOfRoom = r.shortOfRoom(p)
	return nil
}

func (r *runnerPools) shortOfRoom(p *pass) bool { return p.now.Sub(r.lastShortage) < shortageTime }

func (r *runnerPools) definePools(p *pass, spec *plan.Spec) {
	source := poolSource{spec, r.volume.needsOneNode(spec), r.volume.moves}
	if r.of == source {
		return
	}
	r.of, r.pools = source, map[string]*pool{}
	for name, agent := range spec.Agents {
		options := pods.Options{Settings: agent.PodSettings, MCPServers: agent.MCPServers}
		if agent.UsesFiles {
			r.volume.mount(&options, p.root, spec)
		}
		if agent.Pushes {
			options = pods.Options{Settings: firstWithFiles(spec), PushTo: spec.Workspace.Git}
		}
		r.pools[name] = &pool{key: poolKey(p, options, agent.Slots), options: options}
	}
	if spec.Workspace.Isolated {
		options := pods.ForMerges(firstWithFiles(spec))
		// No agent's pool has such a key, so no agent's program ever runs in this Pod.
		r.pools[plan.MergePool] = &pool{key: "merge-" + poolKey(p, options, 1), options: options, merges: true}
	}
}

func poolKey(p *pass, options pods.Options, slots int) string {
	// If no Pod can be made from the options, that is told once one is needed.
	template, _ := p.Pods.Runner(options)
	data, _ := json.Marshal(template) // Nothing in a Pod can fail to marshal.
	sum := sha256.Sum256(fmt.Append(data, slots))
	return fmt.Sprintf("%x", sum[:8])
}

// problem says why a pool's next Pod is not there or not starting.
func (r *runnerPools) problem(ctx context.Context, p *pass, pool *pool, volume plan.Volume) plan.Pool {
	seen := plan.Pool{Key: pool.key}
	if refused := r.refusals[pool.key]; refused != nil && refused.message != "" {
		seen.Problem = plan.Problem{Reason: v1alpha1.ReasonPodRefused, Message: refused.message}
		seen.NoRoom = refused.forQuota
		return seen
	}
	if pool.options.Claim != "" && volume.UID == "" && volume.Problem != "" {
		seen.Problem = plan.Problem{Reason: v1alpha1.ReasonWorkspaceUnavailable, Message: volume.Problem}
		return seen
	}
	for _, pod := range r.pods.list {
		tracked := r.pods.tracker.Pod(pod.UID)
		if pod.Labels[podtracker.LabelPool] != pool.key || tracked.Connected() || tracked.Deleted {
			continue
		}
		seen.Problem = r.pods.problem(ctx, p, pod, r.volume.claim)
		if seen.Problem.Exists() {
			seen.NoRoom = seen.Problem.Reason == corev1.PodReasonUnschedulable
			seen.Misplaced = r.volume.misplacement(p, pod)
			break
		}
	}
	return seen
}

// modelProblem says why an agent cannot call its model, or returns "".
func modelProblem(ctx context.Context, p *pass, agent *plan.Agent) (string, error) {
	if agent.Pushes {
		return "", nil
	}
	chain, err := p.Models.Chain(ctx, p.root.GetNamespace(), agent.ModelName())
	if problem, unusable := errors.AsType[*agentmodel.UnusableError](err); unusable {
		if len(chain) == 0 && problem.Reason == agentmodel.ReasonMissing && !agent.NeedsModel() {
			return "", nil
		}
		return problem.Message, nil
	}
	if problem := unpriced(ctx, p, agent); problem != nil && agent.NeedsModel() {
		return problem.Error(), err
	}
	return "", err
}

// sync creates the runner Pods that the decision asks for, and deletes those that are of no more use.
func (r *runnerPools) sync(ctx context.Context, p *pass, state *plan.State, decision plan.Decision) error {
	if decision.LacksRoom {
		r.lastShortage = p.now
	}
	surplus, have := r.pods.tracker.Sort(p.now, r.pods.runners, r.needs(p, state, decision))
	err := r.pods.delete(ctx, p, surplus)

	byKey := map[string]*pool{}
	for _, pool := range r.pools {
		byKey[pool.key] = pool
	}
	for key, pool := range byKey {
		if missing := decision.Pods[key] - have[key]; missing > 0 {
			r.createRunners(ctx, p, state, pool, missing)
		} else {
			delete(r.refusals, key)
		}
	}
	return err
}

func (r *runnerPools) needs(p *pass, state *plan.State, decision plan.Decision) podtracker.Needs {
	needs := podtracker.Needs{Pods: decision.Pods, Busy: map[types.UID]bool{}, MayIdle: map[string]bool{}}
	for _, round := range state.Rounds {
		if lease := &round.Attempt.Lease; lease.ID != "" {
			needs.Busy[lease.PodUID] = true
		}
	}
	working := len(needs.Pods) > 0 || len(needs.Busy) > 0
	for _, pool := range r.pools {
		// A clone or a restore waits until no Pod has the volume.
		inTheWay := r.shortOfRoom(p) || pool.options.Claim != "" && state.Scope.Workspace.Preparing
		needs.MayIdle[pool.key] = working && !inTheWay
	}
	return needs
}

func (r *runnerPools) createRunners(ctx context.Context, p *pass, state *plan.State, pool *pool, count int) {
	if r.refusals == nil {
		r.refusals = map[string]*refusal{}
	}
	refused := cmp.Or(r.refusals[pool.key], &refusal{})
	r.refusals[pool.key] = refused
	awaitsVolume := pool.options.Claim != "" && r.volume.claim == nil
	if awaitsVolume || !refused.mayTry(p) {
		return
	}
	template, err := runnerTemplate(ctx, p, pool)
	if err == nil && pool.options.Claim != "" {
		r.volume.steer(&template, state)
	}
	if err == nil {
		const prefixLength = 50 // The API server adds five letters, and a Pod's name is its host name.
		role := "-runner-"
		if pool.merges {
			role = "-merge-"
		}
		name := func(pod *corev1.Pod) { pod.GenerateName = shorten(p.root.GetName(), prefixLength) + role }
		err = r.pods.create(ctx, p, template, min(count, batch), name)
	}
	refused.note(p, err)
}

func runnerTemplate(ctx context.Context, p *pass, pool *pool) (template corev1.PodTemplateSpec, err error) {
	options := pool.options
	options.SecretVars, err = p.secretVars(ctx, p.root.GetNamespace(), options.Settings)
	if err != nil {
		return template, err
	}
	template, err = p.Pods.Runner(options)
	if err == nil {
		template.Labels[podtracker.LabelPool] = pool.key
	}
	return template, err
}
