package engine_test

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/engine"
)

func TestStoredMessageRoundTrip(t *testing.T) {
	fields := rapid.Map(rapid.IntRange(0, 300), func(size int) []byte { return bytes.Repeat([]byte{byte(size)}, size) })
	var got engine.Message // reused, as the engine does
	rapid.Check(t, func(t *rapid.T) {
		want := engine.Message{
			Topic: fields.Draw(t, "topic"), Properties: fields.Draw(t, "properties"), Payload: fields.Draw(t, "payload"),
			ExpiresAt: rapid.Int64Min(0).Draw(t, "expires"), QoS: rapid.Uint8Max(2).Draw(t, "QoS"),
			NotBefore: rapid.Int64Min(0).Draw(t, "not before"),
			Retain:    rapid.Bool().Draw(t, "retain"), Format: engine.Format(rapid.Uint8Max(3).Draw(t, "format")),
			Delivery: rapid.SampledFrom([]engine.Spread{0, engine.Any, engine.All}).Draw(t, "delivery"),
			Notify:   rapid.SampledFrom([]engine.Choice{0, engine.Yes}).Draw(t, "notify"),
		}
		head := want.AppendHead(nil)
		for n := range head {
			if got.Decode(head[:n]) == nil {
				t.Fatalf("%d of the head's %d bytes were accepted", n, len(head))
			}
		}
		err := got.Decode(append(head, want.Payload...))
		if err != nil || !bytes.Equal(got.Topic, want.Topic) || !bytes.Equal(got.Properties, want.Properties) ||
			!bytes.Equal(got.Payload, want.Payload) || got.ExpiresAt != want.ExpiresAt || got.QoS != want.QoS ||
			got.Retain != want.Retain || got.Format != want.Format || got.NotBefore != want.NotBefore ||
			got.Delivery != want.Delivery || got.Notify != want.Notify {
			t.Fatalf("got %+v and %v, want %+v", &got, err, &want)
		}
	})
}

// The form is on users' disks, so it cannot change.
func TestStoredMessageLayout(t *testing.T) {
	m := engine.Message{Topic: []byte("a/b"), Properties: []byte{1, 1}, ExpiresAt: 0x0102, QoS: 2, Retain: true}
	if got, want := m.AppendHead(nil), "\x0e\x00\x00\x00\x00\x02\x01\x00\x00\x00\x00\x00\x00\x03a/b\x02\x01\x01"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, bad := range []string{"\x00", "\x40orig\x00\x00", "\x80orig\x10\x00\x00\x00", "\x80orig\x03\x00\x00\x00", "\x00orig\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		if m.Decode([]byte(bad)) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
