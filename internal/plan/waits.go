package plan

import (
	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// outlook is what lies ahead of a current round that has not ended. It is not stored: each pass works it out
// from the other rounds and the world, as often as those change.
type outlook struct {
	assessed bool
	// At most one of wait and skip is set. With neither, the round is on a runner.
	wait wait
	skip skip
	// heldBy is the wait of the request that the pass has left unanswered, if it has.
	heldBy wait

	// atRest is set last in a pass. See AtRest.
	atRest bool

	// open are the rounds upstream that it waits for, and openExternal the AgentTasks of other scopes.
	open         []*Round
	openExternal []string
	// barredBy are the rounds upstream whose ends keep it from running.
	barredBy []*Round
}

// wait is what keeps a round from going on.
type wait struct {
	kind waitKind
	// name is that of the task, workflow or AgentModel that it waits for, where the kind needs one.
	name string
	// problem is what the controller has seen to be wrong, where it has.
	problem Problem
}

type waitKind int

const (
	forNothing waitKind = iota

	// A round that waits for one of these is Blocked.
	forBlockers
	forMissingBlocker
	forOtherWorkflow
	forRow
	forWork

	// These need a person.
	forResume
	forAnswer
	forBudget
	forValidSpec

	// These need another task, or time.
	forClaimer
	forCreatedTasks
	forOutput
	forCreator
	forItems
	forFanOut
	forTurn
	forRetry
	forStore
	forMerge

	// A round that waits for one of these, and has no runner, is ready: the scheduler deals with it.
	forSlot
	forObject
	forList
	forModel
	forWorkspace
	forRunner
)

// isReady reports whether the round needs nothing from a person or from another task in order to run.
func (r *Round) isReady() bool { return r.wait.kind >= forSlot && !r.hasRunner() }

// isActive reports whether the round will move without a person or another task.
func (r *Round) isActive() bool {
	return r.isReady() || r.hasRunner() || r.wait.kind == forRetry || r.wait.kind == forMerge
}

// isOver reports whether the round has ended, or is skipped as things stand.
func (r *Round) isOver() bool { return r.hasEnded() || r.skip.kind != notSkipped }

// Open returns the names of the tasks that the round is blocked by and still waits for.
func (r *Round) Open() []string {
	if r.isOver() {
		return nil
	}
	names := append([]string(nil), r.openExternal...)
	for _, upstream := range r.open {
		names = append(names, upstream.name())
	}
	return names
}

// assessAll works out the outlook of every current round.
func (p *pass) assessAll() {
	p.countItems()
	for round := range p.currentRounds() {
		round.assessed = false
	}
	for round := range p.currentRounds() {
		p.assess(round)
	}
}

// assess works out a round's outlook, and first those of its blockers.
func (p *pass) assess(round *Round) {
	if round.assessed {
		return
	}
	round.outlook = outlook{assessed: true, heldBy: round.heldBy}
	if round.hasEnded() {
		return
	}
	if round.isNew() {
		round.wait, round.skip = p.lookUpstream(round)
	}
	if round.wait.kind == forNothing && round.skip.kind == notSkipped {
		round.wait = p.ownWait(round)
	}
}

// ownWait returns what a round waits for once nothing upstream holds it back. The first case that holds wins.
func (p *pass) ownWait(round *Round) wait {
	switch {
	case round.awaitsMerge():
		return p.mergeWait(round)
	case p.suspended(round):
		return wait{kind: forResume}
	case round.Stage == finished:
		return wait{kind: forCreatedTasks}
	case round.Stage == working && round.Kind == statelog.KindFanOut:
		return wait{kind: forItems}
	case round.Attempt.ClaimedBy != "":
		return wait{kind: forClaimer, name: p.current[round.Attempt.ClaimedBy].name()}
	case round.heldBy.kind != forNothing:
		return round.heldBy
	case round.Questions.Open != nil:
		return wait{kind: forAnswer}
	case storeProblem(round).Exists():
		return wait{kind: forStore, problem: storeProblem(round)}
	case round.hasRunner():
		return p.modelWait(round)
	case round.Stage == backingOff && !p.due(round.Attempt.Retry.At):
		return wait{kind: forRetry}
	case !round.isNew():
		return wait{kind: forSlot}
	case round.Created != nil && !round.Created.Released:
		return wait{kind: forCreator}
	case round.IsItem() && !p.takeTurn(round):
		return wait{kind: forTurn}
	case p.world.Invalid != nil:
		return wait{kind: forValidSpec}
	case round.Def.hasConversation() && p.lacksBudget(round.Def.Agent.ModelName()):
		return p.budgetWait(round.Def.Agent.ModelName())
	}
	return wait{kind: forSlot}
}

// modelWait returns the wait of an agent whose model cannot be called, or none.
func (p *pass) modelWait(round *Round) wait {
	if problem := p.pool(round).ModelProblem; problem != "" {
		return wait{kind: forModel, problem: Problem{v1alpha1.ReasonModelUnavailable, problem}}
	}
	return wait{}
}

// phaseAhead returns the phase that goes with a round's outlook. A round whose attempt is under way stays
// Running while it waits for a runner or for another task.
func (r *Round) phaseAhead() v1alpha1.Phase {
	switch {
	case r.hasEnded():
		return r.Phase
	case r.skip.kind == scopeHalted, r.skip.kind == creatorEnded, r.skip.kind == tooManyFailures:
		return v1alpha1.Cancelled
	case r.skip.kind != notSkipped:
		return v1alpha1.Skipped
	}
	switch r.wait.kind {
	case forBlockers, forMissingBlocker, forOtherWorkflow, forRow, forWork:
		return v1alpha1.Blocked
	case forResume:
		return v1alpha1.Suspended
	case forAnswer, forBudget:
		return v1alpha1.WaitingInput
	}
	if r.Stage == stageNew || r.Stage == backingOff {
		return v1alpha1.Pending
	}
	return v1alpha1.Running
}

// showWaits gives each round the phase of its outlook. That comes last, so that a round which is unblocked
// and started in one pass goes straight from Blocked to Running.
func (p *pass) showWaits() {
	for round := range p.currentRounds() {
		phase := round.phaseAhead()
		switch {
		case phase == round.Phase:
		case round.skip.kind != notSkipped:
			p.move(round, phase, statelog.Transition{Cause: statelog.Skipped})
		default:
			p.move(round, phase, statelog.Transition{Cause: statelog.Waiting})
		}
	}
	for _, round := range p.Rounds {
		status := p.statusOf(round)
		round.atRest = status == round.Status && (round.hasEnded() || round.wait.kind == forTurn)
		round.Status = status
	}
}

// AtRest reports whether the last pass has changed nothing of a round that has ended, or of an item that waits for
// its turn. In a large scope that is true of nearly all.
func (r *Round) AtRest() bool { return r.atRest }
