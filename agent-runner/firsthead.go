package main

import (
	"context"
	"os"

	"belay.dev/belay/agent-runner/firsthead"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/internal/protocol"
)

// storeFirstHead leaves the id of the files as the Pod's termination message, where the manager reads it.
func storeFirstHead(ctx context.Context, secrets *redact.Secrets, args []string) error {
	client, err := protocol.InPod()
	if err != nil {
		return err
	}
	clone := workspace.Clone{
		Dir: protocol.WorkspaceDir, SecretDir: protocol.GitSecretDir, Env: os.Environ(), Secrets: secrets,
	}
	config := firsthead.Config{Store: client.Store(), Clone: clone, Checkpoints: protocol.CheckpointDir}
	id, err := firsthead.Run(ctx, config, args)
	if err != nil {
		return err
	}
	return os.WriteFile("/dev/termination-log", []byte(id), 0o644)
}
