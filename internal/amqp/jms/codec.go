package jms

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// The properties that a failure notice adds to its message.
const (
	reasonName       = "rota_reason"
	subscriptionName = "rota_subscription"
	ownerName        = "rota_owner"
)

func isNoticeProperty(name []byte) bool {
	return string(name) == reasonName || string(name) == subscriptionName || string(name) == ownerName
}

// A Codec is the engine.Codec of both formats.
type Codec struct {
	scratch []noticeScratch // one for each loop
}

type noticeScratch struct {
	properties, payload, text []byte
	wear                      wear
	_                         [64]byte // keeps the loops off each other's cache lines
}

// NewCodec returns the Codec of an engine with that many loops.
func NewCodec(loops int) *Codec { return &Codec{make([]noticeScratch, loops)} }

// Key implements engine.Codec. The result is a part of m.
func (*Codec) Key(_ int, m *engine.Message) []byte {
	if m.Format == engine.FormatMQTT {
		if key := userProperty(m, keyName); len(key) > 0 {
			return key
		}
		return userProperty(m, groupIDName)
	}
	var bare wire.Message
	var p wire.Properties
	if bare.Split(m.Payload) != nil {
		return nil
	}
	if key, _ := bare.ApplicationProperties.Get(keyName).Text(); len(key) > 0 {
		return key
	}
	if p.Decode(bare.Properties) != nil {
		return nil
	}
	return p.GroupID
}

// Annotate implements engine.Codec.
func (c *Codec) Annotate(loop int, m *engine.Message, n engine.Notice) (properties, payload []byte) {
	s := &c.scratch[loop]
	if s.wear.spent(m) {
		*s = noticeScratch{}
	}
	// They come first, so that no limit on the number of properties cuts them off.
	added := [...][2]string{{reasonName, n.Reason}, {subscriptionName, n.Subscription.Name}, {ownerName, n.Subscription.Owner}}
	if m.Format == engine.FormatMQTT {
		s.annotateMQTT(m, added[:])
		return s.properties, m.Payload
	}
	s.annotateHead(m)
	s.annotateBare(m, added[:])
	return s.properties, s.payload
}

func (s *noticeScratch) annotateMQTT(m *engine.Message, added [][2]string) {
	var metadata packet.Metadata
	metadata.Decode(m.Properties)
	s.properties = metadata.Append(s.properties[:0])
	for _, pair := range added {
		s.text = append(append(s.text[:0], pair[0]...), pair[1]...)
		s.properties = packet.AppendUserProperty(s.properties, s.text[:len(pair[0])], s.text[len(pair[0]):])
	}
	for name, value := range packet.UserProperties(m.Properties) {
		if !isNoticeProperty(name) {
			s.properties = packet.AppendUserProperty(s.properties, name, value)
		}
	}
}

// annotateHead leaves out the times, for which a client would hold the notice
// back or discard it, and says that it was sent to a topic.
func (s *noticeScratch) annotateHead(m *engine.Message) {
	var head wire.Message
	_ = head.Split(m.Properties) // it was checked when it came
	head.Header.TTLMillis = wire.Optional[uint32]{}
	dst, mark := wire.BeginAnnotations(head.Header.Append(s.properties[:0]))
	dst = wire.AppendByte(wire.AppendSymbol(dst, DestinationAnnotation), destinationCodes[Topic])
	for key, value := range head.Annotations.All() {
		switch name, _ := key.Text(); string(name) {
		case DestinationAnnotation, DeliveryTimeAnnotation, deliveryDelayAnnotation:
		default:
			dst = append(append(dst, key...), value...)
		}
	}
	s.properties = mark.End(dst)
}

func (s *noticeScratch) annotateBare(m *engine.Message, added [][2]string) {
	var bare wire.Message
	var p wire.Properties
	_ = bare.Split(m.Payload) // likewise
	_ = p.Decode(bare.Properties)
	s.text = append(append(s.text[:0], engine.NoticePrefix...), m.Topic...)
	p.To, p.AbsoluteExpiryTime = s.text, wire.Optional[int64]{}
	dst, mark := wire.BeginApplicationProperties(p.Append(s.payload[:0]))
	for _, pair := range added {
		dst = wire.AppendString(wire.AppendString(dst, pair[0]), pair[1])
	}
	for key, value := range bare.ApplicationProperties.All() {
		if name, _ := key.Text(); !isNoticeProperty(name) {
			dst = append(append(dst, key...), value...)
		}
	}
	s.payload = append(mark.End(dst), m.Payload[bare.BareEnd-len(bare.Body.Raw):]...)
}
