// Package runner takes leases from the gateway and runs their tasks.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/command"
	"belay.dev/belay/agent-runner/loop"
	"belay.dev/belay/agent-runner/mcptools"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/tools"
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
}

type runner struct {
	Config
	checkpoints *checkpoint.Store
	// running is the work under each lease. It stays after it has ended, until the lease is gone.
	running map[string]work
}

type work struct {
	stop context.CancelCauseFunc
	done <-chan struct{}
	// dropped is set when the work has stopped without telling the gateway how it ended.
	dropped *atomic.Bool
}

// Serve runs the Pod's tasks until ctx ends or the gateway turns the Pod away. When it returns,
// their processes are dead. While the gateway cannot be reached, the tasks go on.
func Serve(ctx context.Context, config Config) error {
	config.Log = cmp.Or(config.Log, io.Discard)
	r := runner{config, checkpoint.NewStore(config.Workspace, config.Checkpoints), map[string]work{}}
	defer r.keepOnly(nil)
	var held []string
	for {
		leases, err := r.Client.Sync(ctx, held)
		if err != nil {
			return err
		}
		// A lease that the gateway denied and yet still lists, as around a restore of its journal, is
		// asked for again. Otherwise the heartbeat would keep alive a task that nobody works on.
		held = slices.DeleteFunc(leases.Held, func(lease string) bool {
			w, known := r.running[lease]
			return known && w.dropped.Load()
		})
		r.keepOnly(held)
		for _, assignment := range leases.New {
			if _, known := r.running[assignment.Lease]; !known {
				r.start(ctx, assignment)
			}
		}
	}
}

// keepOnly stops the work under all other leases, and waits for it.
func (r runner) keepOnly(held []string) {
	var lost []work
	for lease, w := range r.running {
		if !slices.Contains(held, lease) {
			w.stop(protocol.ErrLeaseLost)
			lost = append(lost, w)
			delete(r.running, lease)
		}
	}
	for _, w := range lost {
		<-w.done
	}
}

func (r runner) start(ctx context.Context, a protocol.Assignment) {
	ctx, stop := context.WithCancelCause(ctx)
	done, dropped := make(chan struct{}), new(atomic.Bool)
	r.running[a.Lease] = work{stop, done, dropped}
	go func() {
		defer close(done)
		log := slog.With("task", a.Task, "run", a.RunID)
		log.Info("task started")
		defer log.Info("task left")
		session := protocol.Session{Client: r.Client, Lease: a.Lease}
		err := r.attempt(ctx, session, a)
		if err == nil || ctx.Err() != nil || errors.Is(err, protocol.ErrLeaseLost) {
			dropped.Store(err != nil)
			return
		}
		fail := &protocol.Fail{Reason: "RunnerError", Message: protocol.Cut(r.Secrets.Values().String(err.Error()), 2048)}
		if _, ok := errors.AsType[*mcptools.ServerError](err); ok {
			fail.Reason, fail.Transient = "MCPServerFailed", true
		}
		log.Error("task failed", "cause", fail.Message)
		if _, err := session.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Fail: fail}); err != nil {
			log.Error("the failure was not reported", "cause", err)
			dropped.Store(true)
		}
	}()
}

// attempt returns nil once the attempt's end has been reported.
func (r runner) attempt(ctx context.Context, session protocol.Session, a protocol.Assignment) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic", "task", a.Task, "stack", string(debug.Stack()))
			err = fmt.Errorf("the runner crashed on this task: %v", cause)
		}
	}()
	processes := process.NewGroup(r.Workspace, r.Env)
	defer processes.Close()
	var save func(context.Context) (string, error)
	if a.Checkpoints {
		save = r.checkpoints.Save
	}
	if len(a.Agent.Command) > 0 {
		return command.Run(ctx, command.Config{Assignment: a, Session: session, Processes: processes, Secrets: r.Secrets, Checkpoint: save, Log: r.Log})
	}
	servers, err := mcptools.Connect(ctx, a.Agent, mcptools.Host{Processes: processes, Env: r.Env, Secrets: r.Secrets, Log: r.Log})
	if err != nil {
		return err
	}
	defer servers.Close()
	a.Agent.RequireApproval = append(a.Agent.RequireApproval, servers.RequireApproval...)
	workspace := tools.Workspace{Dir: r.Workspace, Processes: processes, Secrets: r.Secrets}
	return loop.Run(ctx, loop.Config{Assignment: a, Session: session, Checkpoint: save,
		Tools: append(workspace.Tools(a.Agent.Tools), servers.Tools...)})
}
