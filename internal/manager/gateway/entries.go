package gateway

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

// loadCopies counts a conversation's copies while it is loaded: decoded, and up to three while its JSON grows.
const loadCopies = 4

// load returns the run's entries or, if it has none yet, those of the nearest run that it goes on from.
func (g *Gateway) load(
	ctx context.Context, lease journal.Lease, room *memory.Reservation, _ struct{},
) (protocol.History, error) {
	origins := slices.Concat([]protocol.Origin{{RunID: lease.Run}}, lease.Assignment.Origins)
	var runs []string
	for _, origin := range origins {
		runs = append(runs, origin.RunID)
	}
	for i, origin := range origins {
		entries, err := g.readEntries(ctx, room, origin)
		if errors.Is(err, journal.ErrRunTooLarge) {
			return protocol.History{}, refuse(http.StatusRequestEntityTooLarge, "%v", err)
		}
		if err != nil {
			return protocol.History{}, err
		}
		if len(entries) > 0 {
			approvals, err := g.journal.LastApprovals(ctx, runs)
			return protocol.History{Entries: entries, Inherited: i > 0, Approvals: approvals}, err
		}
	}
	return protocol.History{}, nil
}

func (g *Gateway) readEntries(
	ctx context.Context, room *memory.Reservation, of protocol.Origin,
) ([]protocol.Entry, error) {
	size, err := g.journal.EntriesSize(ctx, of.RunID, of.Turn)
	if err != nil || size == 0 {
		return nil, err
	}
	if err := room.Resize(ctx, loadCopies*size); err != nil {
		return nil, err
	}
	return g.journal.Entries(ctx, of.RunID, of.Turn)
}

const (
	// maxEntries bounds the time for which one write holds up all others.
	maxEntries = 4096
	// maxCheckpointBytes is small because a rewind reads all of a scope's checkpoints at once.
	maxCheckpointBytes = 256
)

// appendEntries replies with what people have said to the run, so that listening costs a runner no request.
func (g *Gateway) appendEntries(
	ctx context.Context, lease journal.Lease, entries []protocol.Entry,
) (reply protocol.Appended, err error) {
	if len(entries) > maxEntries {
		return reply, refuse(http.StatusRequestEntityTooLarge, "one write may have %d entries", maxEntries)
	}
	for _, e := range entries {
		if !runnerMayWrite(e) {
			return reply, refuse(http.StatusBadRequest,
				"entry %d of kind %.40q with reason %.80q is not one that a runner may write", e.Seq, e.Kind, e.Reason)
		}
	}
	if err := g.journal.Append(ctx, lease, entries); err != nil {
		return reply, err
	}
	reply.Told, err = g.journal.Told(ctx, lease.Run)
	return reply, err
}

var eventReason = regexp.MustCompile(`^[A-Z][A-Za-z]{0,63}$`)

// runnerMayWrite allows for a shell in the Pod, which can send anything. An entry must not pass for a record of the
// controller's, nor its Event for a transition.
func runnerMayWrite(e protocol.Entry) bool {
	if e.Seq < 1 {
		return false
	}
	switch e.Kind {
	case protocol.EntryStart, protocol.EntryUser, protocol.EntryAssistant, protocol.EntryToolStart,
		protocol.EntryToolResult, protocol.EntrySnapshot, protocol.EntryLog:
		return true
	case protocol.EntryCheckpoint, protocol.EntryCheckpointStart:
		return len(e.Calls) == 0 && len(e.Text)+len(e.Data)+len(e.CallID)+len(e.Reason) < maxCheckpointBytes
	case protocol.EntryRecovery:
		return eventReason.MatchString(e.Reason) && !slices.Contains(v1alpha1.Phases, v1alpha1.Phase(e.Reason))
	}
	return false
}
