package manager

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/gateway"
	"belay.dev/belay/internal/manager/modelcall/modelproxy"
)

// server runs the gateway on every manager. It drains after the controllers have stopped and the
// leadership is given up, so that a long model call holds up no other manager.
type server struct {
	gateway   *gateway.Gateway
	listener  net.Listener
	authority *gateway.Authority
	cache     cache.Cache

	serving atomic.Bool
	drained chan struct{}
}

func (*server) NeedLeaderElection() bool { return false }

func (s *server) Start(ctx context.Context) error {
	if _, err := s.cache.GetInformer(ctx, &v1alpha1.AgentWorkflow{}); err != nil {
		return err
	}
	models, err := s.cache.GetInformer(ctx, &v1alpha1.AgentModel{})
	if err != nil {
		return err
	}
	if _, err := models.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(model any) {
		name, err := toolscache.DeletionHandlingObjectToName(model)
		if err == nil {
			modelproxy.Forget(name.Namespace, name.Name)
		}
	}}); err != nil {
		return err
	}
	failed := make(chan error, 1)
	s.serving.Store(true)
	go func() {
		defer close(s.drained)
		failed <- s.gateway.Serve(ctx, s.listener, s.authority)
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (s *server) ready(*http.Request) error {
	if !s.serving.Load() {
		return errors.New("the caches are not filled yet")
	}
	return nil
}
