package mqtt

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

// shortestLife is what a Message Expiry Interval of 0 gets: enough to reach a
// consumer that is waiting, and still sent on as 0.
const shortestLife = 400 // ms

var (
	errStoreFull        = packet.Errorf(packet.QuotaExceeded, "the store is full")
	errSubscriptionFull = packet.Errorf(packet.QuotaExceeded, "a subscription is full, and its policy or its lack of a consumer rules out waiting")
	errRetainedFull     = packet.Errorf(packet.QuotaExceeded, "the memory budget has no room for more retained messages")
)

func (c *conn) onPublish(frame packet.Frame) *packet.Error {
	h := c.hub
	p := &h.decoded
	h.repeatable = false
	if err := p.Decode(frame, c.peer.Version); err != nil {
		return err
	}
	if err := c.countUnanswered(p); err != nil {
		return err
	}
	if c.held == nil {
		if paused, err := c.publish(p, frame); !paused {
			return err
		}
	}
	c.hold(p, frame)
	return nil
}

func (c *conn) countUnanswered(p *packet.Publish) *packet.Error {
	if p.QoS > 0 && c.peer.Version == packet.V5 {
		if c.unanswered++; int(c.unanswered) > c.hub.options.ReceiveMaximum {
			return c.hub.receiveMaximumExceeded()
		}
	}
	return nil
}

func (h *Hub) receiveMaximumExceeded() *packet.Error {
	return packet.Errorf(packet.ReceiveMaximumExceeded,
		"more than the Receive Maximum of %d publishes are unacknowledged", h.options.ReceiveMaximum)
}

// publish has done nothing that cannot be done again if it reports paused.
func (c *conn) publish(p *packet.Publish, frame packet.Frame) (paused bool, _ *packet.Error) {
	h, s := c.hub, c.session
	if err := c.resolveTopic(p); err != nil {
		return false, err
	}
	if p.QoS == 2 && s.unreleased[p.PacketID] {
		return c.publishAgain(p, ackOf(p))
	}
	if _, err := h.message(p, c.rights); err != nil {
		return false, c.refusePublish(p, ackOf(p), err)
	}
	// The right to a "$" topic can end with another client's packet.
	h.repeatable = p.QoS < 2 && !p.Retain && p.Topic[0] != '$'
	return c.route(p, frame)
}

func ackOf(p *packet.Publish) packet.Ack {
	if p.QoS == 2 {
		return packet.Ack{Type: packet.TypePubrec, PacketID: p.PacketID}
	}
	return packet.Ack{Type: packet.TypePuback, PacketID: p.PacketID}
}

// route is the part of publish that follows Hub.message.
func (c *conn) route(p *packet.Publish, frame packet.Frame) (paused bool, _ *packet.Error) {
	h, s := c.hub, c.session
	m, ack := &h.incoming, ackOf(p)
	h.verbatimFor = 0
	if p.QoS == 0 && !p.Retain && m.ExpiresAt == 0 && p.Alias == 0 &&
		len(frame.Bytes) < netpoll.LendMin &&
		(p.Compact(frame) || len(frame.Bytes) == p.Size(c.peer.Version)) {
		h.verbatim, h.verbatimFor = frame.Bytes, min(c.dialect, dialect5)
	}
	status, ticket := h.loop.Publish(&c.publisher, m)
	switch {
	case status == engine.Paused:
		return true, nil
	case p.QoS == 0:
		return false, nil
	case status == engine.StoreFull:
		return false, c.refusePublish(p, ack, errStoreFull)
	case status == engine.RetainedFull:
		return false, c.refusePublish(p, ack, errRetainedFull)
	case status == engine.NoMajority && m.Retain:
		return false, c.refusePublish(p, ack, errCannotRetain)
	case status == engine.NoMajority:
		return false, errNoMajority
	case status == engine.SubscriptionFull:
		return false, c.refusePublish(p, ack, errSubscriptionFull)
	case status == engine.Unmatched:
		ack.Reason = packet.NoMatchingSubscribers
	}
	if p.QoS == 2 {
		// In the message's own batch, so that a crash keeps both or neither.
		s.awaitRelease(p.PacketID)
		ticket = max(ticket, s.ticket())
	}
	c.acknowledge(ack, nil, ticket)
	return false, nil
}

// publishAgain answers a QoS 2 publish whose packet ID awaits PUBREL. In a
// cluster that ID may have been committed without the retained message.
func (c *conn) publishAgain(p *packet.Publish, ack packet.Ack) (paused bool, _ *packet.Error) {
	h, s := c.hub, c.session
	if p.Retain && s.persistent && h.host != nil {
		m, err := h.message(p, c.rights)
		if err == nil && m.Retain {
			switch h.loop.RetainOnly(&c.publisher, m) {
			case engine.Routed:
			case engine.Paused:
				return true, nil
			case engine.NoMajority:
				return false, errNoMajority
			case engine.StoreFull:
				err = errStoreFull
			default:
				err = errRetainedFull
			}
		}
		if err != nil {
			s.release(p.PacketID) // the client will not
			c.syncFirst()
			return false, c.refusePublish(p, ack, err)
		}
	}
	c.acknowledge(ack, nil, s.ticket())
	return false, nil
}

// checkPublish returns a message's options. The form of its topic has been
// checked, and allowed is what the publisher's rights say of it.
func checkPublish(p *packet.Publish, allowed bool) (messageOptions, *packet.Error) {
	if p.Topic[0] == '$' {
		if err := checkNotReserved(p.Topic); err != nil {
			return messageOptions{}, err
		}
	}
	if !allowed {
		return messageOptions{}, notAuthorized(access.PublishRefusal(p.Topic))
	}
	return readMessageOptions(p.Properties)
}

// message returns p as the engine takes it, valid until the next call.
func (h *Hub) message(p *packet.Publish, rights *access.Rights) (_ *engine.Message, err *packet.Error) {
	var options messageOptions
	maxLife, allowed := rights.Publish(p.Topic)
	if !allowed || p.Topic[0] == '$' || len(p.Properties) > 0 { // spares most messages the call
		if options, err = checkPublish(p, allowed); err != nil {
			return nil, err
		}
	}
	m := &h.incoming
	m.Topic, m.Properties, m.Payload = p.Topic, p.Properties, p.Payload
	// A message retained on a temporary destination would outlive it.
	m.QoS, m.Retain, m.ExpiresAt = p.QoS, p.Retain && !jms.IsTemporary(p.Topic), 0
	m.Delivery, m.Notify = options.delivery, options.notify
	if p.Expires {
		m.ExpiresAt = h.nowMilli() + max(int64(p.Expiry)*1000, shortestLife)
	}
	h.loop.Complete(m, rights.Sender(), maxLife)
	h.verbatimFor, h.repeatable = 0, false
	return m, nil
}

// announce publishes for a client that is no longer there to be paused or told.
func (s *session) announce(p *packet.Publish, rights *access.Rights) {
	m, err := s.hub.message(p, rights)
	if err != nil {
		s.hub.log.Warn("dropped a message of a client that has left", "client", quietlog.Clip(s.clientID), "cause", err.Cause)
		return
	}
	s.hub.loop.Announce(s.clientID, m)
}

func (h *Hub) nowMilli() int64 { return h.sockets.Now().UnixMilli() }

// refusePublish returns err if only a disconnection can tell the client.
func (c *conn) refusePublish(p *packet.Publish, ack packet.Ack, err *packet.Error) *packet.Error {
	if p.QoS == 0 || c.peer.Version < packet.V5 {
		return err
	}
	c.hub.logFault("refused a publish", c.session.clientID, c.socket.RemoteAddr(), err)
	c.acknowledge(ack, err, 0)
	return nil
}

func (c *conn) onRelease(packetID uint16) {
	s := c.session
	ack := packet.Ack{Type: packet.TypePubcomp, PacketID: packetID}
	if !s.release(packetID) {
		ack.Reason = packet.PacketIDNotFound
	}
	c.acknowledge(ack, nil, s.ticket())
}
