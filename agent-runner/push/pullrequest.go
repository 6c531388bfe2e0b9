package push

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"belay.dev/belay/agent-runner/forge"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/internal/protocol"
)

// openPullRequest returns the address of the branch's open pull request, and opens one if there is none.
func (t *task) openPullRequest(
	ctx context.Context, made commit, clonedBranch, defaultBranch string,
) (address string, err error) {
	const longestText = 60_000 // GitHub takes 65,536 characters.
	if clonedBranch == t.wanted.Branch {
		clonedBranch = ""
	}
	a, wanted := t.assignment, t.wanted.PullRequest
	origin := fmt.Sprintf("Pushed by the Belay workflow `%s/%s`.", a.Namespace, a.Workflow)
	request := forge.PullRequest{
		Branch: t.wanted.Branch, Base: cmp.Or(wanted.Base, clonedBranch, defaultBranch), Draft: wanted.Draft,
		Title: made.title, Text: strings.TrimSpace(protocol.Cut(a.Description, longestText) + "\n\n" + origin),
	}
	project := forge.Project{
		Forge: wanted.Forge, URL: t.wanted.URL, APIURL: wanted.APIURL,
		Token:  strings.TrimSpace(cmp.Or(t.secret("token"), t.secret("password"))),
		CAFile: process.Getenv(t.Env, "GIT_SSL_CAINFO"),
	}
	err = t.retry(ctx, func() (err error) {
		address, err = project.Open(ctx, request)
		return err
	})
	if err != nil {
		err = fmt.Errorf("the branch %s is pushed, but has no pull request: %w", request.Branch, err)
		return "", Failure{protocol.ReasonPullRequestFailed, err}
	}
	return address, nil
}
