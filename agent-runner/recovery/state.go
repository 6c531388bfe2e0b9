package recovery

import (
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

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
	// MostMedia is how many images and pages a request may have.
	MostMedia int `json:"mostMedia,omitempty"`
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
	window := p.Window(s)
	if window > 0 && room == 0 {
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
