package listener

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/rotamq/rota/internal/config"
)

// Options are a listener's settings, with its files read.
type Options struct {
	config.Listener
	tls *tls.Config // nil for none
	// Authorities are those of ClientCA.
	Authorities []*x509.Certificate
}

// Load reads and checks the files of every listener, and opens no port. The
// result is in the order of settings.AllListeners.
func Load(settings config.Settings) ([]Options, error) {
	var all []Options
	for _, l := range settings.AllListeners() {
		o := Options{Listener: l}
		if l.TLSCert != "" {
			var err error
			if o.tls, o.Authorities, err = loadTLS(l); err != nil {
				return nil, fmt.Errorf("listener %s: %w", l.Address, err)
			}
		}
		all = append(all, o)
	}
	return all, nil
}

// Scheme starts the URL that clients use: mqtt, mqtts, ws, wss, amqp or amqps.
func (o Options) Scheme() string {
	scheme := o.Protocol
	if o.WebSocket {
		scheme = "ws"
	}
	if o.tls != nil {
		scheme += "s"
	}
	return scheme
}

// Warning says why clients will refuse the certificate at this time, or is empty.
func (o Options) Warning(now time.Time) string {
	if o.tls == nil {
		return ""
	}
	switch leaf := o.tls.Certificates[0].Leaf; {
	case now.After(leaf.NotAfter):
		return fmt.Sprintf("tls_cert %q expired at %s", o.TLSCert, leaf.NotAfter.Format(time.RFC3339))
	case now.Before(leaf.NotBefore):
		return fmt.Sprintf("tls_cert %q is not valid before %s", o.TLSCert, leaf.NotBefore.Format(time.RFC3339))
	}
	return ""
}
