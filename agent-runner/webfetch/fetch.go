// Package webfetch gets a web page for a model to read.
package webfetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"belay.dev/belay/agent-runner/media"
	"belay.dev/belay/internal/addresses"
)

const (
	// maxBody is how much of a text is fetched, and maxMedia bounds an image or a PDF, of which a part is no use.
	maxBody  = 5 << 20
	maxMedia = 32 << 20
	timeout  = time.Minute
)

// A Fetcher sends no cookie and no credential of the Pod's.
type Fetcher struct {
	// Getenv gives the variables that name a proxy.
	Getenv func(string) string
	// Check is asked about each address before a connection is made to it, also after a redirect.
	Check func(netip.Addr) error
	// Show takes an image or a PDF, and returns the text that stands for it. Without it, those are refused.
	Show func(content []byte) string
}

// CheckAddress fails for a link-local or metadata address. All others are left to the Pod's network policy.
func CheckAddress(address netip.Addr) error {
	if addresses.IsMetadata(address) {
		return fmt.Errorf("%s is %w", address, addresses.ErrMetadata)
	}
	return nil
}

// Fetch returns a page as text. For an error status it returns the page together with an error.
func (f Fetcher) Fetch(ctx context.Context, address string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the page was not fetched within %s", timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(address), nil)
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" || request.URL.Host == "" {
		return "", fmt.Errorf("%.200q is not an http or https address", address)
	}
	request.Header.Set("User-Agent", "Belay-WebFetch")
	request.Header.Set("Accept", "text/markdown, text/html;q=0.9, */*;q=0.8")

	dialer := &net.Dialer{Control: f.checkConnection}
	client := http.Client{Transport: &http.Transport{Proxy: f.proxy, DialContext: dialer.DialContext,
		DisableKeepAlives: true, ForceAttemptHTTP2: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := f.read(ctx, response)
	final := response.Request.URL
	if final.String() != request.URL.String() {
		text = "[Redirected to " + final.Redacted() + "]\n" + text
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		err = errors.Join(err, fmt.Errorf("the server answered %s", response.Status))
	}
	return text, err
}

// read returns the text that stands for a response's body.
func (f Fetcher) read(ctx context.Context, response *http.Response) (string, error) {
	const sniffed = 512
	var start bytes.Buffer
	_, startErr := start.ReadFrom(io.LimitReader(response.Body, sniffed))
	isMedia := f.Show != nil && response.StatusCode == http.StatusOK && media.TypeOf(start.Bytes()) != ""
	limit := int64(maxBody)
	if isMedia {
		limit = maxMedia
	}
	body, err := io.ReadAll(io.LimitReader(io.MultiReader(&start, response.Body), limit+1))
	err = cmp.Or(startErr, err)
	switch {
	case err != nil:
		return "", cmp.Or(context.Cause(ctx), fmt.Errorf("the page broke off: %w", err))
	case isMedia && len(body) > maxMedia:
		return "", fmt.Errorf("the file is larger than %d MiB", maxMedia>>20)
	case isMedia:
		return f.Show(body), nil
	}
	text, err := toText(ctx, body[:min(len(body), maxBody)], response.Header.Get("Content-Type"), response.Request.URL)
	if len(body) > maxBody && err == nil {
		text += fmt.Sprintf("\n[Only the first %d MiB were fetched.]", maxBody>>20)
	}
	return text, err
}

// checkConnection sees the address after its name is resolved, so no answer of a name server gets around it.
func (f Fetcher) checkConnection(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return f.Check(target.Addr())
}

// proxy returns the proxy for a request, if there is one. The proxy makes the connection then, so the
// host is checked here, as far as the Pod can resolve it.
func (f Fetcher) proxy(request *http.Request) (*url.URL, error) {
	variable := func(name string) string { return cmp.Or(f.Getenv(name), f.Getenv(strings.ToLower(name))) }
	config := httpproxy.Config{HTTPProxy: variable("HTTP_PROXY"), HTTPSProxy: variable("HTTPS_PROXY"),
		NoProxy: variable("NO_PROXY")}
	proxy, err := config.ProxyFunc()(request.URL)
	if err != nil || proxy == nil {
		return nil, err
	}
	resolved, _ := net.DefaultResolver.LookupNetIP(request.Context(), "ip", request.URL.Hostname())
	for _, address := range resolved {
		if err := f.Check(address.Unmap()); err != nil {
			return nil, err
		}
	}
	return proxy, nil
}
