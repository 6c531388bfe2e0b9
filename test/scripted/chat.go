package scripted

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

type chat struct{ openAI }

// The server keeps no state, so a call's id says what must come back with it.
const (
	reasonedSuffix = "_r"
	signedSuffix   = "_s"
)

func (r Reply) idSuffix(api API, call int) string {
	switch {
	case api != OpenAIChat || call > 0:
		return ""
	case r.Gemini:
		return signedSuffix
	case r.Thinking != "":
		return reasonedSuffix
	}
	return ""
}

func (c chat) parse(req *Request, body gjson.Result) *Error {
	fields := body.Map()
	req.MaxTokens = int(cmp.Or(fields["max_completion_tokens"].Int(), fields["max_tokens"].Int()))
	if err := c.runID(req, fields); err != nil {
		return err
	}
	if fields["stream_options"].IsObject() && !req.Stream {
		return invalid("The 'stream_options' parameter is only allowed when 'stream' is enabled.")
	}
	for _, tool := range fields["tools"].Array() {
		kind := cmp.Or(tool.Get("type").Str, "function")
		if kind != "function" && kind != "custom" {
			return invalid("Invalid value: '%s'. Supported values are: 'function' and 'custom'.", kind).withCode("invalid_value")
		}
		if err := c.function(req, tool.Get("function")); err != nil {
			return err
		}
	}
	for i, m := range fields["messages"].Array() {
		if err := c.turn(req, i, m.Map()); err != nil {
			return err
		}
	}
	switch _, unanswered, orphan := req.unpaired(); {
	case len(req.Messages) == 0:
		return invalid("Invalid 'messages': empty array.").withCode("empty_array")
	case unanswered != "":
		return invalid("An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. "+
			"The following tool_call_ids did not have response messages: %s", unanswered)
	case orphan != "":
		return errOrphanToolMessage
	}
	return nil
}

var errOrphanToolMessage = invalid("Invalid parameter: messages with role 'tool' must be a response to a preceding message with 'tool_calls'.")

func (c chat) turn(req *Request, i int, m map[string]gjson.Result) *Error {
	text, calls := textOf(m["content"]), m["tool_calls"].Array()
	if m["content"].Type == gjson.Null && len(calls) == 0 {
		return invalid("Invalid value for 'messages[%d].content': expected a string, got null.", i)
	}
	switch role := m["role"].Str; role {
	case "system", "developer":
		req.addSystem(text)
	case "user":
		req.addText(User, text)
		return req.addContent(m["content"])
	case "tool":
		if m["content"].IsArray() && m["content"].Get(`#(type!="text")`).Exists() {
			return invalid("Invalid 'messages[%d]'. Image URLs are only allowed for messages with role 'user'.", i)
		}
		if req.message(User).Text != "" {
			return errOrphanToolMessage
		}
		req.addResult(ToolResult{ID: m["tool_call_id"].Str, Text: text})
	case "assistant":
		req.addText(Assistant, text)
		req.message(Assistant).Thought = m["reasoning_content"].Str != ""
		for _, call := range calls {
			if err := c.call(req, call); err != nil {
				return err
			}
		}
	default:
		return invalid("Invalid value for 'messages[%d].role': '%s'.", i, role).withCode("invalid_value")
	}
	return nil
}

func (chat) call(req *Request, wire gjson.Result) *Error {
	call := ToolCall{ID: wire.Get("id").Str, Name: wire.Get("function.name").Str, Input: wire.Get("function.arguments").Str}
	switch {
	case call.ID == "":
		return invalid("Missing required parameter: 'tool_calls[0].id'.").withCode("missing_required_parameter")
	case !gjson.Valid(call.Input):
		return invalid("invalid tool call arguments")
	case strings.HasSuffix(call.ID, reasonedSuffix) && !req.Last().Thought:
		return invalid("The `reasoning_content` in the thinking mode must be passed back to the API.")
	case strings.HasSuffix(call.ID, signedSuffix) && wire.Get("extra_content.google.thought_signature").Str == "":
		return invalid("Function call is missing a thought_signature in functionCall parts.")
	}
	req.addCall(call)
	return nil
}

func (chat) finishReason(stop Stop) string {
	reasons := map[Stop]string{EndTurn: "stop", ToolUse: "tool_calls", MaxTokens: "length", Refusal: "content_filter"}
	return cmp.Or(reasons[stop], string(stop))
}

func (chat) usage(u Usage) object {
	prompt := u.Input + u.CacheRead + u.CacheWrite
	return object{
		"prompt_tokens": prompt, "completion_tokens": u.Output, "total_tokens": prompt + u.Output,
		"prompt_tokens_details": object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
	}
}

func (chat) toolCall(call ToolCall, arguments string) object {
	wire := object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": arguments}}
	if strings.HasSuffix(call.ID, signedSuffix) {
		wire["extra_content"] = object{"google": object{"thought_signature": digest(call.ID)}}
	}
	return wire
}

func (c chat) whole(req *Request, reply Reply, id string) string {
	message := object{"role": "assistant", "content": nil, "refusal": nil}
	if reply.Text != "" || len(reply.ToolCalls) == 0 {
		message["content"] = reply.Text
	}
	if reply.Thinking != "" {
		message["reasoning_content"] = reply.Thinking
	}
	var calls []object
	for _, call := range reply.ToolCalls {
		calls = append(calls, c.toolCall(call, call.Input))
		message["tool_calls"] = calls
	}
	return encode(object{
		"id": "chatcmpl-" + id, "object": "chat.completion", "created": created, "model": req.Model, "usage": c.usage(reply.Usage),
		"choices": []object{{"index": 0, "message": message, "finish_reason": c.finishReason(reply.Stop)}},
	})
}

func (c chat) events(req *Request, reply Reply, id string) []string {
	var events []string
	chunk := func(data object) {
		data["id"], data["object"], data["created"], data["model"] = "chatcmpl-"+id, "chat.completion.chunk", created, req.Model
		events = append(events, "data: "+encode(data)+"\n\n")
	}
	delta := func(delta object) {
		chunk(object{"choices": []object{{"index": 0, "delta": delta, "finish_reason": nil}}})
	}
	text := func(field, text string) {
		if text != "" {
			for _, part := range halves(text) {
				delta(object{field: part})
			}
		}
	}
	delta(object{"role": "assistant", "content": ""})
	text("reasoning_content", reply.Thinking)
	text("content", reply.Text)
	for i, call := range reply.ToolCalls {
		if reply.Gemini {
			delta(object{"tool_calls": []object{c.toolCall(call, call.Input)}})
			continue
		}
		start := c.toolCall(call, "")
		start["index"] = i
		delta(object{"tool_calls": []object{start}})
		for _, part := range halves(call.Input) {
			delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": part}}}})
		}
	}
	if reply.Gemini && reply.Stop == ToolUse {
		reply.Stop = EndTurn
	}
	chunk(object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": c.finishReason(reply.Stop)}}})
	if gjson.GetBytes(req.Body, "stream_options.include_usage").Bool() {
		chunk(object{"choices": []object{}, "usage": c.usage(reply.Usage)})
	}
	return append(events, "data: [DONE]\n\n")
}

func (c chat) errorEvent(e *Error) string { return "data: " + c.errorBody(e) + "\n\n" }

func (chat) overflow(req *Request, window int) Reply {
	return Reply{Error: invalid("Input tokens exceed the configured limit of %d tokens. Your messages resulted in %d tokens. "+
		"Please reduce the length of the messages.", window, req.InputTokens).withCode("context_length_exceeded")}
}
