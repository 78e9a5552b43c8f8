package config

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
)

// HasLogins reports whether clients can log in with a password or a token.
func (s Settings) HasLogins() bool { return s.PasswordFile != "" || s.takesTokens() }

// TakesCertificates reports whether some listener asks clients for one.
func (s Settings) TakesCertificates() bool {
	return slices.ContainsFunc(s.Listeners, func(l Listener) bool { return l.ClientCA != "" })
}

func (s Settings) takesTokens() bool { return s.JWTKeyFile != "" || s.JWTSecretFile != "" }

// checkTogether applies the rules that span several settings or tables.
func (s Settings) checkTogether() *fault {
	return cmp.Or(s.checkListeners(), s.checkSettings(), s.checkCluster(), s.Objects.checkTogether())
}

func settingFault(key, format string, args ...any) *fault {
	return faultAt(key, format, args...).within(key)
}

func (s Settings) checkSettings() *fault {
	const noKeys = "it needs jwt_key_file or jwt_secret_file"
	switch {
	case s.AdminPasswordFile == "" && !IsLoopback(s.Admin):
		return settingFault("admin", "%q is not a loopback address, so it needs credentials; "+
			"make a file with rota passwd and pass --admin-password-file, or listen on 127.0.0.1", s.Admin)
	case s.AdminPasswordFile != "" && filepath.Clean(s.AdminPasswordFile) == filepath.Clean(s.PasswordFile):
		return settingFault("admin_password_file", "it is also password_file, which would make every client an administrator")
	case s.AdminTLSCert != "" && s.AdminTLSKey == "":
		return settingFault("admin_tls_cert", "it needs admin_tls_key")
	case s.AdminTLSKey != "" && s.AdminTLSCert == "":
		return settingFault("admin_tls_key", "it needs admin_tls_cert")
	case s.JWTIssuer != "" && !s.takesTokens():
		return settingFault("jwt_issuer", noKeys)
	case s.JWTAudience != "" && !s.takesTokens():
		return settingFault("jwt_audience", noKeys)
	}
	return nil
}

// checkListeners keeps a port that has no logins off the network, unless the operator asks.
func (s Settings) checkListeners() *fault {
	all := s.AllListeners()
	if len(all) == 0 {
		return settingFault("mqtt", "no listener is left; give mqtt, amqp or a [[listener]] an address")
	}
	taken := []string{s.Admin}
	for i, l := range all {
		var cause error
		switch {
		case !IsLoopback(l.Address) && !s.AllowAnonymous && !s.HasLogins() && !l.RequiresCertificate():
			cause = fmt.Errorf("%q is not a loopback address, so anyone who reaches it could connect without a login; "+
				"set up logins (--password-file), pass --allow-anonymous to accept that, or listen on 127.0.0.1", l.Address)
		case slices.ContainsFunc(taken, func(other string) bool { return samePort(other, l.Address) }):
			cause = fmt.Errorf("the port of %q is taken by another listener or by admin", l.Address)
		default:
			taken = append(taken, l.Address)
			continue
		}
		if table := i - (len(all) - len(s.Listeners)); table >= 0 {
			return &fault{location{listenerTable, strconv.Itoa(table), "address"}, listenerTable, cause}
		}
		return &fault{location{l.Protocol}, l.Protocol, cause}
	}
	return nil
}

func samePort(a, b string) bool {
	hostA, portA, _ := net.SplitHostPort(a)
	hostB, portB, _ := net.SplitHostPort(b)
	everywhere := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	return portA == portB && portA != "0" && (hostA == hostB || everywhere(hostA) || everywhere(hostB))
}
