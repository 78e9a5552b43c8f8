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
	r := new(resend)
	for _, f := range s.flights.inOrder() {
		switch {
		case f.stage >= lost:
		case f.awaits == packet.TypePubcomp:
			s.conn.sendRelease(f.packetID, packet.Success)
		default:
			r.packetIDs = append(r.packetIDs, f.packetID)
			r.unsent++
			f.stage = unsent
		}
	}
	if len(r.packetIDs) > 0 {
		s.resend = r
		s.updateRecaller()
		s.resendMore()
	}
}

// resendMore keeps within the new connection's Receive Maximum, which may be
// less than the old one's.
func (s *session) resendMore() {
	r, c := s.resend, s.conn
	if r == nil {
		return
	}
	for r.unsent > 0 && r.bytes < recallBytesMax && !c.outputFull() &&
		int(s.flights.count)-r.unsent < int(c.window) {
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
	case !c.compose(&p, m, qos, f.tag):
		s.fail(f, m, engine.DropTooLarge)
	default:
		c.sendPublish(&p, m)
	}
}
