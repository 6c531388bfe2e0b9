package plan

import "slices"

// This file holds gates while the work runs. Refusing edits one by one is not enough: a round that follows from a row
// goes on doing so when the row is edited away, and hands that on to any task that an edit puts behind it.

// markGates tells each task which gates hold it back.
func (s *Spec) markGates() {
	if !slices.ContainsFunc(s.Order, (*Definition).isGate) {
		return
	}
	skippable := s.skippable()
	for _, gate := range s.Order {
		if !gate.isGate() {
			continue
		}
		gate.isOptional = skippable[gate.ID]
		for id := range s.heldBack(gate.ID) {
			if id != gate.ID {
				s.defs[id].gates = append(s.defs[id].gates, gate.ID)
			}
		}
	}
}

// closedGate returns a gate that is over without letting a round start, or nil.
func (p *pass) closedGate(round *Round) *Round {
	for _, id := range round.Def.gates {
		gate := p.current[id]
		p.assess(gate)
		isNotNeeded := gate.Def.isOptional && gate.skippedByGraph() && gate.skip.kind != barred
		if gate.isOver() && !gate.passes() && !isNotNeeded && !p.tookWayPast(id, round.ID) {
			return gate
		}
	}
	return nil
}

// tookWayPast reports whether a row was taken by which the spec lets a task run without a gate. No edit adds one.
func (p *pass) tookWayPast(gate, task string) bool {
	return slices.ContainsFunc(p.Rounds, func(round *Round) bool {
		fired := round.Route.Fired
		if fired == nil || round.Retirement.Abandoned {
			return false
		}
		key := rowKey{fired.From, fired.Event}
		row, exists := p.Spec.rows[key]
		return exists && slices.Contains(p.Spec.waysOf(row, gate), wayPast{key, task})
	})
}

// dropApprovals has the gates with forEach ask about all their items again if work before them is among some tasks.
// An approval is of that work too, and not only of its item.
func (p *pass) dropApprovals(redone taskSet) {
	gates := taskSet{}
	for _, def := range p.Spec.fanOuts {
		gates[def.ID] = def.isGate() && slices.ContainsFunc(def.BlockedBy, func(id string) bool { return redone[id] })
	}
	p.dropItems(gates)
}
