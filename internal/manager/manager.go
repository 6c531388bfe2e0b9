// Package manager puts the journal, the gateway and the controllers together into one process.
package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/addresses"
	"belay.dev/belay/internal/controller"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/gateway"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/manager/notify"
	"belay.dev/belay/internal/manager/secrets"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/manager/templates"
	"belay.dev/belay/internal/manager/tracing"
	"belay.dev/belay/internal/manager/webhooks"
	"belay.dev/belay/internal/pods"
)

// Options are a manager's settings.
type Options struct {
	Config  *rest.Config
	Journal *journal.Journal
	// Installation is the one that the Journal was opened for.
	Installation *Installation
	// Archive and Traces are nil for none.
	Archive *archive.Bucket
	Traces  otlptrace.Client
	Store   store.Limits
	// Namespace is the manager's own, and Namespaces are those that it serves. None means all.
	Namespace   string
	Namespaces  []string
	RunnerImage string
	// Retention is that of the workspaces that set none. It may be empty.
	Retention v1alpha1.Duration
	// Gateway is where the gateway listens, and GatewayURL where Pods reach that.
	Gateway    net.Listener
	GatewayURL string
	// Hooks is where webhooks are served. It is nil for nowhere.
	Hooks net.Listener
	// MetricsAddress and ProbeAddress are "0" for none.
	MetricsAddress, ProbeAddress string
	Clock                        clock.PassiveClock
	// MemoryLimit is the container's, in bytes. Zero stands for memory.DefaultLimit.
	MemoryLimit int64
	// PprofAddress is where Go's profiles are served. It is empty for none.
	PprofAddress string
	// NotifyAllowed are the private addresses that notify may post to.
	NotifyAllowed addresses.Policy
}

// Run serves until ctx ends or leadership is lost, and then drains the model calls in flight.
func Run(ctx context.Context, o Options) error {
	err := run(ctx, o)
	select {
	case <-ctx.Done(): // being stopped while it starts is no failure
		logf.FromContext(ctx).Info("Stopped", "interrupted", err)
		return nil
	default:
		return err
	}
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, corev1.AddToScheme, batchv1.AddToScheme,
		authenticationv1.AddToScheme, coordinationv1.AddToScheme)
	return scheme, kinds.AddToScheme(scheme)
}

func run(ctx context.Context, o Options) error {
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	term, err := newTerm(o.Config, o.Namespace)
	if err != nil {
		return err
	}
	mgr, err := ctrl.New(o.Config, ctrl.Options{
		Scheme: scheme, Cache: controller.CacheOptions(o.Namespaces),
		Metrics: metricsserver.Options{BindAddress: o.MetricsAddress}, HealthProbeBindAddress: o.ProbeAddress,
		PprofBindAddress: o.PprofAddress,
		Controller:       config.Controller{SkipNameValidation: new(true)},
		// SQLite's file lock already admits one manager, which then need not stop when the API server does.
		LeaderElection: o.Journal.Shared(), LeaderElectionID: leaseName, LeaderElectionResourceLockInterface: term,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 new(leaseDuration), RenewDeadline: new(renewDeadline), RetryPeriod: new(time.Second),
	})
	if err != nil {
		return err
	}
	address, err := url.Parse(o.GatewayURL)
	if err != nil {
		return fmt.Errorf("the gateway's URL: %w", err)
	}
	direct, err := client.New(o.Config,
		client.Options{Scheme: scheme, HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	// Pods check certificates against the real time, whatever clock the work goes by.
	caSecret := client.ObjectKey{Namespace: o.Namespace, Name: "belay-gateway-ca"}
	authority, err := gateway.LoadAuthority(ctx, direct, caSecret, address.Hostname(), clock.RealClock{})
	if err != nil {
		return err
	}

	if o.Traces != nil {
		if err := mgr.Add(&tracing.Tracer{Journal: o.Journal, Models: mgr.GetClient(), Collector: o.Traces}); err != nil {
			return err
		}
	}
	if o.Journal.Shared() {
		if err := mgr.Add(ownerWatch{o.Journal, o.Installation}); err != nil {
			return err
		}
	}
	archived := archive.New(o.Journal, o.Archive, o.Clock)
	files := store.New(o.Journal, o.Archive, o.Store, o.Clock)
	resolver := agentmodel.NewResolver(mgr.GetClient(), direct)
	memoryLimit := cmp.Or(o.MemoryLimit, memory.DefaultLimit)
	quota := memory.NewQuota(memoryLimit)
	server := &server{gateway: gateway.New(mgr.GetClient(), o.Journal, archived, files, resolver, quota, o.Clock),
		listener: o.Gateway, authority: authority, cache: mgr.GetCache(), drained: make(chan struct{})}
	leading := func() bool { return !o.Journal.Shared() || term.runs() }
	secretValues := secrets.NewReader(direct)
	poster := notify.NewPoster(secretValues, o.NotifyAllowed, http.ProxyFromEnvironment)
	if o.Hooks != nil {
		handler := webhooks.NewHandler(mgr.GetClient(), secretValues, o.Journal, memoryLimit/8, o.Clock)
		if err := mgr.Add(&webhooks.Server{Handler: handler, Listener: o.Hooks, Cache: mgr.GetCache()}); err != nil {
			return err
		}
	}
	if err := errors.Join(
		controller.Setup(ctx, mgr, controller.Deps{
			Client: mgr.GetClient(), Live: direct, Journal: o.Journal, Archive: archived,
			Models: resolver, Clock: o.Clock, Namespaces: o.Namespaces, Retention: o.Retention, Verify: files.Verify,
			Leading: leading,
			Pods:    pods.Config{RunnerImage: o.RunnerImage, GatewayURL: o.GatewayURL, GatewayCA: string(authority.PEM)},
		}),
		templates.Setup(ctx, mgr, templates.Deps{
			Client: mgr.GetClient(), Live: direct, Journal: o.Journal, Clock: o.Clock, Namespaces: o.Namespaces,
			Leading: leading, NewEvent: controller.NewEvent, SignOfCopy: controller.SignOfCopy,
		}),
		mgr.Add(server),
		mgr.Add(archived),
		mgr.Add(&notify.Sender{Journal: o.Journal, Poster: poster, Clock: o.Clock, Leading: leading}),
		mgr.Add(files),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("gateway", server.ready),
	); err != nil {
		return err
	}
	err = mgr.Start(ctx)
	if server.serving.Load() {
		<-server.drained
	}
	return err
}
