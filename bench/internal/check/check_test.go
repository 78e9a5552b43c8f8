package check

import (
	"math/rand/v2"
	"testing"
)

func TestScriptedArrivals(t *testing.T) {
	for name, test := range map[string]struct {
		members [][]uint64 // what each member receives, one member after the other
		want    Counts
	}{
		"in order":                 {[][]uint64{{0, 1, 2, 3}}, Counts{Unique: 4}},
		"loss":                     {[][]uint64{{1, 2, 5}}, Counts{Unique: 3}},
		"repeat":                   {[][]uint64{{0, 1, 1, 2, 0}}, Counts{Unique: 3, Duplicates: 2}},
		"repeat beyond a gap":      {[][]uint64{{0, 2, 2}}, Counts{Unique: 2, Duplicates: 1}},
		"swap":                     {[][]uint64{{0, 2, 1, 3}}, Counts{Unique: 4, Reordered: 1}},
		"group takes turns":        {[][]uint64{{1, 3, 5}, {0, 2, 4}}, Counts{Unique: 6}},
		"repeat at another member": {[][]uint64{{0, 2}, {1, 2}}, Counts{Unique: 3, Duplicates: 1}},
		"swap within a member":     {[][]uint64{{0, 2}, {3, 1}}, Counts{Unique: 4, Reordered: 1}},
		"just within the span":     {[][]uint64{{MaxSpan - 1, 0}}, Counts{Unique: 2, Reordered: 1}},
		"given up":                 {[][]uint64{{MaxSpan, 0}}, Counts{Unique: 1, Duplicates: 1}},
		"old bits are forgotten":   {[][]uint64{{5, 3 * MaxSpan, 2*MaxSpan + 5}}, Counts{Unique: 3, Reordered: 1}},
	} {
		flows := make([]Flow, 1)
		var got Counts
		for _, arrivals := range test.members {
			member := NewMember(flows)
			for _, seq := range arrivals {
				member.Record(0, seq)
			}
			got.Unique += member.Unique
			got.Duplicates += member.Duplicates
			got.Reordered += member.Reordered
		}
		if got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestPublishersAreIndependent(t *testing.T) {
	member := NewMember(make([]Flow, 2))
	member.Record(0, 0)
	member.Record(0, 1)
	member.Record(1, 0)
	if want := (Counts{Unique: 3}); member.Counts != want {
		t.Errorf("got %+v, want %+v", member.Counts, want)
	}
}

func TestFlowAgreesWithASet(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		jitter := 1 << (seed % 12)
		var flow Flow
		seen := map[uint64]bool{}
		for i := range 5000 {
			seq := uint64(max(i/8+random.IntN(jitter+1)-jitter/2, 0))
			if first := flow.Add(seq); first == seen[seq] {
				t.Fatalf("seed %d: Add(%d) = %v, but seen = %v", seed, seq, first, seen[seq])
			}
			seen[seq] = true
		}
	}
}

func TestMemoryIsBoundedAfterALoss(t *testing.T) {
	var flow Flow
	for seq := uint64(1); seq < 3*MaxSpan; seq += 3 {
		if !flow.Add(seq) {
			t.Fatalf("%d taken for a duplicate", seq)
		}
	}
	if flow.span() > MaxSpan {
		t.Errorf("the flow holds %d bits", flow.span())
	}
}
