package loop

import (
	"context"
	"slices"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// What the results of one turn may add to the conversation, in bytes.
const (
	maxTurnResults = 96 << 10
	// windowShare keeps a turn within what a compaction leaves whole: the results get a sixth of the window.
	windowShare = 6
	// reservedRoom is kept for each later call of the turn, and leastRoom is what every call that runs gets.
	reservedRoom = 2 << 10
	leastRoom    = 256
)

const turnIsFull = "Not run: this turn's results are too long already. Make the call again."

// wholeTurnRoom returns how many bytes the results of a turn may have.
func (a *agent) wholeTurnRoom() int {
	window := a.policy.Window(a.state.Recovery)
	if window == 0 {
		return maxTurnResults
	}
	return min(maxTurnResults, window*bytesPerToken/windowShare)
}

// turnRoom returns how many more bytes the results of the present turn may have.
func (a *agent) turnRoom() int {
	room := a.wholeTurnRoom()
	for _, message := range slices.Backward(a.state.Messages) {
		if message.Role != provider.Result {
			break
		}
		room -= len(message.Text)
		for _, attachment := range message.Media {
			room -= attachment.Tokens * bytesPerToken
		}
	}
	return room
}

// callRoom returns how many bytes the next result may have.
func (a *agent) callRoom() int {
	room, calls := a.turnRoom(), max(len(a.state.Open), 1)
	return max(room-(calls-1)*min(reservedRoom, room/calls), leastRoom)
}

// answerWithin gives a call a result that has come from outside the Pod, and so has not been bounded yet.
func (a *agent) answerWithin(ctx context.Context, call protocol.ToolCall, result tools.Result, n note) {
	if a.Outputs != nil {
		result.Text = a.Outputs.Fit(result.Text, a.callRoom())
	}
	a.answerWithFiles(ctx, call, result, n)
}
