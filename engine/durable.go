package engine

import (
	"fmt"
	"slices"
)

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

// createQueue logs the queue before any other loop can learn of it.
func (l *Loop) createQueue(s *subscription) {
	queue := l.engine.options.Store.NewID()
	l.journal.CreateQueue(queue, appendDefinition(nil, s))
	l.submit()
	s.queue.Store(queue)
}

func (s *subscription) openFeed() {
	s.feed = &feed{window: feedWindowMin, behind: true}
	s.loop.feeds[s.queue.Load()] = s
}

// becomeDurable follows the first persistent sharer of a group. The backlog
// goes into holds and not the queue, where newer messages may be already. The
// feed waits for those that other loops routed before they knew.
func (s *subscription) becomeDurable() {
	if s.feed != nil || s.closed.Load() || s.queue.Load() == 0 {
		return
	}
	s.openFeed()
	for position, e, _ := s.backlog.Next(0); e != nil; position, e, _ = s.backlog.Next(position + 1) {
		e.id, e.kind = s.hold(e.message), inHold
	}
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

// forget removes an entry's message from the store. Any loop may call it.
func (l *Loop) forget(s *subscription, id uint64, kind entryKind) {
	switch kind {
	case inQueue:
		l.journal.Ack(s.queue.Load(), id)
	case inHold:
		l.journal.Release(s.queue.Load(), uint32(id))
	}
}

// refill asks the store for more, or gives the cache up if nobody is there.
func (s *subscription) refill() {
	f, l := s.feed, s.loop
	if s.closed.Load() || f.settlingIn {
		return
	}
	ready := s.backlog.ReadyLen()
	if !s.connected() {
		if f.requested && ready == s.backlog.Len() {
			s.rewind()
		}
		return
	}
	if f.requested && ready == 0 && (f.messages <= f.window/2 || f.bytes <= f.window*feedEntryBytes/2) {
		f.window = min(2*f.window, feedWindowMax)
	}
	if l.memoryTight {
		f.window = feedWindowMin
	}
	// Entries in flight are bounded by their consumers, so only ready ones
	// count here; their bytes are taken to be average.
	messages := f.window - ready - f.messages
	bytes := f.window*feedEntryBytes - s.bytes*ready/max(s.backlog.Len(), 1) - f.bytes
	if messages < f.window/2 && bytes < f.window*feedEntryBytes/2 {
		return
	}
	messages, bytes = max(messages, 0), max(bytes, 0)
	f.messages += messages
	f.bytes += bytes
	f.requested = true
	l.journal.Request(s.queue.Load(), messages, bytes)
}

// rewind leaves the backlog to the store alone. Nothing may be in flight.
func (s *subscription) rewind() {
	for position, e, _ := s.backlog.Next(0); e != nil; position, e, _ = s.backlog.Next(position + 1) {
		if e.kind == inQueue {
			s.remove(position, e.message)
		}
	}
	f := s.feed
	f.window, f.messages, f.bytes = feedWindowMin, 0, 0
	f.requested, f.behind = false, true
	f.rewinds++
	s.loop.journal.Rewind(s.queue.Load())
}

// feedEvents is a Loop as its journal sees it.
type feedEvents Loop

func (events *feedEvents) Committed(ticket uint64) {
	l := (*Loop)(events)
	l.committed = ticket
	l.retryPublishers = true
	done := 0
	for ; done < len(l.commitWaiters) && l.commitWaiters[done].ticket <= ticket; done++ {
		l.commitWaiters[done].waiter.OnCommit()
	}
	l.commitWaiters = slices.Delete(l.commitWaiters, 0, done)
}

// decode can fail only by a fault of Rota's own, since records have checksums.
func (l *Loop) decode(data []byte) *Message {
	if err := l.view.Decode(data); err != nil {
		panic(fmt.Sprintf("engine: message from the store: %v", err))
	}
	return &l.view
}

func (events *feedEvents) Message(queues []uint64, id uint64, data []byte) {
	l := (*Loop)(events)
	m := l.decode(data)
	for _, queue := range queues {
		s := l.feeds[queue]
		if s == nil || s.feed.rewinds > 0 {
			continue
		}
		s.feed.messages--
		s.feed.bytes -= len(data)
		s.markDue()
		s.accept(m, id, inQueue)
	}
	l.endRouting()
}

func (events *feedEvents) Behind(queue uint64, behind bool) {
	if s := events.feeds[queue]; s != nil && s.feed.rewinds == 0 {
		s.feed.behind = behind
		s.reschedule()
	}
}

func (events *feedEvents) Rewound(queue uint64) {
	if s := events.feeds[queue]; s != nil {
		s.feed.rewinds--
	}
}

func (events *feedEvents) Recalled(owner uint64, slot uint32, data []byte) {
	l := (*Loop)(events)
	switch r := l.recalls[owner]; {
	case r == nil:
	case data == nil:
		r.Recalled(slot, nil)
	default:
		r.Recalled(slot, l.decode(data))
		l.endRouting()
	}
}

// Expired may come to any loop, so each is asked whether the queue is its own.
func (events *feedEvents) Expired(queue uint64, count int64) {
	l := (*Loop)(events)
	l.stats.Dropped[DropExpired] += uint64(count)
	for _, peer := range l.engine.loops {
		l.call(peer, func() {
			if s := peer.feeds[queue]; s != nil {
				s.countDrops(DropExpired, uint64(count))
			}
		})
	}
}

func (events *feedEvents) Deleted(queue uint64, backlog int64) {
	l := (*Loop)(events)
	if s := l.deleting[queue]; s != nil {
		delete(l.deleting, queue)
		l.reportEnded(s, backlog)
	}
}
