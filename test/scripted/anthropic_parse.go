package scripted

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// anthropicFields lists the fields of a request ("") and of each kind of block. Betas add more, so a request
// that asks for one is not held to the list.
var anthropicFields = map[string][]string{
	"": {
		"cache_control", "container", "diagnostics", "inference_geo", "max_tokens", "messages", "metadata", "model",
		"output_config", "service_tier", "speed", "stop_sequences", "stream", "system", "temperature", "thinking",
		"tool_choice", "tools", "top_k", "top_p",
	},
	"text":              {"type", "text", "citations", "cache_control"},
	"thinking":          {"type", "thinking", "signature"},
	"redacted_thinking": {"type", "data"},
	"tool_use":          {"type", "id", "name", "input", "caller", "toolset_name", "cache_control"},
	"tool_result":       {"type", "tool_use_id", "content", "is_error", "toolset_name", "cache_control"},
}

// anthropicParser walks a request in the order of its prefix: tools, system, messages.
type anthropicParser struct {
	*Request
	beta    bool
	markers int
	callIDs map[string]bool
}

func (anthropic) parse(req *Request, body gjson.Result) *Error {
	p := anthropicParser{Request: req, beta: req.Header.Get("Anthropic-Beta") != "", callIDs: map[string]bool{}}
	fields := body.Map()
	req.RunID = fields["metadata"].Get("user_id").Str
	req.MaxTokens = int(fields["max_tokens"].Int())
	switch {
	case req.Header.Get("Anthropic-Version") == "":
		return invalid("anthropic-version: header is required")
	case req.MaxTokens < 1 && !countsTokens(req.Path):
		return invalid("max_tokens: Field required")
	case len(req.RunID) > 512:
		return invalid("metadata.user_id: String should have at most 512 characters")
	}
	if err := p.check("", "", fields); err != nil {
		return err
	}
	if err := p.tools(fields["tools"]); err != nil {
		return err
	}
	if err := p.system(fields["system"]); err != nil {
		return err
	}
	for i, m := range fields["messages"].Array() {
		if err := p.turn(fmt.Sprintf("messages.%d", i), m); err != nil {
			return err
		}
	}
	return p.finish()
}

// check refuses unknown fields and counts cache markers.
func (p *anthropicParser) check(path, kind string, fields map[string]gjson.Result) *Error {
	if fields["cache_control"].IsObject() {
		p.markers++
	}
	if known, ok := anthropicFields[kind]; ok && !p.beta {
		for name := range fields {
			if !slices.Contains(known, name) {
				return invalid("%s%s: Extra inputs are not permitted", path, name)
			}
		}
	}
	return nil
}

// bind extends the prefix that later thinking blocks are signed over. Cache markers are no part of it.
func (p *anthropicParser) bind(parts ...string) { p.prefix = digest(append(parts, p.prefix)...) }

func (p *anthropicParser) tools(tools gjson.Result) *Error {
	for i, tool := range tools.Array() {
		fields := tool.Map()
		name, schema, kind := fields["name"].Str, fields["input_schema"], fields["type"].Str
		switch {
		case !identifier.MatchString(name) || len(name) > 128:
			return invalid("tools.%d.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'", i)
		case p.HasTool(name):
			return invalid("tools: Tool names must be unique.")
		case topLevelUnion(schema):
			return invalid("tools.%d.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level", i)
		case (kind == "" || kind == "custom") && schema.Get("type").Str != "object":
			return invalid("tools.%d.custom.input_schema.type: Input should be 'object'", i)
		}
		if fields["cache_control"].IsObject() {
			p.markers++
		}
		p.Tools = append(p.Tools, name)
		p.size += len(tool.Raw)
		p.bind(name, fields["description"].Str, schema.Raw)
	}
	return nil
}

func (p *anthropicParser) system(system gjson.Result) *Error {
	for i, block := range blocks(system) {
		text := block["text"].Str
		if text == "" && system.IsArray() {
			return invalid("system: text content blocks must be non-empty")
		}
		if err := p.check(fmt.Sprintf("system.%d.", i), "text", block); err != nil {
			return err
		}
		// Claude Code's attribution line changes with each request, and the API takes it off.
		if !strings.HasPrefix(text, "x-anthropic-billing-header:") {
			p.addSystem(text)
			p.bind(text)
		}
	}
	return nil
}

// blocks reads content that is a string or a list of blocks.
func blocks(content gjson.Result) []map[string]gjson.Result {
	if content.Type == gjson.String {
		return []map[string]gjson.Result{{"type": {Type: gjson.String, Str: "text"}, "text": content}}
	}
	var list []map[string]gjson.Result
	for _, block := range content.Array() {
		list = append(list, block.Map())
	}
	return list
}

func (p *anthropicParser) turn(path string, m gjson.Result) *Error {
	role, content := Role(m.Get("role").Str), blocks(m.Get("content"))
	switch {
	case role == "system":
		p.addSystem(textOf(m.Get("content")))
		return nil
	case role != User && role != Assistant:
		return invalid("%s.role: Input should be 'user' or 'assistant'", path)
	case len(content) == 0:
		return invalid("%s: %s messages must have non-empty content", path, role)
	case content[len(content)-1]["type"].Str == "thinking":
		return invalid("%s: The final block in an assistant message cannot be `thinking`.", path)
	}
	for i, block := range content {
		at := fmt.Sprintf("%s.content.%d", path, i)
		if err := p.check(at+".", block["type"].Str, block); err != nil {
			return err
		}
		if err := cmp.Or(p.addPart(block), p.addContent(block["content"])); err != nil {
			return err
		}
		if problem := p.block(role, block); problem != "" {
			return invalid("%s: %s", at, problem)
		}
	}
	return nil
}

// block adds one content block to the request, or says what is wrong with it.
func (p *anthropicParser) block(role Role, b map[string]gjson.Result) string {
	switch kind := b["type"].Str; kind {
	case "text":
		text := b["text"].Str
		if text == "" {
			return "text content blocks must be non-empty"
		}
		if strings.TrimSpace(text) == "" {
			return "text content blocks must contain non-whitespace text"
		}
		p.addText(role, text)
		p.bind(string(role), text)
		if role == User {
			return p.checkPending()
		}
		return checkCitations(b["citations"])
	case "server_tool_use":
		p.message(Assistant)
		p.pending = append(p.pending, pendingSearch{b["id"].Str, b["input"].Get("query").Str})
		p.bind(b["id"].Str)
	case "web_search_tool_result":
		return p.searchResult(b)
	case "thinking":
		return p.thinking(b)
	case "tool_use":
		return p.toolUse(role, ToolCall{ID: b["id"].Str, Name: b["name"].Str, Input: b["input"].Raw})
	case "tool_result":
		if b["is_error"].Bool() && b["content"].IsArray() && b["content"].Get(`#(type!="text")`).Exists() {
			return "tool_result: all content must be type `text` if `is_error` is true"
		}
		return p.toolResult(role, ToolResult{ID: b["tool_use_id"].Str, Text: textOf(b["content"]), IsError: b["is_error"].Bool()})
	case "":
		return "type: Field required"
	default:
		p.message(role)
		p.bind(kind)
	}
	return ""
}

func (p *anthropicParser) thinking(b map[string]gjson.Result) string {
	signature := b["signature"].Str
	content, prefix, _ := strings.Cut(signature, ".")
	switch {
	case !b["thinking"].Exists():
		return "thinking.thinking: Field required"
	case signature == "":
		return "thinking.signature: Field required"
	case content != digest(b["thinking"].Str):
		return "Invalid `signature` in `thinking` block"
	case prefix != p.prefix:
		return "Invalid `signature` in `thinking` block. The block is bound to a different conversation. Remove the block, " +
			"or set `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\"."
	}
	p.message(Assistant).Thought = true
	p.bind(signature)
	return ""
}

func (p *anthropicParser) toolUse(role Role, call ToolCall) string {
	switch {
	case role != Assistant:
		return "`tool_use` blocks can only appear in `assistant` messages"
	case !identifier.MatchString(call.ID):
		return "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
	case p.callIDs[call.ID]:
		return "`tool_use` ids must be unique"
	case !strings.HasPrefix(call.Input, "{"):
		return "tool_use.input: Input should be a valid dictionary"
	}
	p.callIDs[call.ID] = true
	p.addCall(call)
	p.bind(call.ID, call.Name, call.Input)
	return ""
}

func (p *anthropicParser) toolResult(role Role, result ToolResult) string {
	switch {
	case role != User:
		return "`tool_result` blocks can only appear in `user` messages"
	case p.message(User).Text != "":
		return "`tool_result` blocks must come before any text in their message"
	case result.IsError && result.Text == "":
		return "tool_result: content cannot be empty if `is_error` is true"
	}
	p.addResult(result)
	p.bind(result.ID, result.Text, fmt.Sprint(len(p.Media)))
	return ""
}

func (p *anthropicParser) finish() *Error {
	switch at, unanswered, orphan := p.unpaired(); {
	case len(p.Messages) == 0:
		return invalid("messages: at least one message is required")
	case unanswered != "":
		return invalid("messages.%d: `tool_use` ids were found without `tool_result` blocks immediately after: %s. "+
			"Each `tool_use` block must have a corresponding `tool_result` block in the next message.", at, unanswered)
	case orphan != "":
		return invalid("messages.%d: unexpected `tool_use_id` found in `tool_result` blocks: %s. "+
			"Each `tool_result` block must have a corresponding `tool_use` block in the previous message.", at, orphan)
	case p.Last().Role != User && !countsTokens(p.Path) && !p.mayBePaused():
		return invalid("This model does not support assistant message prefill. The conversation must end with a user message.")
	case p.markers > 4:
		return invalid("A maximum of 4 blocks with cache_control may be provided. Found %d.", p.markers)
	}
	return p.checkAnthropicMedia()
}
