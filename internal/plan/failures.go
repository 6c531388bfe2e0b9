package plan

import (
	"fmt"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// failures returns the current rounds of declared tasks that keep the workflow from completing.
func (p *pass) failures() (rounds []*Round) {
	for _, def := range p.Spec.Order {
		if round := p.current[def.ID]; p.isFailure(round) {
			rounds = append(rounds, round)
		}
	}
	return rounds
}

func (p *pass) isFailure(round *Round) bool {
	fired := round.Route.Fired
	switch {
	case !round.hasEnded() || round.Route.Passed:
		return false
	case round.End.Cause == statelog.Interrupted:
		// That is no fault of its own, but it must not hide the failure of a task that it created.
		return p.failedDescendant(round) != nil
	case fired != nil && fired.End != "":
		return fired.End != string(v1alpha1.Completed)
	case !round.completed():
		// A row that leads to a handler does not make a failure a success.
		return true
	case fired != nil:
		return false
	}
	// Its end has not been routed. That is a failure unless only the stop of the scope came in between.
	row, hasRow := p.rowFor(round)
	if !hasRow {
		return !round.passes()
	}
	return row.End == string(v1alpha1.Failed) || p.atLimit(row)
}

// failedDescendant returns a failed task that descends from a round, or nil. A fan-out may have some.
func (p *pass) failedDescendant(round *Round) *Round {
	var allowed int32
	if round.Def.forEach != nil {
		allowed = round.Def.forEach.MaxFailures
	}
	for _, child := range p.children(round) {
		failed := child
		if child.End.Cause != statelog.Failed && child.End.Cause != statelog.TimedOut {
			failed = p.failedDescendant(child)
		}
		if failed == nil {
			continue
		}
		if allowed == 0 {
			return failed
		}
		allowed--
	}
	return nil
}

// loopedOut returns the row that a declared task's end would take if the row were not at its limit.
func (p *pass) loopedOut(round *Round) (v1alpha1.Transition, bool) {
	row, hasRow := p.rowFor(round)
	return row, hasRow && round.Created == nil && round.Route.Fired == nil && p.atLimit(row)
}

// failureStatus returns the status of a workflow that a round keeps from completing.
func (p *pass) failureStatus(round *Round) statelog.Status {
	if round.End.Cause == statelog.Interrupted {
		round = p.failedDescendant(round)
	}
	status := statelog.Status{Phase: v1alpha1.Failed}
	endedWith := fmt.Sprintf("task %q ended with %q", round.ID, round.Event())
	row, loopedOut := p.loopedOut(round)
	switch {
	case round.Route.Fired != nil && round.Route.Fired.End != "":
		return stopStatus(round)
	case loopedOut:
		status.Reason = v1alpha1.ReasonLoopLimitExceeded
		status.Message = fmt.Sprintf("%s, and that transition has led to %q %d times, its limit",
			endedWith, row.To, rowLimit(row))
	case round.completed():
		status.Reason = v1alpha1.ReasonUnhandledOutcome
		status.Message = endedWith + ", and no transition says what follows"
	case round.Event() == "":
		status.Reason = v1alpha1.ReasonTaskCancelled
		status.Message = fmt.Sprintf("task %q was cancelled", round.ID)
	default:
		status.Reason = v1alpha1.ReasonTaskFailed
		status.Message = endedWith + ": " + explain(round.EndStatus())
	}
	return status
}

// stopStatus returns the status of a workflow that a round's row has ended.
func stopStatus(by *Round) statelog.Status {
	return statelog.Status{
		Phase:   v1alpha1.Phase(by.Route.Fired.End),
		Reason:  v1alpha1.ReasonEndedByTransition,
		Message: fmt.Sprintf("task %q ended with %q, which ends the workflow", by.ID, by.Event()),
	}
}
