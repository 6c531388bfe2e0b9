package push_test

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/gitserver"
)

var _ = Describe("A push of LFS files", func() {
	DescribeTable("uploads those that its commits point to, so that a clone has them", func(arrange func(*workflow)) {
		w := newWorkflow(`git commit -qm Older --allow-empty; echo one >large.bin; echo kept >kept.bin; lfs *.bin`)
		arrange(w)
		w.agent(`echo unused >large.bin; git add .; echo two >large.bin; git commit -qam Two
			echo three >large.bin; git lfs track '*.iso'; echo new >new.iso; touch empty.iso`)
		w.pushes()
		Expect(w.forge.Run("git show work:new.iso")).To(HavePrefix("version https://git-lfs"))
		Expect(w.forge.Run("cat .git/lfs/* | sort | xargs")).To(Equal("kept new one three two"))

		w.clone.Dir, w.clone.Revision = GinkgoT().TempDir(), "work"
		Expect(w.clone.Run(context.Background())).To(Succeed())
		Expect(w.agent("cat large.bin kept.bin new.iso empty.iso; git status --short")).To(Equal("three\nkept\nnew"))
	},
		Entry("over HTTP", func(*workflow) {}),
		Entry("over SSH, from a shallow clone", func(w *workflow) {
			url, key, hosts := w.forge.Server.StartSSH()
			w.clone.URL, w.clone.Depth = url[:len(url)-len("repo")]+"team/project", 1
			Expect(os.Remove(filepath.Join(w.clone.SecretDir, "password"))).To(Succeed())
			w.setSecret("ssh-privatekey", key)
			w.setSecret("known_hosts", hosts)
		}),
	)

	It("leaves a pointer as it is, where the clone has left the files on the server", func() {
		w := newWorkflow(`echo one >large.bin; lfs large.bin`)
		w.clone.NoLFS = true
		w.agent(`cp large.bin copy.bin; echo 'copy.bin filter=lfs' >>.gitattributes`)
		w.pushes()
		Expect(w.forge.Run("git rev-parse work:copy.bin")).To(Equal(w.forge.Run("git rev-parse main:large.bin")))
	})
})

var _ = Describe("A push with a submodule", func() {
	var w *workflow
	var library *gitserver.Repository
	pointer := func(path string) string { return w.forge.Run("git rev-parse work:" + path) }
	BeforeEach(func() {
		w = newWorkflow("")
		library = w.forge.Server.Add("library", "echo 1 >version; echo out >.gitignore; git add .; git commit -qm One")
		w.forge.Link("library", library.URL, library)
		library.Run("echo 2 >version; git commit -qam Two")
	})

	It("keeps its pointer, moves it to a commit that is checked out, and removes it", func() {
		w.agent("touch a library/out")
		w.pushes()
		Expect(w.changes()).To(Equal("A\ta"))
		w.agent("git -C library checkout -q origin/main")
		w.pushes()
		Expect(pointer("library")).To(Equal(library.Run("git rev-parse HEAD")))
		w.agent("git rm -qf library")
		w.pushes()
		Expect(w.changes()).To(Equal("M\t.gitmodules\nA\ta\nD\tlibrary"))
	})

	It("fails on changes that its server does not have, whatever address an agent gives it", func() {
		w.agent("echo 3 >library/version")
		w.isRefused(protocol.ReasonPushFailed, `"library" has changes that are in none of its commits`)
		other := gitserver.Start("127.0.0.1", "")
		w.agent("git -C library commit -qam Three; git submodule set-url library " + other.URL + "; git commit -qam Move")
		w.isRefused(protocol.ReasonPushFailed, "which its server does not give")
		Expect(other.Requests.Load()).To(BeZero())
	})

	It("keeps one that was not cloned, adds a new one, and takes any other repository as files", func() {
		w.clone.NoSubmodules = true
		w.agent(`git -c protocol.file.allow=always submodule -q add ` + library.Dir + ` added
			git init -q nested; touch nested/file; git -C nested add .; git -C nested commit -qm Nested
			git add . 2>/dev/null; git commit -qm Add`)
		w.pushes()
		Expect(w.changes()).To(Equal("M\t.gitmodules\nA\tadded\nA\tnested/file"))
		Expect(pointer("added")).To(Equal(library.Run("git rev-parse HEAD")))
	})
})
