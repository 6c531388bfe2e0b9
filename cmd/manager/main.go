// Command manager runs Belay's controllers and gateway. Its settings are environment variables.
// With the argument backup or restore, it copies the journal out or in. With adopt, it takes over
// the journal of another installation.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/tracing"
)

const probeAddress = ":8081"

func main() {
	log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil))
	logf.SetLogger(log)
	klog.SetLogger(log)
	if len(os.Args) > 1 {
		if err := command(context.Background(), strings.Join(os.Args[1:], " ")); err != nil {
			fmt.Fprintln(os.Stderr, "manager:", err)
			os.Exit(1)
		}
		return
	}
	if err := run(signals.SetupSignalHandler()); err != nil {
		log.Error(err, "The manager has stopped")
		_ = os.WriteFile("/dev/termination-log", []byte(err.Error()), 0o600) // for kubectl describe
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	if paused() {
		return pause(ctx)
	}
	o := manager.Options{
		Namespace:   ownNamespace(),
		Namespaces:  strings.Fields(strings.ReplaceAll(os.Getenv("BELAY_NAMESPACES"), ",", " ")),
		RunnerImage: cmp.Or(os.Getenv("BELAY_RUNNER_IMAGE"), "localhost/belay-runner:dev"),
		Clock:       clock.RealClock{}, MetricsAddress: ":8080", ProbeAddress: probeAddress,
	}
	o.GatewayURL = fmt.Sprintf("https://belay-gateway.%s.svc", o.Namespace)
	o.MemoryLimit, err = memory.LimitFromEnv(os.Getenv)
	if err != nil {
		return err
	}
	memory.LimitRuntime(o.MemoryLimit)
	if o.Archive, err = archive.FromEnv(os.Getenv); err != nil {
		return err
	}
	if o.Traces, err = tracing.FromEnv(os.Getenv); err != nil {
		return err
	}
	if o.Config, err = config.GetConfig(); err != nil {
		return err
	}
	if o.Installation, err = manager.Identify(ctx, o.Config, o.Namespace); err != nil {
		return err
	}
	if o.Journal, err = takeJournal(ctx, o.Installation); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.Journal.Close()) }()
	if o.Gateway, err = new(net.ListenConfig).Listen(ctx, "tcp", ":8443"); err != nil {
		return err
	}
	return manager.Run(ctx, o)
}
