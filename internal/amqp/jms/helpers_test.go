package jms

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// Other projects' codecs make and read the messages of these tests.

func fromMQTT(properties packets.Properties, payload string) *engine.Message {
	encoded, err := properties.Pack(packets.PUBLISH)
	if err != nil {
		panic(err)
	}
	return &engine.Message{Topic: []byte("a/b"), Properties: encoded, Payload: []byte(payload)}
}

func fromAMQP(t testing.TB, message *amqp.Message) *engine.Message {
	t.Helper()
	encoded, err := message.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	m, ok := admitAMQP(encoded)
	if !ok {
		t.Fatalf("%x is not valid", encoded)
	}
	return m
}

// admitAMQP and admitMQTT check and split a message as the listeners do.
func admitAMQP(encoded []byte) (*engine.Message, bool) {
	var split wire.Message
	if split.Decode(encoded) != nil {
		return nil, false
	}
	m := &engine.Message{
		Topic: []byte("a/b"), Properties: encoded[:split.BareStart], Payload: encoded[split.BareStart:], Format: engine.FormatAMQP,
	}
	if split.Header.Durable {
		m.QoS = 1
	}
	return m, true
}

func admitMQTT(m *engine.Message) (*engine.Message, bool) {
	sent := packet.Publish{Topic: m.Topic, Properties: m.Properties, Payload: m.Payload}
	frame, err := packet.Split(append(sent.AppendHead(nil, packet.V5), m.Payload...), packet.MaxSize)
	var got packet.Publish
	if err != nil || got.Decode(frame, packet.V5) != nil {
		return nil, false
	}
	return &engine.Message{Topic: got.Topic, Properties: got.Properties, Payload: got.Payload, QoS: m.QoS}, true
}

func encodedAMQP(m *engine.Message) []byte { return append(bytes.Clone(m.Properties), m.Payload...) }

func readAMQP(t *testing.T, m *engine.Message) *amqp.Message {
	t.Helper()
	if _, ok := admitAMQP(encodedAMQP(m)); !ok || m.Format != engine.FormatAMQP {
		t.Fatalf("%+v is not valid AMQP", m)
	}
	var message amqp.Message
	if err := message.UnmarshalBinary(encodedAMQP(m)); err != nil {
		t.Fatal(err)
	}
	return &message
}

func readMQTT(t *testing.T, m *engine.Message) (properties packets.Properties) {
	t.Helper()
	if _, ok := admitMQTT(m); !ok || m.Format != engine.FormatMQTT {
		t.Fatalf("properties %q are not valid MQTT", m.Properties)
	}
	block := append(binary.AppendUvarint(nil, uint64(len(m.Properties))), m.Properties...)
	if err := properties.Unpack(bytes.NewBuffer(block), packets.PUBLISH); err != nil {
		t.Fatal(err)
	}
	return properties
}

func users(pairs ...string) (list []packets.User) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, packets.User{Key: pairs[i], Value: pairs[i+1]})
	}
	return list
}

func richMQTT(payload string) *engine.Message {
	return fromMQTT(packets.Properties{
		ContentType: "application/json; charset=utf-8", ResponseTopic: "$queue/a%2Bb", CorrelationData: []byte("ID:AMQP_UUID:01020000-0000-0000-0000-000000000000"),
		User: users("unit", "K", "JMSType", "reading", "unit", "C", "area", "north", "JMSXGroupID", "g"),
	}, payload)
}

func richAMQP(t testing.TB, body any) *engine.Message {
	return fromAMQP(t, &amqp.Message{
		Header:      &amqp.MessageHeader{Durable: true, Priority: 200, DeliveryCount: 2},
		Annotations: amqp.Annotations{replyToAnnotation: int8(0)},
		Properties: &amqp.MessageProperties{
			MessageID: []byte{0xab}, CorrelationID: amqp.UUID{1, 2}, ReplyTo: new("a+b"), Subject: new("invoice"),
			UserID: []byte("ann"), GroupID: new("g"), GroupSequence: new(uint32(1<<32 - 1)),
		},
		ApplicationProperties: map[string]any{
			"text": "x", "count": int32(-3), "share": float32(0.1), "exact": 0.1, "paid": true, "raw": []byte{1}, "none": nil,
		},
		Value: body,
	})
}
