package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"belay.dev/belay/agent-runner/volume"
)

// ErrUnusable is the error of a checkpoint that is missing or damaged.
var ErrUnusable = errors.New("cannot be restored")

// Restore makes the workspace exactly what it was at a checkpoint. It changes nothing unless the
// whole checkpoint is intact. If it is interrupted, running it again finishes the work.
func (s *Store) Restore(ctx context.Context, id string) error {
	root, ok := parseHash(id)
	if !ok {
		return fmt.Errorf("%.80q is not the id of a checkpoint, so it %w", id, ErrUnusable)
	}
	r := restoring{s.objects, map[hash][]entry{}, map[hash]bool{}}
	if err := r.verify(ctx, root, s.workspace); err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("checkpoint %.12s %w, and the workspace is unchanged: %w", id, ErrUnusable, err))
	}
	if err := r.folder(ctx, root, s.workspace); err != nil {
		return fmt.Errorf("checkpoint %.12s is only partly restored: %w", id, err)
	}
	return volume.Sync(s.workspace)
}

type restoring struct {
	objects
	folders  map[hash][]entry
	verified map[hash]bool
}

func (r restoring) verify(ctx context.Context, folder hash, path string) error {
	if _, seen := r.folders[folder]; seen {
		return nil
	}
	list, err := r.text(ctx, folder)
	if err == nil {
		r.folders[folder], err = parseFolder(list)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, e := range r.folders[folder] {
		path := filepath.Join(path, e.name)
		switch {
		case e.kind == kindFolder:
			if err := r.verify(ctx, e.hash, path); err != nil {
				return err
			}
		case e.kind != kindUnreadable && !r.verified[e.hash]:
			if err := r.read(ctx, e.hash, io.Discard); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			r.verified[e.hash] = true
		}
	}
	return nil
}

// folder removes before it adds, so that a restore needs no more room than its result.
func (r restoring) folder(ctx context.Context, folder hash, dir string) error {
	wanted := map[string]entry{}
	for _, e := range r.folders[folder] {
		wanted[e.name] = e
	}
	found, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, have := range found {
		path := filepath.Join(dir, have.Name())
		kept[have.Name()] = matches(ctx, path, have.Type(), wanted[have.Name()])
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !kept[have.Name()] {
			if err := remove(path); err != nil {
				return err
			}
		}
	}
	for _, e := range r.folders[folder] {
		if err := r.entry(ctx, e, filepath.Join(dir, e.name), kept[e.name]); err != nil {
			return err
		}
	}
	return nil
}

// matches reports whether what is at path can stay. Links are cheap to make again.
func matches(ctx context.Context, path string, have fs.FileMode, want entry) bool {
	if want.kind != kindFile || !have.IsRegular() {
		return want.kind == kindUnreadable || want.kind == kindFolder && have.IsDir()
	}
	file, err := openFile(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	var st syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &st) != nil || st.Mode&0o7777 != want.mode {
		return false
	}
	h, err := digest(ctx, file, io.Discard)
	return err == nil && h == want.hash
}

func (r restoring) entry(ctx context.Context, e entry, path string, exists bool) error {
	switch {
	case e.kind == kindFolder:
		if !exists {
			if err := os.Mkdir(path, 0o700); err != nil {
				return err
			}
		}
		// The folder may be read-only, as in Go's module cache.
		_ = chmod(path, e.mode|0o700)
		if err := r.folder(ctx, e.hash, path); err != nil {
			return err
		}
		return chmod(path, e.mode)
	case exists, e.kind == kindUnreadable:
		return nil
	case e.kind == kindLink:
		target, err := r.text(ctx, e.hash)
		if err != nil {
			return err
		}
		return os.Symlink(target, path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(r.read(ctx, e.hash, file), file.Close(), chmod(path, e.mode))
}

// chmod touches only what differs, since a folder of an existing claim may be another user's.
func chmod(path string, mode uint32) error {
	var st syscall.Stat_t
	if syscall.Lstat(path, &st) == nil && st.Mode&0o7777 == mode {
		return nil
	}
	if err := syscall.Chmod(path, mode); err != nil {
		return &fs.PathError{Op: "chmod", Path: path, Err: err}
	}
	return nil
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
