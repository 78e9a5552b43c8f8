package listener

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/textfile"
)

// loadTLS reads and checks a listener's files. Each result has session ticket keys
// of its own, so no session that is resumed after a reload escapes a new client CA.
func loadTLS(l config.Listener) (_ *tls.Config, authorities []*x509.Certificate, _ error) {
	pair, err := textfile.KeyPair(textfile.PEM{Setting: "tls_cert", Path: l.TLSCert}, textfile.PEM{Setting: "tls_key", Path: l.TLSKey})
	if err != nil {
		return nil, nil, err
	}
	loaded := &tls.Config{
		Certificates: []tls.Certificate{pair},
		MinVersion:   tls.VersionTLS12,
		// A turn's output goes in as few records as it fits.
		DynamicRecordSizingDisabled: true,
	}
	if l.ClientCA == "" {
		return loaded, nil, nil
	}
	authorities, err = textfile.PEM{Setting: "client_ca", Path: l.ClientCA}.Certificates()
	if err != nil {
		return nil, nil, err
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
