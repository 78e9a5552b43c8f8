package engine

import "bytes"

// peekBytesMax ends a peek early.
const peekBytesMax = 4 << 20

// Peek calls done, perhaps before it returns, with copies of the oldest
// messages, those in flight included: at most count, and about 4 MiB.
func (h Handle) Peek(count int, done func([]Message)) error {
	s := h.sub
	if s.ended.Load() {
		return ErrNotFound
	}
	if err := s.loop.needsLease(s.mirror() != nil); err != nil {
		return err
	}
	p := &peek{sub: s, count: count, done: done}
	for position, e, _ := s.backlog.Next(0); e != nil && !p.full(); position, e, _ = s.backlog.Next(position + 1) {
		if e.kind != inQueue && e.counts() {
			p.scanned(0, e.open(&s.loop.opened))
		}
	}
	p.scanEnded(0, s.queue.Load() != 0)
	return nil
}

type peek struct {
	sub          *subscription
	count, bytes int
	messages     []Message
	done         func([]Message)
}

func (p *peek) full() bool { return len(p.messages) >= p.count || p.bytes >= peekBytesMax }

func (p *peek) scanned(_ uint64, m *Message) {
	clone := *m
	clone.Topic, clone.Properties, clone.Payload = bytes.Clone(m.Topic), bytes.Clone(m.Properties), bytes.Clone(m.Payload)
	clone.sender, clone.pooled = nil, ref{}
	p.messages, p.bytes = append(p.messages, clone), p.bytes+m.size()
}

func (p *peek) scanEnded(last uint64, more bool) {
	if l := p.sub.loop; more && !p.full() {
		l.journal.Scan(l.newToken(p), p.sub.queue.Load(), last, 0, everyMark, false, p.count-len(p.messages), scanBytes)
		return
	}
	p.done(p.messages)
}
