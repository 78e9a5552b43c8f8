package amqp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/linger"
	"github.com/rotamq/rota/netpoll"
)

const (
	// peerTimeoutMin is the shortest idle timeout that a loop's ticks can keep.
	peerTimeoutMin = 2 * netpoll.TickInterval

	containerID    = "rota"
	soleConnection = "sole-connection-for-container"
)

var (
	capabilities = wire.MakeSymbols(soleConnection, "DELAYED_DELIVERY", "ANONYMOUS-RELAY", "SHARED-SUBS")

	// errSilent is a socket that closed without a word, as health checks do.
	errSilent = wire.Errorf(wire.ConnectionForced, "closed before open")
)

// A peer is who a client is, and what it said in its open.
type peer struct {
	rights      *access.Rights
	clientID    string
	sole        bool
	qpidJMS     bool
	frameSize   int
	idleTimeout time.Duration
}

// A greeting is the exchange of headers, SASL and the client's open.
type greeting struct {
	gate     *access.Gate
	deadline time.Time // for a login that waits its turn
	identity access.Identity
	socket   net.Conn
	input    []byte
	layer    string // the header that was sent last, or ""
}

// Greet is the netpoll.Greeter of AMQP: it goes as far as the client's open.
func (s *Server) Greet(socket net.Conn, full bool) (netpoll.Admission, bool) {
	g := greeting{gate: s.options.Gate, deadline: time.Now().Add(s.options.ConnectTimeout), socket: socket}
	p, err := g.run(full)
	if err == nil {
		err = s.checkPeer(p, full)
	}
	var admission netpoll.Admission
	if err == nil {
		admission, err = s.admit(&g, p)
	}
	if err != nil && err != errSilent {
		s.logFault("refused a connection", p.clientID, socket.RemoteAddr(), err)
		g.refuse(err)
	}
	return admission, err == nil
}

func (s *Server) admit(g *greeting, p peer) (admission netpoll.Admission, err *wire.Error) {
	named := p.clientID != ""
	p.clientID = cmp.Or(p.clientID, "rota-"+rand.Text())
	p.rights = g.identity.Rights(p.clientID)
	h := s.hubs[s.engine.LoopFor(p.clientID)]
	open := func(socket *netpoll.Conn) netpoll.Handler { return h.open(socket, p) }
	if admission = (netpoll.Admission{Loop: h.sockets, Open: open, Input: g.input}); named && s.options.Cluster != nil {
		err = h.claim(&admission, p)
	}
	return admission, err
}

func (g *greeting) run(full bool) (peer, *wire.Error) {
	header, err := g.readHeader()
	usesSASL := header == wire.HeaderSASL
	if usesSASL {
		if g.identity, err = g.authenticate(); err != nil {
			return peer{}, err
		}
		if !full {
			// A JMS client sends its open only when the application first uses
			// the connection, since until then it may still set a client ID.
			_ = g.socket.SetDeadline(time.Time{}) // it fails only on a closed socket
		}
		header, err = g.readHeader()
	}
	if err != nil {
		return peer{}, err
	}
	if header != wire.HeaderAMQP {
		return peer{}, wire.Errorf(wire.NotImplemented, "protocol header %q is not supported here", header)
	}
	g.layer = wire.HeaderAMQP
	g.write([]byte(g.layer))
	var open wire.Open
	if err := g.readFrame(wire.KindOpen, open.Decode); err != nil {
		return peer{}, err
	}
	if !usesSASL {
		g.identity, err = g.login("", nil)
	}
	product, _ := open.Properties.Get("product").Text()
	return peer{
		clientID:    string(open.ContainerID),
		sole:        open.DesiredCapabilities.Has(soleConnection),
		qpidJMS:     string(product) == "QpidJMS",
		frameSize:   int(min(open.MaxFrameSize.Or(wire.DefaultMaxFrameSize), 1<<30)),
		idleTimeout: time.Duration(open.IdleTimeoutMillis) * time.Millisecond,
	}, err
}

// write leaves it to the next read to notice a broken socket.
func (g *greeting) write(output []byte) { _, _ = g.socket.Write(output) }

func (g *greeting) readMore() *wire.Error {
	// The buffer follows the bytes that came, whatever length they claim.
	g.input = slices.Grow(g.input, 256)
	n, err := g.socket.Read(g.input[len(g.input):cap(g.input)])
	g.input = g.input[:len(g.input)+n]
	switch {
	case n > 0 || err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Errorf(wire.ResourceLimitExceeded, "no open came within the connect timeout")
	}
	return errSilent
}

func (g *greeting) readHeader() (string, *wire.Error) {
	for {
		header, err := wire.SplitHeader(g.input)
		if header == "" && err == nil {
			err = g.readMore()
		}
		if header != "" || err != nil {
			g.input = g.input[len(header):]
			return header, err
		}
	}
}

func (g *greeting) readFrame(want wire.Kind, decode func(wire.Frame) *wire.Error) *wire.Error {
	for {
		frame, err := wire.Split(g.input, frameSizeMax)
		kind := wire.KindNone
		if len(frame.Bytes) > 0 {
			g.input = g.input[len(frame.Bytes):]
			kind, err = frame.Kind()
		} else if err == nil {
			err = g.readMore()
		}
		switch {
		case err != nil:
			return err
		case kind == want:
			return decode(frame)
		case kind != wire.KindNone:
			return wire.Errorf(wire.IllegalState, "%v came in place of %v", kind, want)
		}
	}
}

// refuse says no in the terms of the layer that the client has reached.
func (g *greeting) refuse(err *wire.Error) {
	refusal := []byte(wire.HeaderAMQP)
	switch g.layer {
	case wire.HeaderSASL:
		refusal = (&wire.SASLOutcome{Code: saslCode(err)}).Append(nil)
	case wire.HeaderAMQP:
		refusal = appendRefusal(nil, err)
	}
	linger.Refuse(g.socket, refusal)
}

func (s *Server) checkPeer(p peer, full bool) *wire.Error {
	switch {
	case full:
		return wire.Errorf(wire.ResourceLimitExceeded, "the server is at its limit of connections")
	case s.engine.MemoryFull():
		return errMemoryFull
	case len(p.clientID) > nameMax:
		return badClientID("a client ID of %d bytes is past the limit of %d", len(p.clientID), nameMax)
	case engine.ReservedOwner(p.clientID):
		return badClientID("client ID %q is reserved", p.clientID)
	case p.idleTimeout != 0 && p.idleTimeout < peerTimeoutMin:
		return wire.Errorf(wire.InvalidField, "an idle-time-out of %v is below the minimum of %v", p.idleTimeout, peerTimeoutMin)
	}
	return nil
}

// badClientID is what JMS clients report as InvalidClientIDException.
func badClientID(format string, args ...any) *wire.Error {
	err := wire.Errorf(wire.InvalidField, format, args...)
	err.Info = oneEntry("invalid-field", wire.AppendSymbol(nil, "container-id"))
	return err
}

func oneEntry(key string, value wire.Value) wire.Map {
	m, mark := wire.BeginMap(nil)
	return mark.End(append(wire.AppendSymbol(m, key), value...))
}

// appendRefusal appends an open that says that a close follows, and the close.
func appendRefusal(dst []byte, err *wire.Error) []byte {
	open := wire.Open{
		ContainerID: []byte(containerID),
		Properties:  oneEntry("amqp:connection-establishment-failed", wire.AppendBool(nil, true)),
	}
	return (&wire.Close{Error: err}).Append(open.Append(dst))
}
