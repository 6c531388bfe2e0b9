// Package gitserver serves repositories and their LFS files to tests: over HTTP behind a password, and over SSH
// behind a key.
package gitserver

import (
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// The credential that may fetch and push.
const (
	User     = "robot"
	Password = "git-pass-7c1d09e2"
)

var cleanEnv = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}

// Server has a first repository, named "repo", and those that are added.
type Server struct {
	*Repository
	// Mux takes further routes, such as a redirect. They are behind the password too.
	Mux *http.ServeMux
	// API takes the routes under /api/, which check a login of their own.
	API *http.ServeMux
	// Public lets anyone in over HTTP.
	Public atomic.Bool
	// Logins counts the requests that came with a password, and the SSH keys that were offered.
	Logins atomic.Int32
	// Requests counts all that have come over HTTP.
	Requests atomic.Int32

	host, website string
	repositories  sync.Map
}

// Repository is served at URL, and has its files in Dir.
type Repository struct {
	URL, Dir string
	name     string
}

// Start serves, until the spec ends, a repository on the branch main that a script has filled.
func Start(host, script string) *Server {
	GinkgoHelper()
	listener, err := net.Listen("tcp", host+":0")
	Expect(err).NotTo(HaveOccurred())
	s := &Server{Mux: http.NewServeMux(), API: http.NewServeMux(), host: host}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(s.serve)}}
	server.Start()
	DeferCleanup(server.Close)
	s.website = server.URL
	s.Repository = s.Add("repo", script)
	return s
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	if strings.HasPrefix(r.URL.Path, "/api/") {
		s.API.ServeHTTP(w, r)
		return
	}
	user, password, given := r.BasicAuth()
	if given {
		s.Logins.Add(1)
	}
	if !s.Public.Load() && (user != User || password != Password) {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	s.Mux.ServeHTTP(w, r)
}

// Add serves another repository.
func (s *Server) Add(name, script string) *Repository {
	GinkgoHelper()
	r := &Repository{URL: s.website + "/" + name, Dir: GinkgoT().TempDir(), name: name}
	r.Run("git init -qb main; git config user.name Test; git config user.email test@belay.invalid\n" + script)
	git, err := exec.LookPath("git")
	Expect(err).NotTo(HaveOccurred())
	s.Mux.Handle("/"+name+"/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/" + name, Dir: r.Dir,
		Env: []string{"GIT_PROJECT_ROOT=" + r.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=" + User}})
	r.routeLFS(s.Mux)
	s.repositories.Store(name, r)
	return r
}

// Run runs a script in the repository, and returns what it printed.
func (r *Repository) Run(script string) string {
	GinkgoHelper()
	cmd := exec.Command("bash", "-ec", lfsFunction+script)
	cmd.Dir, cmd.Env = r.Dir, cleanEnv
	out, err := cmd.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(out))
	return strings.TrimSpace(string(out))
}

// Link commits the present commit of another repository as a submodule, which names it by url.
func (r *Repository) Link(path, url string, other *Repository) {
	GinkgoHelper()
	r.Run("path=" + path + " url=" + url + " commit=" + other.Run("git rev-parse HEAD") + `
		git config --file .gitmodules submodule.$path.path $path
		git config --file .gitmodules submodule.$path.url $url
		git update-index --add --cacheinfo 160000,$commit,$path
		git add .gitmodules
		git commit -qm "Add $path"`)
}
