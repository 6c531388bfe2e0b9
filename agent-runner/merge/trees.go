package merge

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/snapshot"
)

// trees reads checkpoints and writes new ones. Throughout the package, the zero Entry stands for a path that is not
// there.
type trees struct {
	ctx    context.Context
	repo   *snapshot.Repository
	writer *snapshot.Writer
	// lists has the folders that have been read or written, by keyOf.
	lists map[snapshot.ID][]snapshot.Entry
	// written has the blobs of the small files that were made here, which repo cannot read yet.
	written map[snapshot.ID][]byte
}

// sides are the three versions of one path.
type sides struct{ base, head, own snapshot.Entry }

func newTrees(ctx context.Context, repo *snapshot.Repository, lists map[snapshot.ID][]snapshot.Entry) *trees {
	return &trees{ctx: ctx, repo: repo, writer: repo.NewWriter(ctx), lists: lists, written: map[snapshot.ID][]byte{}}
}

// keyOf names an entry's content.
func keyOf(e snapshot.Entry) snapshot.ID {
	if len(e.Chunks) == 1 {
		return e.Chunks[0].ID
	}
	sum := sha256.New()
	for _, chunk := range e.Chunks {
		sum.Write(chunk.ID[:])
	}
	return snapshot.ID(sum.Sum(nil))
}

// same reports whether two entries are equal but for their own times. Within folders, times count.
func same(a, b snapshot.Entry) bool {
	return a.Kind == b.Kind && a.Mode == b.Mode && a.Target == b.Target && slices.Equal(a.Chunks, b.Chunks)
}

func absent(e snapshot.Entry) bool { return e.Kind == 0 }

func isFolder(e snapshot.Entry) bool { return e.Kind == snapshot.Folder }

func isFile(e snapshot.Entry) bool { return e.Kind == snapshot.File }

// Blob implements snapshot.Blobs.
func (t *trees) Blob(ctx context.Context, id snapshot.ID) ([]byte, error) {
	if blob, found := t.written[id]; found {
		return blob, nil
	}
	return t.repo.Blob(ctx, id)
}

func (t *trees) rootsOf(base, head, own string) (sides, error) {
	var roots [3]snapshot.Entry
	for i, id := range []string{base, head, own} {
		roots[i] = emptyFolder()
		if id == "" {
			continue
		}
		root, err := snapshot.Root(t.ctx, t, id)
		if err != nil {
			return sides{}, err
		}
		roots[i] = root
	}
	return sides{roots[0], roots[1], roots[2]}, nil
}

func emptyFolder() snapshot.Entry {
	return snapshot.Entry{Kind: snapshot.Folder, Mode: 0o755, Modified: snapshot.NoTime}
}

// list returns a folder's entries, sorted by name. The caller must not change them.
func (t *trees) list(folder snapshot.Entry) ([]snapshot.Entry, error) {
	if !isFolder(folder) {
		return nil, nil
	}
	key := keyOf(folder)
	if entries, found := t.lists[key]; found {
		return entries, nil
	}
	entries, err := snapshot.List(t.ctx, t, folder)
	if err == nil {
		t.lists[key] = entries
	}
	return entries, err
}

func named(entries []snapshot.Entry, name string) snapshot.Entry {
	byName := func(e snapshot.Entry, name string) int { return strings.Compare(e.Name, name) }
	if i, found := slices.BinarySearchFunc(entries, name, byName); found {
		return entries[i]
	}
	return snapshot.Entry{}
}

// find returns the entry at a path under a folder. The path "" is the folder itself.
func (t *trees) find(folder snapshot.Entry, at string) (snapshot.Entry, error) {
	for name := range strings.FieldsFuncSeq(at, func(r rune) bool { return r == '/' }) {
		entries, err := t.list(folder)
		if err != nil {
			return snapshot.Entry{}, err
		}
		folder = named(entries, name)
	}
	return folder, nil
}

var errFound = errors.New("found")

// differs reports whether two stored folders differ by more than times, leaving out the given path.
func (t *trees) differs(before, after snapshot.Entry, except string) (bool, error) {
	err := snapshot.Diff(t.ctx, t, before, after, func(change snapshot.Change) error {
		if change.Path == except {
			return nil
		}
		return errFound
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

func (t *trees) open(file snapshot.Entry) io.Reader { return snapshot.NewReader(t.ctx, t, file) }

// maxText bounds a file that is read into memory.
const maxText = 32 << 20

// text returns the content of the file at a path under a folder, or "" if there is none.
func (t *trees) text(folder snapshot.Entry, at string) (string, error) {
	file, err := t.find(folder, at)
	if err != nil || !isFile(file) {
		return "", err
	}
	if file.Size() > maxText {
		return "", refuse("%q is larger than %d MiB", at, maxText>>20)
	}
	content, err := io.ReadAll(t.open(file))
	return string(content), err
}

// fetch writes a file's content to local disk.
func (t *trees) fetch(file snapshot.Entry, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, t.open(file))
	return errors.Join(err, out.Close())
}

// newFile stores a small file that can be read again at once.
func (t *trees) newFile(content []byte) (snapshot.Entry, error) {
	_, err := snapshot.Split(bytes.NewReader(content), nil, func(id snapshot.ID, blob []byte) error {
		t.written[id] = slices.Clone(blob)
		return nil
	})
	if err != nil {
		return snapshot.Entry{}, err
	}
	return t.storeFile(bytes.NewReader(content))
}

func (t *trees) storeFile(content io.Reader) (snapshot.Entry, error) {
	chunks, err := t.writer.File(content)
	return snapshot.Entry{Kind: snapshot.File, Mode: 0o644, Modified: time.Now().UnixNano(), Chunks: chunks}, err
}

// withEntries returns a folder with other entries.
func (t *trees) withEntries(folder snapshot.Entry, entries []snapshot.Entry) (snapshot.Entry, error) {
	chunks, err := t.writer.Folder(entries)
	if err != nil {
		return folder, err
	}
	folder.Chunks = chunks
	t.lists[keyOf(folder)] = entries
	return folder, nil
}
