package packet

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
	"pgregory.net/rapid"
)

// TestMain fixes the seed; -rapid.seed=0 picks one at random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func same[T any](t failer, got, want T) {
	t.Helper()
	if g, w := describe(reflect.ValueOf(got)), describe(reflect.ValueOf(want)); g != w {
		t.Fatalf("\n got %.2000s\nwant %.2000s", g, w)
	}
}

// describe shows exported fields, follows pointers, and takes nil for empty.
func describe(v reflect.Value) string {
	var parts []string
	switch kind := v.Kind(); {
	case (kind == reflect.Pointer || kind == reflect.Interface) && !v.IsNil():
		return describe(v.Elem())
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				parts = append(parts, field.Name+":"+describe(value))
			}
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return fmt.Sprintf("%q", v.Bytes())
	case kind == reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, describe(v.Index(i)))
		}
	default:
		return fmt.Sprintf("%#v", v)
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func accepted(t failer, err *Error) {
	t.Helper()
	if err != nil {
		t.Fatalf("refused with %v: %v", err.Reason, err)
	}
}

// split takes exactly one packet.
func split(t failer, wire []byte) Frame {
	t.Helper()
	frame, err := Split(wire, MaxSize)
	if err != nil || len(frame.Bytes) != len(wire) {
		t.Fatalf("%d bytes split into a frame of %d: %v", len(wire), len(frame.Bytes), err)
	}
	return frame
}

func frameOf(header byte, body string) Frame {
	head := appendVarint([]byte{header}, len(body))
	return Frame{append(head, body...), len(head)}
}

func encodePublish(t failer, p *Publish, version Version) []byte {
	t.Helper()
	wire := append(p.AppendHead(nil, version), p.Payload...)
	if size := p.Size(version); size != len(wire) {
		t.Fatalf("Size is %d for a packet of %d bytes", size, len(wire))
	}
	return wire
}

func encode5(t failer, p io.WriterTo) []byte {
	t.Helper()
	var wire bytes.Buffer
	if _, err := p.WriteTo(&wire); err != nil {
		t.Fatalf("Paho cannot encode %v: %v", p, err)
	}
	return wire.Bytes()
}

func encode3(t failer, p v3.ControlPacket) []byte {
	t.Helper()
	var wire bytes.Buffer
	if err := p.Write(&wire); err != nil {
		t.Fatalf("Paho cannot encode %v: %v", p, err)
	}
	return wire.Bytes()
}

func decode5(t failer, wire []byte) v5.Packet {
	t.Helper()
	r := bytes.NewReader(wire)
	p, err := v5.ReadPacket(r)
	if err != nil || r.Len() > 0 {
		t.Fatalf("Paho cannot decode %.200x, with %d bytes left: %v", wire, r.Len(), err)
	}
	return p.Content
}

func decode3(t failer, wire []byte) v3.ControlPacket {
	t.Helper()
	r := bytes.NewReader(wire)
	p, err := v3.ReadPacket(r)
	if err != nil || r.Len() > 0 {
		t.Fatalf("Paho cannot decode %.200x, with %d bytes left: %v", wire, r.Len(), err)
	}
	return p
}

var (
	texts     = rapid.StringMatching(`[^\x00]{0,12}`)
	topics    = rapid.StringMatching(`[^\x00+#]{1,12}(/[a-z]{0,4}){0,3}`)
	blobs     = rapid.SliceOfN(rapid.Byte(), 0, 20)
	packetIDs = rapid.Uint16Min(1)
	qosLevels = rapid.Uint8Max(2)
	bools     = rapid.Bool()
	users     = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) v5.User {
		return v5.User{Key: texts.Draw(t, "name"), Value: texts.Draw(t, "value")}
	}), 0, 4)
	// Sizes that put a packet near a change in the width of its length.
	payloads = rapid.Map(rapid.OneOf(rapid.IntRange(0, 130), rapid.IntRange(16200, 16390)), func(size int) []byte {
		return bytes.Repeat([]byte{0, 0xff, 'p'}, size)[:size]
	})
)

func maybe[T any](t *rapid.T, values *rapid.Generator[T], label string) *T {
	return rapid.Ptr(values, true).Draw(t, label)
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// messageProperties are those that pass to a subscriber, and the expiry.
func messageProperties(t *rapid.T) *v5.Properties {
	if bools.Draw(t, "bare") {
		return &v5.Properties{}
	}
	return &v5.Properties{
		PayloadFormat:   maybe(t, rapid.ByteMax(1), "format"),
		MessageExpiry:   maybe(t, rapid.Uint32(), "expiry"),
		ContentType:     texts.Draw(t, "content type"),
		ResponseTopic:   orZero(maybe(t, topics, "response topic")),
		CorrelationData: blobs.Draw(t, "correlation"),
		User:            users.Draw(t, "users"),
	}
}

var publishes5 = rapid.Custom(func(t *rapid.T) *v5.Publish {
	p := &v5.Publish{
		Topic: topics.Draw(t, "topic"), Payload: payloads.Draw(t, "payload"), QoS: qosLevels.Draw(t, "QoS"),
		Retain: bools.Draw(t, "retain"), Properties: messageProperties(t),
	}
	p.Properties.TopicAlias = maybe(t, packetIDs, "alias")
	if p.QoS > 0 {
		p.PacketID, p.Duplicate = packetIDs.Draw(t, "ID"), bools.Draw(t, "dup")
	}
	return p
})

var connects5 = rapid.Custom(func(t *rapid.T) *v5.Connect {
	c := &v5.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: texts.Draw(t, "client"),
		CleanStart: bools.Draw(t, "clean"), KeepAlive: rapid.Uint16().Draw(t, "keep-alive"),
		Properties: &v5.Properties{
			SessionExpiryInterval: maybe(t, rapid.Uint32(), "session expiry"),
			ReceiveMaximum:        maybe(t, packetIDs, "receive maximum"),
			MaximumPacketSize:     maybe(t, rapid.Uint32Min(1), "packet size"),
			TopicAliasMaximum:     maybe(t, rapid.Uint16(), "aliases"),
			RequestProblemInfo:    maybe(t, rapid.ByteMax(1), "problems"),
			RequestResponseInfo:   maybe(t, rapid.ByteMax(1), "response"),
			AuthMethod:            texts.Draw(t, "method"),
			User:                  users.Draw(t, "users"),
		},
	}
	if c.UsernameFlag = bools.Draw(t, "has user"); c.UsernameFlag {
		c.Username = texts.Draw(t, "user")
	}
	if c.PasswordFlag = bools.Draw(t, "has password"); c.PasswordFlag {
		c.Password = blobs.Draw(t, "password")
	}
	if c.WillFlag = bools.Draw(t, "has will"); c.WillFlag {
		c.WillTopic, c.WillMessage = topics.Draw(t, "will topic"), blobs.Draw(t, "will")
		c.WillQOS, c.WillRetain = qosLevels.Draw(t, "will QoS"), bools.Draw(t, "will retain")
		c.WillProperties = &v5.Properties{
			WillDelayInterval: maybe(t, rapid.Uint32(), "will delay"), User: users.Draw(t, "will users"),
		}
	}
	return c
})

var subscribes5 = rapid.Custom(func(t *rapid.T) *v5.Subscribe {
	items := rapid.Custom(func(t *rapid.T) v5.SubOptions {
		return v5.SubOptions{
			Topic: topics.Draw(t, "filter"), QoS: qosLevels.Draw(t, "QoS"), RetainHandling: rapid.ByteMax(2).Draw(t, "handling"),
			NoLocal: bools.Draw(t, "no local"), RetainAsPublished: bools.Draw(t, "as published"),
		}
	})
	return &v5.Subscribe{
		PacketID: packetIDs.Draw(t, "ID"), Subscriptions: rapid.SliceOfN(items, 1, 5).Draw(t, "items"),
		Properties: &v5.Properties{
			SubscriptionIdentifier: maybe(t, rapid.IntRange(1, varintMax), "identifier"), User: users.Draw(t, "users"),
		},
	}
})
