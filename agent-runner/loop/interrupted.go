package loop

import (
	"fmt"
	"slices"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// An attempt fails when more than maxKills of its calls within killWindow turns have cost it its Pod.
// The controller bounds only losses with no progress between them, and a model that looks around before
// each new try makes progress.
const (
	maxKills   = 5
	killWindow = 20
)

const (
	interruptedPrompt = "This call was interrupted, and its outcome is unknown: " +
		"it may have run in full, in part or not at all. Check its effects before you repeat it."
	needLess    = "If the call used up the Pod's memory or disk, it will do so again. Find a way that needs less."
	spareRunner = "If the call signalled the Pod's other processes, or left them no memory or CPU, " +
		"it will do so again. Find another way."
)

// adviceAfter has the losses of a runner that a call may have caused, with what the model is told of each.
// A Pod that somebody deletes is not among them.
var adviceAfter = map[string]string{
	protocol.ReasonOOMKilled:    needLess,
	protocol.ReasonEvicted:      needLess,
	protocol.ReasonTerminated:   spareRunner,
	protocol.ReasonError:        spareRunner,
	protocol.ReasonLeaseExpired: spareRunner,
}

// interrupted gives its result to a call that was started under an earlier lease.
func (a *agent) interrupted(call protocol.ToolCall) {
	lost := protocol.Cut(a.Assignment.LostRunner, 1024)
	reason := a.Assignment.LostReason
	advice, killed := adviceAfter[reason]

	event := "a call of " + call.Name + " was interrupted and is not run again; " +
		"the model is told that its outcome is unknown"
	entry := protocol.Entry{
		Kind: protocol.EntryRecovery, Reason: protocol.ReasonToolInterrupted, CallID: call.ID, Text: event,
	}
	a.record(entry, note{Killed: killed})

	text := interruptedPrompt
	if lost != "" {
		text += "\nThe Pod that ran it was lost: " + escapeTags(lost)
	}
	if killed {
		text += "\n" + advice
	}
	var n note
	if killed && len(a.state.Kills) > maxKills {
		message := fmt.Sprintf("%d tool calls within %d turns lost their Pod, the last with %s",
			len(a.state.Kills), killWindow, lost)
		n.Fail = &protocol.Fail{Reason: reason, Message: message}
	}
	a.recordResult(call, tools.Result{Text: text, IsError: true}, protocol.ReasonInterrupted, n)
}

// addKill notes that the present turn has lost its Pod, and forgets the turns that are long past.
func (s *state) addKill() {
	s.Kills = slices.DeleteFunc(s.Kills, func(turn int32) bool { return turn <= s.Turn-killWindow })
	s.Kills = append(s.Kills, s.Turn)
}
