package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// ErrUnusable is the error of a checkpoint that is missing or damaged.
var ErrUnusable = errors.New("cannot be restored")

// Restore makes the workspace exactly what it was at a checkpoint, and fetches only what differs. It changes no file
// that is there unless all that it needs is intact. If it is interrupted, running it again finishes the work.
func (w *Workspace) Restore(ctx context.Context, store Store, id string) error {
	return w.restore(ctx, store, id, &restoring{workers: snapshot.NewWorkers()})
}

func (w *Workspace) restore(ctx context.Context, store Store, id string, r *restoring) error {
	if err := w.lock.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer w.lock.Release(1)
	root, err := w.prepare(ctx, store, id, r)
	if err != nil {
		return explain(id, "the workspace is unchanged", err)
	}
	if err := r.fillFolder(ctx, root, w.dir); err != nil {
		return explain(id, "the workspace has only a part of it", err)
	}
	return volume.Sync(w.dir)
}

func explain(id, state string, err error) error {
	if errors.Is(err, snapshot.ErrDamaged) {
		return fmt.Errorf("checkpoint %.17q %w, and %s: %w", id, ErrUnusable, state, err)
	}
	return fmt.Errorf("%w; checkpoint %.17q is not restored yet, and %s", err, id, state)
}

// prepare finds a checkpoint and what differs from it, and changes nothing.
func (w *Workspace) prepare(
	ctx context.Context, store Store, id string, r *restoring,
) (root snapshot.Entry, err error) {
	root, r.blobs, err = w.find(ctx, store, id)
	if err != nil {
		return root, err
	}
	// An empty workspace has nothing to lose, so its files are not fetched twice.
	present, err := os.ReadDir(w.dir)
	if err != nil || len(present) == 0 {
		return root, err
	}
	return root, r.compareFolder(ctx, root, w.dir, true)
}

// find takes a checkpoint of format 2 from the volume, which works even while the store is full or down. On another
// volume it takes the copy in the store.
func (w *Workspace) find(ctx context.Context, store Store, id string) (snapshot.Entry, snapshot.Blobs, error) {
	if !protocol.Stored(id) {
		old := w.oldCheckpoints()
		root, notOnVolume := old.root(ctx, id)
		if !errors.Is(notOnVolume, snapshot.ErrDamaged) {
			return root, old, notOnVolume
		}
		imports, err := store.Imports(ctx)
		if err != nil {
			return root, nil, err
		}
		id = imports[id]
		if id == "" {
			return root, nil, notOnVolume
		}
	}
	if err := w.repo.Refresh(ctx, store); err != nil {
		return snapshot.Entry{}, nil, err
	}
	root, err := snapshot.Root(ctx, &w.repo, id)
	return root, &w.repo, err
}

// restoring is one restore. It compares first, and then fills.
type restoring struct {
	blobs   snapshot.Blobs
	workers snapshot.Workers
	// keepOthers leaves in place the paths that the snapshot does not have.
	keepOthers bool
	// stale has, as keys, the paths of the regular files that cannot stay.
	stale sync.Map
}

// eachEntry shares out the work on a folder's entries.
func (r *restoring) eachEntry(
	ctx context.Context, entries []snapshot.Entry, dir string, do func(context.Context, snapshot.Entry, string) error,
) error {
	work := r.workers.Group(ctx)
	for _, e := range entries {
		large := e.Kind == snapshot.Folder || len(e.Chunks) > 1
		work.Do(large, func(ctx context.Context) error { return do(ctx, e, filepath.Join(dir, e.Name)) })
	}
	return work.Wait()
}

func (r *restoring) list(ctx context.Context, folder snapshot.Entry, dir string) ([]snapshot.Entry, error) {
	entries, err := snapshot.List(ctx, r.blobs, folder)
	if err != nil {
		return nil, fmt.Errorf("%w (reading %q)", err, dir)
	}
	return entries, nil
}

// fillFolder removes before it adds, so that a restore needs no more room than its result.
func (r *restoring) fillFolder(ctx context.Context, folder snapshot.Entry, dir string) error {
	entries, err := r.list(ctx, folder, dir)
	if err != nil {
		return err
	}
	kept, err := r.clear(dir, entries)
	if err != nil {
		return err
	}
	return r.eachEntry(ctx, entries, dir, func(ctx context.Context, e snapshot.Entry, path string) error {
		return r.fill(ctx, e, path, kept[e.Name])
	})
}

// clear removes from a folder what cannot stay, and returns the names of the rest. Links are cheap to make again.
func (r *restoring) clear(dir string, entries []snapshot.Entry) (kept map[string]bool, err error) {
	present, err := os.ReadDir(dir)
	if err != nil || len(present) == 0 {
		return nil, err
	}
	wanted := make(map[string]snapshot.Kind, len(entries))
	for _, e := range entries {
		wanted[e.Name] = e.Kind
	}
	kept = map[string]bool{}
	for _, have := range present {
		path := filepath.Join(dir, have.Name())
		switch wanted[have.Name()] {
		case snapshot.Skipped:
			kept[have.Name()] = true
		case snapshot.Folder:
			kept[have.Name()] = have.IsDir()
		case snapshot.File:
			_, stale := r.stale.Load(path)
			kept[have.Name()] = have.Type().IsRegular() && !stale
		case snapshot.Link:
		default:
			kept[have.Name()] = r.keepOthers
		}
		if !kept[have.Name()] {
			if err := remove(path); err != nil {
				return nil, err
			}
		}
	}
	return kept, nil
}

func (r *restoring) fill(ctx context.Context, e snapshot.Entry, path string, exists bool) (err error) {
	switch {
	case e.Kind == snapshot.Skipped:
		return nil
	case e.Kind == snapshot.Link:
		return os.Symlink(e.Target, path)
	case e.Kind == snapshot.Folder:
		err = r.makeFolder(ctx, e, path, exists)
	case !exists:
		err = r.makeFile(ctx, e, path)
	}
	if err != nil {
		return err
	}
	return setModeAndTime(path, e)
}

func (r *restoring) makeFolder(ctx context.Context, e snapshot.Entry, path string, exists bool) error {
	if exists {
		// The folder may be read-only, as in Go's module cache.
		_ = syscall.Chmod(path, e.Mode|0o700)
	} else if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return r.fillFolder(ctx, e, path)
}

func (r *restoring) fetch(ctx context.Context, chunks []snapshot.Chunk, path string, to io.Writer) error {
	if err := snapshot.WriteChunks(ctx, r.blobs, chunks, to); err != nil {
		return fmt.Errorf("%w (restoring %q)", err, path)
	}
	return nil
}

// setModeAndTime touches only what differs, since a file may be another user's.
func setModeAndTime(path string, e snapshot.Entry) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if snapshot.ModeOf(info.Mode()) != e.Mode {
		if err := os.Chmod(path, e.FileMode()); err != nil {
			return err
		}
	}
	if e.Modified == snapshot.NoTime || info.ModTime().Equal(e.ModTime()) {
		return nil
	}
	err = os.Chtimes(path, time.Time{}, e.ModTime())
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// remove is os.RemoveAll that also takes read-only folders.
func remove(path string) error {
	_ = filepath.WalkDir(path, func(path string, e fs.DirEntry, _ error) error {
		if e != nil && e.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
