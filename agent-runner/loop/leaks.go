package loop

import (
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
		`<(\w+:)?(tool_calls?|function_calls?)>\s*([<{\[]|[\w.-]+\s*[<{(]|\z)`,
		`<function=[\w.-]+>`,
		`<invoke name="`,
		`\[TOOL_CALLS\]\s*[\[{\w]`,
		`<\|(python_tag|tool_calls?\w*)\|?>`,
		`<｜(tool▁call|DSML｜)`,
		`\bto=functions\.\w`,
	}, "|"))
	// reasoning runs from the start to the end of the thoughts. Some chat templates open those themselves.
	reasoning = regexp.MustCompile(`(?s)\A\s*(<think(ing)?>.*?(</think(ing)?>|\z)|\[THINK\].*?(\[/THINK\]|\z)|` +
		`(<\|start\|>assistant)?<\|channel\|>.*?(final<\|message\|>|\z))\s*`)
	endOfThoughts = regexp.MustCompile(`(?m)^</think>[ \t]*$\s*`)
	endOfTurn     = regexp.MustCompile(`\s*(<\|(im_end|eot_id|end|return|endoftext)\|>|<end_of_turn>)\s*\z`)

	quoted    = regexp.MustCompile("(?s)```.*?```|`[^`\n]+`")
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
	return isCallInJSON(text, offered) || isCallInJSON(lastLine, offered)
}

func isCallInJSON(text string, offered []provider.Tool) bool {
	if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return false
	}
	call := gjson.Parse(text)
	if call.IsArray() {
		call = call.Get("0")
	}
	if call.Get("function").IsObject() {
		call = call.Get("function")
	}
	hasArguments := call.Get("arguments").Exists() || call.Get("parameters").Exists() || call.Get("input").Exists()
	return hasArguments && slices.Contains(namesOf(offered), resolveTool(call.Get("name").Str, offered))
}
