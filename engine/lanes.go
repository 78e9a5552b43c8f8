package engine

import (
	"container/heap"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/ring"
)

// lanes are the state of a group in which messages are meant for particular
// members: by their keys, or as copies for All. A message in a member's lane
// stays in the backlog, and goes to another lane if the member leaves.
type lanes struct {
	mode    Dispatch
	holders holders
	// The members and their weights, side by side for the cache, unless stale.
	owners  []*Member
	weights []uint64
	moving  map[uint32][]uint64 // the positions that wait for a key's holder to settle

	stale     bool // the members or the mode have changed
	queued    int  // places in the lanes and in moving
	dead      int  // of those, the ones whose entries have gone
	originals int
}

// A lane is a heap of what one member is due. Places are added by append and
// heap.Fix, because heap.Push would allocate.
type lane []place

// A place has the position of the message as its order, and for a copy that
// came back the copy's own as well.
type place struct{ order, position uint64 }

const placeOverhead = 32

func (q lane) Len() int           { return len(q) }
func (q lane) Less(i, j int) bool { return q[i].order < q[j].order }
func (q lane) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q lane) Push(any)           { panic("engine: lane.Push is not used") }

func (q *lane) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}

func (g *group) keyed() bool { return g.lanes != nil && g.lanes.mode > RoundRobin }

func (g *group) openLanes() {
	if g.lanes == nil {
		g.lanes = &lanes{moving: make(map[uint32][]uint64)}
		g.lanes.holders.shrink()
		g.picky++
		g.giveTastes()
	}
}

func (s *subscription) closeIdleLanes() {
	g := s.group
	if g.lanes != nil && s.loop.clock-s.movedAt > shrinkTime {
		g.lanes.holders.shrink()
	}
	if ls := g.lanes; ls != nil && !g.keyed() && !ls.stale && ls.originals+ls.queued+ls.holders.count == 0 {
		g.lanes = nil
		g.lessPicky()
	}
}

func (s *subscription) setDispatch(mode Dispatch) {
	g := s.group
	if mode > RoundRobin {
		g.openLanes()
	}
	if g.lanes != nil && g.lanes.mode != mode {
		g.lanes.mode, g.lanes.stale = mode, true
		s.markDue()
	}
}

func (s *subscription) countPlaces(n int) {
	s.group.lanes.queued += n
	s.loop.messageBytes += int64(n * placeOverhead)
}

func (s *subscription) enterLane(member *Member, p place) {
	q := &member.seat.taste.lane
	if *q = append(*q, p); len(*q) > 1 && (*q)[(len(*q)-2)/2].order > p.order {
		heap.Fix(q, len(*q)-1)
	}
	s.countPlaces(1)
	s.markDue()
}

func (s *subscription) leaveLane(q *lane) {
	heap.Pop(q)
	s.countPlaces(-1)
}

// line finds the way for a group's new entry, whose message is m.
func (s *subscription) line(position uint64, m *Message) {
	if m.Delivery != All || !s.copyToAll(position, m) {
		s.lineUp(position, m)
	}
}

// lineUp puts an entry in the lane of its key's owner, if it has both.
func (s *subscription) lineUp(position uint64, m *Message) {
	if s.group.keyed() {
		e, _ := s.backlog.At(position)
		e.key = s.keyFor(m)
		if owner := s.ownerOf(e, m); owner != nil {
			s.backlog.Set(position, ring.Assigned)
			s.enterLane(owner, place{position, position})
			return
		}
	}
	s.offerToAll(position)
}

func (s *subscription) keyFor(m *Message) uint32 {
	key := m.Topic
	switch s.group.lanes.mode {
	case ByClient:
		return m.origin
	case ByKey:
		if key = s.loop.engine.options.Codec.Key(s.loop.index, m); len(key) == 0 {
			return 0
		}
	}
	return keyOf(xxhash.Sum64(key))
}

// ownerOf gives a key to the member that scores highest with it, so that a
// member that comes or goes moves no keys but its own.
func (s *subscription) ownerOf(e *entry, m *Message) *Member {
	g, ls := s.group, s.group.lanes
	if e.key == 0 || ls.stale {
		return nil
	}
	// The winner's place rides in the low bits, since a branch on the score cannot be predicted.
	const placeMask = 1<<24 - 1
	var best uint64
	for i, weight := range ls.weights {
		if g.picky == 1 || s.suits(ls.owners[i].seat.taste, e, m) {
			best = max(best, scramble(weight+uint64(e.key))&^placeMask|uint64(i+1))
		}
	}
	if best == 0 {
		return nil
	}
	return ls.owners[best&placeMask-1]
}

// sendKeyed sends a new entry at once if nothing is ahead of it, and its key's owner may have it.
func (s *subscription) sendKeyed(m *Message, e *entry) (sent bool) {
	g, ls := s.group, s.group.lanes
	if !g.keyed() || m.Delivery == All || len(ls.moving)+s.backlog.ReadyLen() > 0 || g.picky > 1 ||
		s.replay != nil || s.loop.expired(m) {
		return false
	}
	e.key = s.keyFor(m)
	owner, h := s.ownerOf(e, m), ls.holders.slot(e.key)
	if owner == nil || len(owner.seat.taste.lane) > 0 || !g.isOpen(owner) || !h.allows(owner) ||
		!owner.consumer.reserve(s.loop, m, owner.seat.qos(m)) {
		return false
	}
	ls.holders.add(h, e.key, owner)
	e.marks |= markHoldsKey
	s.send(owner, s.push(e, ring.InFlight), e, m)
	return true
}

func (s *subscription) suits(t *taste, e *entry, m *Message) bool {
	return !t.browses && !t.refused[e.id] && (t.selector == nil || t.selector.Selects(s.loop.index, m))
}

func scramble(x uint64) uint64 {
	high, low := bits.Mul64(x, x^0x9e3779b97f4a7c15)
	return (high ^ low) * 0xbf58476d1ce4e5b9
}

// weighMembers goes by client ID, so that a worker gets its keys back.
func (g *group) weighMembers() {
	ls, taken := g.lanes, make(map[uint64]bool, len(g.members))
	ls.owners, ls.weights = slices.Clone(g.members), ls.weights[:0]
	for _, member := range g.members {
		taken[member.seat.taste.weight] = true
	}
	for _, member := range g.members {
		if t := member.seat.taste; t.weight == 0 {
			// The consumers of one JMS connection share an ID.
			for t.weight = xxhash.Sum64String(member.consumer.clientID); taken[t.weight]; {
				t.weight = scramble(t.weight + 1)
			}
			taken[t.weight] = true
		}
		ls.weights = append(ls.weights, member.seat.taste.weight)
	}
}

// refreshLanes deals the waiting messages out afresh, if that is due.
func (s *subscription) refreshLanes() {
	g, ls := s.group, s.group.lanes
	if !ls.stale && 2*ls.dead <= ls.queued {
		return
	}
	ls.stale, ls.dead = false, 0
	s.countPlaces(-ls.queued)
	clear(ls.moving)
	for _, member := range g.members {
		q := &member.seat.taste.lane
		*q = slices.DeleteFunc(*q, func(p place) bool { return !s.isForAll(p) })
		heap.Init(q)
		s.countPlaces(len(*q))
	}
	if g.keyed() {
		g.weighMembers()
	}
	s.eachWaiting(func(position uint64, e *entry, state ring.State) {
		if state == ring.Assigned || state == ring.Ready && g.keyed() {
			s.lineUp(position, e.open(&s.loop.lined))
		}
	})
}

// serveLane sends a member what it is due from before a position. It reports
// false only if there was nothing, and the backlog is as it was.
func (s *subscription) serveLane(member *Member, before uint64) (served bool) {
	g, l := s.group, s.loop
	for q := &member.seat.taste.lane; len(*q) > 0 && (*q)[0].order < before && g.isOpen(member); served = true {
		p := (*q)[0]
		e, state := s.backlog.At(p.position)
		forAll := s.isForAll(p)
		if !forAll && state != ring.Assigned {
			s.leaveLane(q)
			g.lanes.dead--
			continue
		}
		m := e.open(&l.opened)
		h := g.lanes.holders.slot(e.key)
		switch {
		case l.expired(m):
			if s.leaveLane(q); forAll {
				s.cancelCopy(p)
				continue
			}
			s.backlog.Set(p.position, ring.InFlight)
			s.discard(p.position, DropExpired)
		case !forAll && !h.allows(member):
			heap.Pop(q)
			g.lanes.moving[e.key] = append(g.lanes.moving[e.key], p.position)
		case !s.reserveOrPark(member, m):
		case forAll:
			s.leaveLane(q)
			s.sendCopy(member, p, m)
		default:
			s.leaveLane(q)
			g.lanes.holders.add(h, e.key, member)
			e.marks |= markHoldsKey
			sent := *e
			s.backlog.Set(p.position, ring.InFlight)
			s.send(member, p.position, &sent, m)
		}
	}
	return served
}

// releaseKey follows the end of a keyed entry's flight. After the key's last,
// what waited for that can go to its new owner.
func (s *subscription) releaseKey(e *entry) {
	ls := s.group.lanes
	e.marks &^= markHoldsKey
	if !ls.holders.release(e.key) || len(ls.moving) == 0 {
		return
	}
	positions := ls.moving[e.key]
	delete(ls.moving, e.key)
	s.countPlaces(-len(positions))
	for _, position := range positions {
		if _, state := s.backlog.At(position); state == ring.Assigned {
			s.makeReady(position)
		} else {
			ls.dead--
		}
	}
}

// abandonLane follows a member's leaving.
func (s *subscription) abandonLane(q lane) {
	s.group.lanes.stale = true
	s.countPlaces(-len(q))
	for _, p := range q {
		if s.isForAll(p) {
			s.desertCopy(p)
		}
	}
}
