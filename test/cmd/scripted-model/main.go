// Command scripted-model serves a YAML script as a model provider, for the demo and the samples.
// scripted.Load describes the script.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"belay.dev/belay/test/scripted"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "address to listen on")
	path := flag.String("script", "script.yaml", "file that holds the script")
	flag.Parse()
	if err := run(*address, *path); err != nil {
		fmt.Fprintln(os.Stderr, "scripted-model:", err)
		os.Exit(1)
	}
}

func run(address, path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	script, options, err := scripted.Load(data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	options.ForgetContent = true
	options.OnCall = func(c scripted.Call) {
		slog.Info("call", "run", c.RunID, "turn", c.Turn(), "status", c.Status, "repeat", c.Repeat, "refused", c.Refused)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	server := scripted.Listen(listener, script, options)
	defer server.Close()
	slog.Info("listening", "url", server.URL)
	<-ctx.Done()
	slog.Info("stopped", "calls", server.Count(), "repeats", server.Repeats())
	return nil
}
