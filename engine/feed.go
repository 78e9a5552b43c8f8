package engine

// A durable subscription's backlog is only a cache of its queue in the store.
// The cache starts small and doubles while the consumers keep up.
const (
	feedWindowMin  = 16
	feedWindowMax  = 32768
	feedEntryBytes = 256 // of credit for each message of the window
)

// A feed is the flow from the store into one subscription.
type feed struct {
	window int
	// Credit that the store has not used.
	messages, bytes int
	rewinds         int  // not yet answered; until then events are stale
	requested       bool // since the last rewind
	behind          bool
	// skipped is set once messages that no member wanted were let go from the
	// cache, to make way for later ones.
	skipped bool
	// After a rewind: the messages that were in flight, which come again, and
	// the failures of those that were let go.
	stillOut map[uint64]bool
	failures map[uint64]uint16

	// In a cluster, as last told to the journal.
	scope  Scope
	tenure uint64
	// What was lent from before this position may be with a node whose epoch has ended.
	suspect  uint64
	doubting bool // a rewind is due at the next tick

	patrols []*patrol // the first is under way, and the feed is stopped meanwhile

	// A group that became durable keeps what it had until then in holds.
	holds       uint32
	settlingIn  bool
	whenSettled []func()
}

func (s *subscription) openFeed() {
	s.feed = &feed{window: feedWindowMin, behind: true}
	s.loop.feeds[s.queue.Load()] = s
	s.watchDepth()
}

// refill asks the store for more, or gives the cache up if nobody is there.
func (s *subscription) refill() {
	f, l := s.feed, s.loop
	if !s.draws() {
		return
	}
	if !f.requested && s.discards.Load() {
		s.trim() // before a consumer can get what should have gone
	}
	if s.closed.Load() || f.settlingIn || len(f.patrols) > 0 {
		return
	}
	if !s.connected() {
		if f.requested && s.backlog.ReadyLen()+s.delays.len() == s.backlog.Len() {
			s.rewind()
		}
		return
	}
	before := f.window
	hungry := s.cached() == 0 || s.group != nil && s.group.picky > 0 && s.somebodyWaits() && s.failing == 0
	if hungry && (f.requested || s.cached() > 0) && (f.messages <= f.window/2 || f.bytes <= f.window*feedEntryBytes/2) {
		if f.window == feedWindowMax || l.memoryTight {
			s.skipUnwanted()
		}
		f.window = min(2*f.window, feedWindowMax)
	}
	if l.memoryTight {
		f.window = feedWindowMin
	}
	// Entries in flight are bounded by their consumers, so only ready ones
	// count here; their bytes are taken to be average.
	ready := s.cached()
	messages := f.window - ready - f.messages
	bytes := f.window*feedEntryBytes - s.bytes*ready/max(s.backlog.Len(), 1) - f.bytes
	messages, bytes = max(messages, 0), max(bytes, 0)
	if messages >= f.window/2 || bytes >= f.window*feedEntryBytes/2 || hungry && f.dry() && messages+bytes > 0 {
		f.messages += messages
		f.bytes += bytes
		f.requested = true
		l.journal.Request(s.queue.Load(), messages, bytes)
	}
	if hungry && f.dry() && f.window != before {
		s.markDue() // a wider window may yet reach past what nobody wants
	}
}

// cached counts the entries that no consumer's room bounds.
func (s *subscription) cached() int {
	n := s.backlog.ReadyLen() + int(s.failing)
	if s.group != nil && s.group.lanes != nil {
		n += s.group.lanes.queued
	}
	return min(n, s.backlog.Len())
}

// dry reports that the store can send nothing until it gets more credit.
func (f *feed) dry() bool { return f.messages <= 0 || f.bytes <= 0 }

// letGo reports whether the store has e, which then leaves the cache.
func (f *feed) letGo(e *entry) bool {
	if e.kind == inQueue && e.failures > 0 {
		if f.failures == nil {
			f.failures = make(map[uint64]uint16)
		}
		f.failures[e.id] = e.failures
	}
	return e.kind == inQueue
}

// rewind empties the cache, and starts the feed again from the oldest message.
func (s *subscription) rewind() {
	f := s.feed
	s.removeIf(func(_ uint64, e *entry) bool { return f.letGo(e) })
	if s.delays != nil {
		s.delays.rereadAt = 0
	}
	f.stillOut = nil
	for position, e, _ := s.backlog.Next(0); e != nil; position, e, _ = s.backlog.Next(position + 1) {
		if e.kind == inQueue {
			if f.stillOut == nil {
				f.stillOut = make(map[uint64]bool)
			}
			f.stillOut[e.id] = true
		}
	}
	f.window, f.messages, f.bytes = feedWindowMin, 0, 0
	f.requested, f.behind, f.skipped = false, true, false
	f.rewinds++
	s.loop.journal.Rewind(s.queue.Load())
	if s.connected() {
		s.reschedule()
		s.markDue()
	}
}

// fed takes the queue's next message.
func (s *subscription) fed(m *Message, id uint64) {
	f, e := s.feed, entry{id: id, kind: inQueue}
	if f.stillOut[id] {
		delete(f.stillOut, id)
		return
	}
	if len(f.failures) > 0 {
		e.failures = f.failures[id]
		delete(f.failures, id)
	}
	s.accept(m, &e)
}
