package gateway

import (
	"context"
	"crypto/x509"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestGateway(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Gateway")
}

var _ = It("Every manager serves a certificate of one CA, and replaces it before it expires", func(ctx context.Context) {
	const host = "belay-gateway.belay-system.svc"
	api, clock := fake.NewClientBuilder().Build(), clocktesting.NewFakePassiveClock(time.Now())
	load := func() *Authority {
		authority, err := LoadAuthority(ctx, api, client.ObjectKey{Namespace: "belay-system", Name: "ca"}, host, clock)
		Expect(err).NotTo(HaveOccurred())
		return authority
	}
	roots := x509.NewCertPool()
	Expect(roots.AppendCertsFromPEM(load().PEM)).To(BeTrue())

	second := load()
	for range 10 {
		serving, err := second.certificate(nil)
		Expect(err).NotTo(HaveOccurred())
		leaf, err := x509.ParseCertificate(serving.Certificate[0])
		Expect(err).NotTo(HaveOccurred())
		Expect(leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: clock.Now().Add(certificateLife / 3)})).Error().NotTo(HaveOccurred())
		clock.SetTime(clock.Now().Add(20 * time.Hour))
	}
})
