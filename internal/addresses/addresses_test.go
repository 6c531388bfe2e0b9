package addresses_test

import (
	"net/netip"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/addresses"
)

func TestAddresses(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Addresses")
}

var _ = Describe("A policy", func() {
	DescribeTable("judges an address", func(allowed, address string, want error) {
		policy, err := addresses.ParsePolicy(allowed)
		Expect(err).NotTo(HaveOccurred())
		err = policy.Check(netip.MustParseAddr(address))
		if want == nil {
			Expect(err).To(Succeed())
		} else {
			Expect(err).To(MatchError(want))
		}
	},
		Entry(nil, "", "93.184.216.34", nil),
		Entry(nil, "", "2606:4700::1111", nil),
		Entry(nil, "", "64:ff9b::5db8:d822", nil),
		Entry(nil, "", "127.0.0.1", addresses.ErrPrivate),
		Entry(nil, "", "0.0.0.0", addresses.ErrPrivate),
		Entry(nil, "", "::", addresses.ErrPrivate),
		Entry(nil, "", "::1", addresses.ErrPrivate),
		Entry(nil, "", "10.96.0.1", addresses.ErrPrivate),
		Entry(nil, "", "172.31.0.1", addresses.ErrPrivate),
		Entry(nil, "", "192.168.1.1", addresses.ErrPrivate),
		Entry(nil, "", "100.64.0.1", addresses.ErrPrivate),
		Entry(nil, "", "fd12::1", addresses.ErrPrivate),
		Entry(nil, "", "::ffff:10.0.0.1", addresses.ErrPrivate),
		Entry(nil, "", "64:ff9b::a00:1", addresses.ErrPrivate),
		Entry(nil, "", "2002:a00:1::", addresses.ErrPrivate),
		Entry(nil, "10.96.0.0/16, fd12::/16", "10.96.3.4", nil),
		Entry(nil, "10.96.0.0/16, fd12::/16", "::ffff:10.96.3.4", nil),
		Entry(nil, "10.96.0.0/16, fd12::/16", "fd12::1", nil),
		Entry(nil, "10.96.0.0/16, fd12::/16", "10.97.0.1", addresses.ErrPrivate),
		Entry(nil, "0.0.0.0/0,::/0", "169.254.169.254", addresses.ErrMetadata),
		Entry(nil, "0.0.0.0/0,::/0", "64:ff9b::a9fe:a9fe", addresses.ErrMetadata),
		Entry(nil, "0.0.0.0/0,::/0", "fe80::1%eth0", addresses.ErrMetadata),
		Entry(nil, "0.0.0.0/0,::/0", "fd00:ec2::254", addresses.ErrMetadata),
		Entry(nil, "", "168.63.129.16", addresses.ErrMetadata),
	)

	It("names an entry that is not a CIDR", func() {
		Expect(addresses.ParsePolicy("10.0.0.0/8,10.1.2.3")).Error().To(MatchError(ContainSubstring(`"10.1.2.3"`)))
	})
})
