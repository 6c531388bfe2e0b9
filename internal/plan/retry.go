package plan

import (
	"errors"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// retry goes on from wherever the work failed or was cancelled.
func (p *pass) retry(request v1alpha1.Request) (refusal error) {
	failures, partial := p.failures(), p.completedWithFailures()
	endedBadly := p.Scope.Phase == v1alpha1.Failed || p.Scope.Phase == v1alpha1.Cancelled || p.Scope.Halt.Cause != ""
	if !endedBadly && len(failures)+len(partial) == 0 {
		p.findStop()
		if p.stop.by != nil {
			return errors.New("a transition has ended the workflow as Completed; to run a task again, rewind to it")
		}
		return errors.New("nothing has failed or been cancelled")
	}
	p.tell(statelog.Transition{Cause: statelog.Retried, Request: request.ID})

	var ids []string
	from := origins{}
	for _, round := range failures {
		row, loopedOut := p.loopedOut(round)
		switch {
		case round.completed() && loopedOut:
			// The row gets its limit again, and fires in this pass.
			for _, counted := range p.countedFirings(row) {
				counted.Route.Uncounted = true
			}
		case round.completed():
			// Nothing handles its outcome, so it is asked again.
			ids = append(ids, round.ID)
			p.dropItemsOf(round, func(item *Round) bool { return item.completed() && !item.passes() })
		default:
			ids = append(ids, round.ID)
			from[round.ID] = whereItStopped(round)
		}
	}
	for _, round := range partial {
		if !slices.Contains(ids, round.ID) {
			ids = append(ids, round.ID)
			from[round.ID] = nil
		}
	}
	for _, id := range p.mustStartAfresh(ids) {
		delete(from, id)
	}
	p.redo(ids, from)
	for round := range p.currentRounds() {
		if round.Created == nil && !round.hasEnded() {
			p.retryChildren(round)
		}
	}
	return nil
}

// mustStartAfresh returns those of the retried tasks whose conversations cannot go on.
func (p *pass) mustStartAfresh(retried []string) (ids []string) {
	var dependents []string
	for _, id := range retried {
		dependents = append(dependents, p.Spec.defs[id].blocks...)
	}
	getsNewInput := p.Spec.downstream(dependents...)
	isKept := func(sender statelog.Key) bool { return !slices.Contains(retried, sender.ID) }
	for _, id := range retried {
		round := p.current[id]
		// A handler that has failed, such as a rollback, must not go on beside the task that it handled.
		lostItsCall := round.Def.OnDemand && !slices.ContainsFunc(round.Lead.SentBy(), isKept)
		if getsNewInput[id] || lostItsCall {
			ids = append(ids, id)
		}
	}
	return ids
}

func (p *pass) retryChildren(creator *Round) {
	for _, child := range p.children(creator) {
		if child.failed() {
			child = p.goOn(child)
		}
		if !child.hasEnded() {
			p.retryChildren(child)
		}
	}
}
