package modelproxy

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"

	"belay.dev/belay/internal/addresses"
)

// checkHost refuses an IP address at which a node hands out its own credentials. A name passes.
func checkHost(host string) error {
	addr, _ := netip.ParseAddr(host)
	if addresses.IsMetadata(addr) {
		return fmt.Errorf("%s is %w", addr, addresses.ErrMetadata)
	}
	return nil
}

// checkDial sees the address after its name is resolved, so DNS cannot lead past it.
func checkDial(_, address string, _ syscall.RawConn) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	return checkHost(host)
}

// newTransport is used without an http.Client, so no redirect is followed.
func newTransport() *http.Transport {
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) {
			// Behind a proxy, the dialer sees only the proxy's address.
			if err := checkHost(r.URL.Hostname()); err != nil {
				return nil, err
			}
			return http.ProxyFromEnvironment(r)
		},
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second, Control: checkDial}).DialContext,
		TLSHandshakeTimeout:    30 * time.Second,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    128,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 256 << 10,
		// By default each reply could put 4 MiB in memory before it is read.
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Minute, MaxReceiveBufferPerStream: 128 << 10},
	}
}
