package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
)

type gitLab struct {
	requests gitlab.MergeRequestsServiceInterface
	path     string
}

func newGitLab(client *http.Client, root, path, token string) (api, error) {
	forge, err := gitlab.NewClient(token, gitlab.WithHTTPClient(client), gitlab.WithBaseURL(root), gitlab.WithoutRetries())
	if err != nil {
		return nil, err
	}
	return gitLab{requests: forge.MergeRequests, path: path}, nil
}

func (g gitLab) find(ctx context.Context, branch string) (string, error) {
	const largestPage = 100
	filter := &gitlab.ListProjectMergeRequestsOptions{State: new("opened"), SourceBranch: &branch}
	filter.PerPage = largestPage
	open, _, err := g.requests.ListProjectMergeRequests(g.path, filter, gitlab.WithContext(ctx))
	if err != nil {
		return "", g.explain(err)
	}
	for _, request := range open {
		// Anyone may open one from a branch of the same name in a fork.
		if request.SourceBranch == branch && request.SourceProjectID == request.TargetProjectID {
			return checkPage(request.WebURL)
		}
	}
	return "", nil
}

func (g gitLab) create(ctx context.Context, request PullRequest) (string, error) {
	if request.Draft {
		request.Title = "Draft: " + request.Title
	}
	created, _, err := g.requests.CreateMergeRequest(g.path, &gitlab.CreateMergeRequestOptions{
		SourceBranch: &request.Branch, TargetBranch: &request.Base, Title: &request.Title, Description: &request.Text,
	}, gitlab.WithContext(ctx))
	if err != nil {
		return "", g.explain(err)
	}
	return checkPage(created.WebURL)
}

// explain names the project, since the library's error for one that is not found says nothing more.
func (g gitLab) explain(err error) error {
	named := fmt.Errorf("the GitLab project %s: %w", g.path, err)
	if answer, isAnswer := errors.AsType[*gitlab.ErrorResponse](err); isAnswer {
		return byStatus(answer.StatusCode, named)
	}
	return named
}
