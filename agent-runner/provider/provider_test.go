package provider_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicstream "github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/openai/openai-go/v3"
	openaistream "github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/recorded"
)

func TestProvider(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Provider")
}

// canned is a transport that gives one response, and keeps the requests' bodies.
type canned struct {
	status  int
	body    string
	trailer http.Header
	sent    []string
}

func (c *canned) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	c.sent = append(c.sent, string(body))
	resp := &http.Response{StatusCode: c.status, Header: http.Header{}, Trailer: c.trailer, Request: req}
	resp.Body = io.NopCloser(strings.NewReader(c.body))
	return resp, err
}

func (c *canned) call(api string, messages ...provider.Message) (provider.Reply, error) {
	return provider.Call(context.Background(), c, provider.Request{Model: protocol.Model{API: api, ID: "m"}, RunID: "run", Call: "1",
		MaxTokens: 64000, Messages: append([]provider.Message{{Role: provider.User, Text: "Go."}}, messages...)})
}

func read(api, stream string) (provider.Reply, error) {
	return (&canned{status: 200, body: stream}).call(api)
}

// sentBack returns the body of the request that follows a reply.
func sentBack(api string, reply provider.Reply) gjson.Result {
	transport := &canned{status: 500}
	_, _ = transport.call(api, provider.Message{Role: provider.Assistant, Text: reply.Text, Calls: reply.Calls, Native: reply.Native})
	return gjson.Parse(transport.sent[0])
}

// A reading is what an official SDK makes of a stream. reasoning are the values that must be sent back.
type reading struct {
	text          string
	calls         [][2]string
	input, output int64
	reasoning     []string
}

func readWithSDK(api, stream string) (r reading) {
	resp := &http.Response{Body: io.NopCloser(strings.NewReader(stream))}
	switch api {
	case provider.Anthropic:
		var message anthropic.Message
		for event := range anthropicstream.NewStream[anthropic.MessageStreamEventUnion](anthropicstream.NewDecoder(resp), nil).All() {
			Expect(message.Accumulate(event)).To(Succeed())
		}
		for _, block := range message.Content {
			r.text, r.reasoning = r.text+block.Text, append(r.reasoning, block.Thinking, block.Signature, block.Data)
			if block.Type == "tool_use" {
				r.calls = append(r.calls, [2]string{block.Name, string(block.Input)})
			}
		}
		usage := message.Usage
		r.input, r.output = usage.InputTokens+usage.CacheReadInputTokens+usage.CacheCreationInputTokens, usage.OutputTokens
	case provider.OpenAIResponses:
		for events := openaistream.NewStream[responses.ResponseStreamEventUnion](openaistream.NewDecoder(resp), nil); events.Next(); {
			switch event := events.Current(); event.Type {
			case "response.output_item.done":
				r.reasoning = append(r.reasoning, event.Item.EncryptedContent)
			case "response.completed":
				r.text, r.input, r.output = event.Response.OutputText(), event.Response.Usage.InputTokens, event.Response.Usage.OutputTokens
				for _, item := range event.Response.Output {
					if item.Type == "function_call" {
						r.calls = append(r.calls, [2]string{item.Name, item.AsFunctionCall().Arguments})
					}
				}
			}
		}
	default:
		var whole openai.ChatCompletionAccumulator
		for chunks := openaistream.NewStream[openai.ChatCompletionChunk](openaistream.NewDecoder(resp), nil); chunks.Next(); {
			chunk := chunks.Current()
			chunk.ID = "one"
			if whole.AddChunk(chunk); chunk.Usage.PromptTokens > 0 {
				r.input, r.output = chunk.Usage.PromptTokens, chunk.Usage.CompletionTokens
			}
			for _, detail := range gjson.Get(chunk.RawJSON(), "choices.0.delta.reasoning_details").Array() {
				r.reasoning = append(r.reasoning, detail.Get("signature").Str, detail.Get("data").Str)
			}
		}
		r.text = whole.Choices[0].Message.Content
		for _, call := range whole.Choices[0].Message.ToolCalls {
			r.calls = append(r.calls, [2]string{call.Function.Name, call.Function.Arguments})
		}
	}
	return r
}

// values returns every string in a JSON value.
func values(value gjson.Result) (all []string) {
	if value.Type != gjson.JSON {
		return []string{value.Str}
	}
	for _, part := range value.ForEach {
		all = append(all, values(part)...)
	}
	return all
}

var _ = Describe("Recorded traffic of real providers", Ordered, func() {
	var streams []recorded.Exchange
	BeforeAll(func(ctx SpecContext) {
		all, err := recorded.Load(ctx)
		Expect(err).NotTo(HaveOccurred())
		for _, exchange := range all {
			if exchange.Streamed() {
				streams = append(streams, exchange)
			}
		}
	})

	It("is read as the official SDKs read it, and its reasoning is sent back", func() {
		counts, reasoned := map[string]int{}, map[string]int{}
		for _, exchange := range streams {
			expected := readWithSDK(exchange.API, exchange.Response)
			reply, err := read(exchange.API, exchange.Response)
			Expect(err).NotTo(HaveOccurred(), exchange.Name)
			Expect(reply).To(And(HaveField("Stop", provider.Done), HaveField("Text", expected.text), HaveField("Calls", HaveLen(len(expected.calls))),
				HaveField("InputTokens", int(expected.input)), HaveField("OutputTokens", int(expected.output))), exchange.Name)
			for i, call := range reply.Calls {
				Expect(call.Name).To(Equal(expected.calls[i][0]), exchange.Name)
				Expect(string(call.Input)).To(MatchJSON(expected.calls[i][1]), exchange.Name)
			}
			sent := values(sentBack(exchange.API, reply))
			for _, value := range expected.reasoning {
				if value != "" {
					Expect(sent).To(ContainElement(value), exchange.Name)
					reasoned[exchange.API]++
				}
			}
			counts[exchange.API]++
		}
		AddReportEntry("streams", counts, ReportEntryVisibilityFailureOrVerbose)
		Expect(counts).To(And(HaveLen(3), HaveEach(BeNumerically(">", 10))))
		Expect(reasoned).To(HaveLen(3))
	})

	It("is never taken for a whole reply when it is cut short", func() {
		for _, exchange := range streams {
			whole, _ := read(exchange.API, exchange.Response)
			for _, share := range []float64{0, 0.3, 0.6, 0.9, 0.97} {
				reply, err := read(exchange.API, exchange.Response[:int(share*float64(len(exchange.Response)))])
				if err == nil {
					Expect(reply).To(And(HaveField("Text", whole.Text), HaveField("Calls", whole.Calls)), exchange.Name)
				} else {
					Expect(err).To(HaveField("Status", 200))
				}
			}
		}
	})
})

func stream(events ...string) string {
	var text strings.Builder
	for _, event := range events {
		text.WriteString("data: " + event + "\n\n")
	}
	return text.String()
}

func delta(fields string) string { return `{"error":null,"choices":[{"delta":{` + fields + `}}]}` }
func finish(reason string) string {
	return `{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}`
}

var _ = DescribeTable("An error keeps its status and its whole body, after one request", func(body string) {
	for _, api := range []string{provider.Anthropic, provider.OpenAIResponses, provider.OpenAIChat} {
		for _, status := range []int{200, 429, 500} {
			transport := &canned{status: status, body: body}
			_, err := transport.call(api)
			Expect(err).To(And(HaveField("Status", status), HaveField("Body", body)), api)
			Expect(transport.sent).To(HaveLen(1))
		}
	}
},
	Entry("as an object", `{"error":{"message":"no","code":429}}`),
	Entry("as an array", `[{"error":{"message":"no"}}]`),
	Entry("as a string", `{"error":"no"}`))

var _ = DescribeTable("A stream that holds a fault gives no reply", func(api, body string, events ...string) {
	_, err := read(api, stream(events...))
	Expect(err).To(HaveField("Body", ContainSubstring(body)))
},
	Entry("an error line", provider.OpenAIChat, "boom", delta(`"content":"a"`), `{"error":{"message":"boom"}}`),
	Entry("an error in the choice", provider.OpenAIChat, "boom", `{"choices":[{"error":{"message":"boom"},"finish_reason":"error"}]}`),
	Entry("an error after the finish reason", provider.OpenAIChat, "boom", delta(`"content":"a"`), finish("stop"), `{"error":"boom"}`),
	Entry("an empty chunk and then the end", provider.OpenAIChat, "ended before", delta(`"content":"a"`), delta(``)),
	Entry("[DONE] without a finish reason", provider.OpenAIChat, "ended before", delta(`"content":"a"`), "[DONE]"),
	Entry("a piece that is not JSON", provider.OpenAIChat, "ended before", delta(`"content":"a"`), `{"choi`, finish("stop")),
	Entry("a server out of resources", provider.OpenAIChat, "insufficient_system_resource", finish("insufficient_system_resource")),
	Entry("an abort", provider.OpenAIChat, "aborted", finish("aborted"), finish("stop")),
	Entry("a malformed call", provider.OpenAIChat, "MALFORMED", finish("function_call_filter: MALFORMED_FUNCTION_CALL")),
	Entry("a failed response", provider.OpenAIResponses, "boom", `{"type":"response.failed","response":{"error":{"message":"boom"}}}`),
	Entry("an error event", provider.OpenAIResponses, "boom", `{"type":"error","code":"x","message":"boom"}`),
	Entry("a delta without a block", provider.Anthropic, "never started", `{"type":"content_block_delta","index":3,"delta":{"text":"a"}}`))

var _ = DescribeTable("A reply says why it ended", func(api string, stop provider.Stop, events ...string) {
	Expect(read(api, stream(events...))).To(HaveField("Stop", stop))
},
	Entry("for a reason that nobody knows", provider.OpenAIChat, provider.Done, finish("eos")),
	Entry("at the cap, whatever a later chunk says", provider.OpenAIChat, provider.Length, finish("length"), finish("stop")),
	Entry("in a call, with no usage", provider.OpenAIChat, provider.Length,
		delta(`"tool_calls":[{"index":0,"id":"a","function":{"name":"A","arguments":"{\"x"}}]`), finish("tool_calls")),
	Entry("in a refusal", provider.OpenAIChat, provider.Refused, delta(`"refusal":"No."`), finish("stop")),
	Entry("for calls that it lacks", provider.OpenAIChat, provider.Paused, delta(`"content":"Let me look."`), finish("tool_calls")),
	Entry("for a tool that it does not name", provider.Anthropic, provider.Paused, `{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`),
	Entry("in a pause", provider.Anthropic, provider.Paused, `{"type":"message_delta","delta":{"stop_reason":"pause_turn"}}`),
	Entry("incomplete", provider.OpenAIResponses, provider.Paused, `{"type":"response.incomplete","response":{"incomplete_details":{"reason":"steered"}}}`),
	Entry("in a refusal item", provider.OpenAIResponses, provider.Refused,
		`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"type":"refusal","refusal":"No."}]}]}}`))

var _ = DescribeTable("Two calls on Chat Completions stay two", func(pieces ...string) {
	var events []string
	for _, piece := range pieces {
		events = append(events, delta(`"tool_calls":[`+piece+`]`))
	}
	reply, err := read(provider.OpenAIChat, stream(append(events, finish("stop"))...))
	Expect(err).NotTo(HaveOccurred())
	Expect(reply.Calls).To(HaveExactElements(HaveField("Input", json.RawMessage(`{"n":1}`)), HaveField("Input", json.RawMessage(`{"n":2}`))))
	Expect(reply.Calls[0].ID).NotTo(Or(BeEmpty(), Equal(reply.Calls[1].ID)))
},
	Entry("without an index or an id", `{"id":"","function":{"name":"A","arguments":"{\"n\":1}"}}`, `{"id":"","function":{"name":"A","arguments":"{\"n\":2}"}}`),
	Entry("under one index", `{"index":0,"id":"a","function":{"name":"A","arguments":"{\"n\":1}"}}`,
		`{"index":0,"id":"b","function":{"name":"A"}}`, `{"index":0,"function":{"arguments":"{\"n\":2}"}}`),
	Entry("when their pieces alternate and repeat the name", `{"index":0,"id":"a","function":{"name":"A","arguments":"{\"n\""}}`,
		`{"index":1,"id":"b","function":{"name":"A","arguments":"{\"n\":2}"}}`, `{"index":0,"id":"a","function":{"name":"A","arguments":":1}"}}`))

var _ = It("sends back signed thinking that has no text, but none at the end of a message", func() {
	reply, err := read(provider.Anthropic, stream(
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"sig"}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":"Hi"}}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"redacted_thinking","data":"x"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`))
	Expect(err).NotTo(HaveOccurred())
	Expect(sentBack(provider.Anthropic, reply).Get("messages.1.content").Raw).
		To(MatchJSON(`[{"type":"thinking","thinking":"","signature":"sig"},{"type":"text","text":"Hi"}]`))
})
