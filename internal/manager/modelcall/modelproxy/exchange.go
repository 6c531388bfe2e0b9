package modelproxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
)

const (
	defaultIdleTimeout = 10 * time.Minute
	defaultCallTimeout = time.Hour
	// linger is how long a provider has to close a stream after its last event.
	linger = time.Second
	// staleWithin is a round trip. A connection that breaks later may have started a call that is billed.
	staleWithin = time.Second
	// maxReply holds 128,000 tokens streamed one to an event.
	maxReply      = 64 << 20
	maxErrorReply = 64 << 10
)

// returned are the only headers of a provider that reach the caller.
var returned = []string{"Content-Type", "Request-Id", "Retry-After", "Retry-After-Ms", "X-Request-Id", "X-Should-Retry"}

// exchange is one request to the provider and its response.
type exchange struct {
	*request
	meter meter
	// publish hands on the part of a stream that callers may see before the call is recorded.
	publish func(reply)

	// status is the provider's, or 0 if it sent none.
	status int
	header http.Header
	// rest is the part of the reply that has not been published.
	rest reply
	// broken says why there is no whole response.
	broken *failure

	body io.Reader
	read int
	idle *time.Timer
}

func (p *Proxy) passThrough(ctx context.Context, req *request) reply {
	x := &exchange{request: req}
	x.run(ctx, p.transport)
	return x.rest
}

// run makes the request and reads the response to its end.
func (x *exchange) run(ctx context.Context, transport http.RoundTripper) {
	spec := &x.Model.Spec
	x.meter.api = spec.API
	total := spec.CallTimeout.Or(defaultCallTimeout)
	ctx, stop := context.WithTimeoutCause(ctx, total,
		failf(http.StatusGatewayTimeout, "the call to %s did not end within the callTimeout of %s", x.base.Host, total))
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	x.idle = time.AfterFunc(x.idleTimeout(), func() {
		cancel(failf(http.StatusGatewayTimeout, "%s sent nothing for the idleTimeout of %s", x.base.Host, x.idleTimeout()))
	})
	defer x.idle.Stop()

	streamed, err := x.roundTrip(ctx, transport)
	if err == nil {
		return
	}
	var known bool
	if x.broken, known = errors.AsType[*failure](errors.Join(context.Cause(ctx), err)); !known {
		x.broken = failf(http.StatusBadGateway, "the connection to %s failed: %s", x.base.Host, x.scrub(err.Error()))
	}
	if streamed {
		x.rest = reply{body: x.broken.event(spec.API)}
	} else {
		x.rest = x.broken.reply(spec.API)
	}
}

func (x *exchange) idleTimeout() time.Duration {
	return x.Model.Spec.IdleTimeout.Or(defaultIdleTimeout)
}

func (x *exchange) roundTrip(ctx context.Context, transport http.RoundTripper) (streamed bool, err error) {
	start := time.Now()
	resp, stale, err := x.send(ctx, transport)
	if stale {
		resp, _, err = x.send(ctx, transport)
	}
	if errors.Is(err, errForbiddenAddress) {
		return false, failf(http.StatusBadRequest, "the baseURL of AgentModel %q leads to %v", x.Model.Name, errForbiddenAddress)
	}
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	firstByte.WithLabelValues(x.Model.Namespace, x.Model.Name).Observe(time.Since(start).Seconds())
	x.status, x.body, x.header = resp.StatusCode, resp.Body, http.Header{}
	for _, name := range returned {
		if value := resp.Header.Get(name); value != "" {
			x.header.Set(name, x.scrub(value))
		}
	}
	contentType := x.header.Get("Content-Type")
	switch {
	case x.status >= http.StatusBadRequest:
		// The status says enough if the body breaks off.
		body, _ := io.ReadAll(io.LimitReader(x, maxErrorReply))
		x.rest = reply{x.status, x.header, []byte(x.scrub(string(body)))}
		return false, nil
	case x.status != http.StatusOK:
		return false, failf(http.StatusBadRequest, "%s answered with status %d, and Belay follows no redirect; check the baseURL of AgentModel %q",
			x.base.Host, x.status, x.Model.Name)
	case x.publish != nil && (strings.Contains(contentType, "event-stream") || x.request.body.stream && !strings.Contains(contentType, "json")):
		return true, x.readStream()
	}
	return false, x.readWhole()
}

// send makes the request. stale means that it went down a kept connection that the server was closing, as
// llama.cpp does after each stream, and so never arrived.
func (x *exchange) send(ctx context.Context, transport http.RoundTripper) (resp *http.Response, stale bool, err error) {
	var reused, answered atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:              func(conn httptrace.GotConnInfo) { reused.Store(conn.Reused) },
		GotFirstResponseByte: func() { answered.Store(true) },
	})
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, x.url.String(), bytes.NewReader(x.request.body.json))
	if err != nil {
		return nil, false, err
	}
	out.Header = x.request.header
	start := time.Now()
	resp, err = transport.RoundTrip(out)
	return resp, err != nil && reused.Load() && !answered.Load() && time.Since(start) < staleWithin, err
}

// Read reads the response's body, which must keep coming and must not grow without end.
func (x *exchange) Read(p []byte) (int, error) {
	if x.meter.over {
		x.idle.Reset(linger)
	} else {
		x.idle.Reset(x.idleTimeout())
	}
	n, err := x.body.Read(p)
	if x.read += n; x.read > maxReply {
		return 0, failf(http.StatusBadRequest, "the reply of %s is larger than the %d MiB that Belay records", x.base.Host, maxReply>>20)
	}
	return n, err
}

func (x *exchange) readWhole() error {
	body, err := io.ReadAll(x)
	if err != nil {
		return err
	}
	if x.meter.whole(body); !x.meter.complete() {
		body = []byte(x.scrub(string(body)))
		if x.meter.failure == "" && !x.endpoint.free {
			return failf(http.StatusBadGateway, "%s sent no finished %s reply; check the baseURL and api of AgentModel %q. It sent: %.200q",
				x.base.Host, x.Model.Spec.API, x.Model.Name, body)
		}
	}
	x.rest = reply{x.status, x.header, body}
	return nil
}

// readStream publishes events up to the one with the stop reason, on which a caller would act.
func (x *exchange) readStream() error {
	m := &x.meter
	x.publish(reply{status: x.status, header: x.header})
	err := readEvents(x, func(raw []byte, data string) {
		if m.complete() {
			return
		}
		switch m.event(data); {
		case m.failure != "":
			x.rest.body = append(x.rest.body, x.scrub(string(raw))...)
		case x.request.body.hideUsage && gjson.Get(data, "usage").IsObject() && gjson.Get(data, "choices.#").Int() == 0:
		case m.stop != "" || m.over:
			x.rest.body = append(x.rest.body, raw...)
		default:
			x.publish(reply{body: raw})
		}
	})
	// Not every compatible server sends [DONE].
	m.over = m.over || err == nil && m.api == v1alpha1.OpenAIChat
	if m.complete() || m.failure != "" {
		return nil
	}
	return cmp.Or[error](err, failf(http.StatusBadGateway, "the stream from %s ended before the reply did", x.base.Host))
}
