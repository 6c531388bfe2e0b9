package workspace_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/test/gitserver"
)

var _ = Describe("a clone of a repository with submodules and LFS files", func() {
	const withLargeFile = `echo "large $NAME" >large.bin; lfs large.bin; git add .; git commit -qm Large
		git commit -qm Later --allow-empty`
	const pointer = "version https://git-lfs"
	var clone workspace.Clone
	var server *gitserver.Server
	var library *gitserver.Repository
	ctx := context.Background()
	setKey := func(key, value string) {
		Expect(os.WriteFile(filepath.Join(clone.SecretDir, key), []byte(value), 0o600)).To(Succeed())
	}
	BeforeEach(func() {
		server = gitserver.Start("127.0.0.1", "NAME=top\n"+withLargeFile)
		library = server.Add("library", "NAME=library\n"+withLargeFile)
		clone = workspace.Clone{URL: server.URL, Dir: dir, SecretDir: GinkgoT().TempDir(), Env: gitEnv()}
		setKey("username", gitserver.User)
		setKey("password", gitserver.Password)
	})
	useSSH := func() {
		var key, hosts string
		clone.URL, key, hosts = server.StartSSH()
		Expect(os.Remove(filepath.Join(clone.SecretDir, "password"))).To(Succeed())
		setKey("ssh-privatekey", key)
		setKey("known_hosts", hosts)
	}
	failsForGood := func(causes ...string) {
		GinkgoHelper()
		err := clone.Run(ctx)
		Expect(err).To(Satisfy(isLasting))
		for _, cause := range causes {
			Expect(err).To(MatchError(ContainSubstring(cause)))
		}
		Expect(sh(`ls -A`)).To(BeEmpty())
	}

	DescribeTable("has them all, unchanged in git's eyes and without the credential", func(arrange func()) {
		library.Link("inner", "../inner", server.Add("inner", "NAME=inner\n"+withLargeFile))
		server.Link("library", "../library", library)
		arrange()
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`cat large.bin library/large.bin library/inner/large.bin
			touch large.bin library/large.bin; git status --short
			! grep -rlE 'BELAY_|belay-cloning|` + gitserver.Password + `' .`)).
			To(Equal("large top\nlarge library\nlarge inner"))
	},
		Entry("over HTTP", func() {}),
		Entry("over SSH", func() { useSSH() }),
		// This makes git act as it does where a file server gives every file to one user.
		Entry("at a revision, on a volume whose files have another owner", func() {
			clone.Revision = "main"
			clone.Env = append(clone.Env, "GIT_TEST_ASSUME_DIFFERENT_OWNER=1")
		}),
	)

	It("keeps a large file in LFS when an agent commits it", func() {
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`echo changed >large.bin; git add .; git show :large.bin`)).To(HavePrefix(pointer))
	})

	It("takes a submodule with an SSH address on the same host over HTTP", func() {
		server.Link("library", "git@127.0.0.1:library", library)
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`cat library/large.bin`)).To(Equal("large library"))
	})

	It("passes over a nested repository that is not a submodule", func() {
		server.Link("library", "../library", library)
		server.Run(`git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),stray; git commit -qm Stray`)
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`cat library/large.bin; ls -A stray`)).To(Equal("large library"))
	})

	It("limits a submodule's depth too, also where its branch has moved on", func() {
		server.Link("library", "../library", library)
		library.Run(`git commit -qm Newer --allow-empty`)
		clone.Depth = 1
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`git log --format=%s; git -C library log --format=%s`)).To(Equal("Add library\nLater"))
	})

	It("leaves them out when asked to", func() {
		server.Link("library", "../library", library)
		var err error
		clone.Content, err = workspace.ParseContent([]string{"--no-submodules", "--no-lfs"})
		Expect(err).NotTo(HaveOccurred())
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`ls -A library; cat large.bin`)).To(HavePrefix(pointer))
	})

	It("fails for good if the server lacks a large file", func() {
		server.Run(`rm .git/lfs/*`)
		failsForGood("Object does not exist", "workspace.git.lfs: false")
	})

	It("fails for good if only the LFS server asks for the password, and refuses it", func() {
		server.Public.Store(true)
		server.Mux.HandleFunc("/locked/", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusUnauthorized)
		})
		server.Run(`git config --file .lfsconfig lfs.url ` + strings.Replace(server.URL, "/repo", "/locked", 1) +
			`; git add .; git commit -qm Move`)
		failsForGood("workspace.git.lfs: false")
	})

	It("fails for good on a submodule that names a local path", func() {
		server.Link("library", library.Dir, library)
		failsForGood("not allowed", "workspace.git.submodules: false")
	})

	Context("shows its credential to no other host", func() {
		// The other server would accept the same password.
		var other *gitserver.Server
		BeforeEach(func() { other = gitserver.Start("127.0.0.2", "NAME=top\n"+withLargeFile) })
		AfterEach(func() { Expect(other.Logins.Load()).To(BeZero()) })

		It("and gets what is public there", func() {
			other.Public.Store(true)
			server.Link("other", other.URL, other.Repository)
			Expect(clone.Run(ctx)).To(Succeed())
			Expect(sh(`cat other/large.bin`)).To(Equal("large top"))
		})

		It("that has a submodule", func() {
			server.Link("other", other.URL, other.Repository)
			failsForGood("could not read Username", other.URL)
		})

		It("that has a submodule over SSH, even if it is a known host", func() {
			useSSH()
			url, _, hosts := other.StartSSH()
			sh(`echo >>` + clone.SecretDir + `/known_hosts; echo '` + hosts + `' >>` + clone.SecretDir + `/known_hosts`)
			server.Link("other", url, other.Repository)
			failsForGood("Permission denied")
		})

		It("that .lfsconfig names", func() {
			server.Run(`git config --file .lfsconfig lfs.url ` + other.LFSURL() + `; git add .; git commit -qm Move`)
			failsForGood("127.0.0.2")
		})

		It("that the server redirects to", func() {
			server.Public.Store(true)
			target := other.URL + "/info/refs?service=git-upload-pack"
			server.Mux.Handle("/moved/", http.RedirectHandler(target, http.StatusFound))
			clone.URL = strings.Replace(server.URL, "/repo", "/moved", 1)
			failsForGood("could not read Username")
		})
	})
})
