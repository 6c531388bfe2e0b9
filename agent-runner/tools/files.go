package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"belay.dev/belay/agent-runner/redact"
)

// scanTimeout bounds a tool that reads through files of any size or number.
const scanTimeout = time.Minute

// files is the workspace, or another folder that may be read, during one call. Its os.Root confines every
// access, whatever links are made meanwhile.
type files struct {
	*os.Root
	workspace Workspace
	secrets   redact.Values
	memory    *Memory
	// dir is the folder as the model knows it, and real the same with links resolved.
	dir, real string
	// outside is true for a folder that is not the workspace.
	outside bool
	// room is how many bytes the result may have.
	room int
}

// withFiles adapts a tool that acts on files.
func withFiles[In any](
	run func(files, context.Context, In) (string, error),
) func(Workspace, context.Context, In) (string, error) {
	return func(w Workspace, ctx context.Context, in In) (string, error) {
		f, err := w.filesIn(w.Dir)
		if err != nil {
			return "", err
		}
		defer func() { _ = f.Close() }()
		overdue := fmt.Errorf("stopped after %s; ask for less at once", scanTimeout)
		ctx, cancel := context.WithTimeoutCause(ctx, scanTimeout, overdue)
		defer cancel()
		return run(f, ctx, in)
	}
}

// filesIn opens a folder, which the caller must close.
func (w Workspace) filesIn(dir string) (files, error) {
	real, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return files{}, err
	}
	root, err := os.OpenRoot(real)
	if err != nil {
		return files{}, err
	}
	// Without a Memory, every file counts as older than the conversation.
	memory := cmp.Or(w.Memory, &Memory{Since: time.Now().Add(time.Hour)})
	return files{Root: root, workspace: w, secrets: w.Secrets.Values(), memory: memory, dir: dir, real: real,
		room: w.Outputs.room()}, nil
}

// locate returns a path's name within the root. It follows links, so that absolute ones work and a
// write goes to a link's target.
func (f files) locate(path string) (string, error) {
	// A model that finds a folder named ~ in the workspace may well clean up with rm -rf ~.
	if strings.HasPrefix(path, "~/") {
		return "", fmt.Errorf("%s starts with ~, which only a shell expands; give the whole path", path)
	}
	existing, rest := filepath.Clean(path), ""
	if !filepath.IsAbs(path) {
		existing = filepath.Join(f.dir, path)
	}
	for {
		real, err := filepath.EvalSymlinks(existing)
		if err == nil {
			name, _ := filepath.Rel(f.real, filepath.Join(real, rest))
			if filepath.IsLocal(name) {
				return name, nil
			}
			return "", fmt.Errorf("%s is outside the workspace; use a path under %s", path, f.dir)
		}
		rest = filepath.Join(filepath.Base(existing), rest)
		existing = filepath.Dir(existing)
	}
}

// show is the inverse of locate.
func (f files) show(name string) string { return filepath.Join(f.dir, name) }

// failed words an error without the system call that met it.
func (f files) failed(verb, name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("cannot %s %s: %w", verb, f.show(name), err)
}

// open opens a regular file. It does not wait for the other end of a FIFO.
func (f files) open(name string, mode int) (*os.File, error) {
	file, err := f.OpenFile(name, mode|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil {
		err = cmp.Or(regular(info), f.checkNotProc(file))
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func regular(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return errors.New("it is a folder; Glob or ls lists what is in it")
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	}
	return nil
}
