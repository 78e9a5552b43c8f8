package engine

import (
	"container/heap"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// unsettledBytesMax keeps one consumer with a wide window from taking a
	// subscription's whole limit with it when it stalls.
	unsettledBytesMax = 16 << 20
	// transitBytesMax bounds what other loops may send a consumer before they
	// can learn that its socket is full.
	transitBytesMax = 512 << 10
	// stepsMax bounds one consumer's part of a turn.
	stepsMax = 8192
)

// A Consumer is one client's room for messages, shared by all its members.
// Groups on other loops take room with atomic operations, so that none can
// hoard credit that another could use.
type Consumer struct {
	loop *Loop
	sink Sink

	// Any loop.
	credit    atomic.Int32 // deliveries above QoS 0 that may still be sent
	blocked   atomic.Bool  // offline, or its socket is full
	wanted    atomic.Bool  // some member is parked
	unsettled atomic.Int64 // bytes
	transit   atomic.Int64 // bytes

	// Its own loop. Freed room is made public once per turn, and only if a
	// group on another loop could use it: an atomic write waits for all the
	// writes before it, which costs far more than the operation itself.
	due          bool // in loop.dueConsumers
	remote       bool // it is a proxy's
	clogged      bool // in loop.clogged
	yielding     bool // a group on another loop has first refusal
	inSeries     bool // within Loop.SeriesRoom
	freedCredit  int32
	remoteGroups int32
	outstanding  int32 // deliveries that it has been handed and must settle
	inboxes      int32 // of its members
	starved      int32 // unshared subscriptions whose next message is still in the store
	turn         uint32
	freedBytes   int64
	freedTransit int64
	ranked       ranking         // unshared subscriptions with a message ready
	replays      []*subscription // unshared subscriptions replaying, oldest first
	members      []*Member       // the attached ones
	progressAt   time.Duration   // on the loop's clock
	clientID     string
}

// InitConsumer readies c, which is then blocked and has no credit.
func (l *Loop) InitConsumer(c *Consumer, clientID string, sink Sink) {
	c.loop, c.clientID, c.sink = l, clientID, sink
	c.blocked.Store(true)
}

// Grant changes the number of deliveries above QoS 0 that may be sent.
func (c *Consumer) Grant(credit int) {
	if credit < 0 {
		c.credit.Add(c.freedCredit + int32(credit))
		c.freedCredit = 0
		return
	}
	c.freedCredit += int32(credit)
	c.noteProgress()
}

// SetBlocked stops or restarts all deliveries, but for those that other loops
// have already sent. It may be called from Sink.Deliver.
func (c *Consumer) SetBlocked(blocked bool) {
	switch was := c.blocked.Swap(blocked); {
	case was && !blocked:
		c.noteProgress()
	case blocked && !was && c.unsettledBytes() == 0:
		c.progressAt = c.loop.clock // it has taken everything until now
	}
	if blocked && !c.clogged {
		c.clogged = true
		c.loop.clogged = append(c.loop.clogged, c)
	}
}

func (c *Consumer) noteProgress() {
	c.progressAt = c.loop.clock
	c.markDue()
}

func (c *Consumer) idleFor() time.Duration { return c.loop.clock - c.progressAt }

func (c *Consumer) markDue() {
	if !c.due {
		c.due = true
		c.loop.dueConsumers = append(c.loop.dueConsumers, c)
	}
}

// idle reports that a new message would be next, and could be written.
func (c *Consumer) idle() bool {
	return len(c.ranked)+len(c.replays)+int(c.starved) == 0 && !c.blocked.Load()
}

func transitCost(m *Message) int { return m.size() + 16 }

// reserve takes room for m, if there is any, on behalf of any loop.
func (c *Consumer) reserve(from *Loop, m *Message, qos uint8) bool {
	settles := qos > 0
	switch {
	case c.blocked.Load():
		return false
	case from != c.loop:
		return c.reserveFromAfar(m, settles)
	case !settles:
		return true
	case c.unsettledBytes() >= unsettledBytesMax:
		return false
	case c.freedCredit > 0 && c.freedCredit+c.credit.Load() > 0:
		c.freedCredit--
	case !c.takeCredit():
		return false
	}
	c.freedBytes -= int64(m.size())
	return true
}

func (c *Consumer) reserveFromAfar(m *Message, settles bool) bool {
	if c.transit.Load() >= transitBytesMax {
		return false
	}
	if settles {
		if c.unsettled.Load() >= unsettledBytesMax || !c.takeCredit() {
			return false
		}
		c.unsettled.Add(int64(m.size()))
	}
	c.transit.Add(int64(transitCost(m)))
	return true
}

func (c *Consumer) unsettledBytes() int64 { return c.unsettled.Load() - c.freedBytes }

func (c *Consumer) publishRoom() {
	if c.freedCredit != 0 {
		c.credit.Add(c.freedCredit)
	}
	if c.freedBytes != 0 {
		c.unsettled.Add(-c.freedBytes)
	}
	if c.freedTransit != 0 {
		c.transit.Add(-c.freedTransit)
	}
	c.freedCredit, c.freedBytes, c.freedTransit = 0, 0, 0
}

func (c *Consumer) takeCredit() bool {
	for {
		credit := c.credit.Load()
		if credit <= 0 {
			return false
		}
		if c.credit.CompareAndSwap(credit, credit-1) {
			return true
		}
	}
}

// serve offers the consumer's room to its subscriptions.
func (c *Consumer) serve() {
	c.due = false
	if c.remoteGroups > 0 {
		c.publishRoom()
	}
	if c.inboxes > 0 {
		c.advertiseWindows()
	}
	if (len(c.members) > 1 || c.inboxes > 0) && !c.yielding && c.wanted.Load() && !c.blocked.Load() {
		c.offerFirstRefusal()
	}
	if !c.yielding {
		c.serveAll()
	}
}

// offerFirstRefusal lets the consumer's waiting groups go first in turn, as
// the nearest subscription with a backlog would otherwise take all the room.
func (c *Consumer) offerFirstRefusal() {
	for int(c.turn) < len(c.members) {
		member := c.members[c.turn]
		c.turn++
		if !member.wanted.Load() {
			continue
		}
		member.wanted.Store(false)
		if s := member.sub; s.loop == c.loop {
			s.unpark(member)
			s.dispatch()
		} else {
			c.yielding = true
			c.loop.post(s.loop, op{kind: opFirstRefusal, member: member})
		}
		return
	}
	// After the last group it is the unshared subscriptions' turn.
	c.turn = 0
}

func (c *Consumer) serveAll() {
	if c.blocked.Load() {
		return
	}
	c.serveUnshared()
	if !c.wanted.Load() {
		return
	}
	c.wanted.Store(false)
	for _, member := range c.members {
		if !member.wanted.Load() {
			continue
		}
		member.wanted.Store(false)
		if s := member.sub; s.loop == c.loop {
			s.unpark(member)
		} else {
			c.loop.post(s.loop, op{kind: opRoom, member: member})
		}
	}
}

// serveUnshared sends retained messages first, then the backlogs merged into
// the order of publication.
func (c *Consumer) serveUnshared() {
	for range stepsMax {
		var s *subscription
		switch {
		case len(c.replays) > 0:
			s = c.replays[0]
		case len(c.ranked) > 0 && c.starved == 0:
			s = c.ranked[0].sub
		default:
			return
		}
		result := s.step()
		if result == noRoom {
			return
		}
		c.rank(s)
		if s.feed != nil {
			s.markDue() // to refill its cache
		}
		if result == nothingReady && s.replay != nil {
			break // a long search for retained messages goes on next turn
		}
	}
	c.markDue()
}

// rank files an unshared subscription by its first ready message.
func (c *Consumer) rank(s *subscription) {
	_, first := s.backlog.FirstReady()
	live := s.sole.attached
	if starved := live && first == nil && s.feed != nil && s.feed.behind && s.part == nil; starved != s.starved {
		s.starved = starved
		if starved {
			c.starved++
		} else {
			c.starved--
		}
	}
	var id uint64
	if first != nil {
		if id = first.id; s.part != nil && first.kind.stored() {
			// Partitions have no order in common, so such subscriptions take turns.
			c.loop.arrivals++
			id = c.loop.arrivals
		}
	}
	i := int(s.place) - 1
	switch {
	case live && first != nil && i >= 0:
		c.ranked[i].id = id
		if len(c.ranked) > 1 {
			heap.Fix(&c.ranked, i)
		}
	case live && first != nil:
		c.ranked = append(c.ranked, rank{s, id})
		s.place = int32(len(c.ranked))
		heap.Fix(&c.ranked, len(c.ranked)-1)
	case i >= 0:
		heap.Remove(&c.ranked, i)
	}
}

func (c *Consumer) dropReplay(s *subscription) {
	// They end oldest first, and a search for each of thousands would be quadratic.
	if len(c.replays) > 1 && c.replays[0] == s {
		c.replays[0], c.replays = nil, c.replays[1:]
		return
	}
	c.replays = slices.DeleteFunc(c.replays, func(other *subscription) bool { return other == s })
}

// drainsFullSubscription reports whether a full subscription is waiting for
// this consumer's acknowledgements.
func (c *Consumer) drainsFullSubscription() bool {
	return c.unsettledBytes() > 0 &&
		slices.ContainsFunc(c.members, func(member *Member) bool {
			s := member.sub
			return s.full.Load() || s.spans() && s.part.fullElsewhere.Load() != nil
		})
}

type rank struct {
	sub *subscription
	id  uint64
}

// A ranking is a heap. Entries are added by append and heap.Fix, because
// heap.Push would allocate.
type ranking []rank

func (r ranking) Len() int           { return len(r) }
func (r ranking) Less(i, j int) bool { return r[i].id < r[j].id }
func (r ranking) Push(any)           { panic("engine: ranking.Push is not used") }

func (r ranking) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	r[i].sub.place, r[j].sub.place = int32(i+1), int32(j+1)
}

func (r *ranking) Pop() any {
	last := len(*r) - 1
	(*r)[last].sub.place = 0
	(*r)[last] = rank{}
	*r = (*r)[:last]
	return nil
}
