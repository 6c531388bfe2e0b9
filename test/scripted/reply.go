package scripted

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Stop is why the model stopped. A value that is not one of the constants is sent as it is.
type Stop string

// The reasons that every API can express.
const (
	EndTurn   Stop = "end_turn"
	ToolUse   Stop = "tool_use"
	MaxTokens Stop = "max_tokens"
	Refusal   Stop = "refusal"
)

// Usage is what a reply is billed for. Input leaves out the cached tokens.
type Usage struct{ Input, Output, CacheRead, CacheWrite int }

// Reply is the model's answer, and how it goes wrong if it should.
type Reply struct {
	Text      string
	Thinking  string
	ToolCalls []ToolCall
	Searches  []Search
	// Stop defaults to what the content implies.
	Stop Stop
	// Usage defaults to the size of the request and of the content.
	Usage Usage
	// Needs is how many output tokens the reply takes, if more than its size suggests. Under a lower cap
	// it is cut off.
	Needs int
	// CutOff ends the reply at the cap, however high: Text stays, the last tool call loses the second half
	// of its input, and the output tokens equal the cap.
	CutOff bool
	// Gemini sends Chat tool calls as Gemini does: whole, without an index, the first with a signature that
	// must come back, and under the finish reason "stop".
	Gemini bool
	// RawStream is sent in place of the events that the content would make.
	RawStream string

	// Error replaces the whole reply.
	Error *Error
	// Delay passes before the first byte.
	Delay time.Duration

	// After is how many stream events precede the Gate and the faults below. A negative number counts from
	// the end. A reply that is not streamed is one event.
	After int
	// Gate holds the reply until it opens. With After and Ping zero, the headers are held too.
	Gate *Gate
	// Stall holds the reply until the client hangs up.
	Stall bool
	// Ping is the time between keep-alive events while the reply is held.
	Ping time.Duration
	// StreamError ends the stream with an error event.
	StreamError *Error
	// Cut ends the stream early but cleanly.
	Cut bool
	// Reset breaks the connection.
	Reset bool
}

// Args are a tool call's arguments.
type Args map[string]any

// Say replies with text.
func Say(text string) Reply { return Reply{Text: text} }

// Use replies with one tool call.
func Use(tool string, args Args) Reply { return Reply{}.And(tool, args) }

// And adds a tool call.
func (r Reply) And(tool string, args Args) Reply {
	input := "{}"
	if args != nil {
		input = encode(args)
	}
	r.ToolCalls = append(slices.Clip(r.ToolCalls), ToolCall{Name: tool, Input: input})
	return r
}

// Behind holds the reply at the gate.
func (r Reply) Behind(gate *Gate) Reply {
	r.Gate = gate
	return r
}

// Fail replies with an HTTP error in the envelope of the request's API.
func Fail(status int, message string) Reply {
	return Reply{Error: &Error{Status: status, Message: message}}
}

// Error is an HTTP error, or an error event in a stream.
type Error struct {
	Status int
	Header http.Header
	// Body is sent as it is. Without it, Message and Code go in the envelope of the request's API.
	Body    string
	Message string
	// Code is OpenAI's error.code.
	Code string
}

func invalid(format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) withCode(code string) *Error {
	e.Code = code
	return e
}

// Gate holds replies until a test opens it.
type Gate struct {
	open    chan struct{}
	once    sync.Once
	reached atomic.Int64
}

// NewGate returns a closed gate.
func NewGate() *Gate { return &Gate{open: make(chan struct{})} }

// Open lets the held replies go, and all later ones.
func (g *Gate) Open() { g.once.Do(func() { close(g.open) }) }

// Reached is how many replies have come to the gate so far.
func (g *Gate) Reached() int { return int(g.reached.Load()) }

func (r Reply) faulty() bool {
	return r.Error != nil || r.StreamError != nil || r.Stall || r.Cut || r.Reset
}

// settled fills in the defaults and applies the request's cap. id makes the calls' ids unique.
func (r Reply) settled(req *Request, id string) Reply {
	r.ToolCalls = slices.Clone(r.ToolCalls)
	size := len(r.Text) + len(r.Thinking)
	for i := range r.ToolCalls {
		call := &r.ToolCalls[i]
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%s_%d%s", id, i, r.idSuffix(req.API, i)))
		size += len(call.Name) + len(call.Input)
	}
	output, stop := max(tokens(size), r.Needs, 1), EndTurn
	if len(r.ToolCalls) > 0 {
		stop = ToolUse
	}
	if r.CutOff = r.CutOff || req.MaxTokens > 0 && output > req.MaxTokens; r.CutOff {
		output, stop = cmp.Or(req.MaxTokens, output), MaxTokens
		r.Text = clip(r.Text, output*bytesPerToken)
		if n := len(r.ToolCalls); n > 0 {
			r.ToolCalls[n-1].Input = clip(r.ToolCalls[n-1].Input, len(r.ToolCalls[n-1].Input)/2)
		}
	}
	r.Stop = cmp.Or(r.Stop, stop)
	r.Usage = cmp.Or(r.Usage, Usage{Input: req.InputTokens, Output: output})
	return r
}

func clip(s string, size int) string {
	if len(s) <= size {
		return s
	}
	return strings.ToValidUTF8(s[:size], "")
}

// halves splits s in two, so that clients have deltas to join.
func halves(s string) []string {
	if first := clip(s, len(s)/2); first != "" {
		return []string{first, s[len(first):]}
	}
	return []string{s}
}
