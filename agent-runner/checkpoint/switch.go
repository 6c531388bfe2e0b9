package checkpoint

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"belay.dev/belay/internal/snapshot"
)

// Switch takes a workspace that has just been saved as from, and makes it what it was at another checkpoint. It reads
// and writes only what differs between the two, and leaves in place what from has left out. An empty id stands for
// an empty folder. Nothing is synced to disk, so this is for a copy that ends with its Pod.
func (w *Workspace) Switch(ctx context.Context, store Store, from, to string) error {
	return w.Read(ctx, store, func(repo *snapshot.Repository) error {
		var roots [2]snapshot.Entry
		for i, id := range []string{from, to} {
			if id == "" {
				continue
			}
			root, err := snapshot.Root(ctx, repo, id)
			if err != nil {
				return explain(id, "the workspace is unchanged", err)
			}
			roots[i] = root
		}
		r := &restoring{blobs: repo, workers: snapshot.NewWorkers()}
		if err := r.switchFolder(ctx, roots[0], roots[1], w.dir); err != nil {
			return explain(to, "the workspace has only a part of it", err)
		}
		return nil
	})
}

// Read calls read with all that the store has now.
func (w *Workspace) Read(ctx context.Context, store Store, read func(*snapshot.Repository) error) error {
	if err := w.lock.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer w.lock.Release(1)
	if err := w.repo.Refresh(ctx, store); err != nil {
		return err
	}
	return read(&w.repo)
}

// RemoveLeftOut removes the paths that the last Save has excluded or could not read.
func (w *Workspace) RemoveLeftOut() (err error) {
	for _, path := range w.scanner.Skipped() {
		err = errors.Join(err, remove(filepath.Join(w.dir, path)))
	}
	return err
}

// Empty removes all that is in the workspace.
func (w *Workspace) Empty() error {
	present, err := os.ReadDir(w.dir)
	for _, e := range present {
		err = errors.Join(err, remove(filepath.Join(w.dir, e.Name())))
	}
	return err
}

func (r *restoring) switchFolder(ctx context.Context, have, want snapshot.Entry, dir string) error {
	if slices.Equal(have.Chunks, want.Chunks) {
		return nil
	}
	before, err := r.list(ctx, have, dir)
	if err != nil {
		return err
	}
	after, err := r.list(ctx, want, dir)
	if err != nil {
		return err
	}
	wanted := make(map[string]snapshot.Entry, len(after))
	for _, e := range after {
		wanted[e.Name] = e
	}
	kept := map[string]snapshot.Entry{}
	for _, e := range before {
		if canStay(e, wanted[e.Name]) {
			kept[e.Name] = e
		} else if err := remove(filepath.Join(dir, e.Name)); err != nil {
			return err
		}
	}
	return r.eachEntry(ctx, after, dir, func(ctx context.Context, e snapshot.Entry, path string) error {
		old, exists := kept[e.Name]
		switch {
		case !exists:
			return r.fill(ctx, e, path, false)
		case e.Kind == snapshot.Link || e.Kind == snapshot.Skipped:
			return nil
		case !slices.Equal(old.Chunks, e.Chunks):
			_ = syscall.Chmod(path, e.Mode|0o700) // The folder may be read-only.
			if err := r.switchFolder(ctx, old, e, path); err != nil {
				return err
			}
		case old.Mode == e.Mode && old.Modified == e.Modified:
			return nil
		}
		return setModeAndTime(path, e)
	})
}

// canStay reports whether a path needs at most another mode, time or, in a folder, other entries.
func canStay(have, want snapshot.Entry) bool {
	switch have.Kind {
	case snapshot.Skipped:
		return want.Kind == 0 || want.Kind == snapshot.Skipped
	case snapshot.Folder:
		return want.Kind == snapshot.Folder
	}
	// A file whose mode changes is made anew, since it may be a hard link to one whose mode does not.
	return have.Kind == want.Kind && have.Mode == want.Mode && have.Target == want.Target &&
		slices.Equal(have.Chunks, want.Chunks)
}
