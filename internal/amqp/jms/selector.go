package jms

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/selector"
)

// priorityMax is the highest that JMS has.
const priorityMax = 9

var (
	persistent    = []byte("PERSISTENT")
	nonPersistent = []byte("NON_PERSISTENT")
)

// Selectors compiles selectors for one engine. They see an MQTT message as a
// JMS consumer would, without converting it.
type Selectors struct {
	scratch []fields // one for each loop
}

// NewSelectors returns the Selectors of an engine with that many loops.
func NewSelectors(loops int) *Selectors { return &Selectors{make([]fields, loops)} }

// Compile parses a selector. For blank text it returns nil and no error.
func (s *Selectors) Compile(text string) (engine.Selector, error) {
	compiled, err := selector.Compile(text)
	if compiled == nil {
		return nil, err
	}
	return &messageSelector{compiled, s.scratch}, nil
}

type messageSelector struct {
	*selector.Selector
	scratch []fields
}

// Selects implements engine.Selector.
func (s *messageSelector) Selects(loop int, m *engine.Message) bool {
	f := &s.scratch[loop]
	f.message, f.split, f.decoded = m, false, false
	selected := s.Matches(f)
	f.message = nil
	return selected
}

// fields reads one message for a selector, decoding only what is asked for.
type fields struct {
	message        *engine.Message
	split, decoded bool // bare and properties, for this message
	bare           wire.Message
	properties     wire.Properties

	// A selector may hold both IDs at once.
	messageID, correlationID []byte
	encodedID                []byte
	_                        [64]byte // keeps the loops off each other's cache lines
}

// Field implements selector.Fields.
func (f *fields) Field(name string) selector.Value {
	switch name {
	case "JMSDeliveryMode":
		if f.message.QoS > 0 {
			return selector.Text(persistent)
		}
		return selector.Text(nonPersistent)
	case "JMSPriority":
		return selector.Int(int64(min(f.header().Priority.Or(wire.DefaultPriority), priorityMax)))
	case "JMSXDeliveryCount":
		return selector.Int(int64(f.header().DeliveryCount) + 1)
	case "JMSTimestamp":
		return selector.Int(f.section().CreationTime.Or(0))
	case "JMSMessageID":
		if id := f.section().MessageID; !id.IsNull() {
			f.messageID = appendMessageID(f.messageID[:0], id)
			return selector.Text(f.messageID)
		}
	case "JMSCorrelationID":
		if id := f.section().CorrelationID; !id.IsNull() {
			f.correlationID = appendCorrelationID(f.correlationID[:0], id)
			return selector.Text(f.correlationID)
		}
	case typeName:
		return textOrNull(f.section().Subject)
	case groupIDName:
		return textOrNull(f.section().GroupID)
	case UserIDName:
		return textOrNull(f.section().UserID)
	case "JMSXGroupSeq":
		if sequence := f.section().GroupSequence; sequence.Set {
			return selector.Int(int64(int32(sequence.Value))) // as Java sees it
		}
	default:
		if f.message.Format == engine.FormatMQTT {
			return textOrNull(userProperty(f.message, name))
		}
		return valueOf(f.sections().ApplicationProperties.Get(name))
	}
	return selector.Value{}
}

func (f *fields) header() wire.Header {
	var annotated wire.Message
	if f.message.Format == engine.FormatMQTT || annotated.Split(f.message.Properties) != nil {
		return wire.Header{}
	}
	return annotated.Header
}

func (f *fields) sections() *wire.Message {
	if !f.split && f.bare.Split(f.message.Payload) != nil {
		f.bare = wire.Message{}
	}
	f.split = true
	return &f.bare
}

// section returns the properties section, or as much as an MQTT message has of one.
func (f *fields) section() *wire.Properties {
	p := &f.properties
	switch {
	case f.decoded:
	case f.message.Format == engine.FormatMQTT:
		*p = wire.Properties{Subject: userProperty(f.message, typeName), GroupID: userProperty(f.message, groupIDName)}
		var metadata packet.Metadata
		if metadata.Decode(f.message.Properties); metadata.CorrelationData != nil {
			f.encodedID = appendIDValue(f.encodedID[:0], metadata.CorrelationData)
			p.CorrelationID = f.encodedID
		}
	case p.Decode(f.sections().Properties) != nil:
		*p = wire.Properties{}
	}
	f.decoded = true
	return p
}

// userProperty returns an MQTT message's first of that name, or nil.
func userProperty(m *engine.Message, name string) []byte {
	for key, value := range packet.UserProperties(m.Properties) {
		if string(key) == name {
			return value
		}
	}
	return nil
}

func textOrNull(text []byte) selector.Value {
	if text == nil {
		return selector.Value{}
	}
	return selector.Text(text)
}

func valueOf(v wire.Value) selector.Value {
	if v.IsNull() {
		return selector.Value{}
	}
	if text, ok := v.Text(); ok {
		return selector.Text(text)
	}
	if n, ok := v.Int(); ok {
		return selector.Int(n)
	}
	if b, ok := v.Bool(); ok {
		return selector.Bool(b)
	}
	switch f, ok := v.Float(); {
	case !ok:
		return selector.Other()
	case v.Type() == wire.TypeFloat:
		return selector.Float32(float32(f))
	default:
		return selector.Float(f)
	}
}
