package mqtt

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/outgate"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

// connOverhead is what a connection costs in all layers, for the memory budget.
const connOverhead = 1408

// expiryCheckMax bounds how late a token ends if the wall clock is set forward.
const expiryCheckMax = time.Minute

// A dialect is a set of clients to which a plain PUBLISH looks the same.
type dialect uint8

const (
	dialect3 dialect = iota + 1
	dialect5
	dialectAliased // never the same
)

// A conn is one network connection of a session.
type conn struct {
	hub     *Hub
	socket  *netpoll.Conn
	session *session      // nil once closed
	gate    *outgate.Gate // nil unless output waits for the disk
	rights  *access.Rights
	// unvetted are its members of groups that may have become durable since they joined.
	unvetted map[*engine.Member]bool
	peer     packet.Peer
	dialect  dialect

	congested bool
	suspended bool // no more packets are taken for now
	joining   bool // a SUBSCRIBE waits for another loop

	window     int32 // deliveries in flight that the client allows
	withheld   int32 // flights that it may not be sent again, and that take none of its window
	unanswered int32 // its publishes above QoS 0, against our Receive Maximum
	openedAt   int64 // Unix milliseconds
	keepAlive  time.Duration
	heardAt    time.Duration
	timer      netpoll.Timer
	awaited    uint64 // the newest ticket of which the engine will tell us
	acks       []pendingAck
	held       *heldPublishes // nil unless paused
	aliases    *aliases       // nil until one is used
	aliasesMax uint16         // towards the client
	publisher  engine.Publisher
}

// open starts a connection whose CONNECT was in order, or returns nil.
func (h *Hub) open(socket *netpoll.Conn, connect *packet.Connect, rights *access.Rights, assignedID bool) netpoll.Handler {
	c := &conn{hub: h, socket: socket, rights: rights, peer: connect.Peer, dialect: dialect3, openedAt: h.nowMilli()}
	c.timer.Target = c
	c.window = int32(h.options.MaxInflight)
	if connect.ReceiveMaximum != 0 {
		c.window = int32(connect.ReceiveMaximum)
	}
	c.aliasesMax = min(connect.AliasMaximum, uint16(h.options.MaxTopicAliases))
	connack := packet.Connack{
		MaxPacketSize:  uint32(min(h.options.MaxPacketSize, packet.MaxSize)),
		ReceiveMaximum: uint16(h.options.ReceiveMaximum),
		AliasMaximum:   uint16(h.options.MaxTopicAliases),
	}
	if assignedID {
		connack.AssignedID = connect.ClientID
	}
	keepAlive := time.Duration(connect.KeepAlive) * time.Second
	if connect.Version == packet.V5 {
		if c.dialect = dialect5; c.aliasesMax > 0 {
			c.dialect = dialectAliased
		}
		if limit := h.options.MaxKeepAlive; limit > 0 && (keepAlive == 0 || keepAlive > limit) {
			keepAlive, connack.KeepAlive = limit, uint16(limit/time.Second)
		}
	}
	c.keepAlive, c.heardAt = keepAlive*3/2, h.sockets.Uptime()
	if err := h.attach(c, connect, &connack); err != nil {
		h.refuseOpen(socket, connect, err)
		return nil
	}
	h.clients++
	h.engine.ChargeState(connOverhead)
	c.debug("client connected", "version", connect.Version, "user", quietlog.Clip(rights.User()))
	if c.start(connack); c.session != nil {
		c.Fire()
	}
	return c
}

func (h *Hub) refuseOpen(socket *netpoll.Conn, connect *packet.Connect, err *packet.Error) {
	h.logFault("refused a connection", connect.ClientID, socket.RemoteAddr(), err)
	socket.Wrote(connect.AppendRefusal(socket.Output(), err))
}

// Receive takes packets until the input ends or the connection is suspended.
func (c *conn) Receive(input []byte) (consumed int) {
	c.heardAt = c.hub.sockets.Uptime()
	for c.reads() {
		frame, err := packet.Split(input[consumed:], c.hub.options.MaxPacketSize)
		if len(frame.Bytes) > 0 {
			consumed += len(frame.Bytes)
			if err = c.handle(frame); err == nil && consumed < len(input) && frame.Type() == packet.TypePublish && c.hub.repeatable && c.reads() {
				var size int
				size, err = c.continueSeries(frame, input[consumed:])
				consumed += size
			}
		} else if err == nil {
			c.socket.Expect(packet.StatedSize(input[consumed:]))
			break
		}
		if err != nil {
			c.fault(err)
		}
	}
	return consumed
}

func (c *conn) reads() bool { return c.session != nil && !c.suspended }

func (c *conn) handle(frame packet.Frame) *packet.Error {
	switch t := frame.Type(); t {
	case packet.TypePublish:
		return c.onPublish(frame)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubrel, packet.TypePubcomp:
		ack, err := packet.DecodeAck(frame, c.peer.Version)
		switch {
		case err != nil:
			return err
		case t == packet.TypePubrel:
			c.onRelease(ack.PacketID)
			return nil
		}
		return c.session.onAck(ack)
	case packet.TypeSubscribe, packet.TypeUnsubscribe:
		return c.onSubscribe(frame)
	case packet.TypePingreq:
		if err := packet.DecodePing(frame, c.peer.Version); err != nil {
			return err
		}
		c.wrote(packet.AppendPingresp(c.output()))
		return nil
	case packet.TypeDisconnect:
		return c.onDisconnect(frame)
	case 0:
		return packet.Errorf(packet.Malformed, "packet type 0 is reserved")
	default:
		return packet.Errorf(packet.ProtocolError, "%v is not allowed from a connected client", t)
	}
}

func (c *conn) onDisconnect(frame packet.Frame) *packet.Error {
	d, err := packet.DecodeDisconnect(frame, c.peer.Version)
	s := c.session
	switch {
	case err != nil:
		return err
	case d.SetsExpiry && d.SessionExpiry != 0 && s.expiry == 0:
		return packet.Errorf(packet.ProtocolError, "DISCONNECT sets a Session Expiry Interval, and CONNECT had none")
	case d.SetsExpiry:
		s.expiry = c.hub.capExpiry(d.SessionExpiry)
	}
	if d.Reason == packet.Success && s.will != nil {
		s.ticket() // nobody waits, but a power cut should not bring the will back
		s.setWill(nil)
	}
	c.debug("client disconnected")
	c.close()
	return nil
}

// Congested implements netpoll.Handler.
func (c *conn) Congested(full bool) {
	c.congested = full
	if c.session != nil && !full {
		c.session.resendMore()
	}
	c.updateRoom()
}

// updateRoom tells the engine whether new messages can be written.
func (c *conn) updateRoom() {
	if s := c.session; s != nil {
		s.consumer.SetBlocked(c.outputFull() || s.resend != nil)
	}
}

// updateReading suspends input while anything that it feeds is at its limit.
func (c *conn) updateReading() {
	suspend := c.joining || c.gate.Full() || len(c.acks) >= pendingAcksMax || c.heldTooMuch()
	if suspend == c.suspended || c.session == nil {
		return
	}
	if c.suspended = suspend; suspend {
		c.socket.Pause()
		return
	}
	c.heardAt = c.hub.sockets.Uptime()
	c.socket.Resume()
}

// Fire checks the keep-alive and the login's expiry. Packets only note the
// time, and the timer is moved here.
func (c *conn) Fire() {
	loop := c.hub.sockets
	if c.socket.Paused() {
		c.heardAt = loop.Uptime()
	}
	left := c.heardAt + c.keepAlive - loop.Uptime()
	if c.keepAlive > 0 && left <= 0 {
		c.expel(packet.Errorf(packet.KeepAliveTimeout, "nothing was heard for %v, one and a half times the keep-alive", c.keepAlive))
		return
	}
	if expires := c.rights.Expires(); !expires.IsZero() {
		valid := min(expires.Sub(loop.Now()), expiryCheckMax)
		if valid <= 0 {
			c.expel(errTokenExpired)
			return
		}
		if left <= 0 || valid < left {
			left = valid
		}
	}
	if left > 0 {
		loop.Schedule(&c.timer, left)
	}
}

// Closed implements netpoll.Handler.
func (c *conn) Closed(cause error) {
	if errors.Is(cause, netpoll.ErrSlowFrame) && c.session != nil {
		c.expel(packet.Errorf(packet.QuotaExceeded, "%v", cause))
		return
	}
	c.debug("connection lost", "cause", cause)
	c.close()
}

// fault ends the connection for something that the client sent.
func (c *conn) fault(err *packet.Error) {
	c.hub.logFault("closed a connection", c.session.clientID, c.socket.RemoteAddr(), err)
	c.disconnect(err)
}

// expel ends the connection for something that the client failed to do.
func (c *conn) expel(err *packet.Error) {
	c.logExpulsion(err)
	c.disconnect(err)
}

func (c *conn) logExpulsion(err *packet.Error) {
	c.hub.log.Warn("disconnected a client", "client", quietlog.Clip(c.session.clientID),
		"address", quietlog.Address(c.socket.RemoteAddr()), "reason", err.Reason.String(), "cause", err.Cause)
}

// disconnect says why, after whatever waits for the disk, and closes.
func (c *conn) disconnect(err *packet.Error) {
	c.wrote(c.peer.AppendDisconnect(c.output(), err))
	c.close()
}

// close parts the connection from its session. The socket stays until the
// output that waits for the disk has gone out.
func (c *conn) close() { c.closeAnd((*session).goOffline) }

func (c *conn) closeAnd(dispose func(*session)) {
	s, h := c.session, c.hub
	if s == nil {
		c.socket.Close()
		return
	}
	c.session = nil
	h.clients--
	h.sockets.Cancel(&c.timer)
	h.loop.Withdraw(&c.publisher)
	s.leave(c)
	c.abandonHeld(s)
	h.engine.ChargeState(-connOverhead - c.aliases.cost())
	if dispose(s); h.host != nil {
		h.seeOff(c, s)
	}
	if c.gate == nil {
		c.socket.Close()
	} else {
		c.socket.Pause()
	}
}

func (c *conn) debug(message string, args ...any) {
	if log := c.hub.options.Log; c.session != nil && log.Enabled(context.Background(), slog.LevelDebug) {
		log.Debug(message, append([]any{"client", quietlog.Clip(c.session.clientID)}, args...)...)
	}
}
