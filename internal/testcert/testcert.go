// Package testcert issues short-lived certificates for loopback, for tests and
// for the brokers that the bench starts.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// An Identity is a certificate and its P-256 key.
type Identity struct {
	CertificatePEM, KeyPEM string

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority returns an identity that can issue others.
func NewAuthority(name string) *Identity {
	return issue(nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	})
}

// Issue returns an identity that does for a client, or for a server on loopback.
func (a *Identity) Issue(name string) *Identity {
	return issue(a, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	})
}

func issue(by *Identity, template *x509.Certificate) *Identity {
	id := &Identity{certificate: template, key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	if by == nil {
		by = id
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 3, 0)
	encoded := must(x509.CreateCertificate(rand.Reader, template, by.certificate, id.key.Public(), by.key))
	id.certificate = must(x509.ParseCertificate(encoded))
	id.CertificatePEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: encoded}))
	id.KeyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(id.key))}))
	return id
}

// must is for calls that fail only on arguments which this package does not pass.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Client returns the settings of a client that trusts a alone. Unless own is
// nil, it shows that to any server that asks.
func (a *Identity) Client(own *Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(a.certificate)
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: [][]byte{own.certificate.Raw}, PrivateKey: own.key}, nil
		}
	}
	return config
}
