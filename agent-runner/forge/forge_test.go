package forge_test

import (
	"context"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/forge"
	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/forges"
	"belay.dev/belay/test/gitserver"
)

func TestForge(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Forge")
}

func isLasting(err error) bool {
	_, lasting := errors.AsType[workspace.LastingError](err)
	return lasting
}

var _ = DescribeTable("The API of a repository is found", func(kind, address, apiURL, root, path string) {
	foundRoot, foundPath, err := forge.Project{Forge: kind, URL: address, APIURL: apiURL}.Locate()
	Expect(err).NotTo(HaveOccurred())
	Expect([]string{foundRoot, foundPath}).To(Equal([]string{root, path}))
},
	Entry(nil, "GitHub", "https://github.com/team/project.git", "", "https://api.github.com", "team/project"),
	Entry(nil, "GitHub", "git@github.com:team/project.git", "", "https://api.github.com", "team/project"),
	Entry(nil, "GitHub", "ssh://git@ssh.github.com:443/team/project", "", "https://api.github.com", "team/project"),
	Entry(nil, "GitHub", "https://acme.ghe.com/team/project/", "", "https://api.acme.ghe.com", "team/project"),
	Entry(nil, "GitHub", "https://git.example.com:8443/a/b", "", "https://git.example.com:8443/api/v3", "a/b"),
	Entry(nil, "GitLab", "ssh://git@git.example.com:2222/a/b/c.git", "", "https://git.example.com/api/v4", "a/b/c"),
	Entry(nil, "GitLab", "https://example.com/lab/a/b.git", "https://example.com/lab/api/v4/",
		"https://example.com/lab/api/v4", "a/b"),
	Entry(nil, "GitLab", "git@example.com:lab/b.git", "https://example.com/lab/api/v4",
		"https://example.com/lab/api/v4", "lab/b"),
)

var _ = DescribeTableSubtree("A pull request", func(kind, version string) {
	var server *forges.Forge
	var project forge.Project
	var request forge.PullRequest
	BeforeEach(func() {
		server = forges.Start(kind, "127.0.0.1", `git commit -qm Start --allow-empty; git branch 'belay/a&b#c'`)
		project = forge.Project{Forge: kind, URL: server.URL + ".git", Token: gitserver.Password}
		request = forge.PullRequest{
			Branch: "belay/a&b#c", Base: "main", Title: `Fix "it" 🧗`, Text: "Why\nand how", Draft: true,
		}
	})
	// behind puts a server of the spec's own in front of the API.
	behind := func(front http.HandlerFunc) {
		proxy := httptest.NewServer(front)
		DeferCleanup(proxy.Close)
		project.APIURL = proxy.URL + "/api/" + version
	}

	It("is opened once, and is neither a closed one nor a fork's", func(ctx context.Context) {
		server.Add(forges.PullRequest{Branch: request.Branch, Base: "main", Closed: true})
		server.Add(forges.PullRequest{Branch: request.Branch, Base: "main", FromFork: true})
		page := server.URL + "/pull/3"
		Expect(project.Open(ctx, request)).To(Equal(page))
		Expect(project.Open(ctx, request)).To(Equal(page))
		Expect(server.PullRequests()[2:]).To(HaveExactElements(forges.PullRequest{Branch: request.Branch, Base: "main",
			Title: request.Title, Text: request.Text, Draft: true, Number: 3, Page: page}))
	})

	It("is found if another runner has opened it just before", func(ctx context.Context) {
		behind(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				server.Add(forges.PullRequest{Branch: request.Branch, Base: "main"})
			}
			server.Server.API.ServeHTTP(w, r)
		})
		Expect(project.Open(ctx, request)).To(Equal(server.URL + "/pull/1"))
		Expect(server.PullRequests()).To(HaveLen(1))
	})

	It("is opened over TLS with the CA that git is given", func(ctx context.Context) {
		secure := httptest.NewTLSServer(server.Server.API)
		DeferCleanup(secure.Close)
		project.APIURL = secure.URL + "/api/" + version
		Expect(project.Open(ctx, request)).Error().To(MatchError(ContainSubstring("certificate")))
		project.CAFile = filepath.Join(GinkgoT().TempDir(), "ca.pem")
		certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
		Expect(os.WriteFile(project.CAFile, certificate, 0o600)).To(Succeed())
		Expect(project.Open(ctx, request)).To(HaveSuffix("/pull/1"))
	})

	DescribeTable("fails for good", func(ctx context.Context, arrange func(), cause string) {
		arrange()
		Expect(project.Open(ctx, request)).Error().To(And(Satisfy(isLasting), MatchError(ContainSubstring(cause))))
	},
		Entry("without a token", func() { project.Token = "" }, "neither the key token nor password"),
		Entry("with a wrong token", func() { project.Token = "wrong" }, "401"),
		Entry("with a base that does not exist", func() { request.Base = "typo" }, "invalid"),
		Entry("with no base", func() { request.Base = "" }, "set pullRequest.base"),
		Entry("if the project is not found", func() { behind(http.NotFound) }, "404"),
	)

	DescribeTable("may be tried again", func(ctx context.Context, status int, body string) {
		behind(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				server.Server.API.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(status)
			_, _ = w.Write([]byte(body))
		})
		Expect(project.Open(ctx, request)).Error().To(And(HaveOccurred(), Not(Satisfy(isLasting))))
	},
		Entry("after a fault of the server", http.StatusBadGateway, ""),
		Entry("after a rate limit", http.StatusTooManyRequests, `{"message": "Slow down"}`),
		Entry("after an answer that is no pull request", http.StatusOK, `{}`),
	)

	It("follows no redirect to another server with its token", func(ctx context.Context) {
		var reached atomic.Bool
		other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
		DeferCleanup(other.Close)
		behind(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect).ServeHTTP)
		Expect(project.Open(ctx, request)).Error().To(And(Satisfy(isLasting), MatchError(ContainSubstring("redirects to"))))
		Expect(reached.Load()).To(BeFalse())
	})
}, Entry("on GitHub", protocol.GitHub, "v3"), Entry("on GitLab", protocol.GitLab, "v4"))
