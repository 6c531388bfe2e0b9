package mcptools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/internal/protocol"
)

const (
	// startTimeout allows for a command such as npx, which downloads the server first.
	startTimeout = 3 * time.Minute
	// outage is how long a server at a URL is tried again.
	outage       = time.Minute
	pingTimeout  = 10 * time.Second
	callTimeout  = 10 * time.Minute
	maxListed    = 10000
	maxRedirects = 10
)

// server is one task's connection to one server. A task makes one call at a time.
type server struct {
	protocol.MCPServer
	host    Host
	session *mcp.ClientSession
	// stop ends a server that was started here, and returns how it ended.
	stop func() string
}

func (s *server) list(ctx context.Context) (map[string]*mcp.Tool, error) {
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, outage)
	defer cancel()
	listed := map[string]*mcp.Tool{}
	for tool, err := range s.session.Tools(ctx, nil) {
		if err != nil {
			return nil, fmt.Errorf("listing its tools: %w", err)
		}
		listed[tool.Name] = tool
		if len(listed) > maxListed {
			return nil, fmt.Errorf("it lists more than %d tools", maxListed)
		}
	}
	return listed, nil
}

// call sends a call once. A lost connection is found out and mended beforehand, since afterwards
// nobody could tell whether the call had run.
func (s *server) call(ctx context.Context, tool string, input json.RawMessage) (*mcp.CallToolResult, error) {
	if !s.alive(ctx) {
		s.disconnect()
		if err := s.connect(ctx); err != nil {
			return nil, fmt.Errorf("the call was not made: %w", &ServerError{s.Name, err})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result, err := s.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: input})
	switch {
	case err == nil:
		return result, nil
	case answered(err, jsonrpc.CodeInvalidParams), answered(err, jsonrpc.CodeMethodNotFound):
		return nil, fmt.Errorf("the server refused the call: %w", err)
	}
	return nil, fmt.Errorf("the call got no result, and its outcome is unknown; "+
		"check its effects before you repeat it: %w", &ServerError{s.Name, err})
}

func (s *server) alive(ctx context.Context) bool {
	if s.session == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	err := s.session.Ping(ctx, nil)
	// From version 2026-07-28 on the protocol has no ping, and the SDK says so without asking the server.
	if answered(err, jsonrpc.CodeMethodNotFound) {
		_, err = s.session.Discover(ctx, nil)
	}
	// A server that knows neither method has at least answered.
	return err == nil || answered(err, jsonrpc.CodeMethodNotFound)
}

func answered(err error, code int64) bool {
	answer, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && answer.Code == code
}

func (s *server) connect(ctx context.Context) (err error) {
	options := &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}}
	client := mcp.NewClient(&mcp.Implementation{Name: "belay", Version: "v1alpha1"}, options)
	if s.URL != "" {
		return s.dial(ctx, client)
	}
	transport, err := s.start()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	s.session, err = client.Connect(ctx, transport, nil)
	if err != nil {
		return fmt.Errorf("%w; %s", err, s.stop())
	}
	return nil
}

func (s *server) dial(ctx context.Context, client *mcp.Client) error {
	endpoint, err := url.Parse(s.URL)
	if err != nil {
		return err
	}
	headers := &withHeaders{endpoint: endpoint, header: http.Header{}}
	for name, value := range s.Headers {
		headers.header.Set(name, value)
	}
	for name, variable := range s.HeaderVars {
		headers.header.Set(name, strings.TrimSpace(process.Getenv(s.host.Env, variable)))
	}
	transport := &mcp.StreamableClientTransport{
		Endpoint:             s.URL,
		HTTPClient:           &http.Client{Transport: headers, CheckRedirect: limitRedirects},
		MaxRetries:           2,
		DisableStandaloneSSE: true,
	}

	ctx, cancel := context.WithTimeout(ctx, outage)
	defer cancel()
	// The last try is usually cut short by the deadline, so the one before it says what is wrong.
	var cause error
	try := func() (*mcp.ClientSession, error) {
		session, err := client.Connect(ctx, transport, nil)
		if err != nil && headers.refused.Load() {
			return nil, backoff.Permanent(err)
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		return session, err
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, time.Second
	s.session, err = backoff.Retry(ctx, try, backoff.WithBackOff(pauses))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, backoff.ErrPermanent):
		return backoff.AsRetryError(err).LastErr
	}
	return fmt.Errorf("it could not be reached for %s: %w", outage, cause)
}

// limitRedirects follows a server that has moved to another host, which the SDK by itself would not. withHeaders
// keeps the credentials from going along.
func limitRedirects(_ *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	return nil
}

// withHeaders adds the headers to requests for the server, and to none that it redirects elsewhere.
type withHeaders struct {
	endpoint *url.URL
	header   http.Header
	// refused is whether the last answer was one that waiting will not change.
	refused atomic.Bool
}

func (h *withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == h.endpoint.Scheme && r.URL.Host == h.endpoint.Host {
		r = r.Clone(r.Context())
		maps.Copy(r.Header, h.header)
	}
	resp, err := http.DefaultTransport.RoundTrip(r)
	h.refused.Store(err == nil && resp.StatusCode < 500 && resp.StatusCode != http.StatusTooManyRequests)
	return resp, err
}

// start runs the server in the task's group, which the SDK's own transport for commands would not.
func (s *server) start() (mcp.Transport, error) {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stdin.Close() }()
	replies, stdout := io.Pipe()
	stderrEnd := &clip.Buffer{Tail: 512}
	stderr := s.host.Secrets.Writer(io.MultiWriter(stderrEnd, &clip.Capped{To: s.host.Log, Limit: clip.PodLog}))
	command := process.Command{Args: s.Command, Stdin: stdin, Stdout: stdout, Stderr: stderr}
	started, err := s.host.Processes.Start(command)
	if err != nil {
		return nil, errors.Join(err, requests.Close())
	}
	running, kill := context.WithCancel(context.Background())
	ended := make(chan struct{})
	var code int
	go func() {
		defer close(ended)
		code, _ = started.Wait(running)
		_ = stderr.Flush()
		_ = stdout.Close()
		_ = requests.Close()
	}()
	s.stop = func() string {
		kill()
		_ = replies.Close()
		<-ended
		return fmt.Sprintf("it ended with code %d, and last wrote %q", code, stderrEnd.End())
	}
	return &mcp.IOTransport{Reader: replies, Writer: requests}, nil
}

func (s *server) disconnect() {
	session := s.session
	if session != nil {
		go func() { _ = session.Close() }()
	}
	s.session = nil
	if s.stop != nil {
		s.stop()
	}
}
