// Package recovery decides what follows a model call that gave no usable reply. It does no I/O and
// reads no clock.
package recovery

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

	"belay.dev/belay/agent-runner/provider"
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
	// Quirk is a request that this server wants spelled differently.
	Quirk        Class = "Quirk"
	NoMoney      Class = "NoMoney"
	Unauthorized Class = "Unauthorized"
	Refused      Class = "Refused"
	Invalid      Class = "Invalid"
)

// Fault is what went wrong with a call. A number that the provider did not give is zero.
type Fault struct {
	Class Class
	// Words are the provider's own, on one line.
	Words  string
	Status int
	// Window, Input and Limit are the tokens that fit in a request, that were sent, and that may be asked for.
	Window, Input, Limit int
	RetryAfter           time.Duration
	Quirk                provider.Quirk
}

// OfReply returns the fault in a reply, if it has one.
func OfReply(reply provider.Reply) (Fault, bool) {
	switch reply.Stop {
	case provider.Length:
		return Fault{Class: Truncated}, true
	case provider.Paused:
		return Fault{Class: Paused}, true
	case provider.WindowFull:
		return Fault{Class: Overflow, Words: "the reply reached the end of the context window"}, true
	case provider.Refused:
		return Fault{Class: Refused, Words: oneLine(cmp.Or(reply.Refusal, reply.Text, "it gave no reason"))}, true
	default:
		return Fault{Class: Empty}, len(reply.Calls) == 0 && strings.TrimSpace(reply.Text) == ""
	}
}

// A wording is what some providers say for a class, in lower case.
type wording struct {
	class   Class
	quirk   provider.Quirk
	pattern *regexp.Regexp
}

func says(class Class, patterns ...string) wording {
	return wording{class: class, pattern: regexp.MustCompile(strings.Join(patterns, "|"))}
}

func wants(quirk provider.Quirk, patterns ...string) wording {
	w := says(Quirk, patterns...)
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
	wants(provider.MaxCompletionTokens, `use .?max_completion_tokens.? instead`),
	wants(provider.ReasoningContent, `reasoning_content.*(?:must be passed back|is missing)`, `missing .?reasoning_content`),
	wants(provider.ThoughtSignature, `missing a .?thought_signature`),
	wants(provider.NoUser, `(?:unknown|unsupported|unrecognized) (?:name|field|parameter|request argument supplied):? .?user\b`),
	says(StaleReasoning, `invalid .?signature.? in .?thinking`, `thinking\.signature`, `thinking.? blocks .*cannot be modified`,
		`binding_mismatch`, `type 'reasoning' was provided without`, `without its required 'reasoning' item`,
		`invalid_encrypted_content`, `item with id 'rs_\w*' not found`, `corrupted thought signature`),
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
	codeWording  = regexp.MustCompile(`(?m)^(?:code|status_code)=([45]\d\d)$|^type=(\w+_error)$`)
	// typeStatus gives an error within a stream the status that it would have had before it.
	typeStatus = map[string]int{"invalid_request_error": 400, "authentication_error": 401, "permission_error": 403,
		"not_found_error": 404, "rate_limit_error": 429}
)

// OfError classifies a provider's error. A Retry-After that is a date is counted from now.
func OfError(err *provider.Error, now time.Time) Fault {
	var body fields
	body.read("", protocol.Cut(err.Body, 64<<10))
	text := strings.ToLower(body.text.String())
	fault := Fault{Status: err.Status, Words: oneLine(cmp.Or(strings.Join(body.messages, ": "), err.Body)),
		RetryAfter: retryAfter(err.Header, text, now)}
	if err.Status == http.StatusOK {
		for _, match := range codeWording.FindAllStringSubmatch(text, -1) {
			fault.Status = cmp.Or(number(match[1]), typeStatus[match[2]], fault.Status)
		}
	} else {
		fault.Words = strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", err.Status, fault.Words), ": ")
	}
	if !fault.match(text) {
		fault.Class = ofStatus(fault.Status, err.Header, text)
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
		if strings.Contains(match[0], "afford") && f.Limit < leastCap {
			f.Class = NoMoney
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

// read also opens JSON that a relay has put in a string.
func (f *fields) read(name, value string) {
	if parsed := gjson.Parse(value); parsed.Type == gjson.JSON && gjson.Valid(value) {
		for key, field := range parsed.ForEach {
			f.read(key.Str, field.String())
		}
		return
	}
	value = strings.NewReplacer(`\u003e`, ">", `\u003c`, "<").Replace(value)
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

func oneLine(words string) string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(protocol.Cut(words, 800), "")), " ")
}
