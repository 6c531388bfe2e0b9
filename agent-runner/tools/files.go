package tools

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/protocol"
)

const (
	// maxLine is how much of a line is read, and maxShown how much of it is shown.
	maxLine  = 1 << 20
	maxShown = 2000
	cutNote  = " [line cut]"
	// scanTimeout bounds a tool that reads through files of any size or number.
	scanTimeout = time.Minute
)

var errBinary = errors.New("it is not a text file")

// files is the workspace during one call. Its os.Root confines every access, whatever links are
// made meanwhile.
type files struct {
	*os.Root
	secrets redact.Values
	memory  *Memory
	// dir is the workspace as the model knows it, and real the same with links resolved.
	dir, real string
}

// withFiles adapts a tool that acts on files.
func withFiles[In any](
	run func(files, context.Context, In) (string, error),
) func(Workspace, context.Context, In) (string, error) {
	return func(w Workspace, ctx context.Context, in In) (string, error) {
		real, err := filepath.EvalSymlinks(w.Dir)
		if err != nil {
			return "", err
		}
		root, err := os.OpenRoot(real)
		if err != nil {
			return "", err
		}
		defer func() { _ = root.Close() }()
		overdue := fmt.Errorf("stopped after %s; ask for less at once", scanTimeout)
		ctx, cancel := context.WithTimeoutCause(ctx, scanTimeout, overdue)
		defer cancel()
		// Without a Memory, every file counts as older than the conversation.
		memory := cmp.Or(w.Memory, &Memory{Since: time.Now().Add(time.Hour)})
		f := files{Root: root, secrets: w.Secrets.Values(), memory: memory, dir: w.Dir, real: real}
		return run(f, ctx, in)
	}
}

// locate returns a path's name within the root. It follows links, so that absolute ones work and a
// write goes to a link's target.
func (f files) locate(path string) (string, error) {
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
		err = regular(info)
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
		return errors.New("it is a folder")
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	}
	return nil
}

// lines calls visit with each line of a text file, without its ending, until it returns false.
func (f files) lines(ctx context.Context, name string, visit func(number int, line []byte) bool) error {
	file, err := f.open(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	reader := bufio.NewReaderSize(file, 8<<10)
	start, _ := reader.Peek(reader.Size())
	if bytes.IndexByte(start, 0) >= 0 {
		return errBinary
	}
	var line []byte
	for number := 1; ctx.Err() == nil; {
		part, more, err := reader.ReadLine()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err != nil && len(line) == 0 {
			return nil
		}
		line = append(line, part[:min(len(part), maxLine-len(line))]...)
		if more {
			continue
		}
		if !visit(number, line) {
			return nil
		}
		number, line = number+1, line[:0]
	}
	return context.Cause(ctx)
}

// shown returns as much of a line as the model is shown.
func (f files) shown(line string) string {
	text := f.secrets.String(line)
	if len(text) > maxShown {
		return protocol.Cut(text, maxShown) + cutNote
	}
	return text
}
