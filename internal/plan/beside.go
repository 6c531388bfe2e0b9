package plan

import "belay.dev/belay/internal/protocol"

// beside returns the tasks that may write to a shared workspace while a round works there, or nil if there are none.
func (s *State) beside(round *Round) *protocol.Beside {
	const mostNamed = 5
	if s.Spec.Workspace.Isolated || s.Spec.Parallelism == 1 || !round.UsesFiles() || !round.Def.hasConversation() {
		return nil
	}
	before := s.tasksBefore(round)
	after := s.Spec.downstream(s.declaredAncestor(round))
	var others protocol.Beside
	for other := range s.currentRounds() {
		if other.hasEnded() || before[other.ID] || other.Def == nil || !other.writesFiles() {
			continue
		}
		// A task that follows this one, or that runs in the other part of the workflow, has to wait for it.
		declared := s.declaredAncestor(other)
		follows := after[declared] && declared != s.declaredAncestor(round)
		switch {
		case !other.hasRunner() && (follows || other.Def.Finally != round.Def.Finally):
		case len(others.Tasks) < mostNamed:
			others.Tasks = append(others.Tasks, other.ID)
		default:
			others.More++
		}
	}
	if len(others.Tasks) == 0 {
		return nil
	}
	return &others
}
