package store

import "testing"

func TestHoldTableActsAsAMap(t *testing.T) {
	random := seeded()
	var table holdTable
	want := map[holdKey]holdValue{}
	for round, setShare := range []float64{0.9, 0.5, 0.01, 0.7} {
		for n := range uint64(100_000) {
			key := holdKey{random.Uint64N(4), random.Uint64N(5000)}
			if table.get(key) != want[key] {
				t.Fatalf("round %d: %v is %v, want %v", round, key, table.get(key), want[key])
			}
			if random.Float64() < setShare {
				want[key] = holdValue{n, 1}
				table.set(key, want[key])
			} else {
				delete(want, key)
				table.delete(key)
			}
		}
		holds := table.appendTo(nil)
		if len(holds) != len(want) || table.count != len(want) || len(table.blocks) > len(want) {
			t.Fatalf("round %d: %d holds in %d blocks, want %d", round, len(holds), len(table.blocks), len(want))
		}
	}
}
