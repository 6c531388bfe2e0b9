package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"belay.dev/belay/internal/protocol"
)

// openCost is the number of bytes that take as long to read as a file takes to open.
const openCost = 16 << 10

// Scanner makes snapshots of a local folder. After the first, it reads only the files that have changed.
// It leaves out sockets, FIFOs, devices, drafts and owners. It runs one scan at a time.
type Scanner struct {
	Dir     string
	Exclude Patterns

	// folders has what the last scan found, by path.
	mu      sync.Mutex
	folders map[string]scannedFolder
	work    atomic.Int64
}

// Work returns how much reading all scans have taken, in bytes.
func (s *Scanner) Work() int64 { return s.work.Load() }

// Scan writes the files as they are now, and returns the entry of their folder. Other programs may change them
// meanwhile.
func (s *Scanner) Scan(ctx context.Context, w *Writer) (Entry, error) {
	pass := &scan{Scanner: s, writer: w, workers: NewWorkers(), found: make(map[string]scannedFolder, len(s.folders))}
	chunks, err := pass.folder(ctx, "")
	if err != nil {
		maps.Copy(pass.found, s.folders) // The folders that were not reached are still worth knowing.
	}
	s.folders = pass.found
	if err != nil {
		return Entry{}, err
	}
	return Entry{Kind: Folder, Mode: 0o755, Modified: NoTime, Chunks: chunks}, nil
}

// scan is one pass over the files.
type scan struct {
	*Scanner
	writer  *Writer
	workers Workers
	found   map[string]scannedFolder
}

// child is a name in a folder. Its entry has no Kind if it is to be left out.
type child struct {
	Entry
	size  int64
	stamp stamp
}

// unreadable is a fault of the local files and not of the store.
type unreadable struct{ error }

func (u unreadable) Unwrap() error { return u.error }

func (s *scan) local(at string) string { return filepath.Join(s.Dir, filepath.FromSlash(at)) }

func (s *scan) folder(ctx context.Context, at string) ([]Chunk, error) {
	children, err := s.children(at)
	if err != nil {
		return nil, unreadable{err}
	}
	s.mu.Lock()
	last := s.folders[at]
	s.mu.Unlock()
	lastEntries := last.entries()
	work := s.workers.Group(ctx)
	for i := range children {
		c := &children[i]
		var before child
		if j, existed := search(lastEntries, c.Name); existed {
			before = child{Entry: lastEntries[j], size: lastEntries[j].Size(), stamp: last.Stamps[j]}
		}
		if c.unchangedSince(before) && s.writer.hasAll(before.Chunks) {
			c.Chunks = before.Chunks
			continue
		}
		previous := before.Chunks
		work.Do(c.Kind == Folder || c.size > maxChunk, func(ctx context.Context) error {
			return c.excuse(s.fill(ctx, path.Join(at, c.Name), c, previous))
		})
	}
	if err := work.Wait(); err != nil {
		return nil, err
	}
	return s.finishFolder(at, children)
}

func (c *child) unchangedSince(before child) bool {
	sameStamp := c.stamp != stamp{} && c.stamp == before.stamp
	return sameStamp && c.Kind == File && before.Kind == File && c.size == before.size && c.Modified == before.Modified
}

// children returns what is in a folder, sorted by name and still without content.
func (s *scan) children(at string) ([]child, error) {
	flags := openFlags
	if at == "" {
		flags = os.O_RDONLY // The top folder may be named by a link.
	}
	dir, err := os.OpenFile(s.local(at), flags, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	var children []child
	for {
		now := time.Now()
		infos, err := dir.Readdir(1024)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		for _, info := range infos {
			children = append(children, s.describe(at, info, now))
		}
	}
	slices.SortFunc(children, func(a, b child) int { return strings.Compare(a.Name, b.Name) })
	// A name that is made again during the listing can show twice.
	return slices.CompactFunc(children, func(a, b child) bool { return a.Name == b.Name }), nil
}

func (s *scan) describe(folder string, info fs.FileInfo, now time.Time) child {
	c := child{Name: info.Name(), Mode: ModeOf(info.Mode()), Modified: info.ModTime().UnixNano()}
	switch {
	case protocol.IsDraft(c.Name):
		// A task is in the middle of a call. If it goes on from these files, it never sees its draft again.
	case s.Exclude.match(folder, c.Name, info.IsDir()):
		c.skip("")
	case info.IsDir():
		c.Kind = Folder
	case info.Mode().Type() == fs.ModeSymlink:
		c.Kind, c.Modified = Link, NoTime
	case info.Mode().IsRegular():
		c.Kind, c.size = File, info.Size()
		if stamp := stampOf(info); stamp.settled(now) {
			c.stamp = stamp
		}
	}
	return c
}

// skip leaves a child's content out. fault is empty if the user has asked for that.
func (c *child) skip(fault string) {
	*c = child{Name: c.Name, Kind: Skipped, Modified: NoTime, Target: fault}
}

// fill reads a child's content.
func (s *scan) fill(ctx context.Context, at string, c *child, previous []Chunk) (err error) {
	switch c.Kind {
	case Folder:
		c.Chunks, err = s.folder(ctx, at)
	case File:
		c.Chunks, err = s.file(at, c.size, previous)
	case Link:
		c.Target, err = os.Readlink(s.local(at))
		if err != nil {
			err = unreadable{err}
		}
	}
	return err
}

func (s *scan) file(at string, size int64, previous []Chunk) ([]Chunk, error) {
	file, err := os.OpenFile(s.local(at), openFlags, 0)
	if err != nil {
		return nil, unreadable{err}
	}
	defer func() { _ = file.Close() }()
	s.work.Add(size + openCost)
	chunks, err := Split(io.LimitReader(file, size), previous, s.writer.addFileChunk)
	if errors.Is(err, syscall.EISDIR) {
		err = unreadable{err}
	}
	return chunks, err
}

// excuse lets a scan go on past a child that may not be read, or that has gone since it was listed.
func (c *child) excuse(err error) error {
	if _, ok := errors.AsType[unreadable](err); !ok {
		return err
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		c.skip("permission denied")
	case errors.Is(err, syscall.ENAMETOOLONG):
		c.skip("its path is too long")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EISDIR),
		errors.Is(err, syscall.ELOOP), errors.Is(err, syscall.EINVAL):
		c.Kind = 0
	default:
		return err
	}
	return nil
}

func (s *scan) finishFolder(at string, children []child) ([]Chunk, error) {
	folder := scannedFolder{Path: at, Stamps: make([]stamp, 0, len(children))}
	for _, c := range children {
		if c.Kind != 0 {
			folder.List = c.appendTo(folder.List)
			folder.Stamps = append(folder.Stamps, c.stamp)
		}
	}
	folder.List = slices.Clone(folder.List) // It is kept for long, so it gives up its spare capacity.
	s.mu.Lock()
	s.found[at] = folder
	delete(s.folders, at)
	s.mu.Unlock()
	chunks, err := splitList(folder.List, len(folder.Stamps), s.writer.addListChunk)
	if err != nil && s.writer.ctx.Err() == nil {
		err = fmt.Errorf("%s: %w", s.local(at), err)
	}
	return chunks, err
}
