package jms

import (
	"bytes"
	"cmp"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/alloctest"
	"github.com/rotamq/rota/internal/amqp/wire"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%.200s: got %.200v, want %.200v", what, got, want)
	}
}

func TestToAMQPCarriesEveryField(t *testing.T) {
	m := richMQTT("{}")
	m.QoS, m.ExpiresAt, m.NotBefore, m.Retain = 2, 1234, 12, true
	view := new(Converter).ToAMQP(m)
	got := readAMQP(t, view)
	equal(t, "envelope", []any{string(view.Topic), view.QoS, view.ExpiresAt, view.NotBefore, view.Retain}, []any{"a/b", m.QoS, m.ExpiresAt, m.NotBefore, true})
	equal(t, "header", got.Header, &amqp.MessageHeader{Durable: true, Priority: 4})
	equal(t, "annotations", got.Annotations, amqp.Annotations{
		"x-opt-jms-msg-type": int8(5), "x-opt-jms-dest": int8(1), "x-opt-jms-reply-to": int8(0),
	})
	equal(t, "expiry", got.Properties.AbsoluteExpiryTime.UnixMilli(), 1234)
	got.Properties.AbsoluteExpiryTime = nil
	equal(t, "properties", got.Properties, &amqp.MessageProperties{
		To: new("a/b"), ReplyTo: new("a+b"), Subject: new("reading"), GroupID: new("g"),
		CorrelationID: amqp.UUID{1, 2}, ContentType: new("application/json; charset=utf-8"),
	})
	equal(t, "application properties", got.ApplicationProperties, map[string]any{"unit": "K", "area": "north"})
	equal[any](t, "body", got.Value, "{}")
}

func TestToAMQPChoosesTextOrBytes(t *testing.T) {
	for _, test := range []struct {
		indicator            byte
		contentType, payload string
		text                 bool
	}{
		{0, "", "plain", false},
		{1, "", "é\x00", true},
		{1, "", "", true},
		{1, "", "\xff", false},
		{0, "TEXT/plain", "x", true},
		{0, `text/csv; header=present; Charset="UTF-8"`, "x", true},
		{0, "text/plain;charset=utf-16", "x\x00", false},
		{0, "text/plain", "\xff", false},
		{0, "application/ld+json", "x", true},
		{0, "application/xml ", "x", true},
		{0, "application/x-java-serialized-object", "x", false},
		{0, "é/x", "x", false},
	} {
		m := fromMQTT(packets.Properties{PayloadFormat: &test.indicator, ContentType: test.contentType}, test.payload)
		got := readAMQP(t, new(Converter).ToAMQP(m))
		kind := got.Annotations["x-opt-jms-msg-type"]
		if test.text && (kind != int8(5) || got.Value != test.payload) || !test.text && (kind != int8(3) || string(got.GetData()) != test.payload) {
			t.Errorf("%+v became %+v", test, got)
		}
		if got.Header != nil || (got.Properties.ContentType == nil) != (test.contentType == "" || test.contentType == "é/x") {
			t.Errorf("%+v has header %v and properties %+v", test, got.Header, got.Properties)
		}
	}
}

func TestToMQTTCarriesEveryField(t *testing.T) {
	view := new(Converter).ToMQTT(richAMQP(t, "é"))
	got := readMQTT(t, view)
	equal(t, "message", []any{string(view.Payload), view.QoS, *got.PayloadFormat}, []any{"é", uint8(1), byte(1)})
	equal(t, "response topic", got.ResponseTopic, "$queue/a%2Bb")
	equal(t, "correlation", string(got.CorrelationData), "ID:AMQP_UUID:01020000-0000-0000-0000-000000000000")
	properties := map[string]string{}
	for _, user := range got.User {
		properties[user.Key] = user.Value
	}
	equal(t, "user properties", properties, map[string]string{
		"JMSType": "invoice", "JMSXGroupID": "g", "text": "x", "count": "-3", "share": "0.1", "exact": "0.1", "paid": "true", "raw": "AQ==",
	})
}

func TestToMQTTLeavesOutWhatMQTTForbids(t *testing.T) {
	longest := strings.Repeat("x", math.MaxUint16)
	for _, bad := range []string{longest + "x", "a\x00b"} {
		got := readMQTT(t, new(Converter).ToMQTT(fromAMQP(t, &amqp.Message{
			Properties:            &amqp.MessageProperties{ReplyTo: &bad, ContentType: &bad, Subject: &bad, CorrelationID: longest + "x"},
			ApplicationProperties: map[string]any{bad: "x", "bad": bad, "good": longest},
		})))
		equal(t, "properties", got, packets.Properties{User: users("good", longest)})
	}
	for _, replyTo := range []string{"a/+", "#", ""} {
		m := fromAMQP(t, &amqp.Message{Properties: &amqp.MessageProperties{ReplyTo: &replyTo}})
		equal(t, replyTo, readMQTT(t, new(Converter).ToMQTT(m)).ResponseTopic, "")
	}
}

func TestToMQTTBodies(t *testing.T) {
	data := func(sections ...string) (all [][]byte) {
		for _, section := range sections {
			all = append(all, []byte(section))
		}
		return all
	}
	typed := func(code int8) amqp.Annotations { return amqp.Annotations{typeAnnotation: code} }
	plainText := &amqp.MessageProperties{ContentType: new("text/plain")}
	const json = "application/json"
	for name, test := range map[string]struct {
		message              amqp.Message
		payload, contentType string
		text                 bool
	}{
		"none":               {},
		"bytes":              {message: amqp.Message{Data: data("ab")}, payload: "ab"},
		"before a footer":    {message: amqp.Message{Data: data("ab"), Footer: amqp.Annotations{"x-sum": 1}}, payload: "ab"},
		"sections":           {message: amqp.Message{Data: data("ab", "", "c")}, payload: "abc"},
		"binary value":       {message: amqp.Message{Value: []byte("ab")}, payload: "ab"},
		"text in data":       {amqp.Message{Data: data("\xc3", "\xa9"), Annotations: typed(5)}, "é", "", true},
		"bad text in data":   {amqp.Message{Data: data("\xc3"), Annotations: typed(5)}, "\xc3", "", false},
		"textual type":       {amqp.Message{Data: data("a"), Properties: plainText}, "a", "text/plain", true},
		"bytes of text type": {amqp.Message{Data: data("a"), Properties: plainText, Annotations: typed(3)}, "a", "text/plain", false},
		"map":                {amqp.Message{Value: map[string]any{"a\"\n": []any{nil, map[string]any{}, []any{}}}}, `{"a\"\u000A":[null,{},[]]}`, json, true},
		"stream": {
			amqp.Message{Sequence: [][]any{{true, int8(-1), uint64(math.MaxUint64), time.UnixMilli(7)}, {}, {1e21, 1e6, math.NaN(), math.Inf(-1), []byte{1}, `\`}}},
			`[true,-1,18446744073709551615,7,1e+21,1000000,"NaN","-Infinity","AQ==","\\"]`, json, true,
		},
		"array":      {amqp.Message{Value: []bool{true}}, "\x00\x53\x77\xe0\x03\x01\x56\x01", "application/x-amqp-body", false},
		"number key": {amqp.Message{Value: map[any]any{true: nil}}, "\x00\x53\x77\xd1\x00\x00\x00\x06\x00\x00\x00\x02\x41\x40", "application/x-amqp-body", false},
	} {
		view := new(Converter).ToMQTT(fromAMQP(t, &test.message))
		got := readMQTT(t, view)
		equal(t, name, []any{string(view.Payload), got.ContentType, got.PayloadFormat != nil}, []any{test.payload, test.contentType, test.text})
	}
}

func TestCharIsText(t *testing.T) {
	body, mark := wire.BeginList(wire.AppendDescriptor(nil, wire.KindSequence))
	m, _ := admitAMQP(mark.End(wire.AppendChar(wire.AppendChar(body, '"'), 'é')))
	equal(t, "payload", string(new(Converter).ToMQTT(m).Payload), `["\"","é"]`)
}

// An MQTT responder copies the Correlation Data.
func TestJMSRequesterRecognizesItsReply(t *testing.T) {
	for _, id := range []any{"plain", "ID:1:2", uint64(0), uint64(math.MaxUint64), amqp.UUID{0xab, 15: 0xcd}, []byte{0xff}, "ID:AMQP_ULONG:07", "ID:AMQP_ULONG:18446744073709551616"} {
		for _, request := range []amqp.MessageProperties{{CorrelationID: id, MessageID: "other"}, {MessageID: id, ReplyTo: new("r")}} {
			var c Converter
			data := readMQTT(t, c.ToMQTT(fromAMQP(t, &amqp.Message{Properties: &request}))).CorrelationData
			reply := readAMQP(t, c.ToAMQP(fromMQTT(packets.Properties{CorrelationData: data}, "")))
			equal(t, "correlation", reply.Properties.CorrelationID, id)
		}
	}
	notice := fromAMQP(t, &amqp.Message{Properties: &amqp.MessageProperties{MessageID: "ID:1"}})
	equal(t, "without a reply address", readMQTT(t, new(Converter).ToMQTT(notice)).CorrelationData, nil)
}

func TestSameFormatIsLeftAlone(t *testing.T) {
	var c Converter
	if mqtt, amqp := richMQTT("x"), richAMQP(t, "x"); c.ToMQTT(mqtt) != mqtt || c.ToAMQP(amqp) != amqp {
		t.Error("a message was converted to its own format")
	}
}

func TestReusedMemoryIsConvertedAfresh(t *testing.T) {
	swap := func(in []byte, from, to string) { copy(in[bytes.Index(in, []byte(from)):], to) }
	var c Converter
	m := richMQTT("one")
	for i, change := range []func(){
		func() {}, func() { m.Payload[0]++ }, func() { m.Topic[0]++ }, func() { swap(m.Properties, "north", "south") },
		func() { m.QoS++ }, func() { m.ExpiresAt++ }, func() { m.Payload = m.Payload[1:] },
	} {
		if change(); !reflect.DeepEqual(c.ToAMQP(m), new(Converter).ToAMQP(m)) {
			t.Errorf("ToAMQP missed change %d", i)
		}
	}
	m = richAMQP(t, []any{"one"})
	for i, change := range []func(){
		func() {}, func() { swap(m.Payload, "\x03one", "\x03two") }, func() { m.Properties[len(m.Properties)-1]++ }, func() { m.Topic[0]++ },
	} {
		if change(); !reflect.DeepEqual(c.ToMQTT(m), new(Converter).ToMQTT(m)) {
			t.Errorf("ToMQTT missed change %d", i)
		}
	}
}

func TestMessageIsConvertedOnce(t *testing.T) {
	var c Converter
	// A second conversion would write over the mark.
	c.ToAMQP(richMQTT("x")).Properties[0] = '!'
	c.ToMQTT(richAMQP(t, "x")).Properties[0] = '!'
	equal(t, "to AMQP", c.ToAMQP(richMQTT("x")).Properties[0], '!')
	again := engine.Message{Properties: bytes.Clone(c.toMQTT.annotated), Payload: bytes.Clone(c.toMQTT.bare), Format: engine.FormatAMQP}
	equal(t, "to MQTT", c.ToMQTT(&again).Properties[0], '!')
}

func TestLargeBuffersAreLetGo(t *testing.T) {
	var c Converter
	for n := range smallRunMax + 1 {
		body := strings.Repeat("x", cmp.Or(n%2+min(n, 1), largeMessage))
		c.ToAMQP(richMQTT(body))
		c.ToMQTT(fromAMQP(t, &amqp.Message{Value: body}))
		if kept := n < smallRunMax; cap(c.toAMQP.bare) >= largeMessage != kept || cap(c.toMQTT.bare) >= largeMessage != kept {
			t.Fatalf("after %d small messages, buffers of %d and %d bytes", n, cap(c.toAMQP.bare), cap(c.toMQTT.bare))
		}
	}
}

func TestConversionDoesNotAllocate(t *testing.T) {
	var c Converter
	messages := []*engine.Message{
		richMQTT("{}"), fromMQTT(packets.Properties{CorrelationData: []byte("ID:AMQP_ULONG:7")}, "\xff"),
		richAMQP(t, "x"), richAMQP(t, map[string]any{"a": 1.5, "b": []any{[]byte{1}, amqp.UUID{}}}), richAMQP(t, []bool{true}),
		fromAMQP(t, &amqp.Message{Data: [][]byte{{1}, {2}}, Properties: &amqp.MessageProperties{ContentType: new("text/plain; charset=utf-8")}}),
	}
	if got := alloctest.Count(func() {
		for range 100 {
			for _, m := range messages {
				c.ToAMQP(m)
				c.ToMQTT(m)
			}
		}
	}); got > 0 {
		t.Errorf("%v allocations", got)
	}
}

func BenchmarkConvert(b *testing.B) {
	body := strings.Repeat("x", 63)
	for name, pair := range map[string][2]*engine.Message{
		"to-amqp": {richMQTT(body + "1"), richMQTT(body + "2")},
		"to-mqtt": {richAMQP(b, body+"1"), richAMQP(b, body+"2")},
	} {
		for kind, step := range map[string]int{"first-recipient": 1, "further-recipient": 0} {
			b.Run(name+"/"+kind, func(b *testing.B) {
				var c Converter
				for i := 0; b.Loop(); i ^= step {
					c.ToAMQP(pair[i])
					c.ToMQTT(pair[i])
				}
			})
		}
	}
}
