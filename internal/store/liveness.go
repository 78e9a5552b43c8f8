package store

import (
	"errors"
	"maps"
	"math/bits"
	"slices"
)

// Nothing counts references as messages come and go. Instead the collector
// traces them from each snapshot: what is unreachable there stays so, apart
// from a late Hold, which may find its message gone.

// usage is what the collector knows of a sealed file.
type usage struct {
	refs   int64 // changes whenever the live blobs do; 0 only if there are none
	steady bool  // refs is as in the previous cycle
	waited int   // cycles since refs left measuredAt

	measuredAt       int64 // refs when the figures below were taken; 0 = never
	blobs, blobBytes int64
}

// trace calls onWord for the references that are in the snapshot itself, and
// onPage for each page whose IDs are in a blob.
func (snap *snapshot) trace(onWord func(word), onPage func(page) error) error {
	for d := (decoder{data: snap.queues}); d.more(); {
		d.tag()
		d.number()
		d.bytes()
		for range d.length() {
			p, packed := d.page()
			for words := scanWords(packed, p.first); words.next(); {
				onWord(words.word)
			}
			if p.blob != 0 {
				onWord(word{base: p.blob, bits: 1})
				if err := onPage(p); err != nil {
					return err
				}
			}
		}
	}
	for _, h := range snap.holds {
		if h.message != 0 {
			onWord(word{base: h.message, bits: 1})
		}
	}
	for _, o := range snap.objects {
		onWord(word{base: o.value, bits: 1})
	}
	return nil
}

// distribute cuts w by the files that answer for its IDs.
func distribute(files []*dataFile, w word, visit func(file int, part word)) {
	for i := fileFrom(files, w.base); i < len(files) && w.bits != 0; i++ {
		s := files[i].spans[streamOf(w.base)]
		w.bits = w.above(max(s.first, 1) - 1)
		beyond := w.above(s.end - 1)
		if w.bits != beyond {
			visit(i, word{base: w.base, bits: w.bits &^ beyond})
		}
		w.bits = beyond
	}
}

// overlapped gives the range of files that may have IDs of the page.
func overlapped(files []*dataFile, p page) (from, to int) {
	from, to = fileFrom(files, p.first), fileFrom(files, p.last)
	if to < len(files) && files[to].spans[0].first <= p.last {
		to++
	}
	return from, to
}

// countRefs updates usage.refs without reading the disk.
func (snap *snapshot) countRefs(files []*dataFile) {
	steps := make([]int64, len(files)+1) // differences between neighbours
	_ = snap.trace(func(w word) {
		distribute(files, w, func(i int, part word) {
			steps[i] += int64(part.count())
			steps[i+1] -= int64(part.count())
		})
	}, func(p page) error {
		from, to := overlapped(files, p)
		steps[from] += int64(p.count)
		steps[to] -= int64(p.count)
		return nil
	})
	var refs int64
	for i, f := range files {
		refs += steps[i]
		u := &f.usage
		u.refs, u.steady = refs, refs == u.refs
		if refs != u.measuredAt {
			u.waited++
		}
	}
}

// idSet maps id/64 to a bit for each id%64.
type idSet map[uint64]uint64

func (set idSet) add(w word) {
	shift := w.base % 64
	if low := w.bits << shift; low != 0 {
		set[w.base/64] |= low
	}
	if high := w.bits >> (64 - shift); high != 0 {
		set[w.base/64+1] |= high
	}
}

func (set idSet) len() (n int64) {
	for _, mask := range set {
		n += int64(bits.OnesCount64(mask))
	}
	return n
}

// read visits, in order, the set's blobs that are stored.
func (set idSet) read(r *reader, visit func(id uint64, data []byte) error) error {
	return r.session(func() error {
		for _, key := range slices.Sorted(maps.Keys(set)) {
			for mask := set[key]; mask != 0; mask &= mask - 1 {
				id := key*64 + uint64(bits.TrailingZeros64(mask))
				data, err := r.blob(id)
				if err == nil {
					err = visit(id, data)
				}
				if err != nil && !errors.Is(err, errAbsent) {
					return err
				}
			}
		}
		return nil
	})
}

// liveIDs finds exactly which IDs of each file are referred to.
func (snap *snapshot) liveIDs(r *reader, files []*dataFile) ([]idSet, error) {
	sets := make([]idSet, len(files))
	for i := range sets {
		sets[i] = idSet{}
	}
	onWord := func(w word) { distribute(files, w, func(i int, part word) { sets[i].add(part) }) }
	return sets, r.session(func() error {
		return snap.trace(onWord, func(p page) error {
			if from, to := overlapped(files, p); from == to {
				return nil
			}
			packed, err := r.need(p.blob)
			for words := scanWords(packed, p.first); words.next(); {
				onWord(words.word)
			}
			return err
		})
	})
}
