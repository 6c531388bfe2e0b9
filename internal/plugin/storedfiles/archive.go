// Package storedfiles turns snapshots from the manager's store into archives and diffs, and local files into
// snapshots.
package storedfiles

import (
	"archive/tar"
	"context"
	"io"
	"path"

	"belay.dev/belay/internal/snapshot"
)

// NotStored is a type of tar header. The capital letters are free for such uses.
const NotStored = 'U'

// Archive writes an entry, and all that is under it, as a tar archive in which the entry has the given name.
// With no name, the archive has only what is under it. A path that the store left out has the type NotStored.
func Archive(ctx context.Context, from snapshot.Blobs, top snapshot.Entry, name string, out io.Writer) error {
	archive := tar.NewWriter(out)
	add := func(at string, entry snapshot.Entry) error {
		header := &tar.Header{Name: path.Join(name, at), Mode: int64(entry.Mode), ModTime: entry.ModTime()}
		switch entry.Kind {
		case snapshot.Skipped:
			header.Typeflag = NotStored
		case snapshot.Folder:
			header.Typeflag = tar.TypeDir
		case snapshot.Link:
			header.Typeflag, header.Linkname = tar.TypeSymlink, entry.Target
		case snapshot.File:
			header.Typeflag, header.Size = tar.TypeReg, entry.Size()
		}
		err := archive.WriteHeader(header)
		if err == nil && entry.Kind == snapshot.File {
			_, err = io.Copy(archive, snapshot.NewReader(ctx, from, entry))
		}
		return err
	}

	if name != "" {
		if err := add("", top); err != nil {
			return err
		}
	}
	if err := snapshot.Walk(ctx, from, top, add); err != nil {
		return err
	}
	return archive.Close()
}
