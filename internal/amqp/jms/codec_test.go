package jms

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
)

var expired = engine.Notice{Reason: "expired", Subscription: engine.Key{Owner: "billing", Name: "audit"}}

func noticeOf(c *Codec, m *engine.Message) *engine.Message {
	notice := &engine.Message{Topic: []byte(engine.NoticePrefix + string(m.Topic)), Format: m.Format, QoS: m.QoS}
	notice.Properties, notice.Payload = c.Annotate(0, m, expired)
	return notice
}

func TestKey(t *testing.T) {
	group := &amqp.MessageProperties{GroupID: new("g")}
	for name, test := range map[string]struct {
		m    *engine.Message
		want string
	}{
		"MQTT without": {fromMQTT(packets.Properties{User: users("a", "b")}, "x"), ""},
		"MQTT group":   {richMQTT("x"), "g"},
		"MQTT both":    {fromMQTT(packets.Properties{User: users("JMSXGroupID", "g", "rota_key", "k")}, "x"), "k"},
		"AMQP without": {fromAMQP(t, &amqp.Message{Value: "x"}), ""},
		"AMQP group":   {richAMQP(t, "x"), "g"},
		"AMQP both":    {fromAMQP(t, &amqp.Message{Properties: group, ApplicationProperties: map[string]any{"rota_key": "k"}}), "k"},
	} {
		if got := NewCodec(1).Key(0, test.m); string(got) != test.want {
			t.Errorf("%s: the key is %q, want %q", name, got, test.want)
		}
	}
}

func TestNoticeOfMQTT(t *testing.T) {
	m := fromMQTT(packets.Properties{ContentType: "text/plain", User: users("b", "1", "rota_reason", "old", "b", "2")}, "x")
	notice := noticeOf(NewCodec(1), m)
	got := readMQTT(t, notice)
	want := users("rota_reason", "expired", "rota_subscription", "audit", "rota_owner", "billing", "b", "1", "b", "2")
	if !reflect.DeepEqual(got.User, want) || got.ContentType != "text/plain" || string(notice.Payload) != "x" {
		t.Errorf("the notice has %+v and payload %q", got, notice.Payload)
	}
}

func TestNoticeOfAMQP(t *testing.T) {
	for name, original := range map[string]amqp.Message{
		"no body":       {},
		"value":         {Value: "x", Footer: amqp.Annotations{"sum": int64(1)}},
		"two data":      {Data: [][]byte{[]byte("a"), make([]byte, 300)}},
		"only a footer": {Footer: amqp.Annotations{"sum": int64(1)}},
	} {
		original.Header = &amqp.MessageHeader{Durable: true, Priority: 7, TTL: time.Second}
		original.Annotations = amqp.Annotations{DestinationAnnotation: int8(0), DeliveryTimeAnnotation: int64(5), typeAnnotation: int8(5)}
		original.Properties = &amqp.MessageProperties{MessageID: "id", To: new("jobs"), AbsoluteExpiryTime: new(time.UnixMilli(9))}
		original.ApplicationProperties = map[string]any{"n": int32(1), "rota_owner": int32(2)}
		want := original
		want.Header = &amqp.MessageHeader{Durable: true, Priority: 7}
		want.Annotations = amqp.Annotations{DestinationAnnotation: int8(1), typeAnnotation: int8(5)}
		want.Properties = &amqp.MessageProperties{MessageID: "id", To: new("$SYS/failed/a/b")}
		want.ApplicationProperties = map[string]any{"n": int32(1), "rota_reason": "expired", "rota_subscription": "audit", "rota_owner": "billing"}
		if got := readAMQP(t, noticeOf(NewCodec(1), fromAMQP(t, &original))); !reflect.DeepEqual(*got, want) {
			t.Errorf("%s: the notice is %+v, want %+v", name, *got, want)
		}
	}
}

func TestConverterTellsNoticeFromOriginal(t *testing.T) {
	var c Converter
	codec := NewCodec(1)
	for _, m := range []*engine.Message{richMQTT("x"), richAMQP(t, "x")} {
		for i, each := range []*engine.Message{m, noticeOf(codec, m), m} {
			for _, convert := range []func(*engine.Message) *engine.Message{c.ToAMQP, c.ToMQTT} {
				if says := strings.Contains(string(encodedAMQP(convert(each))), "rota_reason"); says != (i == 1) {
					t.Errorf("format %d, message %d: has rota_reason is %v", m.Format, i, says)
				}
			}
		}
	}
}

func TestCodecAllocatesNothing(t *testing.T) {
	codec := NewCodec(1)
	for _, m := range []*engine.Message{richMQTT("x"), richAMQP(t, "x")} {
		if n := testing.AllocsPerRun(10, func() {
			codec.Key(0, m)
			codec.Annotate(0, m, expired)
		}); n != 0 {
			t.Errorf("format %d: %v allocations", m.Format, n)
		}
	}
}

func TestReadOptions(t *testing.T) {
	for _, test := range []struct {
		name    string
		value   any
		want    engine.Message
		refusal string
	}{
		{"rota_delivery", "any", engine.Message{Delivery: engine.Any}, ""},
		{"rota_delivery", "all", engine.Message{Delivery: engine.All}, ""},
		{"rota_notify", "true", engine.Message{Notify: engine.Yes}, ""},
		{"rota_notify", true, engine.Message{Notify: engine.Yes}, ""},
		{"rota_notify", "false", engine.Message{Notify: engine.No}, ""},
		{"rota_notify", false, engine.Message{Notify: engine.No}, ""},
		{"rota_key", "k", engine.Message{}, ""},
		{"rota_reason", "expired", engine.Message{}, ""},
		{"rotation", int32(90), engine.Message{}, ""},
		{"rota_delivery", "some", engine.Message{}, `rota_delivery is "some": want "any" or "all"`},
		{"rota_notify", int32(1), engine.Message{}, `rota_notify has type int: want "true" or "false"`},
		{"rota_key", int64(1), engine.Message{}, "rota_key has type long: want a string"},
		{"rota_dispatch", "by-key", engine.Message{}, `"rota_dispatch" is not known`},
	} {
		var bare wire.Message
		if err := bare.Split(fromAMQP(t, &amqp.Message{ApplicationProperties: map[string]any{test.name: test.value}}).Payload); err != nil {
			t.Fatal(err)
		}
		var got engine.Message
		err := ReadOptions(bare.ApplicationProperties, &got)
		if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Description, test.refusal) || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s=%v gives %+v and %v", test.name, test.value, got, err)
		}
	}
}

func TestStamp(t *testing.T) {
	var s Stamper
	const now = 1_000_000
	original := fromAMQP(t, &amqp.Message{
		Header: &amqp.MessageHeader{Durable: true, Priority: 7, TTL: time.Hour}, Annotations: amqp.Annotations{typeAnnotation: int8(5)},
		Properties:            &amqp.MessageProperties{MessageID: "id", AbsoluteExpiryTime: new(time.UnixMilli(now).Add(time.Hour))},
		ApplicationProperties: map[string]any{"rota_notify": "true"}, Value: "x",
	})
	for life, inHeader := range map[time.Duration]time.Duration{time.Second: time.Second, 60 * 24 * time.Hour: 0} {
		var m engine.Message
		stamp := func() {
			m, m.ExpiresAt = *original, now+life.Milliseconds()
			s.Stamp(&m, now)
		}
		if n := testing.AllocsPerRun(10, stamp); n != 0 {
			t.Errorf("%v allocations", n)
		}
		got, want := readAMQP(t, &m), readAMQP(t, original)
		want.Header.TTL, want.Properties.AbsoluteExpiryTime = inHeader, new(time.UnixMilli(m.ExpiresAt).UTC())
		if *got.Properties.AbsoluteExpiryTime = got.Properties.AbsoluteExpiryTime.UTC(); !reflect.DeepEqual(got, want) {
			t.Errorf("for %v: got %+v and %+v", life, got.Header, got.Properties)
		}
	}
}
