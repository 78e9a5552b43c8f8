package wire

import (
	"math/rand/v2"
	"reflect"
	"testing"
)

func TestPlainHeadIsATransfer(t *testing.T) {
	for _, settled := range []bool{false, true} {
		encoded := append(AppendPlainHead([]byte("before"), 7, 0x01020304, 0xa0b0c0d0, settled, 3), "abc"...)
		frame, err := Split(encoded[len("before"):], 512)
		if err != nil || len(frame.Bytes) != PlainHeadSize+3 || frame.Channel() != 7 {
			t.Fatalf("frame %x: %v", frame.Bytes, err)
		}
		var got Transfer
		want := Transfer{
			Handle: 0x01020304, DeliveryID: Some[uint32](0xa0b0c0d0), DeliveryTag: []byte{0xa0, 0xb0, 0xc0, 0xd0},
			MessageFormat: Some[uint32](0), Settled: settled, Payload: []byte("abc"),
		}
		if err := got.decodeAny(frame.Body()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

// Whatever the short way takes, damaged or not, the reader takes the same way.
func TestPlainDecodingAgreesWithTheReader(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	number := func() uint32 { return random.Uint32() >> random.IntN(33) }
	taken := 0
	const rounds = 50_000
	for range rounds {
		sent := Transfer{
			Handle: number(), DeliveryID: Some(number()), DeliveryTag: make([]byte, random.IntN(35)),
			MessageFormat: Some(number()), Settled: random.IntN(2) == 0, More: random.IntN(2) == 0, Payload: []byte("abc"),
		}
		body := sent.Append(nil, 0)[FrameHeaderSize:]
		for range random.IntN(3) {
			body[random.IntN(len(body))] += byte(random.IntN(5) - 2)
		}
		body = body[:len(body)-random.IntN(5)]
		plain, general := Transfer{Aborted: true}, Transfer{}
		if !plain.decodePlain(body) {
			continue
		}
		taken++
		if err := general.decodeAny(body); err != nil || !reflect.DeepEqual(plain, general) {
			t.Fatalf("%x: short way %+v, reader %+v, %v", body, plain, general, err)
		}
	}
	if taken < rounds/4 {
		t.Errorf("the short way took only %d of %d", taken, rounds)
	}
}

func TestPlainDispositionsAgreeWithTheReader(t *testing.T) {
	m := newMaker(5)
	taken := 0
	const rounds = 50_000
	for range rounds {
		sent := Disposition{Role: Receiver, First: m.uint(), Last: m.optionalUint(), Settled: true, State: State{Kind: KindAccepted}}
		body := append(sent.Append(nil, 0)[FrameHeaderSize:], codeNull)
		for range m.IntN(3) {
			body[m.IntN(len(body))] += byte(m.IntN(5) - 2)
		}
		body = body[:len(body)-m.IntN(3)]
		plain, general := Disposition{Batchable: true}, Disposition{}
		if !plain.decodePlain(body) {
			continue
		}
		taken++
		if err := general.decodeAny(body); err != nil || !reflect.DeepEqual(plain, general) {
			t.Fatalf("%x: short way %+v, reader %+v, %v", body, plain, general, err)
		}
	}
	if taken < rounds/10 {
		t.Errorf("the short way took only %d of %d", taken, rounds)
	}
}
