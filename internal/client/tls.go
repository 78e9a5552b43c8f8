package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rotamq/rota/internal/textfile"
)

// TLSOptions are the flags for TLS. Any of them turns it on.
type TLSOptions struct {
	CAFile   string `name:"cafile" placeholder:"FILE" help:"Use TLS, and trust the authorities in this PEM file."`
	CAPath   string `name:"capath" placeholder:"DIR" help:"Use TLS, and trust the authorities in this directory's PEM files."`
	OSCerts  bool   `name:"tls-use-os-certs" help:"Use TLS, and trust the system's authorities (the default without --cafile and --capath)."`
	Cert     string `placeholder:"FILE" help:"Client certificate, in PEM."`
	Key      string `placeholder:"FILE" help:"Private key of --cert, in PEM (default: the same file)."`
	Insecure bool   `help:"Use TLS without checking the broker's name or, if no authority is given, its certificate."`
}

func (o TLSOptions) config(host string) (*tls.Config, error) {
	config := &tls.Config{ServerName: host, InsecureSkipVerify: o.Insecure}
	if o.CAFile != "" || o.CAPath != "" || o.OSCerts {
		roots, err := o.authorities()
		if err != nil {
			return nil, err
		}
		config.RootCAs = roots
		if o.Insecure {
			config.VerifyConnection = func(s tls.ConnectionState) error { return verifyChain(s.PeerCertificates, roots) }
		}
	}
	if o.Cert != "" || o.Key != "" {
		pair, err := o.keyPair()
		if err != nil {
			return nil, err
		}
		// Left to choose, Go withholds a certificate that the broker would refuse, which hides the reason.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config, nil
}

func (o TLSOptions) authorities() (roots *x509.CertPool, err error) {
	roots = x509.NewCertPool()
	if o.OSCerts {
		if roots, err = x509.SystemCertPool(); err != nil {
			return nil, fmt.Errorf("--tls-use-os-certs: %w", err)
		}
	}
	if o.CAFile != "" {
		if err := textfile.AddAuthorities(roots, o.CAFile); err != nil {
			return nil, fmt.Errorf("--cafile: %w", err)
		}
	}
	if o.CAPath != "" {
		entries, err := os.ReadDir(o.CAPath)
		if err != nil {
			return nil, fmt.Errorf("--capath: %w", err)
		}
		found := false
		for _, entry := range entries { // such a directory holds other files too
			found = textfile.AddAuthorities(roots, filepath.Join(o.CAPath, entry.Name())) == nil || found
		}
		if !found {
			return nil, fmt.Errorf("--capath: no file in %s holds a PEM certificate", o.CAPath)
		}
	}
	return roots, nil
}

// verifyChain checks all but the name. A client's handshake never ends with an empty chain.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	return err
}

func (o TLSOptions) keyPair() (tls.Certificate, error) {
	if o.Cert == "" {
		return tls.Certificate{}, errors.New("--key is the private key of --cert, which is missing; a message's key is --dispatch-key")
	}
	return textfile.KeyPair(textfile.PEM{Setting: "--cert", Path: o.Cert}, textfile.PEM{Setting: "--key", Path: cmp.Or(o.Key, o.Cert)})
}
