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

// Journal is for the protocol's own records, which share the engine's batches.
// Submit, Poll and the queue methods are the engine's.
func (l *Loop) Journal() Journal { return l.journal }

// Committed is the newest ticket that is durable.
func (l *Loop) Committed() uint64 { return l.committed }

// A CommitWaiter is told when a ticket is durable.
type CommitWaiter interface{ OnCommit() }

type commitWaiter struct {
	ticket uint64
	waiter CommitWaiter
}

// AwaitCommit calls w once Committed has reached a ticket just taken.
func (l *Loop) AwaitCommit(ticket uint64, w CommitWaiter) {
	l.commitWaiters = append(l.commitWaiters, commitWaiter{ticket, w})
}

// A Recaller takes back messages that it left in holds.
type Recaller interface {
	// Recalled gets nil for a hold with no message. m dies with the call.
	Recalled(slot uint32, m *Message)
}

// SetRecaller directs the answers to an owner's Journal.Recall; nil ignores them.
func (l *Loop) SetRecaller(owner uint64, r Recaller) {
	if r == nil {
		delete(l.recalls, owner)
		return
	}
	l.recalls[owner] = r
}

// submit hands the open batch to the store.
func (l *Loop) submit() {
	if len(l.retainedChanges) > 0 {
		l.submitWithRetained()
		return
	}
	l.journal.Submit()
}

func (s *subscription) openFeed() {
	s.feed = &feed{window: feedWindowMin, behind: true}
	s.loop.feeds[s.queue.Load()] = s
	s.watchDepth()
}

// becomeDurable follows the first persistent sharer of a group. The backlog
// goes into holds and not the queue, where newer messages may be already. The
// feed waits for those that other loops routed before they knew.
func (s *subscription) becomeDurable() {
	if s.feed != nil || s.closed.Load() || s.queue.Load() == 0 || s.part != nil {
		return
	}
	s.openFeed()
	var view Message // the loop's own may be showing the caller's message
	for position, e, _ := s.backlog.Next(0); e != nil; position, e, _ = s.backlog.Next(position + 1) {
		if e.marks&markCopy != 0 {
			original, _ := s.backlog.At(position - uint64(e.key))
			if original != nil {
				e.id, e.kind = original.id, original.kind
			}
			continue
		}
		s.loop.forget(s, e.id, e.kind) // a loan
		e.id, e.kind = s.hold(e.open(&view)), inHold
	}
	s.refuses.Store(false)
	s.admitAgain()
	s.feed.settlingIn = true
	s.loop.afterAllMail(func() {
		s.feed.settlingIn = false
		drain(&s.feed.whenSettled, func(f func()) { f() })
		s.markDue()
	})
}

func (s *subscription) whenSettledIn(f func()) {
	s.becomeDurable()
	if s.feed != nil && s.feed.settlingIn {
		s.feed.whenSettled = append(s.feed.whenSettled, f)
		return
	}
	f()
}

func (s *subscription) hold(m *Message) (slot uint64) {
	l := s.loop
	s.feed.holds++
	l.head = m.AppendHead(l.head[:0])
	l.journal.HoldNew(s.queue.Load(), s.feed.holds, 0, l.head, m.Payload)
	return uint64(s.feed.holds)
}

// held counts the entries in holds, which come before all that the queue has fed.
func (s *subscription) held() (n int) {
	for position, e, _ := s.backlog.Next(0); e != nil && e.kind != inQueue; position, e, _ = s.backlog.Next(position + 1) {
		if e.kind == inHold && e.counts() {
			n++
		}
	}
	return n
}

// forget removes an entry's message from the store. Any loop may call it.
func (l *Loop) forget(s *subscription, id uint64, kind entryKind) {
	switch kind {
	case inQueue:
		l.journal.Ack(s.queue.Load(), id)
	case lentStored:
		l.journal.Ack(s.part.inbox.queue(), id)
	case inHold:
		l.journal.Release(s.queue.Load(), uint32(id))
	case onLoan:
		if owner := s.loop.loanOwner.Load(); owner != 0 { // or its epoch is over
			l.journal.Release(owner, loanSlot(id))
		}
	}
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
