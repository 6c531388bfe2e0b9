package plan

import (
	"cmp"
	"math"
	"slices"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// This file reads from the past of an isolated workspace what a rewind needs, and which files people are shown.

// headAt returns the head that a rewind to a moment brings back.
func (p *pass) headAt(then moment) string {
	was, now := then.state.Scope.Workspace, p.Scope.Workspace
	if was.Preparing || was.Source != now.Source {
		return now.FirstHead
	}
	return was.Head.ID
}

// undoneByHeadAt returns the declared tasks that cannot stay as they are if the head of a moment comes back: those
// whose files are in only one of the two heads, and those whose copies may have files that go away. A task that only
// works on a copy from before the moment goes on undisturbed.
func (p *pass) undoneByHeadAt(then moment) (ids []string) {
	hasArrived := func(r *Round) bool {
		return r != nil && r.completed() && r.Copy.Handed != "" && !r.Retirement.Abandoned
	}
	head := p.headAt(then)
	for _, round := range p.Rounds {
		was, base := then.state.byKey[round.Key], round.Copy.Base
		mayArrive := round.Copy.Taken && round.writesFiles() && !round.completed() && !round.Retirement.Retired
		baseStands := base.ID == head || was != nil && was.Copy.Taken && was.Copy.Base == base
		if hasArrived(round) != hasArrived(was) || mayArrive && !baseStands {
			ids = append(ids, p.declaredAncestor(round))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// copyAt returns the copy that goes with a point of a conversation. It is zero for none, or if the workspace is shared.
func (past Past) copyAt(origin *statelog.Origin) statelog.Copy {
	for _, point := range origin.Chain() {
		isBefore := func(mark Mark) bool { return mark.Run == point.RunID && (point.Turn == 0 || mark.Turn < point.Turn) }
		if !slices.ContainsFunc(past.Marks, isBefore) {
			continue // The conversation had not come to this run yet.
		}
		own := past.copyOfRun(point.RunID)
		if !own.Taken {
			return statelog.Copy{}
		}
		own.Runs = new(runsOf(own)[1:])
		for _, mark := range past.Marks {
			if mark.Kind == FilesSaved && isBefore(mark) {
				own.Start, own.Runs = mark.Checkpoint, nil
			}
		}
		return own
	}
	return statelog.Copy{}
}

// copyOfRun returns the copy as it was when a run began.
func (past Past) copyOfRun(run string) statelog.Copy {
	for _, record := range past.Records {
		if record.Round != nil && record.Round.Attempt.RunID == run {
			return unfinished(record.Round.Copy)
		}
	}
	return statelog.Copy{}
}

// filesOf returns the id of the files that a copy has now.
func (past Past) filesOf(own statelog.Copy) string {
	for _, run := range runsOf(own) {
		for _, mark := range slices.Backward(past.Marks) {
			if mark.Run == run && mark.Kind == FilesSaved {
				return mark.Checkpoint
			}
		}
	}
	return own.Start
}

// isolatedState returns the scope's present state if its workspace is isolated, and else nil.
func (past Past) isolatedState() *State {
	isIsolated := func(record PastRecord) bool { return record.Spec != nil && record.Spec.Workspace.Isolated }
	if !slices.ContainsFunc(past.Records, isIsolated) {
		return nil
	}
	return past.at(math.MaxInt64).state
}

func between(before, after string) protocol.Versions {
	return protocol.Versions{Before: before, After: after, BeganEmpty: before == ""}
}

// headVersions returns the first head and the present one.
func (s *State) headVersions() protocol.Versions {
	workspace := s.Scope.Workspace
	versions := between(workspace.FirstHead, workspace.Head.ID)
	if versions.After == "" {
		versions.Behind = "its workspace is isolated, and no task has completed with any"
	}
	return versions
}

// copyVersions returns the heads from just before and after a round's completion, or else its own copy and the head
// that this stems from. Either way they differ by nothing but its own work.
func (past Past) copyVersions(s *State, object string) protocol.Versions {
	for _, round := range slices.Backward(s.Rounds) {
		own := round.Copy
		switch {
		case round.Name != object || !round.hasStarted() && !own.Taken:
		case round.completed():
			return between(own.Base.ID, own.Head.ID)
		case own.Taken:
			return between(own.Base.ID, cmp.Or(own.Handed, past.filesOf(own)))
		default:
			return protocol.Versions{}
		}
	}
	return protocol.Versions{}
}
