// Package runner runs the tasks of agents.
package runner

import (
	"cmp"
	"context"
	"io"
	"path/filepath"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/isolated"
	"belay.dev/belay/agent-runner/leases"
	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/agent-runner/merge"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/protocol"
)

// Config is what a runner has from its Pod.
type Config struct {
	Client *protocol.Client
	// Workspace and Checkpoints are absolute paths of folders.
	Workspace, Checkpoints string
	// Env is the Pod's environment, as os.Environ gives it.
	Env []string
	// Secrets may be nil.
	Secrets *redact.Secrets
	// Log gets the standard error of command agents and MCP servers. It may be nil.
	Log io.Writer
	// SaveOnStop has the tasks save their files once more when Serve's context ends.
	SaveOnStop bool
}

type runner struct {
	Config
	checkpoints *checkpoint.Workspace
	live        *live.Sender
	// folder and merger serve an isolated workspace, whose Pods have one lease at a time.
	folder *isolated.Folder
	merger *merge.Merger
}

// Serve runs the Pod's tasks until ctx ends or the gateway turns the Pod away. When it returns,
// their processes are dead. While the gateway cannot be reached, the tasks go on.
func Serve(ctx context.Context, config Config) error {
	config.Log = cmp.Or(config.Log, io.Discard)
	r := &runner{
		Config:      config,
		checkpoints: checkpoint.NewWorkspace(config.Workspace, config.Checkpoints),
		live:        live.NewSender(config.Client, config.Secrets),
	}
	r.folder = &isolated.Folder{Dir: config.Workspace, Files: r.checkpoints}
	r.merger = &merge.Merger{Dir: filepath.Join(config.Workspace, "merges"), Path: process.Getenv(config.Env, "PATH")}
	polling, stopPolling := context.WithCancel(ctx)
	defer stopPolling()
	go r.live.Run(polling)
	return leases.Serve(ctx, config.Client, r.runTask)
}
