package amqp

import (
	"bytes"
	"errors"
	"slices"

	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/netpoll"
)

// The SASL mechanisms.
const (
	external  = "EXTERNAL"
	plain     = "PLAIN"
	anonymous = "ANONYMOUS"
)

// login with no user and password goes by the certificate, if there is one.
func (g *greeting) login(user string, password []byte) (access.Identity, *wire.Error) {
	id, err := g.gate.Login(g.deadline, access.Credentials{
		Protocol: config.AMQP, Address: g.socket.RemoteAddr(), Certificate: netpoll.PeerCertificate(g.socket),
		Authority: netpoll.PeerAuthority(g.socket), User: user, Password: password,
	})
	if errors.Is(err, access.ErrBusy) {
		return id, wire.Errorf(wire.ResourceLimitExceeded, "%v", err)
	}
	return id, unauthorized(err)
}

// authenticate offers only the mechanisms that can succeed on this socket.
func (g *greeting) authenticate() (access.Identity, *wire.Error) {
	id, err := g.login("", nil)
	offered := []string{plain}
	if id.User() != "" {
		offered = []string{external, plain}
	}
	if err == nil {
		offered = append(offered, anonymous)
	}
	g.layer = wire.HeaderSASL
	g.write((&wire.SASLMechanisms{Mechanisms: wire.MakeSymbols(offered...)}).Append([]byte(g.layer)))
	var choice wire.SASLInit
	if err := g.readFrame(wire.KindSASLInit, choice.Decode); err != nil {
		return id, err
	}
	switch mechanism := string(choice.Mechanism); {
	case !slices.Contains(offered, mechanism):
		err = wire.Errorf(wire.UnauthorizedAccess, "SASL mechanism %.40q is not among %v", mechanism, offered)
	case mechanism == plain:
		id, err = g.loginPlain(choice.InitialResponse)
	case mechanism == external:
		err = checkActsAs(string(choice.InitialResponse), id.User())
	}
	if err == nil {
		g.write((&wire.SASLOutcome{Code: wire.SASLOK}).Append(nil))
		g.layer = ""
	}
	return id, err
}

func (g *greeting) loginPlain(initial []byte) (id access.Identity, err *wire.Error) {
	response := wire.SASLResponse{Response: initial}
	if len(initial) == 0 {
		g.write(new(wire.SASLChallenge).Append(nil))
		if err := g.readFrame(wire.KindSASLResponse, response.Decode); err != nil {
			return id, err
		}
	}
	fields := bytes.SplitN(response.Response, []byte{0}, 4)
	if len(fields) != 3 {
		return id, wire.Errorf(wire.UnauthorizedAccess, "the SASL PLAIN response does not have three fields")
	}
	if err := checkActsAs(string(fields[0]), string(fields[1])); err != nil {
		return id, err
	}
	return g.login(string(fields[1]), fields[2])
}

// checkActsAs refuses a SASL authorization identity other than the user's own.
func checkActsAs(wanted, user string) *wire.Error {
	if wanted != "" && wanted != user {
		return wire.Errorf(wire.UnauthorizedAccess, "a user cannot log in as another")
	}
	return nil
}

// saslCode lets a client tell a busy server, which is worth another try, from a bad login.
func saslCode(err *wire.Error) wire.SASLCode {
	if err.Condition == wire.ResourceLimitExceeded {
		return wire.SASLTemporaryError
	}
	return wire.SASLBadCredentials
}
