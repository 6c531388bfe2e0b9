// Package command runs an agent that is a program of the user's.
package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/redact"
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
	// Log gets the program's standard error.
	Log io.Writer
}

// Run runs the program and ends the attempt with its result. It returns an error only if it has not.
func Run(ctx context.Context, c Config) error {
	log, err := openJournal(ctx, c.Session, c.Checkpoint)
	if err != nil {
		return err
	}
	outputSchema, err := outputschema.ForOutput(c.Assignment.OutputSchema)
	if err != nil {
		return err
	}
	stop := log.follow(ctx)
	result, err := c.run(ctx, log)
	if err = errors.Join(err, stop(), context.Cause(ctx)); err == nil {
		err = log.checkpoint(ctx, lastTurn)
	}
	if err != nil {
		return err
	}
	end := protocol.Request{Key: protocol.KeyEnd}
	end.Finish, end.Fail = result.judge(c.Assignment.Outcomes, outputSchema)
	_, err = c.Session.Ask(ctx, end)
	return err
}

// exit is what the program left.
type exit struct {
	// notStarted says why it never ran.
	notStarted error
	code       int
	output     clip.Buffer
	lastWords  clip.Buffer
	outcome    string
}

func (c Config) run(ctx context.Context, journal io.Writer) (*exit, error) {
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
	models, err := startProxy(c.Session, c.Assignment.Models)
	if err != nil {
		return nil, err
	}
	defer models.close()

	e := &exit{output: clip.Buffer{Head: protocol.MaxOutput}, lastWords: clip.Buffer{Tail: 512}}
	stdout := c.Secrets.Writer(&e.output)
	stderr := c.Secrets.Writer(io.MultiWriter(&e.lastWords, journal, &clip.Capped{To: c.Log, Limit: clip.PodLog}))
	outcomeFile := filepath.Join(dir, "outcome")
	e.code, e.notStarted = c.Processes.Run(ctx, process.Command{
		Args: c.Assignment.Agent.Command, Stdin: stdin, Stdout: stdout, Stderr: stderr,
		Env: append(models.env(c.Processes.Getenv), "BELAY_RUN_ID="+c.Assignment.RunID, "BELAY_OUTCOME_FILE="+outcomeFile),
	})
	c.Processes.Close()
	if file, err := os.OpenFile(outcomeFile, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		outcome, _ := io.ReadAll(io.LimitReader(file, 64<<10))
		e.outcome, _ = c.Secrets.Values().String(strings.TrimSpace(string(outcome))), file.Close()
	}
	return e, errors.Join(stdout.Flush(), stderr.Flush())
}

// judge returns one of its results. outputSchema may be nil.
func (e *exit) judge(outcomes []string, outputSchema *outputschema.Output) (*protocol.Finish, *protocol.Fail) {
	fail := func(reason, format string, args ...any) (*protocol.Finish, *protocol.Fail) {
		return nil, &protocol.Fail{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	output, dropped, _ := e.output.Parts()
	output = strings.TrimRight(clip.Text(output), "\r\n")
	switch {
	case e.notStarted != nil:
		return nil, &protocol.Fail{Reason: "CommandNotStarted", Final: true,
			Message: fmt.Sprintf("%v; command names a program of the agent's image, and is not run in a shell", e.notStarted)}
	case e.code != 0:
		_, _, words := e.lastWords.Parts()
		if words = strings.TrimSpace(clip.Text(words)); words != "" {
			words = ": " + words
		}
		return fail("CommandFailed", "the command exited with code %d%s", e.code, words)
	case dropped > 0:
		return fail("OutputTooLarge", "the command printed more than %d bytes; put the result in a file, and logs on standard error", protocol.MaxOutput)
	case len(outcomes) == 0 && e.outcome != "":
		return fail("InvalidOutcome", "the command wrote the outcome %.80q, and the task declares no outcomes", e.outcome)
	case len(outcomes) > 0 && !slices.Contains(outcomes, e.outcome):
		return fail("InvalidOutcome", "the command wrote %.80q to $BELAY_OUTCOME_FILE, and must write one of %q", e.outcome, outcomes)
	case strings.TrimSpace(output) == "" && e.outcome == "":
		return fail("EmptyOutput", "the command exited with code 0 but printed nothing; print its result on standard output")
	case outputSchema != nil:
		if err := outputSchema.Check(output); err != nil {
			return fail("InvalidOutput", "%s", protocol.Cut(err.Error(), 1000))
		}
		output = string(provider.Plain([]byte(output)))
	}
	return &protocol.Finish{Outcome: e.outcome, Output: output}, nil
}

// input is what the program reads. Maps are always there, so that a script needs no test for them.
type input struct {
	RunID        string            `json:"runID"`
	Task         string            `json:"task"`
	Round        int32             `json:"round"`
	Description  string            `json:"description"`
	Instructions string            `json:"instructions,omitempty"`
	Outcomes     []string          `json:"outcomes,omitempty"`
	OutputSchema json.RawMessage   `json:"outputSchema,omitempty"`
	Inputs       map[string]string `json:"inputs"`
	Upstream     map[string]result `json:"upstream"`
	Feedback     map[string]result `json:"feedback"`
	Previous     *result           `json:"previous,omitempty"`
}

type result struct {
	Event  string `json:"event"`
	Output string `json:"output"`
	Cut    bool   `json:"cut,omitempty"`
}

func resultOf(r protocol.Result) result { return result{r.Event, r.Output, r.Cut} }

func byTask(results []protocol.Result) map[string]result {
	named := map[string]result{}
	for _, r := range results {
		named[r.Task] = resultOf(r)
	}
	return named
}

// inputFile is a file and not a pipe, so that a program need not read it.
func inputFile(path string, a protocol.Assignment) (*os.File, error) {
	in := input{RunID: a.RunID, Task: a.Task, Round: a.Round, Description: a.Description, Instructions: a.Agent.Instructions,
		Outcomes: a.Outcomes, OutputSchema: a.OutputSchema, Inputs: a.Inputs, Upstream: byTask(a.Upstream), Feedback: byTask(a.Feedback)}
	if in.Inputs == nil {
		in.Inputs = map[string]string{}
	}
	if a.Previous != nil {
		in.Previous = new(resultOf(*a.Previous))
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	encoder := json.NewEncoder(file)
	encoder.SetEscapeHTML(false)
	if err := errors.Join(encoder.Encode(in), file.Close()); err != nil {
		return nil, err
	}
	return os.Open(path)
}
