package store

// This file keeps the queues' indexes out of memory: it packs pages that are
// not in use, and writes those that await their feed to the log.

const (
	spillBytes  = 64 << 10 // at which a frame of pages is cut
	spillFrames = 64       // in one turn, at most

	borrowedMost = 128 // pages
)

// pagePlace finds a page again, whatever became of its neighbours.
type pagePlace struct {
	q    *queue
	last uint64
}

// borrowPage comes before a page is fetched for a scan or an ack, out of the
// feed's turn. It sends the oldest such page back, as a pass over a long backlog
// would otherwise leave all of it in memory until the next checkpoints.
func (s *Store) borrowPage(q *queue, p *page) {
	place := &s.borrowed[s.borrowedCount%borrowedMost]
	old := *place
	*place = pagePlace{q, p.last}
	s.borrowedCount++
	if old.q == nil {
		return
	}
	if i := old.q.pageFrom(old.last); i < len(old.q.pages) {
		s.returnPage(old.q, &old.q.pages[i])
	}
}

func (s *Store) returnPage(q *queue, p *page) {
	switch {
	case p.body == nil || p.first <= q.cursor:
	case p.blob != 0:
		s.releaseWords(p.body)
		p.body = nil
	default:
		s.packPage(p)
		s.markBulky(q, p)
	}
}

func (s *Store) markBulky(q *queue, p *page) {
	if q.spillFrom == 0 {
		q.spillFrom = p.first
		s.bulky = append(s.bulky, q)
	}
	q.spillFrom = min(q.spillFrom, p.first)
}

func (s *Store) packPage(p *page) {
	p.tighten()
	p.body.fold()
	s.releaseWords(p.body)
}

// spillable pages are unfed, so that acks find theirs in memory, and big enough
// to be worth a summary.
func (s *Store) spillable(q *queue, p *page) bool {
	return p.blob == 0 && !p.body.open && p.first > q.cursor && p.body.len() > s.tuning.pageWords/16
}

// cool shrinks the pages that were not used since the last checkpoint.
func (s *Store) cool(q *queue) {
	kept := q.pages[:0]
	for i := range q.pages {
		p := q.pages[i]
		switch b := p.body; {
		case b == nil:
		case b.touched:
			b.touched = false
		case p.blob != 0 && p.first > q.cursor:
			s.releaseWords(b)
			p.body = nil
		case i == len(q.pages)-1:
			if cap(b.words) > fewWords {
				s.packPage(&p)
			}
		default:
			s.packPage(&p)
			if n := len(kept); n > 0 && s.merge(&kept[n-1], &p) {
				s.markBulky(q, &kept[n-1])
				continue
			}
			if s.spillable(q, &p) {
				s.markBulky(q, &p)
			}
		}
		kept = append(kept, p)
	}
	clear(q.pages[len(kept):])
	q.pages = kept
}

// merge moves the packed page p into its predecessor, if both are small.
func (s *Store) merge(into, p *page) bool {
	b := into.body
	if b == nil || b.open || b.len()+p.body.len() > s.pageWords() {
		return false
	}
	for words := scanWords(p.body.packed, p.first); words.next(); {
		b.push(words.word, words.marks)
		into.noteWord(words.word, words.marks)
	}
	s.packPage(into)
	into.last, into.blob = p.last, 0
	into.count += p.count
	return true
}

// spill writes one frame of the bulky queues' pages, and forgets their bodies.
func (s *Store) spill() error {
	var chosen []*page
	body, left := &s.spilled, s.bulky
	body.reset()
	for len(left) > 0 && len(body.data) < spillBytes {
		q := left[len(left)-1]
		s.save(q)
		i := q.pageFrom(max(q.cursor+1, q.spillFrom))
		for ; i < len(q.pages)-1 && len(body.data) < spillBytes; i++ {
			if p := &q.pages[i]; s.spillable(q, p) {
				s.scratch = p.body.appendTo(s.scratch[:0])
				body.addBlob(s.scratch, nil)
				chosen = append(chosen, p)
			}
		}
		if i < len(q.pages)-1 {
			q.spillFrom = q.pages[i].first
		} else {
			q.spillFrom, left = 0, left[:len(left)-1]
		}
	}
	clear(s.bulky[len(left):])
	s.bulky = left
	if len(chosen) == 0 {
		return nil
	}
	// On failure the pages just stay in memory, until a checkpoint finds them.
	f := frame{kind: framePages, partition: localPartition, first: s.nextPage}
	if err := s.stage(&f, body); err != nil {
		return err
	}
	s.nextPage = f.end()
	if err := s.log.flush(); err != nil {
		s.spilled = sections{} // the writer may still point into it
		return err
	}
	for i, p := range chosen {
		p.blob, p.body = f.first+uint64(i), nil
	}
	return nil
}
