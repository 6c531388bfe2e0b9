package protocol

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// ErrLeaseLost means that the task has been taken from this runner, whose work on it must stop.
var ErrLeaseLost = errors.New("the lease is lost")

// RefusedError is the gateway's final answer to a request, such as one past a limit.
type RefusedError struct {
	Status  int
	Message string
}

func (e *RefusedError) Error() string { return e.Message }

// Client calls the gateway. While the gateway cannot be reached, each call waits and tries again,
// which every endpoint makes harmless.
type Client struct {
	URL       string
	Transport http.RoundTripper
	// Token is asked for each request, since the kubelet rotates the file.
	Token func() (string, error)
}

// InPod returns the client of a Pod that the controller started.
func InPod() (*Client, error) {
	return NewClient(os.Getenv(EnvGatewayURL), []byte(os.Getenv(EnvGatewayCA)), TokenPath)
}

// NewClient returns a client that trusts only the given CA and ignores proxy settings.
func NewClient(url string, caPEM []byte, tokenPath string) (*Client, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(caPEM) {
		return nil, fmt.Errorf("%s holds no certificate", EnvGatewayCA)
	}
	return &Client{
		URL: url,
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: time.Second}).DialContext,
			TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13},
			TLSHandshakeTimeout: Heartbeat,
			ForceAttemptHTTP2:   true,
			DisableCompression:  true,
			HTTP2:               &http.HTTP2Config{SendPingTimeout: Heartbeat + time.Second, PingTimeout: Heartbeat},
		},
		Token: func() (string, error) {
			token, err := os.ReadFile(tokenPath)
			return string(token), err
		},
	}, nil
}

// Sync returns the Pod's leases once they differ from held, or after a Heartbeat.
func (c *Client) Sync(ctx context.Context, held []string) (Leases, error) {
	return Post[Leases](ctx, c, "/v1/sync", Sync{Held: held})
}

// Post sends a request as JSON and decodes the reply.
func Post[Out, In any](ctx context.Context, c *Client, path string, in In) (Out, error) {
	var out Out
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(in); err != nil {
		return out, err
	}
	resp, err := c.do(ctx, call{method: http.MethodPost, path: path, header: http.Header{}, body: body.Bytes()})
	if err != nil {
		return out, err
	}
	defer func() { _ = resp.Body.Close() }()
	return out, json.NewDecoder(resp.Body).Decode(&out)
}

// call is a request to the gateway, in a form that can be sent more than once.
type call struct {
	method, path string
	header       http.Header
	body         []byte
	// stream hands the response's body on as it arrives. Otherwise it is read whole first, so that
	// losing the gateway in the middle of it is tried again too.
	stream bool
	// watch is ModelTransport.Watch.
	watch func() io.Writer
}

// quietTries is how many failures in a row are not worth a line in the log.
const quietTries = 2

// do returns the first response that is not the gateway's own error. It tries until ctx ends.
func (c *Client) do(ctx context.Context, request call) (*http.Response, error) {
	if len(request.body) > MaxBody {
		message := fmt.Sprintf("request too large: the gateway takes %d bytes", MaxBody)
		return nil, &RefusedError{Status: http.StatusRequestEntityTooLarge, Message: message}
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 10*time.Millisecond, 400*time.Millisecond
	failures := 0
	warn := func(cause error, _ time.Duration) {
		failures++
		if failures == quietTries+1 {
			slog.Warn("waiting for the gateway", "cause", cause)
		}
	}
	resp, err := backoff.Retry(ctx, func() (*http.Response, error) { return c.try(ctx, request) },
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(warn))
	switch {
	case err == nil:
		return resp, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, backoff.AsRetryError(err).LastErr
}

// try sends a call once. It marks as permanent the errors that another try would not change.
func (c *Client) try(ctx context.Context, request call) (*http.Response, error) {
	token, err := c.Token()
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, request.method, c.URL+request.path, bytes.NewReader(request.body))
	if err != nil {
		return nil, backoff.Permanent(&RefusedError{Status: http.StatusBadRequest, Message: err.Error()})
	}
	req.Header = request.header.Clone()
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	isOwnError := resp.Header.Get(HeaderError) != ""
	if request.watch != nil && resp.StatusCode == http.StatusOK {
		resp.Body = watchedBody{io.TeeReader(resp.Body, request.watch()), resp.Body}
	}
	if request.stream && !isOwnError {
		return resp, nil
	}
	content := bytes.NewBuffer(make([]byte, 0, min(max(resp.ContentLength, 0), MaxBody)+bytes.MinRead))
	_, err = content.ReadFrom(resp.Body)
	_ = resp.Body.Close()
	if err != nil {
		return nil, err
	}
	if isOwnError {
		return nil, ownError(resp.StatusCode, strings.TrimSpace(content.String()))
	}
	resp.Body = io.NopCloser(content)
	return resp, nil
}

type watchedBody struct {
	io.Reader
	io.Closer
}

func ownError(status int, message string) error {
	switch {
	case status == http.StatusGone:
		return backoff.Permanent(ErrLeaseLost)
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusUnauthorized:
		return errors.New(message)
	default:
		return backoff.Permanent(&RefusedError{Status: status, Message: message})
	}
}
