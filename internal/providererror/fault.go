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
	// TooMuchMedia is a request with more images or pages than the server takes.
	TooMuchMedia Class = "TooMuchMedia"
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
	// NoImages is for a model that reads only text.
	NoImages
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
	match := windowWording.FindStringSubmatch(text)
	if match != nil && (fault.Class == Overflow || fault.Class == NoRoom) {
		fault.Window = number(strings.Join(match[1:], ""))
		if fault.Input >= fault.Window {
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
	should := header.Get("X-Should-Retry")
	switch {
	case should == "true", status == http.StatusPaymentRequired && header.Get("Retry-After") != "":
		return Busy
	case status == http.StatusPaymentRequired, status == http.StatusForbidden && strings.Contains(text, "quota"):
		return NoMoney
	case status == http.StatusUnauthorized, status == http.StatusForbidden,
		status == http.StatusBadRequest && strings.Contains(text, "api_key_invalid"):
		return Unauthorized
	// A body that is empty is read as the one line "=".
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
	parsed := gjson.Parse(value)
	if depth > 0 && parsed.Type == gjson.JSON && gjson.Valid(value) {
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
	date, err := http.ParseTime(header.Get("Retry-After"))
	if err == nil {
		return max(date.Sub(now), 0)
	}
	spellings := []string{header.Get("Retry-After-Ms") + "ms", header.Get("Retry-After") + "s"}
	match := delayWording.FindStringSubmatch(text)
	if match != nil {
		spellings = append(spellings, strings.Replace(match[1], " second", "s", 1))
	}
	for _, spelling := range spellings {
		delay, err := time.ParseDuration(spelling)
		if err == nil && delay > 0 {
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
