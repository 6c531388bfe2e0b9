package checkpoint

import (
	"context"
	"errors"
	"time"

	"belay.dev/belay/internal/snapshot"
)

const (
	// uploadPatience is how long a Pod waits for an upload before it ends, so that status tells of the wait.
	uploadPatience = 20 * time.Second
	uploadPoll     = 200 * time.Millisecond
)

var errNotUploaded = errors.New(`the store does not have workspace.files yet; "kubectl belay run --file" sends them`)

// Prepare carries out one of the program's commands that put stored files into the workspace. "restore" takes a
// checkpoint. "fill" and "add" wait for the files that a user is sending, and only "add" keeps what else is there.
func (w *Workspace) Prepare(ctx context.Context, store Store, command, id string) error {
	if command == "restore" {
		return w.Restore(ctx, store, id)
	}
	if err := w.awaitUpload(ctx, store, id); err != nil {
		return err
	}
	return w.restore(ctx, store, id, &restoring{workers: snapshot.NewWorkers(), keepOthers: command == "add"})
}

// awaitUpload looks for the snapshot's root, which is in the last pack that is sent.
func (w *Workspace) awaitUpload(ctx context.Context, store Store, id string) error {
	patience := time.After(uploadPatience)
	for {
		_, _, err := w.find(ctx, store, id)
		if !errors.Is(err, snapshot.ErrDamaged) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-patience:
			return errNotUploaded
		case <-time.After(uploadPoll):
		}
	}
}
