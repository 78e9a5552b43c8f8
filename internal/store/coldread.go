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
	feeds messageRead
	scans messageRead // a part for each of Store.activeScans
	pages []pageRead
	holds []recall
	err   error
}

// messageRead is the messages that some queues want.
type messageRead struct {
	parts []readPart
	ids   []uint64

	order []wantedID
	blobs [][]byte // the results, beside ids
	data  []byte   // backs all but the large ones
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
	forScan     bool
}

// startRead hands the reader the next cold queues and wanted pages, if it is idle.
func (s *Store) startRead() {
	r := s.idleRead
	if r == nil || len(s.cold)+len(s.wantedPages)+len(s.recalls)+len(s.activeScans)+len(s.waitingScans) == 0 {
		return
	}
	r.holds = s.takeRecalls()
	r.pages, s.wantedPages = append(r.pages, s.wantedPages...), s.wantedPages[:0]
	taken, share := 0, int64(max(readMessages/max(len(s.cold), 1), readShareLeast))
	for ; taken < len(s.cold) && len(r.feeds.ids) < readMessages && len(r.pages) < 2*readPages; taken++ {
		q := s.cold[taken]
		part := readPart{q: q, version: q.version, from: len(r.feeds.ids), credit: q.bytes}
		if q.unfed > 0 && q.canFeed() {
			var next *page
			if r.feeds.ids, next = s.unfedIDs(q, r.feeds.ids, int(min(q.messages, share))); next != nil {
				r.pages = append(r.pages, pageRead{q: q, first: next.first, blob: next.blob})
			}
		}
		part.to = len(r.feeds.ids)
		r.feeds.parts = append(r.feeds.parts, part)
	}
	s.planScans(r)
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
	if err := r.feeds.fetch(from); err != nil {
		return err
	}
	return r.scans.fetch(from)
}

// fetch goes through all parts together in ID order, since queues that
// were filled side by side share their frames.
func (r *messageRead) fetch(from *reader) error {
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
func (r *messageRead) keep(blob []byte) []byte {
	if len(blob) >= largeBlob {
		return bytes.Clone(blob)
	}
	r.data = append(r.data, blob...)
	return r.data[len(r.data)-len(blob):]
}

// result gives the part's message id, if it was fetched. Calls for a part come
// with rising IDs, each of which its queue still has.
func (r *messageRead) result(part *readPart, id uint64, c *catalog) (data []byte, ok bool, err error) {
	for part.fetched > 0 && r.ids[part.from] < id {
		part.from, part.fetched = part.from+1, part.fetched-1
	}
	switch {
	case part.from == part.to || r.ids[part.from] != id:
	case part.fetched > 0:
		return r.blobs[part.from], true, nil
	case part.absent:
		return nil, false, c.lost(id)
	}
	return nil, false, nil
}

func (r *messageRead) reset() {
	clear(r.parts)
	clear(r.blobs)
	r.parts, r.ids, r.blobs = r.parts[:0], r.ids[:0], r.blobs[:0]
}

// finishRead passes on what was fetched. A blob may be absent only because its
// queue let go of it meanwhile.
func (s *Store) finishRead(r *read) error {
	if r.err != nil {
		return r.err
	}
	s.answerRecalls(r.holds)
	for _, got := range r.pages {
		if err := s.installPage(got); err != nil {
			return err
		}
	}
	for _, part := range r.feeds.parts {
		if err := s.feedFetched(&r.feeds, part); err != nil {
			return err
		}
	}
	// Those that the read had no room for go first next time.
	for _, served := range [...]bool{false, true} {
		for _, part := range r.feeds.parts {
			if served == (part.fetched > 0) {
				s.ready = append(s.ready, part.q)
			}
		}
	}
	if err := s.answerScans(&r.scans); err != nil {
		return err
	}
	r.feeds.reset()
	r.scans.reset()
	clear(r.pages)
	r.pages, r.holds = r.pages[:0], nil
	s.idleRead = r
	return nil
}

func (s *Store) installPage(got pageRead) error {
	i := got.q.pageFrom(got.first)
	if i == len(got.q.pages) {
		return nil
	}
	p := &got.q.pages[i]
	if p.blob != got.blob || p.body != nil {
		return nil
	}
	if got.forScan {
		s.borrowPage(got.q, p)
	}
	if !p.install(got.packed) {
		return s.catalog.lost(got.blob)
	}
	p.body.touched = true
	return nil
}

// feedFetched saves what it can of a read that acks have overtaken, or a steady
// stream of them would keep the feed from ever moving.
func (s *Store) feedFetched(r *messageRead, part readPart) error {
	q, ids := part.q, r.ids[part.from:part.to]
	if q.version != part.version && len(ids) > 0 {
		s.ids, _ = s.unfedIDs(q, s.ids[:0], len(ids))
		ids = s.ids
	}
	for _, id := range ids {
		data, ok, err := r.result(&part, id, &s.catalog)
		if !ok || q.messages <= 0 || q.bytes <= 0 {
			return err
		}
		s.feedLate(q, id, data)
		s.counts.ColdReads++
	}
	return nil
}
