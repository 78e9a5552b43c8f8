package listener

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/rotamq/rota/internal/config"
)

// loadTLS reads and checks a listener's files. Each result has session ticket keys
// of its own, so no session that is resumed after a reload escapes a new client CA.
func loadTLS(l config.Listener) (_ *tls.Config, authorities []*x509.Certificate, _ error) {
	chainText, chain, err := readCertificates(l.TLSCert)
	if err != nil {
		return nil, nil, fmt.Errorf("tls_cert %q: %w", l.TLSCert, err)
	}
	keyText, err := readPEM(l.TLSKey)
	if err == nil && bytes.Contains(keyText, []byte("ENCRYPTED")) {
		err = errors.New("it has a passphrase: remove that with `openssl pkey`")
	}
	var pair tls.Certificate
	if err == nil {
		pair, err = tls.X509KeyPair(chainText, keyText)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("tls_key %q: %w", l.TLSKey, err)
	}
	pair.Leaf = chain[0]
	loaded := &tls.Config{
		Certificates: []tls.Certificate{pair},
		MinVersion:   tls.VersionTLS12,
		// A turn's output goes in as few records as it fits.
		DynamicRecordSizingDisabled: true,
	}
	if l.ClientCA == "" {
		return loaded, nil, nil
	}
	_, authorities, err = readCertificates(l.ClientCA)
	if err != nil {
		return nil, nil, fmt.Errorf("client_ca %q: %w", l.ClientCA, err)
	}
	loaded.ClientCAs, loaded.ClientAuth = x509.NewCertPool(), tls.VerifyClientCertIfGiven
	for _, authority := range authorities {
		loaded.ClientCAs.AddCert(authority)
	}
	if l.RequiresCertificate() {
		loaded.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return loaded, authorities, nil
}

// readCertificates refuses a damaged certificate, which crypto/tls would skip.
func readCertificates(path string) (text []byte, certificates []*x509.Certificate, err error) {
	if text, err = readPEM(path); err != nil {
		return nil, nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, nil, fmt.Errorf("certificate %d in it: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	switch begun := bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----")); {
	case begun == 0:
		return nil, nil, errors.New("it holds no certificate in PEM form")
	case begun != len(certificates):
		return nil, nil, errors.New("a certificate in it is damaged or cut short")
	}
	return text, certificates, nil
}

// readPEM drops indentation and byte order marks, which would hide a block.
func readPEM(path string) ([]byte, error) {
	saved, err := config.ReadText(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err // the caller names the file
	}
	if err != nil {
		return nil, fmt.Errorf("it is not PEM: %w", err)
	}
	// Files that end without a newline run together when they are joined.
	saved = strings.ReplaceAll(strings.ReplaceAll(saved, "\ufeff", ""), "----------", "-----\n-----")
	var text []byte
	for line := range strings.Lines(saved) {
		text = append(append(text, strings.TrimSpace(line)...), '\n')
	}
	return text, nil
}
