package store

import (
	"math"
	"slices"
)

// feeds is the work of bringing queues that are behind up to date.
type feeds struct {
	ready   []*queue // may have credit and unfed messages
	stalled []*queue // wait for their journal to be polled
	cold    []*queue // wait for the reader
	clogged []*Journal
	recalls []recall // wait for the reader
	recent  recentBatches
	ids     []uint64
}

func (q *queue) canFeed() bool { return q.messages > 0 && q.bytes > 0 && !q.journal.out.clogged }

// steerFeed applies a Request or Rewind.
func (s *Store) steerFeed(j *Journal, c *control) {
	rewind := c.kind == controlRewind
	if rewind {
		s.emit(j, eventRewound, c.queue, 0)
	}
	if s.following() {
		return
	}
	q := s.summon(c.queue)
	if q == nil {
		return
	}
	if q.journal != j {
		q.journal, q.live = j, false
	}
	if q.requested = !rewind; q.requested {
		q.messages, q.bytes = addCredit(q.messages, c.messages), addCredit(q.bytes, c.bytes)
	} else {
		s.resetFeed(q, min(c.after, s.nextID-1))
	}
	s.review(q)
}

func (s *Store) resetFeed(q *queue, after uint64) {
	q.messages, q.bytes, q.cursor, q.live = 0, 0, after, false
	q.unfed = s.countAfter(q, after)
	q.version++
	for i := range q.pages {
		s.expireAt(q, q.pages[i].firstDeadline())
	}
}

func (s *Store) endFeed(q *queue) {
	q.journal, q.requested = nil, false
	s.resetFeed(q, 0)
	s.republish(q)
}

func addCredit(have, more int64) int64 {
	if more = max(more, 0); have > math.MaxInt64-more {
		return math.MaxInt64
	}
	return have + more
}

// review takes the next step for a queue whose credit or messages changed.
func (s *Store) review(q *queue) {
	switch {
	case q.journal == nil || q.live:
	case q.unfed == 0:
		q.live = true
		s.emit(q.journal, eventBehind, q.id, 0)
	case q.messages > 0 && q.bytes > 0 && !q.waiting:
		q.waiting = true
		s.ready = append(s.ready, q)
	}
}

// leaveUnfed notes that the message being applied must reach q later.
func (s *Store) leaveUnfed(q *queue, a *application) {
	q.unfed++
	s.expireAt(q, a.deadline)
	if q.requested {
		s.recent.keep(a.batch, q)
	}
	if q.live {
		q.live = false
		s.emit(q.journal, eventBehind, q.id, 1)
		s.review(q)
	}
}

// dropUnfed notes that messages after the cursor are gone.
func (s *Store) dropUnfed(q *queue, count int64) {
	q.unfed -= count
	q.version++ // a read under way may have them
	s.review(q)
}

func (s *Store) feedLate(q *queue, id uint64, data []byte) {
	q.unfed--
	s.address(q, id, len(data))
	s.emitMessage(q.journal, id, data)
}

// feedReady feeds what it can from memory, and passes the rest to the reader.
func (s *Store) feedReady() {
	before := len(s.clogged)
	s.clogged = slices.DeleteFunc(s.clogged, func(j *Journal) bool {
		j.out.clogged = !j.closed && j.unpolled.Load() >= s.bufferBytes.Load()
		return !j.out.clogged
	})
	if len(s.clogged) < before {
		s.ready, s.stalled = append(s.ready, s.stalled...), s.stalled[:0]
		s.resumeScans()
	}
	for _, q := range s.ready {
		s.feedRecent(q)
		switch {
		case q.unfed == 0 || q.messages <= 0 || q.bytes <= 0:
			q.waiting = false
			s.review(q)
		case q.journal.out.clogged:
			s.stalled = append(s.stalled, q)
		default:
			s.cold = append(s.cold, q)
		}
	}
	clear(s.ready)
	s.ready = s.ready[:0]
	s.recent.trim(s.tuning.recentBytes())
}

func (s *Store) feedRecent(q *queue) {
	for limit := 1; len(s.recent.batches) > 0 && q.unfed > 0 && q.canFeed(); limit = 512 {
		if s.ids, _ = s.unfedIDs(q, s.ids[:0], int(min(int64(limit), q.messages))); len(s.ids) == 0 {
			return
		}
		for _, id := range s.ids {
			data, ok := s.recent.blob(id)
			if !ok || !q.canFeed() {
				return
			}
			s.feedLate(q, id, data)
		}
	}
}
