package checkpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// Format 2 kept checkpoints on the volume, as a tree of objects. Each is a file named by the SHA-256 of its content,
// and a checkpoint's id is the name of its root. A folder's object has a record "KIND MODE OBJECT NAME\x00" for each
// entry, and a link's object is its target. Times were not kept.

// emptyObject has no content, and no file.
var emptyObject = snapshot.ID(sha256.Sum256(nil))

// oldCheckpoints shows those checkpoints as snapshots, whose blobs it reads from the volume.
type oldCheckpoints struct {
	dir string
	// files and folders have the chunks of the objects that have been read.
	files, folders map[snapshot.ID][]snapshot.Chunk
	lists          map[snapshot.ID][]byte
	parts          map[snapshot.ID]objectPart
}

// objectPart is where a chunk of a file is.
type objectPart struct {
	object       snapshot.ID
	offset, size int64
}

func (w *Workspace) oldCheckpoints() *oldCheckpoints {
	return &oldCheckpoints{
		dir:   filepath.Join(w.stateDir, "objects"),
		files: map[snapshot.ID][]snapshot.Chunk{}, folders: map[snapshot.ID][]snapshot.Chunk{},
		lists: map[snapshot.ID][]byte{}, parts: map[snapshot.ID]objectPart{},
	}
}

// importAll copies into the store the checkpoints that the journal names and only the volume has.
func (w *Workspace) importAll(ctx context.Context, store Store) error {
	old := w.oldCheckpoints()
	if _, err := os.Stat(old.dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	imports, err := store.Imports(ctx)
	if err != nil {
		return err
	}
	if err := w.repo.Refresh(ctx, store); err != nil {
		return err
	}
	writer := w.repo.NewWriter(ctx)
	defer writer.Close()
	for id, stored := range imports {
		if stored != "" {
			continue
		}
		stored, err = old.copy(ctx, id, writer)
		if errors.Is(err, snapshot.ErrDamaged) {
			slog.Warn("a checkpoint on the volume cannot be copied into the store", "checkpoint", id, "cause", err)
			continue
		}
		if err != nil {
			return err
		}
		if err := store.AddImport(ctx, protocol.Import{Old: id, Stored: stored}); err != nil {
			return err
		}
	}
	return nil
}

func (o *oldCheckpoints) copy(ctx context.Context, id string, to *snapshot.Writer) (stored string, err error) {
	root, err := o.root(ctx, id)
	if err != nil {
		return "", err
	}
	if err := to.Copy(o, root); err != nil {
		return "", err
	}
	return to.Commit(root)
}

// root reads and verifies a whole checkpoint.
func (o *oldCheckpoints) root(ctx context.Context, id string) (snapshot.Entry, error) {
	object, ok := snapshot.ParseID(id)
	if !ok {
		return snapshot.Entry{}, fmt.Errorf("%w: %.80q is not the id of a checkpoint", snapshot.ErrDamaged, id)
	}
	chunks, err := o.folder(ctx, object)
	return snapshot.Entry{Kind: snapshot.Folder, Chunks: chunks}, err
}

func (o *oldCheckpoints) folder(ctx context.Context, object snapshot.ID) ([]snapshot.Chunk, error) {
	if chunks, seen := o.folders[object]; seen {
		return chunks, nil
	}
	records, err := o.text(object)
	if err != nil {
		return nil, err
	}
	var entries []snapshot.Entry
	for record := range strings.FieldsFuncSeq(records, func(r rune) bool { return r == 0 }) {
		entry, err := o.entry(ctx, record)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	chunks, err := snapshot.SplitFolder(entries, func(id snapshot.ID, blob []byte) error {
		o.lists[id] = append([]byte(nil), blob...)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", snapshot.ErrDamaged, err)
	}
	o.folders[object] = chunks
	return chunks, nil
}

func (o *oldCheckpoints) entry(ctx context.Context, record string) (e snapshot.Entry, err error) {
	if ctx.Err() != nil {
		return e, context.Cause(ctx)
	}
	invalid := fmt.Errorf("%w: a folder's list cannot be read", snapshot.ErrDamaged)
	fields := strings.SplitN(record, " ", 4)
	if len(fields) != 4 || len(fields[0]) != 1 {
		return e, invalid
	}
	mode, err := strconv.ParseUint(fields[1], 8, 12)
	object, ok := snapshot.ParseID(fields[2])
	if err != nil || !ok {
		return e, invalid
	}
	e = snapshot.Entry{Name: fields[3], Kind: snapshot.Kind(fields[0][0]), Mode: uint32(mode)}
	e.Modified = snapshot.NoTime
	switch e.Kind {
	case snapshot.Folder:
		e.Chunks, err = o.folder(ctx, object)
	case snapshot.File:
		e.Chunks, err = o.file(object)
	case snapshot.Link:
		e.Target, err = o.text(object)
	}
	if err != nil {
		err = fmt.Errorf("%q: %w", e.Name, err)
	}
	return e, err
}

func (o *oldCheckpoints) file(object snapshot.ID) ([]snapshot.Chunk, error) {
	chunks, seen := o.files[object]
	if seen {
		return chunks, nil
	}
	err := o.read(object, func(content io.Reader) (err error) {
		chunks, err = snapshot.Split(content, nil, func(snapshot.ID, []byte) error { return nil })
		return err
	})
	if err != nil {
		return nil, err
	}
	var offset int64
	for _, chunk := range chunks {
		o.parts[chunk.ID] = objectPart{object: object, offset: offset, size: int64(chunk.Size)}
		offset += int64(chunk.Size)
	}
	o.files[object] = chunks
	return chunks, nil
}

func (o *oldCheckpoints) text(object snapshot.ID) (string, error) {
	var text strings.Builder
	err := o.read(object, func(content io.Reader) error {
		_, err := io.Copy(&text, content)
		return err
	})
	return text.String(), err
}

// read has use read all of an object, and fails if that is not what its name says.
func (o *oldCheckpoints) read(object snapshot.ID, use func(io.Reader) error) error {
	if object == emptyObject {
		return nil
	}
	file, err := os.Open(filepath.Join(o.dir, object.String()))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the volume lacks object %.12s", snapshot.ErrDamaged, object)
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	sum := sha256.New()
	if err := use(io.TeeReader(file, sum)); err != nil {
		return err
	}
	if snapshot.ID(sum.Sum(nil)) != object {
		return fmt.Errorf("%w: object %.12s on the volume is not as it was written", snapshot.ErrDamaged, object)
	}
	return nil
}

// Blob implements snapshot.Blobs, for the checkpoints whose root has been read.
func (o *oldCheckpoints) Blob(_ context.Context, id snapshot.ID) ([]byte, error) {
	if list, isList := o.lists[id]; isList {
		return list, nil
	}
	part := o.parts[id]
	file, err := os.Open(filepath.Join(o.dir, part.object.String()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	blob := make([]byte, part.size)
	_, err = file.ReadAt(blob, part.offset)
	if err == nil && sha256.Sum256(blob) != id {
		err = fmt.Errorf("%w: object %.12s on the volume has changed", snapshot.ErrDamaged, part.object)
	}
	return blob, err
}
