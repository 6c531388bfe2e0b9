package plan

import (
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// skipUnneeded gives up on the on-demand tasks that no row can lead to any more.
func (p *pass) skipUnneeded() (changed bool) {
	for _, def := range p.Spec.Order {
		round := p.current[def.ID]
		if round.wait.kind == forRow && !p.mayBeSentFor(def.ID) {
			round.Lead.Unneeded = true
			changed = true
		}
	}
	return changed
}

// mayBeSentFor reports whether a task that is not over has a row that leads to the given one.
func (p *pass) mayBeSentFor(id string) bool {
	// What is downstream waits for this task, and so cannot be what sends for it.
	downstream := p.Spec.downstream(id)
	maySend := func(def *Definition) bool { return !def.Finally && !downstream[def.ID] && !p.current[def.ID].isOver() }
	return slices.ContainsFunc(p.Spec.Transitions, func(row v1alpha1.Transition) bool {
		switch {
		case string(row.To) != id:
			return false
		case row.From == AnyTask:
			return slices.ContainsFunc(p.Spec.Order, maySend)
		}
		return maySend(p.Spec.defs[row.From])
	})
}

// reconsiderOnDemand lets the on-demand tasks wait again which the renewed tasks may send for.
func (p *pass) reconsiderOnDemand(renewed taskSet) {
	isRenewedWork := func(def *Definition) bool { return renewed[def.ID] && !def.Finally }
	if len(renewed) > 0 && !slices.ContainsFunc(p.Spec.Order, isRenewedWork) {
		return // A finally task sends for none.
	}
	for _, row := range p.Spec.Transitions {
		target := p.current[string(row.To)]
		if target != nil && (renewed[row.From] || row.From == AnyTask) {
			target.Lead.Unneeded = false
		}
	}
}

// lastingSenders returns the rounds by which an on-demand task stays sent for when some tasks are renewed.
//
// Say that scan sends for fix, and verify, which follows fix, sends it back. If fix is then edited, verify is to run
// again and no longer counts. The row of scan still stands, though, so fix must run.
func (p *pass) lastingSenders(round *Round, renewed taskSet) []statelog.Key {
	isRenewed := func(sender statelog.Key) bool { return renewed[sender.ID] }
	senders := slices.DeleteFunc(slices.Clone(round.Lead.SentBy()), isRenewed)
	if len(senders) > 0 {
		return senders
	}
	for other := range p.currentRounds() {
		fired := other.Route.Fired
		if fired != nil && string(fired.To) == round.ID && !renewed[other.ID] {
			senders = append(senders, other.Key)
		}
	}
	return senders
}
