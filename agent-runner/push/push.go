package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// Journal takes the requests of a task's run.
type Journal interface {
	Ask(ctx context.Context, request protocol.Request) (protocol.Reply, error)
}

// task is one try at a push.
type task struct {
	Pusher
	assignment protocol.Assignment
	wanted     protocol.Push
	journal    Journal

	blobs snapshot.Blobs
	// before and after are the workspace as it was cloned, and as it is to be pushed.
	before, after snapshot.Entry
	// private is a folder of the task's own.
	private string
	git     workspace.Git
	notes   []string
}

// Push does a push task. It can be interrupted at any point and run again, and then makes the same commit.
func (p Pusher) Push(
	ctx context.Context, a protocol.Assignment, journal Journal, store snapshot.Remote,
) (pushed protocol.Pushed, err error) {
	if a.Push == nil {
		return pushed, lasting("this Pod does only push tasks")
	}
	t := &task{Pusher: p, assignment: a, wanted: *a.Push, journal: journal}
	if err := t.openFiles(ctx, store); err != nil {
		return pushed, err
	}
	t.private, err = os.MkdirTemp("", "push")
	if err != nil {
		return pushed, err
	}
	defer func() { _ = os.RemoveAll(t.private) }()
	t.git, err = workspace.NewGit(t.wanted.URL, p.SecretDir, t.private, p.Env, p.Secrets)
	if err != nil {
		return pushed, err
	}

	repo, err := t.openRepository(ctx, "")
	if err != nil {
		return pushed, err
	}
	made, err := repo.commit(ctx)
	if err != nil {
		return pushed, err
	}
	var server remoteState
	err = t.retry(ctx, func() (err error) {
		server, err = repo.send(ctx, made.id)
		return err
	})
	if err != nil {
		return pushed, fmt.Errorf("cannot push to %s: %w", t.wanted.URL, err)
	}
	pushed = protocol.Pushed{Branch: t.wanted.Branch, Commit: made.id, Notes: t.notes}
	if t.wanted.PullRequest == nil {
		return pushed, nil
	}
	pushed.PullRequest, err = t.openPullRequest(ctx, made, repo.branch, server.defaultBranch)
	if err != nil {
		return protocol.Pushed{}, err
	}
	return pushed, nil
}

func (t *task) openFiles(ctx context.Context, store snapshot.Remote) error {
	files := t.wanted.Files
	if files.Behind != "" || files.Before == "" || files.After == "" {
		return lasting("nothing was pushed, since %s; once the store has room, rewind to the task that wrote them",
			cmp.Or(files.Behind, "the store lacks the workspace's files"))
	}
	blobs, err := snapshot.Open(ctx, store)
	if err != nil {
		return err
	}
	t.blobs = blobs
	t.before, err = snapshot.Root(ctx, blobs, files.Before)
	if err != nil {
		return err
	}
	t.after, err = snapshot.Root(ctx, blobs, files.After)
	return err
}

// retry gives a server that fails about a minute, so that a task needs no retries for a passing fault.
func (t *task) retry(ctx context.Context, try func() error) error {
	const tries = 6
	wait := cmp.Or(t.Backoff, 2*time.Second)
	for number := 1; ; number++ {
		err := try()
		stopped := ctx.Err() != nil || errors.Is(err, protocol.ErrLeaseLost)
		if err == nil || stopped || number == tries || isLasting(err) {
			return err
		}
		slog.Warn("trying again", "wait", wait, "cause", err)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
		wait *= 2
	}
}

// note adds to the output. The notes are few and short, since status holds only the output's start.
func (t *task) note(format string, args ...any) {
	const most, longest = 3, 200
	if len(t.notes) < most {
		t.notes = append(t.notes, protocol.Cut(fmt.Sprintf(format, args...), longest))
	}
}

// secret returns a key of the Git Secret, or "".
func (t *task) secret(key string) string {
	value, _ := os.ReadFile(filepath.Join(t.SecretDir, key))
	return string(value)
}
