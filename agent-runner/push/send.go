package push

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
)

const remoteName = "origin"

// remoteState is what the server has.
type remoteState struct {
	// tip is the commit of the task's branch, or "" if there is no such branch.
	tip           string
	defaultBranch string
}

// refusal fits what git says when a server's hook or rule turns a push down, as for a protected branch.
var refusal = regexp.MustCompile(`\[remote rejected\].*\((.*declined|refusing|.*prohibited|deny|shallow update)`)

func (r *repository) ref() string { return "refs/heads/" + r.wanted.Branch }

// send makes the branch point to a commit, and returns what the server had before.
func (r *repository) send(ctx context.Context, commit string) (remoteState, error) {
	if _, err := r.run(ctx, "config", "--", "remote."+remoteName+".url", r.wanted.URL); err != nil {
		return remoteState{}, err
	}
	server, err := r.readRemote(ctx)
	if err != nil || server.tip == commit {
		return server, err
	}

	intent := protocol.Pushing{Branch: r.wanted.Branch, Commit: commit}
	switch {
	case slices.Contains(r.wanted.Own, server.tip):
		intent.Replaces = server.tip
	case server.tip != "" && !r.descends(ctx, r.base, server.tip):
		return server, Failure{protocol.ReasonBranchChanged, lasting(
			"the branch %s has the commit %.12s, which this workflow has neither cloned nor pushed; "+
				"set another push.branch, or delete that branch and retry", r.wanted.Branch, server.tip)}
	}
	reply, err := r.journal.Ask(ctx, protocol.Request{Key: "pushing/" + commit + "/" + intent.Replaces, Pushing: &intent})
	if err != nil {
		return server, err
	}
	if reply.IsError {
		return server, lasting("the manager has not recorded the push: %s", reply.Text)
	}
	if err := r.uploadLarge(ctx, commit); err != nil {
		return server, err
	}

	// The server takes the push only if the branch is still where it was seen. If not, the next try finds out why.
	err = r.git.Remote(ctx, r.command("push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no",
		"--force-with-lease="+r.ref()+":"+server.tip, remoteName, commit+":"+r.ref()))
	if err != nil && refusal.MatchString(err.Error()) {
		err = lasting("%w", err)
	}
	return server, err
}

func (r *repository) readRemote(ctx context.Context) (server remoteState, err error) {
	listing, err := r.output(ctx, r.git.Remote, "", r.command("ls-remote", "--symref", remoteName, "HEAD", r.ref()))
	for line := range strings.Lines(listing) {
		value, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		branch, isSymbolic := strings.CutPrefix(value, "ref: refs/heads/")
		switch {
		case isSymbolic && name == "HEAD":
			server.defaultBranch = branch
		case !isSymbolic && name == r.ref():
			server.tip = value
		}
	}
	return server, err
}
