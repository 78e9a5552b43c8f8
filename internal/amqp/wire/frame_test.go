package wire

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/alloctest"
)

type performative interface{ Decode(Frame) *Error }

func blank(kind Kind) performative {
	return map[Kind]performative{
		KindOpen: new(Open), KindBegin: new(Begin), KindAttach: new(Attach), KindFlow: new(Flow), KindTransfer: new(Transfer),
		KindDisposition: new(Disposition), KindDetach: new(Detach), KindEnd: new(End), KindClose: new(Close),
		KindSASLMechanisms: new(SASLMechanisms), KindSASLInit: new(SASLInit), KindSASLChallenge: new(SASLChallenge),
		KindSASLResponse: new(SASLResponse), KindSASLOutcome: new(SASLOutcome),
	}[kind]
}

func appendFrame(dst []byte, p performative) []byte {
	if onChannel, ok := p.(interface{ Append([]byte, uint16) []byte }); ok {
		return onChannel.Append(dst, 0)
	}
	return p.(interface{ Append([]byte) []byte }).Append(dst)
}

// decodeFrame returns nil for a heartbeat.
func decodeFrame(f Frame) (performative, *Error) {
	kind, err := f.Kind()
	if kind == KindNone {
		return nil, err
	}
	p := blank(kind)
	return p, p.Decode(f)
}

func whole(t testing.TB, input []byte) Frame {
	t.Helper()
	f, err := Split(input, math.MaxInt32)
	if succeed(t, err); len(f.Bytes) != len(input) {
		t.Fatalf("a frame of %d bytes in %x", len(f.Bytes), input)
	}
	return f
}

func frameOf(body string) Frame {
	b := golden("00000000 02000000" + body)
	binary.BigEndian.PutUint32(b, uint32(len(b)))
	return Frame{b}
}

func TestProtocolHeaders(t *testing.T) {
	for input, want := range map[string]string{
		"": "", "AMQP\x03\x01": "", HeaderSASL: HeaderSASL, HeaderAMQP + Heartbeat: HeaderAMQP, HeaderTLS: HeaderTLS,
	} {
		if got, err := SplitHeader([]byte(input)); got != want || err != nil {
			t.Errorf("%q gives %q, %v", input, got, err)
		}
	}
	_, err := SplitHeader([]byte("AMQP\x00\x00\x09\x01"))
	wantError(t, err, `amqp:connection:framing-error: "AMQP\x00\x00\t\x01" is not an AMQP 1.0 protocol header`)
	_, err = SplitHeader([]byte("G"))
	wantError(t, err, `amqp:connection:framing-error: "G" is not an AMQP 1.0 protocol header`)
}

func TestSplit(t *testing.T) {
	extended := golden("00000010 03000102 ffffffff 00531745")
	for n := range len(extended) {
		if f, err := Split(extended[:n], 16); f.Bytes != nil || err != nil {
			t.Errorf("%d bytes give %x, %v", n, f.Bytes, err)
		}
	}
	f, err := Split(append(extended, Heartbeat...), 16)
	if succeed(t, err); len(f.Bytes) != 16 || f.Channel() != 0x102 || f.IsSASL() || new(End).Decode(f) != nil {
		t.Errorf("an extended header gives %x", f.Bytes)
	}
	if got := new(End).Append(nil, 0x102); !bytes.Equal(got, golden("0000000c 02000102 00531745")) {
		t.Errorf("end is appended as %x", got)
	}
	if kind, err := whole(t, []byte(Heartbeat)).Kind(); kind != KindNone || err != nil {
		t.Errorf("a heartbeat gives %v, %v", kind, err)
	}
	for header, want := range map[string]string{
		"00000201 02000000": "a frame of 513 bytes is past the limit of 512",
		"ffffffff 02000000": "a frame of 4294967295 bytes is past the limit of 512",
		"00000007 02000000": "a frame of 7 bytes has its body at offset 8",
		"00000008 01000000": "a frame of 8 bytes has its body at offset 4",
		"00000008 02020000": "frame type 2 is unknown",
	} {
		_, err := Split(golden(header), 512)
		wantError(t, err, "amqp:connection:framing-error: "+want)
	}
	_, err = whole(t, golden("0000000c 02010000 00531745")).Kind()
	wantError(t, err, "amqp:connection:framing-error: a SASL frame holds end, which is no SASL performative")
}

func TestFramesRoundTrip(t *testing.T) {
	m := newMaker(1)
	reused := m.performatives() // so that a field left over from before shows
	for range 1000 {
		for i, want := range m.performatives() {
			f := whole(t, appendFrame([]byte("before"), want)[len("before"):])
			kind, err := f.Kind()
			succeed(t, err)
			succeed(t, reused[i].Decode(f))
			if !reflect.DeepEqual(reused[i], want) || reflect.TypeOf(blank(kind)) != reflect.TypeOf(want) {
				t.Fatalf("%v\ngot  %+v\nwant %+v", kind, reused[i], want)
			}
		}
	}
}

func TestUncommonEncodingsOfFrames(t *testing.T) {
	for body, want := range map[string]performative{
		"00 a310'amqp:detach:list' d0 0000000b 00000002 7000000001 5601": &Detach{Handle: 1, Closed: true},
		"00 800000000000000016 c0 08 05 43 40 40 a101'x' 45":             &Detach{},
		"005312 c0 05 03 a100 43 41":                                     &Attach{Name: []byte{}, Role: Receiver, SenderSettleMode: SendMixed},
		"005310 c0 0b 06 a100 40 40 40 40 e00200a3":                      &Open{ContainerID: []byte{}},
		"005315 c0 0b 05 41 43 40 41 005324c00100":                       &Disposition{Role: Receiver, Settled: true, State: State{Kind: KindAccepted}},
	} {
		if got, err := decodeFrame(frameOf(body)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", body, got, err)
		}
	}
}

var malformedFrames = map[string]string{
	"45":                           "decode-error: an AMQP frame holds a value without a descriptor, which is no AMQP performative",
	"005341 45":                    "decode-error: an AMQP frame holds sasl-init, which is no AMQP performative",
	"005310 45":                    "invalid-field: open lacks its mandatory container-id",
	"005310 c0 04 01 a301'a'":      "decode-error: open has container-id of type symbol, not string",
	"005310 c0 04 01 a101ff":       "decode-error: open has invalid UTF-8 in its container-id",
	"005310 c0 06 03 a100 40 5264": "invalid-field: open has max-frame-size 100, below the minimum of 512",
	"005310 c0 0c 06 a100 40404040 e00301a100":                  "decode-error: open has outgoing-locales of type string, not symbol",
	"005311 c0 04 03 40 43 43":                                  "invalid-field: begin lacks its mandatory outgoing-window",
	"005312 c0 04 02 a100 43":                                   "invalid-field: attach lacks its mandatory role",
	"005312 c0 07 04 a100 43 41 5003":                           "invalid-field: attach has the unknown snd-settle-mode 3",
	"005312 c0 0b 06 a100 43 41 40 40 00532945":                 "decode-error: attach has a bad source: found target in place of source",
	"005312 c0 10 06 a100 43 41 40 40 005328c00402405203":       "invalid-field: attach has a bad source: source has the unknown durability 3",
	"005312 c0 13 07 a100 43 41 404040 005329c006034040a301'x'": `invalid-field: attach has a bad target: target has the unknown expiry-policy "x"`,
	"005313 c0 0c 0b 40 43 43 43 404040404040 45":               "decode-error: flow has properties of type list, not map",
	"005314 c1 01 00":                                           "decode-error: transfer has type map, not list",
	"005314 c0 05 01 43":                                        "decode-error: transfer is cut short",
	"005314 c0 02 02 43":                                        "decode-error: transfer has a bad delivery-id: the bytes end where a value should start",
	"005314 c0 03 01 43 43":                                     "decode-error: transfer has 1 bytes past its last field",
	"005314 c0 03 01 5401":                                      "decode-error: transfer has handle of type int, not uint",
	"005314 c0 03 01 7001":                                      "decode-error: transfer has a bad handle: a value of type uint is cut short",
	"005314 c0 26 03 43 43 a021" + strings.Repeat("00", 33):     "invalid-field: transfer has a delivery-tag of 33 bytes, past the limit of 32",
	"005315 c0 09 05 41 43 40 41 00532845":                      "decode-error: disposition has a bad state: found source in place of a delivery state",
	"005315 c0 09 05 41 43 40 41 00533445":                      "invalid-field: disposition has a bad state: transactional-state lacks its mandatory txn-id",
	"005316 c0 03 02 43 43":                                     "decode-error: detach has closed of type uint, not boolean",
	"005317 45 40":                                              "decode-error: end has 1 bytes past its end",
	"005317 d0 00000004 7fffffff":                               "resource-limit-exceeded: end: list of 2147483647 elements is past the limit of 1048576",
	"005318 c0 05 01 00531d45":                                  "invalid-field: close has a bad error: error lacks its mandatory condition",
}

func TestMalformedFrames(t *testing.T) {
	for body, want := range malformedFrames {
		_, err := decodeFrame(frameOf(body))
		wantError(t, err, "amqp:"+want)
	}
}

func TestErrorsOutliveTheirFrameAndStayText(t *testing.T) {
	info := golden("c1 03 02 41 41")
	f := whole(t, (&Close{&Error{NotFound, "a\xffb", info}}).Append(nil))
	var got Close
	succeed(t, got.Decode(f))
	clear(f.Bytes)
	if want := (&Error{NotFound, "a\ufffdb", info}); !reflect.DeepEqual(got.Error, want) {
		t.Errorf("got %+v", got.Error)
	}
}

func TestAppendPartFillsFrames(t *testing.T) {
	for size := range 1600 {
		message := bytes.Repeat([]byte{byte(size)}, size)
		sent := Transfer{DeliveryID: Some[uint32](9), DeliveryTag: []byte("tag")}
		var received []byte
		for got := (Transfer{More: true}); got.More; {
			rest := message[len(received):]
			head, n := sent.AppendPart([]byte("before"), 0, len(rest), MinMaxFrameSize)
			f := whole(t, append(head, rest[:n]...)[len("before"):])
			succeed(t, got.Decode(f))
			if len(f.Bytes) > MinMaxFrameSize || got.More && (len(f.Bytes) < MinMaxFrameSize || n == len(rest)) {
				t.Fatalf("size %d: a frame of %d bytes, more = %v", size, len(f.Bytes), got.More)
			}
			received = append(received, got.Payload...)
		}
		if !bytes.Equal(received, message) {
			t.Fatalf("size %d: %d bytes arrived", size, len(received))
		}
	}
}

func TestDeliveryFramesAllocateNothing(t *testing.T) {
	m := newMaker(2)
	var frames [][]byte
	for range 300 {
		for _, p := range m.performatives()[3:6] {
			frames = append(frames, appendFrame(nil, p))
		}
	}
	out := make([]byte, 0, 1<<16)
	if got := alloctest.Count(func() {
		for _, input := range frames {
			f, _ := Split(input, len(input))
			switch kind, _ := f.Kind(); kind {
			case KindTransfer:
				var transfer Transfer
				succeed(t, transfer.Decode(f))
				out = transfer.Append(out[:0], 0)
			case KindDisposition:
				var disposition Disposition
				succeed(t, disposition.Decode(f))
				out = disposition.Append(out[:0], 0)
			case KindFlow:
				var flow Flow
				succeed(t, flow.Decode(f))
				out = flow.Append(out[:0], 0)
			}
			if !bytes.Equal(out, input) {
				t.Fatal("the frame changed")
			}
		}
	}); got > 0 {
		t.Errorf("%v allocations", got)
	}
}

func FuzzFrame(f *testing.F) {
	for seed := range uint64(4) {
		for _, p := range newMaker(seed).performatives() {
			f.Add(appendFrame(nil, p)[4:])
		}
	}
	for body := range malformedFrames {
		f.Add(frameOf(body).Bytes[4:])
	}
	f.Fuzz(func(t *testing.T, unsized []byte) {
		frame, _ := Split(append(binary.BigEndian.AppendUint32(nil, uint32(4+len(unsized))), unsized...), 1<<16)
		if frame.Bytes == nil {
			return
		}
		p, err := decodeFrame(frame)
		if err != nil && (err.Condition == "" || err.Description == "") {
			t.Fatalf("the error %q names no cause", err)
		}
		if p == nil || err != nil {
			return
		}
		encoded := appendFrame(nil, p)
		again, err := decodeFrame(whole(t, encoded))
		if succeed(t, err); !bytes.Equal(appendFrame(nil, again), encoded) {
			t.Fatalf("%+v came back as %+v", p, again)
		}
	})
}

func BenchmarkTransfer(b *testing.B) {
	transfer := Transfer{DeliveryID: Some[uint32](70000), DeliveryTag: []byte("four"), MessageFormat: Some[uint32](0), Payload: make([]byte, 64)}
	frame := transfer.Append(nil, 0)
	b.Run("append", func(b *testing.B) {
		for b.Loop() {
			frame = transfer.Append(frame[:0], 0)
		}
	})
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			if f, _ := Split(frame, 512); transfer.Decode(f) != nil {
				b.Fatal("refused")
			}
		}
	})
}
