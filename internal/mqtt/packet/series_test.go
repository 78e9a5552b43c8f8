package packet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// Whatever a series accepts must be what the decoders make of the same bytes.
func TestSeriesAgreesWithTheDecoders(t *testing.T) {
	const limit = 10000
	random := rand.New(rand.NewPCG(9, 9))
	for seed := range 300 {
		var first Publish
		frame := split(t, encode5(t, publishes5.Example(seed)))
		if first.Decode(frame, V5) != nil {
			t.Fatalf("example %d does not decode", seed)
		}
		series := first.Series(frame)
		for _, size := range []int{0, 1, 100, 200, limit, 20000} {
			body := slices.Concat(series.head, make([]byte, size))
			intact := append(appendVarint([]byte{frame.Bytes[0]}, len(body)), body...)
			if got, want := checkNext(t, series, first, intact, limit), len(intact) <= limit; got != want {
				t.Fatalf("a repeat of %d bytes: accepted is %v", len(intact), got)
			}
			if checkNext(t, series, first, intact[:len(intact)-1], limit) {
				t.Fatal("an unfinished packet is accepted")
			}
			if len(body) < 0x80 && checkNext(t, series, first, slices.Concat([]byte{intact[0], intact[1] | 0x80, 0}, body), limit) {
				t.Fatal("a padded length is accepted")
			}
			for range 20 {
				changed := slices.Clone(intact)
				changed[random.IntN(len(intact)-size)] = byte(random.IntN(3) * random.IntN(128))
				checkNext(t, series, first, changed, limit)
			}
		}
	}
}

func checkNext(t *testing.T, series Series, p Publish, input []byte, limit int) (accepted bool) {
	t.Helper()
	frame, accepted := series.Next(input, limit, &p)
	if size, count := series.Span(input, limit); p.QoS == 0 && (accepted != (count > 0) || count == 1 && size != len(frame.Bytes)) {
		t.Fatalf("Span finds %d packets in %d bytes of %x, and Next says %v", count, size, input, accepted)
	}
	if !accepted {
		return false
	}
	whole, err := Split(input, limit)
	var want Publish
	if err != nil || !bytes.Equal(whole.Bytes, frame.Bytes) || whole.start != frame.start || want.Decode(whole, V5) != nil {
		t.Fatalf("%x is accepted, and the decoders differ", input)
	}
	same(t, p, want)
	return true
}
