package scripted

import (
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"
)

// delivery writes one reply, with its delays and faults.
type delivery struct {
	w       http.ResponseWriter
	ctx     context.Context
	dialect dialect
	reply   Reply
	// leave frees the call's place before its last byte, so that the client's next call finds it free.
	leave func()
}

func (d delivery) send(req *Request, id string) {
	reply := d.reply
	if reply.Delay > 0 {
		select {
		case <-time.After(reply.Delay):
		case <-d.ctx.Done():
			return
		}
	}
	if reply.Error != nil {
		if d.hold(false) {
			d.leave()
			writeError(d.w, d.dialect, reply.Error)
		}
		return
	}
	events := d.render(req, id)
	at := min(reply.After, len(events))
	if at < 0 {
		at = max(len(events)+at, 0)
	}
	if at > 0 {
		d.flush(events[:at]...)
	}
	if !d.hold(req.Stream) {
		return
	}
	d.leave()
	switch {
	case reply.Reset:
		panic(http.ErrAbortHandler)
	case reply.StreamError != nil && req.Stream:
		d.flush(d.dialect.errorEvent(reply.StreamError))
	case reply.StreamError != nil:
		d.flush(d.dialect.errorBody(reply.StreamError))
	case !reply.Cut:
		_, _ = io.WriteString(d.w, strings.Join(events[at:], ""))
	}
}

// render sets the headers and returns the body in pieces.
func (d delivery) render(req *Request, id string) []string {
	d.w.Header().Set("Request-Id", "req_"+id)
	if !req.Stream {
		d.w.Header().Set("Content-Type", "application/json")
		return []string{d.dialect.whole(req, d.reply, id)}
	}
	d.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	if d.reply.RawStream != "" {
		return strings.SplitAfter(d.reply.RawStream, "\n\n")
	}
	return d.dialect.events(req, d.reply, id)
}

func (d delivery) flush(events ...string) {
	_, _ = io.WriteString(d.w, strings.Join(events, ""))
	_ = http.NewResponseController(d.w).Flush()
}

// hold waits out the gate or the stall, and reports whether the client is still there.
func (d delivery) hold(streaming bool) bool {
	var open <-chan struct{}
	if gate := d.reply.Gate; gate != nil {
		gate.reached.Add(1)
		open = gate.open
	} else if !d.reply.Stall {
		return true
	}
	var pings <-chan time.Time
	if streaming {
		pings = time.Tick(d.reply.Ping)
	}
	for {
		select {
		case <-open:
			return true
		case <-d.ctx.Done():
			return false
		case <-pings:
			d.flush(d.dialect.ping())
		}
	}
}

func writeError(w http.ResponseWriter, d dialect, e *Error) {
	w.Header().Set("Content-Type", "application/json")
	maps.Copy(w.Header(), e.Header)
	w.WriteHeader(e.Status)
	_, _ = io.WriteString(w, d.errorBody(e))
}
