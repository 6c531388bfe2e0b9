// Package command runs an agent that is a program of the user's.
package command

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/outputschema"
	"belay.dev/belay/internal/protocol"
)

// Config is one lease on one attempt.
type Config struct {
	Assignment protocol.Assignment
	Session    protocol.Session
	// Processes is closed before the attempt's end is reported.
	Processes *process.Group
	Secrets   *redact.Secrets
	// Checkpoint saves the workspace's files. It is nil where none are saved.
	Checkpoint func(context.Context) (id string, err error)
	// HandIn adds the last checkpoint to a result. It is set in an isolated workspace, whose files end with the Pod.
	HandIn func(context.Context, *protocol.Finish) error
	// TrySave saves the files while the program runs, and does not wait for a store that fails. It is set in an
	// isolated workspace. SaveEvery is the shortest pause between its calls, and defaults to 15s.
	TrySave   func(context.Context) (id string, err error)
	SaveEvery time.Duration
	// SaveOnStop has the files saved once more when the Pod is told to stop.
	SaveOnStop bool
	// Log gets the program's standard error.
	Log io.Writer
	// Live shows the program's output and its model's replies as they come. It may be nil.
	Live *live.Task
}

// Run runs the program and ends the attempt with its result. It returns an error only if it has not.
func Run(ctx context.Context, c Config) error {
	journal, err := openJournal(ctx, c)
	if err != nil {
		return err
	}
	outputSchema, err := outputschema.ForOutput(c.Assignment.OutputSchema)
	if err != nil {
		return err
	}
	saved, stopSaving := c.saveProgress(ctx)
	stopFollowing := journal.follow(ctx, saved)
	exit, err := c.run(ctx, journal)
	stopSaving()
	err = errors.Join(err, stopFollowing(), context.Cause(ctx))
	if err != nil && c.SaveOnStop {
		err = errors.Join(err, journal.saveAfterStop(ctx))
	}
	if err != nil {
		return err
	}
	if err := c.sync(); err != nil {
		return errors.Join(err, journal.log(ctx, journal.stdout.takeRest(), journal.stderr.takeRest()))
	}

	end := protocol.Request{Key: protocol.KeyEnd}
	end.Finish, end.Fail = exit.judge(c.Assignment.Outcomes, outputSchema)
	// The standard output of a program that succeeds is stored as its result.
	stdout := ""
	if end.Fail != nil {
		stdout = journal.stdout.takeRest()
	}
	if err := journal.log(ctx, stdout, journal.stderr.takeRest()); err != nil {
		return err
	}
	if err := journal.checkpoint(ctx, lastTurn); err != nil {
		return err
	}
	if c.HandIn != nil && end.Finish != nil {
		if err := c.HandIn(ctx, end.Finish); err != nil {
			return err
		}
	}
	_, err = c.Session.Ask(ctx, end)
	return err
}

// sync returns once what the program wrote to a volume is on disk.
func (c Config) sync() error {
	if c.HandIn != nil {
		return nil
	}
	return volume.Sync(c.Processes.Dir())
}

// run returns once the program and all that it started have ended.
func (c Config) run(ctx context.Context, journal *journal) (*exit, error) {
	dir, err := os.MkdirTemp("", "belay-task")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	stdin, err := inputFile(filepath.Join(dir, "input.json"), c.Assignment)
	if err != nil {
		return nil, err
	}
	defer func() { _ = stdin.Close() }()
	models, err := startProxy(c.Session, c.Assignment.Models, c.Live)
	if err != nil {
		return nil, err
	}
	defer models.close()

	e := newExit()
	podLog := &clip.Capped{To: c.Log, Limit: clip.PodLog}
	stdout := c.Secrets.Writer(io.MultiWriter(&e.output, &e.stdoutEnd, journal.stdout))
	stderr := c.Secrets.Writer(io.MultiWriter(&e.stderrEnd, journal.stderr, podLog))
	outcomeFile := filepath.Join(dir, "outcome")
	env := models.env(c.Processes.Getenv)
	env = append(env, "BELAY_RUN_ID="+c.Assignment.RunID, "BELAY_OUTCOME_FILE="+outcomeFile,
		"BELAY_NAMESPACE="+c.Assignment.Namespace, "BELAY_WORKFLOW="+c.Assignment.Workflow, "BELAY_TASK="+c.Assignment.Task)
	killsBefore := process.OOMKills()
	e.code, e.notStarted = c.Processes.Run(ctx, process.Command{
		Args: c.Assignment.Agent.Command, Env: env, Stdin: stdin, Stdout: stdout, Stderr: stderr,
	})
	e.oomKilled = process.OOMKills() > killsBefore
	c.Processes.Close()
	e.outcome = c.Secrets.Values().String(readOutcome(outcomeFile))
	return e, errors.Join(stdout.Flush(), stderr.Flush())
}

// readOutcome returns "" if the program wrote none. It does not wait for the other end of a FIFO.
func readOutcome(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	outcome, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	return strings.TrimSpace(string(outcome))
}
