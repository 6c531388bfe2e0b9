package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
)

// maxFolders bounds a Tracer's memory, since a few small packs can describe any number of folders.
const maxFolders = 1_000_000

// ErrTooLarge means that snapshots have more than can be traced.
var ErrTooLarge = errors.New("the stored files are too many to look through")

// ErrIncomplete means that a snapshot lacks something that could not be read, and that nobody had excluded.
var ErrIncomplete = errors.New("the stored files are incomplete")

// Tracer finds the blobs that folders need. It reads a list once, however many snapshots share it.
type Tracer struct {
	from Blobs
	seen map[ID]bool
	// Incomplete is ErrIncomplete with one such entry, once the Tracer has met any.
	Incomplete error
}

// NewTracer returns a Tracer that has seen nothing.
func NewTracer(from Blobs) *Tracer { return &Tracer{from: from, seen: map[ID]bool{}} }

// Trace calls need for each blob under a folder, but for those under the folders that it has seen.
func (t *Tracer) Trace(ctx context.Context, folder Entry, need func(id ID, isList bool) error) error {
	queue := []Entry{folder}
	// waiting counts the folders in the queue, and their chunks.
	waiting := 1 + len(folder.Chunks)
	for len(queue) > 0 {
		next := queue[len(queue)-1]
		queue = slices.Delete(queue, len(queue)-1, len(queue))
		waiting -= 1 + len(next.Chunks)
		key := ID(sha256.Sum256(encodeList([]Entry{{Chunks: next.Chunks}})))
		if t.seen[key] {
			continue
		}
		if len(t.seen)+waiting > maxFolders {
			return ErrTooLarge
		}
		t.seen[key] = true
		entries, err := List(ctx, t.from, next)
		if err != nil {
			return err
		}
		if err := needAll(next, need); err != nil {
			return err
		}
		for _, e := range entries {
			if e.Kind == Skipped && e.Target != "" {
				t.Incomplete = fmt.Errorf("%w: %.80q could not be read: %.80s", ErrIncomplete, e.Name, e.Target)
			}
			if e.Kind == Folder {
				queue = append(queue, Entry{Kind: Folder, Chunks: e.Chunks})
				waiting += 1 + len(e.Chunks)
			} else if err := needAll(e, need); err != nil {
				return err
			}
		}
	}
	return nil
}

// TraceSnapshot is Trace for a snapshot's id.
func (t *Tracer) TraceSnapshot(ctx context.Context, snapshot string, need func(id ID, isList bool) error) error {
	id, needed, err := RootBlob(snapshot)
	if !needed {
		return err
	}
	root, err := Root(ctx, t.from, snapshot)
	if err != nil {
		return err
	}
	if err := need(id, true); err != nil {
		return err
	}
	return t.Trace(ctx, root, need)
}

func needAll(e Entry, need func(ID, bool) error) error {
	for _, chunk := range e.Chunks {
		if err := need(chunk.ID, e.Kind == Folder); err != nil {
			return err
		}
	}
	return nil
}
