// The belay-push program does the push tasks that the gateway assigns to its Pod. It is apart from agent-runner, so
// that the Pod with the Git Secret can run no agent, and agents' Pods carry no client of a forge.
package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"belay.dev/belay/agent-runner/leases"
	"belay.dev/belay/agent-runner/program"
	"belay.dev/belay/agent-runner/push"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/protocol"
)

func main() { program.Main(run) }

func run(ctx context.Context, secrets *redact.Secrets, args []string) error {
	if !slices.Equal(args, []string{"serve"}) {
		return errors.New("usage: belay-push serve")
	}
	client, err := protocol.InPod()
	if err != nil {
		return err
	}
	pusher := push.Pusher{SecretDir: protocol.GitSecretDir, Env: os.Environ(), Secrets: secrets}
	return leases.UnlessIdle(ctx, pusher.Serve(ctx, client))
}
