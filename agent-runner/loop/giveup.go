package loop

import (
	"regexp"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// A model fails its task with a tool. One that has no other tool may be unable to call any, so it starts
// its reply with failPrefix instead.
const (
	failTool   = "Fail"
	failPrefix = "TASK FAILED:"
	failInText = "If you cannot do the task, reply with " + failPrefix + " and the reason."
	// afterFailure is what the model reads in a retry that goes on with the conversation.
	afterFailure = "The task has failed. If you get another turn, it is being retried, so try again."
	maxReason    = 2 << 10
)

var failParameters = toolargs.Parameters{
	toolargs.Required("reason", "What keeps you from doing it, for the person who must put that right."),
}

type failInput struct {
	Reason string `json:"reason"`
}

func describeFail() provider.Tool {
	const description = "Ends the task as failed. Call it only if the task cannot be done, " +
		"and never report such a task as done."
	return provider.Tool{Name: failTool, Description: description, Schema: failParameters.Schema()}
}

func gaveUp(reason string) *protocol.Fail {
	message := "the agent gave up: " + protocol.Cut(strings.TrimSpace(reason), maxReason)
	return &protocol.Fail{Reason: protocol.ReasonAgentGaveUp, Message: message}
}

func (a *agent) giveUp(call protocol.ToolCall) {
	if slices.Contains(a.state.Malformed, call.ID) {
		a.refuse(call, malformedArguments)
		return
	}
	// A model that is refused here tends to give its reason as a reply, which would complete the task.
	in, err := toolargs.Decode[failInput](failParameters, call.Input)
	if err != nil {
		in.Reason = string(call.Input)
	}
	a.answer(call, tools.Result{Text: afterFailure, IsError: true}, note{Fail: gaveUp(in.Reason)})
}

// declaration is failPrefix at the start of a text, with any emphasis that a model gives it.
var declaration = regexp.MustCompile(`\A[\s*#_]*TASK FAILED[*_]*(:[*_]*|[ \t]*(\n|\z)|[.!]| [-–—] )`)

// failureIn returns the failure that a reply declares, if the model was told that it may fail its task.
// Some models explain first, and declare it on the last line.
func (s *state) failureIn(text string) *protocol.Fail {
	if !strings.Contains(s.System, failInText) && !slices.Contains(namesOf(s.Tools), failTool) {
		return nil
	}
	text = strings.TrimSpace(text)
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	switch {
	case declaration.MatchString(text):
		return gaveUp(declaration.ReplaceAllString(text, ""))
	case declaration.MatchString(lastLine):
		return gaveUp(text)
	}
	return nil
}
