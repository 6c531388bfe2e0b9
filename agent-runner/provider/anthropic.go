package provider

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
)

// anthropicVersion is the version of the Messages API that is spoken. It is that of the SDK which the
// tests compare with.
const anthropicVersion = "2026-10-21"

type messagesRequest struct {
	Model     string `json:"model"`
	MaxTokens int    `json:"max_tokens"`
	Stream    bool   `json:"stream"`
	Metadata  struct {
		UserID string `json:"user_id"`
	} `json:"metadata"`
	Tools    []json.RawMessage `json:"tools,omitempty"`
	System   []json.RawMessage `json:"system,omitempty"`
	Messages []messagesMessage `json:"messages"`
}

type messagesTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema"`
}

type messagesMessage struct {
	Role    Role              `json:"role"`
	Content []json.RawMessage `json:"content"`
}

type messagesBlock struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Content   []messagesBlock `json:"content,omitempty"`
	IsError   bool            `json:"is_error,omitempty"`
	Source    *messagesSource `json:"source,omitempty"`
}

func encodeMessages(request Request) ([]byte, error) {
	body := messagesRequest{Model: request.Model.ID, MaxTokens: request.MaxTokens, Stream: true}
	body.Metadata.UserID = request.RunID
	for _, tool := range request.Tools {
		if isSearch(tool) {
			body.Tools = append(body.Tools, json.RawMessage(messagesSearch))
		} else {
			body.Tools = append(body.Tools, marshal(messagesTool(tool)))
		}
	}
	if !blank(request.System) {
		body.System = []json.RawMessage{marshal(messagesBlock{Type: "text", Text: request.System})}
	}
	for _, message := range withoutLostSearches(request.Messages) {
		role := User
		if message.Role == Assistant {
			role = Assistant
		}
		n := len(body.Messages)
		if n == 0 || body.Messages[n-1].Role != role {
			body.Messages = append(body.Messages, messagesMessage{Role: role})
		}
		last := &body.Messages[len(body.Messages)-1]
		last.Content = append(last.Content, blocks(message, request.Contents)...)
	}
	if request.Cache {
		markCached(body.System)
		// The end of the last request is marked too, since the cache looks back only 20 blocks.
		for i, n := len(body.Messages)-1, 0; i >= 0 && n < 2; i, n = i-2, n+1 {
			markCached(body.Messages[i].Content)
		}
	}
	return json.Marshal(body)
}

func markCached(content []json.RawMessage) {
	last := len(content) - 1
	if last >= 0 {
		content[last] = set(content[last], "cache_control.type", "ephemeral")
	}
}

func blocks(message Message, contents Contents) (content []json.RawMessage) {
	text := messagesBlock{Type: "text", Text: message.Text}
	if message.Role == Result {
		result := messagesBlock{Type: "tool_result", ToolUseID: message.CallID, Content: []messagesBlock{text},
			IsError: message.IsError}
		for _, attachment := range message.Media {
			result.Content = append(result.Content, contents.messagesBlock(attachment))
		}
		return append(content, marshal(result))
	}
	if message.Native != nil {
		return withCalls(message, "tool_use", func(block json.RawMessage, call protocol.ToolCall) json.RawMessage {
			return set(set(set(block, "id", call.ID), "name", call.Name), "input", call.Input)
		})
	}
	if !blank(message.Text) {
		content = append(content, marshal(text))
	}
	for _, call := range message.Calls {
		block := messagesBlock{Type: "tool_use", ID: call.ID, Name: call.Name, Input: call.Input}
		content = append(content, marshal(block))
	}
	return content
}

// withCalls returns a message's Native parts, with those of the given type filled from its Calls.
func withCalls(
	message Message, callType string, fill func(json.RawMessage, protocol.ToolCall) json.RawMessage,
) []json.RawMessage {
	parts, calls := slices.Clone(message.Native), message.Calls
	for i, part := range parts {
		if typeOf(part) == callType && len(calls) > 0 {
			parts[i] = fill(part, calls[0])
			calls = calls[1:]
		}
	}
	return parts
}

// A streamedBlock is a content block's start, and the deltas to each of its fields.
type streamedBlock struct {
	start                            gjson.Result
	text, thinking, signature, input strings.Builder
	citations                        []json.RawMessage
}

// messagesStops has the stop reasons of a reply that is not whole.
var messagesStops = map[string]Stop{
	"max_tokens":                    Length,
	"pause_turn":                    Paused,
	"refusal":                       Refused,
	"model_context_window_exceeded": WindowFull,
}

func decodeMessages(events iter.Seq[gjson.Result]) (d draft) {
	var content []*streamedBlock
	byIndex := map[int64]*streamedBlock{}
	// Each count is a total so far, and one that is left out keeps its value.
	counts := map[string]int{}
	count := func(usage gjson.Result) {
		for name, value := range usage.ForEach {
			if value.Type == gjson.Number {
				counts[name.Str] = int(value.Int())
			}
		}
	}
	for event := range events {
		switch event.Get("type").Str {
		case "message_start":
			count(event.Get("message.usage"))
		case "content_block_start":
			block := &streamedBlock{start: event.Get("content_block")}
			content = append(content, block)
			byIndex[event.Get("index").Int()] = block
		case "content_block_delta":
			block, delta := byIndex[event.Get("index").Int()], event.Get("delta")
			if block == nil {
				return draft{failure: "the stream holds a piece of a block that it never started"}
			}
			block.text.WriteString(delta.Get("text").Str)
			block.thinking.WriteString(delta.Get("thinking").Str)
			block.signature.WriteString(delta.Get("signature").Str)
			block.input.WriteString(delta.Get("partial_json").Str)
			if has(delta, "citation") {
				block.citations = append(block.citations, json.RawMessage(delta.Get("citation").Raw))
			}
		case "message_delta":
			count(event.Get("usage"))
			reason := event.Get("delta.stop_reason").Str
			if reason != "" {
				d.Stop = cmp.Or(messagesStops[reason], Done)
				d.promisedCalls, d.pausedTurn = reason == "tool_use", reason == "pause_turn"
				d.Refusal = event.Get("delta.stop_details.explanation").Str
			}
		default:
			if has(event, "error") {
				return draft{failure: event.Raw}
			}
		}
	}
	d.InputTokens = counts["input_tokens"] + counts["cache_read_input_tokens"] + counts["cache_creation_input_tokens"]
	d.OutputTokens = counts["output_tokens"]
	d.addBlocks(content)
	return d
}

func (d *draft) addBlocks(content []*streamedBlock) {
	plain, afterSearch := true, false
	for _, block := range content {
		start, native := block.start, json.RawMessage(block.start.Raw)
		switch start.Get("type").Str {
		case "text":
			text := start.Get("text").Str + block.text.String()
			if afterSearch {
				d.Text, afterSearch = NewParagraph(d.Text), false
			}
			d.Text += text
			if blank(text) {
				continue
			}
			native = marshal(messagesBlock{Type: "text", Text: text})
			if len(block.citations) > 0 {
				plain, native = false, set(native, "citations", block.citations)
			}
		case "tool_use":
			d.Calls = append(d.Calls, protocol.ToolCall{ID: start.Get("id").Str, Name: start.Get("name").Str,
				Input: json.RawMessage(cmp.Or(block.input.String(), start.Get("input").Raw))})
			native = without(start.Raw, "id", "name", "input")
		case "thinking":
			plain = false
			native = set(native, "thinking", start.Get("thinking").Str+block.thinking.String())
			native = set(native, "signature", cmp.Or(block.signature.String(), start.Get("signature").Str))
		default:
			plain = false
			afterSearch = afterSearch || start.Get("type").Str == "web_search_tool_result"
			input := json.RawMessage(block.input.String())
			if json.Valid(input) {
				native = set(native, "input", input)
			}
		}
		d.Native = append(d.Native, native)
	}
	d.Native = withoutLastThinking(d.Native)
	if plain {
		d.Native = nil
	}
}
