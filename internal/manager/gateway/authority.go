package gateway

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// certificateLife is that of a serving certificate, which is replaced when half of it is over.
const certificateLife = 48 * time.Hour

// Authority is the CA that Pods trust. The managers share it through a Secret, and each signs its
// own serving certificates, whose keys never leave its memory.
type Authority struct {
	// PEM is the CA's certificate.
	PEM []byte

	ca    tls.Certificate
	host  string
	clock clock.PassiveClock

	mu      sync.Mutex
	serving *tls.Certificate
	renewAt time.Time
}

// LoadAuthority reads the CA from a Secret, which it creates if need be. host is the name by which
// Pods call the gateway.
func LoadAuthority(
	ctx context.Context, c client.Client, key client.ObjectKey, host string, clk clock.PassiveClock,
) (*Authority, error) {
	secret, err := getOrCreateCA(ctx, c, key, clk.Now())
	if err != nil {
		return nil, fmt.Errorf("the gateway's CA in Secret %s: %w", key, err)
	}
	certificate := secret.Data[corev1.TLSCertKey]
	ca, err := tls.X509KeyPair(certificate, secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, fmt.Errorf("the gateway's CA in Secret %s: %w", key, err)
	}
	return &Authority{PEM: certificate, ca: ca, host: host, clock: clk}, nil
}

func getOrCreateCA(ctx context.Context, c client.Client, key client.ObjectKey, now time.Time) (*corev1.Secret, error) {
	stored := &corev1.Secret{}
	err := c.Get(ctx, key, stored)
	if !apierrors.IsNotFound(err) {
		return stored, err
	}
	created, err := newCA(key, now)
	if err != nil {
		return nil, err
	}
	err = c.Create(ctx, created)
	if apierrors.IsAlreadyExists(err) {
		// Another manager was first.
		return stored, c.Get(ctx, key, stored)
	}
	return created, err
}

func newCA(name client.ObjectKey, now time.Time) (*corev1.Secret, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Belay gateway CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
		NotBefore:             now.Add(-time.Hour),
		// An expiring CA would one day stop every runner. To replace it, delete the Secret.
		NotAfter: now.AddDate(100, 0, 0),
	}
	ca, err := sign(template, nil)
	if err != nil {
		return nil, err
	}
	certificate, err := cert.EncodeCertificates(&x509.Certificate{Raw: ca.Certificate[0]})
	if err != nil {
		return nil, err
	}
	privateKey, err := keyutil.MarshalPrivateKeyToPEM(ca.PrivateKey)
	if err != nil {
		return nil, err
	}
	return &corev1.Secret{
		Namespace: name.Namespace, Name: name.Name,
		Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: privateKey},
	}, nil
}

// sign makes a key and its certificate, which without a parent signs itself.
func sign(template *x509.Certificate, parent *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

func (a *Authority) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.clock.Now()
	if !now.After(a.renewAt) {
		return a.serving, nil
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Belay gateway"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		NotBefore:   now.Add(-time.Hour),
		NotAfter:    now.Add(certificateLife),
	}
	ip := net.ParseIP(a.host)
	if ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{a.host}
	}
	serving, err := sign(template, &a.ca)
	if err != nil {
		return nil, err
	}
	a.serving = serving
	a.renewAt = now.Add(certificateLife / 2)
	return serving, nil
}
