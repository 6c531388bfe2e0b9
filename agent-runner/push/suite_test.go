package push_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"

	"belay.dev/belay/agent-runner/push"
	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
	"belay.dev/belay/test/forges"
	"belay.dev/belay/test/gitserver"
)

func TestPush(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Push")
}

var (
	files store.Scoped
	// env is a clean environment in which git finds git-lfs.
	env []string
)

var _ = BeforeSuite(func() {
	lfs, err := exec.LookPath("git-lfs")
	Expect(err).NotTo(HaveOccurred(), "run this suite through make")
	home := GinkgoT().TempDir()
	Expect(workspace.ConfigureGit(home)).To(Succeed())
	env = []string{"PATH=" + filepath.Dir(lfs) + ":/usr/bin:/bin", "HOME=" + home}

	ctx := context.Background()
	j := must(journal.OpenSQLite(ctx, GinkgoT().TempDir()))
	DeferCleanup(j.Close)
	Expect(j.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "scope", Namespace: "team"}})).To(Succeed())
	files = store.New(j, nil, store.Limits{}, clock.RealClock{}).Of("scope")
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// workflow stands for one that has a forge, a workspace and a push task.
type workflow struct {
	forge   *forges.Forge
	clone   workspace.Clone
	exclude snapshot.Patterns
	task    protocol.Assignment
	// beforeSending is called once a push has been recorded.
	beforeSending func()
}

// newWorkflow has a repository with the files that a script makes.
func newWorkflow(script string) *workflow {
	GinkgoHelper()
	w := &workflow{beforeSending: func() {}}
	w.forge = forges.Start(protocol.GitHub, "127.0.0.1", script+"\ngit add .; git commit -qm Start --allow-empty")
	w.clone = workspace.Clone{URL: w.forge.URL, Dir: GinkgoT().TempDir(), SecretDir: GinkgoT().TempDir(), Env: env}
	w.setSecret("username", gitserver.User)
	w.setSecret("password", gitserver.Password)
	w.task = protocol.Assignment{Namespace: "team", Workflow: "wf", Push: &protocol.Push{Branch: "work", Time: time.Now()}}
	return w
}

func (w *workflow) setSecret(key, value string) {
	Expect(os.WriteFile(filepath.Join(w.clone.SecretDir, key), []byte(value), 0o600)).To(Succeed())
}

// agent runs a script in the workspace, which it clones first if need be. The files are stored as a runner would.
func (w *workflow) agent(script string) string {
	GinkgoHelper()
	if w.task.Push.Files.Before == "" {
		Expect(w.clone.Run(context.Background())).To(Succeed())
		w.task.Push.Files.Before = w.save()
	}
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = w.clone.Dir, env
	out, err := cmd.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(out))
	w.task.Push.Files.After = w.save()
	return strings.TrimSpace(string(out))
}

func (w *workflow) save() string {
	ctx := context.Background()
	writer := must(snapshot.Open(ctx, files)).NewWriter(ctx)
	defer writer.Close()
	scanner := snapshot.Scanner{Dir: w.clone.Dir, Exclude: w.exclude}
	return must(writer.Commit(must(scanner.Scan(ctx, writer))))
}

// Ask records a push as the planner does.
func (w *workflow) Ask(_ context.Context, request protocol.Request) (protocol.Reply, error) {
	w.task.Push.Own = append(w.task.Push.Own, request.Pushing.Commit)
	w.beforeSending()
	return protocol.Reply{}, nil
}

func (w *workflow) push() (protocol.Pushed, error) {
	w.task.Push.URL = w.clone.URL
	// The Pod that pushes has a home of its own.
	pusher := push.Pusher{SecretDir: w.clone.SecretDir, Env: env[:1], Backoff: time.Millisecond}
	return pusher.Push(context.Background(), w.task, w, files)
}

// pushes returns the output of a push that has left the server sound.
func (w *workflow) pushes() protocol.Pushed {
	GinkgoHelper()
	pushed := must(w.push())
	Expect(w.forge.Run("git fsck --no-dangling --no-progress; git rev-parse " + pushed.Branch)).
		To(HaveSuffix(pushed.Commit))
	return pushed
}

// isRefused expects a push to fail for good, with the server's branches as they were.
func (w *workflow) isRefused(reason, cause string) {
	GinkgoHelper()
	refs := w.forge.Run("git for-each-ref")
	_, err := w.push()
	Expect(err).To(MatchError(ContainSubstring(cause)))
	Expect(errors.As(err, new(workspace.LastingError))).To(BeTrue())
	failure := push.Failure{Reason: protocol.ReasonPushFailed}
	errors.As(err, &failure)
	Expect(failure.Reason).To(Equal(reason))
	Expect(w.forge.Run("git for-each-ref")).To(Equal(refs))
}

// log and changes describe the pushed branch.
func (w *workflow) log() string { return w.forge.Run("git log --format=%s work") }
func (w *workflow) changes() string {
	return w.forge.Run("git diff --name-status --no-renames main work")
}
