// Command manager runs Belay's controllers and gateway. Its settings are environment variables, and two flags.
// With the argument backup or restore, it copies the journal out or in. With adopt, it takes over
// the journal of another installation.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"belay.dev/belay/internal/addresses"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/manager/tracing"
	"belay.dev/belay/internal/version"
)

const probeAddress = ":8081"

func main() {
	settings, err := parseFlags(os.Args[1:], os.Getenv, os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "manager:", err)
		os.Exit(2)
	}
	log := logr.FromSlogHandler(settings.logHandler(os.Stderr))
	logf.SetLogger(log)
	klog.SetLogger(log)
	if len(settings.command) > 0 {
		if err := command(context.Background(), strings.Join(settings.command, " ")); err != nil {
			fmt.Fprintln(os.Stderr, "manager:", err)
			os.Exit(1)
		}
		return
	}
	log.Info("Starting the manager", "version", version.String())
	if err := run(signals.SetupSignalHandler(), settings); err != nil {
		log.Error(err, "The manager has stopped")
		_ = os.WriteFile("/dev/termination-log", []byte(err.Error()), 0o600) // kubectl describe shows this file.
		os.Exit(1)
	}
}

func run(ctx context.Context, settings flags) (err error) {
	if paused() {
		return pause(ctx)
	}
	o := manager.Options{
		Namespace:   ownNamespace(),
		Namespaces:  strings.Fields(strings.ReplaceAll(os.Getenv("BELAY_NAMESPACES"), ",", " ")),
		RunnerImage: cmp.Or(os.Getenv("BELAY_RUNNER_IMAGE"), "localhost/belay-runner:dev"),
		Clock:       clock.RealClock{},

		MetricsAddress: ":8080",
		ProbeAddress:   probeAddress,
		PprofAddress:   settings.pprofAddress,
	}
	o.GatewayURL = fmt.Sprintf("https://belay-gateway.%s.svc", o.Namespace)
	o.MemoryLimit, err = memory.LimitFromEnv(os.Getenv)
	if err != nil {
		return err
	}
	memory.LimitRuntime(o.MemoryLimit)
	o.Retention, err = retentionFromEnv(os.Getenv)
	if err != nil {
		return err
	}
	o.Archive, err = archive.FromEnv(os.Getenv)
	if err != nil {
		return err
	}
	o.NotifyAllowed, err = addresses.ParsePolicy(os.Getenv("BELAY_NOTIFY_ALLOW_CIDRS"))
	if err != nil {
		return fmt.Errorf("BELAY_NOTIFY_ALLOW_CIDRS: %w", err)
	}
	o.Store, err = store.LimitsFromEnv(os.Getenv)
	if err != nil {
		return err
	}
	o.Traces, err = tracing.FromEnv(os.Getenv)
	if err != nil {
		return err
	}
	o.Config, err = config.GetConfig()
	if err != nil {
		return err
	}
	o.Installation, err = manager.Identify(ctx, o.Config, o.Namespace)
	if err != nil {
		return err
	}
	o.Journal, err = takeJournal(ctx, o.Installation)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.Journal.Close()) }()
	o.Gateway, err = new(net.ListenConfig).Listen(ctx, "tcp", ":8443")
	if err != nil {
		return err
	}
	o.Hooks, err = new(net.ListenConfig).Listen(ctx, "tcp", ":8082")
	if err != nil {
		return err
	}
	return manager.Run(ctx, o)
}
