// Package program is how each of Belay's programs in a Pod starts and ends.
package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/job"
	"belay.dev/belay/agent-runner/leases"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/protocol"
)

// terminationLog is what the kubelet reads into the Pod's status.
const terminationLog = "/dev/termination-log"

// Main runs a program until it returns or the Pod is stopped, and exits if it has failed.
func Main(run func(ctx context.Context, secrets *redact.Secrets, args []string) error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	secrets := podSecrets()
	slog.SetDefault(slog.New(slog.NewTextHandler(secrets.Writer(os.Stderr), nil)))
	var report io.Writer = os.Stderr
	if last, err := os.OpenFile(terminationLog, os.O_WRONLY, 0); err == nil {
		_ = debug.SetCrashOutput(last, debug.CrashOptions{})
		report = io.MultiWriter(os.Stderr, last)
	}
	err := run(ctx, secrets, os.Args[1:])
	stop()
	if code, ok := errors.AsType[job.ExitError](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		_, _ = fmt.Fprintln(report, secrets.Values().String(err.Error()))
		os.Exit(exitCode(err))
	}
}

// exitCode tells the manager whether the program was stopped, and whether another Pod could do better.
func exitCode(err error) int {
	if errors.Is(err, leases.ErrInterrupted) {
		return protocol.ExitInterrupted
	}
	_, lasting := errors.AsType[workspace.LastingError](err)
	if lasting || errors.Is(err, checkpoint.ErrUnusable) {
		return protocol.ExitForGood
	}
	return 1
}

func podSecrets() *redact.Secrets {
	list := func(name string) []string {
		return strings.FieldsFunc(os.Getenv(name), func(r rune) bool { return r == '\n' })
	}
	var values []string
	for _, name := range list(protocol.EnvSecretVars) {
		values = append(values, os.Getenv(name))
	}
	dirs := append(list(protocol.EnvSecretDirs), filepath.Dir(protocol.TokenPath), protocol.GitSecretDir)
	return redact.New(values, dirs)
}
