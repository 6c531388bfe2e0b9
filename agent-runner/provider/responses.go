package provider

import (
	"cmp"
	"encoding/json"
	"iter"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

type responsesRequest struct {
	Model     string `json:"model"`
	MaxTokens int    `json:"max_output_tokens"`
	Stream    bool   `json:"stream"`
	// Store is off: the journal holds the conversation, with its reasoning encrypted.
	Store    bool     `json:"store"`
	Include  []string `json:"include,omitempty"`
	Metadata struct {
		RunID string `json:"run_id"`
	} `json:"metadata"`
	CacheKey     string            `json:"prompt_cache_key,omitempty"`
	Tools        []json.RawMessage `json:"tools,omitempty"`
	Instructions string            `json:"instructions,omitempty"`
	Input        []json.RawMessage `json:"input"`
}

type responsesTool struct {
	Type string `json:"type"`
	function
	// Strict is off, since it would make every argument required.
	Strict bool `json:"strict"`
}

// function is a Tool as both of OpenAI's APIs spell it.
type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"parameters"`
}

type responsesItem struct {
	Type      string          `json:"type"`
	Role      Role            `json:"role,omitempty"`
	Content   string          `json:"content,omitempty"`
	CallID    string          `json:"call_id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"`
}

func encodeResponses(request Request) ([]byte, error) {
	body := responsesRequest{Model: request.Model.ID, MaxTokens: request.MaxTokens, Stream: true}
	body.Instructions = request.System
	if request.Quirks&providererror.NoReasoning == 0 {
		body.Include = []string{"reasoning.encrypted_content"}
	}
	body.Metadata.RunID = request.RunID
	if request.Cache {
		body.CacheKey = protocol.Cut(request.RunID, 64)
	}
	for _, tool := range request.Tools {
		if isSearch(tool) {
			body.Tools = append(body.Tools, json.RawMessage(responsesSearch))
			body.Include = append(body.Include, "web_search_call.action.sources")
		} else {
			body.Tools = append(body.Tools, marshal(responsesTool{Type: "function", function: function(tool)}))
		}
	}
	for _, message := range request.Messages {
		body.Input = append(body.Input, items(message, request.Contents)...)
	}
	return json.Marshal(body)
}

func items(message Message, contents Contents) (input []json.RawMessage) {
	if message.Role == Result {
		item := responsesItem{Type: "function_call_output", CallID: message.CallID}
		item.Output = contents.responsesOutput(message)
		return append(input, marshal(item))
	}
	if message.Native != nil {
		return withCalls(message, "function_call", func(item json.RawMessage, call protocol.ToolCall) json.RawMessage {
			return set(set(set(item, "call_id", call.ID), "name", call.Name), "arguments", string(call.Input))
		})
	}
	if !blank(message.Text) {
		input = append(input, marshal(responsesItem{Type: "message", Role: message.Role, Content: message.Text}))
	}
	for _, call := range message.Calls {
		item := responsesItem{Type: "function_call", CallID: call.ID, Name: call.Name, Arguments: string(call.Input)}
		input = append(input, marshal(item))
	}
	return input
}

// resultText marks a failed call in words, since OpenAI's APIs have no field for that.
func resultText(result Message) string {
	if result.IsError {
		return "Error: " + result.Text
	}
	return result.Text
}

var incompleteStops = map[string]Stop{"max_output_tokens": Length, "": Length, "content_filter": Refused}

func decodeResponses(events iter.Seq[gjson.Result]) (d draft) {
	var output []gjson.Result
	for event := range events {
		kind := event.Get("type").Str
		switch kind {
		case "response.output_item.done":
			output = append(output, event.Get("item"))
		case "response.completed", "response.incomplete", "response.failed":
			response := event.Get("response")
			status := response.Get("status").Str
			if kind == "response.failed" || status == "failed" || status == "cancelled" || has(response, "error") {
				return draft{failure: cmp.Or(response.Get("error").String(), "the response failed")}
			}
			d.Stop = Done
			if kind == "response.incomplete" || status == "incomplete" {
				d.Refusal = response.Get("incomplete_details.reason").Str
				d.Stop = cmp.Or(incompleteStops[d.Refusal], Paused)
			}
			d.InputTokens = int(response.Get("usage.input_tokens").Int())
			d.OutputTokens = int(response.Get("usage.output_tokens").Int())
			// An item that was cut off may have had no event of its own.
			all := response.Get("output").Array()
			if len(all) > len(output) {
				output = append(output, all[len(output):]...)
			}
		default:
			if kind == "error" || has(event, "error") {
				return draft{failure: event.Raw}
			}
		}
	}
	if d.Stop != "" {
		d.addItems(output)
	}
	return d
}

func (d *draft) addItems(output []gjson.Result) {
	plain, answered := true, false
	for _, item := range output {
		native := json.RawMessage(item.Raw)
		switch item.Get("type").Str {
		case "message":
			plain = plain && !has(item, "phase") && !has(item, "content.0.annotations.0")
			// What a model says on its way to the final answer is not part of it.
			if item.Get("phase").Str == "final_answer" && !answered {
				d.Text, answered = "", true
			}
			for _, part := range item.Get("content").Array() {
				d.Text += part.Get("text").Str
				if part.Get("type").Str == "refusal" {
					d.Stop, d.Refusal = Refused, part.Get("refusal").Str
				}
			}
		case "function_call":
			d.Calls = append(d.Calls, protocol.ToolCall{ID: item.Get("call_id").Str, Name: item.Get("name").Str,
				Input: json.RawMessage(item.Get("arguments").String())})
			native = without(item.Raw, "call_id", "name", "arguments")
		case "web_search_call":
			plain, d.Text = false, NewParagraph(d.Text)
		default:
			plain = false
		}
		d.Native = append(d.Native, native)
	}
	// Reasoning is refused without the item that follows it.
	for n := len(d.Native); n > 0 && typeOf(d.Native[n-1]) == "reasoning"; n-- {
		d.Native = d.Native[:n-1]
	}
	if plain {
		d.Native = nil
	}
}
