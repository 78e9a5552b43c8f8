package bench

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/rotamq/rota/internal/testcert"
	"github.com/rotamq/rota/internal/textfile"
)

// prepareTLS settles whom the clients trust: the authorities of the options for
// a running broker, or else a new one that signs for the brokers to be started.
func (r *runner) prepareTLS() error {
	if r.opts.Addr == "" {
		authority := testcert.NewAuthority("rota bench")
		r.identity, r.tls = authority.Issue("localhost"), authority.Client(nil)
	} else {
		r.tls = &tls.Config{InsecureSkipVerify: r.opts.Insecure}
	}
	r.tls.DynamicRecordSizingDisabled = true
	if r.opts.CAFile == "" {
		return nil
	}
	r.tls.RootCAs = x509.NewCertPool()
	if err := textfile.AddAuthorities(r.tls.RootCAs, r.opts.CAFile); err != nil {
		return fmt.Errorf("--cafile: %w", err)
	}
	return nil
}
