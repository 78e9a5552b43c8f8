package config

import (
	"fmt"
	"os"
	"slices"

	"github.com/rotamq/rota/internal/access/pattern"
)

// Warnings lists what is allowed, but is unlikely to be meant.
func (s Settings) Warnings() (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	for _, l := range s.AllListeners() {
		if s.HasLogins() && l.TLSCert == "" && len(l.ProxyFrom) == 0 && !IsLoopback(l.Address) {
			warn("%s has no TLS, so clients' passwords cross the network in the clear", l.Address)
		}
	}
	if s.AdminTLSCert == "" && !IsLoopback(s.Admin) {
		warn("%s has no TLS, so administrators' passwords cross the network in the clear", s.Admin)
	}
	for _, path := range []string{s.PasswordFile, s.AdminPasswordFile, s.JWTSecretFile, s.ClusterKeyFile} {
		if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o006 != 0 {
			warn("%s is open to every user of this machine; run chmod o-rw on it", path)
		}
	}
	if s.HasLogins() || s.TakesCertificates() {
		return warnings
	}
	if i := slices.IndexFunc(s.Objects, needsLogin); i >= 0 {
		kind, name := s.Objects[i].ID()
		warn("%s grants nothing: it is for users, and without logins every client is anonymous", kind.subject(name))
	}
	return warnings
}

func needsLogin(object Object) bool {
	var criteria Criteria
	var p pattern.Pattern
	switch object := object.(type) {
	case *TopicPolicy:
		criteria = object.Criteria
		p, _ = object.Pattern()
	case *SubscriptionPolicy:
		criteria = object.Criteria
		p, _ = object.Pattern()
	}
	return criteria.UserID+criteria.GroupID+criteria.CommonNames != "" ||
		p.Has(pattern.UserID) || p.Has(pattern.GroupID) || p.Has(pattern.CommonName)
}
