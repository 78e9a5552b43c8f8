package mqtt

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/netpoll"
)

const (
	neverExpires = math.MaxUint32
	// sessionOverhead is what a session costs, for the memory budget.
	sessionOverhead  = 512
	packetIDOverhead = 64
)

var (
	errTakenOver  = packet.Errorf(packet.SessionTakenOver, "another connection took over the client ID")
	errMemoryFull = packet.Errorf(packet.QuotaExceeded, "the server's memory budget is used up")
)

// A session is what MQTT keeps for a client ID, connected or not.
type session struct {
	conn     *conn // nil while offline
	hub      *Hub
	clientID string
	user     string // whose it is; anybody's if empty
	consumer engine.Consumer

	// id names the session in the store, and is 0 if nothing of it is there.
	// A session that is not persistent is there only for its will, or for QoS 2
	// messages from a durable group.
	id         uint64
	persistent bool
	expiry     uint32 // seconds
	leftAt     int64  // Unix milliseconds; 0 while connected
	timer      netpoll.Timer
	will       *will

	subscriptions subscriptionSet
	flights       flights
	charged       int32           // entries of the packet ID tables, while offline
	resend        *resend         // nil unless resuming
	losses        *losses         // nil unless notices are owed
	unreleased    map[uint16]bool // the client's QoS 2 publishes that await PUBREL
}

// blankSession returns a session that no client can find.
func (h *Hub) blankSession(clientID string) *session {
	s := &session{hub: h, clientID: clientID}
	s.timer.Target = s
	// A late answer to a packet of an earlier session, or from before a restart, should fit no new one.
	s.flights.firstID = uint16(rand.Uint32())
	h.loop.InitConsumer(&s.consumer, clientID, s)
	return s
}

func (h *Hub) newSession(clientID string) *session {
	s := h.blankSession(clientID)
	h.sessions[clientID] = s
	h.engine.ChargeState(sessionOverhead + len(clientID))
	return s
}

func (h *Hub) capExpiry(seconds uint32) uint32 {
	if limit := h.options.MaxSessionExpiry; limit > 0 {
		return uint32(min(int64(seconds), int64(limit/time.Second)))
	}
	return seconds
}

func askedExpiry(connect *packet.Connect) (seconds uint32) {
	if connect.Version < packet.V5 && !connect.CleanStart {
		return neverExpires
	}
	return connect.SessionExpiry
}

// attach gives a new connection its session, and completes the CONNACK.
func (h *Hub) attach(c *conn, connect *packet.Connect, connack *packet.Connack) *packet.Error {
	asked := askedExpiry(connect)
	s := h.sessions[connect.ClientID]
	resumes := s != nil && s.persistent && !connect.CleanStart && s.expiry > 0
	switch revoked := c.rights.Revoked(); {
	case revoked != nil: // since the greeting
		return notAuthorized(revoked)
	case s != nil && !c.rights.MayTakeOver(s.user):
		return errOtherUser
	case h.stopping:
		return packet.Errorf(packet.ServerUnavailable, "%s", errShuttingDown.Cause)
	case s != nil:
		// A client that is known may be the one to drain or clear what is full.
	case h.engine.MemoryFull(), asked > 0 && h.engine.StateFull():
		return errMemoryFull
	}

	wasPersistent := s != nil && s.persistent
	if s != nil && s.conn != nil {
		s.conn.debug("client taken over")
		s.conn.disconnect(errTakenOver)
	}
	if s = h.sessions[connect.ClientID]; s != nil && !resumes {
		s.end()
	}
	if !resumes {
		s = h.newSession(connect.ClientID)
		s.persistent = asked > 0
	}
	h.sockets.Cancel(&s.timer)
	s.chargeTables(0)
	s.conn, c.session = c, s
	c.publisher = engine.Publisher{ClientID: s.clientID, Source: c, Consumer: &s.consumer}
	s.leftAt, s.expiry = 0, h.capExpiry(asked)
	s.setOwner(c.rights.User())
	if s.setWill(newWill(connect, c.rights)); s.will != nil {
		s.will.claimed = h.host != nil && asked == 0
	}
	if s.id == 0 && (s.persistent || s.will != nil && !s.will.claimed && !h.store.Full()) {
		s.saveNew()
	} else {
		s.save()
	}

	if wasPersistent {
		c.syncFirst()
	}
	connack.SessionPresent = resumes
	if s.expiry != asked {
		connack.SessionExpiry = s.expiry
	}
	return nil
}

// start sends the CONNACK to a connection that has its session, and then all
// that has waited for it.
func (c *conn) start(connack packet.Connack) {
	s := c.session
	s.consumer.Grant(int(c.window))
	refusal := s.reattach(func(subscription) bool { return true })
	if s.persistent {
		c.syncFirst()
	}
	c.wrote(c.peer.AppendConnack(c.output(), connack))
	if refusal != nil {
		c.fault(refusal)
		return
	}
	s.startResend()
	c.updateRoom()
}

// leave stops deliveries to a connection that is closing.
func (s *session) leave(c *conn) {
	s.conn = nil
	s.consumer.SetBlocked(true)
	s.consumer.Grant(-c.room())
	for _, sub := range s.subscriptions.list {
		sub.member.Detach()
	}
	s.groundFlights(false)
	s.endResend()
}

// goOffline starts the clocks of the will and the session.
func (s *session) goOffline() {
	s.leftAt = s.hub.nowMilli()
	s.chargeTables(len(s.flights.slots) + len(s.unreleased))
	s.save()
	if s.hub.stopping && !s.persistent {
		s.dropSubscriptions() // which logs what they still held
	}
	s.Fire()
}

// chargeTables counts the packet IDs that an offline session keeps in memory.
func (s *session) chargeTables(entries int) {
	s.hub.engine.ChargeState((entries - int(s.charged)) * packetIDOverhead)
	s.charged = int32(entries)
}

// Fire publishes the will and ends the session when their times have come.
func (s *session) Fire() {
	switch {
	case s.persistent && s.hub.host != nil:
		s.fireHosted()
	case s.hub.stopping:
	case s.timeLeft(s.expiry) <= 0:
		s.end()
	default:
		if s.will != nil && s.timeLeft(s.will.delay) <= 0 {
			s.publishWill()
			s.save()
		}
		s.schedule()
	}
}

// timeLeft is that of a clock which started when the client left.
func (s *session) timeLeft(seconds uint32) time.Duration {
	offline := time.Duration(s.hub.nowMilli()-s.leftAt) * time.Millisecond
	return time.Duration(seconds)*time.Second - max(offline, 0)
}

func (s *session) schedule() {
	next := s.expiry
	if s.will != nil {
		next = min(next, s.will.delay)
	}
	if next != neverExpires {
		s.hub.sockets.Schedule(&s.timer, s.timeLeft(next))
	}
}

// end discards a session that is offline.
func (s *session) end() {
	s.groundFlights(true)
	s.dropSubscriptions()
	for packetID := range s.unreleased {
		s.release(packetID)
	}
	if s.will != nil {
		s.publishWill()
	}
	s.erase()
	s.forget()
}

// forget is the opposite of newSession.
func (s *session) forget() {
	h := s.hub
	h.sockets.Cancel(&s.timer)
	s.chargeTables(0)
	delete(h.sessions, s.clientID)
	h.engine.ChargeState(-sessionOverhead - len(s.clientID) - len(s.user))
}

// ticket returns what an answer about the session's own state must wait for.
func (s *session) ticket() uint64 {
	if !s.persistent {
		return 0
	}
	return s.hub.journal.Ticket()
}

func (s *session) awaitRelease(packetID uint16) {
	if s.unreleased == nil {
		s.unreleased = make(map[uint16]bool)
	}
	s.unreleased[packetID] = true
	if s.persistent {
		s.hub.journal.Hold(s.id, inboundSlot|uint32(packetID), 0, 0)
	}
}

// release reports whether the packet ID was awaiting PUBREL.
func (s *session) release(packetID uint16) bool {
	if !s.unreleased[packetID] {
		return false
	}
	delete(s.unreleased, packetID)
	if s.persistent {
		s.hub.journal.Release(s.id, inboundSlot|uint32(packetID))
	}
	return true
}
