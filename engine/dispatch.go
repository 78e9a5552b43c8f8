package engine

import (
	"sync/atomic"

	"github.com/rotamq/rota/ring"
)

// A group is the part of a shared subscription that picks members.
type group struct {
	// The owner's alone. members are the connected ones: the first open of
	// them may have room, and the rest are parked until they say that they do.
	members  []*Member
	open     int
	turn     atomic.Int32 // the next member to try
	picky    int          // members that do not take every message, plus one for lanes
	lanes    *lanes       // nil unless messages are meant for particular members
	reliable int          // members that take more than QoS 0
	// With localFirst, proxies get nothing while any of the open members is local.
	localFirst bool
	openLocal  int
	drains     []pendingDrain

	// Guarded by Engine.mu.
	sharers                int // members, offline ones too
	pinners                int // those of them that joined with Spec.Pinned
	attached               int // those of them that are connected
	pinned, administrative bool
	// In a cluster: the sharers that are proxies, and the others that are connected.
	remoteSharers int
	local         []*Member

	exclusive, volatile bool
	user                string
}

// A seat is a member as its subscription's loop knows it.
type seat struct {
	minQoS, maxQoS uint8
	askedQoS       uint8
	held           bool // parked until its drain has been answered
	epoch          uint32
	place          int32  // in group.members plus one, or 0
	taste          *taste // nil unless the group is picky
	joined         uint64 // Engine.joins
}

func (s *seat) qos(m *Message) uint8 { return max(min(m.QoS, s.maxQoS), s.minQoS) }

// A step is what one attempt to dispatch came to.
type step uint8

const (
	stepped step = iota
	nothingReady
	noRoom
)

// dispatch hands out a shared subscription's backlog while members have room.
func (s *subscription) dispatch() {
	// Any delivery may make a member picky, by being unwanted.
	if s.group.lanes != nil {
		s.refreshLanes()
	}
	for s.group.picky == 0 || s.replay != nil {
		if s.step() != stepped {
			return
		}
	}
	s.dispatchPicky()
}

// step dispatches or drops the first message.
func (s *subscription) step() step {
	if s.replay != nil {
		return s.stepReplay()
	}
	position, e := s.backlog.FirstReady()
	if e == nil {
		return nothingReady
	}
	m := e.open(&s.loop.opened)
	if s.loop.expired(m) {
		s.discard(position, DropExpired)
		return stepped
	}
	member := s.reserve(m)
	if member == nil {
		return noRoom
	}
	first := *e
	s.backlog.Set(position, ring.InFlight)
	s.send(member, position, &first, m)
	return stepped
}

// reserve takes room for m from the next member that has some, or returns nil.
func (s *subscription) reserve(m *Message) *Member {
	g := s.group
	if g == nil {
		if s.sole.consumer.reserve(s.loop, m, s.sole.seat.qos(m)) {
			return &s.sole
		}
		return nil
	}
	for g.open > 0 {
		if member := g.next(); !g.passesOver(member) && s.reserveOrPark(member, m) {
			return member
		}
	}
	return nil
}

func (g *group) passesOver(member *Member) bool {
	return g.localFirst && member.remote && g.openLocal > 0
}

// next moves the turn on. Some member must be open.
func (g *group) next() *Member {
	i := int(g.turn.Load())
	if i >= g.open {
		i = 0
	}
	g.turn.Store(int32(i + 1))
	return g.members[i]
}

// reserveOrPark is for the member whose turn it is.
func (s *subscription) reserveOrPark(member *Member, m *Message) bool {
	c, qos := member.consumer, member.seat.qos(m)
	if c.reserve(s.loop, m, qos) {
		return true
	}
	// Ask to be told, then look again in case room came in between.
	member.wanted.Store(true)
	c.wanted.Store(true)
	if c.reserve(s.loop, m, qos) {
		return true
	}
	s.group.park(member)
	s.group.turn.Add(-1) // another member has its place now
	return false
}

// send delivers an entry in flight, whose message is m, to a member whose room
// has been reserved.
func (s *subscription) send(member *Member, position uint64, e *entry, m *Message) {
	qos := member.seat.qos(m)
	if c := member.consumer; c.loop != s.loop {
		s.loop.post(c.loop, op{kind: opDeliver, member: member, epoch: member.seat.epoch, qos: qos, position: position, entry: *e})
	} else {
		c.handOver(member, position, e, m, qos)
	}
}

func (g *group) swap(i, j int) {
	g.members[i], g.members[j] = g.members[j], g.members[i]
	g.members[i].seat.place, g.members[j].seat.place = int32(i+1), int32(j+1)
}

func (g *group) isOpen(member *Member) bool {
	return member.seat.place != 0 && int(member.seat.place) <= g.open
}

func (g *group) park(member *Member) {
	if g.isOpen(member) {
		g.open--
		g.openLocal -= count(!member.remote)
		g.swap(int(member.seat.place)-1, g.open)
	}
}

func (s *subscription) unpark(member *Member) {
	g := s.group
	if i := int(member.seat.place) - 1; i >= g.open && !member.seat.held {
		g.swap(i, g.open)
		g.open++
		g.openLocal += count(!member.remote)
	}
	s.markDue()
}

// seatMember puts a member in the rotation, or updates it there.
func (s *subscription) seatMember(member *Member, options MemberOptions, epoch uint32, joined uint64) {
	g, seat := s.group, &member.seat
	if seat.place != 0 {
		g.reliable -= int(min(seat.askedQoS, 1))
	}
	seat.choose(options, s.terms().QoS)
	g.reliable += int(min(seat.askedQoS, 1))
	if seat.epoch = epoch; seat.place == 0 {
		g.members = append(g.members, member)
		seat.place, seat.joined = int32(len(g.members)), joined
		s.seatTaste(member, options)
	}
	s.updatePresence()
	s.unpark(member)
}

func (s *seat) choose(options MemberOptions, limit QoSLimit) {
	if s.minQoS, s.askedQoS = 0, options.MaxQoS; options.SettlesAll {
		s.minQoS = 1
	}
	s.limitQoS(limit)
}

func (s *seat) limitQoS(limit QoSLimit) {
	if s.maxQoS = s.askedQoS; limit != 0 {
		s.maxQoS = min(s.maxQoS, uint8(limit-AtMostQoS0))
	}
}

func (s *subscription) unseatMember(member *Member) {
	g := s.group
	if member.seat.place == 0 {
		return // it left before the cluster had agreed to it
	}
	g.park(member)
	last := len(g.members) - 1
	g.swap(int(member.seat.place)-1, last)
	g.members[last] = nil
	g.members = g.members[:last]
	member.seat.place = 0
	g.reliable -= int(min(member.seat.askedQoS, 1))
	s.updatePresence()
	s.unseatTaste(member)
	s.markDue()
}

// connected reports whether any member can be sent messages.
func (s *subscription) connected() bool {
	if s.group == nil {
		return s.sole.attached
	}
	return len(s.group.members) > 0
}
