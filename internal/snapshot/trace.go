package snapshot

import (
	"context"
	"crypto/sha256"
)

// Tracer finds the blobs that folders need. It reads a list once, however many snapshots share it.
type Tracer struct {
	from Blobs
	seen map[ID]bool
}

// NewTracer returns a Tracer that has seen nothing.
func NewTracer(from Blobs) *Tracer { return &Tracer{from: from, seen: map[ID]bool{}} }

// Trace calls need for each blob under a folder, but for those under the folders that it has seen.
func (t *Tracer) Trace(ctx context.Context, folder Entry, need func(id ID, isList bool) error) error {
	queue := []Entry{folder}
	for len(queue) > 0 {
		next := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		key := ID(sha256.Sum256(encodeList([]Entry{{Chunks: next.Chunks}})))
		if t.seen[key] {
			continue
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
			if e.Kind == Folder {
				queue = append(queue, e)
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
