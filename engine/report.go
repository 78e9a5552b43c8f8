package engine

import "slices"

// Report publishes one of the broker's own figures at QoS 0, on a topic that
// starts with "$" and that no client can publish to. It is retained in memory
// only, goes to no subscription without a consumer, and is not counted as published.
func (l *Loop) Report(topic, payload []byte) {
	m := &Message{Topic: topic, Payload: payload, Retain: true}
	set := &l.engine.retained
	set.mu.Lock()
	r, existed := set.index.Get(topic)
	if !existed {
		r = new(retainedMessage)
		set.index.Set(topic, r)
		set.reports++
	}
	set.version++
	r.version, r.data = set.version, append(m.AppendHead(appendField(r.data[:0], "")), payload...)
	set.mu.Unlock()

	l.narrowed = slices.DeleteFunc(append(l.narrowed[:0], l.matcher.Match(topic)...), func(s *subscription) bool {
		return standing(s.presence.Load())&hasConsumer == 0 || s.stub()
	})
	l.route("", m, l.narrowed, unadmitted)
	l.stats.Published--
}
