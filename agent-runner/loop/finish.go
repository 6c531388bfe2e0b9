package loop

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

const (
	finishTool = "Finish"
	// maxCorrections is how many results of one attempt may be sent back to the model.
	maxCorrections = 3
)

var errTooLarge = fmt.Errorf("the output is larger than %d bytes; put it in a file and name that", protocol.MaxOutput)

func (a *agent) finish(call protocol.ToolCall) {
	if len(a.state.Jobs) > 0 {
		text := "The task has not ended, because you have yet to see the end of " + strings.Join(a.jobIDs(), ", ") +
			". Call Finish again once you have."
		a.answer(call, tools.Result{Text: text, IsError: true}, note{Waiting: true})
		return
	}
	// The model chose its result before it knew that another call was rejected, interrupted or failed.
	if a.state.callFailed() {
		a.refuse(call, "The task has not ended, because another call of this turn did not succeed. "+
			"Read its result, then call Finish again.")
		return
	}
	if a.state.askedUser() {
		a.refuse(call, "The task has not ended, because you asked a question in this turn. "+
			"Read the answer, then call Finish again.")
		return
	}
	finish, err := a.goal.check(call.Input)
	if slices.Contains(a.state.Malformed, call.ID) {
		err = errors.New("the arguments are not a valid JSON object")
	}
	if err != nil {
		n := a.reject(protocol.ReasonInvalidOutput, err)
		text := fmt.Sprintf("The task has not ended: %v. Call Finish again.", err)
		a.answer(call, tools.Result{Text: text, IsError: true}, n)
		return
	}
	a.answer(call, tools.Result{Text: "The task has ended."}, note{Finish: &finish})
}

// acceptAnswer returns the task's output if the model's last text is that, and tells the model if not.
func (a *agent) acceptAnswer() (output string, ok bool) {
	text := withoutReasoning(a.state.Output)
	if blank(text) || leaksCall(text, a.state.Tools) {
		a.rejectLeak()
		return "", false
	}
	fail := a.state.failureIn(text)
	if fail != nil {
		a.say(afterFailure, note{Fail: fail})
		return "", false
	}
	output, ok = a.goal.outputIn(a.state.withHeld(text))
	switch {
	case !ok:
		n := a.reject(protocol.ReasonFinishNotCalled, errors.New("the agent ended its turn without calling Finish"))
		a.say("The task has not ended. Call Finish with its result, or go on with the work.", n)
	case len(output) > protocol.MaxOutput:
		n := a.reject(protocol.ReasonOutputTooLarge, errTooLarge)
		a.say(fmt.Sprintf("The task has not ended: %v.", errTooLarge), n)
	default:
		return output, true
	}
	return "", false
}

// rejectLeak sends back a reply that has a tool call in its text, or only reasoning. Such replies are counted
// in a row, since a server that misses one call in fifty can still get a long task done.
func (a *agent) rejectLeak() {
	const prompt = "Your last reply was no answer: it had only thoughts, or a tool call as plain text, " +
		"which did not run. Make the call as a proper tool call, or give the task's result. " +
		"To quote such markup, put it in backticks, and do not end with it."
	const cause = "the reply had a tool call or thoughts as text"
	if a.state.Leaks >= maxCorrections {
		message := fmt.Sprintf("after %d corrections, %s; check that the model's server parses its tool calls",
			maxCorrections, cause)
		a.say(prompt, note{Fail: &protocol.Fail{Reason: protocol.ReasonInvalidOutput, Message: message}})
		return
	}
	text := fmt.Sprintf("%s; the model is asked again (%d of %d)", cause, a.state.Leaks+1, maxCorrections)
	a.record(protocol.Entry{Kind: protocol.EntryRecovery, Reason: protocol.ReasonOutputRejected, Text: text}, note{})
	a.say(prompt, note{Leaked: true})
}

// reject returns the note for the entry that sends a result back. That entry is written even when
// the attempt fails here, since a retry goes on from it.
func (a *agent) reject(reason string, cause error) note {
	switch {
	case errors.Is(cause, errTooLarge):
		// Another try at this size costs too much to be made unasked.
		return note{Fail: &protocol.Fail{Reason: protocol.ReasonOutputTooLarge, Message: cause.Error()}}
	case a.state.Rejections >= maxCorrections:
		message := fmt.Sprintf("after %d corrections, %v", maxCorrections, cause)
		return note{Fail: &protocol.Fail{Reason: reason, Message: message}}
	}
	text := fmt.Sprintf("%v; the model is asked again (%d of %d)", cause, a.state.Rejections+1, maxCorrections)
	a.record(protocol.Entry{Kind: protocol.EntryRecovery, Reason: protocol.ReasonOutputRejected, Text: text}, note{})
	return note{Rejected: true}
}
