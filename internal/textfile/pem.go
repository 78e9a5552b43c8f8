package textfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// CleanPEM drops indentation and byte order marks, which would hide a block.
func CleanPEM(saved string) (text []byte) {
	// Files that end without a newline run together when they are joined.
	saved = strings.ReplaceAll(strings.ReplaceAll(saved, "\ufeff", ""), "----------", "-----\n-----")
	for line := range strings.Lines(saved) {
		text = append(append(text, strings.TrimSpace(line)...), '\n')
	}
	return text
}

// AddAuthorities is for a client's trust. It skips what Go cannot parse, as a system's bundle may hold that.
func AddAuthorities(roots *x509.CertPool, path string) error {
	text, err := Read(path)
	if err == nil && !roots.AppendCertsFromPEM(CleanPEM(text)) {
		return fmt.Errorf("%s holds no PEM certificate", path)
	}
	return err
}

// A PEM is a file of certificates or a key. Errors name the setting or flag that gave its path.
type PEM struct{ Setting, Path string }

func (f PEM) errorf(format string, args ...any) error {
	return fmt.Errorf("%s %q: %w", f.Setting, f.Path, fmt.Errorf(format, args...))
}

func (f PEM) read() ([]byte, error) {
	saved, err := Read(f.Path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, f.errorf("%w", pathErr.Err)
	}
	if err != nil {
		return nil, f.errorf("it is not PEM: %w", err)
	}
	return CleanPEM(saved), nil
}

// Certificates refuses a damaged one, which crypto/tls would skip.
func (f PEM) Certificates() ([]*x509.Certificate, error) {
	text, err := f.read()
	if err != nil {
		return nil, err
	}
	return f.parseCertificates(text)
}

func (f PEM) parseCertificates(text []byte) (certificates []*x509.Certificate, _ error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, f.errorf("certificate %d in it: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	switch begun := bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")); {
	case begun == 0:
		return nil, f.errorf("it holds no certificate in PEM form")
	case begun != len(certificates):
		return nil, f.errorf("a certificate in it is damaged or cut short")
	}
	return certificates, nil
}

// KeyPair reads a whole chain and its private key, which may share a file. The result has its Leaf.
func KeyPair(chain, key PEM) (pair tls.Certificate, _ error) {
	chainText, err := chain.read()
	if err != nil {
		return pair, err
	}
	certificates, err := chain.parseCertificates(chainText)
	if err != nil {
		return pair, err
	}
	keyText, err := key.read()
	if err != nil {
		return pair, err
	}
	if bytes.Contains(keyText, []byte("ENCRYPTED")) {
		return pair, key.errorf("it is encrypted: remove the passphrase with `openssl pkey`")
	}
	if pair, err = tls.X509KeyPair(chainText, keyText); err != nil {
		return pair, key.errorf("%w", err)
	}
	pair.Leaf = certificates[0]
	return pair, nil
}
