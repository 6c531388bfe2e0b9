// Package checkpoint saves the workspace's files and restores them.
//
// A checkpoint is a tree of objects, each a file named by the SHA-256 of its content, and its id is
// the name of the root. Objects never change and appear whole, so Pods need no lock between them.
package checkpoint

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"belay.dev/belay/agent-runner/volume"
)

type hash [sha256.Size]byte

// empty names the object with no content, which is never stored.
var empty = hash(sha256.Sum256(nil))

func (h hash) String() string { return hex.EncodeToString(h[:]) }

func parseHash(text string) (hash, bool) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha256.Size {
		return hash{}, false
	}
	return hash(raw), true
}

// The kinds of entry.
const (
	kindFile   = 'f'
	kindFolder = 'd'
	// kindLink has the link's target as its object.
	kindLink = 'l'
	// kindUnreadable is what the runner had no right to read. A restore leaves it as it is.
	kindUnreadable = 'u'
)

// entry is one name in a folder. A folder's object is its entries, sorted by name.
type entry struct {
	kind byte
	mode uint32
	hash hash
	name string
}

func (e entry) appendTo(folder []byte) []byte {
	folder = strconv.AppendUint(append(folder, e.kind, ' '), uint64(e.mode), 8)
	folder = hex.AppendEncode(append(folder, ' '), e.hash[:])
	return append(append(append(folder, ' '), e.name...), 0)
}

func parseFolder(folder string) ([]entry, error) {
	var entries []entry
	for record := range strings.FieldsFuncSeq(folder, func(r rune) bool { return r == 0 }) {
		fields := strings.SplitN(record, " ", 4)
		if len(fields) != 4 || len(fields[0]) != 1 {
			return nil, errors.New("it is not a folder's list")
		}
		mode, err := strconv.ParseUint(fields[1], 8, 12)
		sum, ok := parseHash(fields[2])
		name := fields[3]
		if err != nil || !ok || name == "." || !filepath.IsLocal(name) || strings.Contains(name, "/") {
			return nil, fmt.Errorf("its entry %.80q is not valid", name)
		}
		entries = append(entries, entry{fields[0][0], uint32(mode), sum, name})
	}
	return entries, nil
}

// objects is the folder that holds the checkpoints.
type objects string

func (o objects) dir() string        { return filepath.Join(string(o), "objects") }
func (o objects) temp() string       { return filepath.Join(string(o), "tmp") }
func (o objects) path(h hash) string { return filepath.Join(o.dir(), h.String()) }

// read copies an object, and fails if it is not what its name says.
func (o objects) read(ctx context.Context, h hash, to io.Writer) error {
	if h == empty {
		return nil
	}
	file, err := os.Open(o.path(h))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	got, err := digest(ctx, file, to)
	if err == nil && got != h {
		err = fmt.Errorf("%s is damaged", file.Name())
	}
	return err
}

func (o objects) text(ctx context.Context, h hash) (string, error) {
	var content bytes.Buffer
	err := o.read(ctx, h, &content)
	return content.String(), err
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// digest copies content and returns its hash.
func digest(ctx context.Context, from io.Reader, to io.Writer) (hash, error) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	sum := sha256.New()
	for ctx.Err() == nil {
		n, err := io.CopyBuffer(io.MultiWriter(sum, to), io.LimitReader(from, 16<<20), buffer[:])
		if err != nil || n < 16<<20 {
			return hash(sum.Sum(nil)), err
		}
	}
	return hash{}, context.Cause(ctx)
}

// batch adds objects. None has its name before it is on disk, so a name proves its content.
type batch struct {
	objects
	// pending has the temporary file of each new object.
	pending map[hash]string
}

func (b *batch) put(ctx context.Context, content *io.SectionReader) (hash, error) {
	h, err := digest(ctx, content, io.Discard)
	_, staged := b.pending[h]
	if err != nil || staged || h == empty {
		return h, err
	}
	_, err = os.Lstat(b.path(h))
	if err == nil {
		return h, nil
	}
	if len(b.pending) == 0 {
		if err := errors.Join(os.MkdirAll(b.dir(), 0o777), os.MkdirAll(b.temp(), 0o777)); err != nil {
			return h, err
		}
	}
	file, err := os.CreateTemp(b.temp(), "")
	if err != nil {
		return h, err
	}
	// A file that is being written may now hash differently. What was copied is what counts.
	h, err = digest(ctx, io.NewSectionReader(content, 0, content.Size()), file)
	err = errors.Join(err, file.Close())
	if err != nil || b.pending[h] != "" {
		return h, errors.Join(err, os.Remove(file.Name()))
	}
	b.pending[h] = file.Name()
	return h, nil
}

// fewObjects is up to how many are synced one by one. For more, syncing the volume is quicker.
const fewObjects = 64

func (b *batch) commit() error {
	if len(b.pending) == 0 {
		return nil
	}
	var syncs errgroup.Group
	if len(b.pending) > fewObjects {
		syncs.Go(func() error { return volume.Sync(b.temp()) })
	} else {
		for _, temp := range b.pending {
			syncs.Go(func() error { return syncFile(temp) })
		}
	}
	if err := syncs.Wait(); err != nil {
		return err
	}
	for h, temp := range b.pending {
		if err := os.Rename(temp, b.path(h)); err != nil {
			return err
		}
		delete(b.pending, h)
	}
	return syncFile(b.dir())
}

func (b *batch) discard() {
	for _, temp := range b.pending {
		_ = os.Remove(temp)
	}
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
