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
	resp, err := c.do(ctx, http.MethodPost, path, http.Header{}, body.Bytes(), true)
	if err != nil {
		return out, err
	}
	defer func() { _ = resp.Body.Close() }()
	return out, json.NewDecoder(resp.Body).Decode(&out)
}

// do returns the first response that is not the gateway's own error. With whole set it has read
// the body, so that losing the gateway in the middle of one is tried again too.
func (c *Client) do(ctx context.Context, method, path string, header http.Header, body []byte, whole bool) (*http.Response, error) {
	if len(body) > MaxBody {
		return nil, &RefusedError{http.StatusRequestEntityTooLarge, fmt.Sprintf("request too large: the gateway takes %d bytes", MaxBody)}
	}
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, time.Second/2) {
		resp, err := c.once(ctx, method, path, header, body, whole)
		var refused *RefusedError
		switch {
		case err == nil:
			return resp, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, ErrLeaseLost), errors.As(err, &refused):
			return nil, err
		case wait == 40*time.Millisecond:
			slog.Warn("waiting for the gateway", "cause", err)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(wait):
		}
	}
}

func (c *Client) once(ctx context.Context, method, path string, header http.Header, body []byte, whole bool) (*http.Response, error) {
	token, err := c.Token()
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, &RefusedError{http.StatusBadRequest, err.Error()}
	}
	req.Header = header.Clone()
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := c.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	own := resp.Header.Get(HeaderError) != ""
	if !own && !whole {
		return resp, nil
	}
	content, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if err != nil {
		return nil, err
	}
	if !own {
		resp.Body = io.NopCloser(bytes.NewReader(content))
		return resp, nil
	}
	message := strings.TrimSpace(string(content))
	switch status := resp.StatusCode; {
	case status == http.StatusGone:
		return nil, ErrLeaseLost
	case status >= 500, status == http.StatusTooManyRequests, status == http.StatusUnauthorized:
		return nil, errors.New(message)
	default:
		return nil, &RefusedError{status, message}
	}
}
