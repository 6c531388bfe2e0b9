package plan

import (
	"cmp"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// sumUp gives the workflow or lone task its status and its times.
func (p *pass) sumUp() {
	p.Scope.Invalid = p.world.Invalid != nil
	p.Status = p.scopeStatus()
	if p.Status.Phase != p.Scope.Phase {
		cause := statelog.Summed
		if p.Scope.Invalid {
			cause = statelog.Invalid
		}
		p.moveScope(p.Status, statelog.Transition{Cause: cause})
	}

	scope := &p.Scope
	if scope.Started.IsZero() && slices.ContainsFunc(p.Rounds, (*Round).hasStarted) {
		scope.Started = p.now
	}
	switch {
	case !scope.Phase.Ended():
		scope.Ended = time.Time{}
	case scope.Ended.IsZero() || len(p.decision.Outputs) > 0:
		scope.Ended = p.now
	}
	if p.Spec != nil && !p.Spec.Lone {
		p.runWorkflowClock()
	}
}

// runWorkflowClock counts the time against the workflow's timeout, which waiting for a person and the
// finally tasks do not.
func (p *pass) runWorkflowClock() {
	counts := (p.Scope.Phase == v1alpha1.Running || p.Scope.Phase == v1alpha1.Pending) && !p.isInFinally()
	runClock(&p.Scope.Clock, counts, p.now)
	if timeout := p.Spec.Timeout.Or(0); timeout > 0 && counts {
		left := timeout - elapsed(p.Scope.Clock, p.now)
		p.wakeAt(p.now.Add(max(left, time.Nanosecond)))
	}
}

func (p *pass) scopeStatus() statelog.Status {
	if p.Scope.Invalid {
		const longest = 4096
		message := OneLine(p.world.Invalid.Error(), longest)
		return statelog.Status{Phase: v1alpha1.Failed, Reason: v1alpha1.ReasonInvalidSpec, Message: message}
	}
	halt := p.Scope.Halt
	switch {
	case p.Spec.Lone && (halt.Cause == "" || halt.Cause == statelog.HaltCancelled):
		return p.current[statelog.LoneID].Status
	case p.hasWorkLeft():
		return p.statusUnderWay()
	case p.hasTasksLeft():
		return p.statusInFinally()
	}
	return p.withFinally(p.ending())
}

func (p *pass) hasTasksLeft() bool {
	return p.anyCurrent(func(round *Round) bool { return !round.isOver() })
}

// ending returns how the work has ended, given that none is left.
func (p *pass) ending() statelog.Status {
	if p.Scope.Halt.Cause != "" {
		return haltStatus(p.Scope.Halt)
	}
	failures := slices.DeleteFunc(p.failures(), func(round *Round) bool { return round.Def.Finally })
	partial := slices.DeleteFunc(p.completedWithFailures(), func(round *Round) bool { return round.Def.Finally })
	switch {
	case p.stop.by != nil && (len(failures) == 0 || p.stop.by.Route.Fired.End == string(v1alpha1.Failed)):
		return stopStatus(p.stop.by)
	case len(failures) > 0:
		return p.failureStatus(failures[0])
	case len(partial) > 0:
		message := partial[0].name() + ": " + partial[0].End.Message
		return statelog.Status{Phase: v1alpha1.Completed, Reason: v1alpha1.ReasonItemsFailed, Message: message}
	}
	return p.completedStatus()
}

// telling has, of the rounds that are not over, the one of each sort that a workflow's status may tell of.
type telling struct {
	active, troubled, overspent, asking, suspended, last *Round
}

func (p *pass) tellingRounds() (rounds telling) {
	for round := range p.currentRounds() {
		if round.isOver() {
			continue
		}
		rounds.last = round
		switch {
		case round.wait.kind == forBudget:
			rounds.overspent = cmp.Or(rounds.overspent, round)
		case round.wait.kind == forAnswer:
			rounds.asking = cmp.Or(rounds.asking, round)
		case round.wait.kind == forResume:
			rounds.suspended = cmp.Or(rounds.suspended, round)
		case round.isActive():
			rounds.active = round
			if round.wait.kind == forRetry || round.wait.problem.Exists() {
				rounds.troubled = cmp.Or(rounds.troubled, round)
			}
		}
	}
	return rounds
}

// statusUnderWay returns the status of a workflow that has not ended. It says why a task waits, so that the
// workflow's own row in kubectl get does.
func (p *pass) statusUnderWay() statelog.Status {
	if p.world.Suspend {
		return statelog.Status{Phase: v1alpha1.Suspended, Reason: v1alpha1.ReasonSuspended, Message: suspendedMessage}
	}
	rounds := p.tellingRounds()
	needsPerson := cmp.Or(rounds.overspent, rounds.asking)
	started := !p.Scope.Started.IsZero() || p.anyCurrent((*Round).hasStarted)
	switch {
	case rounds.active != nil && !started:
		return statusAbout(v1alpha1.Pending, cmp.Or(rounds.troubled, rounds.active))
	case rounds.active != nil:
		return statusAbout(v1alpha1.Running, cmp.Or(rounds.troubled, needsPerson))
	case needsPerson != nil:
		return statusAbout(v1alpha1.WaitingInput, needsPerson)
	case rounds.suspended != nil:
		return statusAbout(v1alpha1.Suspended, rounds.suspended)
	}
	return statusAbout(v1alpha1.Running, rounds.last)
}

// statusAbout returns a workflow's status that tells of a round, which may be nil.
func statusAbout(phase v1alpha1.Phase, round *Round) statelog.Status {
	if round == nil {
		return statelog.Status{Phase: phase}
	}
	status := statelog.Status{Phase: phase, Reason: round.Status.Reason, Message: round.Status.Message}
	if round.wait.kind != forBudget { // A budget is not the task's own.
		status.Message = round.name() + ": " + status.Message
	}
	return status
}

// Progress returns how many of the tasks have completed or were not needed, and how many there are.
func (s *State) Progress() (done, all int) {
	for round := range s.currentRounds() {
		all++
		if round.Phase.Succeeded(round.Status.Reason) {
			done++
		}
	}
	return done, all
}
