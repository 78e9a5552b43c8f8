package amqp

import (
	"math"

	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/ring"
)

// ownWindow is both of our session windows. Link credit does the limiting, and
// each grant of it opens them afresh.
const ownWindow = math.MaxInt32

// A session is a set of links that share a window and a series of delivery IDs.
type session struct {
	conn         *conn
	channel      uint16
	links        map[uint32]link
	lastProducer *producer // spares a run of transfers the map

	// These count transfer frames.
	nextIncoming, nextOutgoing uint32
	window                     uint32 // that the client still takes

	// A delivery's position in unsettled, cut to 32 bits, is its ID.
	unsettled    ring.Backlog[unsettled]
	nextDelivery uint64
	takenBack    span      // covers the deliveries that were settled by default
	stalled      []stalled // waiting for the window, oldest first
}

// A link is what a handle stands for.
type link interface {
	onFlow(*wire.Flow)
	// release lets go of all that the link holds, short of its handle. closed
	// says that the client ended it for good; the error goes in the answer.
	release(closed bool) *wire.Error
}

// A tombstone keeps the handle of a link that we detached until the client has too.
type tombstone struct{}

func (tombstone) onFlow(*wire.Flow)        {}
func (tombstone) release(bool) *wire.Error { return nil }

func (c *conn) onBegin(frame wire.Frame) *wire.Error {
	var begin wire.Begin
	channel := frame.Channel()
	switch err := begin.Decode(frame); {
	case err != nil:
		return err
	case channel >= sessionsMax:
		return wire.Errorf(wire.FramingError, "channel %d is past the limit of %d sessions", channel, sessionsMax)
	case c.sessions[channel] != nil:
		return wire.Errorf(wire.IllegalState, "channel %d already has a session", channel)
	case len(c.sessions) >= allowanceWhenFull && c.hub.engine.StateFull():
		return errMemoryFull
	case begin.RemoteChannel.Set:
		return wire.Errorf(wire.IllegalState, "begin answers a session that the server never began")
	}
	c.sessions[channel] = &session{
		conn: c, channel: channel, links: make(map[uint32]link),
		nextIncoming: begin.NextOutgoingID, window: begin.IncomingWindow,
	}
	c.hub.engine.ChargeState(sessionOverhead)
	begin = wire.Begin{RemoteChannel: wire.Some(channel), IncomingWindow: ownWindow, OutgoingWindow: ownWindow}
	c.wrote(begin.Append(c.output(), channel))
	return nil
}

func (s *session) onEnd(frame wire.Frame) *wire.Error {
	if err := new(wire.End).Decode(frame); err != nil {
		return err
	}
	c := s.conn
	s.release()
	c.catchUp()
	c.wrote(new(wire.End).Append(c.output(), s.channel))
	return nil
}

func (s *session) release() {
	c := s.conn
	delete(c.sessions, s.channel)
	c.lastSession = nil
	for handle, l := range s.links {
		s.freeHandle(handle)
		_ = l.release(false) // only a client's closing can fail
	}
	s.settleByDefault(nil)
	c.hub.engine.ChargeState(-sessionOverhead)
}

// ended reports that nothing more may be sent on the session.
func (s *session) ended() bool { return s.conn.closed || s.conn.sessions[s.channel] != s }

func (s *session) link(handle uint32, kind wire.Kind) (link, *wire.Error) {
	l := s.links[handle]
	if l == nil {
		return nil, wire.Errorf(wire.UnattachedHandle, "%v names handle %d, which has no link", kind, handle)
	}
	return l, nil
}

func (s *session) freeHandle(handle uint32) {
	delete(s.links, handle)
	s.conn.links--
	s.conn.hub.engine.ChargeState(-linkOverhead)
}

func (s *session) onTransfer(frame wire.Frame) *wire.Error {
	var t wire.Transfer
	if err := t.Decode(frame); err != nil {
		return err
	}
	s.nextIncoming++
	if p := s.lastProducer; p != nil && p.handle == t.Handle && !p.released {
		return p.onTransfer(&t)
	}
	l, err := s.link(t.Handle, wire.KindTransfer)
	switch l := l.(type) {
	case *producer:
		s.lastProducer = l
		return l.onTransfer(&t)
	case nil, tombstone:
		if txn := s.conn.transactions[decodeTxnID(t.State.TxnID)]; txn != nil {
			txn.doom(errSendIgnored)
		}
		return err
	}
	return wire.Errorf(wire.IllegalState, "a transfer came on handle %d, on which the client receives", t.Handle)
}

func (s *session) onFlow(frame wire.Frame) *wire.Error {
	flow := &s.conn.hub.flow
	if err := flow.Decode(frame); err != nil {
		return err
	}
	wasShut := s.shut()
	s.window = remaining(flow.IncomingWindow, s.nextOutgoing-flow.NextIncomingID.Value)
	if s.sendStalled(); s.shut() != wasShut {
		s.updateRoom()
	}
	if !flow.Handle.Set {
		if flow.Echo {
			s.sendFlow(wire.Flow{})
		}
		return nil
	}
	l, err := s.link(flow.Handle.Value, wire.KindFlow)
	if err == nil {
		l.onFlow(flow)
	}
	return err
}

// remaining is what is left of an allowance that was given without knowing of unseen.
func remaining(allowed, unseen uint32) uint32 { return allowed - min(allowed, unseen) }

// sendFlow adds the session's part to a flow.
func (s *session) sendFlow(flow wire.Flow) {
	flow.NextIncomingID, flow.IncomingWindow = wire.Some(s.nextIncoming), ownWindow
	flow.NextOutgoingID, flow.OutgoingWindow = s.nextOutgoing, ownWindow
	s.conn.wrote(flow.Append(s.conn.output(), s.channel))
	s.conn.socket.Replied(replySize)
}

func (s *session) sendLinkFlow(handle, count, credit uint32, drain bool) {
	s.sendFlow(wire.Flow{Handle: wire.Some(handle), DeliveryCount: wire.Some(count), LinkCredit: wire.Some(credit), Drain: drain})
}

// shut reports that a new delivery could not start.
func (s *session) shut() bool { return s.window == 0 || len(s.stalled) > 0 }

func (s *session) updateRoom() {
	for _, l := range s.links {
		if l, ok := l.(*consumer); ok {
			l.updateRoom()
		}
	}
}

func (s *session) onDetach(frame wire.Frame) *wire.Error {
	var detach wire.Detach
	if err := detach.Decode(frame); err != nil {
		return err
	}
	l, err := s.link(detach.Handle, wire.KindDetach)
	if err != nil {
		return err
	}
	s.freeHandle(detach.Handle)
	if l != (tombstone{}) {
		if detach.Error = l.release(detach.Closed); endsConnection(detach.Error) {
			return detach.Error
		}
		s.sendDetach(detach)
	}
	return nil
}

// endLink detaches a link on our own account.
func (s *session) endLink(handle uint32, err *wire.Error) {
	l := s.links[handle]
	s.links[handle] = tombstone{}
	_ = l.release(false) // only a client's closing can fail
	s.sendDetach(wire.Detach{Handle: handle, Closed: true, Error: err})
}

func (s *session) sendDetach(detach wire.Detach) {
	c := s.conn
	c.catchUp()
	c.wrote(detach.Append(c.output(), s.channel))
}
