package merge_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/merge"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

func TestMain(m *testing.M) {
	// Each case runs git dozens of times. The command line can still ask for more.
	_ = flag.Set("rapid.checks", "20")
	m.Run()
}

func TestMerge(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Merge")
}

var errKilled = errors.New("the Pod was killed")

// memoryStore is a scope's store. With killAt above zero, the request with that number fails, and so do all later ones.
type memoryStore struct {
	mu     sync.Mutex
	packs  []protocol.Pack
	bytes  map[string][]byte
	killAt int
	read   int64
}

func (s *memoryStore) request() error {
	if s.killAt == 1 {
		return errKilled
	}
	s.killAt = max(s.killAt-1, 0)
	return nil
}

func (s *memoryStore) ListPacks(_ context.Context, after int64) (protocol.PackList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return protocol.PackList{Packs: s.packs[after:], Earlier: after * (after + 1) / 2}, s.request()
}

func (s *memoryStore) ReadPack(_ context.Context, digest string, offset int64, into []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.read += int64(copy(into, s.bytes[digest][offset:]))
	return s.request()
}

func (s *memoryStore) PutPack(_ context.Context, pack []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	contents, _, err := snapshot.ReadContents(io.NewSectionReader(bytes.NewReader(pack), 0, int64(len(pack))))
	if err := errors.Join(err, s.request()); err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(pack))
	s.bytes[digest] = bytes.Clone(pack)
	s.packs = append(s.packs, protocol.Pack{Number: int64(len(s.packs) + 1), Digest: digest, Contents: contents})
	return nil
}

func (s *memoryStore) CheckPack(context.Context, string) error            { return nil }
func (s *memoryStore) Imports(context.Context) (map[string]string, error) { return nil, nil }
func (s *memoryStore) AddImport(context.Context, protocol.Import) error   { return nil }

// world is a workflow's store, its head and the Pod that merges.
type world struct {
	Gomega
	dir     string
	store   *memoryStore
	merger  *merge.Merger
	exclude []string
	head    string
}

func newWorld(g Gomega, dir string) *world {
	w := &world{Gomega: g, dir: dir, store: &memoryStore{bytes: map[string][]byte{}}}
	w.replaceMerger()
	return w
}

func (w *world) tempDir() string {
	dir, err := os.MkdirTemp(w.dir, "pod")
	w.Expect(err).NotTo(HaveOccurred())
	return dir
}

func (w *world) replaceMerger() { w.merger = &merge.Merger{Dir: w.tempDir(), Path: os.Getenv("PATH")} }

// pod is a folder with a task's copy.
type pod struct {
	*world
	dir, base string
	files     *checkpoint.Workspace
}

func (w *world) newPod() *pod {
	dir := w.tempDir()
	return &pod{world: w, dir: dir, files: checkpoint.NewWorkspace(dir, w.tempDir())}
}

// start returns a copy of the head in which a script has run.
func (w *world) start(script string) *pod {
	GinkgoHelper()
	p := w.newPod()
	p.base = w.head
	p.checkOut(w.head)
	p.sh(script)
	return p
}

// begin makes the first head.
func (w *world) begin(script string) {
	GinkgoHelper()
	w.head = w.start(script).save()
}

func (p *pod) checkOut(id string) {
	GinkgoHelper()
	p.Expect(p.files.Switch(context.Background(), p.store, p.save(), id)).To(Succeed())
}

func (p *pod) save() string {
	GinkgoHelper()
	id, err := p.files.Save(context.Background(), p.store, p.exclude)
	p.Expect(err).NotTo(HaveOccurred())
	return id
}

func (p *pod) sh(script string) string {
	GinkgoHelper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = p.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.world.dir, "GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@a.invalid", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@a.invalid"}
	out, err := cmd.CombinedOutput()
	p.Expect(err).NotTo(HaveOccurred(), "%s\n%s", script, out)
	return strings.TrimSpace(string(out))
}

func (p *pod) tryMerge() (merge.Result, error) {
	request := merge.Request{Base: p.base, Head: p.head, Own: p.save(), Task: "coder", Exclude: p.exclude}
	return p.merger.Merge(context.Background(), p.store, request)
}

// finish merges the copy into the head. After a conflict the copy is the one in which to resolve that.
func (p *pod) finish() (paths []string) {
	GinkgoHelper()
	result, err := p.tryMerge()
	p.Expect(err).NotTo(HaveOccurred())
	p.take(result)
	for _, conflict := range result.Conflicts {
		paths = append(paths, conflict.Path)
	}
	return paths
}

func (p *pod) take(result merge.Result) {
	GinkgoHelper()
	if len(result.Conflicts) == 0 {
		p.head = result.Files
	}
	p.base = p.head
	p.checkOut(result.Files)
}

// together runs each script in a copy of the head, merges them in order, and returns a copy of the new head.
func (w *world) together(scripts ...string) *pod {
	GinkgoHelper()
	var pods []*pod
	for _, script := range scripts {
		pods = append(pods, w.start(script))
	}
	for _, p := range pods {
		w.Expect(p.finish()).To(BeEmpty())
	}
	return w.start("")
}

func (p *pod) expectCleanGit() {
	GinkgoHelper()
	p.Expect(p.sh(`git fsck --strict --no-progress; git status --porcelain; ! test -e .git/MERGE_HEAD`)).To(BeEmpty())
}

func (p *pod) unresolved() []string {
	GinkgoHelper()
	own := p.save()
	repo, err := snapshot.Open(context.Background(), p.store)
	p.Expect(err).NotTo(HaveOccurred())
	work, err := merge.Inspect(context.Background(), repo, p.base, own, true)
	p.Expect(err).NotTo(HaveOccurred())
	return work.Unresolved
}

// file is a file or a link as it is on disk. The zero value stands for neither.
type file struct {
	mode    fs.FileMode
	content string
}

// onDisk returns all files and links but those of .git.
func (p *pod) onDisk() map[string]file {
	files := map[string]file{}
	p.Expect(filepath.Walk(p.dir, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case info.Name() == ".git":
			return fs.SkipDir
		case info.IsDir():
			return nil
		}
		content, err := os.Readlink(path)
		if err != nil {
			var raw []byte
			raw, err = os.ReadFile(path)
			content = string(raw)
		}
		files[strings.TrimPrefix(path, p.dir+"/")] = file{info.Mode(), content}
		return err
	})).To(Succeed())
	return files
}
