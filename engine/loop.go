package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/trie"
)

// A Loop is the part of the engine that one event loop owns.
type Loop struct {
	engine    *Engine
	index     int
	host      Host
	matcher   *trie.Matcher[*subscription]
	trimmedAt time.Duration // on clock
	journal   Journal
	cluster   *cluster // the engine's
	peers     []*Peer  // those that it handles
	serials   uint64
	keeper    Keeper // the cluster's, or nil
	unkept    []unkept
	synced    uint64 // the store's newest ticket, which unkept may hold back

	// Of a cluster with a Catalog.
	catalog       Catalog
	partitions    ClusterJournal // the journal
	epoch, lapses uint64
	uncatalogued  []unkept
	forceWaiters  []forceWaiter
	refusers      map[uint64]func()      // by owner
	staleRewinds  map[uint64]int         // by queue, those of closed feeds that are yet to be answered
	putOff        map[*subscription]bool // groups that changed while it had no lease
	nextTick      []func()

	findPolicy func(name string) (Terms, bool) // as last given to ApplyPolicies

	outboxes []outbox   // by the receiver's index
	inboxes  []*mailbox // by the sender's index

	pools        [sizeClasses]pool
	loans        []*Loan // spare
	routed       ref     // the pooled copy of the borrowed message being routed
	messageBytes int64   // not yet added to the engine's count
	outputBytes  int     // as last reported

	// Work for the next Turn.
	dueConsumers     []*Consumer
	dueSubscriptions []*subscription
	casualties       casualties
	retryPublishers  bool

	paused      []*Publisher // oldest first
	throttled   bool         // no publish is admitted
	overBudget  bool
	memoryTight bool // caches should stay small
	awaitsStore bool // a publisher was paused because the journal was busy
	halts       int  // groups that are becoming durable, for which publishers wait
	draining    bool
	announcing  bool            // other nodes have yet to hear that it is draining
	clogged     []*Consumer     // those that may have output waiting for a full socket
	backed      []*subscription // those whose backlog holds memory

	all         []*subscription // by slot, nil where vacant
	vacant      []int32
	generations uint32
	watched     []*subscription // those with messages to move or to trim
	expireAt    int64           // Unix ms before which none idles out, or 0

	scans     map[uint64]scanner // by token
	lastToken uint64
	halted    []*patrol     // to go on at the next tick
	loanOwner atomic.Uint64 // of the holds behind its entries on loan; set before the first

	feeds           map[uint64]*subscription // durable subscriptions, by queue
	deleting        map[uint64]*subscription // waiting for Feed.Deleted
	recalls         map[uint64]Recaller      // by owner
	committed       uint64
	commitWaiters   []commitWaiter   // by ticket
	retainedChanges []retainedChange // to write with the open batch
	retainedKeys    []byte           // of those, end to end

	arrivals      uint64        // numbers the messages that come to this loop's backlogs
	clock         time.Duration // advances by ticks
	lastTick      time.Time
	ticks         int
	pressureTicks int
	largestStall  atomic.Int64 // read by the other loops

	recipients            []uint64        // scratch
	narrowed, addressed   []*subscription // scratch
	audience              []listener      // scratch
	notice                Message         // scratch
	noticeTopic           []byte          // scratch
	head                  []byte          // scratch
	view                  Message         // scratch, for the store's and retained messages
	opened, lined, buried Message         // scratch, for pooled messages
	direct, queued        Delivery        // scratch

	stats Stats
}

func newLoop(e *Engine, index int, host Host) *Loop {
	return &Loop{
		engine:       e,
		cluster:      e.cluster,
		index:        index,
		host:         host,
		matcher:      e.routes.NewMatcher(),
		journal:      e.options.Store.NewJournal(host.Wake),
		feeds:        make(map[uint64]*subscription),
		deleting:     make(map[uint64]*subscription),
		recalls:      make(map[uint64]Recaller),
		staleRewinds: make(map[uint64]int),
		putOff:       make(map[*subscription]bool),
		refusers:     make(map[uint64]func()),
		scans:        make(map[uint64]scanner),
		lastTick:     host.Now(),
	}
}

// Turn does the work that events have left, and passes on what other loops
// and the store must hear. The host calls it after a round of events.
func (l *Loop) Turn() {
	if l.receiveMail(); l.catalog != nil {
		l.mindCatalog()
	}
	if l.journal.Poll((*feedEvents)(l)); len(l.unkept)+len(l.uncatalogued) > 0 {
		(*feedEvents)(l).Committed(l.synced)
	}
	drain(&l.dueConsumers, (*Consumer).serve)
	drain(&l.dueSubscriptions, (*subscription).serve)
	l.buryCasualties()
	l.updateThrottle()
	if l.awaitsStore && !l.storeBusy() {
		l.awaitsStore, l.retryPublishers = false, true
	}
	if l.retryPublishers {
		l.retryPublishers = false
		l.resumePublishers()
	}
	for _, p := range l.peers {
		p.sendAdverts()
	}
	// The store hears first, so that a record never follows one that another
	// loop wrote in answer to this mail.
	l.submit()
	l.sendMail()
}

// Pending reports whether another Turn has work to do.
func (l *Loop) Pending() bool {
	return len(l.dueConsumers)+len(l.dueSubscriptions) > 0 || l.retryPublishers || l.burialDue()
}

// Tick does what depends on time. The host calls it about ten times a
// second, or once a second while Idle allows.
func (l *Loop) Tick() {
	now := l.host.Now()
	// A stopped process must not look like a stalled consumer.
	elapsed := min(now.Sub(l.lastTick), time.Second)
	l.lastTick = now
	l.clock += elapsed
	drain(&l.backed, func(s *subscription) {
		if s.tick(elapsed) {
			l.backed = append(l.backed, s)
		}
	})
	l.casualties.retry()
	drain(&l.halted, (*patrol).step)
	drain(&l.nextTick, func(f func()) { f() })
	for _, p := range l.peers {
		p.tick()
	}
	l.tendWatched()
	l.expireIdle()
	l.trimPools()
	l.trimMatcher()
	l.relieveMemory()
	l.unblockCycles()
	l.retryPublishers = true
	if l.index == 0 {
		l.sweepRetained()
	}
}

// matcherLife is how long the match cache and the lists made from it may keep ended
// subscriptions in memory, with their clients. The budget no longer counts those.
const matcherLife = 10 * time.Second

func (l *Loop) trimMatcher() {
	if l.clock-l.trimmedAt >= matcherLife {
		l.trimmedAt = l.clock
		l.matcher.Trim()
		clear(l.audience[:cap(l.audience)])
		clear(l.narrowed[:cap(l.narrowed)])
		clear(l.addressed)
	}
}

// Drain pauses every publisher for good, ahead of a shutdown.
func (l *Loop) Drain() {
	if l.draining, l.throttled = true, true; l.cluster != nil {
		l.announceStop()
	}
}

func (l *Loop) nowMilli() int64 { return l.host.Now().UnixMilli() }

func (l *Loop) expired(m *Message) bool { return m.ExpiresAt != 0 && m.ExpiresAt <= l.nowMilli() }

// drain calls f on each item and removes it. Items that f adds stay.
func drain[T any](list *[]T, f func(T)) {
	n := len(*list)
	if n == 0 {
		return
	}
	for i := range n {
		f((*list)[i])
	}
	*list = slices.Delete(*list, 0, n)
}
