package plan

import (
	"slices"

	"belay.dev/belay/internal/statelog"
)

// conclude turns what the pass has changed into the Decision.
func (p *pass) conclude() Decision {
	changed := p.changedRounds()
	for _, round := range changed {
		round.atRest = false
		was, now := round.saved.Attempt.Lease.ID, round.Attempt.Lease.ID
		if was != now && was != "" {
			p.decision.Revoked = append(p.decision.Revoked, was)
		}
		if was != now && now != "" {
			p.decision.Granted = append(p.decision.Granted, round)
		}
	}
	p.decision.Reopens = p.savedScope.Phase.Ended() && (!p.Scope.Phase.Ended() || len(p.decision.Granted) > 0)
	p.decision.Events = p.events()
	p.decision.Records = p.records(changed)
	if len(p.decision.Records) > 0 {
		p.commit++
	}
	return p.decision
}

// changedRounds returns the rounds that need a record, with those that have ended first.
func (p *pass) changedRounds() []*Round {
	moved := map[*Round]bool{}
	for _, t := range p.transitions {
		moved[t.round] = true
	}
	var ended, others []*Round
	for _, round := range p.Rounds {
		switch {
		case round.Round == round.saved && !moved[round]:
		case round.hasEnded():
			ended = append(ended, round)
		default:
			others = append(others, round)
		}
	}
	return slices.Concat(ended, others)
}

// records returns the pass's commit: the spec, then the rounds, then the scope.
func (p *pass) records(changed []*Round) []statelog.Record {
	var ofSpec []statelog.Transition
	byRound := map[*Round][]statelog.Transition{}
	for _, t := range p.transitions {
		if t.Cause == statelog.Applied || t.Cause == statelog.Edited {
			ofSpec = append(ofSpec, t.Transition)
		} else {
			byRound[t.round] = append(byRound[t.round], t.Transition)
		}
	}

	var records []statelog.Record
	if p.newSpec != nil {
		records = append(records, statelog.Record{Spec: &p.newSpec.Spec, Transitions: ofSpec})
	}
	for _, round := range changed {
		records = append(records, statelog.Record{Round: round.toStore(), Transitions: byRound[round]})
	}
	if ofScope := byRound[nil]; p.Scope != p.savedScope || len(ofScope) > 0 {
		records = append(records, statelog.Record{Scope: new(p.Scope), Transitions: ofScope})
	}
	for i := range records {
		records[i].Format = statelog.Format
		records[i].Commit = p.thisCommit()
	}
	return records
}

// toStore returns the round as its next record has it.
func (r *Round) toStore() *statelog.Round {
	stored, was := r.Round, r.saved
	sameObject := was.Created != nil && was.Name == r.Name && was.UID == r.UID
	if sameObject && was.Created.Description == r.Created.Description {
		stored.Created = new(*r.Created)
		stored.Created.Description = ""
	}
	return &stored
}
