package mqtt

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// recallBytesMax bounds what is read from the store ahead of the socket.
const recallBytesMax = 1 << 20

// A resend is the flights that a resumed session must send again before
// anything new. Their messages come from the store, so that an offline session
// keeps none in memory.
type resend struct {
	packetIDs []uint16 // not yet asked for, oldest first
	unsent    int      // of those, the ones that the client has not answered from its own memory
	recalls   int      // asked for and not yet answered
	bytes     int      // of those
}

func (s *session) startResend() {
	for _, f := range s.flights.inOrder() {
		switch {
		case f.stage >= lost:
		case f.awaits == packet.TypePubcomp:
			s.conn.sendRelease(f.packetID, packet.Success)
		default:
			s.queueResend(f)
		}
	}
	s.resendMore()
}

// resendWithheld tries again, after a change of rules.
func (s *session) resendWithheld() {
	c := s.conn
	if c.withheld == 0 {
		return
	}
	for _, f := range s.flights.inOrder() {
		if f.stage == withheld {
			s.leaveResend(f)
			s.queueResend(f)
		}
	}
	s.resendMore()
	c.updateRoom()
}

func (s *session) queueResend(f *flight) {
	if s.resend == nil {
		s.resend = new(resend)
		s.updateRecaller()
	}
	f.stage = unsent
	s.resend.packetIDs = append(s.resend.packetIDs, f.packetID)
	s.resend.unsent++
}

// room is how many flights the session may have.
func (c *conn) room() int { return min(int(c.window+c.withheld), flightSlotsMax-1) }

func (c *conn) withhold(flights int32) {
	before := c.room()
	c.withheld += flights
	c.session.consumer.Grant(c.room() - before)
}

// resendMore keeps within the new connection's Receive Maximum, which may be
// less than the old one's.
func (s *session) resendMore() {
	r, c := s.resend, s.conn
	if r == nil {
		return
	}
	for r.unsent > 0 && r.bytes < recallBytesMax && !c.outputFull() &&
		int(s.flights.count)-r.unsent < c.room() {
		f := s.flights.find(r.packetIDs[0])
		r.packetIDs = r.packetIDs[1:]
		if f == nil || f.stage != unsent {
			continue
		}
		f.stage = recalled
		r.unsent--
		r.recalls++
		r.bytes += int(f.size)
		s.hub.journal.Recall(s.id, uint32(f.packetID))
	}
	if r.unsent == 0 && r.recalls == 0 {
		s.endResend()
	}
}

func (s *session) endResend() {
	if s.resend != nil {
		s.resend = nil
		s.updateRecaller()
	}
}

func (s *session) leaveResend(f *flight) {
	switch f.stage {
	case unsent:
		s.resend.unsent--
	case recalled:
		s.resend.recalls--
		s.resend.bytes -= int(f.size)
	case withheld:
		s.conn.withhold(-1)
	}
	f.stage = sent
}

// sendAgain takes nil if the store has no message for the flight.
func (s *session) sendAgain(f *flight, m *engine.Message) {
	c := s.conn
	s.leaveResend(f)
	qos := uint8(1)
	if f.awaits == packet.TypePubrec {
		qos = 2
	}
	p := packet.Publish{PacketID: f.packetID, Dup: true}
	switch {
	case m == nil:
		s.fail(f, nil, engine.DropDeleted)
	case !s.mayResend(f, m):
		f.stage = withheld
		c.withhold(1)
	case !c.compose(&p, m, qos, f.tag):
		s.fail(f, m, engine.DropTooLarge)
	default:
		c.sendPublish(&p, m)
	}
}
