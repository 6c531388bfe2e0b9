package modelproxy

import (
	"cmp"
	"fmt"
	"net/http"

	"belay.dev/belay/api/v1alpha1"
)

// failure is the proxy's own error about a call. It goes out in the provider's envelope, so that any client
// shows its message, and tries again exactly when the status is 5xx.
type failure struct {
	status  int
	message string
}

func failf(status int, format string, args ...any) *failure {
	return &failure{status, fmt.Sprintf(format, args...)}
}

func (f *failure) Error() string { return f.message }

func (f *failure) body(api v1alpha1.API) string {
	kinds := map[int]string{
		http.StatusBadRequest:            "invalid_request_error",
		http.StatusNotFound:              "not_found_error",
		http.StatusRequestEntityTooLarge: "request_too_large",
	}
	busy := "server_error"
	if api == v1alpha1.Anthropic {
		busy = "api_error"
	}
	kind := quote(cmp.Or(kinds[f.status], busy))
	return `{"type":"error","error":{"type":` + kind + `,"code":` + kind + `,"message":` + quote(f.message) + `}}`
}

func (f *failure) reply(api v1alpha1.API) reply { return jsonReply(f.status, f.body(api)) }

// event ends a stream. The official SDKs would take a bare end of the stream for a finished reply.
func (f *failure) event(api v1alpha1.API) []byte {
	if api == v1alpha1.OpenAIChat {
		return []byte("data: " + f.body(api) + "\n\n")
	}
	return []byte("event: error\ndata: " + f.body(api) + "\n\n")
}
