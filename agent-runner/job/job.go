// Package job runs the command of a BackgroundJob in its Pod.
package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/isolated"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/protocol"
)

const (
	// reportEvery is how often new output is uploaded while the command runs.
	reportEvery = 500 * time.Millisecond
	// lastReportTime is how long the last report may take once the Pod is told to stop.
	lastReportTime = 4 * time.Second
	// lastSaveTime is what the Pod's grace period leaves for storing a copy.
	lastSaveTime = protocol.PodGrace - protocol.StopGrace - lastReportTime
	// exitIOError is EX_IOERR of sysexits.h. It fails a command whose files did not reach the disk.
	exitIOError = 74
)

// Config is what a job has from its Pod.
type Config struct {
	Client    *protocol.Client
	Workspace string
	Env       []string
	// Secrets may be nil.
	Secrets *redact.Secrets
	// Log gets the start of the output.
	Log io.Writer
}

// ExitError is the exit code of a command that failed.
type ExitError int

func (e ExitError) Error() string { return fmt.Sprintf("the command exited with code %d", int(e)) }

// Run asks for the command of the Pod's job, runs it and returns once the gateway has its result. While the gateway
// cannot be reached, the command goes on and its result waits.
func Run(ctx context.Context, c Config) error {
	j := &job{Config: c, key: rand.Text(), kept: clip.Buffer{Tail: protocol.JobOutput}}
	presence, err := volume.Enter(ctx, c.Workspace, j.key)
	if err != nil {
		return err
	}
	defer presence.Leave()
	grant, err := c.Client.BeginJob(ctx, protocol.JobBegin{Key: j.key})
	if err != nil {
		return err
	}
	killsBefore := process.OOMKills()
	deadline := time.Now().Add(grant.Timeout)
	code, err := j.run(ctx, grant, deadline, presence)
	presence.Leave()
	files, syncErr := j.keepFiles(ctx, grant, deadline)
	if syncErr != nil {
		_, _ = fmt.Fprintf(&j.kept, "\n[The command exited with code %d, but %v]\n", code, syncErr)
		code = cmp.Or(code, exitIOError)
	}

	last := j.report(protocol.JobOutput)
	last.Over, last.Files = true, files
	switch {
	case err == nil:
		last.ExitCode = new(int32(code))
		if code != 0 {
			last.OOMKilled = process.OOMKills() > killsBefore
			err = ExitError(code)
		}
	case errors.Is(err, context.DeadlineExceeded):
		last.TimedOut = true
		err = errors.New("the command was killed at its timeout")
	case ctx.Err() == nil:
		last.Error = c.Secrets.Values().String(err.Error())
	}
	reportErr := j.reportEnd(ctx, last)
	if reportErr != nil {
		return fmt.Errorf("the command's end (exit code %d) was not reported: %w", code, reportErr)
	}
	return err
}

type job struct {
	Config
	key  string
	kept clip.Buffer
	// copy is set in an isolated workspace, once its files have been fetched.
	copy *isolated.JobCopy
}

// run returns once all of the command's processes are dead.
func (j *job) run(
	ctx context.Context, grant protocol.JobGrant, deadline time.Time, presence *volume.Presence,
) (code int, err error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if grant.Files != "" {
		fetched, err := isolated.OpenForJob(ctx, j.Client.Store(), j.Workspace, grant)
		if err != nil {
			return 0, fmt.Errorf("its copy of the workspace could not be fetched: %w", err)
		}
		j.copy = fetched
	}
	context.AfterFunc(ctx, presence.MarkStopping)
	go j.reportProgress(ctx)
	processes := process.NewGroup(j.Workspace, j.Env)
	defer processes.Close()
	out := j.Secrets.Writer(io.MultiWriter(&j.kept, &clip.Capped{To: j.Log, Limit: clip.PodLog}))
	defer func() { _ = out.Flush() }()
	return processes.Run(ctx, process.Command{Args: process.Shell(grant.Command), Stdout: out})
}

// keepFiles makes what the command wrote outlast the Pod. It returns the checkpoint of a job that has a copy.
func (j *job) keepFiles(ctx context.Context, grant protocol.JobGrant, deadline time.Time) (string, error) {
	switch {
	case grant.Files == "":
		return "", volume.Sync(j.Workspace)
	case j.copy == nil:
		return "", nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	saving, stop := outliving(ctx, lastSaveTime)
	defer stop()
	id, err := j.copy.Save(saving)
	if err != nil {
		return "", fmt.Errorf("its files could not be stored: %w", err)
	}
	return id, nil
}

// reportEnd outlives ctx by lastReportTime, so that a job which was stopped can say so.
func (j *job) reportEnd(ctx context.Context, last protocol.JobReport) error {
	reporting, stop := outliving(ctx, lastReportTime)
	defer stop()
	return j.Client.ReportJob(reporting, last)
}

// outliving returns a context that ends so long after ctx does.
func outliving(ctx context.Context, extra time.Duration) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(extra, cancel) })
	return longer, func() {
		stopWatching()
		cancel()
	}
}

func (j *job) reportProgress(ctx context.Context) {
	sent := protocol.JobReport{Key: j.key}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(reportEvery):
		}
		// The last report tells of any refusal.
		now := j.report(protocol.JobTail)
		if now != sent && j.Client.ReportJob(ctx, now) == nil {
			sent = now
		}
	}
}

func (j *job) report(limit int) protocol.JobReport {
	_, dropped, kept := j.kept.Parts()
	tail := protocol.Tail(kept, limit)
	return protocol.JobReport{Key: j.key, Output: clip.Text(tail), Dropped: dropped + int64(len(kept)-len(tail))}
}
