package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
)

// RootBlob returns the blob that a snapshot's id names. The snapshot with no files needs none.
func RootBlob(snapshot string) (id ID, needed bool, err error) {
	id, ok := ParseID(strings.TrimPrefix(snapshot, protocol.StoredPrefix))
	if !ok || !protocol.Stored(snapshot) {
		return id, false, fmt.Errorf("%w: %.80q is not the id of stored files", ErrDamaged, snapshot)
	}
	return id, id != emptySnapshot, nil
}

// Root returns the folder that a snapshot is of.
func Root(ctx context.Context, from Blobs, snapshot string) (Entry, error) {
	id, needed, err := RootBlob(snapshot)
	if !needed {
		return Entry{Kind: Folder, Mode: 0o755, Modified: NoTime}, err
	}
	blob, err := from.Blob(ctx, id)
	if err != nil {
		return Entry{}, err
	}
	entries, err := decodeList(blob)
	if err != nil || len(entries) != 1 || entries[0].Kind != Folder {
		return Entry{}, fmt.Errorf("%w: %.17s is not a snapshot", ErrDamaged, snapshot)
	}
	entries[0].Name = ""
	return entries[0], nil
}

// List returns a folder's entries, sorted by name. Other kinds of entry have none.
func List(ctx context.Context, from Blobs, folder Entry) ([]Entry, error) {
	if folder.Kind != Folder {
		return nil, nil
	}
	if folder.Size() > maxListBytes {
		return nil, fmt.Errorf("%w: a folder's list is too long", ErrDamaged)
	}
	list := make([]byte, 0, folder.Size())
	for _, chunk := range folder.Chunks {
		blob, err := ReadChunk(ctx, from, chunk)
		if err != nil {
			return nil, err
		}
		list = append(list, blob...)
	}
	return decodeList(list)
}

// ReadChunk returns the bytes of a chunk.
func ReadChunk(ctx context.Context, from Blobs, chunk Chunk) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	blob, err := from.Blob(ctx, chunk.ID)
	if err == nil && len(blob) != int(chunk.Size) {
		err = fmt.Errorf("%w: chunk %.12s has another size than its entry says", ErrDamaged, chunk.ID)
	}
	return blob, err
}

// WriteChunks writes the bytes of chunks, one chunk in each call. It leaves less garbage than ReadChunk.
func WriteChunks(ctx context.Context, from Blobs, chunks []Chunk, to io.Writer) error {
	if repo, isRepo := from.(*Repository); isRepo {
		buffer := frameBuffers.Get().(*[maxFrame]byte)
		defer frameBuffers.Put(buffer)
		from = reusing{repo, buffer[:]}
	}
	for _, chunk := range chunks {
		blob, err := ReadChunk(ctx, from, chunk)
		if err != nil {
			return err
		}
		if _, err := to.Write(blob); err != nil {
			return err
		}
	}
	return nil
}

// reusing gives blobs that are valid only until the next is read.
type reusing struct {
	repo   *Repository
	buffer []byte
}

func (r reusing) Blob(ctx context.Context, id ID) ([]byte, error) {
	return r.repo.blobIn(ctx, id, r.buffer)
}

// Find returns the entry at a path under a folder, or fs.ErrNotExist. It follows no links.
func Find(ctx context.Context, from Blobs, folder Entry, at string) (Entry, error) {
	found := folder
	for name := range strings.SplitSeq(path.Clean(at), "/") {
		if name == "" || name == "." {
			continue
		}
		entries, err := List(ctx, from, found)
		if err != nil {
			return Entry{}, err
		}
		i, exists := search(entries, name)
		if !exists {
			return Entry{}, fmt.Errorf("%s: %w", at, fs.ErrNotExist)
		}
		found = entries[i]
	}
	return found, nil
}

func search(entries []Entry, name string) (int, bool) {
	byName := func(e Entry, name string) int { return strings.Compare(e.Name, name) }
	return slices.BinarySearchFunc(entries, name, byName)
}

// NewReader returns a reader of a file's content.
func NewReader(ctx context.Context, from Blobs, file Entry) io.Reader {
	return &reader{ctx: ctx, from: from, chunks: file.Chunks}
}

type reader struct {
	ctx    context.Context
	from   Blobs
	chunks []Chunk
	unread []byte
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if len(r.chunks) == 0 {
			return 0, io.EOF
		}
		blob, err := ReadChunk(r.ctx, r.from, r.chunks[0])
		if err != nil {
			return 0, err
		}
		r.unread, r.chunks = blob, r.chunks[1:]
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// maxPath is longer than any path that a scan can reach.
const maxPath = 8192

// listAt is List with the folder's path in its error.
func listAt(ctx context.Context, from Blobs, folder Entry, at string) ([]Entry, error) {
	if len(at) > maxPath {
		return nil, fmt.Errorf("%w: the path %.80q is too long", ErrDamaged, at)
	}
	entries, err := List(ctx, from, folder)
	if err != nil && at != "" {
		err = fmt.Errorf("%q: %w", at, err)
	}
	return entries, err
}

// Walk calls visit for all that is under a folder, with its path from there. A folder comes before what is in it,
// and visit may return fs.SkipDir to leave that out.
func Walk(ctx context.Context, from Blobs, folder Entry, visit func(path string, e Entry) error) error {
	return walk(ctx, from, folder, "", visit)
}

func walk(ctx context.Context, from Blobs, folder Entry, at string, visit func(string, Entry) error) error {
	entries, err := listAt(ctx, from, folder, at)
	if err != nil {
		return err
	}
	for _, e := range entries {
		child := path.Join(at, e.Name)
		err := visit(child, e)
		if err == nil && e.Kind == Folder {
			err = walk(ctx, from, e, child, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}
