package modelproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
)

// withheld are the fields with which a caller could pick another model or endpoint at a router, or start work
// that is billed after the reply has ended.
var withheld = []string{"api_base", "api_key", "background", "base_url", "fallbacks", "models"}

var capFields = []string{"max_tokens", "max_completion_tokens", "max_output_tokens"}

// maxFields is several times what any API defines.
const maxFields = 256

// shaped is a request body with the AgentModel's settings in it.
type shaped struct {
	json []byte
	streaming
	outputCap int64
}

// streaming is what a request says about its reply's form.
type streaming struct {
	stream bool
	// hideUsage is set where the proxy asked for a Chat stream's usage chunk and the caller did not.
	hideUsage bool
}

// fields are a JSON object's members, as raw JSON.
type fields map[string]string

// shape rebuilds the body's top level, where each field then occurs once however the provider resolves
// duplicates or case. The values that it does not set stay byte for byte.
func shape(body []byte, spec *v1alpha1.AgentModelSpec, e endpoint) (shaped, *failure) {
	doc := gjson.ParseBytes(body)
	if !doc.IsObject() || !validJSON(body) {
		return shaped{}, failf(http.StatusBadRequest, "the request body is not a JSON object")
	}
	f := fields{}
	doc.ForEach(func(name, value gjson.Result) bool {
		f[folded(name.Str)] = value.Raw
		return len(f) <= maxFields
	})
	if len(f) > maxFields {
		return shaped{}, failf(http.StatusBadRequest, "the request body has more than %d fields", maxFields)
	}
	for _, name := range withheld {
		delete(f, name)
	}
	var s shaped
	s.stream = f["stream"] == "true"
	if s.stream && spec.API == v1alpha1.OpenAIChat && !gjson.Get(f["stream_options"], "include_usage").Bool() {
		f["stream_options"] = `{"include_usage":true}`
		s.hideUsage = true
	}
	if e.generates {
		for name, value := range spec.RequestFields {
			if value.Raw == nil {
				delete(f, name)
			} else {
				f[name] = string(value.Raw)
			}
		}
		f.capOutput(int64(spec.MaxOutputTokens))
	}
	s.outputCap = f.outputCap(int64(spec.MaxOutputTokens))
	f["model"] = quote(spec.Model)
	s.json = f.encode()
	return s, nil
}

// folded is the field that a server written in Go would take a name for. Every API's own names are lower case.
func folded(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// validJSON prefers gjson's check, which is several times as fast but recurses without a bound.
func validJSON(data []byte) bool {
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > 10_000 {
		return json.Valid(data)
	}
	return gjson.ValidBytes(data)
}

// minThinkingBudget is the least that Anthropic takes.
const minThinkingBudget = 1024

func (f fields) capOutput(limit int64) {
	for _, name := range capFields {
		if limit == 0 || gjson.Parse(f[name]).Float() <= float64(limit) {
			continue
		}
		f[name] = strconv.FormatInt(limit, 10)
		// Anthropic refuses a thinking budget that leaves no room under the cap.
		if gjson.Get(f["thinking"], "budget_tokens").Int() >= limit {
			f["thinking"] = `{"type":"enabled","budget_tokens":` + strconv.FormatInt(limit/2, 10) + `}`
			if limit/2 < minThinkingBudget {
				delete(f, "thinking")
			}
		}
	}
}

// assumedOutputCap stands in where neither the request nor the AgentModel says how long a reply may be.
const assumedOutputCap = 32_000

// outputCap returns the most tokens that the request asks for, in all of its choices.
func (f fields) outputCap(modelCap int64) int64 {
	const mostChoices = 128
	var asked int64
	for _, name := range capFields {
		asked = max(asked, gjson.Parse(f[name]).Int())
	}
	choices := min(max(gjson.Parse(f["n"]).Int(), 1), mostChoices)
	return choices * min(cmp.Or(asked, modelCap, assumedOutputCap), maxCount)
}

func (f fields) encode() []byte {
	size := 0
	for name, value := range f {
		size += len(name) + len(value) + len(`,"":`)
	}
	out := append(make([]byte, 0, size+1), '{')
	for i, name := range slices.Sorted(maps.Keys(f)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, quote(name)...)
		out = append(out, ':')
		out = append(out, f[name]...)
	}
	return append(out, '}')
}
