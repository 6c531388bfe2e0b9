package modelproxy

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync"

	"github.com/klauspost/compress/s2"

	"belay.dev/belay/internal/manager/journal"
)

// reply is a response, or a piece of one.
type reply struct {
	status int
	header http.Header
	body   []byte
}

func (r reply) write(w http.ResponseWriter) {
	if r.status != 0 {
		maps.Copy(w.Header(), r.header.Clone())
		w.WriteHeader(r.status)
	}
	_, _ = w.Write(r.body)
}

// encodeReply is the journal's form of a complete reply: its content type on a line, then its body, compressed
// since a stream repeats most of each event.
func encodeReply(contentType string, body ...[]byte) []byte {
	return append([]byte(contentType+"\n"), s2.Encode(nil, bytes.Join(body, nil))...)
}

func decodeReply(stored []byte) (reply, error) {
	contentType, packed, _ := bytes.Cut(stored, []byte("\n"))
	body, err := s2.Decode(nil, packed)
	if err != nil {
		return reply{}, fmt.Errorf("reading a recorded model reply: %w", err)
	}
	return reply{http.StatusOK, http.Header{"Content-Type": {string(contentType)}}, body}, nil
}

// ending is how a flight ended.
type ending int

const (
	notYet ending = iota
	// ended: the callers have all that there is.
	ended
	// dropped: the call was never made.
	dropped
	// lost: the reply is not the journal's, so the callers must not act on it.
	lost
)

// flight is a call in this manager. Its reply only grows, and each caller reads it at its own pace, so that
// none can hold up the provider.
type flight struct {
	claim journal.Claim

	mu      sync.Mutex
	reply   reply
	end     ending
	changed chan struct{}
}

func newFlight(claim journal.Claim) *flight {
	return &flight{claim: claim, changed: make(chan struct{})}
}

func (f *flight) add(piece reply, end ending) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reply.status == 0 {
		f.reply = piece
	} else {
		f.reply.body = append(f.reply.body, piece.body...)
	}
	f.end = end
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *flight) now() (reply, ending, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reply, f.end, f.changed
}

// follow writes the reply as it grows. It returns false, having written nothing, if the call was dropped.
func (f *flight) follow(ctx context.Context, w http.ResponseWriter) bool {
	begun, sent := false, 0
	for {
		r, end, changed := f.now()
		switch {
		case end == dropped:
			return false
		case end == lost:
			panic(http.ErrAbortHandler)
		case begun:
			reply{body: r.body[sent:]}.write(w)
		case r.status != 0:
			r.write(w)
		}
		if end == ended {
			return true
		}
		if begun, sent = r.status != 0, len(r.body); begun {
			_ = http.NewResponseController(w).Flush()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			// Returning would end the response as if it were whole.
			panic(http.ErrAbortHandler)
		}
	}
}
