package loop

import (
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
	in, err := toolargs.Decode[failInput](failParameters, call.Input)
	if slices.Contains(a.state.Malformed, call.ID) {
		a.refuse(call, malformedArguments)
		return
	}
	if err != nil {
		a.refuse(call, "%v.", err)
		return
	}
	a.answer(call, tools.Result{Text: afterFailure, IsError: true}, note{Fail: gaveUp(in.Reason)})
}

// failureIn returns the failure that a reply declares, if the model was told that it may declare one so.
func (s *state) failureIn(text string) *protocol.Fail {
	reason, declared := strings.CutPrefix(strings.TrimLeft(text, " \n*#"), failPrefix)
	if !declared || !strings.Contains(s.System, failInText) {
		return nil
	}
	return gaveUp(strings.TrimLeft(reason, "*"))
}
