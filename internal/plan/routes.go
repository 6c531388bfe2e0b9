package plan

import (
	"cmp"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

const defaultRowLimit = 3

// routeEnds decides what follows from each declared task that has run to an end. It returns at the first
// row that fires, since that may replace other rounds.
func (p *pass) routeEnds() (fired bool) {
	for _, def := range p.Spec.Order {
		round := p.current[def.ID]
		routed := round.Route.Passed || round.Route.Fired != nil
		if round.Event() == "" || routed || p.stopped(round) {
			continue
		}
		row, hasRow := p.rowFor(round)
		switch {
		case !hasRow:
			round.Route.Passed = round.passes()
		case !p.atLimit(row):
			p.fire(round, row)
			return true
		}
	}
	return false
}

// rowFor returns the row that applies to a round's end. None applies to a finally task, not even one from AnyTask.
func (p *pass) rowFor(round *Round) (v1alpha1.Transition, bool) {
	if round.Def.Finally {
		return v1alpha1.Transition{}, false
	}
	return p.Spec.row(round.ID, round.Event())
}

// passes reports whether the round's end lets its dependents start, where no row applies.
func (r *Round) passes() bool { return r.completed() && Passes(r.Def.Work, r.Result.Outcome) }

func rowLimit(row v1alpha1.Transition) int { return int(cmp.Or(row.Limit, defaultRowLimit)) }

// atLimit reports whether a row has led to its task as often as it may.
func (p *pass) atLimit(row v1alpha1.Transition) bool {
	return row.To != "" && len(p.countedFirings(row)) >= rowLimit(row)
}

// countedFirings returns the rounds that count against a row's limit.
func (p *pass) countedFirings(row v1alpha1.Transition) (rounds []*Round) {
	for _, round := range p.Rounds {
		fired := round.Route.Fired
		took := fired != nil && fired.From == row.From && fired.Event == row.Event
		if took && !round.Route.Uncounted && !round.Retirement.Abandoned {
			rounds = append(rounds, round)
		}
	}
	return rounds
}

// fire takes a row. If it leads to a task, that task and all downstream of it are to run, in new rounds where
// they have run before. A row with an end needs nothing more: findStop sees it.
func (p *pass) fire(sender *Round, row v1alpha1.Transition) {
	p.Scope.Firings++
	sender.Route.Fired = &statelog.Firing{Transition: row, Number: p.Scope.Firings, Commit: p.thisCommit()}
	p.move(sender, sender.Phase, statelog.Transition{Cause: statelog.Routed, Row: &row})
	if row.To == "" {
		return
	}

	target := p.current[string(row.To)]
	senders := []statelog.Key{sender.Key}
	if !target.completed() {
		// It has yet to deal with what other tasks sent it for.
		sameTask := func(earlier statelog.Key) bool { return earlier.ID == sender.ID }
		senders = append(slices.DeleteFunc(slices.Clone(target.Lead.SentBy()), sameTask), sender.Key)
	}
	renewed := p.Spec.downstream(target.ID)
	p.dropItems(renewed)
	p.renewAll(renewed, nil)

	// The new rounds follow from this firing, and from those that the sender followed from.
	firings := append([]int{p.Scope.Firings}, sender.Lead.Firings()...)
	standing := p.standingFirings()
	for id := range renewed {
		round := p.current[id]
		sentBy := round.Lead.SentBy()
		if id == target.ID {
			sentBy = senders
		}
		follows := slices.Concat(round.Lead.Firings(), firings)
		follows = slices.DeleteFunc(follows, func(number int) bool { return !standing[number] })
		slices.Sort(follows)
		round.setRows(sentBy, slices.Compact(follows))
	}
}

// inheritFirings has a new round follow from all the firings that its blockers follow from. A task that was added
// after a row had fired would otherwise be barred by the round that took the row.
func (p *pass) inheritFirings(round *Round) {
	firings := slices.Clone(round.Lead.Firings())
	for _, blocker := range p.Blockers(round) {
		firings = append(firings, blocker.Lead.Firings()...)
	}
	slices.Sort(firings)
	round.setRows(round.Lead.SentBy(), slices.Compact(firings))
}

// forgetRowsToNowhere has an end looked up again if the task that its row led to is gone, as after a rename.
// The tasks behind both would otherwise start as if that task had done its work.
func (p *pass) forgetRowsToNowhere() {
	for round := range p.currentRounds() {
		fired := round.Route.Fired
		if fired != nil && fired.To != "" && p.Spec.defs[string(fired.To)] == nil {
			round.Route = statelog.Route{}
		}
	}
}

// standingFirings returns the numbers of the current rounds' firings. No others can bar a round.
func (p *pass) standingFirings() map[int]bool {
	standing := map[int]bool{}
	for round := range p.currentRounds() {
		if round.Route.Fired != nil {
			standing[round.Route.Fired.Number] = true
		}
	}
	return standing
}

// setRows leaves the round as it is if nothing changes, so that it needs no record.
func (r *Round) setRows(sentBy []statelog.Key, firings []int) {
	if !slices.Equal(sentBy, r.Lead.SentBy()) || !slices.Equal(firings, r.Lead.Firings()) {
		r.Lead.Rows = &statelog.RowsTaken{SentBy: sentBy, Firings: firings}
	}
}
