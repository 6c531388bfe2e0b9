// Command local-runner is the runner outside a Pod, on folders of the caller's choice. A benchmark uses it to measure
// the runner as a process of its own.
//
//	local-runner TOKEN_FILE WORKSPACE STATE [CHECKPOINT]
//
// It serves tasks or, given a checkpoint, restores that and prints its own status from /proc.
package main

import (
	"context"
	"log"
	"os"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/runner"
	"belay.dev/belay/internal/protocol"
)

func main() {
	runner.TuneCollector()
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	tokenFile, workspace, state := args[0], args[1], args[2]
	client, err := protocol.NewClient(os.Getenv(protocol.EnvGatewayURL), []byte(os.Getenv(protocol.EnvGatewayCA)), tokenFile)
	if err != nil {
		return err
	}
	if len(args) > 3 {
		err := checkpoint.NewWorkspace(workspace, state).Restore(ctx, client.Store(), args[3])
		status, _ := os.ReadFile("/proc/self/status")
		_, _ = os.Stdout.Write(status)
		return err
	}
	return runner.Serve(ctx, runner.Config{Client: client, Workspace: workspace, Checkpoints: state, Env: os.Environ()})
}
