package store

import (
	"slices"
	"sort"
)

// recentBatches keeps the latest batches that a feed has missed. They spare a
// queue that is briefly out of credit the reader, and let one that was far
// behind close the last gap in a single turn, however fast messages come.
type recentBatches struct {
	batches []*batch
	bytes   int64
	hit     int
	missing []*queue // each queue that may still want one, once
}

func (r *recentBatches) keep(b *batch, q *queue) {
	if !q.missedRecent {
		q.missedRecent, r.missing = true, append(r.missing, q)
	}
	if len(b.offsets) > 0 {
		return
	}
	b.offsets = append(slices.Grow(b.offsets, b.count()+1), 0)
	for i := range b.count() {
		b.offsets = append(b.offsets, b.offsets[i]+b.size(i))
	}
	r.batches = append(r.batches, b)
	r.bytes += b.Footprint()
}

func (r *recentBatches) blob(id uint64) ([]byte, bool) {
	has := func(i int) bool { return i < len(r.batches) && id-r.batches[i].first < uint64(r.batches[i].count()) }
	if !has(r.hit) {
		r.hit = max(sort.Search(len(r.batches), func(i int) bool { return r.batches[i].first > id })-1, 0)
		if !has(r.hit) {
			return nil, false
		}
	}
	b := r.batches[r.hit]
	data := b.data[b.offsets[id-b.first]:b.offsets[id-b.first+1]]
	b.lent = b.lent || len(data) >= largeBlob
	return data, true
}

// forgetIfFed reports that q has no more use for the batches.
func forgetIfFed(q *queue) bool {
	q.missedRecent = q.requested && q.unfed > 0
	return !q.missedRecent
}

// trim drops the oldest batches, an eighth of the limit at a time. It drops all
// once no queue misses any, or their journals would have to make new ones.
func (r *recentBatches) trim(limit int64) {
	for n := len(r.missing); n > 0 && forgetIfFed(r.missing[n-1]); n-- {
		r.missing = slices.Delete(r.missing, n-1, n)
	}
	if len(r.missing) == 0 {
		limit = 0
	}
	if r.bytes <= limit {
		return
	}
	r.missing = slices.DeleteFunc(r.missing, forgetIfFed)
	n := 0
	for ; r.bytes > limit-limit/8; n++ {
		r.bytes -= r.batches[n].Footprint()
		r.batches[n].recycle()
	}
	r.batches = slices.Delete(r.batches, 0, n)
}
