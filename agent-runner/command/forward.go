package command

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/live"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/protocol"
)

// trailerWait is how long the end of a reply is waited for once the program has hung up. An SDK hangs
// up at the stream's last event, which comes just before the trailer.
const trailerWait = time.Second

// forwarder names a program's model calls and sends them to the gateway.
//
// A call keeps its name only if the program got a reply that the gateway will replay. Otherwise the name
// is given back, and the program's next try has it. Say that a request fails once and then succeeds. Both
// tries are call 1, so a program that starts again gets the recorded reply at its first try.
type forwarder struct {
	session protocol.Session
	// model is the AgentModel's name.
	model string
	names callNames
	live  *live.Task

	mu sync.Mutex
	// open are the calls whose names are not settled.
	open map[*call]bool
}

func newForwarder(session protocol.Session, model string, shown *live.Task) *forwarder {
	return &forwarder{
		session: session,
		model:   model,
		names:   callNames{used: map[string]bool{}},
		live:    shown,
		open:    map[*call]bool{},
	}
}

// call is one request of the program's. Once it has a response, it is that response's body.
type call struct {
	forwarder *forwarder
	name      string
	// program ends when the program hangs up.
	program context.Context
	cancel  context.CancelFunc
	settled chan struct{}
	resp    *http.Response
	// delivered says that the program has got the reply to its end.
	delivered bool
}

// RoundTrip implements http.RoundTripper.
func (f *forwarder) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		var err error
		body, err = io.ReadAll(io.LimitReader(req.Body, protocol.MaxBody+1))
		if err != nil {
			return nil, err
		}
	}
	f.awaitAbandoned()
	ctx, cancel := context.WithCancel(context.WithoutCancel(req.Context()))
	c := &call{forwarder: f, program: req.Context(), cancel: cancel, settled: make(chan struct{})}
	c.name = f.names.take(req.URL.Path, body)
	f.mu.Lock()
	f.open[c] = true
	f.mu.Unlock()

	out := req.Clone(ctx)
	out.Body = io.NopCloser(bytes.NewReader(body))
	out.Header.Set(protocol.HeaderCall, c.name)
	// A reply that is not streamed is read whole, so that losing the gateway costs only a wait.
	transport := protocol.ModelTransport{Session: f.session, Model: f.model}
	transport.Stream = gjson.GetBytes(body, "stream").Bool()
	if transport.Stream {
		begin := func() io.Writer { return f.live.Begin(livetext.Draft{Kind: livetext.Call, Name: c.name}) }
		transport.Watch = func() io.Writer { return provider.NewTextWriter(begin) }
	}
	stopWatching := context.AfterFunc(c.program, cancel)
	resp, err := transport.RoundTrip(out)
	stopWatching()
	if err != nil {
		c.settle(false)
		return nil, err
	}
	context.AfterFunc(c.program, func() { time.AfterFunc(trailerWait, cancel) })
	c.resp = resp

	// The program gets no trailer. It gets no length either, so that it sees the end only after Close.
	header := resp.Header.Clone()
	header.Del("Content-Length")
	return &http.Response{StatusCode: resp.StatusCode, Header: header, ContentLength: -1, Body: c}, nil
}

// awaitAbandoned waits for the calls that the program has hung up on, since it may be repeating one.
func (f *forwarder) awaitAbandoned() {
	f.mu.Lock()
	open := maps.Clone(f.open)
	f.mu.Unlock()
	for c := range open {
		if c.program.Err() != nil {
			<-c.settled
		}
	}
}

// Read fails if more of the reply comes after the program has hung up, since the program has then missed some.
func (c *call) Read(p []byte) (int, error) {
	n, err := c.resp.Body.Read(p)
	if n > 0 && c.program.Err() != nil {
		return 0, context.Cause(c.program)
	}
	c.delivered = errors.Is(err, io.EOF)
	return n, err
}

func (c *call) Close() error {
	replayable := c.resp.StatusCode == http.StatusOK && !protocol.Incomplete(c.resp)
	c.settle(c.delivered && replayable)
	return c.resp.Body.Close()
}

// settle ends the call, and gives its name back unless it is to be kept. Only the first use counts.
func (c *call) settle(keepName bool) {
	f := c.forwarder
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.open[c] {
		return
	}
	if !keepName {
		f.names.giveBack(c.name)
	}
	delete(f.open, c)
	c.cancel()
	close(c.settled)
}
