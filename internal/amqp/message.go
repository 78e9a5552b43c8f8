package amqp

import (
	"cmp"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
)

func (p *producer) decode(encoded []byte, sections *wire.Message, properties *wire.Properties) *wire.Error {
	if err := p.head.split(encoded, sections); err != nil {
		return err
	}
	if err := properties.Decode(sections.Properties); err != nil {
		return err
	}
	sections.Properties = nil // or Validate would decode them again
	return sections.Validate()
}

// message returns what was sent as the engine takes it, valid until the next call.
func (p *producer) message(encoded []byte, sections *wire.Message, properties *wire.Properties) (*engine.Message, *wire.Error) {
	c, h := p.session.conn, p.session.conn.hub
	if p.relays {
		if err := h.resolve(&p.destination, p.head.kind, properties.To); err != nil {
			return nil, err
		}
	}
	maxLife, err := c.reach(&p.destination, properties.To)
	if err != nil {
		return nil, err
	}
	m := &h.incoming
	*m = engine.Message{
		Format: engine.FormatAMQP, Topic: p.destination.topic,
		Properties: encoded[:sections.BareStart], Payload: encoded[sections.BareStart:],
	}
	if sections.ApplicationProperties != nil || properties.UserID != nil {
		if err := cmp.Or(c.checkUserID(properties.UserID, sections.ApplicationProperties), jms.ReadOptions(sections.ApplicationProperties, m)); err != nil {
			return nil, err
		}
	}
	if sections.HeaderEnd != sections.AnnotationsStart {
		// Delivery annotations are for one hop.
		h.incomingHead = append(h.incomingHead[:0], encoded[:sections.HeaderEnd]...)
		h.incomingHead = append(h.incomingHead, encoded[sections.AnnotationsStart:sections.BareStart]...)
		m.Properties = h.incomingHead
	}
	if sections.Header.Durable {
		m.QoS = 1
	}
	if m.ExpiresAt = max(properties.AbsoluteExpiryTime.Value, 0); m.ExpiresAt == 0 && sections.Header.TTLMillis.Value != 0 {
		m.ExpiresAt = h.nowMilli() + int64(sections.Header.TTLMillis.Value)
	}
	if at := p.head.deliveryTime; at != 0 && at > h.nowMilli() {
		m.NotBefore = at
	}
	stated := m.ExpiresAt
	if h.loop.Complete(m, c.rights.Sender(), maxLife); m.ExpiresAt != stated {
		h.stamper.Stamp(m, h.nowMilli())
	}
	return m, nil
}

// A lastHead is the header and annotations of a link's last message. If the
// next has the same, they need neither checking nor reading: bad ones end the link.
type lastHead struct {
	wire.Head
	kind         jms.Destination
	deliveryTime int64
}

func (h *lastHead) split(encoded []byte, sections *wire.Message) *wire.Error {
	if h.Starts(encoded) {
		return sections.SplitAfter(&h.Head, encoded)
	}
	if err := sections.Split(encoded); err != nil {
		return err
	}
	h.Remember(sections, encoded)
	h.kind = jms.Annotated(sections.Annotations, jms.DestinationAnnotation)
	at, ok := sections.Annotations.Get(jms.DeliveryTimeAnnotation), false
	if h.deliveryTime, ok = at.Int(); !ok {
		h.deliveryTime, _ = at.Timestamp()
	}
	return nil
}
