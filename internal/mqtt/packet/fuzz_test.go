package packet

import (
	"bytes"
	"slices"
	"testing"
)

var versions = []Version{V31, V311, V5}

// decodeAs runs the decoder for a type of packet.
func decodeAs(kind Type, f Frame, version Version) (err *Error) {
	switch kind {
	case TypeConnect:
		_, err = DecodeConnect(f)
	case TypePublish:
		err = new(Publish).Decode(f, version)
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		_, err = DecodeAck(f, version)
	case TypeSubscribe, TypeUnsubscribe:
		var s Subscribe
		if s, err = DecodeSubscribe(f, version); err == nil {
			for filter := range s.Filters() {
				_ = CheckFilter(filter.Text, 8)
			}
			for range s.UserProperties() {
				continue
			}
		}
	case TypePingreq:
		err = DecodePing(f, version)
	case TypeDisconnect:
		_, err = DecodeDisconnect(f, version)
	}
	return err
}

func FuzzDecode(f *testing.F) {
	for _, c := range faults {
		f.Add(frameOf(c.header, c.body).Bytes)
	}
	for seed := range 20 {
		f.Add(encode5(f, publishes5.Example(seed)))
		f.Add(encode5(f, connects5.Example(seed)))
		f.Add(encode5(f, subscribes5.Example(seed)))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		frame, err := Split(input, 1<<16)
		if err != nil {
			PeekConnect(input)
			return
		}
		if len(frame.Bytes) == 0 {
			return
		}
		if !bytes.HasPrefix(input, frame.Bytes) {
			t.Fatalf("frame %x is not the start of %x", frame.Bytes, input)
		}
		original := slices.Clone(input)
		for _, version := range versions {
			for kind := TypeConnect; kind <= TypeAuth; kind++ {
				// The cause goes back to the client, as text.
				err := decodeAs(kind, frame, version)
				if err != nil && (!err.Reason.Failed() || err.Cause == "" || len(err.Cause) > 1024 || !validText([]byte(err.Cause))) {
					t.Fatalf("%v is refused with %v %q", kind, err.Reason, err.Cause)
				}
			}
			checkPublishSurvivesEncoding(t, frame, version)
		}
		if !bytes.Equal(input, original) {
			t.Fatal("a decoder changed its input")
		}
	})
}

func checkPublishSurvivesEncoding(t *testing.T, frame Frame, version Version) {
	var first, second Publish
	if frame.Type() != TypePublish || first.Decode(frame, version) != nil {
		return
	}
	_ = CheckTopic(first.Topic, 8)
	if err := second.Decode(split(t, encodePublish(t, &first, version)), version); err != nil {
		t.Fatalf("%+v does not decode again: %v", first, err)
	}
	same(t, second, first)
}
