package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
)

// Change is a path at which two snapshots differ. Before is nil for an addition, and After for a removal.
type Change struct {
	Path          string
	Before, After *Entry
}

// Diff calls visit for each path under two folders whose kind, mode or content differs. Times do not count, and a
// folder that both have differs only by its mode. A folder comes before what is in it, and visit may return
// fs.SkipDir to leave that out. Folders that are the same are not read.
func Diff(ctx context.Context, from Blobs, before, after Entry, visit func(Change) error) error {
	return diff(ctx, from, before, after, "", visit)
}

func diff(ctx context.Context, from Blobs, before, after Entry, at string, visit func(Change) error) error {
	if before.Kind == after.Kind && slices.Equal(before.Chunks, after.Chunks) {
		return nil
	}
	old, err := listAt(ctx, from, before, at)
	if err != nil {
		return err
	}
	now, err := listAt(ctx, from, after, at)
	if err != nil {
		return err
	}
	for len(old)+len(now) > 0 {
		var change Change
		var was, is Entry
		inOld := len(now) == 0 || len(old) > 0 && old[0].Name <= now[0].Name
		inNow := len(old) == 0 || len(now) > 0 && now[0].Name <= old[0].Name
		if inOld {
			was, old = old[0], old[1:]
			change.Path, change.Before = path.Join(at, was.Name), &was
		}
		if inNow {
			is, now = now[0], now[1:]
			change.Path, change.After = path.Join(at, is.Name), &is
		}
		var err error
		if differ(was, is) {
			err = visit(change)
		}
		if err == nil {
			err = diff(ctx, from, was, is, change.Path, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func differ(a, b Entry) bool {
	if a.Kind != b.Kind || a.Mode != b.Mode || a.Target != b.Target {
		return true
	}
	return a.Kind == File && !slices.Equal(a.Chunks, b.Chunks)
}
