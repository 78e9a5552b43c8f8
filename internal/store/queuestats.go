package store

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// QueueStats describes a queue's backlog.
type QueueStats struct {
	Backlog     int64
	BacklogHigh int64 // since Open
	Appended    int64 // since Open
	// Oldest is when the oldest message was stored, or zero if there is none. It
	// may be early by a second, or by 1/32 of its age if that is more.
	Oldest time.Time
}

// Plus adds the figures of the same queue in another store.
func (q QueueStats) Plus(other QueueStats) QueueStats {
	if q.Oldest.IsZero() || !other.Oldest.IsZero() && other.Oldest.Before(q.Oldest) {
		q.Oldest = other.Oldest
	}
	return QueueStats{q.Backlog + other.Backlog, q.BacklogHigh + other.BacklogHigh, q.Appended + other.Appended, q.Oldest}
}

// published is a copy of the queues' figures, so that reading them never waits
// for a turn, which may be waiting for the disk.
type published struct {
	mu       sync.Mutex
	queues   []queueFigures // beside Store.queueList
	timeline timeline
}

type queueFigures struct {
	id, oldest              uint64
	backlog, high, appended int64
}

// QueueStats describes every queue, to any goroutine. It includes each batch
// whose Committed was sent, and holds up commits only to copy 40 bytes a queue.
func (s *Store) QueueStats() map[uint64]QueueStats {
	p := &s.published
	p.mu.Lock()
	queues, times := slices.Clone(p.queues), slices.Clone(p.timeline)
	p.mu.Unlock()
	all := make(map[uint64]QueueStats, len(queues))
	for _, q := range queues {
		all[q.id] = q.stats(times)
	}
	return all
}

// StatsOfQueue is QueueStats for one queue, without the copy. It is zero for one that is missing.
func (s *Store) StatsOfQueue(id uint64) QueueStats {
	p := &s.published
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.queues, func(q queueFigures) bool { return q.id == id }); i >= 0 {
		return p.queues[i].stats(p.timeline)
	}
	return QueueStats{}
}

func (q queueFigures) stats(times timeline) QueueStats {
	stats := QueueStats{Backlog: q.backlog, BacklogHigh: q.high, Appended: q.appended}
	if q.backlog > 0 {
		stats.Oldest = time.UnixMilli(times.timeOf(q.oldest))
	}
	return stats
}

// Watch has the store keep a queue's backlog in gauge, in place of any earlier
// one; nil stops that. It is not logged. The gauge includes each batch whose
// Committed was sent, and is left at 0 if the queue is missing or gets deleted.
func (j *Journal) Watch(queue uint64, gauge *atomic.Int64) {
	j.addControl(control{kind: controlWatch, queue: queue, gauge: gauge})
}

func (s *Store) watch(id uint64, gauge *atomic.Int64) {
	if q := s.summon(id); q != nil {
		q.gauge = gauge
		s.republish(q)
	} else if gauge != nil {
		gauge.Store(0)
	}
}

func (q *queue) updateGauge() {
	if q.gauge != nil {
		q.gauge.Store(q.backlog)
	}
}

func (q *queue) countAppend() {
	q.backlog++
	q.appended++
	q.high = max(q.high, q.backlog)
}

// change must come before a record changes q.
func (s *Store) change(q *queue) {
	s.save(q)
	s.republish(q)
}

func (s *Store) republish(q *queue) {
	if !q.changed {
		q.changed = true
		s.changed = append(s.changed, q)
	}
}

// startFigures forgets what replay counted.
func (s *Store) startFigures() {
	for _, q := range s.queueList {
		q.high, q.appended = q.backlog, 0
	}
	s.timelineChanged = true
	s.publishQueues()
}

func (s *Store) publishQueues() {
	if len(s.changed) == 0 && !s.timelineChanged {
		return
	}
	if s.replica != nil {
		s.dropIdleQueues()
	}
	p := &s.published
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queues = slices.Grow(p.queues, max(len(s.queueList)-len(p.queues), 0))[:len(s.queueList)]
	for _, q := range s.changed {
		if !q.changed { // deleted
			continue
		}
		q.changed = false
		q.updateGauge()
		q.findOldest()
		p.queues[q.slot] = queueFigures{q.id, q.oldest, q.backlog, q.high, q.appended}
	}
	clear(s.changed)
	s.changed = s.changed[:0]
	if s.timelineChanged {
		p.timeline, s.timelineChanged = append(p.timeline[:0], s.timeline...), false
	}
}

func (q *queue) findOldest() {
	if q.backlog == 0 {
		return
	}
	p := &q.pages[0]
	if p.body == nil || !p.body.open {
		q.oldest = p.first
		return
	}
	p.words(q.oldest, func(w word, _ wordMarks) bool {
		if w.bits != 0 {
			q.oldest = w.lowest()
		}
		return w.bits == 0
	})
}
