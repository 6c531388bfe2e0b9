package loop

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/protocol"
)

// A turn is a repeat if each of its calls was made, with the same result, in one of the few turns before.
// So a model that goes round between a Read and an Edit that fails repeats itself too.
const (
	cycleTurns = 3
	// The model is told after tellAfter repeats in a row with a failure among them, and stopped after stopAfter.
	tellAfter = 2
	stopAfter = 7
)

const repeatPrompt = "You keep making the same call, and it keeps failing in the same way. Do something else. " +
	"If you are waiting for something, wait inside one command, with sleep. " +
	"The task is stopped if this goes on."

// An exchange is a call with its result.
type exchange struct {
	call   protocol.ToolCall
	result provider.Message
}

func (e exchange) same(other exchange) bool {
	return e.call.Name == other.call.Name && bytes.Equal(e.call.Input, other.call.Input) &&
		e.result.Text == other.result.Text
}

// isFailure leaves out a command that polls, which fails alike until the time has come, and a call that
// lost its Pod, which is not the model's doing or has a bound of its own.
func (e exchange) isFailure() bool {
	polls := e.call.Name == "Bash" && bytes.Contains(e.call.Input, []byte("sleep "))
	return e.result.IsError && !polls && !strings.HasPrefix(e.result.Text, interruptedPrompt)
}

// lastTurns returns the exchanges of at most so many turns, the newest first.
func (s *state) lastTurns(most int) (turns [][]exchange) {
	results := map[string]provider.Message{}
	for _, message := range slices.Backward(s.Messages) {
		if len(turns) == most {
			break
		}
		switch message.Role {
		case provider.Result:
			results[message.CallID] = message
		case provider.Assistant:
			var turn []exchange
			for _, call := range message.Calls {
				turn = append(turn, exchange{call, results[call.ID]})
			}
			turns = append(turns, turn)
		}
	}
	return turns
}

// repeats counts the newest turns that are repeats. failed is the newest failure in them, if there is one.
func (s *state) repeats() (count int, failed *exchange) {
	turns := s.lastTurns(min(stopAfter+cycleTurns, int(s.Turn-s.FirstTurn)))
	for i, turn := range turns {
		earlier := slices.Concat(turns[i+1 : min(i+1+cycleTurns, len(turns))]...)
		isNew := func(e exchange) bool { return !slices.ContainsFunc(earlier, e.same) }
		if len(turn) == 0 || slices.ContainsFunc(turn, isNew) {
			break
		}
		count++
		failure := slices.IndexFunc(turn, exchange.isFailure)
		if failed == nil && failure >= 0 {
			failed = &turn[failure]
		}
	}
	return count, failed
}

// checkRepeats tells or stops a model that is getting nowhere. It comes after a turn's last result.
func (a *agent) checkRepeats() {
	s := &a.state
	if len(s.Open) > 0 || s.Finish != nil || s.Fail != nil {
		return
	}
	count, failed := s.repeats()
	switch {
	case failed == nil:
	case count >= stopAfter:
		message := fmt.Sprintf("the agent repeated itself for %d turns, though it was told; its call of %.64s "+
			"kept failing with: %s", count, failed.call.Name, shorten(failed.result.Text, leastText))
		a.say(repeatPrompt, note{Fail: &protocol.Fail{Reason: protocol.ReasonNoProgress, Message: message}})
	case count == tellAfter || count == stopAfter-tellAfter:
		a.say(repeatPrompt, note{})
	}
}
