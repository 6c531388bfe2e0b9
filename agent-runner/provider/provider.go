// Package provider makes one streamed model call on any of three APIs, and never retries it.
//
// The official SDKs send the requests and split the streams into events. Bodies are built and
// events are joined here, because the SDKs' accumulators turn cut-off arguments into {}, drop the
// reasoning fields of compatible servers, merge calls that lack an index, and take an early end of
// the stream for success.
package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/outputschema"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

// The values of protocol.Model.API.
const (
	Anthropic       = "Anthropic"
	OpenAIResponses = "OpenAIResponses"
	OpenAIChat      = "OpenAIChat"
)

// Request is one model call. Equal requests give equal bytes on the wire.
type Request struct {
	Model protocol.Model
	// RunID goes in the provider's metadata. With Call, it names the call to the gateway.
	RunID     string
	Call      string
	System    string
	Tools     []Tool
	Messages  []Message
	MaxTokens int
	// Cache marks the prompt as one that the next request will start with.
	Cache  bool
	Quirks providererror.Quirk
}

// Error is a provider's refusal, or a stream that held no whole reply.
type Error struct {
	// Status is 200 for a fault within a stream.
	Status int
	Header http.Header
	Body   string
}

func (e *Error) Error() string {
	return fmt.Sprintf("HTTP %d: %s", e.Status, protocol.Cut(e.Body, 1000))
}

// A dialect is one API's wire format.
type dialect struct {
	path   string
	post   func(ctx context.Context, client *http.Client, path, call string, body []byte) (*http.Response, error)
	encode func(Request) ([]byte, error)
	decode func(events iter.Seq[gjson.Result]) draft
}

var dialects = map[string]dialect{
	Anthropic:       {"v1/messages", postAnthropic, encodeMessages, decodeMessages},
	OpenAIResponses: {"v1/responses", postOpenAI, encodeResponses, decodeResponses},
	OpenAIChat:      {"v1/chat/completions", postOpenAI, encodeChat, decodeChat},
}

// Call returns a whole reply, an *Error, or the transport's own error.
func Call(ctx context.Context, transport http.RoundTripper, request Request) (Reply, error) {
	api, ok := dialects[request.Model.API]
	if !ok {
		return Reply{}, fmt.Errorf("model %q has the unknown API %q", request.Model.Name, request.Model.API)
	}
	if request.Quirks&providererror.PlainSchemas != 0 {
		request.Tools = withPlainSchemas(request.Tools)
	}
	body, err := api.encode(request)
	if err != nil {
		return Reply{}, err
	}
	client := &http.Client{Transport: transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	// With a response, the SDK's error is only its reading of the body, which loses many servers' words.
	resp, err := api.post(ctx, client, api.path, request.Call, body)
	if resp == nil {
		return Reply{}, err
	}
	content, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if err != nil {
		return Reply{}, err
	}
	failure := &Error{Status: resp.StatusCode, Header: resp.Header, Body: string(content)}
	if resp.StatusCode != http.StatusOK {
		return Reply{}, failure
	}
	switch reply, start := api.decode(events(content)), bytes.TrimSpace(content); {
	case reply.failure != "":
		failure.Body = reply.failure
	case reply.Stop != "":
		reply.reportedWindow = protocol.ContextWindow(resp.Header)
		return reply.finish(request), nil
	case json.Valid(start) && (has(gjson.ParseBytes(start), "error") || has(gjson.ParseBytes(start), "0.error")):
		// OpenRouter sends some errors as a plain body with status 200.
	default:
		failure.Body = fmt.Sprintf("the stream ended before the reply did (%d bytes of %q)", len(content), resp.Header.Get("Content-Type"))
	}
	return Reply{}, failure
}

func withPlainSchemas(tools []Tool) []Tool {
	tools = slices.Clone(tools)
	for i := range tools {
		tools[i].Schema = outputschema.Plain(tools[i].Schema)
	}
	return tools
}

// The transport picks the host. The clients are literals because NewClient reads keys, URLs and
// headers from the environment.
const baseURL = "https://gateway.invalid/"

func postAnthropic(ctx context.Context, client *http.Client, path, call string, body []byte) (resp *http.Response, err error) {
	err = new(anthropic.Client).Post(ctx, path, body, &resp, anthropicoption.WithBaseURL(baseURL),
		anthropicoption.WithHTTPClient(client), anthropicoption.WithMaxRetries(0), anthropicoption.WithHeader(protocol.HeaderCall, call))
	return resp, err
}

func postOpenAI(ctx context.Context, client *http.Client, path, call string, body []byte) (resp *http.Response, err error) {
	err = new(openai.Client).Post(ctx, path, body, &resp, openaioption.WithBaseURL(baseURL),
		openaioption.WithHTTPClient(client), openaioption.WithMaxRetries(0), openaioption.WithHeader(protocol.HeaderCall, call))
	return resp, err
}

// events yields the data of each event. It stops at [DONE], and at data that is not JSON, since a
// reply with a piece missing must not pass for a whole one.
func events(stream []byte) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		decoder := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(bytes.NewReader(stream))})
		for decoder.Next() {
			data := bytes.TrimSpace(decoder.Event().Data)
			if len(data) > 0 && (!json.Valid(data) || !yield(gjson.ParseBytes(data))) {
				return
			}
		}
	}
}

// has reports whether a value has a field that is not null.
func has(value gjson.Result, path string) bool { return value.Get(path).Type != gjson.Null }
