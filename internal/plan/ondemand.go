package plan

import (
	"slices"

	"belay.dev/belay/api/v1alpha1"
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
	maySend := func(def *Definition) bool { return !downstream[def.ID] && !p.current[def.ID].isOver() }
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
	for _, row := range p.Spec.Transitions {
		target := p.current[string(row.To)]
		if target != nil && (renewed[row.From] || row.From == AnyTask) {
			target.Lead.Unneeded = false
		}
	}
}
