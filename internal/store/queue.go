package store

import (
	"math/bits"
	"slices"
	"sync/atomic"
)

// queue belongs to the store's goroutine.
type queue struct {
	// Durable.
	id         uint64
	definition []byte
	pages      []page // in ID order; only the last may be empty
	backlog    int64

	// Housekeeping.
	slot      int    // in Store.queueList
	saved     uint64 // the last snapshot that has, or need not have, this queue
	soonest   int64  // no unfed message is due before this; 0 = never
	lapsedAt  int64  // when Feed.Lapsed was last sent
	spillFrom uint64 // pages from this ID on may need spilling; 0 = not in Store.bulky

	// What others see of it.
	changed        bool // in Store.changed
	gauge          *atomic.Int64
	oldest         uint64 // no message is below this ID
	high, appended int64  // since Open

	// The feed.
	live            bool // caught up, as the journal was told
	requested       bool // since the last Rewind
	waiting         bool // in Store.ready, Store.cold or a read
	missedRecent    bool // in recentBatches.missing
	version         uint32
	journal         *Journal
	messages, bytes int64  // credit
	cursor          uint64 // the last ID fed
	unfed           int64  // messages after the cursor
}

// pageFrom gives the first page that ends at or after id, or len(q.pages).
func (q *queue) pageFrom(id uint64) int {
	low, high := 0, len(q.pages)
	for low < high {
		if mid := (low + high) / 2; q.pages[mid].last < id {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

// add appends id to the queue, unless it is already its last.
func (s *Store) add(q *queue, id uint64, deadline int64, marks uint8) bool {
	if n := len(q.pages); n > 0 {
		p := &q.pages[n-1]
		if p.last >= id {
			return false
		}
		if p.blob == 0 && s.extend(p, id, deadline, marks) {
			q.countAppend()
			return true
		}
		s.markBulky(q, p)
	}
	body := new(pageBody)
	if n := len(q.pages); n > 0 && q.pages[n-1].body != nil {
		// The new page will likely fare as the last did.
		if last := q.pages[n-1].body; last.open && q.live {
			body.open, body.words = true, s.takeWords(cap(last.words))
		} else {
			body.packed = make([]byte, 0, len(last.packed)+len(last.packed)/8)
		}
	}
	q.pages = append(q.pages, page{body: body})
	s.extend(&q.pages[len(q.pages)-1], id, deadline, marks)
	q.countAppend()
	return true
}

// extend adds id to a page that is in memory, unless that is full.
func (s *Store) extend(p *page, id uint64, deadline int64, marks uint8) bool {
	b := p.body
	if p.count == 0 {
		*p = page{first: id, body: b}
		b.packed, b.packedLast, b.packedLen = b.packed[:0], wordOrigin{base: id}, 0
		b.words, b.marks = b.words[:0], b.marks[:0]
	}
	if n := len(b.words); n > 0 && id-b.words[n-1].base < 64 && b.words[n-1].deadline == deadline {
		b.words[n-1].bits |= 1 << (id - b.words[n-1].base)
	} else {
		if n > 0 && !b.open {
			b.fold()
		}
		if limit := s.pageWords(); b.open && (n == cap(b.words) || n >= limit) {
			// Squeezing pays only if it leaves room for as many words again.
			if b.squeeze(); len(b.words) > n/2 {
				if n >= limit {
					return false
				}
				b.words = slices.Grow(b.words, n)
			}
		} else if b.len() >= limit {
			return false
		}
		b.words = append(b.words, word{id, 1, deadline})
	}
	if marks != 0 {
		b.lastMarks().mark(1<<(id-b.words[len(b.words)-1].base), marks)
	}
	p.note(deadline, marks)
	p.last = id
	p.count++
	return true
}

// pageWords is the size of a full page. Each queue keeps its last page in
// memory, and unpacks those it feeds from, so pages shrink as queues multiply.
func (s *Store) pageWords() int {
	switch n := len(s.queueList); {
	case n < 512:
		return s.tuning.pageWords
	case n < 4096:
		return s.tuning.pageWords / 2
	case n < 32768:
		return s.tuning.pageWords / 4
	}
	return s.tuning.pageWords / 8
}

// remove takes id out of the queue, if it is there.
func (s *Store) remove(q *queue, id uint64) bool {
	i := q.pageFrom(id)
	if i == len(q.pages) || id < q.pages[i].first {
		return false
	}
	p := &q.pages[i]
	if p.body == nil {
		s.borrowPage(q, p)
	}
	if (p.body == nil || !p.body.open) && !s.openPage(q, i) {
		return false
	}
	b := p.body
	at := b.find(id)
	if at < 0 {
		return false
	}
	w := &b.words[at]
	bit := uint64(1) << (id - w.base) // 0 if beyond the word
	if w.bits&bit == 0 {
		return false
	}
	w.bits &^= bit
	b.touched, p.blob = true, 0
	q.backlog--
	if p.count--; p.count == 0 && i < len(q.pages)-1 {
		s.dropPage(q, i)
	}
	return true
}

// contains is remove without the change.
func (s *Store) contains(q *queue, id uint64) bool {
	i := q.pageFrom(id)
	if i == len(q.pages) || id < q.pages[i].first {
		return false
	}
	if q.pages[i].body == nil {
		s.borrowPage(q, &q.pages[i])
	}
	if !s.openPage(q, i) {
		return false
	}
	b := q.pages[i].body
	at := b.find(id)
	return at >= 0 && b.words[at].bits>>(id-b.words[at].base)&1 != 0
}

// countAfter counts the queue's messages above an ID.
func (s *Store) countAfter(q *queue, after uint64) (count int64) {
	i := q.pageFrom(after + 1)
	if i < len(q.pages) && q.pages[i].first <= after && s.openPage(q, i) {
		for _, w := range q.pages[i].body.words {
			count += int64(bits.OnesCount64(w.above(after)))
		}
		i++
	}
	for ; i < len(q.pages); i++ {
		count += int64(q.pages[i].count)
	}
	return count
}

// dropPage removes a page, moving the shorter side of the list.
func (s *Store) dropPage(q *queue, i int) {
	if b := q.pages[i].body; b != nil {
		s.releaseWords(b)
	}
	if len(q.pages) < 16 || i > len(q.pages)/2 {
		q.pages = slices.Delete(q.pages, i, i+1)
		return
	}
	copy(q.pages[1:], q.pages[:i])
	q.pages[0] = page{}
	q.pages = q.pages[1:]
}

// openPage unpacks a page. Feeds, scans and expiry have the reader fetch it
// first, so only replay and an ack that long follows its scan, or has none, can
// wait for the disk here. If the page is unreadable, it is reported and gone.
func (s *Store) openPage(q *queue, i int) bool {
	p := &q.pages[i]
	if p.body == nil {
		if err := s.readPage(p); err != nil {
			s.losePage(q, i, err)
			return false
		}
	}
	b := p.body
	b.touched = true
	if b.packedLen > 0 {
		closed := *b
		b.words, b.marks = s.takeWords(b.len()), nil
		for packed := scanWords(b.packed, p.first); packed.next(); {
			b.push(packed.word, packed.marks)
		}
		for i, w := range closed.words {
			b.push(w, closed.marksAt(i))
		}
		b.packed, b.packedLast, b.packedLen = nil, wordOrigin{base: p.first}, 0
	}
	b.open = true
	return true
}

func (s *Store) readPage(p *page) error {
	return s.patiently(func() error {
		return s.reader.session(func() error {
			packed, err := s.reader.need(p.blob)
			if err == nil && !p.install(packed) {
				return s.catalog.lost(p.blob)
			}
			return err
		})
	})
}

func (s *Store) losePage(q *queue, i int, err error) {
	count := int64(q.pages[i].count)
	q.backlog, q.unfed, s.backlog = q.backlog-count, q.unfed-count, s.backlog-count
	s.dropPage(q, i)
	if s.salvage == nil {
		s.fail(err)
		return
	}
	s.salvage.loseMessages(q, count, err)
}

// unfedIDs appends up to limit IDs after the cursor. It stops early at a page
// that is on disk, and returns that too.
func (s *Store) unfedIDs(q *queue, ids []uint64, limit int) ([]uint64, *page) {
	limit += len(ids)
	for i := q.pageFrom(q.cursor + 1); i < len(q.pages); i++ {
		p := &q.pages[i]
		if p.body == nil {
			return ids, p
		}
		s.openPage(q, i)
		for _, w := range p.body.words[max(p.body.find(q.cursor), 0):] {
			for rest := w.above(q.cursor); rest != 0; rest &= rest - 1 {
				if ids = append(ids, w.base+uint64(bits.TrailingZeros64(rest))); len(ids) == limit {
					return ids, nil
				}
			}
		}
	}
	return ids, nil
}

const (
	spareWordsMost = 16
	fewWords       = 8 // not worth packing
)

func (s *Store) takeWords(n int) []word {
	if last := len(s.spareWords) - 1; last >= 0 && n > s.tuning.pageWords/4 {
		words := s.spareWords[last]
		s.spareWords = s.spareWords[:last]
		return words
	}
	return make([]word, 0, n)
}

func (s *Store) releaseWords(b *pageBody) {
	if cap(b.words) >= s.tuning.pageWords && len(s.spareWords) < spareWordsMost {
		s.spareWords = append(s.spareWords, b.words[:0])
	}
	b.words, b.marks = nil, nil
}
