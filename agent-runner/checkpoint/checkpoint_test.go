package checkpoint_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/protocol"
)

func TestCheckpoint(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Checkpoint")
}

// remote is the manager's store without the gateway. It counts the bytes that pass.
type remote struct {
	store.Scoped
	imports    map[string]string
	sent, read atomic.Int64
	// refusal, if set, is the answer to every upload.
	refusal error
}

func (r *remote) PutPack(ctx context.Context, pack []byte) error {
	if r.refusal != nil {
		return r.refusal
	}
	r.sent.Add(int64(len(pack)))
	return r.Scoped.PutPack(ctx, pack)
}

func (r *remote) ReadPack(ctx context.Context, digest string, offset int64, part []byte) error {
	r.read.Add(int64(len(part)))
	return r.Scoped.ReadPack(ctx, digest, offset, part)
}

func (r *remote) Imports(context.Context) (map[string]string, error) { return r.imports, nil }

func (r *remote) AddImport(_ context.Context, done protocol.Import) error {
	r.imports[done.Old] = done.Stored
	return nil
}

var _ = Describe("a checkpoint", func() {
	var dir, state, journalDir string
	var workspace *checkpoint.Workspace
	var files *remote
	ctx := context.Background()
	sh := func(script string) string {
		GinkgoHelper()
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", "STATE=" + state, "PACKS=" + journalDir + "/packs"}
		out, err := cmd.CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(out))
		return string(out)
	}
	listing := func() string {
		return sh(`find . -mindepth 1 -type l -printf '%p %l\n' -o -printf '%p %y %m %T@\n' | sort
			find . -type f -exec cksum {} + | sort`)
	}
	save := func(exclude ...string) string {
		GinkgoHelper()
		id, err := workspace.Save(ctx, files, exclude)
		Expect(err).NotTo(HaveOccurred())
		Expect(protocol.Stored(id)).To(BeTrue())
		return id
	}
	restore := func(id string) error { return checkpoint.NewWorkspace(dir, state).Restore(ctx, files, id) }
	newVolume := func() {
		dir, state = GinkgoT().TempDir(), GinkgoT().TempDir()
		workspace = checkpoint.NewWorkspace(dir, state)
		DeferCleanup(exec.Command("chmod", "-R", "u+w", dir).Run)
	}
	BeforeEach(func() {
		newVolume()
		journalDir = GinkgoT().TempDir()
		j, err := journal.OpenSQLite(ctx, journalDir)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(j.Close)
		Expect(j.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "scope", Namespace: "team"}})).To(Succeed())
		files = &remote{Scoped: store.New(j, nil, store.Limits{}, clock.RealClock{}).Of("scope")}
	})

	It("needs no room for the holes of a sparse file", func() {
		sh(`truncate -s 16M middle; echo words >>middle; truncate -s 32M middle
			truncate -s 1M end; truncate -s 9 small`)
		id, before := save(), listing()
		newVolume()
		Expect(restore(id)).To(Succeed())
		Expect(listing()).To(Equal(before))
		Expect(sh(`find . -type f -printf '%k\n' | awk '$1 > 1024'`)).To(BeEmpty())
	})

	It("brings back exactly the files and their times, whatever became of them, and on another volume", func() {
		sh(`git init -q; mkdir -p empty locked/in kind; echo a >locked/in/a; chmod 555 locked/in locked; echo run >run; chmod 4751 run
			ln -s nowhere link; echo odd >$'a b\n\xff'; : >blank; echo f >file; echo m >mode; echo t >time; touch -d @0 blank
			head -c 20000000 /dev/urandom >large`)
		id, before := save(), listing()
		sh(`rm -rf .git empty link kind file; chmod -R u+w locked; echo b >locked/in/a; echo new >locked/new; chmod 555 locked
			ln -s .. kind; mkdir -p file/x extra/y; chmod 500 extra; chmod 600 mode; mkfifo pipe; echo ran >run; echo >>large; touch time`)
		Expect(save()).NotTo(Equal(id))
		Expect(restore(id)).To(Succeed())
		Expect(listing()).To(Equal(before))
		Expect(save()).To(Equal(id))

		newVolume()
		Expect(restore(id)).To(Succeed())
		Expect(listing()).To(Equal(before))
	})

	It("leaves out the draft of a file that another task is writing", func() {
		sh(`touch .belay-notes ` + protocol.NewDraftName())
		id := save()
		newVolume()
		Expect(restore(id)).To(Succeed())
		Expect(sh(`ls -A`)).To(Equal(".belay-notes\n"))
	})

	It("of an empty workspace writes nothing, and empties it again", func() {
		id := save()
		Expect(files.sent.Load()).To(BeZero())
		sh(`touch a`)
		Expect(restore(id)).To(Succeed())
		Expect(sh(`ls -A`)).To(BeEmpty())
	})

	It("sees a change that keeps a file's size and time", func() {
		seen := map[string]bool{}
		for i := range 30 {
			path := filepath.Join(dir, "f")
			Expect(os.WriteFile(path, fmt.Appendf(nil, "%03d", i), 0o600)).To(Succeed())
			Expect(os.Chtimes(path, time.Time{}, time.Unix(1, 0))).To(Succeed())
			seen[save()] = true
		}
		Expect(seen).To(HaveLen(30))
	})

	It("stores and fetches only what has changed, and takes no room on the volume", func() {
		// Where the chunks end depends on the bytes, so these are the same each time.
		large := make([]byte, 8_000_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(large)
		Expect(os.WriteFile(filepath.Join(dir, "large"), large, 0o644)).To(Succeed())
		sh(`cp large copy`)
		id := save()
		Expect(files.sent.Swap(0)).To(BeNumerically("~", 8_000_000, 300_000))
		sh(`echo line >>large; { echo first; cat copy; } >shifted; echo new >small`)
		save()
		Expect(files.sent.Swap(0)).To(BeNumerically("<", 1<<20))
		save()
		Expect(files.sent.Load()).To(BeZero())
		Expect(sh(`find $STATE -size +100k`)).To(BeEmpty())

		sh(`truncate -s 8000000 large`)
		Expect(restore(id)).To(Succeed())
		Expect(files.read.Load()).To(BeNumerically("<=", 2<<20))
	})

	It("leaves out what is excluded, and a restore leaves that alone", func() {
		sh(`mkdir -p build src/build web/node_modules; for f in build/a src/build/a web/node_modules/a src/x.log src/cache; do echo old >$f; done`)
		id := save("/build", "node_modules/", "*.log", "cache/")
		sh(`for f in $(find . -type f); do echo new >$f; done`)
		Expect(restore(id)).To(Succeed())
		Expect(sh(`grep -rl old . | sort`)).To(Equal("./src/build/a\n./src/cache\n"))
		Expect(sh(`grep -rl new . | wc -l`)).To(Equal("3\n"))
		newVolume()
		Expect(restore(id)).To(Succeed())
		Expect(sh(`find . -mindepth 1 | sort | xargs`)).To(Equal("./src ./src/build ./src/build/a ./src/cache ./web\n"))
	})

	It("that was refused is stored whole by the next", func() {
		sh(`mkdir a; echo precious >a/z`)
		files.refusal = errors.New("the store is full")
		Expect(workspace.Save(ctx, files, nil)).Error().To(MatchError("the store is full"))
		files.refusal = nil
		id, before := save(), listing()
		newVolume()
		Expect(restore(id)).To(Succeed())
		Expect(listing()).To(Equal(before))
	})

	DescribeTable("whose pack is damaged changes nothing, and is mended from the volume", func(damage string) {
		sh(`echo precious >z`)
		id, whole := save(), listing()
		sh(`f=$(echo $PACKS/*); ` + damage + `; mv z $STATE; echo later >a`)
		before := listing()
		err := restore(id)
		Expect(err).To(MatchError(checkpoint.ErrUnusable))
		Expect(err).To(MatchError(And(ContainSubstring("workspace is unchanged"), ContainSubstring("damaged"))))
		Expect(restore("../x")).To(MatchError(ContainSubstring("not the id")))
		Expect(listing()).To(Equal(before))

		sh(`rm a; mv $STATE/z .`)
		Expect(save()).To(Equal(id))
		newVolume()
		Expect(restore(id)).To(Succeed())
		Expect(listing()).To(Equal(whole))
	}, Entry("altered", `sed -i s/precious/PRECIOUS/ $f`), Entry("cut short", `truncate -s 9 $f`), Entry("missing", `rm $f`))

	Describe("of format 2", func() {
		var id string
		object := func(content string) string {
			name := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
			Expect(os.MkdirAll(state+"/objects", 0o700)).To(Succeed())
			Expect(os.WriteFile(state+"/objects/"+name, []byte(content), 0o600)).To(Succeed())
			return name
		}
		isRestored := func() {
			GinkgoHelper()
			Expect(sh(`find . -mindepth 1 -printf '%p %m\n' | sort; cat link`)).To(Equal("./link 777\n./src 750\n./src/a b 640\nold\n"))
		}
		BeforeEach(func() {
			folder := object("f 640 " + object("old\n") + " a b\x00")
			id = object("l 777 " + object("src/a b") + " link\x00d 750 " + folder + " src\x00")
			lost := fmt.Sprintf("%064d", 1)
			files.imports = map[string]string{id: "", lost: ""}
			sh(`echo later >later`)
		})

		It("is restored from the volume while the store takes nothing", func() {
			files.refusal = errors.New("the store is full")
			Expect(workspace.Save(ctx, files, nil)).Error().To(MatchError(ContainSubstring("earlier checkpoints")))
			Expect(restore(id)).To(Succeed())
			isRestored()
		})

		It("is imported before the first that is stored, and then outlives its volume", func() {
			save()
			Expect(files.imports).To(ConsistOf("", Satisfy(protocol.Stored)))
			newVolume()
			Expect(restore(id)).To(Succeed())
			isRestored()
		})

		It("changes nothing if it is damaged", func() {
			sh(`echo x >$(grep -lx old $STATE/objects/*)`)
			Expect(restore(id)).To(MatchError(checkpoint.ErrUnusable))
			Expect(sh(`ls`)).To(Equal("later\n"))
		})
	})

	It("can be saved by several Pods while files come and go", func() {
		var pods errgroup.Group
		ids := make([]string, 4)
		for i := range ids {
			pods.Go(func() (err error) {
				own, path := checkpoint.NewWorkspace(dir, state), filepath.Join(dir, fmt.Sprint(i))
				for n := 0; n < 20 && err == nil; n++ {
					if err = errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700), os.WriteFile(path+"/f", []byte{byte(n)}, 0o600)); err == nil {
						ids[i], err = own.Save(ctx, files, nil)
					}
				}
				return err
			})
		}
		Expect(pods.Wait()).To(Succeed())
		for i, id := range ids {
			Expect(restore(id)).To(Succeed())
			Expect(os.ReadFile(filepath.Join(dir, fmt.Sprint(i), "f"))).To(Equal([]byte{19}))
		}
	})
})
