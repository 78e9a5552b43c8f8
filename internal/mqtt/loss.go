package mqtt

import "github.com/rotamq/rota/engine"

// losses are the taken messages that were lost and ask for a failure notice.
// Each must come back from the store for that, and keeps its hold and its
// packet ID until then, even if its session has ended.
type losses struct {
	packetIDs []uint16 // not yet asked for
	recalls   int      // asked for and not yet answered
	bytes     int      // of those
}

// lose ends a flight whose message was not consumed, and will not be sent again.
func (s *session) lose(f *flight, outcome engine.Outcome, reason engine.DropReason) {
	switch {
	case f.unsettled:
		s.settle(f, outcome)
	case f.notifies:
		if s.losses == nil {
			s.losses = new(losses)
			s.updateRecaller()
		}
		s.leaveResend(f)
		f.stage, f.loss = lost, reason
		s.losses.packetIDs = append(s.losses.packetIDs, f.packetID)
		s.recallLosses()
		return
	default:
		s.hub.loop.CountDrop(f.receipt.Member, reason)
	}
	s.land(f)
}

func (s *session) recallLosses() {
	l := s.losses
	for ; len(l.packetIDs) > 0 && l.bytes < recallBytesMax; l.packetIDs = l.packetIDs[1:] {
		f := s.flights.find(l.packetIDs[0])
		f.stage = lostAndRecalled
		l.recalls++
		l.bytes += int(f.size)
		s.hub.journal.Recall(s.id, uint32(f.packetID))
	}
	if l.recalls == 0 {
		s.losses = nil
		s.updateRecaller()
	}
}

// fail ends a taken flight with its message at hand, or nil if the store has
// none. The notice and the hold's release are in one batch.
func (s *session) fail(f *flight, m *engine.Message, reason engine.DropReason) {
	if m == nil {
		s.hub.loop.CountDrop(f.receipt.Member, reason)
	} else {
		s.hub.loop.Fail(f.receipt.Member, m, reason)
	}
	s.land(f)
}

// Recalled implements engine.Recaller.
func (s *session) Recalled(slot uint32, m *engine.Message) {
	switch f := s.flights.find(uint16(slot)); {
	case f == nil:
		return
	case f.stage == recalled:
		s.sendAgain(f, m)
	case f.stage == lostAndRecalled:
		s.losses.recalls--
		s.losses.bytes -= int(f.size)
		s.fail(f, m, f.loss)
		s.recallLosses()
	}
	if c := s.conn; c != nil {
		s.resendMore()
		c.updateRoom()
	}
}

func (s *session) updateRecaller() {
	if s.resend == nil && s.losses == nil {
		s.hub.loop.SetRecaller(s.id, nil)
	} else {
		s.hub.loop.SetRecaller(s.id, s)
	}
}
