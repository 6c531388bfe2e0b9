package controller

import (
	"context"
	"errors"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/past"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// scopeLog is the part that reads the scope's state and its runners' requests from the journal, and commits
// decisions to it.
type scopeLog struct {
	// state is the journal's at version, or nil before it is loaded.
	state   *plan.State
	version int64
	// loadedBy is the pass that read a scope which the journal knew.
	loadedBy *pass
}

// journalError is a failure to read or write the journal.
type journalError struct{ error }

func (e journalError) Unwrap() error { return e.error }

var errJournalLost = errors.New("the journal lacks work that status shows as done, so nothing more will run; " +
	"restore the journal from a backup, or delete this object and apply it again to start over")

// readState reduces a scope's log. A scope that the journal does not know has version 0.
func readState(ctx context.Context, from *journal.Journal, scopeID string) (*plan.State, int64, error) {
	version, stored, err := from.State(ctx, scopeID)
	if err != nil {
		return nil, 0, journalError{err}
	}
	records, err := statelog.ReadAll(stored)
	if err != nil {
		return nil, 0, journalError{err}
	}
	state, err := plan.Reduce(records)
	if err != nil {
		return nil, 0, journalError{err}
	}
	state.LogSize = logSize(stored)
	return state, version, nil
}

// logSize adds up the records of the kind "state".
func logSize(records []protocol.Record) (size int) {
	for _, record := range records {
		if record.Kind == protocol.RecordState {
			size += len(record.Data)
		}
	}
	return size
}

// load reads the state, and makes sure that it is not behind the status of the root and of the given AgentTasks.
// Status is written after the journal, so it can be ahead only if the journal has lost records.
func (l *scopeLog) load(ctx context.Context, p *pass, objects map[statelog.Key]*v1alpha1.AgentTask) (err error) {
	l.state, l.version, err = readState(ctx, p.Journal, p.scopeID())
	if err != nil {
		return err
	}
	if l.version > 0 {
		l.loadedBy = p
	} else if p.root.status().StartTime != nil {
		return errJournalLost
	}
	for key, object := range objects {
		if isAhead(object.Status, l.state.Round(key)) {
			return errJournalLost
		}
	}
	if own := p.root.ownTask(); own != nil {
		key := statelog.Key{ID: statelog.LoneID, Number: own.Status.Round}
		if isAhead(own.Status, l.state.Round(key)) {
			return errJournalLost
		}
	}
	return nil
}

// isAhead reports whether a status shows work that a round, which may be nil, knows nothing of.
func isAhead(status v1alpha1.AgentTaskStatus, round *plan.Round) bool {
	switch {
	case status.Attempt == 0:
		return false
	case round == nil || round.Attempt.Number < status.Attempt:
		return true
	}
	return status.Phase == v1alpha1.Completed && round.Phase != v1alpha1.Completed
}

// observeRequests reads what runners have asked, and what a person's rewind needs.
func (l *scopeLog) observeRequests(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	inbox, more, err := p.Journal.Inbox(ctx, p.scopeID())
	if err != nil {
		return err
	}
	world.MoreResults = more
	for _, request := range inbox {
		world.Inbox = append(world.Inbox, plan.Request(request))
	}
	if !state.NeedsPast(world.Request) {
		return nil
	}
	if err := recall(ctx, p); err != nil {
		return err
	}
	world.Past, err = past.Read(ctx, p.Journal, p.scopeID())
	return err
}

// recall has the scope's conversations brought back from the archive. Should they leave again before this pass
// commits, the commit is refused.
func recall(ctx context.Context, p *pass) error {
	// A longer transfer goes on by itself, while status tells of it.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return p.Archive.Recall(ctx, p.scopeID())
}
