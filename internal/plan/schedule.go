package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

const (
	// startLimit bounds the wait for a runner, a model or the workspace.
	startLimit         = time.Hour
	defaultParallelism = 10
)

func (p *pass) parallelism() int { return int(cmp.Or(p.Spec.Parallelism, defaultParallelism)) }

func (p *pass) pool(round *Round) Pool {
	pool := p.world.Pools[round.Def.Agent.Name]
	if round.Def.Agent.UsesFiles {
		pool.Problem = cmp.Or(p.stranded(), pool.Problem)
	}
	return pool
}

// scheduler hands ready rounds to runners.
type scheduler struct {
	*pass
	freeSlots int
	// load counts the rounds on each runner, and busy has the keys of the pools whose runners have any.
	load map[types.UID]int
	busy map[string]bool
	// filesBusy is true if a round on a runner uses the workspace.
	filesBusy bool
	// awaitsPod is true if a round waits for a Pod that is on its way.
	awaitsPod bool
	demands   demands
}

// schedule hands ready rounds to runners, says what the others wait for, and how many Pods are needed.
func (p *pass) schedule() {
	s := &scheduler{pass: p, freeSlots: p.parallelism(),
		load: map[types.UID]int{}, busy: map[string]bool{}, demands: demands{}}
	var resuming, starting []*Round
	for round := range p.currentRounds() {
		if round.awaitsMerge() {
			continue
		}
		p.applyApprovals(round)
		switch {
		case round.hasRunner():
			s.countLease(round)
		case !round.isReady():
			round.Attempt.Stuck = time.Time{}
		case round.Attempt.Leases > 0:
			resuming = append(resuming, round)
		default:
			starting = append(starting, round)
		}
	}

	queue := slices.Concat(resuming, starting)
	for _, round := range queue {
		s.place(round)
	}
	for _, round := range queue {
		s.timeWait(round)
	}
	aheadOfNeed := !s.awaitsPod && !p.decision.LacksRoom && !p.world.ShortOfRoom
	p.sizePools(s.demands, aheadOfNeed)
	s.scheduleMerge(!p.decision.LacksRoom && !p.world.ShortOfRoom)
}

// applyApprovals frees a runner that was told another requireApproval, so that the next lease tells it anew.
func (p *pass) applyApprovals(round *Round) {
	if round.hasRunner() && round.Attempt.Lease.Approvals != approvals(round) {
		p.freeRunner(round)
		round.wait = p.ownWait(round)
	}
}

func approvals(round *Round) string { return strings.Join(round.Def.Agent.RequireApproval, ",") }

func (s *scheduler) countLease(round *Round) {
	pod := round.Attempt.Lease.PodUID
	s.freeSlots--
	s.load[pod]++
	s.filesBusy = s.filesBusy || round.Def.Agent.UsesFiles
	// A Pod of an earlier image or of earlier settings keeps its rounds, and needs no successor.
	i := slices.IndexFunc(s.world.Runners, func(runner Runner) bool { return runner.UID == pod })
	if key := s.pool(round).Key; i >= 0 && s.world.Runners[i].Pool == key {
		s.busy[key] = true
		s.demandOf(s.demands, round).now++
	}
}

// place gives a ready round a runner, or says what it waits for.
func (s *scheduler) place(round *Round) {
	if obstacle := s.obstacle(round); obstacle.kind != forNothing {
		round.wait = obstacle
		if obstacle.kind == forWorkspace {
			s.awaitWorkspace(round)
		}
		return
	}
	pool := s.pool(round)
	runner, found := s.freeRunnerFor(round)
	switch {
	case !found && pool.Problem.Exists() && !pool.NoRoom:
		// No Pod is likely to come, as with a mistyped image. So the round leaves its slot to others, and its
		// pool needs just one more Pod, which shows when that changes.
		round.wait = wait{kind: forRunner, problem: pool.Problem}
		s.demandOf(s.demands, round).probe = true
	case s.freeSlots <= 0:
		round.wait = wait{kind: forSlot}
	case found && round.UID != "":
		s.grant(round, runner)
		s.countLease(round)
	default:
		round.wait = wait{kind: forRunner, problem: pool.Problem}
		s.demandOf(s.demands, round).now++
		s.awaitsPod = true
		if pool.NoRoom {
			// The room may be held by an idle Pod of another pool, which a later round could use.
			s.decision.LacksRoom = true
		} else {
			s.freeSlots--
		}
	}
}

// obstacle returns what a round would have to wait for even if it had a runner.
func (p *pass) obstacle(round *Round) wait {
	switch {
	case round.UID == "" && p.world.ObjectProblem != "":
		return wait{kind: forObject, problem: Problem{v1alpha1.ReasonCreateFailed, p.world.ObjectProblem}}
	case round.Kind == statelog.KindPerson:
		return wait{kind: forObject}
	case round.Kind == statelog.KindFanOut && round.UID == "":
		return wait{kind: forObject}
	case round.Kind == statelog.KindFanOut:
		return wait{kind: forList}
	case p.pool(round).ModelProblem != "":
		return p.modelWait(round)
	case round.Def.Agent.UsesFiles:
		return p.workspaceWait(round)
	}
	return wait{}
}

func (s *scheduler) freeRunnerFor(round *Round) (Runner, bool) {
	key := s.pool(round).Key
	for _, runner := range s.world.Runners {
		if runner.Pool == key && runner.usable() && s.load[runner.UID] < round.Def.Agent.Slots {
			return runner, true
		}
	}
	return Runner{}, false
}

// grant gives a round a lease, and begins an attempt unless one is under way.
func (p *pass) grant(round *Round, runner Runner) {
	attempt := &round.Attempt
	t := statelog.Transition{Cause: statelog.Leased}
	switch {
	case round.Stage != working:
		p.newAttempt(round)
		t.Cause = statelog.Started
	case attempt.Losses.Last.Pod != "":
		t.Cause, t.Loss = statelog.Resumed, attempt.Losses.Last
		attempt.Losses.Last = statelog.Loss{}
	}
	newLease(round, runner)
	round.wait = wait{}
	p.startClock(round)
	p.move(round, v1alpha1.Running, t)
}

func newLease(round *Round, runner Runner) {
	attempt := &round.Attempt
	attempt.Leases++
	attempt.Lease = statelog.Lease{
		ID:  fmt.Sprintf("%s.%d", attempt.RunID, attempt.Leases),
		Pod: runner.Name, PodUID: runner.UID, Approvals: approvals(round),
	}
}

// timeWait has a round's wait count against startLimit, unless it only queues behind other work. With room for
// one Pod, the last of five long tasks waits for hours, and nothing is wrong.
func (s *scheduler) timeWait(round *Round) {
	queues := round.hasRunner() || round.wait.kind == forSlot
	switch round.wait.kind {
	case forRunner:
		pool := s.pool(round)
		queues = s.busy[pool.Key] || pool.NoRoom && len(s.load) > 0
	case forWorkspace:
		// A restore waits for the tasks that are reading the files.
		queues = s.filesBusy
	}
	if queues {
		round.Attempt.Stuck = time.Time{}
		return
	}
	if round.Attempt.Stuck.IsZero() {
		round.Attempt.Stuck = s.now
	}
	s.wakeAt(round.Attempt.Stuck.Add(startLimit))
}

// failStuck ends the rounds that have waited too long to start, with the cause. A retry would only wait again.
func (p *pass) failStuck() (changed bool) {
	for round := range p.currentRounds() {
		stuck := round.Attempt.Stuck
		if !round.isReady() || stuck.IsZero() || !p.due(stuck.Add(startLimit)) {
			continue
		}
		round.wait = p.obstacle(round)
		if round.wait.kind == forNothing {
			round.wait = wait{kind: forRunner, problem: p.pool(round).Problem}
		}
		message := fmt.Sprintf("it could not start within %s: %s", startLimit, explain(p.statusOf(round)))
		p.end(round, statelog.Failed, Problem{v1alpha1.ReasonStartTimeout, message})
		changed = true
	}
	return changed
}

// ReadySince returns when the last thing happened that a round's first lease had to wait for in the graph.
func (s *State) ReadySince(round *Round) time.Time {
	ready := round.bornAt
	for _, blocker := range s.Blockers(round) {
		if blocker.End.Time.After(ready) {
			ready = blocker.End.Time
		}
	}
	return ready
}
