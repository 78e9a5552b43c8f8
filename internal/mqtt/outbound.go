package mqtt

import (
	"errors"
	"slices"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/outgate"
)

// A tag is a subscription identifier and a retain flag: for a member, Retain
// As Published; for a flight, the flag that was sent.
type tag uint32

const tagRetain tag = 1 << 28

func (t tag) subscriptionID() uint32 { return uint32(t &^ tagRetain) }

// Deliver implements engine.Sink.
func (s *session) Deliver(d *engine.Delivery) engine.Outcome {
	c, m := s.conn, d.Message
	if c.unvetted != nil && d.Member.Queue() != 0 && !c.vet(d.Member) {
		return s.decline(d, engine.Released)
	}
	t := tag(d.Member.Options().Tag)
	if c.takesVerbatim(m, t, len(c.hub.verbatim)) {
		c.sendVerbatim()
		return engine.Accepted
	}

	switch {
	case d.Replayed():
		t |= tagRetain
	case !m.Retain:
		t &^= tagRetain
	}
	if m.IsNotice() && !c.rights.MayRead(m.Topic, m.Sender()) {
		return s.decline(d, engine.Forbidden)
	}
	var p packet.Publish
	if !c.compose(&p, m, d.QoS, t) {
		return s.decline(d, engine.TooLarge)
	}
	outcome := engine.Accepted
	if d.QoS > 0 {
		p.PacketID, outcome = s.launch(d, t)
	}
	c.sendPublish(&p, m)
	return outcome
}

// takesVerbatim reports whether the client would be sent m as its publisher
// sent it, in a packet of that size.
func (c *conn) takesVerbatim(m *engine.Message, t tag, size int) bool {
	return m == &c.hub.incoming && c.dialect == c.hub.verbatimFor && t&^tagRetain == 0 && size <= int(c.peer.MaxPacketSize)
}

func (c *conn) sendVerbatim() { c.wrote(append(c.output(), c.hub.verbatim...)) }

// decline gives back the credit of a delivery that is not sent.
func (s *session) decline(d *engine.Delivery, why engine.Outcome) engine.Outcome {
	if d.QoS > 0 {
		s.consumer.Grant(1)
	}
	return why
}

// publishOverheadMax is more than a PUBLISH takes beyond its topic, payload and passing properties.
const publishOverheadMax = 32

// compose fills p in, and reports whether the client accepts its size.
func (c *conn) compose(p *packet.Publish, m *engine.Message, qos uint8, t tag) bool {
	if m.Format != engine.FormatMQTT {
		m = c.hub.converter.ToMQTT(m)
	}
	p.Topic, p.Properties, p.Payload = m.Topic, m.Properties, m.Payload
	p.QoS, p.Retain, p.SubscriptionID = qos, t&tagRetain != 0, t.subscriptionID()
	if m.ExpiresAt != 0 {
		p.Expires, p.Expiry = true, uint32(max(m.ExpiresAt-c.hub.nowMilli()+500, 0)/1000)
	}
	limit := int(c.peer.MaxPacketSize)
	return len(p.Topic)+len(p.Properties)+len(p.Payload)+publishOverheadMax <= limit || p.Size(c.peer.Version) <= limit
}

func (c *conn) sendPublish(p *packet.Publish, m *engine.Message) {
	if c.aliasesMax > 0 {
		c.applyAlias(p)
	}
	c.writePublish(p, m)
}

// launch gives a delivery its packet ID. The session takes a durable message
// for its own, unless it is QoS 1 and its subscription may need it back.
func (s *session) launch(d *engine.Delivery, t tag) (packetID uint16, _ engine.Outcome) {
	awaits := packet.TypePuback
	if d.QoS == 2 {
		awaits = packet.TypePubrec
	}
	f := s.flights.add(awaits)
	f.receipt, f.unsettled = d.Receipt(), true
	if !s.persistent && !d.Stored() {
		return f.packetID, engine.Unsettled
	}
	if f.unsettled = d.MustReturn(); f.unsettled && d.QoS == 1 {
		return f.packetID, engine.Unsettled
	}
	if s.id == 0 {
		s.saveNew()
	}
	f.taken, f.tag, f.size = true, t, int32(len(d.Message.Payload))
	f.notifies = d.Message.Notify == engine.Yes
	s.consumer.Take(d, s.id, uint32(f.packetID), f.note())
	if d.QoS == 2 {
		s.conn.syncFirst()
	}
	if f.unsettled {
		return f.packetID, engine.Unsettled
	}
	return f.packetID, engine.Taken
}

// onAck takes a PUBACK, PUBREC or PUBCOMP.
func (s *session) onAck(ack packet.Ack) *packet.Error {
	c := s.conn
	f := s.flights.find(ack.PacketID)
	if f != nil && f.stage >= lost {
		f = nil
	}
	switch {
	case f == nil && ack.Type == packet.TypePubrec && !ack.Reason.Failed():
		c.sendRelease(ack.PacketID, packet.PacketIDNotFound)
	case f == nil:
		// It may answer a packet from before a crash, or come twice.
	case f.awaits == packet.TypePubcomp && ack.Type == packet.TypePubrec:
		c.sendRelease(ack.PacketID, packet.Success)
	case f.awaits != ack.Type:
		return packet.Errorf(packet.ProtocolError, "%v for packet %d, which awaits %v", ack.Type, ack.PacketID, f.awaits)
	case ack.Type == packet.TypePubcomp:
		s.land(f)
	case ack.Reason.Failed():
		s.lose(f, engine.Rejected, engine.DropRejected)
	case ack.Type == packet.TypePuback:
		s.accept(f)
		s.land(f)
	default:
		s.accept(f)
		s.leaveResend(f)
		f.awaits, f.notifies = packet.TypePubcomp, false
		s.flights.moveToBack(f)
		if f.taken {
			s.hub.journal.Hold(s.id, uint32(f.packetID), f.note(), 0)
			c.syncFirst()
		}
		c.sendRelease(ack.PacketID, packet.Success)
	}
	if s.resend != nil {
		s.resendMore()
		c.updateRoom()
	}
	return nil
}

func (c *conn) sendRelease(packetID uint16, reason packet.Reason) {
	c.wrote(c.peer.AppendAck(c.output(), packet.Ack{Type: packet.TypePubrel, Reason: reason, PacketID: packetID}, ""))
}

// accept tells a subscription that is waiting that the message is the client's now.
func (s *session) accept(f *flight) {
	switch {
	case !f.taken:
		s.settle(f, engine.Accepted)
	case f.unsettled:
		s.settle(f, engine.Taken)
	}
}

func (s *session) settle(f *flight, outcome engine.Outcome) {
	f.unsettled = false
	s.consumer.Settle(f.receipt, outcome)
}

// land frees a flight's packet ID and credit.
func (s *session) land(f *flight) {
	if f.taken {
		s.leaveResend(f)
		s.hub.journal.Release(s.id, uint32(f.packetID))
	}
	s.flights.remove(f)
	s.consumer.Grant(1)
}

// groundFlights gives back what cannot wait for the client to return; if the
// session is ending, that is everything.
func (s *session) groundFlights(ending bool) {
	returned := false
	for _, f := range s.flights.inOrder() {
		if f.stage >= lost {
			continue
		}
		switch f.stage = sent; {
		case f.taken && !ending:
			s.accept(f)
		case f.awaits == packet.TypePuback:
			s.lose(f, engine.Failed, engine.DropSessionEnded)
			returned = true
		case f.awaits == packet.TypePubrec:
			s.lose(f, engine.Abandoned, engine.DropSessionEnded)
		default:
			s.land(f)
		}
	}
	// A client may yet answer what went back, so its IDs must go on.
	inGroup := slices.ContainsFunc(s.subscriptions.list, func(sub subscription) bool { return sub.member.Shared() })
	if s.flights.count == 0 && !inGroup && !returned {
		s.flights = flights{firstID: s.flights.firstID}
	}
}

// Evict implements engine.Sink.
func (s *session) Evict(cause error) {
	c := s.conn
	switch {
	case c == nil:
		return
	case errors.Is(cause, engine.ErrConflict):
		c.loseConflict()
		return
	case errors.Is(cause, engine.ErrNoMajority):
		c.abort(errNoMajority)
		return
	}
	// Waiting for it to read would keep everybody else waiting for the memory.
	hoards := s.hub.loop.OverBudget() && s.UnsentBytes() > outgate.BytesMax
	if c.expel(packet.Errorf(packet.QuotaExceeded, "slow consumer: %v", cause)); hoards {
		c.socket.Abort()
	}
}

// UnsentBytes implements engine.Outlet.
func (s *session) UnsentBytes() int {
	if s.conn == nil {
		return 0
	}
	return s.conn.socket.Backlog()
}
