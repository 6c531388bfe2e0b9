package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sync/semaphore"
)

// Store saves one workspace. It is safe for concurrent use.
type Store struct {
	workspace string
	objects   objects
	lock      *semaphore.Weighted
	cache     cache
}

// NewStore returns a store that keeps the checkpoints of workspace in dir.
func NewStore(workspace, dir string) *Store {
	return &Store{workspace: workspace, objects: objects(dir), lock: semaphore.NewWeighted(1)}
}

// Save returns the id of the workspace's files as they are now, once those are on disk. Equal files
// give an equal id. Sockets, FIFOs, owners and times are not saved.
func (s *Store) Save(ctx context.Context) (id string, err error) {
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return "", context.Cause(ctx)
	}
	defer s.lock.Release(1)
	if s.cache.paths == nil {
		s.cache.load(s.objects)
	}
	pass := &saving{
		objects: s.objects, pending: map[hash]string{},
		old:  s.cache.paths,
		next: make(map[string]known, len(s.cache.paths)),
	}
	defer pass.discard()
	root, err := pass.folder(ctx, s.workspace)
	if err == nil {
		err = pass.commit()
	}
	if err != nil {
		return "", fmt.Errorf("cannot save a checkpoint of the workspace: %w", err)
	}
	s.cache.update(s.objects, pass.next, pass.work)
	return root.String(), nil
}

// saving is one pass over the workspace.
type saving struct {
	batch
	old, next map[string]known
	// work is what the pass had to read, in bytes.
	work int64
}

// unreadable is a fault of the workspace and not of the store.
type unreadable struct{ error }

func (s *saving) folder(ctx context.Context, path string) (hash, error) {
	found, err := os.ReadDir(path)
	if err != nil {
		return hash{}, unreadable{err}
	}
	var list []byte
	for _, child := range found {
		if ctx.Err() != nil {
			return hash{}, context.Cause(ctx)
		}
		e, err := s.entry(ctx, path+"/"+child.Name())
		if fault, ok := errors.AsType[unreadable](err); ok {
			switch {
			case errors.Is(fault.error, fs.ErrPermission), errors.Is(fault.error, syscall.ENAMETOOLONG):
				e, err = entry{kind: kindUnreadable}, nil
			case errors.Is(fault.error, fs.ErrNotExist), errors.Is(fault.error, syscall.ENOTDIR),
				errors.Is(fault.error, syscall.ELOOP), errors.Is(fault.error, syscall.EINVAL):
				// Another task has removed or replaced it since it was listed.
				continue
			}
		}
		if err != nil {
			return hash{}, err
		}
		e.name = child.Name()
		if e.kind != 0 {
			list = e.appendTo(list)
		}
	}
	return s.small(ctx, path, list)
}

func (s *saving) entry(ctx context.Context, path string) (e entry, err error) {
	var st syscall.Stat_t
	if err := syscall.Lstat(path, &st); err != nil {
		return e, unreadable{&fs.PathError{Op: "lstat", Path: path, Err: err}}
	}
	e.mode = st.Mode & 0o7777
	switch st.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		e.kind = kindFolder
		e.hash, err = s.folder(ctx, path)
	case syscall.S_IFREG:
		e.kind = kindFile
		e.hash, err = s.file(ctx, path, stampOf(&st))
	case syscall.S_IFLNK:
		var target string
		target, err = os.Readlink(path)
		if err != nil {
			return e, unreadable{err}
		}
		e.kind = kindLink
		e.hash, err = s.small(ctx, path, []byte(target))
	}
	return e, err
}

func (s *saving) file(ctx context.Context, path string, now stamp) (hash, error) {
	last := s.old[path]
	if last.Stamp == now {
		s.next[path] = last
		return last.Hash, nil
	}
	settled := now.settled()
	file, err := openFile(path)
	if err != nil {
		return hash{}, unreadable{err}
	}
	defer func() { _ = file.Close() }()
	h, err := s.put(ctx, io.NewSectionReader(file, 0, now.Size))
	s.work += now.Size + openCost
	if settled {
		s.next[path] = known{now, h}
	}
	return h, err
}

// openFile opens what was a regular file a moment ago, and may be a link or a FIFO now.
func openFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// small stores a folder's list or a link's target.
func (s *saving) small(ctx context.Context, path string, content []byte) (hash, error) {
	h := hash(sha256.Sum256(content))
	s.next[path] = known{Hash: h}
	if s.old[path].Hash == h {
		return h, nil
	}
	return s.put(ctx, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
}
