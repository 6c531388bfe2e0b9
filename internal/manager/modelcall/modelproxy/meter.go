package modelproxy

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

// The bounds of a reply's summary.
const (
	maxSummaryText  = 8 << 10
	maxSummaryTools = 16
	maxSummaryField = 1 << 10
	// maxCount keeps a server's nonsense from overflowing the sums.
	maxCount = 1 << 32
)

// meter reads a reply for its usage, its summary, and whether it is complete.
type meter struct {
	api   v1alpha1.API
	usage journal.Usage
	// searches counts the provider's own web searches.
	searches int64
	// counted is whether the provider has reported the output's tokens. Until then size, in bytes, stands in.
	counted bool
	size    int64
	stop    string
	// over is whether the last event of a stream has come.
	over bool
	// failure is the JSON of an error within the reply.
	failure string

	text      []byte
	tools     []protocol.ToolSummary
	moreTools bool
}

func (m *meter) complete() bool { return m.over && m.stop != "" && m.failure == "" }

// event reads the data of one server-sent event.
func (m *meter) event(data string) {
	doc := gjson.Parse(data)
	if doc.Get("error").Type != gjson.Null {
		m.fail(data)
		m.over = true
	}
	switch m.api {
	case v1alpha1.Anthropic:
		m.anthropicEvent(doc)
	case v1alpha1.OpenAIResponses:
		m.responsesEvent(doc)
	case v1alpha1.OpenAIChat:
		m.over = m.over || data == "[DONE]"
		m.chat(doc, "delta")
	}
}

// whole reads a reply that was not streamed.
func (m *meter) whole(body []byte) {
	if !validJSON(body) {
		return
	}
	doc := gjson.ParseBytes(body)
	m.over = true
	if doc.Get("error").Type != gjson.Null {
		m.fail(doc.Raw)
	}
	switch m.api {
	case v1alpha1.Anthropic:
		for block := range doc.Get("content").Values() {
			m.anthropicBlock(block, block.Get("input").Raw)
		}
		m.anthropicEnd(doc, doc.Get("usage"))
	case v1alpha1.OpenAIResponses:
		for item := range doc.Get("output").Values() {
			for part := range item.Get("content").Values() {
				m.addText(part.Get("text").Str)
			}
			m.responsesCall(item)
		}
		m.responsesEnd(doc)
	case v1alpha1.OpenAIChat:
		m.chat(doc, "message")
	}
}

func (m *meter) anthropicEvent(doc gjson.Result) {
	switch doc.Get("type").Str {
	case "message_start":
		m.anthropicUsage(doc.Get("message.usage"))
	case "content_block_start":
		m.anthropicBlock(doc.Get("content_block"), "")
	case "content_block_delta":
		delta := doc.Get("delta")
		m.addText(delta.Get("text").Str)
		m.addToolInput(delta.Get("partial_json").Str)
		m.size += int64(len(delta.Get("thinking").Str))
	case "message_delta":
		m.anthropicEnd(doc.Get("delta"), doc.Get("usage"))
	case "message_stop":
		m.over = true
	}
}

func (m *meter) anthropicBlock(block gjson.Result, input string) {
	m.addText(block.Get("text").Str)
	m.startTool(block.Get("name").Str)
	m.addToolInput(input)
}

func (m *meter) anthropicEnd(message, usage gjson.Result) {
	m.setStop(message.Get("stop_reason").Str)
	m.counted = m.counted || usage.Get("output_tokens").Exists()
	m.anthropicUsage(usage)
}

// anthropicUsage takes counts that are cumulative, and keeps those that are left out.
func (m *meter) anthropicUsage(usage gjson.Result) {
	u := &m.usage
	u.Input = cmp.Or(count(usage, "input_tokens"), u.Input)
	u.Output = cmp.Or(count(usage, "output_tokens"), u.Output)
	u.CacheRead = cmp.Or(count(usage, "cache_read_input_tokens"), u.CacheRead)
	u.CacheWrite = cmp.Or(count(usage, "cache_creation_input_tokens"), u.CacheWrite)
	m.searches = cmp.Or(count(usage, "server_tool_use.web_search_requests"), m.searches)
}

func (m *meter) responsesEvent(doc gjson.Result) {
	switch doc.Get("type").Str {
	case "response.output_text.delta", "response.refusal.delta":
		m.addText(doc.Get("delta").Str)
	case "response.output_item.done":
		// The item's deltas have been counted in the size already.
		size := m.size
		m.responsesCall(doc.Get("item"))
		m.size = size
	case "response.completed", "response.incomplete", "response.failed":
		m.over = true
		m.responsesEnd(doc.Get("response"))
	case "error":
		m.fail(doc.Raw)
		m.over = true
	default:
		m.size += int64(len(doc.Get("delta").Str))
	}
}

func (m *meter) responsesCall(item gjson.Result) {
	// Opening a page or looking within one is an item of this type too, but is no search.
	if item.Get("type").Str == "web_search_call" && cmp.Or(item.Get("action.type").Str, "search") == "search" {
		m.searches++
	}
	m.startTool(item.Get("name").Str)
	m.addToolInput(cmp.Or(item.Get("arguments").Str, item.Get("input").Str))
}

func (m *meter) responsesEnd(response gjson.Result) {
	m.openAIUsage(response.Get("usage"), "input_tokens", "output_tokens")
	status := response.Get("status").Str
	switch {
	case status == "completed", status == "incomplete":
		m.setStop(cmp.Or(response.Get("incomplete_details.reason").Str, status))
	case status == "failed":
		m.fail(`{"error":` + cmp.Or(response.Get("error").Raw, "null") + `}`)
	case status == "" && response.Get("output").IsArray(): // a compaction has no status
		m.stop = "completed"
	}
}

// chat reads a chunk or a whole completion, whose content is under field.
func (m *meter) chat(doc gjson.Result, field string) {
	m.openAIUsage(doc.Get("usage"), "prompt_tokens", "completion_tokens")
	choice := doc.Get("choices.0")
	content := choice.Get(field)
	m.addText(content.Get("content").Str)
	m.size += int64(len(cmp.Or(content.Get("reasoning_content").Str, content.Get("reasoning").Str)))
	for call := range content.Get("tool_calls").Values() {
		m.startTool(call.Get("function.name").Str)
		m.addToolInput(call.Get("function.arguments").Str)
	}
	m.setStop(choice.Get("finish_reason").Str)
	if providererror.GaveUp(m.stop) || choice.Get("error").Type != gjson.Null {
		m.fail(cmp.Or(choice.Raw, doc.Raw))
	}
}

// openAIUsage takes the last report. Its input includes the cached tokens.
func (m *meter) openAIUsage(usage gjson.Result, input, output string) {
	in, out := count(usage, input), count(usage, output)
	if in+out == 0 {
		return
	}
	u := &m.usage
	u.CacheRead = min(count(usage, input+"_details.cached_tokens"), in)
	u.CacheWrite = min(count(usage, input+"_details.cache_write_tokens"), in-u.CacheRead)
	u.Input = in - u.CacheRead - u.CacheWrite
	// xAI and Gemini bill reasoning, but count it only in the total.
	u.Output = max(out, count(usage, "total_tokens")-in)
	m.counted = true
}

func count(usage gjson.Result, path string) int64 {
	return min(max(usage.Get(path).Int(), 0), maxCount)
}

// copyOf returns the start of a text. It is a copy, since a part of a string would keep all of the event in memory.
func copyOf(text string, limit int) string { return strings.Clone(protocol.Cut(text, limit)) }

// setStop keeps the last stop reason that is not empty.
func (m *meter) setStop(reason string) {
	if reason != "" {
		m.stop = copyOf(reason, maxSummaryField)
	}
}

// fail keeps the first error.
func (m *meter) fail(errorJSON string) {
	if m.failure == "" {
		m.failure = copyOf(errorJSON, maxErrorReply)
	}
}

func (m *meter) addText(text string) {
	m.size += int64(len(text))
	m.text = append(m.text, text[:min(len(text), maxSummaryText-len(m.text))]...)
}

// startTool starts a tool call, unless name is empty.
func (m *meter) startTool(name string) {
	if name == "" {
		return
	}
	m.moreTools = len(m.tools) == maxSummaryTools
	if !m.moreTools {
		m.tools = append(m.tools, protocol.ToolSummary{Name: copyOf(name, maxSummaryField)})
	}
}

// addToolInput adds to the input of the newest tool call.
func (m *meter) addToolInput(input string) {
	m.size += int64(len(input))
	if len(m.tools) > 0 && !m.moreTools {
		tool := &m.tools[len(m.tools)-1]
		tool.Input += strings.Clone(input[:min(len(input), maxSummaryField-len(tool.Input))])
	}
}

// billed is the usage, with estimates for what the provider did not report of a call that it accepted.
func (m *meter) billed(estimatedInput int64) (u journal.Usage, estimated bool) {
	u = m.usage
	refused := m.failure != "" && m.size == 0
	if !refused && u.Input+u.CacheRead+u.CacheWrite == 0 {
		u.Input, estimated = estimatedInput, true
	}
	if !refused && !m.counted {
		u.Output, estimated = max(u.Output, (m.size+bytesPerToken-1)/bytesPerToken), true
	}
	return u, estimated
}
