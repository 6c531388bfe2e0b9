package scripted

import (
	"cmp"
	"encoding/json"
	"net/http"
)

type anthropic struct{}

func (anthropic) message(req *Request, u Usage, id string) object {
	return object{
		"id": "msg_" + id, "type": "message", "role": "assistant", "model": req.Model,
		"content": []object{}, "stop_reason": nil, "stop_sequence": nil,
		"usage": object{
			"input_tokens": u.Input, "output_tokens": u.Output,
			"cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": u.CacheWrite,
		},
	}
}

func (anthropic) signature(req *Request, reply Reply) string {
	return digest(reply.Thinking) + "." + req.prefix
}

func (a anthropic) whole(req *Request, reply Reply, id string) string {
	content := []object{}
	if reply.Thinking != "" {
		content = append(content, object{"type": "thinking", "thinking": reply.Thinking, "signature": a.signature(req, reply)})
	}
	searches, made := searchBlocks(req, reply, id)
	content = append(content, searches...)
	if reply.Text != "" {
		content = append(content, object{"type": "text", "text": reply.Text})
	}
	for _, call := range reply.ToolCalls {
		input := json.RawMessage(call.Input)
		if !json.Valid(input) {
			input = json.RawMessage("{}")
		}
		content = append(content, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": input})
	}
	message := a.message(req, reply.Usage, id)
	message["content"], message["stop_reason"] = content, reply.Stop
	message["usage"] = withSearches(message["usage"].(object), made)
	return encode(message)
}

func (a anthropic) events(req *Request, reply Reply, id string) []string {
	opening := reply.Usage
	opening.Output = 1
	events := []string{named("message_start", object{"message": a.message(req, opening, id)})}
	index := 0
	block := func(start object, deltas ...object) {
		events = append(events, named("content_block_start", object{"index": index, "content_block": start}))
		for _, delta := range deltas {
			events = append(events, named("content_block_delta", object{"index": index, "delta": delta}))
		}
		events = append(events, named("content_block_stop", object{"index": index}))
		index++
	}
	deltas := func(kind, field string, parts ...string) (list []object) {
		for _, part := range parts {
			list = append(list, object{"type": kind, field: part})
		}
		return list
	}
	if reply.Thinking != "" {
		block(object{"type": "thinking", "thinking": "", "signature": ""},
			append(deltas("thinking_delta", "thinking", halves(reply.Thinking)...),
				object{"type": "signature_delta", "signature": a.signature(req, reply)})...)
	}
	searches, made := searchBlocks(req, reply, id)
	for _, search := range searches {
		if search["input"] == nil {
			block(search)
		} else {
			block(merged(search, object{"input": object{}}), deltas("input_json_delta", "partial_json", halves(encode(search["input"]))...)...)
		}
	}
	if reply.Text != "" {
		var citations []object
		for _, query := range made {
			citations = append(citations, object{"type": "citations_delta", "citation": citation(query)})
		}
		block(object{"type": "text", "text": ""}, append(citations, deltas("text_delta", "text", halves(reply.Text)...)...)...)
	}
	for _, call := range reply.ToolCalls {
		block(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}},
			deltas("input_json_delta", "partial_json", append([]string{""}, halves(call.Input)...)...)...)
	}
	return append(events,
		named("message_delta", object{
			"delta": object{"stop_reason": reply.Stop, "stop_sequence": nil},
			"usage": withSearches(object{"output_tokens": reply.Usage.Output}, made),
		}),
		named("message_stop", object{}))
}

// statusOverloaded is Anthropic's own status code.
const statusOverloaded = 529

var anthropicErrorTypes = map[int]string{
	http.StatusBadRequest:            "invalid_request_error",
	http.StatusUnauthorized:          "authentication_error",
	http.StatusPaymentRequired:       "billing_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusGatewayTimeout:        "timeout_error",
	statusOverloaded:                 "overloaded_error",
}

func (anthropic) errorBody(e *Error) string {
	return cmp.Or(e.Body, encode(object{
		"type": "error", "request_id": "req_scripted",
		"error": object{"type": cmp.Or(anthropicErrorTypes[e.Status], "api_error"), "message": e.Message},
	}))
}

func (a anthropic) errorEvent(e *Error) string {
	return "event: error\ndata: " + a.errorBody(e) + "\n\n"
}

func (anthropic) ping() string { return named("ping", object{}) }

func (anthropic) overflow(req *Request, window int) Reply {
	return Reply{Error: invalid("prompt is too long: %d tokens > %d maximum", req.InputTokens, window)}
}

func (anthropic) aboveCap(req *Request, limit int) *Error {
	return invalid("max_tokens: %d > %d, which is the maximum allowed number of output tokens for %s", req.MaxTokens, limit, req.Model)
}
