package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"syscall"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"belay.dev/belay/internal/addresses"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/secrets"
)

// tryTimeout bounds one try, up to the headers of its response.
const tryTimeout = 15 * time.Second

// Poster makes single tries. Its errors are fit for an Event: they hold nothing of the URL, and of a response only
// its status code.
type Poster struct {
	secrets *secrets.Reader
	policy  addresses.Policy
	// The transports are used without an http.Client, so no redirect is followed.
	direct, proxied *http.Transport
}

// NewPoster returns a Poster. proxy is as that of an http.Transport, and is asked only about https.
func NewPoster(reader *secrets.Reader, policy addresses.Policy, proxy func(*http.Request) (*url.URL, error)) *Poster {
	p := &Poster{secrets: reader, policy: policy}
	// Without keep-alives nothing of a response's body needs to be read.
	p.proxied = &http.Transport{Proxy: proxy, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
	p.direct = p.proxied.Clone()
	p.direct.Proxy = nil
	p.direct.DialContext = (&net.Dialer{Control: p.checkDial}).DialContext
	return p
}

// checkDial sees the address after its name is resolved, so DNS cannot lead past it.
func (p *Poster) checkDial(_, address string, _ syscall.RawConn) error {
	dialled, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return p.policy.Check(dialled.Addr())
}

// refusal is a response whose status is not 2xx.
type refusal struct {
	status     int
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	if r.status/100 == 3 {
		return fmt.Sprintf("the receiver answered with HTTP %d, and Belay follows no redirect", r.status)
	}
	return fmt.Sprintf("the receiver answered with HTTP %d", r.status)
}

// Post returns nil if the receiver has accepted the message.
func (p *Poster) Post(ctx context.Context, n journal.Notification) error {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	request, err := p.newRequest(ctx, n)
	if err != nil {
		return err
	}
	transport, err := p.transportFor(request)
	if err != nil {
		return withoutAddress(err)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return withoutAddress(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return &refusal{response.StatusCode, time.Duration(seconds) * time.Second}
}

func (p *Poster) newRequest(ctx context.Context, n journal.Notification) (*http.Request, error) {
	address, err := p.secrets.Get(ctx, n.About.Namespace, n.To.URLSecretRef)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(n.Body))
	if err != nil || request.URL.Hostname() == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, fmt.Errorf("the key %q does not hold an http or https URL", n.To.URLSecretRef.Key)
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "Belay")
	return request, p.sign(request, n)
}

// sign sets the headers of Standard Webhooks. Without a secret there is no signature among them.
func (p *Poster) sign(request *http.Request, n journal.Notification) error {
	// A receiver holds the timestamp against the real time, whatever clock the work goes by.
	now := time.Now()
	request.Header.Set(standardwebhooks.HeaderWebhookID, n.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	ref := n.To.SigningSecretRef
	if ref == nil {
		return nil
	}
	secret, err := p.secrets.Get(request.Context(), n.About.Namespace, *ref)
	if err != nil {
		return err
	}
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return fmt.Errorf("the key %q of Secret %q does not hold whsec_ and base64", ref.Key, ref.Name)
	}
	signature, err := signer.Sign(n.ID, now, n.Body)
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return err
}

// transportFor uses a proxy only for https. The proxy resolves the name itself, so the name is checked here first.
// Should it then lead elsewhere, the server there has no certificate for it.
func (p *Poster) transportFor(request *http.Request) (*http.Transport, error) {
	if request.URL.Scheme != "https" || p.proxied.Proxy == nil {
		return p.direct, nil
	}
	proxy, err := p.proxied.Proxy(request)
	if err != nil || proxy == nil {
		return p.direct, err
	}
	resolved, err := net.DefaultResolver.LookupNetIP(request.Context(), "ip", request.URL.Hostname())
	for _, addr := range resolved {
		err = errors.Join(err, p.policy.Check(addr))
	}
	return p.proxied, err
}

// withoutAddress says what kind of failure an error of the network is. Its own text may quote the URL or the response.
func withoutAddress(err error) error {
	_, ofDNS := errors.AsType[*net.DNSError](err)
	_, ofCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, addresses.ErrMetadata):
		return fmt.Errorf("the URL leads to %w", addresses.ErrMetadata)
	case errors.Is(err, addresses.ErrPrivate):
		return fmt.Errorf("the URL leads to %w", addresses.ErrPrivate)
	case ofDNS:
		return errors.New("the URL's host name cannot be resolved")
	case ofCertificate:
		return errors.New("the receiver's certificate is not trusted")
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the receiver did not answer within %s", tryTimeout)
	}
	return errors.New("the connection to the receiver failed")
}
