// Package addresses says which network addresses Belay may call on the word of a user or a model. It does no I/O.
package addresses

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"code.dny.dev/ssrf"
)

// The refusals of Policy.Check. They do not name the address, which may be a secret.
var (
	ErrMetadata = errors.New("a link-local or cloud metadata address, which Belay never calls")
	ErrPrivate  = errors.New("a private address that is not in the installation's notify.allowCIDRs")
)

var metadataRanges = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("fd00:ec2::/32"),      // AWS
	netip.MustParsePrefix("fd20:ce::254/128"),   // Google Cloud
	netip.MustParsePrefix("168.63.129.16/32"),   // Azure
	netip.MustParsePrefix("100.100.100.200/32"), // Alibaba Cloud
}

// public knows the ranges that IANA has set aside for special purposes.
var public = ssrf.New()

// IsMetadata reports whether a node may hand out its own credentials at the address.
func IsMetadata(addr netip.Addr) bool { return contains(metadataRanges, destination(addr)) }

// Policy allows public addresses, and the private ones in its ranges. No range allows a metadata address.
type Policy []netip.Prefix

// ParsePolicy reads a list of CIDRs with commas or spaces between them.
func ParsePolicy(list string) (Policy, error) {
	var policy Policy
	for text := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a CIDR such as 10.96.0.0/16", text)
		}
		policy = append(policy, prefix)
	}
	return policy, nil
}

// Check returns nil, ErrMetadata or ErrPrivate.
func (p Policy) Check(addr netip.Addr) error {
	addr = destination(addr)
	switch {
	case IsMetadata(addr):
		return ErrMetadata
	case contains(p, addr), addr.IsValid() && public.SafeAddr(addr) == nil:
		return nil
	}
	return ErrPrivate
}

// destination returns the IPv4 address that an IPv6 address stands for, if it does, and drops any zone.
func destination(addr netip.Addr) netip.Addr {
	addr = addr.WithZone("").Unmap()
	if ssrf.IPv6NAT64Prefix.Contains(addr) {
		return netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr
}

func contains(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}
