package command

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/outputschema"
	"belay.dev/belay/internal/protocol"
)

// quoted is how much of the end of each stream a failure's message has. Status shows 1,024 bytes.
const quoted = 400

// exit is how a program ended.
type exit struct {
	// notStarted says why it never ran.
	notStarted error
	code       int
	outcome    string
	// oomKilled says that the kernel killed a process for memory while the program ran.
	oomKilled bool
	// output is the start of standard output.
	output               clip.Buffer
	stdoutEnd, stderrEnd clip.Buffer
}

func newExit() *exit {
	return &exit{
		output:    clip.Buffer{Head: protocol.MaxOutput},
		stdoutEnd: clip.Buffer{Tail: quoted},
		stderrEnd: clip.Buffer{Tail: quoted},
	}
}

// judge returns either a result or a failure. outputSchema may be nil.
func (e *exit) judge(outcomes []string, outputSchema *outputschema.Output) (*protocol.Finish, *protocol.Fail) {
	fail := func(reason, format string, args ...any) (*protocol.Finish, *protocol.Fail) {
		return nil, &protocol.Fail{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	output, dropped, _ := e.output.Parts()
	output = strings.TrimRight(clip.Text(output), "\r\n")
	switch {
	case e.notStarted != nil:
		const hint = "command names a program of the agent's image, and is not run in a shell"
		message := fmt.Sprintf("%v; %s", e.notStarted, hint)
		return nil, &protocol.Fail{Reason: protocol.ReasonCommandNotStarted, Message: message, Final: true}
	case e.code != 0 && e.oomKilled:
		return fail(protocol.ReasonCommandFailed, "the command ran out of memory (raise resources.limits.memory), "+
			"and exited with code %d%s", e.code, e.lastOutput())
	case e.code != 0:
		return fail(protocol.ReasonCommandFailed, "the command exited with code %d%s", e.code, e.lastOutput())
	case dropped > 0:
		return fail(protocol.ReasonOutputTooLarge,
			"the command printed more than %d bytes; put the result in a file, and logs on standard error",
			protocol.MaxOutput)
	case len(outcomes) == 0 && e.outcome != "":
		return fail(protocol.ReasonInvalidOutcome,
			"the command wrote the outcome %.80q, and the task declares no outcomes", e.outcome)
	case len(outcomes) > 0 && !slices.Contains(outcomes, e.outcome):
		return fail(protocol.ReasonInvalidOutcome,
			"the command wrote %.80q to $BELAY_OUTCOME_FILE, and must write one of %q", e.outcome, outcomes)
	case outputSchema != nil:
		if err := outputSchema.Check(output); err != nil {
			return fail(protocol.ReasonInvalidOutput, "%s", protocol.Cut(err.Error(), 1000))
		}
		output = string(provider.Plain([]byte(output)))
	}
	return &protocol.Finish{Outcome: e.outcome, Output: output}, nil
}

// lastOutput returns the ends of both streams, to follow the exit code in a message.
func (e *exit) lastOutput() string {
	stdout, stderr := e.stdoutEnd.End(), e.stderrEnd.End()
	switch {
	case stdout != "" && stderr != "":
		return fmt.Sprintf(": %s (on standard output: %s)", stderr, stdout)
	case stdout != "" || stderr != "":
		return ": " + stdout + stderr
	}
	return ""
}
