// Package scripted is a model server for tests, benchmarks and the demo. It speaks the wire formats of
// Anthropic Messages, OpenAI Responses and OpenAI Chat Completions, refuses what those APIs refuse, and
// answers the rest from a Script:
//
//	model := scripted.Start(scripted.Turns(
//		scripted.Use("Bash", scripted.Args{"command": "date"}),
//		scripted.Say("Done."),
//	), scripted.Options{})
//	defer model.Close()
package scripted

import (
	"net/http"
	"slices"
	"strings"
)

// API is a wire format. The values are those of an AgentModel's spec.api.
type API string

// The wire formats.
const (
	Anthropic       API = "Anthropic"
	OpenAIResponses API = "OpenAIResponses"
	OpenAIChat      API = "OpenAIChat"
)

// APIs lists every wire format, for tests that run on each.
var APIs = []API{Anthropic, OpenAIResponses, OpenAIChat}

// Role says who wrote a Message.
type Role string

// The roles. Tool results belong to User, and system messages go to Request.System.
const (
	User      Role = "user"
	Assistant Role = "assistant"
)

// Request is a model call, the same for every API.
type Request struct {
	API   API
	Model string
	Key   string
	// RunID is metadata.user_id, metadata.run_id, prompt_cache_key or user, whichever comes first.
	RunID  string
	System string
	// Messages alternate between User and Assistant: neighbours with one role are merged.
	Messages []Message
	Tools    []string
	// Media are the images and PDFs of all the messages.
	Media []Media
	// MaxTokens is 0 if the request sets no cap.
	MaxTokens int
	Stream    bool
	// InputTokens is the size of the prompt, at four bytes a token.
	InputTokens int
	Path        string
	Header      http.Header
	Body        []byte

	// size is the prompt's size in bytes.
	size int
	// prefix is the digest that an Anthropic thinking block is bound to.
	prefix string
	// freeform names the Responses tools that take text instead of JSON.
	freeform []string
	// pending are the searches that an Anthropic reply starts by making.
	pending []pendingSearch
}

// Message is one side's turn in the conversation.
type Message struct {
	Role Role
	// Text joins the text parts with newlines.
	Text string
	// Thought is whether the message carries reasoning state.
	Thought   bool
	ToolCalls []ToolCall
	Results   []ToolResult
	// Searched has the queries of the web searches that the message carries with their results.
	Searched []string
}

// ToolCall is a model's call of a tool.
type ToolCall struct {
	// ID is made up if a Reply leaves it empty.
	ID   string
	Name string
	// Input is sent as it is, so it need not be valid JSON.
	Input string
}

// ToolResult answers a ToolCall.
type ToolResult struct {
	ID   string
	Text string
	// IsError is only ever set on the Anthropic API; the others have no such flag.
	IsError bool
}

// Prompt is the text of the first user message.
func (r *Request) Prompt() string {
	for _, m := range r.Messages {
		if m.Role == User {
			return m.Text
		}
	}
	return ""
}

// Mentions reports whether the system prompt or the first user message holds text.
func (r *Request) Mentions(text string) bool {
	return strings.Contains(r.Prompt(), text) || strings.Contains(r.System, text)
}

// Turn is the number of assistant turns so far.
func (r *Request) Turn() int {
	n := 0
	for _, m := range r.Messages {
		if m.Role == Assistant {
			n++
		}
	}
	return n
}

// Last is the newest message.
func (r *Request) Last() Message { return r.Messages[len(r.Messages)-1] }

// Results are the tool results in the newest message.
func (r *Request) Results() []ToolResult { return r.Last().Results }

// Result joins the text of Results with newlines.
func (r *Request) Result() string {
	var text string
	for _, result := range r.Results() {
		text = joinLines(text, result.Text)
	}
	return text
}

// HasTool reports whether the request offers the named tool.
func (r *Request) HasTool(name string) bool { return slices.Contains(r.Tools, name) }

// message returns the newest message, after starting one if the role changes.
func (r *Request) message(role Role) *Message {
	if len(r.Messages) == 0 || r.Last().Role != role {
		r.Messages = append(r.Messages, Message{Role: role})
	}
	return &r.Messages[len(r.Messages)-1]
}

func (r *Request) addSystem(text string) {
	r.System = joinLines(r.System, text)
	r.size += len(text)
}

func (r *Request) addText(role Role, text string) {
	m := r.message(role)
	m.Text = joinLines(m.Text, text)
	r.size += len(text)
}

func (r *Request) addCall(call ToolCall) {
	m := r.message(Assistant)
	m.ToolCalls = append(m.ToolCalls, call)
	r.size += len(call.Name) + len(call.Input)
}

func (r *Request) addResult(result ToolResult) {
	m := r.message(User)
	m.Results = append(m.Results, result)
	r.size += len(result.Text)
}

// unpaired finds the first call that the next message does not answer, or else the first result that
// answers no call of the message before. It gives the index of the message at fault.
func (r *Request) unpaired() (at int, unanswered, orphan string) {
	var open []ToolCall
	for i, m := range r.Messages {
		for _, result := range m.Results {
			j := slices.IndexFunc(open, func(c ToolCall) bool { return c.ID == result.ID })
			if j < 0 {
				return i, "", result.ID
			}
			open = slices.Delete(open, j, j+1)
		}
		if len(open) > 0 {
			return i - 1, open[0].ID, ""
		}
		open = slices.Clone(m.ToolCalls)
	}
	if len(open) > 0 {
		return len(r.Messages) - 1, open[0].ID, ""
	}
	return 0, "", ""
}

func joinLines(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n" + b
}

const bytesPerToken = 4

func tokens(size int) int { return (size + bytesPerToken - 1) / bytesPerToken }
