package checkpoint

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"belay.dev/belay/internal/snapshot"
)

// compareFolder notes the files that differ from a folder's, and makes sure that their content can be fetched.
// exists is false if dir is not a folder, such as a link to one.
func (r *restoring) compareFolder(ctx context.Context, folder snapshot.Entry, dir string, exists bool) error {
	entries, err := r.list(ctx, folder, dir)
	if err != nil {
		return err
	}
	return r.eachEntry(ctx, entries, dir, func(ctx context.Context, e snapshot.Entry, path string) error {
		var info fs.FileInfo
		missing := fs.ErrNotExist
		if exists {
			info, missing = os.Lstat(path)
		}
		switch {
		case e.Kind == snapshot.Folder:
			// A folder that cannot be looked at now may be there all the same.
			hidden := missing != nil && !errors.Is(missing, fs.ErrNotExist)
			return r.compareFolder(ctx, e, path, hidden || missing == nil && info.IsDir())
		case e.Kind != snapshot.File, missing == nil && matches(ctx, path, info, e):
			return nil
		}
		// A file that is hidden now, in a folder that may not be read, can show once that has its mode back.
		if !errors.Is(missing, fs.ErrNotExist) {
			r.stale.Store(path, nil)
		}
		return r.fetch(ctx, e.Chunks, path, io.Discard)
	})
}

// matches reports whether what is at path can stay for a file.
func matches(ctx context.Context, path string, have fs.FileInfo, want snapshot.Entry) bool {
	if have.Mode() != want.FileMode() || have.Size() != want.Size() {
		return false
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	chunks, err := snapshot.Split(file, want.Chunks, func(snapshot.ID, []byte) error { return ctx.Err() })
	return err == nil && slices.Equal(chunks, want.Chunks)
}
