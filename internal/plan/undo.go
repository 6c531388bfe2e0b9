package plan

import (
	"slices"

	"belay.dev/belay/internal/statelog"
)

// undoing is a rewind that is being carried out.
type undoing struct {
	*pass
	rewinding
	// kept are the tasks whose conversations stand as they did then, so that they keep the tasks that they created.
	kept taskSet
	// rerun are the tasks that give another result than they had then, so that what follows them must too.
	rerun taskSet
}

// undo puts the target, the writers and all that follows them back as they stood at the moment.
func (p *pass) undo(r rewinding) {
	u := undoing{pass: p, rewinding: r, kept: taskSet{}, rerun: taskSet{}}
	tasks := p.Spec.closure(append(slices.Clone(r.writers), r.target.ID), u.sentForSince)
	var created []string
	for _, round := range p.Rounds {
		if round.Created != nil && round.Number == 1 && tasks[p.declaredAncestor(round)] {
			created = append(created, round.ID)
		}
	}

	u.refireInto(tasks)
	for _, def := range p.Spec.Order {
		if tasks[def.ID] {
			u.putBack(def.ID)
		} else {
			u.rerun[def.ID] = u.movedOn(def.ID) || !u.inputStands(def)
		}
	}
	// A created task comes after its creator in this list.
	for _, id := range created {
		was := r.then.state.current[id]
		if was != nil && p.byKey[was.Key].Def != nil && u.kept[was.Created.By] {
			u.putBack(id)
			continue
		}
		u.leaveBehind(id)
		if round := p.current[id]; round != nil {
			p.abandon(round)
		}
	}
	p.reconsiderOnDemand(tasks)
}

// sentForSince returns the tasks to which rows of the given ones have led since the moment.
func (u undoing) sentForSince(tasks taskSet) (ids []string) {
	for _, round := range u.Rounds {
		if tasks[round.ID] && u.firedSince(round) {
			ids = append(ids, string(round.Route.Fired.To))
		}
	}
	return ids
}

func (u undoing) firedSince(round *Round) bool {
	return round.Route.Fired != nil && round.Route.Fired.Commit > u.then.state.commit
}

// refireInto has rows fire anew that have led to the undone tasks since the moment, from tasks that keep their
// results. What those rows asked for is taken away.
func (u undoing) refireInto(undone taskSet) {
	for round := range u.currentRounds() {
		if !undone[round.ID] && u.firedSince(round) && undone[string(round.Route.Fired.To)] {
			round.Route.Fired = nil
		}
	}
}

// movedOn reports whether a task has been started, sent for or given a new round since the moment.
func (u undoing) movedOn(id string) bool {
	was, now := u.then.state.current[id], u.current[id]
	if was == nil || was.Key != now.Key {
		return true
	}
	return was.hasStarted() != now.hasStarted() || !slices.Equal(was.Lead.Firings(), now.Lead.Firings())
}

func (u undoing) inputStands(def *Definition) bool {
	return !slices.ContainsFunc(def.BlockedBy, func(id string) bool { return u.rerun[id] })
}

// putBack gives a task the round that it had then if that had its result, and else a new round.
func (u undoing) putBack(id string) {
	was := u.then.state.current[id]
	u.leaveBehind(id)
	if was == nil {
		// The task has been added since.
		round := u.renew(id, nil)
		round.Lead = statelog.Lead{}
		u.inheritFirings(round)
		u.rerun[id] = true
		return
	}

	inputStands := u.inputStands(u.byKey[was.Key].Def)
	hadResult := was.Event() != "" || was.End.Cause == statelog.Stopped
	var origin *statelog.Origin
	switch {
	case id == u.target.ID:
		origin = u.origin
	case u.byKey[was.Key].Def.isGate() && u.byKey[was.Key].Retirement.Retired:
		// Its approvers have been asked again since, and nobody else may put their earlier answer back.
	case inputStands && hadResult:
		u.reinstate(u.byKey[was.Key])
		u.kept[id] = true
		return
	case inputStands:
		origin = u.whereItStood(was)
	}
	u.startAgain(was, origin)
	u.kept[id] = origin != nil
	// An on-demand task that was not needed then takes nothing back from those after it.
	u.rerun[id] = was.hasStarted() || !inputStands
}

// leaveBehind abandons the rounds that a task has run from the moment on. Earlier ones count against the limits
// of their rows as they did then, whatever a retry or an edit has forgiven since.
func (u undoing) leaveBehind(id string) {
	for _, round := range u.Rounds {
		if round.ID != id {
			continue
		}
		was := u.then.state.byKey[round.Key]
		if was != nil {
			round.Route.Uncounted = was.Route.Uncounted
		}
		wasHistory := was != nil && was.Retirement.Retired && round.Retirement.Retired
		if !wasHistory && !round.isNew() {
			round.Retirement.Abandoned = true
			round.Retirement.SaidUpTo = u.then.state.lastSaidIn(round.Key)
		}
	}
}

// whereItStood returns where the conversation of a task beside the target had come to at the moment. The files
// hold what it had written by then, so it must not start blank.
func (u undoing) whereItStood(was *Round) *statelog.Origin {
	if !was.Def.hasConversation() {
		return nil
	}
	if was.Attempt.Retry.At.IsZero() && was.Attempt.Leases > 0 {
		if turns, found := u.world.Past.turnsAt(was.Attempt.RunID, u.then, u.files); found {
			return beforeTurn(was.Round, turns+1)
		}
	}
	return u.withinFiles(was.Lead.From)
}

// withinFiles moves the end of a run back to the last turn that the restored files hold. A run that was cancelled
// may have written files that no checkpoint has, and its conversation must not go on as if they were there.
func (u undoing) withinFiles(origin *statelog.Origin) *statelog.Origin {
	past := u.world.Past
	if origin == nil || origin.Turn != 0 || u.files.Checkpoint == "" || u.files.Begun > past.endOfRun(origin.RunID) {
		return origin
	}
	turns, found := past.turnsAt(origin.RunID, u.then, u.files)
	if !found {
		return u.withinFiles(origin.Earlier)
	}
	earlier := *origin
	earlier.Turn = turns + 1
	return &earlier
}

// startAgain gives a task a new round, which the work has come to as it had to the round of the moment.
func (u undoing) startAgain(was *Round, origin *statelog.Origin) {
	round := u.renew(was.ID, origin)
	round.Lead = statelog.Lead{Rows: was.Lead.Rows, Previous: was.Lead.Previous, From: origin, Ending: was.Lead.Ending}
	round.Copy = u.world.Past.copyAt(origin)
	if was.Created == nil {
		u.inheritFirings(round)
	}
	if was.Created != nil {
		agent := u.byKey[was.Key].Created.Agent // It may have been renamed since.
		round.Created = was.Created
		round.amend(func(created *statelog.Creation) { created.Agent = agent })
		u.redefine(round)
	}
	if origin != nil {
		// The conversation is of the definition of then. If that has been edited, the task starts afresh after all.
		round.Hash = was.Hash
	}
}

// reinstate makes an ended round its task's current one again.
func (u undoing) reinstate(round *Round) {
	if now := u.current[round.ID]; now != nil && now != round {
		now.Retirement.Abandoned = true
		u.retire(now)
	}
	round.Retirement = statelog.Retirement{}
	if u.firedSince(round) {
		round.Route.Fired = nil
	}
	u.current[round.ID] = round
}
