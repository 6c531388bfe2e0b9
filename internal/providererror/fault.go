// Package providererror tells what kind of fault a provider's error is, from its body first and its status second.
package providererror

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
)

// Class is a kind of fault. Each has one rule.
type Class string

// The classes.
const (
	// Busy is a rate limit, an overload, a server's error or a broken stream.
	Busy Class = "Busy"
	// Truncated is a reply cut off at the cap, and Paused one cut off for another reason.
	Truncated Class = "Truncated"
	Paused    Class = "Paused"
	Empty     Class = "Empty"
	// Overflow is input that is too long by itself, and NoRoom input that is too long with the cap.
	Overflow Class = "Overflow"
	NoRoom   Class = "NoRoom"
	// CapTooHigh is a cap above what the model or the balance allows.
	CapTooHigh Class = "CapTooHigh"
	// StaleReasoning is reasoning state that the provider does not take back.
	StaleReasoning Class = "StaleReasoning"
	// Misspelled is a request that this server wants in another form.
	Misspelled   Class = "Misspelled"
	NoMoney      Class = "NoMoney"
	Unauthorized Class = "Unauthorized"
	Refused      Class = "Refused"
	Invalid      Class = "Invalid"
)

// Quirk is a set of the ways in which a server departs from others with its API.
type Quirk uint

// The quirks.
const (
	// MaxCompletionTokens is for OpenAI's reasoning models, which refuse max_tokens. It is not the
	// default because Ollama and DeepSeek ignore it.
	MaxCompletionTokens Quirk = 1 << iota
	// ReasoningContent is for DeepSeek, which wants that field in every assistant message.
	ReasoningContent
	// ThoughtSignature is for Gemini, which wants one on calls that it did not make.
	ThoughtSignature
	// NoUser is for servers that refuse the user field.
	NoUser
	// NoReasoning is for models that have none, and refuse to be asked for it on the Responses API.
	NoReasoning
	// PlainSchemas is for llama.cpp, which makes a grammar of each tool's schema and cannot for every valid one.
	PlainSchemas
)

// LeastCap is the smallest output cap that every API takes.
const LeastCap = 16

// Fault is what went wrong with a call. A number that the provider did not give is zero.
type Fault struct {
	Class Class
	// Words are the provider's own, on one line.
	Words  string
	Status int
	// Window, Input and Limit are the tokens that fit in a request, that were sent, and that may be asked for.
	Window, Input, Limit int
	RetryAfter           time.Duration
	Quirk                Quirk
}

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
	says(NoMoney, `insufficient[_ ](?:quota|balance|credits)`, `billing_error`, `credit[_ ]balance[_ ](?:is too low|exhausted)`,
		`reached your specified .*usage limits`, `(?:spend|usage)_limit_(?:reached|exceeded)`, `organization_on_hold`,
		`budget(?:_| has been )exceeded`, `crossed budget`, `quotaid=\S*perday`),
	wants(MaxCompletionTokens, `use .?max_completion_tokens.? instead`),
	wants(ReasoningContent, `reasoning_content.*(?:must be passed back|is missing)`, `missing .?reasoning_content`),
	wants(ThoughtSignature, `missing a .?thought_signature`),
	wants(NoUser, `(?:unknown|unsupported|unrecognized) (?:name|field|parameter|request argument supplied):? \W{0,2}user\b`),
	wants(NoReasoning, `encrypted content is not supported`),
	wants(PlainSchemas, `json schema conversion failed`),
	says(StaleReasoning, `invalid .?signature.? in .?thinking`, `thinking\.signature`, `thinking.? blocks .*cannot be modified`,
		`binding_mismatch`, `type 'reasoning' was provided without`, `without its required 'reasoning' item`,
		`invalid_encrypted_content`, `item with id 'rs_\w*' not found`),
	says(NoRoom, `exceed context limit: (?P<input>\d+) \+`, `\((?P<input>\d+) in the messages`,
		`\((?P<input>\d+) of text input(?:, (?P<input>\d+) of tool input)?`, `your request has (?P<input>\d+) input tokens`,
		// The input count in vLLM's message is only the least that would overflow.
		`you requested \d+ output tokens`, `request too large for .*(?:tpm|tokens per min)`),
	says(CapTooHigh, capField+`: \d+ > (?P<limit>\d+)`, `at most (?P<limit>\d+) (?:completion|output) tokens`,
		capField+`.*(?:<=|less than or equal to|at most) \D?(?P<limit>\d+)`, `range of `+capField+` (?:is|should be) \[\d+, (?P<limit>\d+)\]`),
	says(Overflow, `(?:exceed|maximum|longer than|greater than|too (?:long|large)).{0,60}`+contextSize, contextSize+`[_ ]?(?:has been )?exceeded`,
		`(?:prompt|input) (?:is )?too long`, `input tokens? (?:count .*)?exceed`, `maximum prompt length`, `reduce the length of the messages`,
		`request_too_large`, `tokens_limit_reached`),
	says(CapTooHigh, `(?:`+capField+`|maxoutputtokens).{0,80}(?:too (?:large|high)|above max|supported range)`),
	says(Refused, `code=content_(?:filter|policy_violation)`, `contentpolicyviolation`),
	// llama.cpp sends this with status 500.
	says(Invalid, `failed to parse tool call arguments`),
}

var (
	windowWording = regexp.MustCompile(`tokens > (\d+) maximum|maximum (?:context|prompt) length is (\d+)|configured limit of (\d+)|` +
		`n_ctx=(\d+)|context size \((\d+)|tokens allowed \((\d+)|context limit: \d+ \+ \d+ > (\d+)|\(tpm\): limit (\d+)`)
	delayWording = regexp.MustCompile(`(?:retrydelay=|try again in |retry (?:after|in) )((?:[\d.]+(?:ms|h|m|s))+\b|[\d.]+ second)`)
	codeWording  = regexp.MustCompile(`(?m)^(?:type|code|status_code)=(?:([45]\d\d)|(\w+))$`)
	// typeStatus gives an error within a stream the status that it would have had before it.
	typeStatus = map[string]int{"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403,
		"invalid_prompt": 400, "not_found_error": 404, "rate_limit_error": 429}
)

// OfError classifies a provider's error, whose status is 200 if it came within a stream. A Retry-After
// that is a date is counted from now.
func OfError(status int, header http.Header, content string, now time.Time) Fault {
	var body fields
	body.read("", protocol.Cut(content, 64<<10), 8)
	text := strings.ToLower(body.text.String())
	fault := Fault{Status: status, Words: OneLine(cmp.Or(strings.Join(body.messages, ": "), content)),
		RetryAfter: retryAfter(header, text, now)}
	if status == http.StatusOK {
		for _, match := range codeWording.FindAllStringSubmatch(text, -1) {
			fault.Status = cmp.Or(number(match[1]), typeStatus[match[2]], fault.Status)
		}
	} else {
		fault.Words = strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", status, fault.Words), ": ")
	}
	if !fault.match(text) {
		fault.Class = ofStatus(fault.Status, header, text)
	}
	if match := windowWording.FindStringSubmatch(text); match != nil && (fault.Class == Overflow || fault.Class == NoRoom) {
		if fault.Window = number(strings.Join(match[1:], "")); fault.Input >= fault.Window {
			fault.Class = Overflow
		}
	}
	return fault
}

func (f *Fault) match(text string) bool {
	for _, w := range wordings {
		match := w.pattern.FindStringSubmatch(text)
		if match == nil {
			continue
		}
		f.Class, f.Quirk = w.class, w.quirk
		for i, name := range w.pattern.SubexpNames() {
			switch name {
			case "input":
				f.Input += number(match[i])
			case "limit":
				f.Limit += number(match[i])
			}
		}
		if strings.Contains(match[0], "afford") && f.Limit < LeastCap {
			f.Class, f.Limit = NoMoney, 0
		}
		return true
	}
	return false
}

func ofStatus(status int, header http.Header, text string) Class {
	switch should := header.Get("X-Should-Retry"); {
	case should == "true", status == http.StatusPaymentRequired && header.Get("Retry-After") != "":
		return Busy
	case status == http.StatusPaymentRequired, status == http.StatusForbidden && strings.Contains(text, "quota"):
		return NoMoney
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusBadRequest && strings.Contains(text, "api_key_invalid"):
		return Unauthorized
	case status == http.StatusRequestEntityTooLarge, status == http.StatusBadRequest && strings.TrimSpace(text) == "=":
		return Overflow
	case should != "false" && (status >= 500 || slices.Contains([]int{200, 408, 409, 425, 429}, status)):
		return Busy
	}
	return Invalid
}

// fields is an error body as lines of name=value, whichever envelope it came in.
type fields struct {
	text     strings.Builder
	messages []string
}

var unescape = strings.NewReplacer(`\u003e`, ">", `\u003c`, "<")

// read also opens JSON that a relay has put in a string.
func (f *fields) read(name, value string, depth int) {
	if parsed := gjson.Parse(value); depth > 0 && parsed.Type == gjson.JSON && gjson.Valid(value) {
		for key, field := range parsed.ForEach {
			f.read(key.Str, field.String(), depth-1)
		}
		return
	}
	value = unescape.Replace(value)
	f.text.WriteString(name + "=" + value + "\n")
	if value != "" && slices.Contains([]string{"message", "error", "raw", "detail"}, name) {
		f.messages = append(f.messages, value)
	}
}

func retryAfter(header http.Header, text string, now time.Time) time.Duration {
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(date.Sub(now), 0)
	}
	spellings := []string{header.Get("Retry-After-Ms") + "ms", header.Get("Retry-After") + "s"}
	if match := delayWording.FindStringSubmatch(text); match != nil {
		spellings = append(spellings, strings.Replace(match[1], " second", "s", 1))
	}
	for _, spelling := range spellings {
		if delay, err := time.ParseDuration(spelling); err == nil && delay > 0 {
			return delay
		}
	}
	return 0
}

// number is zero for anything but a count of tokens that could be one.
func number(digits string) int {
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

// OneLine makes a provider's words fit for an Event.
func OneLine(words string) string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(protocol.Cut(words, 800), "")), " ")
}

var gaveUp = regexp.MustCompile(`(?i)error|abort|malformed|^insufficient_system_resource$`)

// GaveUp reports whether a finish reason of Chat Completions, of which the set is open, is a server's fault.
func GaveUp(finishReason string) bool { return gaveUp.MatchString(finishReason) }
