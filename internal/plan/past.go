package plan

import (
	"errors"
	"math"
	"slices"

	"belay.dev/belay/internal/statelog"
)

// Past is all of a scope's journal that a rewind or a move needs. Each part of it has a position, which is its place
// in the journal. Positions are the only order that a rewind goes by, since the clocks of managers differ.
type Past struct {
	// Records and Marks are each in the order of their positions.
	Records []PastRecord
	Marks   []Mark
	// Writes has each run's last ToolStarted and each job's last JobChanged. It is read only for an Inspection.
	Writes []Mark
}

// PastRecord is a record of the scope's log.
type PastRecord struct {
	Position int64
	statelog.Record
}

// Mark is a point in a run.
type Mark struct {
	Kind     MarkKind
	Position int64
	Run      string
	// Turn is the number of turns that were over.
	Turn int32
	// Checkpoint is the id of the files that were saved. Saving takes time, and Begun is a position before it
	// began and after the run's own writes. A checkpoint holds the writes of all that were begun before it.
	Checkpoint string
	Begun      int64
	// OnVolume is true for a checkpoint from before there was a store, which only the scope's first volume has.
	OnVolume bool
}

// MarkKind says what a Mark is of.
type MarkKind int

// The kinds of Mark.
const (
	TurnEnded MarkKind = iota
	FilesSaved
	FilesNotSaved
	// ToolStarted is a call of a tool that may write, and JobChanged the start or end of one of the run's jobs.
	ToolStarted
	JobChanged
)

// moment is a point that a rewind goes back to.
type moment struct {
	position int64
	// state is the scope's as it was then.
	state *State
}

// at returns the moment at a position. A commit counts whole or not at all.
func (past Past) at(position int64) moment {
	var records []statelog.Record
	for _, record := range past.Records {
		sameCommit := len(records) > 0 && record.Commit == records[len(records)-1].Commit
		if record.Position > position && !sameCommit {
			break
		}
		records = append(records, record.Record)
		position = max(position, record.Position)
	}
	state, err := Reduce(records)
	if err != nil {
		panic(err) // These records have been reduced before.
	}
	return moment{position: position, state: state}
}

// startOf returns the position at which a round started.
func (past Past) startOf(round *Round) int64 {
	for _, record := range past.Records {
		if record.Round != nil && record.Round.Key == round.Key && !record.Round.Attempt.Started.IsZero() {
			return record.Position
		}
	}
	panic("the start of a round is not in the log")
}

// endOfRun returns the position at which a run last lost its lease.
func (past Past) endOfRun(run string) (position int64) {
	leased := false
	for _, record := range past.Records {
		if record.Round == nil || record.Round.Attempt.RunID != run {
			continue
		}
		if leased {
			position = record.Position
		}
		leased = record.Round.Attempt.Lease.ID != ""
	}
	return position
}

// endOfTurn returns the position at which a turn of a conversation ended, which may be in an earlier run.
func (past Past) endOfTurn(conversation *statelog.Origin, turn int32) (position int64, found bool) {
	for _, origin := range conversation.Chain() {
		if origin.Turn != 0 && turn >= origin.Turn {
			continue // An earlier rewind has left that turn of this run behind.
		}
		for _, mark := range past.Marks {
			if mark.Kind == TurnEnded && mark.Run == origin.RunID && mark.Turn == turn {
				return mark.Position, true
			}
		}
	}
	return 0, false
}

// turnsAt returns how many turns a run had made at a moment, such that the files hold all that they wrote.
func (past Past) turnsAt(run string, then moment, files Mark) (turns int32, found bool) {
	for _, mark := range past.Marks {
		over := mark.Kind == TurnEnded && mark.Position <= then.position
		inFiles := mark.Kind == FilesSaved && mark.Begun <= files.Begun
		if mark.Run == run && (over || inFiles) {
			turns, found = max(turns, mark.Turn), true
		}
	}
	return turns, found
}

var (
	errFilesNotSaved = errors.New("the workspace's files were not saved then, as a CheckpointFailed Event told; " +
		"go back to a point before that")
	errVolumeReplaced = errors.New("the workspace's volume has been replaced since then, and its files made again")
	errVolumeGone     = errors.New("the workspace's volume is gone, and the store lacks the files of that moment")
	errOnOldVolume    = errors.New("the files of that moment are only on a volume that the workspace has left")
)

// filesAt returns the checkpoint that has the workspace's files as they were at a moment, or a zero Mark if
// there is none. With beforeTask, the moment is the start of a task.
//
// Of the checkpoints that were complete by then, it is the one that was begun last. That need not be the one
// that was complete last: while a slow one is being saved, another task may write a file, save it and end.
func (past Past) filesAt(then moment, beforeTask bool) (Mark, error) {
	files, until, err := past.stretchAround(then)
	if err != nil {
		return Mark{}, err
	}
	since := files.Position
	var later []Mark
	for _, mark := range past.Marks {
		switch {
		case mark.Kind == TurnEnded || mark.Position < since || mark.Position > until:
		case mark.Position > then.position:
			later = append(later, mark)
		case mark.Begun >= files.Begun:
			files = mark
		}
	}

	// A run saves the files before it changes any. If that was the next thing to happen to them, it is more
	// exact: it also has what nobody saved, such as the last writes of a task that timed out.
	known := files.Checkpoint != "" || files.Kind == FilesNotSaved
	next := slices.IndexFunc(later, func(mark Mark) bool { return !known || mark.Begun > then.position })
	if next >= 0 && (beforeTask || !known) && later[next].Kind == FilesSaved && past.isFirstSave(later[next]) {
		return later[next], nil
	}
	if files.Kind == FilesNotSaved {
		return Mark{}, errFilesNotSaved
	}
	return files, nil
}

// stretchAround returns the bounds of the time around a moment in which no rewind has put other files in the
// workspace. Checkpoints from outside it are of another path. The Mark has the files that it began with.
func (past Past) stretchAround(then moment) (first Mark, until int64, err error) {
	first, until = Mark{Kind: FilesSaved}, math.MaxInt64
	var was statelog.Workspace
	for _, record := range past.Records {
		if record.Scope == nil {
			continue
		}
		now := record.Scope.Workspace
		// A move takes the files along, and the checkpoints stay in the store.
		moved := now.Moves != was.Moves
		otherVolume := was.UID != "" && now.UID != was.UID
		replaced := !moved && (was.Gone && !now.Gone || otherVolume && past.savedBefore(record.Position))
		restored := now.Preparations != was.Preparations && now.Checkpoint != ""
		was = now
		switch {
		case !replaced && !restored && !moved:
		case record.Position <= then.position:
			first = Mark{Kind: FilesSaved, Position: record.Position, Begun: record.Position, Checkpoint: now.Checkpoint}
		case replaced:
			return Mark{}, 0, errVolumeReplaced
		case restored:
			until = min(until, record.Position)
		}
	}
	return first, until, nil
}

// savedBefore reports whether any checkpoint is older than a position.
func (past Past) savedBefore(position int64) bool {
	return slices.ContainsFunc(past.Marks, func(m Mark) bool { return m.Kind == FilesSaved && m.Position < position })
}

func (past Past) isFirstSave(mark Mark) bool {
	first := slices.IndexFunc(past.Marks, func(m Mark) bool { return m.Run == mark.Run && m.Kind != TurnEnded })
	return past.Marks[first] == mark
}
