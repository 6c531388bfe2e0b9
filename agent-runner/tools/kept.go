package tools

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file manages the files of Outputs. The loop copies each new one to the store, and puts it back when a call
// in another Pod names it.

// KeptFile is a file that a result names.
type KeptFile struct{ Path, Type string }

// TakeNew returns the files that have been made since it was last called.
func (o *Outputs) TakeNew() []KeptFile {
	if o == nil {
		return nil
	}
	added := o.added
	o.added = nil
	return added
}

// Restore puts back a file that is not in this Pod. It may be one of an earlier attempt, in that attempt's folder.
func (o *Outputs) Restore(path string, write func(io.Writer) error) error {
	if !o.isOutput(path) {
		return fmt.Errorf("%s is not in this Pod's folder of outputs", path)
	}
	dir := filepath.Dir(path)
	if !slices.Contains(o.folders(), dir) {
		o.earlier = append(o.earlier, dir)
	}
	_, err := os.Stat(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return o.writeFile(path, write)
}

// Remove deletes the files.
func (o *Outputs) Remove() {
	for _, dir := range o.folders() {
		_ = os.RemoveAll(dir)
	}
}

func (o *Outputs) folders() []string {
	if o == nil {
		return nil
	}
	return append([]string{o.Dir}, o.earlier...)
}

// isOutput reports whether a path is like that of an output, of this task or of another.
func (o *Outputs) isOutput(path string) bool {
	return o != nil && filepath.Dir(filepath.Dir(path)) == filepath.Dir(o.Dir)
}

// checkKept fails for the path of an output that is no longer there.
func (o *Outputs) checkKept(path string) error {
	if !o.isOutput(path) {
		return nil
	}
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is gone: this Pod does not have it, and the store did not give it back. "+
			"Make the call again if it is safe to repeat", path)
	}
	return nil
}

// newPath returns a random name, so that one from an earlier Pod never stands for other content.
func (o *Outputs) newPath(extension string) string {
	return filepath.Join(o.Dir, strings.ToLower(rand.Text()[:8])+"."+extension)
}

// create makes a file. It first deletes the oldest ones until another of the largest size fits.
func (o *Outputs) create(path string) (*os.File, error) {
	total := int64(maxOutputFile)
	for i, older := range slices.Backward(o.paths) {
		info, err := os.Stat(older)
		if err == nil {
			total += info.Size()
		}
		if total > maxOutputFiles {
			_ = os.Remove(older)
			o.paths = slices.Delete(o.paths, i, i+1)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		o.paths = append(o.paths, path)
	}
	return file, err
}

// writeFile leaves a whole file or none.
func (o *Outputs) writeFile(path string, write func(io.Writer) error) error {
	file, err := o.create(path)
	if err != nil {
		return err
	}
	err = errors.Join(write(file), file.Close())
	if err != nil {
		_ = os.Remove(path)
	}
	return err
}
