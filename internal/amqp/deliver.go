package amqp

import (
	"encoding/binary"
	"slices"

	"github.com/valyala/bytebufferpool"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/netpoll"
	"github.com/rotamq/rota/ring"
)

// stalledBytesMax of deliveries that wait for session windows stop those of
// the connection's other sessions too.
const stalledBytesMax = 1 << 20

// An outgoing is what is left to send of one delivery.
type outgoing struct {
	unsettled
	started bool // it has its ID, and its first frame has gone
	// The header if it was rewritten, the other sections before the bare
	// message, and the rest.
	header, annotations, payload []byte
}

func (o *outgoing) size() int { return len(o.header) + len(o.annotations) + len(o.payload) }

// A stalled delivery met a shut session window, and has its own copy.
type stalled struct {
	outgoing
	buffer *bytebufferpool.ByteBuffer
}

// Deliver implements engine.Sink.
func (l *consumer) Deliver(d *engine.Delivery) engine.Outcome {
	s, h := l.session, l.session.conn.hub
	if l.granted--; l.credit == 0 {
		// The client took its credit back while this was on its way.
		l.setCredit(0)
		return engine.Released
	}
	m, lendable := d.Message, d.Message
	if m.IsNotice() && !s.conn.rights.MayRead(m.Topic, m.Sender()) {
		l.setCredit(l.credit)
		return engine.Forbidden
	}
	if m.Format != engine.FormatAMQP {
		m, lendable = h.converter.ToAMQP(m), nil
	}
	if size := len(m.Properties) + len(m.Payload); d.Failures == 0 && m.ExpiresAt == 0 && l.takesWhole(size) {
		return l.sendWhole(d, m, size)
	}
	o := outgoing{unsettled: unsettled{l, d.Claim()}, annotations: m.Properties, payload: m.Payload}
	if d.Failures > 0 || m.ExpiresAt != 0 {
		o.header, o.annotations = h.rewriteHeader(m, d.Failures)
	}
	if l.sizeMax != 0 && uint64(o.size()) > l.sizeMax {
		l.setCredit(l.credit)
		return engine.Unwanted
	}
	l.count++
	l.setCredit(l.credit - 1)
	l.outstanding++
	wasShut := s.shut()
	if wasShut || !s.send(&o, lendable) {
		s.stall(&o)
	} else if l.presettles {
		l.outstanding--
	}
	if s.shut() != wasShut {
		s.updateRoom()
	}
	if l.presettles && l.stalled == 0 {
		return engine.Accepted
	}
	return engine.Unsettled
}

// takesWhole reports that a message can be copied into one frame, which does
// not shut the session's window.
func (l *consumer) takesWhole(size int) bool {
	s := l.session
	return s.window > 1 && len(s.stalled) == 0 && size < netpoll.LendMin &&
		size+wire.PlainHeadSize <= s.conn.frameSize && (l.sizeMax == 0 || uint64(size) <= l.sizeMax)
}

// sendWhole is the usual delivery, without the state that one in parts needs.
func (l *consumer) sendWhole(d *engine.Delivery, m *engine.Message, size int) engine.Outcome {
	s := l.session
	l.count++
	l.setCredit(l.credit - 1)
	s.window--
	s.nextOutgoing++
	id := s.track(unsettled{l, d.Claim()})
	output := wire.AppendPlainHead(s.conn.output(), s.channel, l.handle, id, l.presettles, size)
	s.conn.wrote(append(append(output, m.Properties...), m.Payload...))
	if l.presettles {
		return engine.Accepted
	}
	l.outstanding++
	return engine.Unsettled
}

// rewriteHeader returns a header with the delivery count and time to live as
// they are now, or nil if the message's own will do, and what must follow it.
func (h *Hub) rewriteHeader(m *engine.Message, failures uint16) (header, annotations []byte) {
	var sections wire.Message
	_ = sections.Split(m.Properties) // it was checked when it came
	fresh := sections.Header
	if failures > 0 {
		fresh.DeliveryCount = max(fresh.DeliveryCount+uint32(failures), fresh.DeliveryCount)
		fresh.FirstAcquirer = false
	}
	if ttl := &fresh.TTLMillis; ttl.Value != 0 && m.ExpiresAt != 0 {
		// Never 0, which many clients take for no limit.
		ttl.Value = uint32(min(max(m.ExpiresAt-h.nowMilli(), 1), int64(ttl.Value)))
	}
	if fresh == sections.Header {
		return nil, m.Properties
	}
	h.outgoingHeader = fresh.Append(h.outgoingHeader[:0])
	return h.outgoingHeader, m.Properties[sections.HeaderEnd:]
}

// send writes as many frames as the window takes, and reports whether that was
// all. Unless lendable is nil, it is the engine's message that o.payload ends.
func (s *session) send(o *outgoing, lendable *engine.Message) bool {
	c := s.conn
	for s.window > 0 {
		t := wire.Transfer{Handle: o.link.handle, Settled: o.link.presettles}
		if !o.started {
			o.started = true
			id := s.track(o.unsettled)
			t.DeliveryID, t.MessageFormat = wire.Some(id), wire.Some[uint32](0)
			t.DeliveryTag = binary.BigEndian.AppendUint32(c.hub.tag[:0], id)
		}
		output, room := t.AppendPart(c.output(), s.channel, o.size(), c.frameSize)
		output, room = appendSome(output, &o.header, room)
		output, room = appendSome(output, &o.annotations, room)
		if room < netpoll.LendMin || lendable == nil || c.gate != nil {
			output, _ = appendSome(output, &o.payload, room)
			c.wrote(output)
		} else {
			c.wrote(output)
			loan := c.hub.loop.Lend(lendable)
			c.socket.Lend(loan.Payload[len(loan.Payload)-len(o.payload):][:room], loan)
			o.payload = o.payload[room:]
		}
		s.window--
		s.nextOutgoing++
		if !t.More {
			return true
		}
	}
	return false
}

// appendSome moves up to room bytes from part to dst, and returns the room left.
func appendSome(dst []byte, part *[]byte, room int) ([]byte, int) {
	n := min(len(*part), room)
	dst, *part = append(dst, (*part)[:n]...), (*part)[n:]
	return dst, room - n
}

// track gives a delivery its ID.
func (s *session) track(u unsettled) uint32 {
	state := ring.InFlight
	if u.link.presettles {
		state = ring.Done
	}
	position := s.unsettled.Push(u, state)
	s.nextDelivery = position + 1
	return uint32(position)
}

func (s *session) stall(o *outgoing) {
	buffer := bytebufferpool.Get()
	buffer.B = append(append(append(buffer.B, o.header...), o.annotations...), o.payload...)
	s.stalled = append(s.stalled, stalled{outgoing{unsettled: o.unsettled, started: o.started, payload: buffer.B}, buffer})
	o.link.stalled++
	s.conn.chargeStalled(buffer.Len())
}

func (c *conn) chargeStalled(size int) {
	c.stalledBytes += size
	c.hub.engine.ChargeState(size)
	c.updateRoom()
}

func (d *stalled) free() {
	d.link.session.conn.chargeStalled(-d.buffer.Len())
	bytebufferpool.Put(d.buffer)
}

func (s *session) sendStalled() {
	done := 0
	for ; done < len(s.stalled) && s.send(&s.stalled[done].outgoing, nil); done++ {
		d := &s.stalled[done]
		d.free()
		if d.link.presettles {
			d.settle(engine.Accepted)
		}
		if d.link.stalled--; d.link.owesFlow {
			d.link.sendFlow()
		}
	}
	s.stalled = slices.Delete(s.stalled, 0, done)
}

// dropStalled gives back what a link that is ending never sent in full.
func (s *session) dropStalled(l *consumer) {
	if l.stalled == 0 {
		return
	}
	l.stalled = 0
	s.stalled = slices.DeleteFunc(s.stalled, func(d stalled) bool {
		if d.link != l {
			return false
		}
		if d.started && !l.presettles {
			// Deliveries start one at a time, so it was the last.
			s.unsettled.Set(s.nextDelivery-1, ring.Done)
		}
		d.settle(engine.Released)
		d.free()
		return true
	})
	s.updateRoom()
}
