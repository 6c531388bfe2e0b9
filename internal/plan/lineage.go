package plan

import (
	"slices"

	"belay.dev/belay/internal/protocol"
)

// lineage returns whose files a round may replace unread. It is nil for an agent that has no use for that.
func (s *State) lineage(round *Round) *protocol.Lineage {
	if agent := round.Def.Agent; !agent.has("Write") && !agent.has("Edit") {
		return nil
	}
	before := s.tasksBefore(round)
	after := s.Spec.downstream(s.declaredAncestor(round))
	l := &protocol.Lineage{Self: round.ID}
	for _, other := range s.Rounds {
		firstAttempt := other == round && round.Attempt.Number == 1
		if firstAttempt || !other.hasStarted() || !other.writesFiles() {
			continue
		}
		worked := protocol.Span{From: other.Attempt.Started, To: other.End.Time}
		// What a task downstream has left, or one that is gone, is from before the work came back here.
		if before[other.ID] || after[other.ID] || s.current[other.ID] == nil {
			l.Tasks = append(l.Tasks, other.ID)
			l.Worked = append(l.Worked, worked)
		} else {
			l.SiblingsWorked = append(l.SiblingsWorked, worked)
		}
	}
	slices.Sort(l.Tasks)
	l.Tasks, l.Worked, l.SiblingsWorked = slices.Compact(l.Tasks), l.Worked.Merged(), l.SiblingsWorked.Merged()
	return l
}

// tasksBefore returns the IDs of a round's task and of all tasks whose work has led to it.
func (s *State) tasksBefore(round *Round) map[string]bool {
	children := map[string][]*Round{}
	for child := range s.currentRounds() {
		if child.Created != nil {
			children[child.Created.By] = append(children[child.Created.By], child)
		}
	}
	ids := map[string]bool{}
	visited := map[*Round]bool{}
	var visit func(*Round)
	visit = func(r *Round) {
		if r == nil || visited[r] {
			return
		}
		visited[r], ids[r.ID] = true, true
		for _, source := range s.sources(r) {
			visit(source)
		}
		// The round's own creator has not ended, and its other tasks are the round's siblings.
		if r.hasEnded() || r == round {
			for _, child := range children[r.ID] {
				visit(child)
			}
		}
	}
	visit(round)
	return ids
}

// sources returns the rounds that a round follows straight from. Some may be nil.
//
// Say that left and right both block review, which sends the work back to both. The new round of left
// follows from that review, but not from the new round of right.
func (s *State) sources(round *Round) []*Round {
	sources := []*Round{s.creator(round), s.current[round.Attempt.ClaimedBy]}
	for _, key := range round.Lead.SentBy() {
		sources = append(sources, s.byKey[key])
	}
	if round.Def == nil {
		return sources
	}
	for _, blocker := range s.Blockers(round) {
		cameFirst := blocker.hasStarted() && blocker.attemptBegan < round.attemptBegan
		if cameFirst || !round.Retirement.Retired {
			sources = append(sources, blocker)
		}
	}
	return sources
}
