package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-github/v93/github"
)

type gitHub struct {
	pulls       *github.PullRequestsService
	owner, name string
}

func newGitHub(client *http.Client, root, path, token string) (api, error) {
	owner, name, _ := strings.Cut(path, "/")
	if name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("a repository on GitHub is named OWNER/NAME, and this one is %.200q", path)
	}
	root += "/"
	forge, err := github.NewClient(
		github.WithHTTPClient(client), github.WithURLs(&root, &root), github.WithAuthToken(token))
	if err != nil {
		return nil, err
	}
	return gitHub{pulls: forge.PullRequests, owner: owner, name: name}, nil
}

func (g gitHub) find(ctx context.Context, branch string) (string, error) {
	filter := &github.PullRequestListOptions{State: "open", Head: g.owner + ":" + branch}
	open, _, err := g.pulls.List(ctx, g.owner, g.name, filter)
	if err != nil {
		return "", gitHubError(err)
	}
	for _, pull := range open {
		if pull.GetHead().GetRef() == branch {
			return checkPage(pull.GetHTMLURL())
		}
	}
	return "", nil
}

func (g gitHub) create(ctx context.Context, request PullRequest) (string, error) {
	pull, _, err := g.pulls.Create(ctx, g.owner, g.name, github.CreatePullRequest{
		Head: request.Branch, Base: request.Base, Title: &request.Title, Body: &request.Text, Draft: &request.Draft,
	})
	if err != nil {
		return "", gitHubError(err)
	}
	return checkPage(pull.GetHTMLURL())
}

// gitHubError leaves a rate limit as a passing fault. The library gives those other types, whatever their status.
func gitHubError(err error) error {
	if answer, isAnswer := errors.AsType[*github.ErrorResponse](err); isAnswer {
		return byStatus(answer.Response.StatusCode, err)
	}
	return err
}
