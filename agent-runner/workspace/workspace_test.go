package workspace_test

import (
	"bytes"
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/test/gitserver"
)

func TestWorkspace(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Workspace")
}

var dir string

var _ = BeforeEach(func() { dir = GinkgoT().TempDir() })

// gitEnv is a clean environment in which git finds git-lfs.
func gitEnv() []string {
	GinkgoHelper()
	lfs, err := exec.LookPath("git-lfs")
	Expect(err).NotTo(HaveOccurred(), "run this suite through make")
	return []string{"PATH=" + filepath.Dir(lfs) + ":/usr/bin:/bin"}
}

func isLasting(err error) bool {
	_, lasting := errors.AsType[workspace.LastingError](err)
	return lasting
}

func sh(script string) string {
	GinkgoHelper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = dir, gitEnv()
	out, err := cmd.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(out))
	return strings.TrimSpace(string(out))
}

var _ = Describe("a clone", func() {
	var clone workspace.Clone
	var repo *gitserver.Server
	ctx := context.Background()
	setKey := func(key, value string) {
		Expect(os.WriteFile(filepath.Join(clone.SecretDir, key), []byte(value), 0o600)).To(Succeed())
	}
	BeforeEach(func() {
		repo = gitserver.Start("127.0.0.1", `commit() { echo $1 >file; git add file; git commit -qm $1; }
			commit tagged; git tag v1; git checkout -qb side; commit side
			git checkout -q --detach; commit pull; git update-ref refs/pull/7/head HEAD; git checkout -q main; commit main`)
		clone = workspace.Clone{URL: repo.URL, Dir: dir, SecretDir: GinkgoT().TempDir(), Env: gitEnv()}
		setKey("username", gitserver.User)
		setKey("password", gitserver.Password+"\n")
	})

	DescribeTable("has the revision, and no credential", func(revision, content, branch string) {
		if clone.Revision = revision; revision == "commit" {
			clone.Revision = repo.Run(`git rev-parse v1`)
		}
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`ls -A; cat file; git status --short; git rev-parse --abbrev-ref HEAD; ! grep -r ` + gitserver.Password + ` .`)).
			To(Equal(".git\nfile\n" + content + "\n" + branch))
	},
		Entry(nil, "", "main", "main"), Entry(nil, "main", "main", "main"), Entry(nil, "side", "side", "side"),
		Entry(nil, "v1", "tagged", "HEAD"), Entry(nil, "commit", "tagged", "HEAD"), Entry(nil, "refs/pull/7/head", "pull", "HEAD"),
	)

	DescribeTable("of depth 1 has only the revision's commit", func(revision, subject, branch string) {
		clone.Depth, clone.Revision = 1, revision
		if revision == "commit" {
			clone.Revision = repo.Run(`git rev-parse side`)
		}
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`git log --format=%s; git status --short; git rev-parse --abbrev-ref HEAD`)).
			To(Equal(subject + "\n" + branch))
	},
		Entry(nil, "", "main", "main"), Entry(nil, "side", "side", "side"), Entry(nil, "v1", "tagged", "HEAD"),
		Entry(nil, "commit", "side", "HEAD"), Entry(nil, "refs/pull/7/head", "pull", "HEAD"),
	)

	It("is made once", func() {
		Expect(clone.Run(ctx)).To(Succeed())
		sh(`echo work >file`)
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`cat file`)).To(Equal("work"))
		clone.URL += "-other"
		Expect(clone.Run(ctx)).To(MatchError(ContainSubstring("already holds a clone")))
	})

	It("goes on where it was interrupted", func() {
		sh(`mkdir -p .belay-cloning/.git`)
		Expect(clone.Run(ctx)).To(Succeed())
		sh(`mkdir .belay-cloned; mv file .belay-cloned`)
		Expect(clone.Run(ctx)).To(Succeed())
		Expect(sh(`ls -A; git status --short`)).To(Equal(".git\nfile"))
	})

	It("overwrites no file of an existing claim", func() {
		sh(`echo mine >file`)
		Expect(clone.Run(ctx)).To(MatchError(ContainSubstring(`already has "file"`)))
		Expect(sh(`cat file`)).To(Equal("mine"))
	})

	It("is worth another try while its server is down", func() {
		closed := httptest.NewServer(nil)
		closed.Close()
		clone.URL = closed.URL
		Expect(clone.Run(ctx)).To(And(HaveOccurred(), Not(Satisfy(isLasting))))
	})

	DescribeTable("fails for good with the cause, and leaves nothing", func(spoil func(), cause string) {
		spoil()
		Expect(clone.Run(ctx)).To(And(MatchError(ContainSubstring(cause)), Satisfy(isLasting)))
		Expect(sh(`ls -A`)).To(BeEmpty())
	},
		Entry("a wrong password", func() { setKey("password", "wrong") }, "Authentication failed"),
		Entry("no Secret", func() { clone.SecretDir += "/none" }, "could not read Username"),
		Entry("a Secret with other keys", func() { clone.SecretDir = GinkgoT().TempDir() }, "neither the key password"),
		Entry("an SSH key for an unknown host", func() { setKey("ssh-privatekey", "key") }, "no known_hosts"),
		Entry("an unknown revision", func() { clone.Revision = "nope" }, `revision "nope"`),
		Entry("an unknown revision with a depth", func() { clone.Revision, clone.Depth = "nope", 1 }, `revision "nope"`),
		Entry("an unknown commit", func() { clone.Revision = strings.Repeat("a", 40) }, "revision"),
		Entry("an unknown repository", func() { clone.URL += "/none" }, "not found"),
		Entry("an option as the revision", func() { clone.Revision = "--help" }, "is not a branch"),
		Entry("a local path", func() { clone.URL = "file://" + repo.Dir }, "not allowed"),
	)
})

var _ = DescribeTable("packing", func(path, want string) {
	sh(`mkdir -p a/b/empty; echo x >a/b/f; ln -s /etc a/link; mkfifo a/pipe`)
	var archive bytes.Buffer
	if err := workspace.Pack(&archive, dir, strings.Replace(path, "/workspace", dir, 1)); err != nil {
		Expect(err).To(MatchError(ContainSubstring(want)))
		return
	}
	list := exec.Command("tar", "t")
	list.Stdin = &archive
	Expect(list.Output()).To(BeEquivalentTo(want))
},
	Entry(nil, ".", "a\na/b\na/b/empty\na/b/f\na/link\n"),
	Entry(nil, "a/b/", "b\nb/empty\nb/f\n"),
	Entry(nil, "/workspace/a/b/f", "f\n"),
	Entry(nil, "../x", "outside the workspace"),
	Entry(nil, "none", "no such file"),
)
