package engine

import (
	"sync/atomic"

	"github.com/rotamq/rota/ring"
)

// A group is the part of a shared subscription that picks members.
type group struct {
	// The owner's alone. members are the connected ones: the first open of
	// them may have room, and the rest are parked until they say that they do.
	members []*Member
	open    int
	turn    atomic.Int32 // the next member to try

	sharers int // offline ones too; guarded by Engine.mu
}

// A step is what one attempt to dispatch came to.
type step uint8

const (
	stepped step = iota
	nothingReady
	noRoom
)

// dispatch hands out a shared subscription's backlog while members have room.
func (s *subscription) dispatch() {
	for s.step() == stepped {
	}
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
	if s.loop.expired(e.message) {
		s.settle(position, Expired)
		return stepped
	}
	member := s.reserve(e.message)
	if member == nil {
		return noRoom
	}
	first := *e
	s.backlog.Set(position, ring.InFlight)
	s.send(member, position, first)
	return stepped
}

// reserve takes room for m from the next member that has some, or returns nil.
func (s *subscription) reserve(m *Message) *Member {
	g := s.group
	if g == nil {
		if s.sole.consumer.reserve(m, s.sole.seat.maxQoS, false) {
			return &s.sole
		}
		return nil
	}
	for g.open > 0 {
		i := int(g.turn.Load())
		if i >= g.open {
			i = 0
		}
		member := g.members[i]
		c := member.consumer
		remote := c.loop != s.loop
		ok := c.reserve(m, member.seat.maxQoS, remote)
		if !ok {
			// Ask to be told, then look again in case room came in between.
			member.wanted.Store(true)
			c.wanted.Store(true)
			ok = c.reserve(m, member.seat.maxQoS, remote)
		}
		if ok {
			g.turn.Store(int32(i + 1))
			return member
		}
		g.park(i)
	}
	return nil
}

// send delivers an entry in flight to a member whose room has been reserved.
func (s *subscription) send(member *Member, position uint64, e entry) {
	d := Delivery{
		Message:  e.message,
		Member:   member,
		QoS:      min(e.message.QoS, member.seat.maxQoS),
		position: position,
		id:       e.id,
		kind:     e.kind,
	}
	if c := member.consumer; c.loop != s.loop {
		s.loop.post(c.loop, op{kind: opDeliver, epoch: member.seat.epoch, delivery: d})
	} else {
		c.handOver(&d)
	}
}

func (g *group) swap(i, j int) {
	g.members[i], g.members[j] = g.members[j], g.members[i]
	g.members[i].seat.place, g.members[j].seat.place = int32(i+1), int32(j+1)
}

func (g *group) park(i int) {
	g.open--
	g.swap(i, g.open)
}

func (s *subscription) unpark(member *Member) {
	g := s.group
	if i := int(member.seat.place) - 1; i >= g.open {
		g.swap(i, g.open)
		g.open++
	}
	s.markDue()
}

// seatMember puts a member in the rotation, or updates it there.
func (s *subscription) seatMember(member *Member, maxQoS uint8, epoch uint32) {
	member.seat.maxQoS, member.seat.epoch = maxQoS, epoch
	if member.seat.place == 0 {
		s.group.members = append(s.group.members, member)
		member.seat.place = int32(len(s.group.members))
	}
	s.unpark(member)
}

func (s *subscription) unseatMember(member *Member) {
	g := s.group
	if i := int(member.seat.place) - 1; i < g.open {
		g.park(i)
	}
	last := len(g.members) - 1
	g.swap(int(member.seat.place)-1, last)
	g.members[last] = nil
	g.members = g.members[:last]
	member.seat.place = 0
	s.markDue()
}

// connected reports whether any member can be sent messages.
func (s *subscription) connected() bool {
	if s.group == nil {
		return s.sole.attached
	}
	return len(s.group.members) > 0
}
