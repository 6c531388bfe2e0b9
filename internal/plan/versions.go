package plan

import (
	"math"
	"slices"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// Versions returns the stored files from before and after all of the scope's work. The past must have its Writes.
func (past Past) Versions() protocol.Versions {
	if state := past.isolatedState(); state != nil {
		return state.headVersions()
	}
	now := past.at(math.MaxInt64).state
	if now.Spec != nil && !now.Spec.Checkpoints() {
		return protocol.Versions{Behind: "its workspace has no checkpoints"}
	}
	found := now.compareWithStore(past)
	versions := protocol.Versions{After: found.files.Checkpoint}
	if found.lag == statelog.LagWork || len(found.losses) > 0 {
		versions.Behind = found.why
	}
	// No run changes a file until it has saved them once, so the save that ended first has nothing of any task.
	if saves := past.saves(); len(saves) > 0 {
		versions.Before = saves[0].stored()
	}
	if past.isOnVolume(versions.After) {
		versions.After = ""
	}
	return versions
}

// VersionsOf returns the stored files from before and after the work of the round whose AgentTask has a name. That
// work includes the conversation that the round goes on from. The work of a push is what it delivers, and
// that of a person is what they are asked about.
func (past Past) VersionsOf(object string) (versions protocol.Versions) {
	if past.isOfKind(object, statelog.KindPush) || past.isOfKind(object, statelog.KindPerson) {
		return past.VersionsBefore(object)
	}
	if state := past.isolatedState(); state != nil {
		return past.copyVersions(state, object)
	}
	runs := past.runsOf(object)
	saves := past.saves()
	first := slices.IndexFunc(saves, func(mark Mark) bool { return runs[mark.Run] })
	if first < 0 {
		return versions
	}
	versions.Before = saves[first].stored()
	othersSaved := false
	last := saves[first]
	for _, mark := range saves[first:] {
		switch {
		case !runs[mark.Run]:
			othersSaved = true
		case mark.stored() == "":
			versions.Behind = "its last checkpoint is not in the store"
		default:
			versions.After, versions.Behind, versions.Mixed = mark.Checkpoint, "", othersSaved
			last = mark
		}
	}

	// A run that is in the middle of a turn, or was stopped there, has written files and not saved them.
	byRun := past.byRun()
	for _, round := range past.at(math.MaxInt64).state.Rounds {
		run := byRun[round.Attempt.RunID]
		switch {
		case run == nil || !round.writesFiles():
		case round.Name == object:
			turn, unsaved := run.unsavedTurn(round, run.saved)
			if unsaved && versions.Behind == "" {
				versions.Behind = "the store lacks " + loss{round, protocol.LostFiles{Turn: turn}}.String()
			}
		case !runs[round.Attempt.RunID] && run.leasedBetween(saves[first].Position, last.Position):
			versions.Mixed = true
		}
	}
	return versions
}

// runsOf returns the runs that did the work of the round whose AgentTask has a name. Those of a fan-out are its items'.
func (past Past) runsOf(object string) map[string]bool {
	runs := map[string]bool{}
	add := func(round *statelog.Round) {
		runs[round.Attempt.RunID] = true
		for _, origin := range round.Lead.From.Chain() {
			runs[origin.RunID] = true
		}
	}
	var last PastRecord
	for _, record := range past.Records {
		if record.Round != nil && record.Round.Name == object {
			add(record.Round)
			if !record.Round.Retirement.Retired {
				last = record
			}
		}
	}
	if last.Round != nil && last.Round.Kind == statelog.KindFanOut {
		state := past.at(last.Position).state
		if last.Round.End.Cause == "" {
			state = past.at(math.MaxInt64).state
		}
		for _, item := range state.children(state.byKey[last.Round.Key]) {
			add(&item.Round)
		}
	}
	return runs
}

// leasedBetween reports whether the run had a lease at any time between two positions.
func (run *runPast) leasedBetween(from, to int64) bool {
	for i, granted := range run.granted {
		endedBefore := i < len(run.revoked) && run.revoked[i] < from
		if from < to && granted < to && !endedBefore {
			return true
		}
	}
	return false
}

// saves returns the tries at saving the files, in the order in which they ended.
func (past Past) saves() []Mark {
	return slices.DeleteFunc(slices.Clone(past.Marks), func(mark Mark) bool { return mark.Kind == TurnEnded })
}

// stored returns the mark's checkpoint if the store has it, and otherwise "".
func (m Mark) stored() string {
	if m.OnVolume {
		return ""
	}
	return m.Checkpoint
}
