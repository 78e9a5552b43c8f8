package engine

// A standing is how good a subscription is for a message that goes to one in
// all. The larger is the better.
type standing uint32

const (
	hasRoom standing = 1 << iota
	hasConsumer
	keepsQoS // it would not lower the message to QoS 0
)

// updatePresence tells the other loops how the subscription is attended.
func (s *subscription) updatePresence() {
	var presence standing
	reliable := s.sole.options.MaxQoS > 0
	if g := s.group; g != nil {
		reliable = g.reliable > 0 || len(g.members) == 0
	}
	connected := s.connected()
	if m := s.mirror(); m != nil && !s.spans() {
		elsewhere := Attendance(m.elsewhere.Load())
		connected = connected || elsewhere&Attached != 0
		reliable = reliable || s.group == nil && s.sole.consumer == nil && elsewhere&Lossy == 0
	}
	if reliable && s.terms().QoS != AtMostQoS0 {
		presence |= keepsQoS
	}
	if connected {
		presence |= hasConsumer
	}
	before := standing(s.presence.Swap(uint32(presence)))
	s.readvertise()
	switch {
	case presence == before:
	case connected:
		s.loop.engine.joins.Add(1) // after the store above, for lookForTakers
	case s.care != nil:
		s.care.lookedAt = 0
	}
}

func (s *subscription) standingFor(m *Message) standing {
	if s.ended.Load() && s.mirror() != nil {
		return 0
	}
	st := standing(s.presence.Load())
	if m.QoS == 0 {
		st |= keepsQoS
	}
	if !s.full.Load() && !s.turnsAway() {
		st |= hasRoom
	}
	return st
}
