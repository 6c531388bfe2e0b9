// Package gateway is the manager's HTTP API: for runners and job Pods, which hold no provider key
// and no Kubernetes rights, and for users who read the journal.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/live"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/manager/modelcall/modelproxy"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/protocol"
)

var log = logf.Log.WithName("gateway")

// drainLimit is how long unfinished model calls may hold up a shutdown.
const drainLimit = 10 * time.Minute

// Gateway serves the API. Every manager runs one.
type Gateway struct {
	// client reads from the manager's cache.
	client  client.Client
	journal *journal.Journal
	archive *archive.Archive
	files   *store.Store
	models  *agentmodel.Resolver
	proxy   *modelproxy.Proxy
	live    *live.Hub
	auth    *authenticator
	memory  *memory.Quota
	clock   clock.PassiveClock
	// accepting ends when a shutdown begins, and with it every request that only waits.
	accepting     context.Context
	stopAccepting context.CancelFunc
}

// New returns a Gateway that keeps within a quota of memory.
func New(
	c client.Client, j *journal.Journal, a *archive.Archive, files *store.Store, models *agentmodel.Resolver,
	q *memory.Quota, workClock clock.PassiveClock,
) *Gateway {
	g := &Gateway{
		client:  c,
		journal: j,
		archive: a,
		files:   files,
		models:  models,
		proxy:   modelproxy.New(j, q, workClock),
		clock:   workClock,
		live:    live.NewHub(j, clock.RealClock{}),
		auth:    newAuthenticator(c),
		memory:  q,
	}
	g.accepting, g.stopAccepting = context.WithCancel(context.Background())
	return g
}

func (g *Gateway) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/sync", handler(g.sync))
	mux.Handle("POST /v1/leases/{lease}/load", forLeaseWithRoom(g, g.load))
	mux.Handle("POST /v1/leases/{lease}/entries", forLease(g, g.appendEntries))
	mux.Handle("POST /v1/leases/{lease}/requests", forLeaseWithRoom(g, g.ask))
	mux.Handle("POST /v1/leases/{lease}/alone", forLease(g, g.alone))
	mux.Handle("POST /v1/leases/{lease}/jobs/start", forLease(g, g.startJob))
	mux.Handle("POST /v1/leases/{lease}/jobs/query", forLease(g, g.queryJobs))
	mux.Handle("POST /v1/job/claim", forPod(g, g.beginJob))
	mux.Handle("POST /v1/job/report", forPod(g, g.reportJob))
	g.routePacks(mux, "/v1/leases/{lease}/store", g.accessByLease)
	g.routePacks(mux, "/v1/leases/{lease}/attachments", g.accessForAttachments)
	g.routePacks(mux, "/v1/pod/store", g.accessByPod)
	mux.Handle("/v1/leases/{lease}/models/{model}/{path...}", handler(g.callModel))
	mux.Handle("GET "+protocol.HistoryPath+"{scope}", handler(g.history))
	mux.Handle("GET "+protocol.UsagePath, handler(g.usage))
	g.routeFiles(mux)
	g.routeLive(mux)
	mux.HandleFunc("GET "+protocol.VersionPath, serveVersion)
	mux.Handle("/", handler(func(_ http.ResponseWriter, r *http.Request) error {
		return refuse(http.StatusNotFound, "the gateway has no %s %q", r.Method, r.URL.Path)
	}))
	return mux
}

// Serve serves TLS until ctx ends or the listener fails, and then returns once the model calls that were sent are
// recorded. Nothing of the gateway runs before it is called, or after it has returned.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener, authority *Authority) error {
	server := &http.Server{
		Handler:           g.routes(),
		TLSConfig:         &tls.Config{GetCertificate: authority.certificate, MinVersion: tls.VersionTLS13},
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: 1000,
			SendPingTimeout:      30 * time.Second,
			// By default each Pod's connection could hold 2 MiB that no handler has read yet.
			MaxReadFrameSize:              64 << 10,
			MaxReceiveBufferPerConnection: 256 << 10,
		},
	}
	g.proxy.Start()
	stopLive := g.live.Start()
	defer stopLive()
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return errors.Join(err, g.drain(ctx, server))
}

func (g *Gateway) drain(ctx context.Context, server *http.Server) error {
	g.stopAccepting()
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
	grace := time.AfterFunc(time.Second/4, leave)
	defer grace.Stop()
	<-left
	return server.Close()
}
