package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/protocol"
)

const (
	bashName       = "Bash"
	defaultTimeout = 2 * time.Minute
)

// BashInput is the arguments of Bash.
type BashInput struct {
	Command string `json:"command"`
	Timeout int64  `json:"timeout"`
	// The loop takes the calls that set this, so they never come here.
	RunInBackground bool `json:"run_in_background"`
}

// These describe run_in_background.
const (
	jobOnVolume = "Run the command in a Pod of its own that shares only the workspace, and answer at once. You are " +
		"notified when it ends."
	jobOnCopy = "Run the command in a Pod of its own, on a copy of the workspace as it is now, and answer at once. " +
		"You are notified when it ends. Only then, between your turns, do its changes to files reach you. " +
		"Where you have changed the same path meanwhile, your version stays, and the notification lists it."
)

var bashParameters = bashParametersWith(jobOnVolume)

func bashParametersWith(background string) toolargs.Parameters {
	return toolargs.Parameters{
		toolargs.RequiredMayBeBlank("command", "The command to run."),
		toolargs.Optional("timeout", toolargs.Integer,
			"Milliseconds after which the command is killed. Defaults to 2 minutes, or to 1 hour in the "+
				"background."),
		toolargs.Optional("run_in_background", toolargs.Boolean, background),
	}
}

var bash = define(Tool{
	Name: bashName,
	Description: "Runs a shell command and returns its standard output and error. " +
		"Each call starts a new shell in the workspace, with no input and no terminal. " +
		"Only files in the workspace last: other files, and processes left running, can be gone at any later call. " +
		"Of long output, the start and the end are returned, with the name of a file that has it all.",
}, bashParameters, Workspace.bash)

// InBackground returns the arguments of a call, if it is a valid call of Bash that asks for a job.
func InBackground(call protocol.ToolCall) (BashInput, bool) {
	if call.Name != bashName {
		return BashInput{}, false
	}
	in, err := toolargs.Decode[BashInput](bashParameters, call.Input)
	return in, err == nil && in.RunInBackground && bashParameters.CheckNames(call.Input) == nil
}

func (w Workspace) bash(ctx context.Context, in BashInput) (string, error) {
	if err := protocol.CheckCommand(in.Command); err != nil {
		return "", err
	}
	timeout := defaultTimeout
	if in.Timeout > 0 {
		timeout = time.Duration(min(in.Timeout, protocol.MaxCommandTime.Milliseconds())) * time.Millisecond
	}
	overdue := fmt.Errorf("the command was killed after %s; give it a longer timeout, or set run_in_background",
		timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, overdue)
	defer cancel()

	// Secrets are redacted before the terminal may overwrite a part of one, and again once it has taken
	// the colours out of one.
	kept := w.Outputs.start(w.Outputs.room())
	shown := w.Secrets.Writer(kept)
	terminal := &clip.Terminal{To: shown}
	out := w.Secrets.Writer(io.MultiWriter(terminal, live.Output(ctx)))
	killsBefore := process.OOMKills()
	code, err := w.Processes.Run(ctx, process.Command{Args: process.Shell(in.Command), Stdout: out})
	_ = out.Flush()
	terminal.Flush()
	_ = shown.Flush()
	switch {
	case err != nil || code == 0:
	case process.OOMKills() > killsBefore:
		err = fmt.Errorf("exit code %d; a process was killed because the Pod ran out of memory", code)
	default:
		err = fmt.Errorf("exit code %d", code)
	}
	if w.IsCopy {
		return kept.finish(), err
	}
	// The journal is about to say that the command has run, so what it wrote must outlast the node.
	return kept.finish(), errors.Join(err, volume.Sync(w.Dir))
}
