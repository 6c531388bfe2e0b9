package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxLoaded bounds a file that is held in memory, as it is for an Edit.
const maxLoaded = 8 << 20

// lockEvery is how often a file that another holds locked is tried again.
const lockEvery = 2 * time.Millisecond

// original is a file as a call found it.
type original struct {
	// info is nil if there was no such file.
	info fs.FileInfo
	// file is open at the end of content. It is nil if there was no file, or none that may be read.
	file *os.File
	// loaded says that content is the whole file. It is false for one that is too large or unreadable.
	loaded  bool
	content string
}

// load reads a file without locking it.
func (f files) load(name string) (*original, error) {
	file, err := f.open(name, os.O_RDONLY)
	if err != nil {
		return f.unopened(name, err)
	}
	return readOriginal(file)
}

// loadLocked reads a file, and keeps the file tools of all other tasks from replacing it until close.
func (f files) loadLocked(ctx context.Context, name string) (*original, error) {
	for {
		// NFS gives an exclusive lock only on a file that is open for writing.
		file, err := f.open(name, os.O_RDWR)
		if err != nil {
			file, err = f.open(name, os.O_RDONLY)
		}
		if err != nil {
			return f.unopened(name, err)
		}
		busy := lock(file)
		// The last holder of the lock may have put another file under this name.
		if !busy && f.isAt(name, file) {
			return readOriginal(file)
		}
		_ = file.Close()
		select {
		case <-ctx.Done():
			return nil, errors.New("another process keeps it locked; try again later")
		case <-time.After(lockEvery):
		}
	}
}

// lock locks a file until it is closed, unless another holds the lock. Any other failure means that the volume has
// no locks, and leaves only the check in unchanged.
func lock(file *os.File) (busy bool) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	return errors.Is(err, syscall.EWOULDBLOCK)
}

// unopened returns what is known of a file that could not be opened.
func (f files) unopened(name string, cause error) (*original, error) {
	switch {
	case errors.Is(cause, fs.ErrNotExist):
		return &original{}, nil
	case errors.Is(cause, fs.ErrPermission):
		info, err := f.Stat(name)
		if err != nil {
			return nil, err
		}
		return &original{info: info}, regular(info)
	}
	return nil, cause
}

func readOriginal(file *os.File) (*original, error) {
	o := &original{file: file}
	var err error
	o.info, err = file.Stat()
	if err == nil && o.info.Size() <= maxLoaded {
		var content []byte
		content, err = io.ReadAll(io.LimitReader(file, o.info.Size()))
		o.content, o.loaded = string(content), true
	}
	if err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func (o *original) close() {
	if o.file != nil {
		_ = o.file.Close()
	}
}

func (o *original) exists() bool { return o.info != nil }

// openElsewhere reports whether a program has the file open. Linux tells by refusing a write lease on it.
func (o *original) openElsewhere() bool {
	_, err := unix.FcntlInt(o.file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	if err == nil {
		_, _ = unix.FcntlInt(o.file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}

// version changes whenever the content does.
func (o *original) version() string {
	switch {
	case !o.exists():
		return ""
	case o.loaded:
		return versionOf(o.content)
	}
	return fmt.Sprintf("%d bytes at %d", o.info.Size(), o.info.ModTime().UnixNano())
}

func versionOf(content string) string {
	sum := sha256.Sum256([]byte(content))
	return fmt.Sprintf("%x", sum[:12])
}

// changed returns the time of the last change of status, which mv and "cp -p" do not carry over. It is
// zero for a file that does not exist.
func (o *original) changed() time.Time {
	if !o.exists() {
		return time.Time{}
	}
	return time.Unix(o.info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// isAt reports whether an open file still has the given name.
func (f files) isAt(name string, file *os.File) bool {
	opened, openedErr := file.Stat()
	named, namedErr := f.Stat(name)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// unchanged reports whether a file is as it was found, apart from what may have been appended to it.
// Programs take no lock, so it may not be.
func (f files) unchanged(name string, o *original) bool {
	if !o.loaded {
		now, err := f.Stat(name)
		return err == nil && os.SameFile(now, o.info) && now.ModTime().Equal(o.info.ModTime())
	}
	start := make([]byte, len(o.content))
	_, err := o.file.ReadAt(start, 0)
	return err == nil && string(start) == o.content && f.isAt(name, o.file)
}
