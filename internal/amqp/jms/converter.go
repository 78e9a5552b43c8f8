package jms

import (
	"bytes"

	"github.com/rotamq/rota/engine"
)

// The user properties that stand for a JMS header, in both directions.
const (
	typeName    = "JMSType"
	groupIDName = "JMSXGroupID"
)

// UserIDName is the JMS property that names the sender. MQTT cannot set it.
const UserIDName = "JMSXUserID"

// The values of typeAnnotation.
const (
	bytesMessage = 3
	textMessage  = 5
)

// A Converter turns messages of either format into the other. It remembers its
// last conversion each way, so that further recipients cost only a comparison.
// It belongs to one loop, and its zero value is ready.
type Converter struct {
	toAMQP amqpConversion
	toMQTT mqttConversion
	view   engine.Message
}

// ToAMQP returns m in FormatAMQP. The result lasts until the next call, and no
// longer than m.
func (c *Converter) ToAMQP(m *engine.Message) *engine.Message {
	if m.Format == engine.FormatAMQP {
		return m
	}
	last := &c.toAMQP
	if !last.holds(m) {
		if last.wear.spent(m) {
			*last = amqpConversion{}
		}
		last.convert(m)
	}
	return c.show(m, engine.FormatAMQP, last.annotated, last.bare)
}

// ToMQTT returns m in FormatMQTT. The result lasts until the next call, and no
// longer than m. A text or bytes body stays where it is, in m.Payload.
func (c *Converter) ToMQTT(m *engine.Message) *engine.Message {
	if m.Format == engine.FormatMQTT {
		return m
	}
	last := &c.toMQTT
	if !last.holds(m) {
		if last.wear.spent(m) {
			*last = mqttConversion{}
		}
		last.convert(m)
	}
	return c.show(m, engine.FormatMQTT, last.properties, last.payload(m))
}

func (c *Converter) show(m *engine.Message, format engine.Format, properties, payload []byte) *engine.Message {
	c.view = engine.Message{
		Topic: m.Topic, Properties: properties, Payload: payload,
		ExpiresAt: m.ExpiresAt, NotBefore: m.NotBefore,
		QoS: m.QoS, Retain: m.Retain, Format: format,
	}
	return &c.view
}

// Buffers that grew for a message of largeMessage bytes are let go once
// smallRunMax smaller ones have followed it.
const (
	largeMessage = 1 << 20
	smallRunMax  = 4096
)

// wear counts down the small messages since the last large one.
type wear int

func (w *wear) spent(m *engine.Message) bool {
	switch {
	case len(m.Properties)+len(m.Payload) >= largeMessage:
		*w = smallRunMax
	case *w > 0:
		*w--
		return *w == 0
	}
	return false
}

// saysText reports whether a content type names text that UTF-8 can decode.
func saysText(contentType []byte) bool {
	media, parameters, _ := bytes.Cut(contentType, []byte(";"))
	for len(parameters) > 0 {
		var parameter []byte
		parameter, parameters, _ = bytes.Cut(parameters, []byte(";"))
		name, value, _ := bytes.Cut(parameter, []byte("="))
		value = bytes.Trim(value, "\" \t")
		if is(bytes.TrimSpace(name), "charset") && !is(value, "utf-8") && !is(value, "us-ascii") {
			return false
		}
	}
	kind, subtype, _ := bytes.Cut(bytes.TrimSpace(media), []byte("/"))
	syntax := subtype[bytes.LastIndexByte(subtype, '+')+1:]
	return is(kind, "text") || is(kind, "application") && (is(syntax, "json") || is(syntax, "xml"))
}

func is(b []byte, word string) bool { return bytes.EqualFold(b, []byte(word)) }
