package modelproxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"sync"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

// reply is a response, as far as callers may see it. Its body is the first bytes of a buffer, followed by tail.
type reply struct {
	// status is 0 until there is a response.
	status int
	header http.Header
	// buffered is how much of the buffer belongs to the body.
	buffered int64
	// tail is an error, or another short text.
	tail []byte
	// incomplete is set on a reply that has ended and is not recorded.
	incomplete bool
}

func jsonReply(status int, body string) reply {
	return reply{status: status, header: http.Header{"Content-Type": {"application/json"}}, tail: []byte(body)}
}

func (r reply) writeHeader(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.header.Clone())
	w.WriteHeader(r.status)
}

// write sends a reply that has nothing in a buffer.
func (r reply) write(w http.ResponseWriter) {
	r.writeHeader(w)
	_, _ = w.Write(r.tail)
}

// callState is how far a call has come.
type callState int

const (
	// waiting: the call has not been sent yet.
	waiting callState = iota
	// sent: the provider is answering.
	sent
	// ended: the reply is all that there is.
	ended
	// dropped: the call was never made.
	dropped
	// unrecorded: the reply is not the journal's, so the callers must not act on it.
	unrecorded
)

type progress struct {
	state callState
	reply reply
}

type callKey struct{ run, name string }

// sharedCall is a call in this manager, with all who asked for it. Its reply only grows, and each caller reads it at
// its own pace, so that none can hold up the provider.
type sharedCall struct {
	try  journal.Try
	body *memory.Buffer
	// users counts the callers, and one more until the call is finished. The Proxy's mutex guards it.
	users int

	mu       sync.Mutex
	progress progress
	changed  chan struct{}
}

// join returns the call, and whether the caller is its first and so must start it. The caller must leave it again.
func (p *Proxy) join(c Call) (call *sharedCall, first bool, err error) {
	try := journal.Try{Ref: c.Ref, Name: cmp.Or(c.Key, rand.Text()), ID: rand.Text()}
	key := callKey{try.Run, try.Name}
	p.mu.Lock()
	defer p.mu.Unlock()
	if call, ok := p.calls[key]; ok {
		call.users++
		return call, false, nil
	}
	if p.accepting.Err() != nil {
		return nil, false, errDraining
	}
	call = &sharedCall{try: try, body: p.memory.NewBuffer(c.Ref.Scope), users: 2, changed: make(chan struct{})}
	p.calls[key] = call
	p.unfinished.Add(1)
	return call, true, nil
}

func (p *Proxy) leave(call *sharedCall) {
	p.mu.Lock()
	call.users--
	last := call.users == 0
	p.mu.Unlock()
	if last {
		call.body.Close()
	}
}

// finish ends a call. From here on the journal answers for it.
func (p *Proxy) finish(call *sharedCall, last progress) {
	p.mu.Lock()
	delete(p.calls, callKey{call.try.Run, call.try.Name})
	p.mu.Unlock()
	call.update(last)
	p.leave(call)
	p.unfinished.Done()
}

func (c *sharedCall) update(now progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress = now
	close(c.changed)
	c.changed = make(chan struct{})
}

// current returns the progress, and a channel that is closed when that changes.
func (c *sharedCall) current() (progress, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.progress, c.changed
}

// awaitStart returns the call's state once it has stopped waiting, or ctx has ended.
func (c *sharedCall) awaitStart(ctx context.Context) callState {
	for {
		now, changed := c.current()
		if now.state != waiting || ctx.Err() != nil {
			return now.state
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// copyReply writes the reply as it grows. If it cannot write all of it, it aborts the response, since returning would
// end the response as if it were whole.
func (c *sharedCall) copyReply(ctx context.Context, w http.ResponseWriter) {
	var begun bool
	var copied int64
	for {
		now, changed := c.current()
		if now.state == unrecorded {
			panic(http.ErrAbortHandler)
		}
		if now.reply.status != 0 && !begun {
			w.Header().Set("Trailer", protocol.TrailerIncomplete)
			now.reply.writeHeader(w)
			begun = true
		}
		if err := c.body.CopyTo(w, copied, now.reply.buffered); err != nil {
			panic(http.ErrAbortHandler)
		}
		copied = now.reply.buffered
		if now.state == ended {
			_, _ = w.Write(now.reply.tail)
			if now.reply.incomplete {
				w.Header().Set(protocol.TrailerIncomplete, "true")
			}
			return
		}
		if begun {
			_ = http.NewResponseController(w).Flush()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			panic(http.ErrAbortHandler)
		}
	}
}
