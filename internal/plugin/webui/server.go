// Package webui serves the plugin's web page. The page acts with the user's Kubernetes rights, so the
// server answers only its own page, and only to a caller who has the secret from its URL.
package webui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"time"

	"belay.dev/belay/internal/plugin/kubeclient"
)

//go:embed assets/index.html assets/icon.svg assets/*.css assets/*.js
//go:embed assets/vendor/dagre.js assets/vendor/dagre.LICENSE
var assets embed.FS

// policy lets the page load only its own files, and has the browser refuse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

var securityHeaders = map[string]string{
	"Content-Security-Policy":      policy,
	"X-Content-Type-Options":       "nosniff",
	"Cache-Control":                "no-store",
	"Referrer-Policy":              "same-origin",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
}

// Server serves one namespace on one loopback listener.
type Server struct {
	cluster  *kubeclient.Client
	listener net.Listener
	secret   string
}

// New returns a Server with a fresh secret.
func New(c *kubeclient.Client, listener net.Listener) *Server {
	return &Server{cluster: c, listener: listener, secret: rand.Text()}
}

// URL has the secret in its fragment, which a browser sends nowhere. The page sends it as a header:
// a cookie would also go to every other port of this computer.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() + "/#token=" + s.secret }

// Serve serves until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	files, err := fs.Sub(assets, "assets")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(files))
	mux.Handle("/api/", s.authorize(s.api()))
	server := &http.Server{Handler: s.guard(mux), ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(net.Listener) context.Context { return ctx }}
	stop := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stop()
	err = server.Serve(s.listener)
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// guard refuses another site's requests, also under a name of its own that resolves to this computer.
func (s *Server) guard(next http.Handler) http.Handler {
	own := s.listener.Addr().String()
	_, port, _ := net.SplitHostPort(own)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range securityHeaders {
			w.Header().Set(name, value)
		}
		origin := r.Header.Get("Origin")
		ownHost := r.Host == own || r.Host == "localhost:"+port
		ownOrigin := origin == "" || origin == "http://"+r.Host
		if !ownHost || !ownOrigin {
			http.Error(w, "this server answers only its own page, at http://"+own, http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) authorize(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.secret)) != 1 {
			http.Error(w, `Open the whole address that "kubectl belay ui" printed.`, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
