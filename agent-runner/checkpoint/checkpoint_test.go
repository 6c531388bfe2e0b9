package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"belay.dev/belay/agent-runner/checkpoint"
)

func TestCheckpoint(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Checkpoint")
}

var _ = Describe("a checkpoint", func() {
	var workspace, dir string
	var store *checkpoint.Store
	ctx := context.Background()
	sh := func(script string) string {
		GinkgoHelper()
		cmd := exec.Command("bash", "-ec", script)
		cmd.Dir, cmd.Env = workspace, []string{"PATH=/usr/bin:/bin", "STORE=" + dir}
		out, err := cmd.CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(out))
		return string(out)
	}
	files := func() string {
		return sh(`find . -printf '%p %y %m %l\n' | sort; find . -type f -exec cksum {} + | sort`)
	}
	save := func() string {
		GinkgoHelper()
		id, err := store.Save(ctx)
		Expect(err).NotTo(HaveOccurred())
		return id
	}
	BeforeEach(func() {
		workspace, dir = GinkgoT().TempDir(), GinkgoT().TempDir()
		store = checkpoint.NewStore(workspace, dir)
		DeferCleanup(func() { sh(`chmod -R u+w .`) })
	})

	It("brings back exactly the files, whatever became of them", func() {
		sh(`git init -q; mkdir -p empty locked/in kind; echo a >locked/in/a; chmod 555 locked/in locked; echo run >run; chmod 751 run
			ln -s nowhere link; echo odd >$'a b\n\xff'; : >blank; echo f >file; echo m >mode; head -c 20000000 /dev/zero >large`)
		id, before := save(), files()
		sh(`rm -rf .git empty link kind file; chmod -R u+w locked; echo b >locked/in/a; echo new >locked/new; chmod 555 locked
			ln -s .. kind; mkdir -p file/x extra/y; chmod 500 extra; chmod 600 mode; mkfifo pipe; echo ran >run; echo >>large`)
		Expect(save()).NotTo(Equal(id))
		Expect(checkpoint.NewStore(workspace, dir).Restore(ctx, id)).To(Succeed())
		Expect(files()).To(Equal(before))
		Expect(save()).To(Equal(id))
	})

	It("of an empty workspace writes nothing, and empties it again", func() {
		id := save()
		Expect(sh(`ls $STORE; touch a`)).To(BeEmpty())
		Expect(store.Restore(ctx, id)).To(Succeed())
		Expect(sh(`ls -A`)).To(BeEmpty())
	})

	It("sees a change that keeps a file's size and time", func() {
		seen := map[string]bool{}
		for i := range 100 {
			Expect(os.WriteFile(filepath.Join(workspace, "f"), fmt.Appendf(nil, "%03d", i), 0o600)).To(Succeed())
			seen[save()] = true
		}
		Expect(seen).To(HaveLen(100))
		sh(`touch -r f $STORE/time; printf new >f; touch -r $STORE/time f`)
		Expect(seen).NotTo(HaveKey(save()))
	})

	It("stores only what has changed", func() {
		sh(`mkdir a b; for i in $(seq 100); do echo $i >a/$i; done; echo x >b/x`)
		save()
		Expect(sh(`ls $STORE/objects | wc -l; echo y >b/x`)).To(Equal("104\n"))
		save()
		Expect(sh(`ls $STORE/objects | wc -l; ls $STORE/tmp`)).To(Equal("107\n"))
	})

	It("spares the next Pod reading unchanged files", func() {
		sh(`head -c 5000000 /dev/urandom >large`)
		id := save()
		// A file that was read again would be stored again. One that was only just written always is.
		Eventually(func() string {
			sh(`find $STORE/objects -size +1M -delete`)
			store = checkpoint.NewStore(workspace, dir)
			Expect(save()).To(Equal(id))
			return sh(`find $STORE/objects -size +1M`)
		}).WithTimeout(time.Minute).Should(BeEmpty())
	})

	DescribeTable("that is not intact changes nothing", func(damage string) {
		sh(`echo precious >z`)
		id := save()
		sh(`echo later >a; f=$(grep -l precious $STORE/objects/*); ` + damage)
		before := files()
		Expect(store.Restore(ctx, id)).To(MatchError(And(ContainSubstring("workspace is unchanged"), ContainSubstring("/z"))))
		Expect(store.Restore(ctx, "../x")).To(MatchError(ContainSubstring("not the id")))
		Expect(files()).To(Equal(before))
	}, Entry("altered", `echo x >$f`), Entry("missing", `rm $f`))

	It("can be saved by several Pods while files come and go", func() {
		var pods errgroup.Group
		ids := make([]string, 4)
		for i := range ids {
			pods.Go(func() (err error) {
				own, path := checkpoint.NewStore(workspace, dir), filepath.Join(workspace, fmt.Sprint(i))
				for n := 0; n < 20 && err == nil; n++ {
					if err = errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700), os.WriteFile(path+"/f", []byte{byte(n)}, 0o600)); err == nil {
						ids[i], err = own.Save(ctx)
					}
				}
				return err
			})
		}
		Expect(pods.Wait()).To(Succeed())
		for i, id := range ids {
			Expect(store.Restore(ctx, id)).To(Succeed())
			Expect(os.ReadFile(filepath.Join(workspace, fmt.Sprint(i), "f"))).To(Equal([]byte{19}))
		}
	})
})

func BenchmarkUnchanged(b *testing.B) {
	for _, files := range []int{3, 20000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			g, workspace := NewWithT(b), b.TempDir()
			for i := range files {
				path := filepath.Join(workspace, fmt.Sprint(i/1000), fmt.Sprint(i/10), fmt.Sprint(i))
				g.Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
				g.Expect(os.WriteFile(path, []byte(path), 0o600)).To(Succeed())
			}
			store := checkpoint.NewStore(workspace, b.TempDir())
			g.Expect(store.Save(b.Context())).NotTo(BeEmpty())
			for b.Loop() {
				g.Expect(store.Save(b.Context())).NotTo(BeEmpty())
			}
		})
	}
}
