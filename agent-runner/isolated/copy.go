// Package isolated keeps the copy that a task or a job has of an isolated workspace, in its Pod's local storage.
package isolated

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/merge"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// Folder is a Pod's /workspace. It holds the copy of one task after another.
type Folder struct {
	Dir   string
	Files *checkpoint.Workspace

	// last is the copy that is in the folder, or nil.
	last *Copy
}

// Copy is a task's files under one lease.
type Copy struct {
	name       string
	folder     *Folder
	assignment protocol.Assignment
	store      checkpoint.Store
	waiter     *waiter
	// known are the checkpoints that the files have been at under this name.
	known []string
	// saved and saveErr are what the last Save has returned.
	saved   string
	saveErr error
}

// Open makes the folder a task's copy. It fetches only what differs from the files that are there.
func (f *Folder) Open(ctx context.Context, session protocol.Session, a protocol.Assignment) (*Copy, error) {
	c := &Copy{folder: f, assignment: a, store: session.Store(), waiter: forLease(session)}
	last := f.last
	// A run that comes back to its Pod finds what it had not saved yet, unless it has got further elsewhere.
	if last != nil && last.assignment.RunID == a.RunID && slices.Contains(last.known, a.Copy.Files) {
		c.name, c.known = last.name, last.known
		f.last = c
		return c, nil
	}
	f.last = nil
	sameTask := last != nil && last.assignment.Task == a.Task && last.assignment.Round == a.Round
	err := c.waiter.untilStoreWorks(ctx, func() error { return c.checkOut(ctx, last != nil, sameTask) })
	if err != nil {
		return nil, fmt.Errorf("fetching the task's copy of the workspace: %w", err)
	}
	c.name, c.known = rand.Text()[:8], []string{a.Copy.Files}
	f.last = c
	return c, nil
}

// Name stays the same from one lease to the next only if the files have stayed in place, with what was not saved.
func (c *Copy) Name() string { return c.name }

// checkOut learns what is in the folder by saving it, which reads only what has changed since the last save.
func (c *Copy) checkOut(ctx context.Context, reuse, keepLeftOut bool) (err error) {
	files := c.folder.Files
	var present string
	if reuse {
		present, err = files.Save(ctx, c.store, c.assignment.Exclude)
	}
	if reuse && err == nil && !keepLeftOut {
		err = files.RemoveLeftOut()
	}
	if reuse && err == nil {
		err = files.Switch(ctx, c.store, present, c.assignment.Copy.Files)
	}
	if reuse && err == nil || ctx.Err() != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	if err := files.Empty(); err != nil {
		return err
	}
	return files.Switch(ctx, c.store, "", c.assignment.Copy.Files)
}

// Save stores the files. There is no volume that would keep them, so it waits for a store that is full or down.
func (c *Copy) Save(ctx context.Context) (string, error) {
	c.saveErr = c.waiter.untilStoreWorks(ctx, func() (err error) {
		c.saved, err = c.folder.Files.Save(ctx, c.store, c.assignment.Exclude)
		return err
	})
	if c.saveErr == nil {
		c.known = append(c.known, c.saved)
	}
	return c.saved, c.saveErr
}

// TrySave stores the files if the store takes them now. It must not run beside the copy's other methods.
func (c *Copy) TrySave(ctx context.Context) (string, error) {
	id, err := c.folder.Files.Save(ctx, c.store, c.assignment.Exclude)
	if err == nil && !slices.Contains(c.known, id) {
		c.known = append(c.known, id)
	}
	return id, err
}

// HandIn adds to a result the files of the last Save, if they differ from those that the task began with.
func (c *Copy) HandIn(ctx context.Context, finish *protocol.Finish) error {
	if !c.assignment.Checkpoints {
		return nil
	}
	work, err := c.inspect(ctx, false)
	finish.Files, finish.Repository = "", false
	if work.Changed {
		finish.Files, finish.Repository = c.saved, work.InRepository
	}
	return err
}

// Unresolved saves the files, and returns the paths that still have what a merge has left for the task to resolve.
func (c *Copy) Unresolved(ctx context.Context) ([]string, error) {
	_, _ = c.Save(ctx) // inspect reports a failure.
	work, err := c.inspect(ctx, true)
	return work.Unresolved, err
}

func (c *Copy) inspect(ctx context.Context, afterConflict bool) (work merge.Work, err error) {
	if c.saveErr != nil {
		return work, fmt.Errorf("the task's files could not be stored: %w", c.saveErr)
	}
	err = c.read(ctx, func(repo *snapshot.Repository) (err error) {
		work, err = merge.Inspect(ctx, repo, c.assignment.Copy.Base, c.saved, afterConflict)
		return err
	})
	return work, err
}

func (c *Copy) read(ctx context.Context, read func(*snapshot.Repository) error) error {
	return c.waiter.untilStoreWorks(ctx, func() error { return c.folder.Files.Read(ctx, c.store, read) })
}

// Apply brings a job's changes into the files, where the task has not touched those paths.
func (c *Copy) Apply(ctx context.Context, job protocol.Job) (applied merge.Applied, err error) {
	present, err := c.Save(ctx)
	if err != nil {
		return applied, err
	}
	err = c.read(ctx, func(repo *snapshot.Repository) (err error) {
		applied, err = merge.Apply(ctx, repo, job.Base, present, job.Files)
		return err
	})
	if err != nil {
		return applied, err
	}
	// If this is cut short, the next lease must not take the files for whole.
	c.folder.last = nil
	err = c.waiter.untilStoreWorks(ctx, func() error {
		// An earlier try may have changed some of them.
		present, err := c.folder.Files.Save(ctx, c.store, c.assignment.Exclude)
		if err != nil {
			return err
		}
		return c.folder.Files.Switch(ctx, c.store, present, applied.Files)
	})
	if err == nil {
		c.folder.last, c.known = c, append(c.known, applied.Files)
	}
	return applied, err
}
