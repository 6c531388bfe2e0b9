package provider

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

type chatRequest struct {
	Model               string `json:"model"`
	MaxTokens           int    `json:"max_tokens,omitempty"`
	MaxCompletionTokens int    `json:"max_completion_tokens,omitempty"`
	Stream              bool   `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	User     string        `json:"user,omitempty"`
	Tools    []chatTool    `json:"tools,omitempty"`
	Messages []chatMessage `json:"messages"`
}

type chatTool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type chatMessage struct {
	Role       Role        `json:"role"`
	Content    chatContent `json:"content"`
	ToolCalls  []chatCall  `json:"tool_calls,omitempty"`
	ToolCallID string      `json:"tool_call_id,omitempty"`
	chatState
}

// chatState is the reasoning that servers want back, each under its own name. A message's Native
// parts are its chatState, and then one for each of its calls.
type chatState struct {
	// ReasoningContent is DeepSeek's, vLLM's and llama.cpp's; Reasoning is Ollama's.
	ReasoningContent *string `json:"reasoning_content,omitempty"`
	Reasoning        string  `json:"reasoning,omitempty"`
	// ReasoningDetails are OpenRouter's, and ExtraContent is Gemini's.
	ReasoningDetails []json.RawMessage `json:"reasoning_details,omitempty"`
	ExtraContent     json.RawMessage   `json:"extra_content,omitempty"`
	// ThinkingBlocks and ProviderSpecificFields are LiteLLM's.
	ThinkingBlocks         []json.RawMessage `json:"thinking_blocks,omitempty"`
	ProviderSpecificFields json.RawMessage   `json:"provider_specific_fields,omitempty"`
}

type chatCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	chatState
}

func encodeChat(request Request) ([]byte, error) {
	body := chatRequest{Model: request.Model.ID, MaxTokens: request.MaxTokens, Stream: true}
	body.StreamOptions.IncludeUsage = true
	if request.Quirks&providererror.MaxCompletionTokens != 0 {
		body.MaxTokens, body.MaxCompletionTokens = 0, request.MaxTokens
	}
	if request.Quirks&providererror.NoUser == 0 {
		body.User = request.RunID
	}
	for _, tool := range request.Tools {
		body.Tools = append(body.Tools, chatTool{Type: "function", Function: function(tool)})
	}
	if !blank(request.System) {
		body.Messages = append(body.Messages, chatMessage{Role: "system", Content: chatContent{text: request.System}})
	}
	// Only a user message can hold images and PDFs, so those of a turn's results follow in one.
	var parts []chatPart
	for i, message := range request.Messages {
		last := len(body.Messages) - 1
		switch {
		case message.Role == Result:
			result := chatMessage{Role: Result, ToolCallID: message.CallID, Content: chatContent{text: resultText(message)}}
			body.Messages = append(body.Messages, result)
			for _, attachment := range message.Media {
				parts = append(parts, request.Contents.chatParts(attachment)...)
			}
			endsTurn := i+1 == len(request.Messages) || request.Messages[i+1].Role != Result
			if endsTurn && parts != nil {
				body.Messages = append(body.Messages, chatMessage{Role: User, Content: chatContent{parts: parts}})
				parts = nil
			}
		case message.Role == Assistant:
			reply, err := chatReply(message, request.Quirks)
			if err != nil {
				return nil, err
			}
			body.Messages = append(body.Messages, reply)
		case last >= 0 && body.Messages[last].Role == User:
			// The chat templates of many open models refuse two user messages in a row.
			body.Messages[last].Content.text += "\n\n" + message.Text
		default:
			body.Messages = append(body.Messages, chatMessage{Role: User, Content: chatContent{text: message.Text}})
		}
	}
	return json.Marshal(body)
}

func chatReply(message Message, quirks providererror.Quirk) (chatMessage, error) {
	states := make([]chatState, max(len(message.Native), 1+len(message.Calls)))
	for i, part := range message.Native {
		if err := json.Unmarshal(part, &states[i]); err != nil {
			return chatMessage{}, err
		}
	}
	reply := chatMessage{Role: Assistant, Content: chatContent{text: message.Text}, chatState: states[0]}
	if quirks&providererror.ReasoningContent != 0 && (reply.ReasoningContent == nil || *reply.ReasoningContent == "") {
		// Some servers take an empty one for none.
		reply.ReasoningContent = new(" ")
	}
	for i, call := range message.Calls {
		sent := chatCall{ID: call.ID, Type: "function", chatState: states[1+i]}
		sent.Function.Name, sent.Function.Arguments = call.Name, string(call.Input)
		if quirks&providererror.ThoughtSignature != 0 && i == 0 && sent.ExtraContent == nil {
			sent.ExtraContent = json.RawMessage(`{"google":{"thought_signature":"skip_thought_signature_validator"}}`)
		}
		reply.ToolCalls = append(reply.ToolCalls, sent)
	}
	return reply, nil
}

// A streamedPart gathers the deltas of a message, or of one of its calls.
type streamedPart struct {
	index, id, name string
	// text is a message's content or a call's arguments.
	text, reasoningContent, reasoning strings.Builder
	state                             chatState
}

func (p *streamedPart) addState(delta gjson.Result) {
	for name, value := range delta.ForEach {
		if value.Type == gjson.Null {
			continue
		}
		switch name.Str {
		case "reasoning_content":
			p.state.ReasoningContent = new("")
			p.reasoningContent.WriteString(value.Str)
		case "reasoning":
			p.reasoning.WriteString(value.Str)
		case "reasoning_details":
			p.state.ReasoningDetails = joinPieces(p.state.ReasoningDetails, value)
		case "thinking_blocks":
			p.state.ThinkingBlocks = joinPieces(p.state.ThinkingBlocks, value)
		case "extra_content":
			p.state.ExtraContent = json.RawMessage(value.Raw)
		case "provider_specific_fields":
			p.state.ProviderSpecificFields = json.RawMessage(value.Raw)
		}
	}
}

// joinPieces adds streamed pieces of reasoning to their blocks. A signature covers a whole block and ends it.
func joinPieces(blocks []json.RawMessage, pieces gjson.Result) []json.RawMessage {
	for _, piece := range pieces.Array() {
		var last gjson.Result
		if len(blocks) > 0 {
			last = gjson.ParseBytes(blocks[len(blocks)-1])
		}
		same := func(field string) bool { return last.Get(field).Raw == piece.Get(field).Raw }
		lastIsOpen := last.IsObject() && last.Get("signature").Str == ""
		if !lastIsOpen || !same("type") || !same("index") || has(piece, "data") {
			blocks = append(blocks, json.RawMessage(piece.Raw))
			continue
		}
		block := &blocks[len(blocks)-1]
		for _, field := range []string{"text", "summary", "thinking", "signature"} {
			more := piece.Get(field).Str
			if more != "" {
				*block = set(*block, field, last.Get(field).Str+more)
			}
		}
	}
	return blocks
}

func (p *streamedPart) native() json.RawMessage {
	p.state.Reasoning = p.reasoning.String()
	if p.state.ReasoningContent != nil {
		*p.state.ReasoningContent = p.reasoningContent.String()
	}
	return marshal(p.state)
}

// addCall adds a delta to its call. Gemini sends each call whole and without an index, and some
// servers give every call the index 0, so a new id, or a name after whole arguments, starts a new call.
func addCall(calls []*streamedPart, delta gjson.Result) []*streamedPart {
	index, id, name := delta.Get("index").Raw, delta.Get("id").Str, delta.Get("function.name").Str
	var call *streamedPart
	for _, earlier := range calls {
		if index == "" || earlier.index == index {
			call = earlier
		}
	}
	more := delta.Get("function.arguments").String()
	startsAnother := false
	if call != nil && name != "" && call.name != "" {
		newID := id != "" && id != call.id
		startsAnother = newID || (index == "" || more != "") && json.Valid([]byte(call.text.String()))
	}
	if call == nil || startsAnother {
		call = &streamedPart{index: index}
		calls = append(calls, call)
	}
	call.id, call.name = cmp.Or(call.id, id), cmp.Or(call.name, name)
	call.text.WriteString(more)
	call.addState(delta)
	return calls
}

var refusalReasons = []string{"refusal", "safety", "recitation", "prohibited_content", "sensitive"}

// chatStop reads a finish reason, of which the set is open. It returns no Stop for a server's fault.
func chatStop(reason string) Stop {
	reason = strings.ToLower(reason)
	switch {
	case reason == "length", reason == "max_tokens":
		return Length
	case reason == "model_length", reason == "model_context_window_exceeded":
		return WindowFull
	case strings.HasPrefix(reason, "content_filter"), slices.Contains(refusalReasons, reason):
		return Refused
	case providererror.GaveUp(reason):
		return ""
	}
	return Done
}

func decodeChat(events iter.Seq[gjson.Result]) (d draft) {
	var message streamedPart
	var calls []*streamedPart
	var reason string
	for event := range events {
		choice := event.Get("choices.0")
		if has(event, "error") || event.IsArray() || event.Get("object").Str == "error" {
			return draft{failure: event.Raw}
		}
		if has(choice, "error") {
			return draft{failure: choice.Get("error").Raw}
		}
		usage := event.Get("usage")
		if usage.IsObject() {
			d.InputTokens = int(usage.Get("prompt_tokens").Int())
			d.OutputTokens = int(usage.Get("completion_tokens").Int())
		}
		delta := choice.Get("delta")
		message.text.WriteString(delta.Get("content").Str)
		message.addState(delta)
		d.Refusal += delta.Get("refusal").Str
		for _, call := range delta.Get("tool_calls").Array() {
			calls = addCall(calls, call)
		}
		// A later chunk does not take back a reason that says the reply is not whole.
		if reason == "" || chatStop(reason) == Done {
			reason = cmp.Or(choice.Get("finish_reason").Str, reason)
		}
	}
	if reason == "" {
		return draft{}
	}
	d.Stop = chatStop(reason)
	switch {
	case d.Stop == "":
		return draft{failure: "the reply ended with the finish reason " + reason}
	case d.Refusal != "" || d.Stop == Refused:
		d.Stop, d.Refusal = Refused, cmp.Or(d.Refusal, reason)
	}
	d.promisedCalls = reason == "tool_calls"
	d.Text, d.Native = message.text.String(), []json.RawMessage{message.native()}
	for _, call := range calls {
		input := json.RawMessage(call.text.String())
		d.Calls = append(d.Calls, protocol.ToolCall{ID: call.id, Name: call.name, Input: input})
		d.Native = append(d.Native, call.native())
	}
	if !slices.ContainsFunc(d.Native, func(part json.RawMessage) bool { return string(part) != "{}" }) {
		d.Native = nil
	}
	return d
}
