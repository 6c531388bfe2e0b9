package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"belay.dev/belay/internal/protocol"
)

// Writer adds to a Repository the blobs that it lacks. It has up to three packs in memory, which it gathers or sends.
// It is safe for concurrent use, and must be closed.
// The Repository can read what was written after its next Refresh.
type Writer struct {
	repo   *Repository
	remote Remote
	// ctx ends with the first pack that cannot be stored, which is then its cause.
	ctx  context.Context
	fail context.CancelCauseFunc

	mu      sync.Mutex
	written map[ID]struct{}
	next    packBuilder
	sending sync.WaitGroup
	// spare gets the buffer of each pack that has been sent, and buffers counts those that exist.
	spare   chan []byte
	buffers int
}

// maxBuffers lets one pack be gathered while the next travels and the manager writes the one before to its disk.
const maxBuffers = 3

// NewWriter returns a Writer that stops when ctx ends.
func (r *Repository) NewWriter(ctx context.Context) *Writer {
	r.mu.RLock()
	defer r.mu.RUnlock()
	w := &Writer{repo: r, remote: r.remote, written: map[ID]struct{}{}, buffers: 1}
	w.spare = make(chan []byte, maxBuffers)
	w.ctx, w.fail = context.WithCancelCause(ctx)
	return w
}

// Close gives up what has not been committed.
func (w *Writer) Close() {
	w.fail(nil)
	w.sending.Wait()
}

// File stores a file's content, and returns the chunks for its entry.
func (w *Writer) File(content io.Reader) ([]Chunk, error) { return Split(content, nil, w.addFileChunk) }

// Folder stores a folder's list, and returns the chunks for its entry. It sorts the entries.
func (w *Writer) Folder(entries []Entry) ([]Chunk, error) {
	return SplitFolder(entries, w.addListChunk)
}

// SplitFolder is Split for the list of a folder. It sorts the entries.
func SplitFolder(entries []Entry, each func(ID, []byte) error) ([]Chunk, error) {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for i, e := range entries {
		if !e.valid() || i > 0 && e.Name == entries[i-1].Name {
			return nil, fmt.Errorf("a folder cannot have the entry %.80q", e.Name)
		}
	}
	return splitList(encodeList(entries), len(entries), each)
}

func splitList(list []byte, entries int, each func(ID, []byte) error) ([]Chunk, error) {
	if entries > maxEntries || len(list) > maxListBytes {
		return nil, fmt.Errorf("a folder may have %d entries, whose list may take %d MiB", maxEntries, maxListBytes>>20)
	}
	return Split(bytes.NewReader(list), nil, each)
}

// Copy stores all that is under a folder of another source.
func (w *Writer) Copy(from Blobs, folder Entry) error {
	return NewTracer(from).Trace(w.ctx, folder, func(id ID, isList bool) error {
		if w.has(id) {
			return nil
		}
		blob, err := from.Blob(w.ctx, id)
		if err != nil {
			return err
		}
		return w.add(id, blob, isList)
	})
}

// emptySnapshot has no files, and takes no room in the store.
var emptySnapshot = ID(sha256.Sum256(nil))

// Commit returns the id of the snapshot of a folder, once all that has been written is durable.
//
// The snapshot's root is sent only after all other packs have arrived. So whoever finds it can read the rest.
func (w *Writer) Commit(folder Entry) (string, error) {
	w.mu.Lock()
	w.sending.Wait()
	w.mu.Unlock()

	id := emptySnapshot
	if len(folder.Chunks) > 0 {
		root := encodeList([]Entry{{Name: "root", Kind: Folder, Mode: 0o755, Modified: NoTime, Chunks: folder.Chunks}})
		id = sha256.Sum256(root)
		if err := w.addListChunk(id, root); err != nil {
			return "", err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.send()
	w.sending.Wait()
	if w.ctx.Err() != nil {
		return "", context.Cause(w.ctx)
	}
	return protocol.StoredPrefix + id.String(), nil
}

func (w *Writer) has(id ID) bool {
	if w.repo.holds(id) {
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_, written := w.written[id]
	return written
}

func (w *Writer) hasAll(chunks []Chunk) bool {
	return !slices.ContainsFunc(chunks, func(chunk Chunk) bool { return !w.has(chunk.ID) })
}

func (w *Writer) addFileChunk(id ID, blob []byte) error { return w.add(id, blob, false) }

func (w *Writer) addListChunk(id ID, blob []byte) error { return w.add(id, blob, true) }

var frameBuffers = sync.Pool{New: func() any { return new([maxFrame]byte) }}

func (w *Writer) add(id ID, blob []byte, isList bool) error {
	if w.ctx.Err() != nil || w.has(id) {
		return context.Cause(w.ctx)
	}
	buffer := frameBuffers.Get().(*[maxFrame]byte)
	defer frameBuffers.Put(buffer)
	frame := compressor().EncodeAll(blob, buffer[:0])

	w.mu.Lock()
	defer w.mu.Unlock()
	// Another worker may have added the same blob while this one compressed it.
	if _, written := w.written[id]; written {
		return context.Cause(w.ctx)
	}
	w.written[id] = struct{}{}
	w.next.add(id, frame, isList)
	if w.next.full() {
		w.send()
	}
	return context.Cause(w.ctx)
}

// send starts to send what has been gathered, and waits for a buffer to go on in. The caller holds the lock.
func (w *Writer) send() {
	if w.next.blobs() == 0 || w.ctx.Err() != nil {
		return
	}
	pack := w.next.finish()
	w.sending.Go(func() {
		if err := w.remote.PutPack(w.ctx, pack); err != nil {
			w.fail(err)
		}
		w.spare <- pack[:0]
	})
	w.next = packBuilder{files: section{frames: w.nextBuffer()}}
}

// nextBuffer starts a new buffer only if none is spare, so a store that keeps up costs less memory.
func (w *Writer) nextBuffer() []byte {
	if len(w.spare) == 0 && w.buffers < maxBuffers {
		w.buffers++
		return nil
	}
	return <-w.spare
}
