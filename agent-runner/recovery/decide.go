// Package recovery decides what follows a model call that gave no usable reply. It does no I/O and
// reads no clock.
package recovery

import (
	"fmt"
	"slices"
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
	// mediaTries is how often a server may fail on new images or PDFs before they are taken for the cause.
	mediaTries = 3
	// maxShrinks is how often the request for a summary is halved before the loop does without one.
	maxShrinks = 3
)

// Call is a call that went wrong.
type Call struct {
	providererror.Fault
	// Cap is the output cap that was sent, and Estimate the loop's count of the input tokens.
	Cap, Estimate int
	// Compactable is true if compacting the conversation would free anything.
	Compactable bool
	// Media counts the images and pages that were sent. NewMedia is true if the model has not seen them all.
	Media    int
	NewMedia bool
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
	// DropMedia takes images and PDFs out of the conversation: the new ones, or else all.
	DropMedia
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
	providererror.TooMuchMedia:   decision.limitMedia,
	providererror.NoMoney:        stop(protocol.ReasonQuotaExhausted, "has no credit or quota left"),
	providererror.Unauthorized:   stop(protocol.ReasonUnauthorized, "did not accept the key"),
	providererror.Refused:        stop(protocol.ReasonModelRefused, "refused to answer"),
	providererror.Invalid:        invalid,
}

// invalid gives up on a request, but only once it has been tried without its images and PDFs. Servers refuse those
// in more ways than can be listed.
func invalid(d decision) Step {
	if d.Media > 0 {
		return d.dropMedia()
	}
	return stop(protocol.ReasonInvalidRequest, "rejected the request")(d)
}

// summaryRules come first for a call that asked for a summary, which the loop can do without.
var summaryRules = map[providererror.Class]func(decision) Step{
	providererror.Overflow:       decision.shrink,
	providererror.NoRoom:         decision.shrink,
	providererror.Truncated:      decision.trim,
	providererror.Paused:         decision.trim,
	providererror.Empty:          decision.trim,
	providererror.Refused:        decision.trim,
	providererror.Invalid:        decision.trim,
	providererror.StaleReasoning: decision.trim,
}

// mayBeTheCap are the classes of the errors that providers also give for a cap that is too high.
var mayBeTheCap = []providererror.Class{providererror.Invalid, providererror.Overflow, providererror.NoMoney}

// Decide returns the step that follows a fault. Whatever the faults, it comes to Fail after a bounded
// number of steps in which no whole reply is kept.
func Decide(policy Policy, state State, call Call) Step {
	d := decision{policy, state, call}
	rule, ok := summaryRules[call.Class]
	if ok && state.Compacting {
		return rule(d)
	}
	// The same request passed with a lower cap, so the cap is at fault, whatever the words.
	if state.Accepted > 0 && call.Cap > state.Accepted && slices.Contains(mayBeTheCap, call.Class) {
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
