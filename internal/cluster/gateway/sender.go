package gateway

import (
	"encoding/binary"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/link"
)

// batchBytes ends a batch before the turn does.
const batchBytes = 128 << 10

// An outlet is the sending side of a link.Session.
type outlet interface {
	NewBatch() *link.Batch
	Send(link.Channel, *link.Batch)
	Full(link.Channel) bool
}

// A sender is the engine.Remote of one session. Only forwarding stops for a
// full link: lendings are bounded by their members' windows.
type sender struct {
	link          outlet
	setBlocked    func(bool)
	blocked       bool
	data, control *link.Batch // nil while empty
	head          []byte      // scratch

	// The messages that the other side remembers, and their numbers by serial.
	recent  recent
	numbers map[uint64]uint64
	quiet   int // ticks since one was added
}

func (s *sender) open(b **link.Batch) *link.Batch {
	if *b == nil {
		*b = s.link.NewBatch()
	}
	return *b
}

func (s *sender) flush() {
	s.flushControl()
	s.flushData()
}

func (s *sender) flushControl() {
	if s.control != nil {
		s.link.Send(link.Control, s.control)
		s.control = nil
	}
}

func (s *sender) flushData() {
	if s.data != nil {
		s.link.Send(link.Data, s.data)
		s.data = nil
		s.checkRoom()
	}
}

func (s *sender) checkRoom() {
	if full := s.link.Full(link.Data); full != s.blocked {
		s.blocked = full
		s.setBlocked(full)
	}
}

// Forward implements engine.Remote.
func (s *sender) Forward(m *engine.Message, reach engine.Reach) {
	b := s.open(&s.data)
	b.B = append(b.B, byte(kindForward), byte(reach))
	b.Spared-- // a loss even if it is a repeat
	s.message(b, m)
}

// Lend implements engine.Remote.
func (s *sender) Lend(l engine.Lending, m *engine.Message) {
	b := s.open(&s.data)
	b.B = appendRecord(b.B, kindLend, l.Member, uint64(l.Epoch), uint64(l.Token), uint64(l.Failures), l.Stored, number(l.Copy)|number(l.Last)<<1)
	s.message(b, m)
}

// message counts as spared, as a lending is: the engine takes those back if the session ends.
func (s *sender) message(b *link.Batch, m *engine.Message) {
	form := uint64(formPlain)
	if serial := m.Serial(); serial != 0 {
		if n, known := s.numbers[serial]; known {
			b.B = binary.AppendUvarint(b.B, (s.recent.added-n)<<formBits|formRepeat)
			return
		}
		form = formRemembered
	}
	s.head = m.AppendHead(s.head[:0])
	size := len(s.head) + len(m.Payload)
	if form == formRemembered {
		s.remember(m.Serial(), size)
	}
	b.B = append(append(binary.AppendUvarint(b.B, uint64(size)<<formBits|form), s.head...), m.Payload...)
	if cap(s.head) > batchBytes {
		s.head = nil
	}
	b.Messages++
	if b.Spared++; len(b.B) >= batchBytes {
		s.flushData()
	}
}

func (s *sender) remember(serial uint64, size int) {
	if s.numbers == nil {
		s.numbers = make(map[uint64]uint64)
	}
	s.numbers[serial], s.quiet = s.recent.added, 0
	s.recent.add(size, func(old *remembered) { delete(s.numbers, old.serial) }).serial = serial
}

// forgetTicks without a message to remember free the other side's memory.
const forgetTicks = 20

func (s *sender) tick() {
	if s.quiet++; s.quiet > forgetTicks && s.numbers != nil {
		s.numbers, s.recent = nil, recent{}
		b := s.open(&s.data)
		b.B = appendRecord(b.B, kindForget)
	}
}

func (s *sender) tell(k kind, numbers ...uint64) {
	b := s.open(&s.control)
	if b.B = appendRecord(b.B, k, numbers...); len(b.B) >= batchBytes {
		s.flushControl()
	}
}

// Advertise implements engine.Remote.
func (s *sender) Advertise(a engine.Advert) {
	b := s.open(&s.control)
	if b.B = appendAdvert(b.B, a); len(b.B) >= batchBytes {
		s.flushControl()
	}
}

// Withdraw implements engine.Remote.
func (s *sender) Withdraw(id uint64) { s.tell(kindWithdraw, id) }

// Mark implements engine.Remote.
func (s *sender) Mark(version uint64) { s.tell(kindMark, version) }

// Confirm implements engine.Remote.
func (s *sender) Confirm(version uint64) { s.tell(kindConfirm, version) }

// Settle implements engine.Remote.
func (s *sender) Settle(token uint32, outcome engine.Outcome) {
	s.tell(kindSettle, uint64(token), uint64(outcome))
}

// Waiting implements engine.Remote.
func (s *sender) Waiting(id uint64) { s.tell(kindWaiting, id) }

// Drain implements engine.Remote.
func (s *sender) Drain(id, token uint64) { s.tell(kindDrain, id, token) }

// Drained implements engine.Remote.
func (s *sender) Drained(token uint64) {
	b := s.open(&s.data)
	b.B = appendRecord(b.B, kindDrained, token)
}

// Evict implements engine.Remote.
func (s *sender) Evict(id uint64) { s.tell(kindEvict, id) }
