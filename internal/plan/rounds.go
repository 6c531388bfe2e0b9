package plan

import (
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// Rework, edits, retries and rewinds all come down to what is in this file: a new round of some tasks and of
// all that follows them.

// origins has, by task ID, where conversations go on from. Tasks that it lacks start afresh. A task that has nil,
// such as a command, starts again with what it was given the last time.
type origins map[string]*statelog.Origin

// addRound makes the next round of a task, and the task's current one.
func (p *pass) addRound(id string) *Round {
	key := statelog.Key{ID: id, Number: 1}
	for p.byKey[key] != nil {
		key.Number++
	}
	round := &Round{Key: key, Born: p.thisCommit(), Stage: stageNew, bornAt: p.now}
	p.add(round)
	return round
}

// renew returns a round of the task that is yet to start: the current one if it is new, and else another.
// With an origin, the conversation goes on from there and keeps the tasks that it created.
func (p *pass) renew(id string, origin *statelog.Origin) *Round {
	round := p.current[id]
	if round != nil && origin == nil {
		p.dropChildren(round)
	}
	var own statelog.Copy
	if round != nil && origin != nil {
		own = round.copyToGoOn(origin)
	}
	switch {
	case round == nil:
		round = p.addRound(id)
	case !round.isNew():
		round = p.replace(round, origin == nil)
	}
	round.Lead.From, round.Copy = origin, own
	round.Lead.Unneeded = false
	p.redefine(round)
	p.bindObject(round)
	return round
}

// goOn returns the round that goes on where another has stopped: with its conversation if it has one, and with its
// copy of an isolated workspace.
func (p *pass) goOn(stopped *Round) *Round {
	origin := whereItStopped(stopped)
	round := p.renew(stopped.ID, origin)
	round.Copy = stopped.copyToGoOn(origin)
	return round
}

// dropChildren drops the tasks that a round has created and that its successor cannot use. A fan-out keeps the
// items that are of its present definition, until it has read its list again.
func (p *pass) dropChildren(round *Round) {
	// A rewind to before the task became a fan-out brings back the tasks that its agent had created.
	isNoItem := func(child *Round) bool { return !child.IsItem() }
	staysFanOut := round.Kind == statelog.KindFanOut && round.Def.Kind == statelog.KindFanOut
	if staysFanOut && !slices.ContainsFunc(p.children(round), isNoItem) {
		p.dropItemsOf(round, func(item *Round) bool { return item.Hash != round.Def.itemHash })
	} else {
		p.abandonChildren(round)
	}
}

// replace retires a round, and returns its successor.
func (p *pass) replace(old *Round, afresh bool) *Round {
	p.retire(old)
	round := p.addRound(old.ID)
	round.Created = old.Created
	round.Lead = statelog.Lead{Rows: old.Lead.Rows, Previous: old.Lead.Previous, Ending: old.Lead.Ending}
	if afresh && old.Event() != "" {
		round.Lead.Previous = old.Key
	}
	if old.Applied() {
		// The rounds share one AgentTask, whose attempts and questions count on.
		round.Attempt.Number = old.Attempt.Number
		round.Questions = old.Questions
	}
	return round
}

// redefine has a new round run its task's present definition.
func (p *pass) redefine(round *Round) {
	p.define(round)
	if round.Def != nil {
		round.Kind, round.Hash = round.Def.Kind, round.Def.hash
	}
}

// retire makes a round history, and ends it if it has not ended.
func (p *pass) retire(round *Round) {
	if !round.hasEnded() {
		const message = "a transition, an edit or a rewind has replaced this round"
		p.end(round, statelog.Superseded, Problem{v1alpha1.ReasonSuperseded, message})
	}
	round.Retirement.Retired = true
	delete(p.current, round.ID)
}

// abandon retires a round for good, with the tasks that it created.
func (p *pass) abandon(round *Round) {
	round.Retirement.Abandoned = true
	if !round.Retirement.Retired {
		p.retire(round)
		p.abandonChildren(round)
	}
}

// abandonChildren drops the tasks that a conversation created, since it is not going on.
func (p *pass) abandonChildren(creator *Round) {
	if !p.mayHaveChildren(creator) {
		return
	}
	for _, round := range p.Rounds {
		if round.Created != nil && round.Created.By == creator.ID && !round.Retirement.Abandoned {
			p.abandon(round)
		}
	}
}

// renewAll renews a set of declared tasks.
func (p *pass) renewAll(tasks taskSet, from origins) {
	for _, def := range p.Spec.Order {
		if !tasks[def.ID] {
			continue
		}
		old := p.current[def.ID]
		origin, goesOn := from[def.ID]
		round := p.renew(def.ID, origin)
		sentBy := round.Lead.SentBy()
		switch {
		case goesOn:
			// It keeps what it was sent for, and its own last result.
			round.Lead.Previous, round.Copy = old.Lead.Previous, old.copyToGoOn(origin)
		case def.OnDemand:
			sentBy = p.lastingSenders(round, tasks)
		case old != nil && old.completed():
			// The old round has dealt with the feedback.
			sentBy = nil
		}
		round.setRows(sentBy, round.Lead.Firings())
		p.inheritFirings(round)
	}
	p.reconsiderOnDemand(tasks)
}

// redo starts the given tasks and all that follows them anew, at a person's wish. Loops among them get their
// whole limit again, and a scope that was halted goes on.
func (p *pass) redo(ids []string, from origins) {
	if lost := p.replaceLostVolume(); len(lost) > 0 {
		ids = slices.Concat(ids, lost)
		from = nil // No conversation can go on without its files.
		p.dropItems(p.Spec.downstream(lost...))
	}
	tasks := p.Spec.closure(ids, p.onDemandSentForBy)
	for _, round := range p.Rounds {
		if round.Route.Fired != nil && tasks[round.ID] {
			round.Route.Uncounted = true
		}
	}
	p.dropApprovals(tasks)
	p.renewAll(tasks, from)
	p.reopen()
}

// onDemandSentForBy returns the on-demand tasks whose current rounds one of the given tasks has sent for.
func (p *pass) onDemandSentForBy(tasks taskSet) (ids []string) {
	isAmong := func(sender statelog.Key) bool { return tasks[sender.ID] }
	for round := range p.currentRounds() {
		if round.Def.OnDemand && slices.ContainsFunc(round.Lead.SentBy(), isAmong) {
			ids = append(ids, round.ID)
		}
	}
	return ids
}
