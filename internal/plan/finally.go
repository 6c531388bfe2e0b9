package plan

import (
	"fmt"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// The work of a workflow is all its tasks but the finally tasks, and its ending is how that work has ended.
// A finally task starts once its round has been told the ending.

// defaultFinallyTimeout is short, since somebody who has cancelled a workflow waits for its finally tasks.
const defaultFinallyTimeout v1alpha1.Duration = "10m"

// hasWorkLeft reports whether a task other than the finally tasks is not over.
func (p *pass) hasWorkLeft() bool {
	return p.anyCurrent(func(round *Round) bool { return !round.Def.Finally && !round.isOver() })
}

// tellEnding tells the finally tasks how the work has ended. If the work goes on or ends in another way, as after
// a retry, they get new rounds, and so run again after it.
func (p *pass) tellEnding() (changed bool) {
	if len(p.Spec.finally) == 0 {
		return false
	}
	var ending statelog.Status
	if !p.hasWorkLeft() {
		ending = p.ending()
	}

	var outdated []string
	for _, def := range p.Spec.finally {
		told := p.current[def.ID].Lead.Ending.Phase
		if told != "" && told != ending.Phase {
			outdated = append(outdated, def.ID)
		}
	}
	if len(outdated) > 0 {
		tasks := p.Spec.downstream(outdated...)
		p.dropItems(tasks)
		p.renewAll(tasks, nil)
	}

	for _, def := range p.Spec.finally {
		round := p.current[def.ID]
		if round.isNew() && round.Lead.Ending != ending {
			round.Lead.Ending = ending
			changed = true
		}
	}
	return changed
}

// isInFinally reports whether the finally tasks have been told that the work has ended.
func (s *State) isInFinally() bool {
	isTold := func(def *Definition) bool { return s.current[def.ID].Lead.Ending.Phase != "" }
	return slices.ContainsFunc(s.Spec.finally, isTold)
}

// workCutShort returns the tasks of the work that have been on a runner and have not completed. The commit that
// takes such a task from its runner may be the one that starts a finally task.
func (s *State) workCutShort() (ids []string) {
	for round := range s.currentRounds() {
		if !round.Def.Finally && round.Attempt.Leases > 0 && !round.completed() {
			ids = append(ids, round.ID)
		}
	}
	return ids
}

// haltStopsFinally reports whether the scope's halt keeps even a finally task from running. A restored copy must
// run nothing, and a task that uses files cannot run without them.
func (p *pass) haltStopsFinally(round *Round) bool {
	cause := p.Scope.Halt.Cause
	lacksFiles := cause == statelog.HaltWorkspaceFailed || cause != "" && p.Scope.Workspace.Gone
	return cause == statelog.HaltRestored || lacksFiles && round.Def.Agent != nil && round.Def.Agent.UsesFiles
}

// failOverBudget ends the finally tasks that must not wait for a larger budget: a command that has called a model,
// and any task once the workflow has been cancelled or has timed out.
func (p *pass) failOverBudget() (changed bool) {
	if len(p.Spec.finally) == 0 || p.world.Overspent == "" && len(p.world.SpentModels) == 0 {
		return false
	}
	halted := p.world.Cancel || p.Scope.Halt.Cause != ""
	for round := range p.currentRounds() {
		if round.Def.Finally && round.wait.kind == forBudget && (halted || !round.Def.hasConversation()) {
			p.end(round, statelog.Failed, p.explainBudget(round.wait))
			changed = true
		}
	}
	return changed
}

// withFinally returns the status of a workflow whose work has the given ending, and whose finally tasks are over.
func (p *pass) withFinally(ending statelog.Status) statelog.Status {
	for _, def := range p.Spec.finally {
		round := p.current[def.ID]
		if !p.isFailure(round) {
			continue
		}
		why := "finally " + p.failureStatus(round).Message
		if ending.Phase == v1alpha1.Completed {
			return statelog.Status{Phase: v1alpha1.Failed, Reason: v1alpha1.ReasonFinallyFailed, Message: why}
		}
		ending.Message += "; then " + why
		break
	}
	return ending
}

// statusInFinally returns the status of a workflow whose finally tasks are under way.
func (p *pass) statusInFinally() statelog.Status {
	status := p.statusUnderWay()
	if status.Reason == "" {
		status.Reason = v1alpha1.ReasonFinally
		status.Message = fmt.Sprintf("the work has ended as %s, and the finally tasks run", p.ending().Phase)
	}
	return status
}
