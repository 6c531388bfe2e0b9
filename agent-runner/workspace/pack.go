// Package workspace fills the workspace from Git, and reads files out of it.
package workspace

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Pack writes a file or folder of the workspace as a tar archive, whose names are relative to the
// path's parent. For the whole workspace they are relative to it. Links are packed as links;
// sockets and FIFOs are left out.
func Pack(out io.Writer, dir, path string) error {
	start := filepath.Clean(path)
	if filepath.IsAbs(path) {
		start, _ = filepath.Rel(dir, path)
	}
	if !filepath.IsLocal(start) {
		return fmt.Errorf("%s is outside the workspace; use a path under %s", path, dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	archive := tar.NewWriter(out)
	err = fs.WalkDir(root.FS(), start, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err
		}
		packed, _ := filepath.Rel(filepath.Dir(start), name)
		return add(archive, root, name, packed, entry)
	})
	if err != nil {
		return fmt.Errorf("cannot read %s from the workspace: %w", path, err)
	}
	return archive.Close()
}

func add(archive *tar.Writer, root *os.Root, name, packed string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	var target string
	if entry.Type() == fs.ModeSymlink {
		target, err = root.Readlink(name)
		if err != nil {
			return err
		}
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name = packed
	err = archive.WriteHeader(header)
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = io.CopyN(archive, file, header.Size)
	return err
}
