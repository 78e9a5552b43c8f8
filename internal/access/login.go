package access

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/rotamq/rota/internal/config"
)

// The reasons for which a login is refused. No error holds a secret, or tells which users exist.
var (
	ErrBadLogin      = errors.New("bad user name or password")
	ErrLoginRequired = errors.New("a login is required")
	ErrBusy          = errors.New("too many logins are waiting; try again")
)

// Logins is who may connect, as read from the files that the settings name.
type Logins struct {
	clients, admins *accounts
	tokens          *tokens              // nil if none are taken
	certificates    bool                 // some listener asks for one
	authorities     map[fingerprint]bool // of those certificates
	required        bool
	groupsOf        map[string][]string
}

// LoadLogins reads and checks the password and key files. It changes nothing.
func LoadLogins(settings config.Settings) (_ *Logins, err error) {
	l := &Logins{required: settings.HasLogins() && !settings.AllowAnonymous, groupsOf: map[string][]string{}}
	l.certificates = settings.TakesCertificates()
	if l.clients, err = loadAccounts(settings.PasswordFile); err != nil {
		return nil, fmt.Errorf("password_file: %w", err)
	}
	if l.admins, err = loadAccounts(settings.AdminPasswordFile); err != nil {
		return nil, fmt.Errorf("admin_password_file: %w", err)
	}
	if l.tokens, err = loadTokens(settings); err != nil {
		return nil, err
	}
	for _, group := range slices.Sorted(maps.Keys(settings.Groups)) {
		for _, user := range settings.Groups[group] {
			l.groupsOf[user] = append(l.groupsOf[user], group)
		}
	}
	return l, nil
}

// TrustAuthorities names the client CAs of all listeners. Call it before Gate.Update.
func (ls *Logins) TrustAuthorities(all []*x509.Certificate) {
	ls.authorities = map[fingerprint]bool{}
	for _, authority := range all {
		ls.authorities[fingerprintOfAuthority(authority)] = true
	}
}

// fingerprintOfAuthority stays the same when a CA is renewed with its key.
func fingerprintOfAuthority(c *x509.Certificate) fingerprint {
	return fingerprintOf(string(c.RawSubject), string(c.RawSubjectPublicKeyInfo))
}

// Credentials are what a connection shows.
type Credentials struct {
	Protocol string // config.MQTT or config.AMQP
	Address  net.Addr
	User     string
	// Password may be a JSON Web Token. Login does not keep it.
	Password []byte
	// Certificate must be verified, or nil. Authority is the client CA that it leads to.
	Certificate, Authority *x509.Certificate
}

// An Identity is a connection that Login has let in.
type Identity struct {
	gate    *Gate
	login   *login // nil if it is anonymous
	address netip.Addr
	amqp    bool
}

// A login is a proven user. With neither fingerprint, the certificate is the proof.
// The exported fields are stored as JSON, and their keys never change.
type login struct {
	User       string `json:"user"`
	CommonName string `json:"cn,omitzero"`
	// Password stands for the hash that the password matched, and Signer for a token's key and claim rules.
	Password    fingerprint `json:"password,omitzero"`
	Signer      fingerprint `json:"signer,omitzero"`
	Authority   fingerprint `json:"ca,omitzero"` // of its certificate
	TokenGroups []string    `json:"groups,omitzero"`
	expires     time.Time
}

// Login may wait until the deadline for its turn to hash, so it must not run on a loop.
// Its errors wrap ErrBadLogin, ErrLoginRequired or ErrBusy, and are fit for the client and the log.
func (g *Gate) Login(deadline time.Time, c Credentials) (_ Identity, err error) {
	logins := g.rules.Load().logins
	id := Identity{gate: g, address: ipOf(c.Address), amqp: c.Protocol == config.AMQP}
	var l login
	if c.Certificate != nil {
		l.CommonName = c.Certificate.Subject.CommonName
	}
	if c.Authority != nil {
		l.Authority = fingerprintOfAuthority(c.Authority)
	}
	// Without a way to check it, a user name is only a claim, and counts for nothing.
	checkable := logins.clients != nil || logins.tokens != nil
	switch {
	case logins.tokens != nil && looksLikeToken(c.Password):
		err = logins.tokens.verify(string(c.Password), &l)
	case logins.clients != nil && len(c.Password) > 0:
		l.User = c.User
		l.Password, err = logins.clients.verify(g.clientHashing, deadline, id.address, c.User, c.Password)
	case checkable && len(c.Password) > 0:
		err = ErrBadLogin
	case l.CommonName != "":
		l.User = l.CommonName
	case checkable && c.User != "":
		err = ErrBadLogin
	case logins.required:
		err = ErrLoginRequired
	default:
		return id, nil
	}
	if err != nil {
		return Identity{}, err
	}
	id.login = &l
	return id, nil
}

func ipOf(address net.Addr) netip.Addr {
	if address == nil {
		return netip.Addr{}
	}
	parsed, _ := netip.ParseAddrPort(address.String()) // the zero address is in no range
	return parsed.Addr().Unmap()
}

// recheck says why a login, which may be nil, no longer holds. It hashes nothing.
func (ls *Logins) recheck(l *login) error {
	switch {
	case l == nil && ls.required:
		return ErrLoginRequired
	case l == nil:
	case l.Password != "" && ls.clients.find(l.User, l.Password) == nil:
		return errors.New("the user was removed, or has a new password")
	case l.Signer != "" && !ls.tokens.trusts(l.Signer):
		return errors.New("the token's key or claims are no longer trusted")
	case l.Authority != "" && !ls.authorities[l.Authority]:
		return errors.New("the certificate's authority is no longer trusted")
	}
	return nil
}

func (ls *Logins) groups(l *login) []string {
	switch {
	case l == nil:
		return nil
	case l.TokenGroups == nil:
		return ls.groupsOf[l.User]
	}
	return slices.Concat(ls.groupsOf[l.User], l.TokenGroups)
}

// User is the proven name, or empty for an anonymous client.
func (id *Identity) User() string {
	if id.login == nil {
		return ""
	}
	return id.login.User
}

// Expires is when the protocol must end the connection, or the zero time for never.
func (id *Identity) Expires() time.Time {
	if id.login == nil {
		return time.Time{}
	}
	return id.login.expires
}

// MayTakeOver reports whether the client may resume, replace or disconnect what
// the given user made under its client ID. What was made anonymously is anyone's.
func (id *Identity) MayTakeOver(owner string) bool { return owner == "" || owner == id.User() }

// HasLogins reports whether a client has any way to prove who it is.
func (g *Gate) HasLogins() bool {
	logins := g.rules.Load().logins
	return logins.clients != nil || logins.tokens != nil || logins.certificates
}

// LoginAdmin returns nil, ErrBadLogin or ErrBusy. Only a user's first good login is slow.
func (g *Gate) LoginAdmin(deadline time.Time, from netip.Addr, user, password string) error {
	admins := g.rules.Load().logins.admins
	if admins == nil {
		return ErrBadLogin
	}
	_, err := admins.verify(g.adminHashing, deadline, from.Unmap(), user, []byte(password))
	return err
}
