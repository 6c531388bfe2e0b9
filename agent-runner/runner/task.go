package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"

	"belay.dev/belay/agent-runner/command"
	"belay.dev/belay/agent-runner/isolated"
	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/agent-runner/loop"
	"belay.dev/belay/agent-runner/mcptools"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/protocol"
)

// runTask works on a lease, and reports whether the gateway was told how the attempt ended.
func (r *runner) runTask(ctx context.Context, a protocol.Assignment) (reported bool) {
	log := slog.With("task", a.Task, "run", a.RunID)
	log.Info("task started")
	defer log.Info("task left")
	session := protocol.Session{Client: r.Client, Lease: a.Lease}
	err := r.attempt(ctx, session, a)
	if err == nil {
		return true
	}
	if ctx.Err() != nil || errors.Is(err, protocol.ErrLeaseLost) {
		return false
	}

	message := protocol.Cut(r.Secrets.Values().String(err.Error()), 2048)
	fail := &protocol.Fail{Reason: protocol.ReasonRunnerError, Message: message}
	if _, ok := errors.AsType[*mcptools.ServerError](err); ok {
		fail.Reason, fail.Transient = protocol.ReasonMCPServerFailed, true
	}
	log.Error("task failed", "cause", fail.Message)
	end := protocol.Request{Key: protocol.KeyEnd, Fail: fail}
	if a.Merge != nil {
		end = protocol.Request{Key: protocol.MergedKey(a.Lease), Merged: &protocol.Merged{Failure: message}}
	}
	if _, err := session.Ask(ctx, end); err != nil {
		log.Error("the failure was not reported", "cause", err)
		return false
	}
	return true
}

// attempt returns nil once the attempt's end has been reported.
func (r *runner) attempt(ctx context.Context, session protocol.Session, a protocol.Assignment) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			slog.Error("panic", "task", a.Task, "stack", string(debug.Stack()))
			err = fmt.Errorf("the runner crashed on this task: %v", cause)
		}
	}()
	if a.Merge != nil {
		return isolated.Merge(ctx, r.merger, session, a)
	}
	presence, err := volume.Enter(ctx, r.Workspace, presenceName(a, a.Task), stoppedBefore(a)...)
	if err != nil {
		return err
	}
	defer presence.Leave()
	context.AfterFunc(ctx, presence.MarkStopping)

	files, err := r.openFiles(ctx, session, a)
	if err != nil {
		return err
	}
	shown, stopShowing := r.live.Open(ctx, a)
	defer stopShowing()
	processes := process.NewGroup(r.Workspace, r.Env)
	defer processes.Close()
	if len(a.Agent.Command) == 0 {
		return r.runLoop(ctx, session, a, processes, files, shown)
	}
	return command.Run(ctx, command.Config{
		Assignment: a, Session: session, Processes: processes, SaveOnStop: r.SaveOnStop, Secrets: r.Secrets,
		Checkpoint: files.save, TrySave: files.trySave, HandIn: files.handIn, Log: r.Log, Live: shown,
	})
}

// runLoop runs the built-in agent.
func (r *runner) runLoop(
	ctx context.Context, session protocol.Session, a protocol.Assignment, processes *process.Group, files taskFiles,
	shown *live.Task,
) error {
	outputs := newOutputs(a)
	host := mcptools.Host{Processes: processes, Env: r.Env, Secrets: r.Secrets, Outputs: outputs, Log: r.Log}
	servers, err := mcptools.Connect(ctx, a.Agent, host)
	if err != nil {
		return err
	}
	defer func() {
		// Closing the group first gives all of its programs one grace period, and not one each.
		processes.Close()
		servers.Close()
	}()
	a.Agent.RequireApproval = append(a.Agent.RequireApproval, servers.RequireApproval...)
	memory := &tools.Memory{Secrets: r.Secrets, Scope: a.Scope, Lineage: a.Lineage}
	memory.Alone = func(ctx context.Context) bool {
		// Another task's changes get into a copy only with a conflict.
		if a.Copy != nil {
			return a.Copy.Conflict == nil
		}
		alone, err := session.Alone(ctx)
		return err == nil && alone
	}
	workspace := tools.Workspace{Dir: r.Workspace, Processes: processes, Secrets: r.Secrets, Memory: memory,
		Outputs: outputs, Mounts: a.Agent.Mounts, ReadsAnywhere: mayUse(a.Agent, "Bash"), IsCopy: a.Copy != nil}
	skills := workspace.Skills(readsFiles(a.Agent))
	return loop.Run(ctx, loop.Config{
		Assignment: a,
		Session:    session,
		Tools:      slices.Concat(ownTools(workspace, a.Agent, skills.Usable), servers.Tools),
		Memory:     memory,
		Outputs:    outputs,
		Skills:     skills,
		Live:       shown,
		Survey:     survey(workspace, a.Agent),
		Checkpoint: files.save,
		Copy:       files.copy,
		ShowsFiles: readsFiles(a.Agent),
		StopPrograms: func() error {
			processes.Close()
			outputs.Remove()
			if !processes.Used() || a.Copy != nil {
				return nil
			}
			return volume.Sync(r.Workspace)
		},
		SaveOnStop: r.SaveOnStop,
	})
}

// presenceName tells apart the tasks of workflows that share a claim.
func presenceName(a protocol.Assignment, task string) string { return a.Scope + "/" + task }

// stoppedBefore names the tasks whose failure or cancellation led to this one. After a timeout or a cancel, their
// runners may not even have heard yet that they are to stop.
func stoppedBefore(a protocol.Assignment) (names []string) {
	for _, task := range a.CutShort {
		names = append(names, presenceName(a, task))
	}
	for _, result := range slices.Concat(a.Feedback, a.Upstream) {
		if result.FailedRun != "" {
			names = append(names, presenceName(a, result.Task))
		}
	}
	return names
}
