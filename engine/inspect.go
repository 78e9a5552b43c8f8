package engine

import (
	"math"
	"time"

	"github.com/rotamq/rota/ring"
)

// Info describes a subscription at one moment.
type Info struct {
	Handle Handle
	// Serial is unique on the handle's loop, for as long as the engine runs.
	Serial   uint64
	Key      Key
	Filter   string
	Selector string
	Policy   string
	// Terms are those in force, and OwnTerms the ones that are not the policy's.
	Terms, OwnTerms Terms
	// Queue is 0 unless it is durable.
	Queue                             uint64
	Shared, Exclusive, Administrative bool

	// Consumers counts the connected members, and Remote those of them that are on other nodes.
	Consumers, Remote int
	// Spans says that every node has this group, each with a part of the backlog.
	Spans bool
	// Backlog counts the messages that are not in the store's queue, in flight
	// too. BacklogHigh, Oldest and Published are likewise to be merged with the
	// store's figures. Oldest is right to about a second, and zero if unknown.
	Backlog, BacklogHigh int
	Oldest               time.Time
	Published            uint64
	InFlight             int
	// MaxMessages is the limit in force, or 0 for none.
	MaxMessages int64
	// Refused counts the publishes that it turned away.
	Refused uint64
	Dropped [dropReasons]uint64 // by DropReason
}

// Subscriptions appends this loop's subscriptions to page, looking at no more
// than limit places from one on. next is 0 after the last.
func (l *Loop) Subscriptions(page []Info, from, limit int) (_ []Info, next int) {
	next = min(from+limit, len(l.all))
	for _, s := range l.all[min(from, next):next] {
		if s != nil && !s.ended.Load() {
			page = append(page, Handle{s}.Info())
		}
	}
	if next == len(l.all) {
		next = 0
	}
	return page, next
}

// Find returns this loop's subscriptions with a key. A JMS client's durable
// and non-durable ones can have the same.
func (l *Loop) Find(key Key) (found []Handle) {
	for _, s := range l.all {
		if s != nil && s.key == key && !s.ended.Load() {
			found = append(found, Handle{s})
		}
	}
	return found
}

// Lookup returns this loop's subscription with a Serial, unless it has ended.
func (l *Loop) Lookup(serial uint64) (_ Handle, found bool) {
	if slot := serial & math.MaxUint32; slot < uint64(len(l.all)) {
		if s := l.all[slot]; s != nil && s.generation == uint32(serial>>32) && !s.ended.Load() {
			return Handle{s}, true
		}
	}
	return Handle{}, false
}

// Members lists the client IDs of the connected consumers.
func (h Handle) Members() (clientIDs []string) {
	s := h.sub
	if s.group == nil {
		if s.sole.attached {
			clientIDs = append(clientIDs, s.sole.consumer.clientID)
		}
		return clientIDs
	}
	for _, member := range s.group.members {
		clientIDs = append(clientIDs, member.consumer.clientID)
	}
	return clientIDs
}

// Ended reports whether the subscription is gone.
func (h Handle) Ended() bool { return h.sub.ended.Load() }

// Info describes the subscription.
func (h Handle) Info() Info {
	s := h.sub
	info := Info{
		Handle: h, Serial: uint64(s.generation)<<32 | uint64(s.slot), Key: s.key, Filter: s.filter, Queue: s.durableQueue(), Terms: s.terms(),
		Published: s.offered, InFlight: s.inFlight(), Refused: s.refusals.Load(),
	}
	if info.Spans = s.spans(); info.Spans {
		info.Remote = int(s.part.proxies.Load())
	}
	if s.sieve != nil {
		info.Selector = selectorText(s.sieve.selector)
	}
	if g := s.group; g != nil {
		s.loop.engine.mu.Lock()
		info.Administrative, info.Consumers = g.administrative, g.attached
		s.loop.engine.mu.Unlock()
		info.Shared, info.Exclusive = !g.exclusive, g.exclusive
	} else if s.sole.attached {
		info.Consumers = 1
	}
	if c := s.contract.Load(); c != nil {
		info.Policy, info.OwnTerms = c.policy.Name, c.own
	}
	if drops := s.drops.Load(); drops != nil {
		for reason := range drops {
			info.Dropped[reason] = drops[reason].Load()
		}
	}
	s.describeBacklog(&info)
	return info
}

func (s *subscription) describeBacklog(info *Info) {
	if s.feed != nil {
		info.MaxMessages, info.Backlog = max(info.Terms.MaxMessages, 0), s.held()
		return
	}
	info.MaxMessages, info.Backlog, info.BacklogHigh = int64(s.limit), s.backlog.Len(), int(s.high)
	if s.care != nil {
		if s.care.ages = s.liveAges(); len(s.care.ages) > 0 {
			info.Oldest = time.UnixMilli(s.care.ages[0].at)
		}
	}
}

// inFlight counts the deliveries that consumers have yet to settle.
func (s *subscription) inFlight() int {
	if s.group == nil || s.group.lanes == nil {
		return s.backlog.Len() - s.backlog.ReadyLen() - s.delays.len() - int(s.failing)
	}
	n := -s.group.lanes.originals - int(s.failing)
	for position, e, state := s.backlog.Next(0); e != nil; position, e, state = s.backlog.Next(position + 1) {
		if state == ring.InFlight {
			n++
		}
	}
	return n
}
