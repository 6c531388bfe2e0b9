// Package job runs the command of a BackgroundJob in its Pod.
package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/protocol"
)

const (
	// reportEvery is how often new output is uploaded while the command runs.
	reportEvery = 500 * time.Millisecond
	// lastWords is how long the last report may take once the Pod is told to stop.
	lastWords = 4 * time.Second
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

// Run claims the Pod's job, runs it and returns once the gateway has its result. While the gateway
// cannot be reached, the command goes on and its result waits.
func Run(ctx context.Context, c Config) error {
	j := &job{Config: c, key: rand.Text(), kept: clip.Buffer{Tail: protocol.JobOutput}}
	grant, err := c.Client.ClaimJob(ctx, protocol.JobClaim{Key: j.key})
	if err != nil {
		return err
	}
	killsBefore := oomKills()
	code, err := j.run(ctx, grant)
	last := j.report(protocol.JobOutput)
	switch last.Over = true; {
	case err == nil:
		if last.ExitCode = new(int32(code)); code != 0 {
			last.OOMKilled, err = oomKills() > killsBefore, ExitError(code)
		}
	case errors.Is(err, context.DeadlineExceeded):
		last.TimedOut, err = true, errors.New("the command was killed at its timeout")
	case ctx.Err() == nil:
		last.Error = c.Secrets.Values().String(err.Error())
	}
	reporting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWords, cancel) })()
	if reportErr := c.Client.ReportJob(reporting, last); reportErr != nil {
		return fmt.Errorf("the command's end (exit code %d) was not reported: %w", code, reportErr)
	}
	return err
}

type job struct {
	Config
	key  string
	kept clip.Buffer
}

// run returns once all of the command's processes are dead.
func (j *job) run(ctx context.Context, grant protocol.JobGrant) (code int, err error) {
	ctx, cancel := context.WithTimeout(ctx, grant.Timeout)
	defer cancel()
	go j.reportProgress(ctx)
	processes := process.NewGroup(j.Workspace, j.Env)
	defer processes.Close()
	out := j.Secrets.Writer(io.MultiWriter(&j.kept, &clip.Capped{To: j.Log, Limit: clip.PodLog}))
	defer func() { _ = out.Flush() }()
	return processes.Run(ctx, process.Command{Args: process.Shell(grant.Command), Stdout: out})
}

func (j *job) reportProgress(ctx context.Context) {
	for sent := (protocol.JobReport{Key: j.key}); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(reportEvery):
		}
		// The last report tells of any refusal.
		if now := j.report(protocol.JobTail); now != sent && j.Client.ReportJob(ctx, now) == nil {
			sent = now
		}
	}
}

func (j *job) report(limit int) protocol.JobReport {
	_, dropped, kept := j.kept.Parts()
	tail := protocol.Tail(kept, limit)
	return protocol.JobReport{Key: j.key, Output: clip.Text(tail), Dropped: dropped + int64(len(kept)-len(tail))}
}

// oomKills counts the container's processes that were killed for memory. Under cgroup v1, or with
// the kubelet's singleProcessOOMKill, this program survives such a kill, and sees only an exit code.
func oomKills() (count int) {
	for _, path := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		content, _ := os.ReadFile(path)
		if _, rest, found := strings.Cut(string(content), "\noom_kill "); found {
			_, _ = fmt.Sscan(rest, &count)
		}
	}
	return count
}
