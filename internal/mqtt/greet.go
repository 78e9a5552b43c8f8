package mqtt

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/linger"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

// connectSizeMax has room for every field of a CONNECT at its longest.
const connectSizeMax = 512 << 10

// Greet is the netpoll.Greeter of MQTT: it reads and checks the CONNECT.
func (s *Server) Greet(socket net.Conn, full bool) (netpoll.Admission, bool) {
	deadline := time.Now().Add(s.options.ConnectTimeout)
	connect, rest, err := s.readConnect(socket)
	if err == nil {
		err = checkConnect(connect, full)
	}
	var identity access.Identity
	if err == nil {
		identity, err = s.login(deadline, socket, connect)
	}
	if err != nil {
		s.refuse(socket, connect, err)
		return netpoll.Admission{}, false
	}
	assigned := connect.ClientID == ""
	if assigned {
		connect.ClientID = "rota-" + rand.Text()
	}
	rights := identity.Rights(connect.ClientID)
	if err := s.checkWill(connect.Will, rights); err != nil {
		s.refuse(socket, connect, err)
		return netpoll.Admission{}, false
	}
	h := s.hubs[s.engine.LoopFor(connect.ClientID)]
	open := func(socket *netpoll.Conn) netpoll.Handler { return h.open(socket, connect, rights, assigned) }
	admission := netpoll.Admission{Loop: h.sockets, Open: open, Input: rest}
	if s.options.Cluster != nil {
		if err := h.claim(&admission, connect, rights, assigned); err != nil {
			s.refuse(socket, connect, err)
			return netpoll.Admission{}, false
		}
	}
	return admission, true
}

// errSilent is a socket that closed without a word, as health checks do.
var errSilent = packet.Errorf(packet.Unspecified, "closed before CONNECT")

func (s *Server) readConnect(socket net.Conn) (_ *packet.Connect, rest []byte, _ *packet.Error) {
	var input []byte
	for {
		// The buffer follows the bytes that came, whatever length they claim.
		input = slices.Grow(input, 128)
		n, readErr := socket.Read(input[len(input):cap(input)])
		input = input[:len(input)+n]
		if len(input) > 0 && packet.Type(input[0]>>4) != packet.TypeConnect {
			return nil, nil, packet.Errorf(packet.ProtocolError, "the first packet is not CONNECT: it starts with %.8q", input)
		}
		frame, err := packet.Split(input, min(s.options.MaxPacketSize, connectSizeMax))
		switch {
		case err != nil:
			return packet.PeekConnect(input), nil, err
		case len(frame.Bytes) > 0:
			connect, err := packet.DecodeConnect(frame)
			return connect, input[len(frame.Bytes):], err
		case errors.Is(readErr, os.ErrDeadlineExceeded):
			return nil, nil, packet.Errorf(packet.Unspecified, "no CONNECT came within the connect timeout")
		case readErr != nil:
			return nil, nil, errSilent
		}
	}
}

func checkConnect(c *packet.Connect, full bool) *packet.Error {
	switch {
	case full:
		return packet.Errorf(packet.QuotaExceeded, "the server is at its limit of connections")
	case c.AuthMethod != nil:
		return packet.Errorf(packet.BadAuthMethod, "authentication method %.64q is not supported", c.AuthMethod)
	case c.ClientID == "" && c.Version == packet.V31:
		return packet.Errorf(packet.ClientIDNotValid, "MQTT 3.1 needs a client ID")
	case c.ClientID == "" && c.Version == packet.V311 && !c.CleanStart:
		return packet.Errorf(packet.ClientIDNotValid, "a persistent session needs a client ID")
	case engine.ReservedOwner(c.ClientID):
		return packet.Errorf(packet.ClientIDNotValid, "client ID %q is reserved for shared subscriptions", c.ClientID)
	}
	return nil
}

// refuse takes a nil connect if the client got nowhere.
func (s *Server) refuse(socket net.Conn, connect *packet.Connect, err *packet.Error) {
	if err == errSilent {
		return
	}
	if connect == nil {
		connect = new(packet.Connect)
	}
	s.logFault("refused a connection", connect.ClientID, socket.RemoteAddr(), err)
	if refusal := connect.AppendRefusal(nil, err); len(refusal) > 0 {
		linger.Refuse(socket, refusal)
	}
}

func (s *Server) logFault(message, clientID string, address net.Addr, err *packet.Error) {
	s.faults.Add(1)
	s.log.Warn(message, "client", quietlog.Clip(clientID), "address", quietlog.Address(address),
		"reason", err.Reason.String(), "cause", err.Cause)
}
