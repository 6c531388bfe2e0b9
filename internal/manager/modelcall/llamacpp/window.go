// Package llamacpp finds out the context window of llama.cpp's server.
//
// That server stops a reply at the end of its window and does not say so: its Responses API calls the reply
// complete. Only the window's size gives such a reply away.
package llamacpp

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/protocol"
)

const (
	askTimeout   = 10 * time.Second
	maxModelList = 1 << 20
)

// generatingPath matches the end of the path of a model call. The list of models is beside it.
var generatingPath = regexp.MustCompile(`/(messages|responses|chat/completions)$`)

// Transport notes the window on the replies of llama.cpp, and asks nothing of other servers.
type Transport struct{ *http.Transport }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(call *http.Request) (*http.Response, error) {
	resp, err := t.Transport.RoundTrip(call)
	if err != nil {
		return nil, err
	}
	fromLlama := resp.Header.Get("Server") == "llama.cpp"
	if !fromLlama || resp.StatusCode != http.StatusOK || !generatingPath.MatchString(call.URL.Path) {
		return resp, nil
	}
	// The server is asked each time, because it may have been started again with another window.
	window := t.askWindow(call)
	if window > 0 {
		protocol.SetContextWindow(resp.Header, window)
	}
	return resp, nil
}

// askWindow returns zero if the server does not tell, or has several models. The call is not failed for that.
func (t Transport) askWindow(call *http.Request) int {
	ctx, cancel := context.WithTimeout(call.Context(), askTimeout)
	defer cancel()
	address := *call.URL
	address.Path = generatingPath.ReplaceAllString(address.Path, "/models")
	question, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return 0
	}
	question.Header = call.Header
	resp, err := t.Transport.RoundTrip(question)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	list, err := io.ReadAll(io.LimitReader(resp.Body, maxModelList))
	if err != nil {
		return 0
	}
	windows := gjson.GetBytes(list, "data.#.meta.n_ctx").Array()
	if len(windows) != 1 {
		return 0
	}
	return int(windows[0].Int())
}
