// Package recovery decides what follows a model call that gave no usable reply. It does no I/O and
// reads no clock.
package recovery

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

// The bounds that an agent cannot set.
const (
	// leastRoom is the room for output below which compacting is better than lowering the cap.
	leastRoom     = 1024
	maxBackoff    = time.Minute
	maxRetryAfter = 5 * time.Minute
	// These count between one kept reply and the next.
	maxLowerings   = 12
	maxCompactions = 4
	maxReminders   = 2
	// maxShrinks is how often the request for a summary is halved before the loop does without one.
	maxShrinks = 3
)

// The reasons of the Events of recovery steps.
const (
	ModelBackoff     = "ModelBackoff"
	ModelFallback    = "ModelFallback"
	OutputEscalated  = "OutputEscalated"
	OutputContinued  = "OutputContinued"
	OutputCapLowered = "OutputCapLowered"
	OutputRejected   = "OutputRejected"
	ContextFull      = "ContextFull"
	ContextCompacted = "ContextCompacted"
	RequestAdapted   = "RequestAdapted"
	ToolInterrupted  = "ToolInterrupted"
	CheckpointFailed = "CheckpointFailed"
)

// OutputTruncated is the reason of the one failure that has a reply to keep.
const OutputTruncated = "OutputTruncated"

// Policy is an agent's numbers and its models. It has at least one model.
type Policy struct {
	protocol.Recovery
	Models []protocol.Model
}

// State is all that recovery remembers. It is journaled with each step.
type State struct {
	// Fallbacks is the number of models that have been given up.
	Fallbacks int `json:"fallbacks,omitempty"`
	// Escalated lasts for the attempt, so that output is discarded only once.
	Escalated bool `json:"escalated,omitempty"`
	// Continuations counts within a turn.
	Continuations int `json:"continuations,omitempty"`
	Learned
	Pending
}

// Learned is what the errors of the present model have told about it.
type Learned struct {
	Ceiling int                 `json:"ceiling,omitempty"`
	Window  int                 `json:"window,omitempty"`
	Quirks  providererror.Quirk `json:"quirks,omitempty"`
}

// Pending is what has been tried since the last reply that was kept.
type Pending struct {
	Tries       int `json:"tries,omitempty"`
	Lowerings   int `json:"lowerings,omitempty"`
	Compactions int `json:"compactions,omitempty"`
	Shrinks     int `json:"shrinks,omitempty"`
	Reminders   int `json:"reminders,omitempty"`
	// Room is a cap that holds until the conversation changes.
	Room int `json:"room,omitempty"`
	// Accepted is the cap of the call whose output was discarded for a higher one.
	Accepted int  `json:"accepted,omitempty"`
	Stripped bool `json:"stripped,omitempty"`
	// Compacting means that the next call is for a summary. Overflowed means that the provider asked for it.
	Compacting bool `json:"compacting,omitempty"`
	Overflowed bool `json:"overflowed,omitempty"`
}

// Replied returns the state after a whole reply.
func (s State) Replied() State {
	s.Pending, s.Continuations = Pending{}, 0
	return s
}

// Compacted returns the state after a compaction.
func (s State) Compacted() State {
	s.Pending = Pending{Compactions: s.Compactions + 1, Reminders: s.Reminders}
	return s
}

// Model returns the model to call.
func (p Policy) Model(s State) protocol.Model { return p.Models[min(s.Fallbacks, len(p.Models)-1)] }

// Window returns the model's context window, or zero if it is unknown.
func (p Policy) Window(s State) int { return least(int(p.Model(s).ContextWindow), s.Window) }

// Cap returns the output cap for a request with about this many input tokens.
func (p Policy) Cap(s State, input int) int {
	tokens, room := p.OutputTokens, s.Room
	if s.Escalated {
		tokens = max(tokens, p.EscalatedOutputTokens)
	}
	if window := p.Window(s); window > 0 && room == 0 {
		room = max(window-input, window/8, providererror.LeastCap)
	}
	return least(int(tokens), int(p.Model(s).MaxOutputTokens), s.Ceiling, room)
}

// least returns the smallest of the bounds that are set.
func least(bounds ...int) (result int) {
	for _, bound := range bounds {
		if bound > 0 && (result == 0 || bound < result) {
			result = bound
		}
	}
	return result
}

// Call is a call that went wrong.
type Call struct {
	providererror.Fault
	// Cap is the output cap that was sent, and Estimate the loop's count of the input tokens.
	Cap, Estimate int
	// Compactable is true if compacting the conversation would free anything.
	Compactable bool
	// Jitter is a random number from 0 to 1.
	Jitter float64
}

// Action is what the loop does to the conversation before it calls again.
type Action int

// The actions.
const (
	// Again discards the reply, if there was one.
	Again Action = iota
	// Continue keeps the reply's text and asks for the rest.
	Continue
	// Remind asks for the answer that the reply lacked.
	Remind
	// Strip takes the reasoning out of the conversation.
	Strip
	// Trim compacts without a summary.
	Trim
	// Fail ends the attempt.
	Fail
)

// Step is a decision. Reason and Message are those of its Event, or of the failure.
type Step struct {
	Action          Action
	State           State
	Wait            time.Duration
	Reason, Message string
	// Final and Transient are as in protocol.Fail.
	Final, Transient bool
}

// A decision is all that a rule may look at. Rules change their own copy of the state.
type decision struct {
	policy Policy
	state  State
	Call
}

var rules = map[providererror.Class]func(decision) Step{
	providererror.Busy:           decision.backOff,
	providererror.Truncated:      decision.escalate,
	providererror.Paused:         decision.goOn,
	providererror.Empty:          decision.remind,
	providererror.Overflow:       decision.compact,
	providererror.NoRoom:         decision.makeRoom,
	providererror.CapTooHigh:     decision.lowerCeiling,
	providererror.StaleReasoning: decision.strip,
	providererror.Misspelled:     decision.adapt,
	providererror.NoMoney:        stop("QuotaExhausted", "has no credit or quota left"),
	providererror.Unauthorized:   stop("Unauthorized", "did not accept the key"),
	providererror.Refused:        stop("ModelRefused", "refused to answer"),
	providererror.Invalid:        invalid,
}

var invalid = stop("InvalidRequest", "rejected the request")

// summaryRules come first for a call that asked for a summary, which the loop can do without.
var summaryRules = map[providererror.Class]func(decision) Step{
	providererror.Overflow: decision.shrink, providererror.NoRoom: decision.shrink, providererror.Truncated: decision.trim, providererror.Paused: decision.trim,
	providererror.Empty: decision.trim, providererror.Refused: decision.trim, providererror.Invalid: decision.trim, providererror.StaleReasoning: decision.trim,
}

// Decide returns the step that follows a fault. Whatever the faults, it comes to Fail after a bounded
// number of steps in which no whole reply is kept.
func Decide(policy Policy, state State, call Call) Step {
	d := decision{policy, state, call}
	if rule, ok := summaryRules[call.Class]; ok && state.Compacting {
		return rule(d)
	}
	// The same request passed with a lower cap, so the cap is at fault, whatever the words.
	if state.Accepted > 0 && call.Cap > state.Accepted && (call.Class == providererror.Invalid || call.Class == providererror.Overflow || call.Class == providererror.NoMoney) {
		d.Limit = state.Accepted
		return d.lowerCeiling()
	}
	return rules[call.Class](d)
}

func (d decision) step(action Action, reason, what string) Step {
	message := fmt.Sprintf("model %q %s", d.policy.Model(d.state).Name, what)
	if d.Words != "" {
		message += ": " + d.Words
	}
	return Step{Action: action, State: d.state, Reason: reason, Message: message}
}

func stop(reason, what string) func(decision) Step {
	return func(d decision) Step {
		step := d.step(Fail, reason, what)
		step.Final = true
		return step
	}
}

func (d decision) backOff() Step {
	if d.state.Tries++; d.state.Tries >= int(d.policy.Tries) {
		return d.fallBack()
	}
	wait := min(float64(d.policy.Backoff)*float64(int64(1)<<min(d.state.Tries-1, 40)), float64(max(maxBackoff, d.policy.Backoff)))
	wait = max(wait, float64(min(d.RetryAfter, maxRetryAfter))) * (1 + d.Jitter/4)
	// Azure counts the cap towards its limit, so a raised one may never get through.
	if base := int(d.policy.OutputTokens); d.Status == http.StatusTooManyRequests && d.state.Tries >= 3 && d.Cap > base {
		d.state.Room = max(base, d.Cap/2)
	}
	step := d.step(Again, ModelBackoff, fmt.Sprintf("failed try %d of %d and is called again in %s",
		d.state.Tries, d.policy.Tries, time.Duration(wait).Round(time.Millisecond)))
	step.Wait = time.Duration(wait)
	return step
}

func (d decision) fallBack() Step {
	next := d.state.Fallbacks + 1
	if next >= len(d.policy.Models) {
		step := d.step(Fail, "ModelUnavailable", fmt.Sprintf("failed %d tries", d.state.Tries))
		step.Transient = true
		return step
	}
	step := d.step(Again, ModelFallback, fmt.Sprintf("failed %d tries, so %q takes over", d.state.Tries, d.policy.Models[next].Name))
	step.State = State{Fallbacks: next, Escalated: d.state.Escalated, Continuations: d.state.Continuations}
	return step
}

func (d decision) escalate() Step {
	// A higher cap cannot help a reply that ran into the window. Knowing the window has the next call compact first.
	if d.Window > 0 {
		d.state.Window = least(d.state.Window, d.Window)
		return d.goOn()
	}
	raised := d.state
	raised.Escalated, raised.Accepted = true, d.Cap
	if tokens := d.policy.Cap(raised, d.Estimate); !d.state.Escalated && tokens > d.Cap {
		d.state = raised
		return d.step(Again, OutputEscalated, fmt.Sprintf("was cut off at %d tokens, so the turn runs again with a cap of %d", d.Cap, tokens))
	}
	return d.goOn()
}

func (d decision) goOn() Step {
	if d.state.Continuations >= int(d.policy.Continuations) {
		return d.step(Fail, OutputTruncated, fmt.Sprintf("was still cut off at %d tokens after %d continuations; "+
			"ask for less output, or raise the agent's recovery.continuations", d.Cap, d.state.Continuations))
	}
	d.state.Continuations++
	d.state.Pending = Pending{}
	return d.step(Continue, OutputContinued, fmt.Sprintf("was cut off at %d tokens and is asked to continue (%d of %d)",
		d.Cap, d.state.Continuations, d.policy.Continuations))
}

func (d decision) remind() Step {
	// Silence after "Continue." does not make the text before it whole.
	if d.state.Continuations > 0 {
		return d.goOn()
	}
	if d.state.Reminders++; d.state.Reminders > maxReminders {
		return d.step(Fail, "EmptyOutput", fmt.Sprintf("gave %d empty replies in a row", d.state.Reminders))
	}
	return d.step(Remind, OutputRejected, "gave an empty reply and is asked again")
}

func (d decision) compact() Step {
	d.state.Window = least(d.state.Window, d.Window)
	if !d.Compactable || d.state.Compactions >= maxCompactions {
		return d.step(Fail, "ContextOverflow", "cannot take the conversation, and compacting frees no more; "+
			"shorten the task, the instructions or the tool list")
	}
	d.state.Compacting, d.state.Overflowed = true, true
	return d.step(Again, ContextFull, "cannot take the conversation, so it is compacted")
}

func (d decision) makeRoom() Step {
	room := d.Cap / 2
	switch left := d.Window - d.Input; {
	case d.Input > 0 && d.Window > 0 && left < d.Cap:
		room = left
	case d.Window > 0 && d.Compactable:
		room = min(room, d.Window-d.Estimate)
	}
	if d.Cap > d.state.Accepted {
		room = max(room, d.state.Accepted)
	}
	enough := providererror.LeastCap
	if d.Compactable {
		enough = max(least(leastRoom, d.Window/8, d.state.Accepted), providererror.LeastCap)
	}
	if room < enough || d.state.Lowerings >= maxLowerings {
		return d.compact()
	}
	d.state.Room, d.state.Window = room, least(d.state.Window, d.Window)
	return d.lowered(room)
}

func (d decision) lowerCeiling() Step {
	ceiling := d.Limit
	if ceiling == 0 || ceiling >= d.Cap {
		ceiling = d.Cap / 2
	}
	if ceiling < providererror.LeastCap || d.state.Lowerings >= maxLowerings {
		return invalid(d)
	}
	d.state.Ceiling = ceiling
	return d.lowered(ceiling)
}

func (d decision) lowered(tokens int) Step {
	d.state.Lowerings++
	return d.step(Again, OutputCapLowered, fmt.Sprintf("refused a cap of %d tokens, so it is lowered to %d", d.Cap, tokens))
}

func (d decision) strip() Step {
	if d.state.Stripped {
		return invalid(d)
	}
	d.state.Stripped = true
	return d.step(Strip, RequestAdapted, "refused its earlier reasoning, which is left out from here on")
}

func (d decision) adapt() Step {
	if d.state.Quirks&d.Quirk != 0 {
		return invalid(d)
	}
	d.state.Quirks |= d.Quirk
	return d.step(Again, RequestAdapted, "wants requests in another form, which is used from here on")
}

func (d decision) shrink() Step {
	d.state.Window = least(d.state.Window, d.Window)
	if d.state.Shrinks >= maxShrinks {
		return d.trim()
	}
	d.state.Shrinks++
	return d.step(Again, ContextFull, "cannot take the request for a summary, so that is halved")
}

func (d decision) trim() Step {
	d.Words = cmp.Or(d.Words, "its reply was empty")
	return d.step(Trim, ContextCompacted, "gave no summary")
}
