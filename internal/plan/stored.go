package plan

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// comparison is how the store stands to the volume.
type comparison struct {
	// files is the newest checkpoint in the store. It has no id if there is none.
	files Mark
	// lag is empty if that is all that the volume has. Otherwise why says, for people, what the store lacks.
	lag statelog.Lag
	why string
	// losses are the writes that a move would leave behind.
	losses []loss
}

// loss is what one round has written since the newest checkpoint in the store.
type loss struct {
	round *Round
	files protocol.LostFiles
}

func (l loss) String() string {
	switch {
	case l.files.Turn != 0 && l.files.Jobs:
		return fmt.Sprintf("what %s wrote in turn %d and in background jobs", l.round.name(), l.files.Turn)
	case l.files.Turn != 0:
		return fmt.Sprintf("what %s wrote in turn %d", l.round.name(), l.files.Turn)
	case l.files.Jobs:
		return "what background jobs of " + l.round.name() + " wrote"
	}
	return "what the command of " + l.round.name() + " wrote"
}

func describeLosses(losses []loss) string {
	var words []string
	for _, each := range losses {
		words = append(words, each.String())
	}
	return strings.Join(words, ", ")
}

// compareWithStore finds out from the past what the volume has that the store lacks. No lease may use the volume.
func (s *State) compareWithStore(past Past) comparison {
	files, complete := past.newestStored()
	found := comparison{files: files}
	if !complete {
		found.lag, found.why = statelog.LagWork, "its last checkpoint is not in the store"
		return found
	}

	runs := past.byRun()
	for _, round := range s.Rounds {
		run := runs[round.Attempt.RunID]
		// An edit may since have given the task an agent that does not write, so the run's own calls count too.
		if run == nil || !round.writesFiles() && run.lastCall.Position == 0 {
			continue
		}
		turn, unsaved := run.unsavedTurn(round, files)
		if unsaved && round.Result.Given {
			found.lag, found.why = statelog.LagWork, "the store lacks files that "+round.name()+" has finished with"
			return found
		}
		jobs := run.lastJobChange > files.Begun
		if unsaved || jobs {
			found.losses = append(found.losses, loss{round, protocol.LostFiles{Turn: turn, Jobs: jobs}})
		}
	}

	onFirstVolume := func(mark Mark) bool { return mark.OnVolume && s.Scope.Workspace.Moves == 0 }
	switch {
	case len(found.losses) > 0:
		found.lag, found.why = statelog.LagTurn, "the store lacks "+describeLosses(found.losses)
	case slices.ContainsFunc(past.Marks, onFirstVolume):
		found.lag, found.why = statelog.LagTurn, "it has checkpoints that are not in the store"
	}
	return found
}

// NewestCheckpoint returns the id of the checkpoint that a new volume would be filled from, or "".
func (past Past) NewestCheckpoint() string {
	files, _ := past.newestStored()
	return files.Checkpoint
}

// newestStored returns the checkpoint in the store that was begun last, since the files were last replaced.
// It reports false if a later try at saving them has not reached the store.
func (past Past) newestStored() (files Mark, complete bool) {
	// Nothing comes after this moment, so there is nothing to refuse.
	files, _, _ = past.stretchAround(moment{position: math.MaxInt64})
	since := files.Position
	complete = !past.isOnVolume(files.Checkpoint)
	var lastFailure int64
	for _, mark := range past.Marks {
		switch {
		case mark.Kind == TurnEnded || mark.Position < since:
		case mark.Kind == FilesNotSaved || mark.OnVolume:
			lastFailure = max(lastFailure, mark.Begun)
		case mark.Begun >= files.Begun:
			files, complete = mark, true
		}
	}
	return files, complete && lastFailure <= files.Begun
}

// isOnVolume reports whether a checkpoint is only on the scope's first volume.
func (past Past) isOnVolume(checkpoint string) bool {
	return slices.ContainsFunc(past.Marks, func(mark Mark) bool { return mark.OnVolume && mark.Checkpoint == checkpoint })
}

// runPast is what the past has of one run.
type runPast struct {
	// granted and revoked are the positions at which its leases began and ended, in order.
	granted, revoked []int64
	// saved is its last checkpoint in the store, and lastCall its last call of a tool that may write.
	saved, lastCall Mark
	// lastJobChange is the position at which one of its background jobs last started or ended.
	lastJobChange int64
}

// byRun has an entry for each run that has had a lease.
func (past Past) byRun() map[string]*runPast {
	runs := map[string]*runPast{}
	leases := map[statelog.Key]statelog.Attempt{}
	for _, record := range past.Records {
		if record.Round == nil {
			continue
		}
		was, now := leases[record.Round.Key], record.Round.Attempt
		leases[record.Round.Key] = now
		if was.Lease.ID == now.Lease.ID {
			continue
		}
		if was.Lease.ID != "" {
			runs[was.RunID].revoked = append(runs[was.RunID].revoked, record.Position)
		}
		if now.Lease.ID != "" {
			if runs[now.RunID] == nil {
				runs[now.RunID] = &runPast{}
			}
			runs[now.RunID].granted = append(runs[now.RunID].granted, record.Position)
		}
	}

	for _, mark := range slices.Concat(past.Marks, past.Writes) {
		run := runs[mark.Run]
		switch {
		case run == nil:
		case mark.Kind == FilesSaved && !mark.OnVolume:
			run.saved = mark
		case mark.Kind == ToolStarted && mark.Position > run.lastCall.Position:
			run.lastCall = mark
		case mark.Kind == JobChanged:
			run.lastJobChange = max(run.lastJobChange, mark.Position)
		}
	}
	return runs
}

// unsavedTurn reports whether the files lack writes of a round's run, and of which turn. A command has no turns.
//
// The run's last writes are in the files if it has saved them itself, or if the files were begun after the lease
// that made them had ended. Another task's checkpoint during that lease may have come in the middle of a call.
func (run *runPast) unsavedTurn(round *Round, files Mark) (turn int32, unsaved bool) {
	isCommand := round.Def != nil && !round.Def.hasConversation() && run.lastCall.Position == 0
	began := run.lastCall.Position
	if isCommand || began == 0 && round.Result.Given {
		began = run.granted[len(run.granted)-1]
	}
	if began == 0 {
		return 0, false
	}

	savedAfter := run.saved.Begun >= began
	switch {
	case isCommand:
		// A command's first checkpoint has the files that it found.
		savedAfter = savedAfter && run.saved.Turn > 0
	case run.lastCall.Position == 0:
		// An agent that has called no such tool saves the files only once.
		savedAfter = run.saved.Checkpoint != ""
	}
	end := slices.IndexFunc(run.revoked, func(position int64) bool { return position > began })
	if savedAfter || end >= 0 && files.Begun >= run.revoked[end] {
		return 0, false
	}
	return run.lastCall.Turn, true
}

// savesFiles reports whether a round takes checkpoints. One that only reads does so until any task has finished with
// the files. Otherwise a new volume would need a new clone, and a branch may have moved on by then.
func (s *State) savesFiles(round *Round) bool {
	if !s.Spec.Checkpoints() || !round.UsesFiles() {
		return false
	}
	if round.Def.Agent.WritesFiles {
		return true
	}
	workspace := s.Spec.Workspace
	beginsWithFiles := workspace.Git != nil || workspace.Files != ""
	hasSaved := func(other *Round) bool { return other.UsesFiles() && other.Result.Given }
	return beginsWithFiles && !workspace.Isolated && !s.anyCurrent(hasSaved)
}
