package jms

import (
	"math"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
)

// A Stamper writes an expiry that the broker chose into AMQP messages, so that
// a client also discards those that it has prefetched. Its zero value is ready.
type Stamper struct {
	head, bare []byte
	wear       wear
}

// Stamp makes m say that it ends at m.ExpiresAt. m then lasts until the next call.
func (s *Stamper) Stamp(m *engine.Message, nowMilli int64) {
	if s.wear.spent(m) {
		*s = Stamper{}
	}
	var head, bare wire.Message
	var p wire.Properties
	_, _ = head.Split(m.Properties), bare.Split(m.Payload) // it was checked when it came
	_ = p.Decode(bare.Properties)
	life := max(m.ExpiresAt-nowMilli, 1)
	// A life that the header cannot hold is left to the broker.
	head.Header.TTLMillis = wire.Optional[uint32]{Value: uint32(life), Set: life <= math.MaxUint32}
	s.head = append(head.Header.Append(s.head[:0]), m.Properties[head.HeaderEnd:]...)
	m.Properties = s.head
	if p.AbsoluteExpiryTime.Set { // it would win over the header
		p.AbsoluteExpiryTime.Value = m.ExpiresAt
		_, rest, _ := wire.Cut(m.Payload)
		s.bare = append(p.Append(s.bare[:0]), rest...)
		m.Payload = s.bare
	}
}
