package command

import (
	"context"
	"errors"

	"belay.dev/belay/internal/protocol"
)

// saveAfterStop stores the files of a program that the Pod's stop has cut short. If the node is being drained, the
// workspace then moves with them, and the program finds its markers when it starts again. After any other stop the
// lease is gone by now, and the first write is refused.
func (j *journal) saveAfterStop(ctx context.Context) error {
	if j.save == nil || ctx.Err() == nil || errors.Is(context.Cause(ctx), protocol.ErrLeaseLost) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), protocol.LastSaveTime)
	defer cancel()
	if err := j.append(ctx, protocol.Entry{Kind: protocol.EntryCheckpointStart, Turn: lastTurn}); err != nil {
		return err
	}
	// A failure is not journaled, since it must not keep the workspace from moving.
	id, err := j.save(ctx)
	if err != nil {
		return err
	}
	return j.append(ctx, protocol.Entry{Kind: protocol.EntryCheckpoint, Turn: lastTurn, Text: id})
}
