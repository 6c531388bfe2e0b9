package plan

import (
	"maps"

	"belay.dev/belay/internal/statelog"
)

// applyEdits works like make: what has changed gets a new round, with all that follows it.
func (p *pass) applyEdits() {
	spec := p.world.Spec
	if spec == nil {
		return
	}
	var stale []string
	edited := p.Spec == nil || p.Spec.digest != spec.digest
	if edited {
		stale = p.adopt(spec)
	}
	if lone := p.current[statelog.LoneID]; lone != nil && p.externalRedone(lone) {
		stale = append(stale, lone.ID)
	}
	switch {
	case len(stale) > 0:
		p.redo(stale, nil)
	case edited && p.Scope.Halt.Cause == statelog.HaltWorkspaceFailed:
		p.reopen() // The edit may have mended the repository's address or its login.
	}
}

// adopt puts a spec to use, and returns the declared tasks that must run again for it.
func (p *pass) adopt(spec *Spec) (stale []string) {
	p.newSpec = spec
	if p.Spec == nil {
		starter := p.actor(p.world.Names.Start)
		p.Scope.StartedBy = starter.Name
		p.tell(statelog.Transition{Cause: statelog.Applied, By: starter})
	} else {
		p.tell(statelog.Transition{Cause: statelog.Edited})
		if !maps.Equal(p.Spec.Inputs, spec.Inputs) {
			p.inputsSince = p.transition
		}
	}
	p.followRenames(spec)
	p.use(spec)

	for round := range p.currentRounds() {
		if round.Def != nil {
			continue
		}
		// Its task is gone from the spec or, for a created task, its agent is.
		if round.Created != nil {
			stale = append(stale, p.declaredAncestor(round))
		}
		round.Retirement.Deleted = round.isNew()
		p.abandon(round)
	}
	p.forgetRowsToNowhere()
	return append(stale, p.editedTasks()...)
}

// followRenames keeps created tasks with their agent where only its name has changed.
func (p *pass) followRenames(spec *Spec) {
	for _, round := range p.Rounds {
		if round.Created == nil || round.IsItem() || round.Def == nil || spec.Agents[round.Created.Agent] != nil {
			continue
		}
		for _, named := range spec.Spec.Agents {
			if agent := spec.Agents[string(named.Name)]; agent.hash == round.Def.Agent.hash {
				round.amend(func(created *statelog.Creation) { created.Agent = agent.Name })
				break
			}
		}
	}
}

// editedTasks returns the declared tasks whose current rounds are not of their present definitions.
func (p *pass) editedTasks() (ids []string) {
	for _, def := range p.Spec.Order {
		if round := p.current[def.ID]; round == nil || round.Hash != def.hash {
			ids = append(ids, def.ID)
		}
	}
	return ids
}
