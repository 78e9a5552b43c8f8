package engine

import (
	"math/rand/v2"
	"testing"
)

func TestHoldersAgainstAMap(t *testing.T) {
	random, member := rand.New(rand.NewPCG(1, 2)), new(Member)
	var table holders
	table.shrink()
	want := map[uint32]uint32{}
	for range 50000 {
		// Few low bits, so that most keys collide, at the table's end too.
		key := 1 + random.Uint32N(40)<<16 - random.Uint32N(2)*3
		h := table.slot(key)
		if h.inFlight != want[key] {
			t.Fatalf("key %x has %d in flight, want %d", key, h.inFlight, want[key])
		}
		if want[key] == 0 || random.IntN(3) == 0 {
			table.add(h, key, member)
			want[key]++
		} else if want[key]--; table.release(key) != (want[key] == 0) {
			t.Fatalf("key %x is released with %d in flight", key, want[key])
		}
	}
}
