package store

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
)

// One read fetches at most this much, give or take a blob.
const (
	readMessages   = 8192
	readBytes      = 1 << 20
	readShareLeast = 16 // messages for each queue in it
	readPages      = 256
)

// read is the work that passes between the store's goroutine and the reader's.
// There is one, so only one of them has it at a time.
type read struct {
	parts []readPart
	ids   []uint64
	pages []pageRead
	holds []recall

	order []wantedID
	blobs [][]byte // the results, beside ids
	data  []byte   // backs all but the large ones
	err   error
}

// readPart is a queue's share of a read. The reader must not look into q.
type readPart struct {
	q        *queue
	version  uint32
	from, to int // in ids
	credit   int64
	room     int64 // bytes that it may still fetch
	fetched  int
	absent   bool // the next one is not stored
}

type wantedID struct {
	id   uint64
	part int
}

type pageRead struct {
	q           *queue
	first, blob uint64
	packed      []byte // nil if not stored
}

// startRead hands the reader the next cold queues and wanted pages, if it is idle.
func (s *Store) startRead() {
	r := s.idleRead
	if r == nil || len(s.cold)+len(s.wantedPages)+len(s.recalls) == 0 {
		return
	}
	r.holds = s.takeRecalls()
	r.pages, s.wantedPages = append(r.pages, s.wantedPages...), s.wantedPages[:0]
	taken, share := 0, int64(max(readMessages/max(len(s.cold), 1), readShareLeast))
	for ; taken < len(s.cold) && len(r.ids) < readMessages && len(r.pages) < 2*readPages; taken++ {
		q := s.cold[taken]
		part := readPart{q: q, version: q.version, from: len(r.ids), credit: q.bytes}
		if q.unfed > 0 && q.canFeed() {
			var next *page
			if r.ids, next = s.unfedIDs(q, r.ids, int(min(q.messages, share))); next != nil {
				r.pages = append(r.pages, pageRead{q: q, first: next.first, blob: next.blob})
			}
		}
		part.to = len(r.ids)
		r.parts = append(r.parts, part)
	}
	left := copy(s.cold, s.cold[taken:])
	clear(s.cold[left:])
	s.cold, s.idleRead = s.cold[:left], nil
	s.reads <- r
}

// fetch does a read, on the reader's goroutine.
func (s *Store) fetch(from *reader, r *read) {
	r.err = s.patiently(func() error { return from.session(func() error { return r.fill(from) }) })
	s.readsDone <- r
	s.ring()
}

func (r *read) fill(from *reader) error {
	if err := fetchRecalls(from, r.holds); err != nil {
		return err
	}
	for i := range r.pages {
		packed, err := from.blob(r.pages[i].blob)
		if err != nil && !errors.Is(err, errAbsent) {
			return err
		}
		r.pages[i].packed = bytes.Clone(packed)
	}
	return r.fetchMessages(from)
}

// fetchMessages goes through all parts together in ID order, since queues that
// were filled side by side share their frames.
func (r *read) fetchMessages(from *reader) error {
	r.order = r.order[:0]
	for i := range r.parts {
		part := &r.parts[i]
		part.fetched, part.absent, part.room = 0, false, min(part.credit, max(readBytes/int64(len(r.parts)), 1))
		for _, id := range r.ids[part.from:part.to] {
			r.order = append(r.order, wantedID{id, i})
		}
	}
	if len(r.parts) > 1 {
		slices.SortFunc(r.order, func(a, b wantedID) int { return cmp.Compare(a.id, b.id) })
	}
	r.data, r.blobs = r.data[:0], slices.Grow(r.blobs[:0], len(r.ids))[:len(r.ids)]
	var last uint64
	var data []byte
	total := 0
	for _, want := range r.order {
		// The first part has waited longest, so it gets its share in any case.
		part := &r.parts[want.part]
		if part.absent || part.room <= 0 || (total >= readBytes && want.part > 0) {
			continue
		}
		if want.id != last {
			blob, err := from.blob(want.id)
			if part.absent = errors.Is(err, errAbsent); part.absent {
				continue
			} else if err != nil {
				return err
			}
			last, data, total = want.id, r.keep(blob), total+len(blob)
		}
		r.blobs[part.from+part.fetched] = data
		part.fetched++
		part.room -= int64(len(data))
	}
	return nil
}

// keep copies a blob out of its mapping. Events point at the large ones.
func (r *read) keep(blob []byte) []byte {
	if len(blob) >= largeBlob {
		return bytes.Clone(blob)
	}
	r.data = append(r.data, blob...)
	return r.data[len(r.data)-len(blob):]
}

// finishRead feeds what was fetched. A blob may be absent only because its
// queue let go of it meanwhile.
func (s *Store) finishRead(r *read) error {
	if r.err != nil {
		return r.err
	}
	s.answerRecalls(r.holds)
	for _, got := range r.pages {
		if i := got.q.pageFrom(got.first); i < len(got.q.pages) {
			if p := &got.q.pages[i]; p.blob == got.blob && p.body == nil {
				if !p.install(got.packed) {
					return s.catalog.lost(got.blob)
				}
				p.body.touched = true
			}
		}
	}
	for _, part := range r.parts {
		if q := part.q; q.version == part.version {
			if part.absent {
				return s.catalog.lost(r.ids[part.from+part.fetched])
			}
			for i, data := range r.blobs[part.from:][:part.fetched] {
				s.feedLate(q, r.ids[part.from+i], data)
			}
			s.counts.ColdReads += int64(part.fetched)
		}
	}
	// Those that the read had no room for go first next time.
	for _, served := range [...]bool{false, true} {
		for _, part := range r.parts {
			if served == (part.fetched > 0) {
				s.ready = append(s.ready, part.q)
			}
		}
	}
	clear(r.parts)
	clear(r.pages)
	clear(r.blobs)
	*r = read{parts: r.parts[:0], ids: r.ids[:0], pages: r.pages[:0], order: r.order, blobs: r.blobs[:0], data: r.data}
	s.idleRead = r
	return nil
}
