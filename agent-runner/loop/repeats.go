package loop

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/sjson"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// A turn is a repeat if each of its calls was made, with the same result, in one of the few turns before.
// So a model that goes round between a Read and an Edit that fails repeats itself too.
const (
	cycleTurns = 3
	// The model is told after tellAfter repeats in a row with a failure among them, and stopped after stopAfter.
	// Repeats that only read files are stopped too, but may be harmless, so the model is told of those only later.
	tellAfter = 2
	stopAfter = 7
)

const repeatPrompt = "You keep making the same call, and it keeps failing in the same way. Do something else. " +
	"If you are waiting for something, wait inside one command, with sleep. " +
	"The task is stopped if this goes on."

const rereadPrompt = "You keep reading the same things, and they have not changed. Go on with the work. " +
	"The task is stopped if this goes on."

// readingTools have no effect, and do not wait. Any other call may be repeated for the sake of one or the other.
var readingTools = []string{"Read", "Glob", "Grep", tools.SkillName, tools.ReadOutputName}

// An exchange is a call with its result.
type exchange struct {
	call   protocol.ToolCall
	result provider.Message
}

// times finds what differs between two runs of a command that fails alike, such as the 0.004s of a test.
var times = regexp.MustCompile(`\d+(\.\d+)? ?(ms|s|seconds)\b|\d\d:\d\d:\d\d(\.\d+)?`)

func (e exchange) same(other exchange) bool {
	if e.call.Name != other.call.Name || !bytes.Equal(e.arguments(), other.arguments()) {
		return false
	}
	if e.result.Text == other.result.Text {
		return true
	}
	return e.result.IsError && times.ReplaceAllString(e.result.Text, "") == times.ReplaceAllString(other.result.Text, "")
}

// arguments leaves out the description with which models label a command.
func (e exchange) arguments() []byte {
	if e.call.Name != "Bash" {
		return e.call.Input
	}
	input, _ := sjson.DeleteBytes(slices.Clone(e.call.Input), "description")
	return input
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
		a.checkRereading(count)
	case count >= stopAfter:
		message := fmt.Sprintf("the agent repeated itself for %d turns, though it was told; its call of %.64s "+
			"kept failing with: %s", count, failed.call.Name, shorten(failed.result.Text, leastText))
		a.say(repeatPrompt, note{Fail: &protocol.Fail{Reason: protocol.ReasonNoProgress, Message: message}})
	case count == tellAfter || count == stopAfter-tellAfter:
		a.say(repeatPrompt, note{})
	}
}

// checkRereading deals with so many repeats that have no failure among them.
func (a *agent) checkRereading(count int) {
	doesMore := func(e exchange) bool { return !slices.Contains(readingTools, e.call.Name) }
	switch {
	case slices.ContainsFunc(slices.Concat(a.state.lastTurns(count)...), doesMore):
	case count >= stopAfter:
		message := fmt.Sprintf("the agent read the same things for %d turns, though it was told", count)
		a.say(rereadPrompt, note{Fail: &protocol.Fail{Reason: protocol.ReasonNoProgress, Message: message}})
	case count == stopAfter-tellAfter:
		a.say(rereadPrompt, note{})
	}
}
