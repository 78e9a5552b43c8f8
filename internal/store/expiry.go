package store

import "math/bits"

const (
	sweepEvery = 200    // ms between sweeps, at least
	sweepPages = 16_384 // pages that one sweep unpacks, at most
	lapseEvery = 1000   // ms between a queue's Lapsed events, at least
	diskGrace  = 30_000 // ms that a page on disk may wait for more of it to fall due
)

// expiry decides, by the clock, which opExpire records to write.
type expiry struct {
	nextDue     int64 // no unfed message is due before this; 0 = never
	lastSweep   int64
	sweepFrom   int // in queueList, so that a busy queue cannot starve the others
	wantedPages []pageRead
}

// startExpiry lets sweeps begin. Before the engine has read the backlogs, an
// Expired event would count messages that it never knew of.
func (s *Store) startExpiry() {
	if !s.inUse.Load() {
		s.inUse.Store(true)
		s.ring()
	}
}

func (s *Store) expireAt(q *queue, deadline int64) {
	if deadline != 0 {
		q.soonest, s.nextDue = earlier(q.soonest, deadline), earlier(s.nextDue, deadline)
	}
}

// sweepAt gives the time of the next sweep, or 0.
func (s *Store) sweepAt(now int64) int64 {
	if s.nextDue == 0 || s.following() || (s.replica == nil && (!s.inUse.Load() || s.firstJournal.Load() == nil)) {
		return 0
	}
	s.lastSweep = min(s.lastSweep, now) // the clock may have been set back
	return max(s.nextDue, s.lastSweep+sweepEvery)
}

// sweep returns a batch that expires what is due, or nil.
func (s *Store) sweep(now int64) *batch {
	b := new(batch)
	s.lastSweep, s.nextDue = now, 0
	budget, start := sweepPages, s.sweepFrom
	for i := range s.queueList {
		slot := (start + i) % len(s.queueList)
		q := s.queueList[slot]
		if q.soonest != 0 && q.soonest <= now && budget > 0 {
			budget = s.sweepQueue(q, b, now, budget)
			s.sweepFrom = slot + 1
		}
		s.nextDue = earlier(s.nextDue, q.soonest)
	}
	if len(b.records) == 0 {
		return nil
	}
	return b
}

// sweepQueue leaves q.soonest due while it finds work, so that the next sweep
// looks again whether or not the records get written.
func (s *Store) sweepQueue(q *queue, b *batch, now int64, budget int) int {
	q.soonest = 0
	var lapses int64
	for i := q.pageFrom(q.cursor + 1); i < len(q.pages); i++ {
		p := &q.pages[i]
		lapses = earlier(lapses, p.lapseTime(q.cursor, now))
		due := s.dueTime(q, i)
		q.soonest = earlier(q.soonest, due)
		switch {
		case due == 0 || due > now:
			continue
		case p.first > q.cursor && p.allDue(now):
			budget--
		case budget <= 0:
			continue
		case p.body == nil:
			if len(s.wantedPages) < readPages {
				s.wantedPages = append(s.wantedPages, pageRead{q: q, first: p.first, blob: p.blob})
			}
			continue
		default:
			budget -= 1 + p.body.len()/32
		}
		b.records = appendNumbers(b.records, opExpire, q.id, max(q.cursor, p.first-1), p.last)
	}
	if lapses != 0 {
		s.remind(q, lapses, now)
	}
	return budget
}

// lapseTime says when a message with MarkNotify after cursor may be due, or 0.
// If that is now, one is.
func (p *page) lapseTime(cursor uint64, now int64) (lapses int64) {
	if p.lapses == 0 || p.lapses > now || p.body == nil {
		return p.lapses
	}
	if p.tighten(); p.count > 0 && p.first > cursor {
		return p.lapses
	}
	p.words(cursor, func(w word, m wordMarks) bool {
		if w.above(cursor)&m.notify != 0 {
			lapses = earlier(lapses, w.deadline)
		}
		return true
	})
	return lapses
}

// remind sends Lapsed if it is time, and plans the next look.
func (s *Store) remind(q *queue, lapses, now int64) {
	q.lapsedAt = min(q.lapsedAt, now) // the clock may have been set back
	if lapses <= now && now >= q.lapsedAt+lapseEvery {
		q.lapsedAt = now
		if j := s.journalOf(q); j != nil && !j.out.clogged {
			s.emit(j, eventLapsed, q.id, 0)
		}
	}
	q.soonest = earlier(q.soonest, max(lapses, q.lapsedAt+lapseEvery))
}

// journalOf gives the journal that hears of a queue's expiry; in replay and on a follower, nil.
func (s *Store) journalOf(q *queue) *Journal {
	if q.journal != nil || s.following() {
		return q.journal
	}
	return s.firstJournal.Load()
}

func (p *page) allDue(now int64) bool { return !p.lasting && p.latest <= now }

// dueTime says when to look at a page's unfed messages, or 0.
func (s *Store) dueTime(q *queue, i int) int64 {
	p := &q.pages[i]
	switch {
	case p.soonest == 0 || p.count == 0:
		return 0
	case p.body == nil:
		return p.soonest + min((p.latest-p.soonest)/4, diskGrace)
	case p.first > q.cursor:
		return p.soonest
	}
	s.openPage(q, i)
	var due int64
	for k, w := range p.body.words {
		if w.above(q.cursor)&^p.body.marksAt(k).notify != 0 {
			due = earlier(due, w.deadline)
		}
	}
	return due
}

// expire applies opExpire.
func (s *Store) expire(q *queue, after, through uint64, now int64) {
	s.change(q)
	var unfed int64
	for i := q.pageFrom(after + 1); i < len(q.pages) && q.pages[i].first <= through; {
		p := &q.pages[i]
		before := p.count
		if p.first > max(after, q.cursor) && p.last <= through && p.allDue(now) {
			unfed += int64(p.count)
			p.count = 0
		} else {
			inUse := p.body != nil && p.body.open
			if !s.openPage(q, i) {
				continue
			}
			unfed += p.expire(after, through, now, q.cursor)
			if !inUse {
				s.packPage(p)
				s.markBulky(q, p)
			}
		}
		q.backlog -= int64(before - p.count)
		s.backlog -= int64(before - p.count)
		if p.count == 0 {
			s.dropPage(q, i)
		} else {
			i++
		}
	}
	s.upkeep.freed = true
	if unfed == 0 {
		return
	}
	if j := s.journalOf(q); j != nil {
		s.counts.Expired += unfed
		s.emit(j, eventExpired, q.id, unfed)
	}
	s.dropUnfed(q, unfed)
}

// expire removes what is due from an open page, and counts those after cursor.
func (p *page) expire(after, through uint64, now int64, cursor uint64) (unfed int64) {
	p.soonest, p.latest, p.lapses, p.lasting, p.marks = 0, 0, 0, false, 0
	for i := range p.body.words {
		w, m := &p.body.words[i], p.body.marksAt(i)
		if gone := w.above(after) &^ w.above(through) &^ m.notify; gone != 0 && w.deadline != 0 && w.deadline <= now {
			unfed += int64(bits.OnesCount64(gone & w.above(cursor)))
			p.count -= int32(bits.OnesCount64(gone))
			w.bits &^= gone
			p.blob = 0
		}
		p.noteWord(*w, m)
	}
	return unfed
}
