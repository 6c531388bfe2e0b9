// Package forge opens pull requests on GitHub and merge requests on GitLab. Only the program belay-push links it.
package forge

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/protocol"
)

// Project is a repository on a forge.
type Project struct {
	// Forge is protocol.GitHub or protocol.GitLab.
	Forge string
	// URL is the address that git uses. APIURL is the root of the API, if that is not in its usual place.
	URL, APIURL string
	Token       string
	// CAFile may name certificates to trust beside the system's.
	CAFile string
}

// PullRequest asks to merge a branch into another of the same repository.
type PullRequest struct {
	Branch, Base string
	Title, Text  string
	Draft        bool
}

// api is what both forges can do. Its methods return the address of a pull request's page.
type api interface {
	// find returns "" if no pull request is open for the branch.
	find(ctx context.Context, branch string) (string, error)
	create(ctx context.Context, request PullRequest) (string, error)
}

// Open returns the page of the branch's open pull request, and opens one if there is none. Its error is a
// workspace.LastingError where trying again cannot help.
func (p Project) Open(ctx context.Context, request PullRequest) (string, error) {
	client, err := p.httpClient()
	if err != nil {
		return "", workspace.LastingError{Err: err}
	}
	defer client.CloseIdleConnections()
	forge, err := p.connect(client)
	if err != nil {
		return "", workspace.LastingError{Err: err}
	}
	page, err := forge.find(ctx, request.Branch)
	if err != nil || page != "" {
		return page, err
	}
	if request.Base == "" || request.Base == request.Branch {
		return "", workspace.LastingError{Err: errors.New("there is no other branch to merge into; set pullRequest.base")}
	}
	page, refused := forge.create(ctx, request)
	if refused == nil {
		return page, nil
	}
	// Both forges refuse a second one, and a runner that was lost may just have opened the first.
	page, _ = forge.find(ctx, request.Branch)
	if page != "" {
		return page, nil
	}
	return "", refused
}

func (p Project) connect(client *http.Client) (api, error) {
	if p.Token == "" {
		return nil, errors.New("the Git Secret has neither the key token nor password")
	}
	root, path, err := p.Locate()
	if err != nil {
		return nil, err
	}
	if p.Forge == protocol.GitHub {
		return newGitHub(client, root, path, p.Token)
	}
	return newGitLab(client, root, path, p.Token)
}

// Locate returns the root of the API, and the project's path on the forge, such as team/project.
func (p Project) Locate() (root, path string, err error) {
	address, err := workspace.ParseAddress(p.URL)
	if err != nil {
		return "", "", err
	}
	overHTTP := address.Scheme == "https" || address.Scheme == "http"
	website := address.Scheme + "://" + address.Host
	if !overHTTP {
		website = "https://" + strings.TrimSuffix(address.Host, ":"+address.Port())
	}
	switch host := strings.ToLower(address.Hostname()); {
	case p.Forge == protocol.GitLab && host == "altssh.gitlab.com":
		root = "https://gitlab.com/api/v4"
	case p.Forge == protocol.GitLab:
		root = website + "/api/v4"
	case host == "github.com" || host == "www.github.com" || host == "ssh.github.com":
		root = "https://api.github.com"
	case strings.HasSuffix(host, ".ghe.com"):
		root = "https://api." + host
	default:
		root = website + "/api/v3"
	}
	root = strings.TrimSuffix(cmp.Or(p.APIURL, root), "/")

	path = address.Path
	parsed, err := url.Parse(root)
	if err != nil {
		return "", "", err
	}
	// A GitLab that is served under a path has that in its repositories' web addresses too.
	if prefix, isGitLab := strings.CutSuffix(parsed.Path, "api/v4"); isGitLab && overHTTP {
		path = strings.TrimPrefix(path, prefix)
	}
	return root, strings.TrimSuffix(strings.Trim(path, "/"), ".git"), nil
}

// httpClient follows a redirect only within the server, as for a project that was renamed. The token goes with it.
func (p Project) httpClient() (*http.Client, error) {
	const mostRedirects = 5
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if p.CAFile != "" {
		certificates, err := os.ReadFile(p.CAFile)
		if err != nil {
			return nil, err
		}
		trusted, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		trusted.AppendCertsFromPEM(certificates)
		transport.TLSClientConfig = &tls.Config{RootCAs: trusted}
	}
	follow := func(next *http.Request, earlier []*http.Request) error {
		first := earlier[0]
		sameServer := next.URL.Scheme == first.URL.Scheme && next.URL.Host == first.URL.Host
		if !sameServer || next.Method != first.Method || len(earlier) > mostRedirects {
			return workspace.LastingError{Err: fmt.Errorf("the forge redirects to %.200q; "+
				"put its present address in workspace.git.url or pullRequest.apiURL", next.URL)}
		}
		return nil
	}
	return &http.Client{Transport: transport, CheckRedirect: follow, Timeout: time.Minute}, nil
}

// byStatus makes a lasting error of a forge's answer that faults the request.
func byStatus(status int, err error) error {
	passes := status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
	if status >= http.StatusBadRequest && status < http.StatusInternalServerError && !passes {
		return workspace.LastingError{Err: err}
	}
	return err
}

// checkPage refuses what is not the address of a page, since a proxy's answer must not pass for a pull request.
func checkPage(page string) (string, error) {
	const longest = 512
	isWeb := strings.HasPrefix(page, "https://") || strings.HasPrefix(page, "http://")
	if !isWeb || len(page) > longest {
		return "", fmt.Errorf("the forge has answered with %.80q as the address of a pull request", page)
	}
	return page, nil
}
