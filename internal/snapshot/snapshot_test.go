package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestSnapshot(t *testing.T) {
	RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "Snapshot")
}

// memory holds blobs, and counts how many are read.
type memory struct {
	blobs map[ID][]byte
	reads int
}

func (m *memory) Blob(_ context.Context, id ID) ([]byte, error) {
	m.reads++
	return m.blobs[id], nil
}

func (m *memory) add(id ID, blob []byte) error {
	m.blobs[id] = slices.Clone(blob)
	return nil
}

func (m *memory) file(name, content string) Entry {
	chunks, err := Split(strings.NewReader(content), nil, m.add)
	Expect(err).NotTo(HaveOccurred())
	return Entry{Name: name, Kind: File, Chunks: chunks}
}

func (m *memory) folder(name string, entries ...Entry) Entry {
	chunks, err := SplitFolder(entries, m.add)
	Expect(err).NotTo(HaveOccurred())
	return Entry{Name: name, Kind: Folder, Chunks: chunks}
}

var _ = ginkgo.Describe("A snapshot", func() {
	var m *memory
	ginkgo.BeforeEach(func() { m = &memory{blobs: map[ID][]byte{}} })

	ginkgo.It("is walked, searched and read", func(ctx context.Context) {
		root := m.folder("", m.file("z", "last"), m.folder("a", m.folder("skip", m.file("x", "")), m.file("f", "words")))
		var paths []string
		Expect(Walk(ctx, m, root, func(path string, e Entry) error {
			paths = append(paths, path)
			if e.Name == "skip" {
				return fs.SkipDir
			}
			return nil
		})).To(Succeed())
		Expect(paths).To(Equal([]string{"a", "a/f", "a/skip", "z"}))
		file, err := Find(ctx, m, root, "./a/f")
		Expect(err).NotTo(HaveOccurred())
		Expect(io.ReadAll(NewReader(ctx, m, file))).To(BeEquivalentTo("words"))
		for _, missing := range []string{"b", "z/y", "../z"} {
			Expect(Find(ctx, m, root, missing)).Error().To(MatchError(fs.ErrNotExist))
		}
	})

	ginkgo.It("differs from another by kinds, modes and content, and equal folders are not read", func(ctx context.Context) {
		same := m.folder("same", m.folder("deep", m.file("f", "f")))
		touched, runnable := m.file("touched", "t"), m.file("mode", "m")
		touched.Modified, runnable.Mode = 1, 0o755
		before := m.folder("", same, m.file("edited", "1"), m.file("gone", ""), m.file("kind", "k"), m.file("mode", "m"), m.file("touched", "t"))
		after := m.folder("", same, m.file("edited", "2"), m.folder("kind", m.file("new", "")), runnable, touched)
		var changes []string
		Expect(Diff(ctx, m, before, after, func(c Change) error {
			changes = append(changes, fmt.Sprint(c.Path, " ", c.Before != nil, " ", c.After != nil))
			return nil
		})).To(Succeed())
		Expect(changes).To(Equal([]string{"edited true true", "gone true false", "kind true true", "kind/new false true", "mode true true"}))
		Expect(m.reads).To(Equal(3))
	})

	ginkgo.It("cuts content in the same places with or without an earlier version, and in every release", func() {
		content := make([]byte, 3<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		split := func(content []byte, previous []Chunk) []Chunk {
			chunks, err := Split(bytes.NewReader(content), previous, func(ID, []byte) error { return nil })
			Expect(err).NotTo(HaveOccurred())
			return chunks
		}
		previous := split(content, nil)
		Expect(fmt.Sprintf("%.8x", sha256.Sum256(encodeList([]Entry{{Name: "f", Kind: File, Chunks: previous}})))).To(Equal("0e22dbe29a0df77f"))
		for _, edited := range [][]byte{
			slices.Concat(content, content[:99]), slices.Concat(content[:1<<20], []byte("x"), content[1<<20:]), content[5:], content[:2<<20],
		} {
			chunks := split(edited, previous)
			Expect(chunks).To(Equal(split(edited, nil)))
			Expect(len(slices.DeleteFunc(chunks, func(c Chunk) bool { return slices.Contains(previous, c) }))).To(BeNumerically("<=", 3))
		}
	})

	ginkgo.It("takes only patterns that can match", func() {
		Expect(Patterns{"node_modules/", "/build", "**/*.{o,a}", ".venv"}.Check()).To(Succeed())
		for _, pattern := range []string{"!keep", "/", ".", "./build", "../up", "a//b", "[open"} {
			Expect(Patterns{pattern}.Check()).To(MatchError(ContainSubstring(pattern)))
		}
	})
})

// An agent can write to the store, so no list of a folder may lead a restore out of that folder.
func FuzzDecodeList(f *testing.F) {
	for _, name := range []string{"a b", "..", ".", "a/../..", "/etc", ""} {
		f.Add(encodeList([]Entry{{Name: name, Kind: File, Chunks: []Chunk{{Size: 1}}}}))
	}
	f.Fuzz(func(t *testing.T, list []byte) {
		_, _, _ = ReadContents(io.NewSectionReader(bytes.NewReader(list), 0, int64(len(list))))
		entries, _ := decodeList(list)
		for _, e := range entries {
			NewWithT(t).Expect(filepath.Dir(filepath.Join("/w/folder", e.Name))).To(Equal("/w/folder"))
		}
	})
}
