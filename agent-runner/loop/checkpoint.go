package loop

import (
	"context"
	"fmt"

	"belay.dev/belay/internal/protocol"
)

func (a *agent) checkpointDue() bool { return a.Checkpoint != nil && a.state.Dirty }

// checkpoint saves the files if they may have changed. The task does not fail for want of that.
func (a *agent) checkpoint(ctx context.Context) error {
	if !a.checkpointDue() {
		return nil
	}
	return a.save(ctx)
}

// lastCheckpoint saves the files even if no turn has changed them. A program that was left running may have, or the
// store may now take what it refused.
func (a *agent) lastCheckpoint(ctx context.Context) error {
	if a.Checkpoint == nil {
		return nil
	}
	return a.save(ctx)
}

// save records how the try went, unless no turn has changed the files and it went as the last one did.
func (a *agent) save(ctx context.Context) error {
	id, err := a.Checkpoint(ctx)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !a.state.Dirty && id == a.state.Saved:
	case err != nil:
		text := fmt.Sprintf("the files after turn %d are only on the volume, so no rewind can go back to here: %v",
			a.state.Turn, err)
		if a.Copy != nil {
			text = fmt.Sprintf("the files after turn %d are only in the task's Pod: %v", a.state.Turn, err)
		}
		entry := protocol.Entry{Kind: protocol.EntryRecovery, Reason: protocol.ReasonCheckpointFailed, Text: text}
		a.record(entry, note{})
	default:
		a.record(protocol.Entry{Kind: protocol.EntryCheckpoint, Text: id}, note{})
	}
	return nil
}
