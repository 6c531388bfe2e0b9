package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/plan"
)

// linger is how long a scope that has ended must be quiet before it gives up its memory.
const linger = 10 * time.Second

// scope is what this manager knows of a workflow or a lone task. All of it can be rebuilt from the journal
// and the API server.
type scope struct {
	uid types.UID
	parts

	// These outlast the parts. Forgetting a write could make a Pod twice, or take a new volume for a lost one.
	rootWrites   overlay[client.Object]
	podWrites    overlay[*corev1.Pod]
	volumeWrites overlay[*corev1.PersistentVolumeClaim]
	misreads     misreadCheck
	// usageChanged is set from outside the passes, by the journal.
	usageChanged atomic.Bool
	// tasksEdited is set from outside the passes too, when one of the scope's AgentTasks comes, goes or is edited.
	tasksEdited atomic.Bool
}

// parts take the steps of a pass.
type parts struct {
	log      scopeLog
	spec     specReader
	blockers blockerReader
	lists    listReader
	people   peopleReader
	usage    usageReader
	tasks    taskObjects
	pods     scopePods
	pools    runnerPools
	volume   volume
	status   statusWriter
	// lastBusy is when the scope last had something to do.
	lastBusy time.Time
}

// forget leaves the next pass to read all anew.
func (s *scope) forget() {
	s.parts = parts{}
	s.spec.misreads = &s.misreads
	s.usage.changed = &s.usageChanged
	s.tasks.listing.edited = &s.tasksEdited
	s.pods.writes = &s.podWrites
	s.volume.writes, s.volume.pods = &s.volumeWrites, &s.pods
	s.pools.pods, s.pools.volume = &s.pods, &s.volume
}

func (s *scope) newPass(deps *Deps, cached root) *pass {
	now := deps.Clock.Now().UTC().Round(0)
	latest := s.rootWrites.over([]client.Object{cached.Object}, now)[0]
	return &pass{Deps: deps, root: rootOf(latest), now: now, rootWrites: &s.rootWrites}
}

// run makes one pass.
func (s *scope) run(ctx context.Context, p *pass) error {
	decision, err := s.decide(ctx, p)
	if held, isHeld := errors.AsType[*heldError](err); isHeld {
		return hold(ctx, p, held)
	}
	if errors.Is(err, errQueued) {
		return showQueued(ctx, p)
	}
	if err != nil {
		return reportFailure(ctx, p, err)
	}

	// One of these failing, say on a quota, must not hold up the others.
	state := s.log.state
	err = errors.Join(
		s.volume.sync(ctx, p, state, decision),
		s.pools.sync(ctx, p, state, decision),
		s.tasks.sync(ctx, p, state),
		s.status.write(ctx, p, shownScope{state, &s.tasks, &s.usage, s.volume.name()}),
	)
	p.events.publish(p.scopeID(), p.now)
	if err == nil {
		s.forgetIfQuiet(p)
	}
	return err
}

// decide takes the scope as far as it can go, and commits that to the journal.
func (s *scope) decide(ctx context.Context, p *pass) (plan.Decision, error) {
	// Until the commit the state may be ahead of the journal, so neither an error nor a panic may leave it.
	sound := false
	defer func() {
		if !sound {
			s.forget()
		}
	}()

	world, err := s.observe(ctx, p)
	if err != nil {
		_, sound = errors.AsType[*heldError](err)
		return plan.Decision{}, err
	}
	decision, err := s.log.state.Decide(world)
	if err != nil {
		return decision, err
	}
	p.wakeAt(decision.Wake)
	s.lists.want(p, decision)
	if err := s.log.commit(ctx, p, decision, world.External); err != nil {
		return decision, err
	}
	// Runners that cannot write make no news, and their missing heartbeats are not their fault.
	if err := p.Journal.Unwritable(); err != nil && len(s.pods.list) > 0 {
		return decision, journalError{err}
	}
	sound = true
	return decision, nil
}

// observe has each part add what it sees to the world.
func (s *scope) observe(ctx context.Context, p *pass) (plan.World, error) {
	world := plan.World{Now: p.now}
	if err := s.tasks.observe(ctx, p, &world); err != nil {
		return world, err
	}
	if s.log.state == nil {
		s.lastBusy = p.now
		if err := s.log.load(ctx, p, s.tasks.objects); err != nil {
			return world, err
		}
	}
	type observer func(context.Context, *pass, *plan.State, *plan.World) error
	for _, observe := range []observer{
		s.spec.observe,
		s.blockers.observe,
		s.log.observeRestore,
		s.log.observeQueue,
		s.log.observeRequests,
		s.people.observe,
		s.lists.observe,
		s.usage.observe,
		s.volume.observe,
		s.pods.observe,
		s.volume.observeNode,
		s.volume.observePreparation,
		s.volume.inspect,
		s.pools.observe,
	} {
		if err := observe(ctx, p, s.log.state, &world); err != nil {
			return world, err
		}
	}
	return world, nil
}

func (s *scope) forgetIfQuiet(p *pass) {
	ended := s.log.state.Scope.Phase.Ended()
	// A volume's retention may run out days from now, and is no reason to keep the scope in memory until then.
	dueSoon := !p.wake.IsZero() && p.wake.Sub(p.now) <= expiryPoll
	if !ended || dueSoon {
		s.lastBusy = p.now
	}
	switch {
	case !ended:
	case p.now.Sub(s.lastBusy) >= linger:
		s.forget()
	default:
		p.wakeAt(s.lastBusy.Add(linger))
	}
}
