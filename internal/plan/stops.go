package plan

import (
	"fmt"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// stop is why nothing more is to run. Its zero value is none.
type stop struct {
	halted bool
	// by is the round that took a row with an end, if the scope is not halted.
	by *Round
}

// findStop looks for a halt, and else for the last firing of a row with an end.
func (p *pass) findStop() {
	p.stop = stop{halted: p.Scope.Halt.Cause != ""}
	if p.stop.halted {
		return
	}
	for round := range p.currentRounds() {
		fired := round.Route.Fired
		if fired == nil || fired.End == "" {
			continue
		}
		if p.stop.by == nil || fired.Number > p.stop.by.Route.Fired.Number {
			p.stop.by = round
		}
	}
}

// stopped reports whether the stop applies to a round. A row's end does not apply to the rounds that a retry, an
// edit or a rewind has made since, nor to the tasks that those created. A task that the end kept from starting
// gets no new round, and so stays skipped.
func (p *pass) stopped(round *Round) bool {
	if round.Def.Finally {
		return p.haltStopsFinally(round)
	}
	if p.stop.by == nil {
		return p.stop.halted
	}
	born := max(round.Born, p.current[p.declaredAncestor(round)].Born)
	return born <= p.stop.by.Route.Fired.Commit
}

// interruption returns why a round is not to run though the graph would let it: the scope has stopped, or a
// task that it descends from has ended without completing.
func (p *pass) interruption(round *Round) skip {
	switch stopped := p.stopped(round); {
	case stopped && p.stop.halted:
		return skip{kind: scopeHalted}
	case stopped:
		return skip{kind: scopeStopped, by: p.stop.by}
	}
	for ancestor := p.creator(round); ancestor != nil; ancestor = p.creator(ancestor) {
		if ancestor.hasEnded() && !ancestor.completed() {
			return skip{kind: creatorEnded, by: ancestor}
		}
	}
	return skip{}
}

// applyInterruptions ends the started rounds that are interrupted. Where an interruption is over, the task goes
// on in a new round from where it stopped.
func (p *pass) applyInterruptions() (changed bool) {
	for round := range p.currentRounds() {
		if !round.hasStarted() {
			continue
		}
		why := p.interruption(round)
		interrupted := why.kind != notSkipped
		switch {
		case !interrupted && round.End.Cause == statelog.Interrupted:
			p.goOn(round)
		case !interrupted || round.hasEnded() || p.outlastsStop(round):
			continue
		case round.Stage == working && round.Attempt.ClaimedBy != "":
			p.unclaim(round)
		default:
			p.end(round, statelog.Interrupted, p.explainSkip(why))
		}
		changed = true
	}
	return changed
}

// watchHalts halts the scope if something calls for that, and it has work left.
func (p *pass) watchHalts() {
	halt := p.haltCalledFor()
	if p.Scope.Halt.Cause != "" || halt.Cause == "" {
		return
	}
	// Work that has just come to its own end keeps that end, so first see whether it has.
	p.repeat(func() bool { return p.followEnds() || p.skipUnneeded() })
	// A cancel or the timeout does not stop the finally tasks, so it changes nothing once only those are left.
	sparesFinally := halt.Cause == statelog.HaltCancelled || halt.Cause == statelog.HaltTimeout
	if p.hasWorkLeft() || !sparesFinally && p.hasTasksLeft() {
		p.Scope.Halt = halt
	}
}

func (p *pass) haltCalledFor() statelog.Halt {
	timeout := p.Spec.Timeout.Or(0)
	switch {
	case p.world.Restored != "":
		return statelog.Halt{Cause: statelog.HaltRestored, Message: p.world.Restored}
	case p.world.Cancel:
		message := fmt.Sprintf("cancelled through spec.cancel by %s", p.actor(p.world.Names.Cancel))
		return statelog.Halt{Cause: statelog.HaltCancelled, Message: message}
	case p.Scope.Workspace.Gone:
		message := "the workspace's volume was deleted with files that the store lacks; " +
			"a retry runs the tasks that wrote to it again"
		return statelog.Halt{Cause: statelog.HaltWorkspaceLost, Message: message}
	case p.preparationFailed():
		message := OneLine(p.world.Volume.Problem, causeLength) + "; mend that, and edit the spec or retry"
		return statelog.Halt{Cause: statelog.HaltWorkspaceFailed, Message: message}
	case timeout > 0 && elapsed(p.Scope.Clock, p.now) >= timeout:
		message := fmt.Sprintf("the workflow ran longer than its timeout of %s", timeout)
		return statelog.Halt{Cause: statelog.HaltTimeout, Message: message}
	}
	return statelog.Halt{}
}

// reopen lets a scope go on that was halted or has ended, with its whole timeout if it has ended.
func (p *pass) reopen() {
	if !p.world.Cancel {
		p.Scope.Halt = statelog.Halt{}
	}
	if workspace := &p.Scope.Workspace; workspace.Preparing && p.savedScope.Halt.Cause != "" {
		// The Pod that was preparing the files may have failed, and the next must not be taken for it.
		workspace.Preparations++
	}
	if p.Scope.Phase.Ended() || p.isInFinally() {
		p.Scope.Clock = statelog.Clock{}
	}
}

// haltStatus returns the status of a halted scope.
func haltStatus(halt statelog.Halt) statelog.Status {
	status := statelog.Status{Phase: v1alpha1.Failed, Message: halt.Message}
	switch halt.Cause {
	case statelog.HaltCancelled:
		status.Phase, status.Reason = v1alpha1.Cancelled, v1alpha1.ReasonCancelled
	case statelog.HaltTimeout:
		status.Reason = v1alpha1.ReasonTimeout
	case statelog.HaltWorkspaceLost:
		status.Reason = v1alpha1.ReasonWorkspaceLost
	case statelog.HaltWorkspaceFailed:
		status.Reason = v1alpha1.ReasonWorkspaceFailed
	case statelog.HaltRestored:
		status.Reason = v1alpha1.ReasonRestored
	}
	return status
}
