package command

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"belay.dev/belay/internal/providererror"
)

// lastEvents are the types of the events that complete a stream. Chat Completions has a finish reason instead.
var lastEvents = []string{"message_stop", "response.completed", "response.incomplete"}

// relay passes a reply on as it arrives, and notes whether it is one that the gateway records.
type relay struct {
	to           http.ResponseWriter
	stream       bool
	over, failed bool
	// unread is a stream's unfinished line, or all of a reply that is not streamed.
	unread []byte
}

func (r *relay) Write(p []byte) (int, error) {
	if _, err := r.to.Write(p); err != nil {
		return 0, err
	}
	r.unread = append(r.unread, p...)
	if end := bytes.LastIndexByte(p, '\n'); r.stream && end >= 0 {
		end += len(r.unread) - len(p)
		for line := range bytes.Lines(r.unread[:end]) {
			if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				r.read(data)
			}
		}
		r.unread = r.unread[end:]
	}
	return len(p), http.NewResponseController(r.to).Flush()
}

func (r *relay) read(data []byte) {
	doc := gjson.ParseBytes(data)
	kind, reason := doc.Get("type").Str, doc.Get("choices.0.finish_reason").Str
	r.over = r.over || reason != "" || slices.Contains(lastEvents, kind)
	r.failed = r.failed || doc.Get("error").Type != gjson.Null || doc.Get("choices.0.error").Type != gjson.Null ||
		providererror.GaveUp(reason) || doc.Get("status").Str == "failed"
}

// answered reports, once the reply has ended, whether it was whole and no error.
func (r *relay) answered() bool {
	if !r.stream {
		r.read(r.unread)
		r.over = gjson.ValidBytes(r.unread)
	}
	return r.over && !r.failed
}
