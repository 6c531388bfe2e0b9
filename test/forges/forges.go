// Package forges serves a repository to tests as GitHub or GitLab does, with the API for its pull requests. Each
// request and each reply is checked against the forge's published OpenAPI description, and a fault fails the spec.
package forges

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/gitserver"
)

const project = "team/project"

// Forge has the repository team/project. Its API takes the Git server's password as its token.
type Forge struct {
	*gitserver.Repository
	Server *gitserver.Server

	mu    sync.Mutex
	pulls []PullRequest
}

// PullRequest is what the forge has of one.
type PullRequest struct {
	Branch, Base, Title, Text string
	Draft, Closed, FromFork   bool
	// Number and Page are set by the forge.
	Number int
	Page   string
}

// Start serves, until the spec ends, a repository that a script has filled. kind is protocol.GitHub or GitLab.
func Start(kind, host, script string) *Forge {
	GinkgoHelper()
	f := &Forge{Server: gitserver.Start(host, "")}
	f.Repository = f.Server.Add(project, script)
	api := f.gitLab()
	if kind == protocol.GitHub {
		api = f.gitHub()
	}
	f.Server.API.Handle("/api/", api)
	return f
}

// PullRequests returns all that there are, oldest first.
func (f *Forge) PullRequests() []PullRequest {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.pulls)
}

// Add opens a pull request, unless its branch has an open one.
func (f *Forge) Add(pull PullRequest) (added PullRequest, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.ContainsFunc(f.pulls, func(other PullRequest) bool {
		return other.Branch == pull.Branch && other.FromFork == pull.FromFork && !other.Closed
	}) {
		return pull, false
	}
	pull.Number = len(f.pulls) + 1
	pull.Page = f.URL + "/pull/" + strconv.Itoa(pull.Number)
	f.pulls = append(f.pulls, pull)
	return pull, true
}

// hasBranches reports whether the repository has both of a pull request's branches.
func (f *Forge) hasBranches(pull PullRequest) bool {
	branches := strings.Split(f.Run(`git for-each-ref --format='%(refname:lstrip=2)' refs/heads`), "\n")
	return slices.Contains(branches, pull.Branch) && slices.Contains(branches, pull.Base)
}

// object is a JSON object in a reply.
type object = map[string]any

// endpoint answers a request that has met the description.
type endpoint func(r *http.Request, body []byte) (status int, reply any)
