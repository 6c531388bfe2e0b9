package modelproxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/addresses"
	"belay.dev/belay/internal/manager/memory"
)

const (
	defaultIdleTimeout = 10 * time.Minute
	defaultCallTimeout = time.Hour
	// closeWithin is how long a provider has to close a stream after its last event.
	closeWithin = time.Second
	// staleWithin is a round trip. A connection that breaks later may have started a call that is billed.
	staleWithin = time.Second
	// maxReply holds 128,000 tokens streamed one to an event.
	maxReply      = 64 << 20
	maxErrorReply = 64 << 10
	// meterCopies counts the copies of a reply or an event while it is read: as it came, as a string, and its texts.
	meterCopies = 4
)

// returned are the only headers of a provider that reach the caller.
var returned = []string{"Content-Type", "Request-Id", "Retry-After", "Retry-After-Ms", "X-Request-Id", "X-Should-Retry"}

// exchange is one request to the provider and its response.
type exchange struct {
	*request
	memory *memory.Quota
	upload *upload
	meter  meter

	// status and header are the provider's. The status is 0 if it sent none.
	status int
	header http.Header
	// reply is what callers get, and replyBody its buffer. Until run returns, reply is only the part of a stream that
	// they may see before the call is recorded, and publish is called whenever that has grown.
	reply     reply
	replyBody *memory.Buffer
	publish   func()
	// broken says why there is no whole response.
	broken *failure

	response  io.Reader
	bytesRead int
	idle      *time.Timer
}

// newExchange waits until there is memory to send the request.
func (p *Proxy) newExchange(ctx context.Context, req *request, replyBody *memory.Buffer) (*exchange, error) {
	size := req.body.Len()
	done, err := p.memory.Upload(ctx, req.Ref.Scope, size)
	if err != nil {
		return nil, err
	}
	return &exchange{
		request:   req,
		memory:    p.memory,
		upload:    &upload{body: req.body, size: size, done: sync.OnceFunc(done)},
		meter:     meter{api: req.Model.Spec.API},
		replyBody: replyBody,
	}, nil
}

// run makes the request and reads the response to its end.
func (x *exchange) run(ctx context.Context, transport http.RoundTripper) {
	defer x.upload.close()
	spec := &x.Model.Spec
	callTimeout := spec.CallTimeout.Or(defaultCallTimeout)
	ctx, stop := context.WithTimeoutCause(ctx, callTimeout, failf(http.StatusGatewayTimeout,
		"the call to %s did not end within the callTimeout of %s", x.base.Host, callTimeout))
	defer stop()
	// Only the connection is cancelled for being idle. What has arrived by then may still wait for memory.
	connection, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	x.idle = time.AfterFunc(x.idleTimeout(), func() {
		cancel(failf(http.StatusGatewayTimeout,
			"%s sent nothing for the idleTimeout of %s", x.base.Host, x.idleTimeout()))
	})
	defer x.idle.Stop()

	resp, err := x.send(connection, transport)
	if err == nil {
		defer resp.Body.Close()
		err = x.readResponse(ctx, resp)
	}
	if err != nil {
		x.breakOff(context.Cause(connection), err)
	}
}

// breakOff ends the reply with an error: the cause of a cancellation if there was one, or else err.
func (x *exchange) breakOff(cause, err error) {
	if known, ok := errors.AsType[*failure](errors.Join(cause, err)); ok {
		x.broken = known
	} else if errors.Is(err, memory.ErrFile) {
		x.broken = failf(http.StatusBadGateway, "the call to %s failed: %v", x.base.Host, err)
	} else {
		x.broken = failf(http.StatusBadGateway, "the connection to %s failed: %s", x.base.Host, x.scrub(err.Error()))
	}
	if x.reply.status == 0 {
		x.reply = x.broken.reply(x.Model.Spec.API)
	} else {
		x.reply.tail = x.broken.event(x.Model.Spec.API)
	}
}

func (x *exchange) idleTimeout() time.Duration {
	return x.Model.Spec.IdleTimeout.Or(defaultIdleTimeout)
}

// send returns once the response's headers have come.
func (x *exchange) send(ctx context.Context, transport http.RoundTripper) (*http.Response, error) {
	start := time.Now()
	resp, stale, err := x.sendOnce(ctx, transport)
	if stale {
		resp, _, err = x.sendOnce(ctx, transport)
	}
	if errors.Is(err, addresses.ErrMetadata) {
		return nil, failf(http.StatusBadRequest,
			"the baseURL of AgentModel %q leads to %v", x.Model.Name, addresses.ErrMetadata)
	}
	if err != nil {
		return nil, err
	}
	firstByte.WithLabelValues(x.Model.Namespace, x.Model.Name).Observe(time.Since(start).Seconds())
	return resp, nil
}

// sendOnce makes the request. stale means that it went down a kept connection that the server was closing, as
// llama.cpp does after each stream, and so never arrived.
func (x *exchange) sendOnce(ctx context.Context, via http.RoundTripper) (resp *http.Response, stale bool, err error) {
	var reused, answered atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:              func(conn httptrace.GotConnInfo) { reused.Store(conn.Reused) },
		GotFirstResponseByte: func() { answered.Store(true) },
		WroteRequest: func(info httptrace.WroteRequestInfo) {
			if info.Err == nil {
				x.upload.written()
			}
		},
	})
	body, _ := x.upload.open()
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, x.url.String(), body)
	if err != nil {
		return nil, false, err
	}
	out.Header, out.ContentLength, out.GetBody = x.request.header, x.upload.size, x.upload.open
	start := time.Now()
	resp, err = via.RoundTrip(out)
	stale = err != nil && reused.Load() && !answered.Load() && time.Since(start) < staleWithin
	return resp, stale, err
}

func (x *exchange) readResponse(ctx context.Context, resp *http.Response) error {
	x.status, x.response, x.header = resp.StatusCode, resp.Body, http.Header{}
	for _, name := range returned {
		value := resp.Header.Get(name)
		if value != "" {
			x.header.Set(name, x.scrub(value))
		}
	}
	switch {
	case x.status >= http.StatusBadRequest:
		// The status says enough if the body breaks off.
		body, _ := io.ReadAll(io.LimitReader(x, maxErrorReply))
		x.reply = reply{status: x.status, header: x.header, tail: []byte(x.scrub(string(body)))}
		return nil
	case x.status != http.StatusOK:
		return failf(http.StatusBadRequest,
			"%s answered with status %d, and Belay follows no redirect; check the baseURL of AgentModel %q",
			x.base.Host, x.status, x.Model.Name)
	case x.isStream():
		return x.readStream(ctx)
	}
	return x.readWhole(ctx)
}

// isStream goes by the request where the response's content type does not say.
func (x *exchange) isStream() bool {
	contentType := x.header.Get("Content-Type")
	switch {
	case x.endpoint.free:
		return false
	case strings.Contains(contentType, "event-stream"):
		return true
	}
	return x.stream && !strings.Contains(contentType, "json")
}

// Read reads the response's body, which must keep coming and must not grow without end.
func (x *exchange) Read(p []byte) (int, error) {
	if x.meter.over {
		x.idle.Reset(closeWithin)
	} else {
		x.idle.Reset(x.idleTimeout())
	}
	n, err := x.response.Read(p)
	x.idle.Stop()
	x.bytesRead += n
	if x.bytesRead > maxReply {
		return 0, failf(http.StatusBadRequest,
			"the reply of %s is larger than the %d MiB that Belay records", x.base.Host, maxReply>>20)
	}
	return n, err
}

func (x *exchange) readWhole(ctx context.Context) error {
	if _, err := io.Copy(x.replyBody, x); err != nil {
		return err
	}
	reservation := x.memory.NewReservation(x.Ref.Scope)
	defer reservation.Release()
	if err := reservation.Resize(ctx, meterCopies*x.replyBody.Len()); err != nil {
		return err
	}
	body, err := x.replyBody.Bytes()
	if err != nil {
		return err
	}
	x.meter.whole(body)
	if !x.meter.complete() {
		scrubbed := x.scrub(string(body))
		if x.meter.failure == "" && !x.endpoint.free {
			return failf(http.StatusBadGateway,
				"%s sent no finished %s reply; check the baseURL and api of AgentModel %q. It sent: %.200q",
				x.base.Host, x.Model.Spec.API, x.Model.Name, scrubbed)
		}
		if err := x.replyBody.Replace([]byte(scrubbed)); err != nil {
			return err
		}
	}
	x.reply = reply{status: x.status, header: x.header, buffered: x.replyBody.Len()}
	return nil
}

func (x *exchange) readStream(ctx context.Context) error {
	m := &x.meter
	x.reply = reply{status: x.status, header: x.header}
	x.publish()
	err := readEvents(ctx, x, x.memory, x.Ref.Scope, x.takeEvent)
	if err == nil && m.api == v1alpha1.OpenAIChat {
		// Not every compatible server sends [DONE].
		m.over = true
	}
	if errors.Is(err, memory.ErrFile) || (!m.complete() && m.failure == "") {
		endedEarly := failf(http.StatusBadGateway, "the stream from %s ended before the reply did", x.base.Host)
		return cmp.Or[error](err, endedEarly)
	}
	x.reply.buffered = x.replyBody.Len()
	return nil
}

// takeEvent adds an event to the reply. It publishes those before the one with the stop reason, on which a caller
// would act.
func (x *exchange) takeEvent(raw []byte, data string) error {
	m := &x.meter
	if m.complete() {
		return nil
	}
	m.event(data)
	if m.failure != "" {
		raw = []byte(x.scrub(string(raw)))
	} else if x.hideUsage && isUsageChunk(data) {
		return nil
	}
	if _, err := x.replyBody.Write(raw); err != nil {
		return err
	}
	if m.failure == "" && m.stop == "" && !m.over {
		x.reply.buffered = x.replyBody.Len()
		x.publish()
	}
	return nil
}

func isUsageChunk(data string) bool {
	return gjson.Get(data, "usage").IsObject() && gjson.Get(data, "choices.#").Int() == 0
}
