// Package gitserver serves one repository to tests: over HTTP behind a password, and over SSH behind a key.
package gitserver

import (
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// The credential that may fetch and push.
const (
	User     = "robot"
	Password = "git-pass-7c1d09e2"
)

var cleanEnv = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}

// Server has the repository in Dir.
type Server struct {
	URL, Dir string
	host     string
}

// Start serves, until the spec ends, a repository on the branch main that a script has filled.
func Start(host, script string) *Server {
	GinkgoHelper()
	s := &Server{host: host, Dir: GinkgoT().TempDir()}
	s.Run("git init -qb main; git config user.name Test; git config user.email test@belay.invalid\n" + script)
	git, err := exec.LookPath("git")
	Expect(err).NotTo(HaveOccurred())
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/repo", Dir: s.Dir,
		Env: []string{"GIT_PROJECT_ROOT=" + s.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=" + User}}
	listener, err := net.Listen("tcp", host+":0")
	Expect(err).NotTo(HaveOccurred())
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != User || password != Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})}}
	server.Start()
	DeferCleanup(server.Close)
	s.URL = server.URL + "/repo"
	return s
}

// Run runs a script in the repository, and returns what it printed.
func (s *Server) Run(script string) string {
	GinkgoHelper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = s.Dir, cleanEnv
	out, err := cmd.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(out))
	return strings.TrimSpace(string(out))
}
