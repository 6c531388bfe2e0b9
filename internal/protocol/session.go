package protocol

import (
	"context"
	"io"
	"net/http"
)

// Session is the gateway as one lease sees it. Every method may return ErrLeaseLost.
type Session struct {
	Client *Client
	Lease  string
}

func (s Session) path(rest string) string { return "/v1/leases/" + s.Lease + "/" + rest }

// Load reads what the run needs to go on.
func (s Session) Load(ctx context.Context) (History, error) {
	return Post[History](ctx, s.Client, s.path("load"), struct{}{})
}

// Append returns once all the entries are on disk.
func (s Session) Append(ctx context.Context, entries ...Entry) error {
	_, err := Post[struct{}](ctx, s.Client, s.path("entries"), entries)
	return err
}

// Ask returns the controller's reply. Where that must wait for a person or for another task, the
// lease is taken away instead, and a later lease asks again. A request under KeyEnd returns as soon
// as it is on disk.
func (s Session) Ask(ctx context.Context, request Request) (Reply, error) {
	return Post[Reply](ctx, s.Client, s.path("requests"), request)
}

// Alone reports whether no other task of the scope has run since this run wrote its first entry.
func (s Session) Alone(ctx context.Context) (bool, error) {
	return Post[bool](ctx, s.Client, s.path("alone"), struct{}{})
}

// StartJob returns once the BackgroundJob exists. Past the cap it returns a RefusedError.
func (s Session) StartJob(ctx context.Context, job StartJob) error {
	_, err := Post[struct{}](ctx, s.Client, s.path("jobs/start"), job)
	return err
}

// Jobs returns how the queried jobs stand, in the query's order.
func (s Session) Jobs(ctx context.Context, query JobQuery) ([]Job, error) {
	return Post[[]Job](ctx, s.Client, s.path("jobs/query"), query)
}

// ModelTransport sends a provider's requests through the gateway to an AgentModel. Only the path
// and query of a request's URL are used, and the path starts at the version: /v1/messages,
// /v1/responses, /v1/chat/completions. A request names its call in HeaderCall.
type ModelTransport struct {
	Session Session
	// Model is the AgentModel's name.
	Model string
	// Stream hands the body on as it arrives. Otherwise it is read whole first, and losing the
	// gateway is never seen as a broken stream.
	Stream bool
	// Watch, if it is set, is called for each try that gets a reply. What it returns gets a copy of the body as that
	// is read, and must not fail.
	Watch func() io.Writer
}

// Incomplete reports whether the gateway has found that a model's reply is not whole. The body must have been read to
// its end.
func Incomplete(resp *http.Response) bool { return resp.Trailer.Get(TrailerIncomplete) != "" }

// RoundTrip implements http.RoundTripper.
func (t ModelTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		var err error
		body, err = io.ReadAll(io.LimitReader(req.Body, MaxBody+1))
		_ = req.Body.Close()
		if err != nil {
			return nil, err
		}
	}
	path := t.Session.path("models/" + t.Model + req.URL.RequestURI())
	request := call{method: req.Method, path: path, header: req.Header, body: body, stream: t.Stream, watch: t.Watch}
	resp, err := t.Session.Client.do(req.Context(), request)
	if err != nil {
		return nil, err
	}
	resp.Request = req
	return resp, nil
}
