// Package webhooks takes the deliveries of templates' webhooks, on every manager.
//
// A delivery that is accepted becomes a trigger in the journal before it is answered. That row is its receipt, by
// which a repeat is known, and the leader starts one run for it.
//
// The listener may be open to the internet. Until a delivery has proved its sender, it gets only a share of a
// memory quota that is apart from the gateway's, and it uses up nothing of the webhook's rate.
package webhooks

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"belay.dev/belay/api/v1alpha1"
)

const (
	maxConnections = 4096
	// drainLimit is how long a manager that stops goes on with the deliveries that it has.
	drainLimit = 10 * time.Second
)

// Server serves a Handler until its manager stops. It implements manager.Runnable.
type Server struct {
	Handler  *Handler
	Listener net.Listener
	Cache    cache.Informers
}

// NeedLeaderElection is false, so that a change of leader loses no delivery.
func (*Server) NeedLeaderElection() bool { return false }

// Start waits for the cache, since a delivery that is told of no such webhook would not be sent again.
func (s *Server) Start(ctx context.Context) error {
	templates, err := s.Cache.GetInformer(ctx, &v1alpha1.AgentWorkflowTemplate{})
	if err != nil {
		return err
	}
	_, err = templates.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(template any) {
		if name, err := toolscache.DeletionHandlingObjectToName(template); err == nil {
			s.Handler.forget(name.AsNamespacedName())
		}
	}})
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           s.Handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      time.Minute,
		// A proxy must be the one to close an idle connection, or it could send a delivery into one that is closing.
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 32 << 10,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(s.Listener, maxConnections)) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainLimit)
	defer cancel()
	_ = server.Shutdown(draining)
	return server.Close()
}
