package config

import (
	"cmp"
	"net/netip"
	"slices"
)

// The protocols of a Listener.
const (
	MQTT = "mqtt"
	AMQP = "amqp"
)

// A Listener is a port that clients connect to.
type Listener struct {
	Protocol  string `key:"protocol" required:"" oneof:"mqtt amqp"`
	Address   string `key:"address" required:""`
	WebSocket bool   `key:"websocket"`
	// Origins are the other origins whose web pages may use a WebSocket listener. "*" is any.
	Origins []string `key:"origins"`

	// TLSCert and TLSKey are PEM files, and turn TLS on.
	TLSCert string `key:"tls_cert"`
	TLSKey  string `key:"tls_key"`
	// ClientCA is a PEM file. Clients must show a certificate from it, unless ClientCertOptional.
	ClientCA           string `key:"client_ca"`
	ClientCertOptional bool   `key:"client_cert_optional"`

	// ProxyFrom are the load balancers that start each connection with a PROXY header.
	ProxyFrom []netip.Prefix `key:"proxy_from"`
}

// RequiresCertificate reports whether the TLS handshake itself is a login.
func (l Listener) RequiresCertificate() bool { return l.ClientCA != "" && !l.ClientCertOptional }

func (l *Listener) paths() []*string { return []*string{&l.TLSCert, &l.TLSKey, &l.ClientCA} }

func (l *Listener) check() *fault {
	switch {
	case l.WebSocket && l.Protocol != MQTT:
		return faultAt("websocket", "only MQTT runs over WebSocket")
	case len(l.Origins) > 0 && !l.WebSocket:
		return faultAt("origins", "origins needs websocket = true")
	case l.TLSCert == "" && (l.TLSKey != "" || l.ClientCA != ""):
		return missing("tls_cert")
	case l.TLSCert != "" && l.TLSKey == "":
		return missing("tls_key")
	case l.ClientCertOptional && l.ClientCA == "":
		return missing("client_ca")
	}
	named := slices.DeleteFunc(slices.Clone(l.Origins), func(origin string) bool { return origin == "*" })
	return cmp.Or(
		badValue("address", l.Address, checkAddress(l.Address)),
		badValue("origins", l.Origins, checkEach(named, checkOrigin)))
}

// AllListeners gives those of the mqtt and amqp settings, and then the tables.
func (s Settings) AllListeners() []Listener {
	var all []Listener
	for _, plain := range []Listener{{Protocol: MQTT, Address: s.MQTT}, {Protocol: AMQP, Address: s.AMQP}} {
		if plain.Address != "" {
			all = append(all, plain)
		}
	}
	return append(all, s.Listeners...)
}

// dropReplacedDefaults lets a protocol's tables replace its default port.
func (s *Settings) dropReplacedDefaults() {
	for _, l := range s.Listeners {
		if l.Protocol == MQTT {
			s.MQTT = ""
		} else {
			s.AMQP = ""
		}
	}
}
