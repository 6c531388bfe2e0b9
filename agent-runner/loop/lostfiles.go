package loop

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// When the workspace moves to a new volume, what was written since the last checkpoint stays behind. The model is
// told so before anything acts on the files, and before its task can end.
//
// It cannot always be told at once. The last runner may have sent the next model call already, and that reply is
// paid for and replayed. Its calls rest on files that are gone, so they are refused, and the news follows them.

const refusedForLostFiles = "This call did not run, because files that it may rest on were lost. " +
	"Read the next message, then make it again if it still fits."

// lossIsUntold reports whether the model has yet to hear of lost files.
func (a *agent) lossIsUntold() bool {
	lost := a.Assignment.LostFiles
	return lost != nil && lost.Move > a.state.ToldMove
}

// mayTellLoss reports whether there is such news, and no model call can be under way that was made without it.
func (a *agent) mayTellLoss() bool {
	s := &a.state
	if !a.lossIsUntold() || len(s.Open) > 0 || s.Fail != nil {
		return false
	}
	return len(a.pending) > 0 || s.answered() || s.Waiting || s.Finish != nil
}

// tellLoss also takes back a Finish, since the model gave its result for files that are not there.
func (a *agent) tellLoss() {
	lost := a.Assignment.LostFiles
	var what []string
	if lost.Turn != 0 {
		what = append(what, fmt.Sprintf("the tool calls of turn %d", lost.Turn))
	}
	if lost.Jobs {
		what = append(what, "background tasks since the last checkpoint")
	}
	writers := strings.Join(what, " and by ")

	moved, how := "the workspace has moved", "The workspace has moved to a new volume"
	if a.Copy != nil {
		moved, how = "the task's copy was fetched again", "Your copy of the workspace was fetched again"
	}
	event := moved + " without what was written by " + writers + "; the model is told so"
	a.record(protocol.Entry{Kind: protocol.EntryRecovery, Reason: protocol.ReasonFilesLost, Text: event}, note{})
	text := how + ", and some files were lost on the way: what was written by " +
		writers + " may be missing or incomplete, whatever the results said." + a.callsOfTurn(lost.Turn) +
		" Check those files, and make the changes again where they are needed. Earlier changes were saved."
	a.say(text, note{ToldMove: lost.Move})
}

// callsOfTurn names the calls of a recent turn, since the model does not count turns.
func (a *agent) callsOfTurn(turn int32) string {
	const longestInput = 200
	if turn == 0 {
		return ""
	}
	for _, message := range slices.Backward(a.state.Messages) {
		if !slices.ContainsFunc(message.Calls, a.state.wasLastStarted) {
			continue
		}
		var calls []string
		for _, call := range message.Calls {
			calls = append(calls, call.Name+" "+protocol.Cut(string(call.Input), longestInput))
		}
		return " That turn's calls were: " + escapeTags(strings.Join(calls, "; ")) + "."
	}
	return ""
}

func (s *state) wasLastStarted(call protocol.ToolCall) bool { return call.ID == s.LastStarted }

// isLocal reports whether a call is of a tool that acts in the Pod.
func (a *agent) isLocal(call protocol.ToolCall) bool {
	return slices.ContainsFunc(a.Tools, func(tool tools.Tool) bool { return tool.Name == call.Name })
}

// saveBeforeAsking stores a turn's files before a request that may end a task, or hand the workspace to another
// task for long. It does so only if no call of the turn is left that could write more.
func (a *agent) saveBeforeAsking(ctx context.Context) error {
	if !a.checkpointDue() || slices.ContainsFunc(a.state.Open, a.isLocal) {
		return nil
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	return a.checkpoint(ctx)
}
