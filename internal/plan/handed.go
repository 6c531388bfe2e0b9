package plan

import (
	"math"
	"slices"

	"belay.dev/belay/internal/protocol"
)

// VersionsBefore returns the stored files from before all work, and those that the blockers of the round whose
// AgentTask has a name ended with. What any other task has written since is not in them. So an approval shows the
// very files that a push behind it delivers. The past must have its Writes.
func (past Past) VersionsBefore(object string) protocol.Versions {
	state := past.at(math.MaxInt64).state
	i := slices.IndexFunc(state.Rounds, func(round *Round) bool { return round.Name == object })
	if i < 0 {
		return protocol.Versions{}
	}
	round := state.Rounds[i]
	if round.Retirement.Retired && round.hasStarted() {
		state = past.at(past.startOf(round)).state
		round = state.byKey[round.Key]
	}

	all := past.Versions()
	versions := protocol.Versions{Before: all.Before, BeganEmpty: all.BeganEmpty}
	writers := state.writersUpstream(round)
	if state.Spec.Workspace.Isolated {
		versions.After = state.HeadAfter(writers)
		return versions
	}
	versions.After, versions.Behind = past.leftBy(writers)
	if versions.After == "" && versions.Behind == "" {
		versions.After = versions.Before
	}
	return versions
}

// leftBy returns the checkpoint of a shared workspace that has the work of all the given rounds. If it may lack some,
// behind says why.
func (past Past) leftBy(writers []*Round) (checkpoint, behind string) {
	runs := map[string]bool{}
	for _, writer := range writers {
		runs[writer.Attempt.RunID] = true
		for _, origin := range writer.Lead.From.Chain() {
			runs[origin.RunID] = true
		}
	}
	// A checkpoint holds the writes of all that were begun before it.
	var newest Mark
	for _, mark := range past.saves() {
		if runs[mark.Run] && mark.stored() != "" && mark.Begun >= newest.Begun {
			newest = mark
		}
	}
	byRun := past.byRun()
	for _, writer := range writers {
		run := byRun[writer.Attempt.RunID]
		if run == nil || !writer.Result.Given {
			continue
		}
		if _, unsaved := run.unsavedTurn(writer, newest); unsaved {
			behind = "the store lacks files that " + writer.name() + " has finished with"
		}
	}
	return newest.Checkpoint, behind
}

// writersUpstream returns the rounds that have led to a round and may have changed files, with the tasks that those
// have created.
func (s *State) writersUpstream(round *Round) (writers []*Round) {
	visited := map[*Round]bool{round: true}
	for queue := s.sources(round); len(queue) > 0; queue = queue[1:] {
		source := queue[0]
		if source == nil || visited[source] {
			continue
		}
		visited[source] = true
		queue = append(queue, s.sources(source)...)
		// The round's own creator has not ended, and its other tasks are the round's siblings.
		if source.hasEnded() && !source.Retirement.Retired && source != s.creator(round) {
			queue = append(queue, s.children(source)...)
		}
		if source.hasStarted() && source.writesFiles() {
			writers = append(writers, source)
		}
	}
	return writers
}
