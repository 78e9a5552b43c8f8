package wire

import (
	"reflect"
	"slices"
	"testing"
)

// splitsAlike reports whether h starts the message, and if so requires the
// result or the error of Split from SplitAfter.
func splitsAlike(t *testing.T, h *Head, encoded []byte) bool {
	t.Helper()
	if !h.Starts(encoded) {
		return false
	}
	var want Message
	got := Message{Footer: Map("stale")}
	wantErr, err := want.Split(encoded), got.SplitAfter(h, encoded)
	want.DeliveryAnnotations, want.Annotations = nil, nil
	if !reflect.DeepEqual(err, wantErr) || !reflect.DeepEqual(got, want) {
		t.Fatalf("%x after %x:\ngot  %+v, %v\nwant %+v, %v", encoded, h.encoded, got, err, want, wantErr)
	}
	return true
}

func TestSplitAfterAgreesWithSplit(t *testing.T) {
	m := newMaker(6)
	var head Head
	taken := 0
	const rounds = 20_000
	for range rounds {
		first, sections, _ := m.message()
		head.Remember(&sections, first)
		// The rest may have a head of its own, or be damaged.
		other, otherSections, _ := m.message()
		start := []int{0, otherSections.HeaderEnd, otherSections.AnnotationsStart, otherSections.BareStart}[m.IntN(4)]
		next := slices.Concat(first[:sections.BareStart], other[start:])
		if len(next) > 0 && m.IntN(3) == 0 {
			next[m.IntN(len(next))]++
		}
		clear(first)
		if splitsAlike(t, &head, next) {
			taken++
		}
	}
	if taken < rounds/4 {
		t.Errorf("the head started only %d of %d", taken, rounds)
	}
}
