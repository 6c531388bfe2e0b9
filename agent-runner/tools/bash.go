package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/process"
)

const (
	defaultTimeout = 2 * time.Minute
	maxTimeout     = 24 * time.Hour
	// maxCommand is below the 128 KiB that Linux allows one argument.
	maxCommand = 100000
)

type bashInput struct {
	Command string `json:"command" jsonschema:"The command to run."`
	Timeout int64  `json:"timeout,omitempty" jsonschema:"Milliseconds after which the command is killed. Defaults to 2 minutes, or to 1 hour in the background."`
	// The loop takes the calls that set this, so they never come here.
	RunInBackground bool `json:"run_in_background,omitempty" jsonschema:"Run the command in a Pod of its own that shares only the workspace, and answer at once. You are notified when it ends."`
}

var bash = define(Tool{
	Name: "Bash",
	Description: "Runs a shell command and returns its standard output and error. Each call starts a new shell in the " +
		"workspace, with no input and no terminal. Only files in the workspace last: other files, and processes left " +
		"running, can be gone at any later call. Of long output, the start and the end are returned.",
}, Workspace.bash)

func (w Workspace) bash(ctx context.Context, in bashInput) (string, error) {
	switch {
	case strings.TrimSpace(in.Command) == "":
		return "", errors.New("the command is empty")
	case strings.Contains(in.Command, "\x00"):
		return "", errors.New("the command has a NUL character, which no shell takes")
	case len(in.Command) > maxCommand:
		return "", fmt.Errorf("the command is longer than %d bytes; write it to a file and run that", maxCommand)
	}
	timeout := defaultTimeout
	if in.Timeout > 0 {
		timeout = time.Duration(min(in.Timeout, maxTimeout.Milliseconds())) * time.Millisecond
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout,
		fmt.Errorf("the command was killed after %s; give it a longer timeout, or set run_in_background", timeout))
	defer cancel()

	kept := &clip.Buffer{Head: maxText / 2, Tail: maxText / 2}
	out := w.Secrets.Writer(kept)
	code, err := w.Processes.Run(ctx, process.Command{Args: process.Shell(in.Command), Stdout: out})
	_ = out.Flush()
	if err == nil && code != 0 {
		err = fmt.Errorf("exit code %d", code)
	}
	return kept.String(), err
}
