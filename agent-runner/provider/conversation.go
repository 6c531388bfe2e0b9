package provider

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"belay.dev/belay/internal/protocol"
)

// Role says who a Message is from.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	// Result answers one of the Calls of the last Assistant message.
	Result Role = "tool"
)

// Message is one message in a form that any of the APIs can carry.
type Message struct {
	Role    Role                `json:"role"`
	Text    string              `json:"text,omitempty"`
	Calls   []protocol.ToolCall `json:"calls,omitempty"`
	CallID  string              `json:"callID,omitempty"`
	IsError bool                `json:"isError,omitempty"`
	// Native is the reply as its API gave it, where that holds more than Text and Calls, such as
	// reasoning. Its tool calls lack the id, name and arguments, which are in Calls.
	Native []json.RawMessage `json:"native,omitempty"`
	// Searched puts into words the web searches and citations in Native.
	Searched string `json:"searched,omitempty"`
	// Media are the images and PDFs of a Result.
	Media []protocol.Attachment `json:"media,omitempty"`
}

// BytesPerToken is a cautious guess.
const BytesPerToken = 3

// Size is the number of bytes that a model reads in the message, reasoning aside. An image or a PDF counts as the
// text that has as many tokens.
func (m Message) Size() int {
	const framing = 16
	size := framing + len(m.Text)
	for _, call := range m.Calls {
		size += framing + len(call.Name) + len(call.Input)
	}
	for _, attachment := range m.Media {
		size += attachment.Tokens * BytesPerToken
	}
	// What a search has found is encrypted, which makes it somewhat longer.
	if m.Searched != "" {
		for _, part := range m.Native {
			size += len(part)
		}
	}
	return size
}

// Tool is what a model is told of a tool.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
}

// Unbound returns the messages without the reasoning that is valid only after the very same
// conversation. That leaves the plain kinds of Chat Completions, whose servers insist on them.
func Unbound(messages []Message) []Message {
	messages = slices.Clone(messages)
	for i, message := range messages {
		messages[i] = message.InWords()
		messages[i].Native = nil
		for _, part := range message.Native {
			if typeOf(part) == "" {
				plain := without(string(part), "reasoning_details", "thinking_blocks", "provider_specific_fields")
				messages[i].Native = append(messages[i].Native, plain)
			}
		}
	}
	return messages
}

// Portable returns the messages as any model accepts them, whichever one wrote them.
func Portable(messages []Message) []Message {
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i] = messages[i].InWords()
		m := &messages[i]
		m.CallID, m.Calls, m.Native = PortableID(m.CallID), slices.Clone(m.Calls), nil
		for j := range m.Calls {
			m.Calls[j].ID = PortableID(m.Calls[j].ID)
		}
	}
	return messages
}

// Anthropic limits the characters of a call's id, and OpenAI its length.
var acceptedID = regexp.MustCompile(`^[a-zA-Z0-9_-]{0,40}$`)

// PortableID returns a call's id if it is short and plain, and else one that is and stands for it.
func PortableID(id string) string {
	if acceptedID.MatchString(id) {
		return id
	}
	return newID(id)
}

func newID(seed string) string {
	sum := sha256.Sum256([]byte(seed))
	return fmt.Sprintf("call_%x", sum[:12])
}
