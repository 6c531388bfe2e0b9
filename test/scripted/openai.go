package scripted

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"
)

// openAI is what the Responses and Chat Completions dialects share.
type openAI struct{}

func (openAI) runID(req *Request, fields map[string]gjson.Result) *Error {
	key := fields["prompt_cache_key"].Str
	if len(key) > 64 {
		return invalid("Invalid 'prompt_cache_key': string too long. Expected a string with maximum length 64, "+
			"but got a string with length %d instead.", len(key)).withCode("string_above_max_length")
	}
	req.RunID = cmp.Or(fields["metadata"].Get("run_id").Str, key, fields["user"].Str)
	return nil
}

// function adds a function tool to the request.
func (openAI) function(req *Request, function gjson.Result) *Error {
	name := function.Get("name").Str
	switch {
	case !identifier.MatchString(name):
		return invalid("Invalid 'tools[%d].name': string does not match pattern. "+
			"Expected a string that matches the pattern '^[a-zA-Z0-9_-]+$'.", len(req.Tools)).withCode("invalid_value")
	case len(name) > 64:
		return invalid("Invalid 'tools[%d].name': string too long. Expected a string with maximum length 64.",
			len(req.Tools)).withCode("string_above_max_length")
	case topLevelUnion(function.Get("parameters")):
		return invalid("Invalid schema for function '%s': schema must have type 'object' and not have "+
			"'oneOf'/'anyOf'/'allOf' at the top level.", name).withCode("invalid_function_parameters")
	}
	req.Tools = append(req.Tools, name)
	req.size += len(function.Raw)
	return nil
}

func (openAI) errorObject(e *Error) object {
	kind, code := "invalid_request_error", e.Code
	switch {
	case e.Status == http.StatusTooManyRequests:
		kind, code = "requests", cmp.Or(code, "rate_limit_exceeded")
	case e.Status >= http.StatusInternalServerError:
		kind, code = "server_error", cmp.Or(code, "server_error")
	}
	body := object{"message": e.Message, "type": kind, "param": nil, "code": nil}
	if code != "" {
		body["code"] = code
	}
	return body
}

func (o openAI) errorBody(e *Error) string {
	return cmp.Or(e.Body, encode(object{"error": o.errorObject(e)}))
}

func (openAI) ping() string { return ": keep-alive\n\n" }

func (openAI) aboveCap(req *Request, limit int) *Error {
	return invalid("max_tokens is too large: %d. This model supports at most %d completion tokens, whereas you provided %[1]d.",
		req.MaxTokens, limit).withCode("invalid_value")
}

// created is the creation time of every reply, fixed so that equal requests get equal bytes.
const created = 1_790_000_000
