package engine

// A series is a run of QoS 0 messages from one publisher that differ only in
// their payloads. If all its recipients are waiting on this loop, it is matched
// once and each gets it in one call.

// seriesOutputMax bounds the bytes of one series to all its recipients together.
const seriesOutputMax = 4 << 20

// A SeriesSink is a Sink that can be handed a series. The protocol holds its bytes.
type SeriesSink interface {
	// TakesSeries reports whether DeliverSeries would send member, for each
	// message, just what Deliver would.
	TakesSeries(member *Member, m *Message) bool
	DeliverSeries()
}

// SeriesRoom returns how many bytes of messages like m may go to PublishSeries,
// or 0 if each must go to Publish.
func (l *Loop) SeriesRoom(from *Publisher, m *Message) int {
	if m.QoS > 0 || m.Retain || m.NotBefore != 0 || !l.matchesPlainly(m) || l.throttled || from.stored {
		return 0
	}
	matches := l.matcher.Match(m.Topic)
	l.audience = l.audience[:0]
	for _, s := range matches {
		sink := l.waitingSink(s, m)
		if sink == nil || !sink.TakesSeries(&s.sole, m) {
			break
		}
		s.sole.consumer.inSeries = true
		l.audience = append(l.audience, listener{s, sink})
	}
	for _, to := range l.audience {
		to.sub.sole.consumer.inSeries = false
	}
	if len(l.audience) < len(matches) {
		return 0
	}
	return seriesOutputMax / max(len(matches), 1)
}

// PublishSeries delivers count messages. It must be the next call on the loop after SeriesRoom.
func (l *Loop) PublishSeries(count int) {
	l.stats.Published += uint64(count)
	l.stats.Delivered += uint64(count * len(l.audience))
	for _, to := range l.audience {
		to.sub.offered += uint64(count)
		to.sink.DeliverSeries()
	}
}

type listener struct {
	sub  *subscription
	sink SeriesSink
}

// waitingSink is nil unless offer would pass any message like m straight on. A
// consumer that matches twice is left out, or it would see the series start again.
func (l *Loop) waitingSink(s *subscription, m *Message) SeriesSink {
	if s.loop != l || s.sieve != nil || s.queue.Load() != 0 {
		return nil
	}
	if !s.passesOn(m) || s.sole.options.NoLocal || s.sole.consumer.inSeries {
		return nil
	}
	sink, _ := s.sole.consumer.sink.(SeriesSink)
	return sink
}
