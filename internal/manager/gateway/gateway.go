// Package gateway is the manager's HTTP API: for runners and job Pods, which hold no provider key
// and no Kubernetes rights, and for users who read the journal.
package gateway

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/manager/modelcall/modelproxy"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

var log = logf.Log.WithName("gateway")

// drainLimit is how long model calls in flight may hold up a shutdown.
const drainLimit = 10 * time.Minute

// Gateway serves the API. Every manager runs one.
type Gateway struct {
	// client reads from the manager's cache.
	client  client.Client
	journal *journal.Journal
	archive *archive.Archive
	models  *agentmodel.Resolver
	proxy   *modelproxy.Proxy
	auth    *authenticator
	// open ends when a shutdown begins, and with it every request that only waits.
	open  context.Context
	close context.CancelFunc
}

// New returns a Gateway.
func New(c client.Client, j *journal.Journal, a *archive.Archive, resolver *agentmodel.Resolver) *Gateway {
	g := &Gateway{client: c, journal: j, archive: a, models: resolver, proxy: modelproxy.New(j), auth: newAuthenticator(c)}
	g.open, g.close = context.WithCancel(context.Background())
	return g
}

func (g *Gateway) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/sync", forPod(g, g.sync))
	mux.Handle("POST /v1/leases/{lease}/load", forLease(g, g.load))
	mux.Handle("POST /v1/leases/{lease}/entries", forLease(g, g.appendEntries))
	mux.Handle("POST /v1/leases/{lease}/requests", forLease(g, g.ask))
	mux.Handle("POST /v1/leases/{lease}/alone", forLease(g, g.alone))
	mux.Handle("POST /v1/leases/{lease}/jobs/start", forLease(g, g.startJob))
	mux.Handle("POST /v1/leases/{lease}/jobs/query", forLease(g, g.queryJobs))
	mux.Handle("POST /v1/job/claim", forPod(g, g.claimJob))
	mux.Handle("POST /v1/job/report", forPod(g, g.reportJob))
	mux.Handle("/v1/leases/{lease}/models/{model}/{path...}", handler(g.callModel))
	mux.Handle("GET "+protocol.HistoryPath+"{scope}", handler(g.history))
	mux.Handle("/", handler(func(_ http.ResponseWriter, r *http.Request) error {
		return refuse(http.StatusNotFound, "the gateway has no %s %q", r.Method, r.URL.Path)
	}))
	return mux
}

// Serve serves TLS until ctx ends, and then returns once the model calls in flight are recorded.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener, authority *Authority) error {
	server := &http.Server{
		Handler:           g.routes(),
		TLSConfig:         &tls.Config{GetCertificate: authority.certificate, MinVersion: tls.VersionTLS13},
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1000, SendPingTimeout: 30 * time.Second},
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	g.close()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainLimit)
	defer cancel()
	// Connections are given up first, so that runners turn to another manager while this one drains.
	leaving, leave := context.WithCancel(draining)
	left := make(chan struct{})
	go func() {
		defer close(left)
		_ = server.Shutdown(leaving)
	}()
	g.proxy.Drain(draining)
	// What a caller has not read by now it can get again from the journal.
	defer time.AfterFunc(time.Second/4, leave).Stop()
	<-left
	return server.Close()
}

// handler answers an error with the status that tells the client whether to try again.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		if modelproxy.WriteOwnError(w, err) == http.StatusServiceUnavailable && !errors.Is(err, context.Canceled) {
			log.Error(err, "Serving a request", "pattern", r.Pattern)
		}
	}
}

func refuse(status int, format string, args ...any) error {
	return &protocol.RefusedError{Status: status, Message: fmt.Sprintf(format, args...)}
}

// forPod serves a JSON request of one of Belay's Pods.
func forPod[In, Out any](g *Gateway, serve func(context.Context, pod, In) (Out, error)) handler {
	return endpoint(g, g.auth.pod, serve)
}

// forLease serves a JSON request under a lease that the calling Pod holds.
func forLease[In, Out any](g *Gateway, serve func(context.Context, journal.Lease, In) (Out, error)) handler {
	return endpoint(g, g.lease, serve)
}

func endpoint[Caller, In, Out any](g *Gateway, identify func(*http.Request) (Caller, error),
	serve func(context.Context, Caller, In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		caller, err := identify(r)
		if err != nil {
			return err
		}
		in, err := readJSON[In](http.MaxBytesReader(w, r.Body, protocol.MaxBody))
		if err != nil {
			if r.Context().Err() != nil {
				return r.Context().Err()
			}
			return refuse(http.StatusBadRequest, "reading the request: %v", err)
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(g.open, cancel)()
		out, err := serve(ctx, caller, in)
		if err == nil {
			writeJSON(w, out)
		}
		return err
	}
}

func writeJSON[T any](w http.ResponseWriter, v T) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // a client that did not get it all asks again
}

func (g *Gateway) lease(r *http.Request) (journal.Lease, error) {
	caller, err := g.auth.pod(r)
	if err != nil {
		return journal.Lease{}, err
	}
	// The controller deletes such a Pod, but a manager that has just started may hear from it first.
	var object corev1.Pod
	err = g.client.Get(r.Context(), caller.NamespacedName, &object, client.UnsafeDisableDeepCopy)
	if err == nil && pods.Orphaned(&object) {
		return journal.Lease{}, journal.ErrLeaseLost
	}
	return g.journal.Lease(r.Context(), r.PathValue("lease"), string(caller.UID))
}
