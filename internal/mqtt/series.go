package mqtt

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// continueSeries takes the packets at the start of input that repeat the
// PUBLISH just routed. They came in one read with it, so its checks of topic,
// properties and rights stand for them, and the hub's message needs only their payloads.
func (c *conn) continueSeries(first packet.Frame, input []byte) (consumed int, err *packet.Error) {
	h := c.hub
	p, limit := &h.decoded, h.options.MaxPacketSize
	series := p.Series(first)
	frame, ok := series.Next(input, limit, p)
	if ok && h.verbatimFor != 0 {
		if room := h.loop.SeriesRoom(&c.publisher, &h.incoming); room >= len(frame.Bytes) {
			size, count := series.Span(input[:min(len(input), room)], limit)
			h.verbatim = input[:size]
			h.loop.PublishSeries(count)
			return size, nil
		}
	}
	for ; ok && h.repeatable && c.reads(); frame, ok = series.Next(input[consumed:], limit, p) {
		consumed += len(frame.Bytes)
		if err = c.countUnanswered(p); err != nil {
			break
		}
		h.incoming.Payload = p.Payload
		var paused bool
		if paused, err = c.route(p, frame); paused {
			c.hold(p, frame)
		}
		if paused || err != nil {
			break
		}
	}
	return consumed, err
}

// TakesSeries implements engine.SeriesSink.
func (s *session) TakesSeries(member *engine.Member, m *engine.Message) bool {
	return s.conn.takesVerbatim(m, tag(member.Options().Tag), packet.SeriesPacketMax)
}

// DeliverSeries implements engine.SeriesSink.
func (s *session) DeliverSeries() { s.conn.sendVerbatim() }
