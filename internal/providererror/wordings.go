package providererror

import (
	"regexp"
	"strings"
)

// A wording is what some providers say for a class, in lower case.
type wording struct {
	class   Class
	quirk   Quirk
	pattern *regexp.Regexp
}

func says(class Class, patterns ...string) wording {
	return wording{class: class, pattern: regexp.MustCompile(strings.Join(patterns, "|"))}
}

func wants(quirk Quirk, patterns ...string) wording {
	w := says(Misspelled, patterns...)
	w.quirk = quirk
	return w
}

const (
	capField    = `max_(?:completion_|output_)?tokens`
	contextSize = `context[_ ]?(?:length|window|size|limit)`
)

// wordings are tried in order and before the status, which the same fault has many of.
var wordings = []wording{
	says(CapTooHigh, `can only afford (?P<limit>\d+)`),
	says(NoMoney, `insufficient[_ ](?:quota|balance|credits)`, `billing_error`,
		`credit[_ ]balance[_ ](?:is too low|exhausted)`,
		`reached your specified .*usage limits`, `(?:spend|usage)_limit_(?:reached|exceeded)`, `organization_on_hold`,
		`budget(?:_| has been )exceeded`, `crossed budget`, `quotaid=\S*perday`),
	wants(MaxCompletionTokens, `use .?max_completion_tokens.? instead`),
	wants(ReasoningContent, `reasoning_content.*(?:must be passed back|is missing)`, `missing .?reasoning_content`),
	wants(ThoughtSignature, `missing a .?thought_signature`),
	wants(NoUser,
		`(?:unknown|unsupported|unrecognized) (?:name|field|parameter|request argument supplied):? \W{0,2}user\b`),
	wants(NoReasoning, `encrypted content is not supported`),
	wants(PlainSchemas, `json schema conversion failed`),
	// llama.cpp and Ollama may send theirs with status 500.
	wants(NoImages, `not support (?:image|vision|multimodal)`, `images?(?: input)? (?:is|are) not supported`,
		`image_url is only supported by`, `unknown variant .image_url`, `not a multimodal model`, `at most 0 image`,
		`no endpoints found that support image`, `missing data required for image input`,
		`unsupported content part type.{0,30}image`),
	says(TooMuchMedia, `at most (?P<limit>\d+) image`, `too many images`, `too much media`, `number of images`),
	says(StaleReasoning, `invalid .?signature.? in .?thinking`, `thinking\.signature`,
		`thinking.? blocks .*cannot be modified`,
		`binding_mismatch`, `type 'reasoning' was provided without`, `without its required 'reasoning' item`,
		`invalid_encrypted_content`, `item with id '[rw]s_\w*' not found`,
		// Web searches are sent back in the same way, and have their words to fall back on.
		`invalid .?encrypted_(?:content|index)`, `without a corresponding .web_search_tool_result`),
	says(NoRoom, `exceed context limit: (?P<input>\d+) \+`, `\((?P<input>\d+) in the messages`,
		`\((?P<input>\d+) of text input(?:, (?P<input>\d+) of tool input)?`,
		`your request has (?P<input>\d+) input tokens`,
		// The input count in vLLM's message is only the least that would overflow.
		`you requested \d+ output tokens`, `request too large for .*(?:tpm|tokens per min)`),
	says(CapTooHigh, capField+`: \d+ > (?P<limit>\d+)`, `at most (?P<limit>\d+) (?:completion|output) tokens`,
		capField+`.*(?:<=|less than or equal to|at most) \D?(?P<limit>\d+)`,
		`range of `+capField+` (?:is|should be) \[\d+, (?P<limit>\d+)\]`),
	says(Overflow, `(?:exceed|maximum|longer than|greater than|too (?:long|large)).{0,60}`+contextSize,
		contextSize+`[_ ]?(?:has been )?exceeded`,
		`(?:prompt|input) (?:is )?too long`, `input tokens? (?:count .*)?exceed`, `maximum prompt length`,
		`reduce the length of the messages`,
		`request_too_large`, `tokens_limit_reached`),
	says(CapTooHigh, `(?:`+capField+`|maxoutputtokens).{0,80}(?:too (?:large|high)|above max|supported range)`),
	says(Refused, `code=content_(?:filter|policy_violation)`, `contentpolicyviolation`),
	// llama.cpp sends this with status 500.
	says(Invalid, `failed to parse tool call arguments`),
}

var (
	// windowWording finds the size of the context window, and delayWording how long to wait.
	windowWording = regexp.MustCompile(`tokens > (\d+) maximum|maximum (?:context|prompt) length is (\d+)|` +
		`configured limit of (\d+)|n_ctx=(\d+)|context size \((\d+)|tokens allowed \((\d+)|` +
		`context limit: \d+ \+ \d+ > (\d+)|\(tpm\): limit (\d+)`)
	delayWording = regexp.MustCompile(`(?:retrydelay=|try again in |retry (?:after|in) )` +
		`((?:[\d.]+(?:ms|h|m|s))+\b|[\d.]+ second)`)
	codeWording = regexp.MustCompile(`(?m)^(?:type|code|status_code)=(?:([45]\d\d)|(\w+))$`)
	// typeStatus gives an error within a stream the status that it would have had before it.
	typeStatus = map[string]int{"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403,
		"invalid_prompt": 400, "not_found_error": 404, "rate_limit_error": 429}
)
