package jms

import (
	"bytes"
	"unicode/utf8"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// The content types of bodies that are neither text nor bytes.
var (
	jsonContentType = []byte("application/json")
	amqpContentType = []byte("application/x-amqp-body")
)

// An mqttConversion is the last AMQP message that was turned into MQTT. The
// zero value is that of an empty message.
type mqttConversion struct {
	annotated, bare []byte // copies of the source

	properties []byte
	// The payload is built, unless that is empty; then it is in the source.
	built              []byte
	bodyStart, bodyEnd int

	replyTo, correlation, text []byte // scratch
	wear                       wear
}

func (c *mqttConversion) holds(m *engine.Message) bool {
	return bytes.Equal(c.bare, m.Payload) && bytes.Equal(c.annotated, m.Properties)
}

func (c *mqttConversion) payload(m *engine.Message) []byte {
	if len(c.built) > 0 {
		return c.built
	}
	return m.Payload[c.bodyStart:c.bodyEnd]
}

func (c *mqttConversion) convert(m *engine.Message) {
	c.annotated, c.bare = append(c.annotated[:0], m.Properties...), append(c.bare[:0], m.Payload...)
	c.built, c.bodyStart, c.bodyEnd = c.built[:0], 0, 0

	var annotated, bare wire.Message
	var p wire.Properties
	if annotated.Split(m.Properties) != nil || bare.Split(m.Payload) != nil || p.Decode(bare.Properties) != nil {
		// It was valid when it came in. Even so, its bytes are better than nothing.
		c.bodyEnd = len(m.Payload)
		c.properties = (&packet.Metadata{ContentType: amqpContentType}).Append(c.properties[:0])
		return
	}
	metadata := packet.Metadata{ContentType: p.ContentType}
	c.convertBody(m, &bare, annotated.Annotations, &metadata)
	id := p.CorrelationID
	if len(p.ReplyTo) > 0 {
		c.replyTo = AppendTopic(c.replyTo[:0], Annotated(annotated.Annotations, replyToAnnotation), p.ReplyTo)
		metadata.ResponseTopic = c.replyTo
		if id.IsNull() { // by JMS custom, the reply then carries the request's own ID
			id = p.MessageID
		}
	}
	if data, ok := bytesOf(id); ok {
		metadata.CorrelationData = data
	} else if !id.IsNull() {
		c.correlation = appendCorrelationID(c.correlation[:0], id)
		metadata.CorrelationData = c.correlation
	}
	c.properties = c.appendUsers(metadata.Append(c.properties[:0]), &p, bare.ApplicationProperties)
}

func (c *mqttConversion) appendUsers(dst []byte, p *wire.Properties, application wire.Map) []byte {
	if p.Subject != nil {
		dst = packet.AppendUserProperty(dst, []byte(typeName), p.Subject)
	}
	if p.GroupID != nil {
		dst = packet.AppendUserProperty(dst, []byte(groupIDName), p.GroupID)
	}
	for key, value := range application.All() {
		name, _ := key.Text()
		text, ok := value.Text()
		if !ok {
			c.text, ok = appendText(c.text[:0], value)
			text = c.text
		}
		if ok {
			dst = packet.AppendUserProperty(dst, name, text)
		}
	}
	return dst
}

// convertBody settles the payload, and what metadata says of it.
func (c *mqttConversion) convertBody(m *engine.Message, bare *wire.Message, annotations wire.Map, metadata *packet.Metadata) {
	body := &bare.Body
	inPlace := func(tail []byte) { c.bodyStart, c.bodyEnd = bare.BareEnd-len(tail), bare.BareEnd }
	content, plain := bytesOf(body.First)
	switch {
	case body.Kind == wire.KindData && body.Count > 1:
		for section := range body.All() {
			data, _ := section.Binary()
			c.built = append(c.built, data...)
		}
	case body.Count <= 1 && (plain || body.First.IsNull()):
		inPlace(content)
	default:
		var ok bool
		if c.built, ok = appendJSONBody(c.built, body); ok {
			metadata.Text, metadata.ContentType = true, jsonContentType
		} else {
			c.built, metadata.ContentType = c.built[:0], amqpContentType
			inPlace(body.Raw)
		}
		return
	}
	if _, metadata.Text = body.First.Text(); metadata.Text {
		return
	}
	messageType, annotated := annotations.Get(typeAnnotation).Int()
	metadata.Text = (messageType == textMessage || !annotated && saysText(metadata.ContentType)) && utf8.Valid(c.payload(m))
}
