package scripted

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
)

type responses struct{ openAI }

func (r responses) parse(req *Request, body gjson.Result) *Error {
	fields := body.Map()
	req.MaxTokens = int(fields["max_output_tokens"].Int())
	if err := r.runID(req, fields); err != nil {
		return err
	}
	for _, name := range []string{"max_tokens", "max_completion_tokens", "messages"} {
		if fields[name].Exists() {
			return invalid("Unknown parameter: '%s'.", name).withCode("unknown_parameter")
		}
	}
	if err := r.tools(req, fields["tools"]); err != nil {
		return err
	}
	req.addSystem(fields["instructions"].Str)
	if input := fields["input"]; input.Type == gjson.String {
		req.addText(User, input.Str)
		return nil
	}
	items := fields["input"].Array()
	for i := range items {
		if err := r.item(req, items[i].Map(), items[i+1:]); err != nil {
			return err
		}
	}
	switch _, unanswered, orphan := req.unpaired(); {
	case len(req.Messages) == 0:
		return invalid("Missing required parameter: 'input'.").withCode("missing_required_parameter")
	case unanswered != "":
		return invalid("No tool output found for function call %s.", unanswered)
	case orphan != "":
		return invalid("No tool call found for function call output with call_id %s.", orphan)
	}
	return nil
}

func (r responses) tools(req *Request, tools gjson.Result) *Error {
	for _, tool := range tools.Array() {
		var err *Error
		switch kind := tool.Get("type").Str; kind {
		case "function":
			err = r.function(req, tool)
		case "custom":
			err = r.function(req, tool)
			req.freeform = append(req.freeform, tool.Get("name").Str)
		case "namespace":
			err = r.tools(req, tool.Get("tools"))
		default:
			req.Tools = append(req.Tools, kind)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r responses) item(req *Request, item map[string]gjson.Result, rest []gjson.Result) *Error {
	switch item["type"].Str {
	case "", "message":
		return r.turn(req, item)
	case "function_call":
		if !gjson.Valid(item["arguments"].Str) {
			return invalid("Invalid 'arguments' of function call %s: not valid JSON.", item["call_id"].Str).withCode("invalid_value")
		}
		req.addCall(ToolCall{ID: item["call_id"].Str, Name: item["name"].Str, Input: item["arguments"].Str})
	case "custom_tool_call":
		req.addCall(ToolCall{ID: item["call_id"].Str, Name: item["name"].Str, Input: item["input"].Str})
	case "function_call_output", "custom_tool_call_output":
		if !item["output"].Exists() {
			return invalid("Missing required parameter: 'output'.").withCode("missing_required_parameter")
		}
		req.addResult(ToolResult{ID: item["call_id"].Str, Text: textOf(item["output"])})
		return req.addContent(item["output"])
	case "web_search_call":
		req.message(Assistant).Searched = append(req.message(Assistant).Searched, item["action"].Get("query").Str)
	case "reasoning":
		return r.reasoning(req, item, rest)
	case "additional_tools":
		return r.tools(req, item["tools"])
	}
	return nil
}

func (responses) turn(req *Request, item map[string]gjson.Result) *Error {
	role, want := item["role"].Str, "input_text"
	if Role(role) == Assistant {
		want = "output_text"
	}
	for _, kind := range item["content"].Get("#.type").Array() {
		if slices.Contains([]string{"text", "input_text", "output_text"}, kind.Str) && kind.Str != want {
			return invalid("Invalid value: '%s'. Supported values are: '%s'.", kind.Str, want).withCode("invalid_value")
		}
	}
	switch text := textOf(item["content"]); role {
	case "system", "developer":
		req.addSystem(text)
	case "user", "assistant":
		req.addText(Role(role), text)
	default:
		return invalid("Invalid value: '%s'. Supported values are: 'assistant', 'system', 'developer', and 'user'.", role).withCode("invalid_value")
	}
	return req.addContent(item["content"])
}

func (responses) reasoning(req *Request, item map[string]gjson.Result, rest []gjson.Result) *Error {
	id, sealed := item["id"].Str, item["encrypted_content"].Str
	switch {
	case !item["summary"].IsArray():
		return invalid("Missing required parameter: 'summary'.").withCode("missing_required_parameter")
	case sealed == "":
		return &Error{Status: http.StatusNotFound, Message: fmt.Sprintf(
			"Item with id '%s' not found. Items are not persisted when `store` is set to false.", id)}
	case sealed != digest(textOf(item["summary"])):
		return invalid("The encrypted content for item %s could not be verified.", id).withCode("invalid_encrypted_content")
	case len(rest) == 0 || rest[0].Get("role").Str == string(User):
		return invalid("Item '%s' of type 'reasoning' was provided without its required following item.", id)
	}
	req.message(Assistant).Thought = true
	return nil
}

// outputItem is an item of a response, and how it streams.
type outputItem struct {
	done object
	// blank overrides the fields of done that are still empty when the item is added.
	blank object
	// stream is the events' name without .delta or .done, and field is where the latter has the text.
	stream, field, text string
	// part is the content or summary part that holds the text, and partEvent and partIndex name it in events.
	part                 object
	partEvent, partIndex string
}

func (responses) output(req *Request, reply Reply, id string) []outputItem {
	var items []outputItem
	if reply.Thinking != "" {
		part := object{"type": "summary_text", "text": reply.Thinking}
		items = append(items, outputItem{
			done:   object{"type": "reasoning", "id": "rs_" + id, "summary": []object{part}, "encrypted_content": digest(reply.Thinking)},
			blank:  object{"summary": []object{}, "encrypted_content": nil},
			stream: "response.reasoning_summary_text", field: "text", text: reply.Thinking,
			part: part, partEvent: "response.reasoning_summary_part", partIndex: "summary_index",
		})
	}
	searches, annotations := searchItems(reply, id)
	items = append(items, searches...)
	if reply.Text != "" {
		part := object{"type": "output_text", "text": reply.Text, "annotations": annotations}
		items = append(items, outputItem{
			done:   object{"type": "message", "id": "msg_" + id, "role": "assistant", "status": "completed", "content": []object{part}},
			blank:  object{"content": []object{}, "status": "in_progress"},
			stream: "response.output_text", field: "text", text: reply.Text,
			part: part, partEvent: "response.content_part", partIndex: "content_index",
		})
	}
	for _, call := range reply.ToolCalls {
		kind, field := "function_call", "arguments"
		if slices.Contains(req.freeform, call.Name) {
			kind, field = "custom_tool_call", "input"
		}
		items = append(items, outputItem{
			done:   object{"type": kind, "id": "fc_" + call.ID, "call_id": call.ID, "name": call.Name, field: call.Input, "status": "completed"},
			blank:  object{field: "", "status": "in_progress"},
			stream: "response." + kind + "_" + field, field: field, text: call.Input,
		})
	}
	if n := len(items); reply.CutOff && n > 0 && items[n-1].done["status"] != nil {
		items[n-1].done["status"] = "incomplete"
	}
	return items
}

func (responses) begun(req *Request, id string) object {
	return object{
		"id": "resp_" + id, "object": "response", "created_at": created, "model": req.Model, "status": "in_progress",
		"output": []object{}, "error": nil, "incomplete_details": nil, "usage": nil,
	}
}

func (r responses) ended(req *Request, reply Reply, id string, items []outputItem) (response object, status string) {
	response, status = r.begun(req, id), "completed"
	if reply.Stop != EndTurn && reply.Stop != ToolUse {
		reasons := map[Stop]string{MaxTokens: "max_output_tokens", Refusal: "content_filter"}
		status, response["incomplete_details"] = "incomplete", object{"reason": cmp.Or(reasons[reply.Stop], string(reply.Stop))}
	}
	output := []object{}
	for _, item := range items {
		output = append(output, item.done)
	}
	u := reply.Usage
	input := u.Input + u.CacheRead + u.CacheWrite
	response["status"], response["output"], response["usage"] = status, output, object{
		"input_tokens": input, "output_tokens": u.Output, "total_tokens": input + u.Output,
		"input_tokens_details":  object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
		"output_tokens_details": object{"reasoning_tokens": tokens(len(reply.Thinking))},
	}
	return response, status
}

func (r responses) whole(req *Request, reply Reply, id string) string {
	response, _ := r.ended(req, reply, id, r.output(req, reply, id))
	return encode(response)
}

func (r responses) events(req *Request, reply Reply, id string) []string {
	var events []string
	emit := func(name string, data ...object) {
		event := merged(data...)
		event["sequence_number"] = len(events)
		events = append(events, named(name, event))
	}
	emit("response.created", object{"response": r.begun(req, id)})
	emit("response.in_progress", object{"response": r.begun(req, id)})
	items := r.output(req, reply, id)
	for i, item := range items {
		at := object{"output_index": i, "item_id": item.done["id"]}
		emit("response.output_item.added", object{"output_index": i, "item": merged(item.done, item.blank)})
		if item.part != nil {
			at[item.partIndex] = 0
			emit(item.partEvent+".added", at, object{"part": merged(item.part, object{"text": ""})})
		}
		if item.stream != "" {
			for _, part := range halves(item.text) {
				emit(item.stream+".delta", at, object{"delta": part})
			}
			emit(item.stream+".done", at, object{item.field: item.text})
		}
		if item.part != nil {
			emit(item.partEvent+".done", at, object{"part": item.part})
		}
		emit("response.output_item.done", object{"output_index": i, "item": item.done})
	}
	response, status := r.ended(req, reply, id, items)
	emit("response."+status, object{"response": response})
	return events
}

func merged(objects ...object) object {
	all := object{}
	for _, o := range objects {
		maps.Copy(all, o)
	}
	return all
}

func (r responses) errorEvent(e *Error) string {
	if e.Body != "" {
		return "event: error\ndata: " + e.Body + "\n\n"
	}
	return named("error", object{"error": r.errorObject(e)})
}

func (responses) overflow(req *Request, _ int) Reply {
	e := invalid("Your input exceeds the context window of this model. Please adjust your input and try again.").withCode("context_length_exceeded")
	if req.Stream {
		return Reply{After: 2, StreamError: e}
	}
	return Reply{Error: e}
}
