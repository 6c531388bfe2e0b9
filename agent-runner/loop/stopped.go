package loop

import (
	"context"
	"errors"

	"belay.dev/belay/internal/protocol"
)

// saveAfterStop stores the files of a turn that the Pod's stop has cut short. If the node is being drained, the
// workspace then moves with them. After any other stop the lease is gone by now, and the first write is refused.
func (a *agent) saveAfterStop(ctx context.Context) error {
	// After a write that was cut off, it is not known which entry comes next.
	if !a.SaveOnStop || !a.checkpointDue() || a.broken || errors.Is(context.Cause(ctx), protocol.ErrLeaseLost) {
		return nil
	}
	if err := a.stopPrograms(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), protocol.LastSaveTime)
	defer cancel()
	a.record(protocol.Entry{Kind: protocol.EntryCheckpointStart}, note{})
	if err := a.flush(ctx); err != nil {
		return err
	}
	// A failure is not journaled. It costs only this turn's files, and must not keep the workspace from moving.
	id, err := a.Checkpoint(ctx)
	if err != nil {
		return err
	}
	a.record(protocol.Entry{Kind: protocol.EntryCheckpoint, Text: id}, note{})
	return a.flush(ctx)
}

func (a *agent) stopPrograms() error {
	if a.StopPrograms == nil {
		return nil
	}
	return a.StopPrograms()
}
