package storedfiles_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/plugin/storedfiles"
	"belay.dev/belay/internal/snapshot"
)

func TestStoredFiles(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Stored files")
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func sh(dir, script, stdin string) {
	GinkgoHelper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s\n%s", out, stdin)
}

// blobs is a store in memory.
type blobs map[snapshot.ID][]byte

func (b blobs) Blob(_ context.Context, id snapshot.ID) ([]byte, error) { return b[id], nil }

func (b blobs) add(id snapshot.ID, blob []byte) error {
	b[id] = slices.Clone(blob)
	return nil
}

// read stores what is at a local path.
func (b blobs) read(local string) snapshot.Entry {
	info := must(os.Lstat(local))
	entry := snapshot.Entry{Name: info.Name(), Kind: snapshot.File, Mode: snapshot.ModeOf(info.Mode())}
	switch {
	case info.IsDir():
		var children []snapshot.Entry
		for _, child := range must(os.ReadDir(local)) {
			children = append(children, b.read(filepath.Join(local, child.Name())))
		}
		entry.Kind, entry.Chunks = snapshot.Folder, must(snapshot.SplitFolder(children, b.add))
	case info.Mode().IsRegular():
		entry.Chunks = must(snapshot.Split(strings.NewReader(string(must(os.ReadFile(local)))), nil, b.add))
	default:
		entry.Kind, entry.Target = snapshot.Link, must(os.Readlink(local))
	}
	return entry
}

func patchBetween(ctx context.Context, before, after string, paths ...string) string {
	store := blobs{}
	var patch strings.Builder
	add := func(change storedfiles.FileChange) error {
		patch.WriteString(must(change.Patch(ctx, store)))
		return nil
	}
	Expect(storedfiles.Changes(ctx, store, store.read(before), store.read(after), paths, add)).To(Succeed())
	return patch.String()
}

var (
	names = []string{"a", "b c", "é", "new\nline", `"q\`, "-x", "t\tb"}
	lines = []string{"one\n", "two\r\n", "\n", "--- a\n", "@@ -1 +1 @@\n", "\\ No\n", "caf\xe9\n", "no end"}
)

// fill makes random files, links and folders.
func fill(random *rand.Rand, dir string, depth int) {
	for _, name := range names {
		local := filepath.Join(dir, name)
		switch kind := random.IntN(8); {
		case kind < 4:
			var text strings.Builder
			for range random.IntN(12) {
				text.WriteString(lines[random.IntN(len(lines))])
			}
			Expect(os.WriteFile(local, []byte(text.String()), os.FileMode(0o644+0o111*(kind/3)))).To(Succeed())
		case kind == 4:
			Expect(os.Symlink(fmt.Sprint("target ", random.IntN(2)), local)).To(Succeed())
		case kind == 5 && depth > 0:
			Expect(os.Mkdir(local, 0o755)).To(Succeed())
			fill(random, local, depth-1)
		}
	}
}

// describe lists what a patch can hold of a folder.
func describe(dir string) (files []string) {
	Expect(filepath.Walk(dir, func(local string, info os.FileInfo, err error) error {
		switch {
		case err != nil || info.IsDir():
		case info.Mode().IsRegular():
			sum := sha256.Sum256(must(os.ReadFile(local)))
			files = append(files, fmt.Sprintf("%q %o %x", local[len(dir):], info.Mode()&0o100, sum))
		default:
			files = append(files, fmt.Sprintf("%q -> %s", local[len(dir):], must(os.Readlink(local))))
		}
		return err
	})).To(Succeed())
	return files
}

var _ = Describe("A diff", func() {
	It("makes the one random tree of the other when real Git applies it", func(ctx context.Context) {
		for seed := range uint64(40) {
			random := rand.New(rand.NewPCG(seed, 0))
			before, after := GinkgoT().TempDir(), GinkgoT().TempDir()
			fill(random, before, 2)
			fill(random, after, 2)
			sh(before, "find . -mindepth 1 -type d -empty -delete", "")
			sh(before, "git apply --whitespace=nowarn", patchBetween(ctx, before, after))
			Expect(describe(before)).To(Equal(describe(after)), "seed %d", seed)
		}
	})

	It("leaves out Git's folders and other paths than those asked for, and only names a binary file", func(ctx context.Context) {
		before, after := GinkgoT().TempDir(), GinkgoT().TempDir()
		sh(before, `mkdir .git; echo 1 >.git/HEAD`, "")
		sh(after, `mkdir -p .git src/.git; echo 2 | tee .git/HEAD src/.git/HEAD src2; printf '\0' >src/image`, "")
		Expect(patchBetween(ctx, before, after)).To(And(ContainSubstring("src2"), Not(ContainSubstring("HEAD"))))
		Expect(patchBetween(ctx, before, after, "src/")).To(Equal("diff --git a/src/image b/src/image\n" +
			"new file mode 100644\nBinary files /dev/null and b/src/image differ\n"))
	})
})

var _ = DescribeTable("Input files are refused", func(ctx context.Context, cause string, paths ...string) {
	dir := GinkgoT().TempDir()
	sh(dir, `mkdir a b empty; touch a/f b/f; mkfifo pipe`, "")
	var inputs storedfiles.Inputs
	for _, path := range paths {
		inputs = append(inputs, dir+"/"+path)
	}
	Expect(inputs.Identify(ctx)).Error().To(MatchError(ContainSubstring(cause)))
},
	Entry("if one is missing", "no such file", "a", "typo"),
	Entry("if two would have one name", `would make "f"`, "a/f", "b/."),
	Entry("if one is a pipe", "neither a file nor a folder", "pipe"),
	Entry("if they come to nothing", "nothing in the folder", "empty/."),
)
