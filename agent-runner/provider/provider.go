// Package provider makes one streamed model call on any of three APIs, and never retries it.
//
// It uses no provider's SDK. Their accumulators turn cut-off arguments into {}, drop the reasoning
// fields of compatible servers, merge calls that lack an index, and take an early end of the stream
// for success. The tests compare this package's reading of recorded streams with theirs.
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
	Contents  Contents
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
	encode func(Request) ([]byte, error)
	decode func(events iter.Seq[gjson.Result]) draft
}

var dialects = map[string]dialect{
	Anthropic:       {"/v1/messages", encodeMessages, decodeMessages},
	OpenAIResponses: {"/v1/responses", encodeResponses, decodeResponses},
	OpenAIChat:      {"/v1/chat/completions", encodeChat, decodeChat},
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
	post, err := api.newPost(ctx, request)
	if err != nil {
		return Reply{}, err
	}
	resp, err := transport.RoundTrip(post)
	if err != nil {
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
	reply := api.decode(events(content))
	switch {
	case reply.failure != "":
		failure.Body = reply.failure
	case reply.Stop != "" && !protocol.Incomplete(resp):
		reply.reportedWindow = protocol.ContextWindow(resp.Header)
		return reply.finish(request), nil
	case !isErrorBody(content):
		failure.Body = fmt.Sprintf("the stream ended before the reply did (%d bytes of %q)",
			len(content), resp.Header.Get("Content-Type"))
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

func (d dialect) newPost(ctx context.Context, request Request) (*http.Request, error) {
	body, err := d.encode(request)
	if err != nil {
		return nil, err
	}
	// The transport picks the host, and the gateway adds the key.
	url := "https://gateway.invalid" + d.path
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("Accept", "application/json")
	post.Header.Set("User-Agent", "Belay")
	post.Header.Set(protocol.HeaderCall, request.Call)
	if request.Model.API == Anthropic {
		post.Header.Set("Anthropic-Version", anthropicVersion)
	}
	return post, nil
}

// isErrorBody recognizes the errors that OpenRouter sends as a plain body with status 200.
func isErrorBody(content []byte) bool {
	body := gjson.ParseBytes(content)
	return json.Valid(content) && (has(body, "error") || has(body, "0.error"))
}
