package loop

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/provider"
)

// An open model writes its reasoning and its tool calls as text with markup, which its server is to take
// out. When the server misses some, the reply looks like an answer.

var (
	// callMarkup has the ways in which the model families open a call.
	callMarkup = regexp.MustCompile(strings.Join([]string{
		`<(\w+:)?(tool_calls?|tool_use|function_calls?)>\s*([<{\[]|[\w.-]+\s*[<{(]|\z)`,
		`<function=[\w.-]+>`,
		`<(invoke|function) name="`,
		`</function>\s*</tool_call>\z`,
		`(?m:^)(functions\.[\w-]+:\d+\s*\{|[\w.-]+\[ARGS\]|Action: *[\w.-]+\s+Action Input:)`,
		`\[TOOL_CALLS\]\s*[\[{\w]`,
		`<\|(python_tag|tool_calls?\w*)\|?>`,
		`<｜(tool▁call|DSML｜)`,
		`\bto=functions\.\w`,
	}, "|"))
	// reasoning runs from the start to the end of the thoughts. Some chat templates open those themselves.
	reasoning = regexp.MustCompile(`(?s)\A\s*(<(seed:)?think(ing)?>.*?(</(seed:)?think(ing)?>|\z)|` +
		`\[THINK\].*?(\[/THINK\]|\z)|` +
		`(<\|start\|>assistant)?<\|channel\|>.*?(final<\|message\|>|\z))\s*`)
	endOfThoughts = regexp.MustCompile(`(?m)(^</think>[ \t]*$|[.!?]</think>)\s*`)
	endOfTurn     = regexp.MustCompile(`\s*(<\|(im_end|eot_id|end|return|endoftext)\|>|<end_of_turn>)\s*\z`)

	quoted = regexp.MustCompile("(?s)```.*?```|`[^`\n]+`")
	// wrapper finds what models put around a call at the end of a reply: a block of code, or a tag of their own.
	wrapper = regexp.MustCompile("(?m)^```\\w*[ \\t]*$|</?[\\w:-]+>[ \\t]*$|^<[\\w:-]+>")
	// namedCall is a tool's name with its arguments in Python, as Llama writes them, or in JSON.
	namedCall = regexp.MustCompile(`(?s)\A\[?([\w.-]+)(\(\s*\w+\s*=.*\)\]?|\{\s*".*\})\z`)
	// partStart finds the lines at which a call may start.
	partStart = regexp.MustCompile(`(?m)^(?:[{\[]|[\w.-]+[({])`)
	onlyFence = regexp.MustCompile("(?s)\\A```\\w*\\s*(.*?)\\s*```\\z")
)

// withoutReasoning returns the part of a reply that is meant for the reader.
func withoutReasoning(text string) string {
	text = reasoning.ReplaceAllString(text, "")
	end := endOfThoughts.FindStringIndex(blankQuotes(text))
	if end != nil && !strings.Contains(text[:end[0]], "<think>") {
		text = text[end[1]:]
	}
	return endOfTurn.ReplaceAllString(text, "")
}

// blankQuotes hides what a reply quotes as code, and keeps the offsets of the rest.
func blankQuotes(text string) string {
	return quoted.ReplaceAllStringFunc(text, func(code string) string { return strings.Repeat("~", len(code)) })
}

// leaksCall reports whether a reply has a tool call in its text. One that only quotes the markup has not.
func leaksCall(text string, offered []provider.Tool) bool {
	text = strings.TrimSpace(text)
	if callMarkup.MatchString(blankQuotes(text)) || strings.HasPrefix(text, "```tool_") {
		return true
	}
	// A reply that is one block of code and nothing else is not quoting.
	if strings.Count(text, "```") == 2 {
		text = onlyFence.ReplaceAllString(text, "$1")
	}
	start := callMarkup.FindStringIndex(text)
	if start != nil && start[0] == 0 {
		return true
	}
	// Some models write a call as bare JSON, by itself or on the last line.
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	return isCallInJSON(text, offered) || isCallInJSON(lastLine, offered) || endsWithCall(text, offered)
}

// endsWithCall reports whether a reply ends with a call that has no known markup. A model that means to call a tool
// stops there, as in "I'll read it first." and then a block of JSON. One that shows an example goes on to explain it.
func endsWithCall(text string, offered []provider.Tool) bool {
	const mostStarts = 20
	isLastTag := func(name string) bool { return strings.HasSuffix(text, "</"+name+">") }
	if slices.ContainsFunc(namesOf(offered), isLastTag) {
		return true
	}
	text = strings.TrimSpace(wrapper.ReplaceAllString(text, "\n"))
	starts := partStart.FindAllStringIndex(text, -1)
	return slices.ContainsFunc(starts[max(len(starts)-mostStarts, 0):], func(start []int) bool {
		rest := text[start[0]:]
		call := namedCall.FindStringSubmatch(rest)
		if call != nil {
			// The name must be exact, since read(size=1) is ordinary code.
			return slices.Contains(namesOf(offered), call[1])
		}
		return gjson.Valid(rest) && isCallInJSON(rest, offered)
	})
}

func isCallInJSON(text string, offered []provider.Tool) bool {
	if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return false
	}
	call := gjson.Parse(text)
	if call.Get("tool_calls").IsArray() {
		call = call.Get("tool_calls")
	}
	if call.IsArray() {
		call = call.Get("0")
	}
	if call.Get("function").IsObject() {
		call = call.Get("function")
	}
	has := func(field string) bool { return call.Get(field).Exists() }
	hasArguments := slices.ContainsFunc([]string{"arguments", "args", "parameters", "input"}, has)
	name := cmp.Or(call.Get("name").Str, call.Get("tool").Str)
	return hasArguments && slices.Contains(namesOf(offered), resolveTool(name, offered))
}
