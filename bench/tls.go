package bench

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/rotamq/rota/internal/testcert"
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
	text, err := os.ReadFile(r.opts.CAFile)
	if err != nil {
		return fmt.Errorf("--cafile: %w", err)
	}
	r.tls.RootCAs = x509.NewCertPool()
	if !r.tls.RootCAs.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(text), "\ufeff"))) {
		return fmt.Errorf("--cafile: %q holds no certificate in PEM form", r.opts.CAFile)
	}
	return nil
}
