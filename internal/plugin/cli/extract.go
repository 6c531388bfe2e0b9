package cli

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"belay.dev/belay/internal/plugin/storedfiles"
)

// extraction writes out an archive of files that agents made, and so trusts none of its names.
type extraction struct {
	// target is what the archive's file or folder named base becomes. Without a base, the target
	// is a folder with all that is in the archive.
	target, base string
	skipped      func(name, why string)

	root *os.Root
	// links are made last, so that nothing is written through one.
	links []*tar.Header
}

func (x *extraction) extract(from io.Reader) (err error) {
	defer func() {
		if x.root != nil {
			err = errors.Join(err, x.root.Close())
		}
	}()
	archive := tar.NewReader(from)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = x.add(header, archive)
		}
		if err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, from); err != nil {
		return err
	}
	if x.base == "" {
		err = x.open(x.target) // An empty workspace still gives a folder.
	}
	return errors.Join(err, x.link())
}

func (x *extraction) open(dir string) (err error) {
	if x.root != nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	x.root, err = os.OpenRoot(dir)
	return err
}

func (x *extraction) add(header *tar.Header, content io.Reader) error {
	dir := x.target
	name := path.Clean(header.Name)
	if x.base != "" {
		rest, inside := strings.CutPrefix(name, x.base+"/")
		switch {
		case name == x.base && header.Typeflag == tar.TypeDir:
			return x.open(dir)
		case name == x.base && x.root == nil && header.Typeflag == tar.TypeReg:
			dir = filepath.Dir(x.target)
			rest = filepath.Base(x.target)
		case name == x.base:
			return fmt.Errorf("%s is a link to %s; copy that instead", name, header.Linkname)
		case !inside || x.root == nil || x.root.Name() != dir:
			return fmt.Errorf("the archive holds %q, which was not asked for", header.Name)
		}
		name = rest
	}
	if err := x.open(dir); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return x.root.MkdirAll(name, 0o755)
	case tar.TypeSymlink:
		x.links = append(x.links, &tar.Header{Name: name, Linkname: header.Linkname})
		return nil
	case storedfiles.NotStored:
		x.skipped(name, "it is not in the store; --from volume copies it")
		return nil
	case tar.TypeReg:
		return x.write(name, header.FileInfo().Mode().Perm()&0o755|0o600, content)
	}
	x.skipped(name, "it is not a file, a folder or a link")
	return nil
}

// write replaces a file only once the new one is whole.
func (x *extraction) write(name string, mode fs.FileMode, content io.Reader) error {
	partial := path.Join(path.Dir(name), fmt.Sprintf(".belay-cp-%d", os.Getpid()))
	file, err := x.root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = x.root.Rename(partial, name)
	}
	if err != nil {
		_ = x.root.Remove(partial)
	}
	return err
}

// link makes the links, and then removes those that do not lead to something in the copy. Their
// text alone does not tell, since one may lead through another.
func (x *extraction) link() error {
	var made []*tar.Header
	for _, link := range x.links {
		info, err := x.root.Lstat(link.Name)
		if err == nil && !info.IsDir() {
			_ = x.root.Remove(link.Name) // Symlink does not replace a file, and reports one that is left.
		}
		if err := x.root.Symlink(filepath.FromSlash(link.Linkname), link.Name); err != nil {
			x.skipped(link.Name, err.Error())
		} else {
			made = append(made, link)
		}
	}
	for _, link := range made {
		if _, err := x.root.Stat(link.Name); err != nil {
			x.skipped(link.Name, fmt.Sprintf("it is a link to %q, which is not in the copy", link.Linkname))
			if err := x.root.Remove(link.Name); err != nil {
				return err
			}
		}
	}
	return nil
}
