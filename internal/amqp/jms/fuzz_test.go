package jms

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/Azure/go-amqp"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

func FuzzToMQTT(f *testing.F) {
	for _, body := range []any{"é", []byte{0xff}, map[string]any{"a": []any{1.5, nil, "\n"}}, []int32{1}, nil} {
		f.Add(encodedAMQP(richAMQP(f, body)))
	}
	f.Add(encodedAMQP(fromAMQP(f, &amqp.Message{Sequence: [][]any{{1}, {amqp.UUID{}}}})))
	f.Add(encodedAMQP(fromAMQP(f, &amqp.Message{Data: [][]byte{{1}, {2}}, Footer: amqp.Annotations{"x": 1}})))
	headers := compile(f, NewSelectors(1), "NOT ("+noHeaders+")")
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, ok := admitAMQP(encoded)
		if !ok {
			return
		}
		headers.Selects(0, m)
		var c Converter
		view := c.ToMQTT(m)
		if _, ok := admitMQTT(view); !ok {
			t.Fatalf("invalid properties %q", view.Properties)
		}
		var metadata packet.Metadata
		if metadata.Decode(view.Properties); metadata.Text && !utf8.Valid(view.Payload) {
			t.Errorf("%q is said to be text", view.Payload)
		}
		var bare wire.Message
		if bare.Split(m.Payload) == nil && len(c.toMQTT.built) > 0 && bare.Body.Kind != wire.KindData && !json.Valid(view.Payload) {
			t.Errorf("%q is not JSON", view.Payload)
		}
	})
}

func FuzzToAMQP(f *testing.F) {
	f.Add(richMQTT("").Properties, []byte("{}"))
	f.Add([]byte("\x01\x01\x09\x00\x0fID:AMQP_ULONG:7\x08\x00\x0d$temp-queue/1"), []byte{0xff})
	selectors := NewSelectors(1)
	var tests []engine.Selector
	for _, text := range []string{"unit = 'K'", "area IS NULL", "JMSType LIKE 'r%'", "JMSXGroupID IS NULL", "JMSCorrelationID LIKE 'ID:%0'"} {
		tests = append(tests, compile(f, selectors, text))
	}
	f.Fuzz(func(t *testing.T, properties, payload []byte) {
		m, ok := admitMQTT(&engine.Message{Topic: []byte("t"), Properties: properties, Payload: payload})
		if !ok {
			return
		}
		view := new(Converter).ToAMQP(m)
		var split wire.Message
		if err := split.Decode(encodedAMQP(view)); err != nil || split.BareStart != len(view.Properties) {
			t.Fatalf("%x then %x: %v", view.Properties, view.Payload, err)
		}
		names := map[string]bool{}
		for name := range split.ApplicationProperties.All() {
			names[string(name)] = true
		}
		if len(names) != split.ApplicationProperties.Len() {
			t.Errorf("a name is repeated in %q", split.ApplicationProperties)
		}
		for _, s := range tests {
			if s.Selects(0, m) != s.Selects(0, view) {
				t.Errorf("conversion changes the result of %s", s)
			}
		}
		back := new(Converter).ToMQTT(view)
		var sent, returned packet.Metadata
		sent.Decode(m.Properties)
		returned.Decode(back.Properties)
		if !bytes.Equal(back.Payload, m.Payload) || !bytes.Equal(sent.CorrelationData, returned.CorrelationData) ||
			!bytes.Equal(sent.ResponseTopic, returned.ResponseTopic) {
			t.Errorf("%+v %q came back as %+v %q", sent, m.Payload, returned, back.Payload)
		}
	})
}
