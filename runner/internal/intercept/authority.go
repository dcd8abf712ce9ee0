// Package intercept lets a command use a secret that it never sees.
//
// The command gets a stand-in ([Token]). For the secret's own hosts the proxy ends TLS with a certificate
// from the run's [Authority], which [Trust] has the command's programs accept. A [Lender] then puts the
// secret in each request, and a [Mask] takes it out of each response.
package intercept

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"time"
)

// Authority is a certificate authority for one run. Its keys never leave memory.
type Authority struct {
	certificate *x509.Certificate
	// serverKey is that of every certificate that key signs.
	key, serverKey *ecdsa.PrivateKey
}

// NewAuthority makes an authority with new keys.
func NewAuthority() (*Authority, error) {
	a := &Authority{}
	var err error
	for _, key := range []**ecdsa.PrivateKey{&a.key, &a.serverKey} {
		if *key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, fmt.Errorf("make a key: %w", err)
		}
	}
	root := template("marex, for one run " + rand.Text()[:8])
	root.IsCA, root.MaxPathLenZero, root.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, root, root, a.key.Public(), a.key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate authority: %w", err)
	}
	a.certificate, err = x509.ParseCertificate(der)
	return a, err
}

func template(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(1, 0, 0), BasicConstraintsValid: true,
	}
}

// Certificate returns a server's certificate for a name or an address.
func (a *Authority) Certificate(host string) (*tls.Certificate, error) {
	server := template("marex proxy")
	server.KeyUsage, server.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if address := net.ParseIP(host); address != nil {
		server.IPAddresses = []net.IP{address}
	} else {
		server.DNSNames = []string{host}
	}
	if host == "localhost" || host == "127.0.0.1" || host == "::1" {
		// A direct connection to loopback does not tell which of these the client used.
		server.DNSNames, server.IPAddresses = []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	}
	der, err := x509.CreateCertificate(rand.Reader, server, a.certificate, a.serverKey.Public(), a.key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate for %s: %w", host, err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.serverKey}, nil
}
