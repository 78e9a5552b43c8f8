package jms

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// propertiesMax is how many application properties one AMQP map may hold.
const propertiesMax = wire.MaxElements / 2

// An amqpConversion is the last MQTT message that was turned into AMQP.
type amqpConversion struct {
	// Copies of the source. Its payload is bare[bodyStart:].
	topic, properties []byte
	expiresAt         int64
	durable           bool

	annotated []byte // header and annotations
	bare      []byte
	bodyStart int

	to, replyTo, correlationID []byte // scratch
	users                      []namedValue
	wear                       wear
}

type namedValue struct{ name, value []byte }

func (c *amqpConversion) holds(m *engine.Message) bool {
	return c.bare != nil && c.expiresAt == m.ExpiresAt && c.durable == (m.QoS > 0) &&
		bytes.Equal(c.bare[c.bodyStart:], m.Payload) && bytes.Equal(c.topic, m.Topic) && bytes.Equal(c.properties, m.Properties)
}

func (c *amqpConversion) convert(m *engine.Message) {
	c.topic, c.properties = append(c.topic[:0], m.Topic...), append(c.properties[:0], m.Properties...)
	c.expiresAt, c.durable = m.ExpiresAt, m.QoS > 0

	var metadata packet.Metadata
	metadata.Decode(c.properties)
	text := (metadata.Text || metadata.ContentType != nil && saysText(metadata.ContentType)) && utf8.Valid(m.Payload)

	p := wire.Properties{AbsoluteExpiryTime: wire.Optional[int64]{Value: m.ExpiresAt, Set: m.ExpiresAt != 0}}
	var toKind, replyKind Destination
	c.to, toKind = AppendAddress(c.to[:0], m.Topic)
	p.To = c.to
	if metadata.ResponseTopic != nil {
		c.replyTo, replyKind = AppendAddress(c.replyTo[:0], metadata.ResponseTopic)
		p.ReplyTo = c.replyTo
	}
	if metadata.CorrelationData != nil {
		c.correlationID = appendIDValue(c.correlationID[:0], metadata.CorrelationData)
		p.CorrelationID = c.correlationID
	}
	if isASCII(metadata.ContentType) { // as a symbol must be
		p.ContentType = metadata.ContentType
	}
	c.gatherUsers(&p)

	c.annotate(text, toKind, wire.Optional[Destination]{Value: replyKind, Set: p.ReplyTo != nil})
	bare := c.appendUsers(p.Append(c.bare[:0]))
	if text {
		bare = wire.AppendTextHead(bare, len(m.Payload))
	} else {
		bare = wire.AppendDataHead(bare, len(m.Payload))
	}
	c.bodyStart, c.bare = len(bare), append(bare, m.Payload...)
}

func (c *amqpConversion) annotate(text bool, to Destination, replyTo wire.Optional[Destination]) {
	dst := c.annotated[:0]
	if c.durable {
		dst = (&wire.Header{Durable: true}).Append(dst)
	}
	messageType := int8(bytesMessage)
	if text {
		messageType = textMessage
	}
	dst, mark := wire.BeginAnnotations(dst)
	dst = wire.AppendByte(wire.AppendSymbol(dst, typeAnnotation), messageType)
	dst = wire.AppendByte(wire.AppendSymbol(dst, DestinationAnnotation), destinationCodes[to])
	if replyTo.Set {
		dst = wire.AppendByte(wire.AppendSymbol(dst, replyToAnnotation), destinationCodes[replyTo.Value])
	}
	c.annotated = mark.End(dst)
}

// gatherUsers keeps the first user property of each name: in p if it stands
// for a header, and otherwise in c.users.
func (c *amqpConversion) gatherUsers(p *wire.Properties) {
	c.users = c.users[:0]
	for name, value := range packet.UserProperties(c.properties) {
		switch {
		case string(name) == typeName:
			if p.Subject == nil {
				p.Subject = value
			}
		case string(name) == groupIDName:
			if p.GroupID == nil {
				p.GroupID = value
			}
		case string(name) != UserIDName && len(c.users) < propertiesMax:
			c.users = append(c.users, namedValue{name, value})
		}
	}
	if len(c.users) > 1 {
		slices.SortStableFunc(c.users, func(a, b namedValue) int { return bytes.Compare(a.name, b.name) })
		c.users = slices.CompactFunc(c.users, func(a, b namedValue) bool { return bytes.Equal(a.name, b.name) })
	}
}

func (c *amqpConversion) appendUsers(dst []byte) []byte {
	if len(c.users) == 0 {
		return dst
	}
	dst, mark := wire.BeginApplicationProperties(dst)
	for _, user := range c.users {
		dst = wire.AppendString(wire.AppendString(dst, user.name), user.value)
	}
	return mark.End(dst)
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}
