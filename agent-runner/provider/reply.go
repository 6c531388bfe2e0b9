package provider

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"belay.dev/belay/internal/protocol"
)

// Stop is why a reply ended.
type Stop string

// The stops.
const (
	// Done is a whole reply, with or without calls.
	Done Stop = "done"
	// Length is a reply that was cut off at the output cap.
	Length Stop = "length"
	// Paused is a reply that the provider cut off for a reason of its own.
	Paused Stop = "paused"
	// Searching is a reply that the provider has paused in its web searches, and goes on with if it is sent back.
	Searching Stop = "searching"
	// WindowFull is a reply that was cut off at the end of the context window.
	WindowFull Stop = "windowFull"
	Refused    Stop = "refused"
)

// Reply is what a model answered. Its Calls have unique ids, well-formed names and objects as input.
type Reply struct {
	Text   string
	Calls  []protocol.ToolCall
	Native []json.RawMessage
	// Searched is as in a Message.
	Searched string
	// Malformed are the ids of the Calls whose arguments were no JSON object. They must not run.
	Malformed []string
	Stop      Stop
	// Refusal is the provider's words for a refused reply.
	Refusal string
	// InputTokens include cached ones. Both counts are zero if the provider gave none.
	InputTokens, OutputTokens int
	// FilledWindow is the size of the context window if the reply ran into its end, and zero otherwise.
	FilledWindow int
}

// A draft is a reply as its stream left it: without a Stop if that ended early, and with the
// Calls' arguments as they came.
type draft struct {
	Reply
	// failure is the error that the stream held.
	failure string
	// promisedCalls is true if the stop reason says that the model called a tool.
	promisedCalls bool
	// pausedTurn is true if it says that the provider has paused its own tools.
	pausedTurn bool
	// reportedWindow is the server's own figure for its context window, or zero.
	reportedWindow int
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// PortableName replaces the characters that some provider refuses in a tool's name.
func PortableName(name string) string { return notInName.ReplaceAllString(name, "_") }

// finish makes the reply fit to be sent back. One bad id, name or argument in the history would
// fail every later request.
func (d draft) finish(request Request) Reply {
	reply := d.Reply
	reply.Text = strings.ToValidUTF8(reply.Text, "\uFFFD")
	reply.Searched = describeSearches(reply.Native)
	taken := map[string]bool{"": true}
	for _, message := range request.Messages {
		taken[message.CallID] = true
	}
	for i := range reply.Calls {
		call := &reply.Calls[i]
		if taken[call.ID] {
			call.ID = newID(fmt.Sprint(request.RunID, "/", request.Call, "/", i))
		}
		taken[call.ID] = true
		call.Name = cmp.Or(protocol.Cut(PortableName(call.Name), 64), "unnamed")
		var ok bool
		call.Input, ok = arguments(call.Input)
		if !ok {
			reply.Malformed = append(reply.Malformed, call.ID)
		}
	}
	// vLLM labels a call that the cap cut off as a whole one. A count above the cap shows that
	// another cap applied.
	unknown := reply.OutputTokens == 0 || reply.OutputTokens > request.MaxTokens
	// llama.cpp calls a reply that ran into the window complete on its Responses API, and blames the cap on the others.
	total := reply.InputTokens + reply.OutputTokens
	full := reply.OutputTokens > 0 && (total == int(request.Model.ContextWindow) || total == d.reportedWindow)
	if full {
		reply.FilledWindow = total
	}
	if reply.Stop == Done && (reply.OutputTokens == request.MaxTokens || full || unknown && len(reply.Malformed) > 0) {
		reply.Stop = Length
	}
	// The server lost the call, so the text before it is no answer.
	if reply.Stop == Done && d.promisedCalls && len(reply.Calls) == 0 {
		reply.Stop = Paused
	}
	canGoOn := len(reply.Calls) == 0 && (reply.Searched != "" || !blank(reply.Text))
	if d.pausedTurn && canGoOn && slices.ContainsFunc(request.Tools, isSearch) {
		reply.Stop = Searching
	}
	return reply
}

var (
	noArguments = json.RawMessage(`{}`)
	// escapes matches surrogate pairs and other escapes first, so that its group is a lone surrogate.
	escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)
)

func arguments(raw []byte) (json.RawMessage, bool) {
	raw = bytes.TrimSpace(bytes.ToValidUTF8(raw, []byte("\uFFFD")))
	if len(raw) == 0 || string(raw) == "null" {
		return noArguments, true
	}
	if raw[0] != '{' || !json.Valid(raw) {
		return noArguments, false
	}
	if bytes.Contains(raw, []byte(`\u`)) {
		for _, match := range escapes.FindAllSubmatchIndex(raw, -1) {
			lone := match[2]
			if lone >= 0 {
				copy(raw[lone:], `\ufffd`)
			}
		}
	}
	return Plain(raw), true
}

// The first pair steps over an escaped backslash.
var htmlEscapes = strings.NewReplacer(`\\`, `\\`,
	`\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u2028`, "\u2028", `\u2029`, "\u2029")

// Plain returns valid JSON without spaces and without the escapes that encoding/json adds. Models
// and people read arguments as they are spelled, and the journal may spell them either way.
func Plain(raw json.RawMessage) json.RawMessage {
	return json.RawMessage(htmlEscapes.Replace(gjson.GetBytes(raw, "@ugly").Raw))
}

// marshal is for values that always encode.
func marshal[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

// set returns a JSON object with a field set. The paths are this package's own, so it cannot fail.
func set[T any](object json.RawMessage, path string, value T) json.RawMessage {
	data, _ := sjson.SetRawBytes(object, path, marshal(value))
	return data
}

// without returns a JSON object with fields left out.
func without(object string, fields ...string) json.RawMessage {
	for _, field := range fields {
		object, _ = sjson.Delete(object, field)
	}
	return json.RawMessage(object)
}

func typeOf(item json.RawMessage) string { return gjson.GetBytes(item, "type").Str }

func blank(text string) bool { return strings.TrimSpace(text) == "" }
