package providererror_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/providererror"
)

func TestFault(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Fault")
}

var now = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func anthropic(kind, message string) string {
	return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%s,"details":null},"request_id":"req_1"}`, kind, quoted(message))
}

func openAI(kind, code, message string) string {
	return fmt.Sprintf(`{"error":{"message":%s,"type":%q,"param":null,"code":%q}}`, quoted(message), kind, code)
}

// envelopes are the forms in which one message reaches the loop, with their statuses.
func envelopes(message string) map[string]int {
	return map[string]int{
		anthropic("invalid_request_error", message):                                                                             400,
		openAI("invalid_request_error", "", message):                                                                            400,
		openAI("internal_server_error", "500", message):                                                                         500,
		`{"type":"error","message":` + quoted(message) + `}`:                                                                    200,
		`{"object":"error","message":` + quoted(message) + `,"type":"BadRequestError","code":400}`:                              400,
		`[{"error":{"code":400,"message":` + quoted(message) + `,"status":"INVALID_ARGUMENT"}}]`:                                400,
		`{"error":` + quoted(message) + `}`:                                                                                     400,
		openAI("", "400", "litellm.BadRequestError: ProviderException - "+anthropic("x", message)):                              400,
		openAI("", "400", "litellm.ContextWindowExceededError: litellm.BadRequestError: "+message):                              0,
		`{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":` + quoted(anthropic("x", message)) + `}}}`: 400,
		message: 400,
	}
}

func classify(status int, body string, header ...string) providererror.Fault {
	h := http.Header{}
	for i := 0; i < len(header); i += 2 {
		h.Set(header[i], header[i+1])
	}
	f := providererror.OfError(status, h, body, now)
	f.Words, f.Status = "", 0
	return f
}

func overflow(window int) providererror.Fault {
	return providererror.Fault{Class: providererror.Overflow, Window: window}
}
func noRoom(window, input int) providererror.Fault {
	return providererror.Fault{Class: providererror.NoRoom, Window: window, Input: input}
}
func tooHigh(limit int) providererror.Fault {
	return providererror.Fault{Class: providererror.CapTooHigh, Limit: limit}
}
func busy(wait time.Duration) providererror.Fault {
	return providererror.Fault{Class: providererror.Busy, RetryAfter: wait}
}
func wants(quirk providererror.Quirk) providererror.Fault {
	return providererror.Fault{Class: providererror.Misspelled, Quirk: quirk}
}
func is(class providererror.Class) providererror.Fault { return providererror.Fault{Class: class} }

var _ = DescribeTable("A message has the same class in every envelope", func(expected providererror.Fault, message string) {
	for body, status := range envelopes(message) {
		// LiteLLM adds its name for an overflow only to one.
		if status == 0 && expected.Class != providererror.Overflow && expected.Class != providererror.NoRoom {
			continue
		}
		Expect(classify(max(status, 200), body)).To(Equal(expected), body)
	}
},
	func(_ providererror.Fault, message string) string { return message },
	Entry(nil, overflow(200000), "prompt is too long: 210000 tokens > 200000 maximum"),
	Entry(nil, overflow(8192), "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens. Please reduce the length of the messages."),
	Entry(nil, overflow(272000), "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 300000 tokens. Please reduce the length of the messages."),
	Entry(nil, overflow(0), "Your input exceeds the context window of this model. Please adjust your input and try again."),
	Entry(nil, overflow(4096), "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it"),
	Entry(nil, overflow(0), "the request exceeds the available context size. try increasing the context size or enable context shift"),
	Entry(nil, overflow(0), "the prompt is longer than the context length currently available to the model; shorten the prompt, adjust the context length in settings, or use a model with a longer context length"),
	Entry(nil, overflow(1048576), "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
	Entry(nil, providererror.Fault{Class: providererror.Overflow, Window: 65536, Input: 70000}, "This model's maximum context length is 65536 tokens. However, you requested 78000 tokens (70000 in the messages, 8000 in the completion). Please reduce the length of the messages or completion."),

	Entry(nil, noRoom(200000, 143000), "input length and `max_tokens` exceed context limit: 143000 + 64000 > 200000, decrease input length or `max_tokens` and try again"),
	Entry(nil, noRoom(65536, 10000), "This model's maximum context length is 65536 tokens. However, you requested 74000 tokens (10000 in the messages, 64000 in the completion). Please reduce the length of the messages or completion."),
	Entry(nil, noRoom(32768, 0), "This model's maximum context length is 32768 tokens. However, you requested 8000 output tokens and your prompt contains at least 24769 input tokens, for a total of at least 32769 tokens. Please reduce the length of the input prompt or the number of requested output tokens. (parameter=input_tokens, value=24769)"),
	Entry(nil, noRoom(32768, 900), "'max_tokens' or 'max_completion_tokens' is too large: 64000. This model's maximum context length is 32768 tokens and your request has 900 input tokens (64000 > 32768 - 900)."),
	Entry(nil, noRoom(131072, 92000), "This endpoint's maximum context length is 131072 tokens. However, you requested about 156000 tokens (90000 of text input, 2000 of tool input, 64000 in the output). Please reduce the length of either one"),
	Entry(nil, noRoom(131072, 90000), "This endpoint's maximum context length is 131072 tokens. However, you requested about 154000 tokens (90000 of text input, 64000 in the output)."),
	Entry(nil, noRoom(30000, 0), "Request too large for gpt-4o in organization org-1 on tokens per min (TPM): Limit 30000, Requested 64000. The input or output tokens must be reduced in order to run successfully."),

	Entry(nil, tooHigh(32000), "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens for claude"),
	Entry(nil, tooHigh(16384), "max_tokens is too large: 64000. This model supports at most 16384 completion tokens, whereas you provided 64000."),
	Entry(nil, tooHigh(16384), "Invalid 'max_tokens': integer above maximum value. Expected a value <= 16384, but got 64000 instead."),
	Entry(nil, tooHigh(8192), "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
	Entry(nil, tooHigh(5000), "This request requires more credits, or fewer max_tokens. You requested up to 64000 tokens, but can only afford 5000."),
	Entry(nil, tooHigh(0), "max_completion_tokens is too large"),

	Entry(nil, is(providererror.NoMoney), "This request requires more credits, or fewer max_tokens. You requested up to 8000 tokens, but can only afford 3."),
	Entry(nil, is(providererror.NoMoney), "Your credit balance is too low to access the Anthropic API"),
	Entry(nil, is(providererror.NoMoney), "You have reached your specified API usage limits. You will regain access on 2027-02-01 at 00:00 UTC."),
	Entry(nil, is(providererror.NoMoney), "Budget has been exceeded! Current cost: 11, Max budget: 10"),
	Entry(nil, is(providererror.NoMoney), "No deployments available - crossed budget"),
	Entry(nil, is(providererror.NoMoney), "Insufficient Balance"),

	Entry(nil, wants(providererror.MaxCompletionTokens), "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
	Entry(nil, wants(providererror.ReasoningContent), "The `reasoning_content` in the thinking mode must be passed back to the API."),
	Entry(nil, wants(providererror.ThoughtSignature), "Function call is missing a thought_signature in functionCall parts."),
	Entry(nil, wants(providererror.NoUser), `Invalid JSON payload received. Unknown name "user": Cannot find field.`),
	Entry(nil, is(providererror.StaleReasoning), "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."),
	Entry(nil, is(providererror.StaleReasoning), "messages.1.content.0.thinking.signature: Field required"),
	Entry(nil, is(providererror.StaleReasoning), "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."),
	Entry(nil, is(providererror.StaleReasoning), "Item 'rs_1' of type 'reasoning' was provided without its required following item."),
	Entry(nil, is(providererror.Invalid), "Failed to parse tool call arguments as JSON"),
)

const quota = "You exceeded your current quota, please check your plan and billing details."

func gemini(quotaID string) string {
	return `[{"error":{"code":429,"message":"` + quota + `","status":"RESOURCE_EXHAUSTED","details":[{"violations":[{"quotaId":"` +
		quotaID + `"}]},{"retryDelay":"26s"}]}}]`
}

func detailed(code string) string {
	return `{"type":"error","error":{"type":"rate_limit_error","message":"No.","details":{"error_code":"` + code + `"}}}`
}

var _ = DescribeTable("An error is classed by its codes, status and headers", func(expected providererror.Fault, status int, body string, header ...string) {
	Expect(classify(status, body, header...)).To(Equal(expected))
},
	func(_ providererror.Fault, status int, body string, header ...string) string {
		return fmt.Sprintf("%d %.150s %v", status, body, header)
	},
	Entry(nil, busy(7*time.Second), 429, anthropic("rate_limit_error", "Slow down"), "Retry-After", "7"),
	Entry(nil, busy(1500*time.Millisecond), 429, "", "Retry-After", "1.5"),
	Entry(nil, busy(250*time.Millisecond), 429, "", "Retry-After", "1", "Retry-After-Ms", "250"),
	Entry(nil, busy(time.Minute), 503, "", "Retry-After", now.Add(time.Minute).Format(http.TimeFormat)),
	Entry(nil, busy(0), 429, "", "Retry-After", "-1"),
	Entry(nil, busy(0), 429, detailed("ramp_limit_exceeded")),
	Entry(nil, busy(0), 529, anthropic("overloaded_error", "Overloaded")),
	Entry(nil, busy(0), 500, anthropic("api_error", "context deadline exceeded")),
	Entry(nil, busy(0), 504, anthropic("timeout_error", "Timed out")),
	Entry(nil, busy(0), 409, anthropic("conflict_error", "Conflict")),
	Entry(nil, busy(174*time.Millisecond), 429, openAI("tokens", "rate_limit_exceeded",
		"Rate limit reached for gpt in organization org on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000. Please try again in 174ms.")),
	Entry(nil, busy(0), 429, openAI("", "slow_down", "Slow down")),
	Entry(nil, busy(0), 503, openAI("", "server_is_overloaded", "Busy")),
	Entry(nil, busy(50*time.Second), 429, openAI("", "429", "Rate limit is exceeded. Try again in 50 seconds.")),
	Entry(nil, busy(24*time.Hour), 429, openAI("", "429", "Requests have exceeded the token rate limit. Please retry after 86400 seconds.")),
	Entry(nil, busy(26*time.Second), 429, gemini("GenerateRequestsPerMinutePerProjectPerModel")),
	Entry(nil, busy(2*time.Second), 402, `{"error":{"code":402,"message":"Wait","metadata":{"limit_source":"openrouter_in_flight_budget"}}}`, "Retry-After", "2"),
	Entry(nil, busy(0), 408, `{"error":{"code":408,"message":"Timed out"}}`),
	Entry(nil, busy(0), 502, "<html>Bad Gateway</html>"),
	Entry(nil, busy(0), 503, `{"error":"server busy, please try again.  maximum pending requests exceeded"}`),
	Entry(nil, busy(0), 503, `{"error":{"code":503,"message":"Loading model","type":"unavailable_error"}}`),
	Entry(nil, busy(0), 400, "try later", "X-Should-Retry", "true"),
	Entry(nil, is(providererror.Invalid), 500, "never", "X-Should-Retry", "false"),

	Entry(nil, busy(0), 200, anthropic("overloaded_error", "Overloaded")),
	Entry(nil, busy(0), 200, `{"error":{"code":502,"message":"Provider disconnected"}}`),
	Entry(nil, busy(0), 200, "the stream ended before the reply did"),
	Entry(nil, is(providererror.Invalid), 200, anthropic("invalid_request_error", "No.")),
	Entry(nil, is(providererror.Invalid), 200, `{"code":"invalid_prompt","message":"No."}`),
	Entry(nil, is(providererror.NoMoney), 200, `{"error":{"code":402,"message":"No."}}`),
	Entry(nil, overflow(0), 200, `{"type":"error","code":"context_length_exceeded","message":"No."}`),

	Entry(nil, is(providererror.NoMoney), 402, anthropic("billing_error", "No.")),
	Entry(nil, is(providererror.NoMoney), 429, detailed("enforced_spend_limit_reached")),
	Entry(nil, is(providererror.NoMoney), 429, detailed("contract_spend_limit_reached")),
	Entry(nil, is(providererror.NoMoney), 429, detailed("linked_organization_spend_limit_reached")),
	Entry(nil, is(providererror.NoMoney), 403, detailed("organization_on_hold")),
	Entry(nil, is(providererror.NoMoney), 429, openAI("insufficient_quota", "", quota)),
	Entry(nil, is(providererror.NoMoney), 429, openAI("", "credit_balance_exhausted", quota)),
	Entry(nil, is(providererror.NoMoney), 429, openAI("", "organization_spend_limit_exceeded", quota)),
	Entry(nil, is(providererror.NoMoney), 429, openAI("", "project_spend_limit_exceeded", quota)),
	Entry(nil, is(providererror.NoMoney), 429, openAI("", "organization_usage_limit_exceeded", quota)),
	Entry(nil, is(providererror.NoMoney), 429, openAI("budget_exceeded", "429", "No.")),
	Entry(nil, providererror.Fault{Class: providererror.NoMoney, RetryAfter: 26 * time.Second}, 429, gemini("GenerateRequestsPerDayPerProjectPerModel")),
	Entry(nil, is(providererror.NoMoney), 402, `{"error":{"code":402,"message":"No."}}`),
	Entry(nil, is(providererror.NoMoney), 403, `{"statusCode":403,"message":"Token quota is exceeded."}`),

	Entry(nil, overflow(512), 500, `{"error":{"code":500,"message":"No.","type":"exceed_context_size_error","n_prompt_tokens":900,"n_ctx":512}}`),
	Entry(nil, overflow(0), 413, anthropic("request_too_large", "No.")),
	Entry(nil, overflow(0), 413, openAI("", "tokens_limit_reached", "No.")),
	Entry(nil, overflow(0), 413, "<html>Too Large</html>"),
	Entry(nil, overflow(0), 413, ""),
	Entry(nil, overflow(0), 400, ""),

	Entry(nil, is(providererror.Unauthorized), 401, anthropic("authentication_error", "invalid x-api-key")),
	Entry(nil, is(providererror.Unauthorized), 403, anthropic("permission_error", "No.")),
	Entry(nil, is(providererror.Refused), 400, openAI("", "content_filter", "The response was filtered")),
	Entry(nil, is(providererror.Invalid), 404, anthropic("not_found_error", "model: nope")),
	Entry(nil, is(providererror.Invalid), 400, openAI("invalid_request_error", "", "Function tools with reasoning_effort are not supported for gpt in /v1/chat/completions.")),
	Entry(nil, is(providererror.Invalid), 400, strings.Repeat("[", 30000)+strings.Repeat("]", 30000)),
)

var _ = It("keeps the provider's words, on one line of bounded length", func() {
	Expect(providererror.OfError(400, nil, `{"error":{"message":"Provider returned error","metadata":{"raw":"bad\n  tool"}}}`, now).Words).
		To(Equal("HTTP 400: Provider returned error: bad tool"))
	Expect(len(providererror.OfError(502, nil, strings.Repeat("x", 1<<20), now).Words)).To(BeNumerically("<", 1000))
})
