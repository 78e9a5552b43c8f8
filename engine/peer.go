package engine

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"sync/atomic"
)

// ownerNodes has the relays, in counts of drops and in notices.
const ownerNodes = "__Node"

// advertsPerTurn bounds a turn's part in telling a new peer everything.
const advertsPerTurn = 4096

// A Peer is another node, for as long as one session with it lasts. One loop
// handles all that passes between them, and its methods may be called only there.
// As a Remote it takes that node's calls, and ignores those that make no sense.
type Peer struct {
	loop   *Loop
	remote Remote
	name   string
	born   uint64
	slot   uint8 // from 1

	// relay is the backlog of the messages to forward, and room its consumer.
	relay *subscription
	room  Consumer

	// Guarded by advertTable.mu.
	queue     []*advert
	confirmed uint64
	unsent    atomic.Bool
	gone      atomic.Bool // closed, for other loops

	members  map[uint64]*Member // this node's, as far as the peer has been told
	borrowed int                // of its lendings, those not yet settled
	closed   bool
	synced   bool

	stubs    map[uint64]*subscription
	full     map[uint64]*subscription // of the stubs
	replicas map[Key]int              // likewise; a group's next can come before its last has gone
	proxies  map[uint64]*proxy
	names    map[uint64]string
	lendings lendings
	// early has the members of durable groups that this node has yet to hear of.
	early map[uint64]Advert

	drains    map[uint64]func() // by token
	lastDrain uint64
}

// AddPeer starts to route to and from a node. born is its ClusterOptions.Born.
func (l *Loop) AddPeer(name string, born uint64, remote Remote) (*Peer, error) {
	p := &Peer{
		loop: l, remote: remote, name: name, born: born, members: map[uint64]*Member{}, stubs: map[uint64]*subscription{},
		full: map[uint64]*subscription{}, replicas: map[Key]int{}, proxies: map[uint64]*proxy{}, names: map[uint64]string{},
		early: map[uint64]Advert{}, drains: map[uint64]func(){},
	}
	l.InitConsumer(&p.room, name, (*relaySink)(p))
	p.room.Grant(math.MaxUint16)
	p.room.SetBlocked(false)
	p.relay = p.room.openHidden(Key{ownerNodes, name}, MemberOptions{MaxQoS: 2}, 0)

	c := l.cluster
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	c.adverts.mu.Lock()
	defer c.adverts.mu.Unlock()
	for p.slot = 1; c.slots[p.slot].Load() != nil; p.slot++ {
		if p.slot == peersMax {
			return nil, errors.New("a node can have at most 255 peers")
		}
	}
	c.slots[p.slot].Store(p)
	// It may not yet be linked to their members' nodes. A group that is made
	// later is in force there before its first member is answered.
	for _, s := range l.engine.shared {
		if s.homed() {
			s.part.lacking.add(p.slot)
		}
	}
	c.setPeers(append(slices.Clone(*c.peers.Load()), p))
	for _, a := range slices.SortedFunc(maps.Values(c.adverts.byID), func(a, b *advert) int { return cmp.Compare(a.ID, b.ID) }) {
		p.enqueue(a)
	}
	p.unsent.Store(true) // even an empty table is marked
	l.peers = append(l.peers, p)
	return p, nil
}

// openHidden makes an attached subscription that nothing is routed to by its
// filter, and that administrators do not see.
func (c *Consumer) openHidden(key Key, options MemberOptions, limit QoSLimit) *subscription {
	s := &subscription{loop: c.loop, key: key, slot: -1}
	s.applyTerms()
	s.sole = Member{sub: s, consumer: c, options: options, attached: true}
	s.sole.seat.choose(options, limit)
	s.presence.Store(uint32(hasConsumer | keepsQoS))
	return s
}

func (s *subscription) closeHidden() {
	s.sole.attached = false
	s.ended.Store(true)
	s.close(false)
}

// Close ends the session. lost counts the messages that it took and did not
// get across. What was lent to the node's members goes to the others.
func (p *Peer) Close(lost int) {
	l, c := p.loop, p.loop.cluster
	p.closed = true
	p.gone.Store(true)
	clear(p.early)
	c.adverts.mu.Lock()
	c.setPeers(slices.DeleteFunc(slices.Clone(*c.peers.Load()), func(other *Peer) bool { return other == p }))
	for _, a := range p.queue {
		a.queued[p.slot/64] &^= 1 << (p.slot % 64)
	}
	p.queue = nil
	c.adverts.mu.Unlock()
	l.peers = slices.DeleteFunc(l.peers, func(other *Peer) bool { return other == p })

	for _, id := range slices.Concat(slices.Collect(maps.Keys(p.stubs)), slices.Sorted(maps.Keys(p.proxies)), slices.Collect(maps.Keys(p.names))) {
		p.Withdraw(id)
	}
	p.recallLendings()
	p.endDrains()
	l.stats.Dropped[DropDeleted] += uint64(lost)
	p.relay.closeHidden()
	l.releaseWaiters()
	p.freeSlot()
}

// freeSlot waits for the last entry that names the slot.
func (p *Peer) freeSlot() {
	if p.closed && p.borrowed == 0 {
		p.loop.cluster.slots[p.slot].Store(nil)
	}
}

// Synced reports that all that the node had advertised when the session began is in force here.
func (p *Peer) Synced() bool { return p.synced }

// SetBlocked stops or restarts forwarding, for a link that is full. It may be
// called from Remote.Forward.
func (p *Peer) SetBlocked(blocked bool) { p.room.SetBlocked(blocked) }

// enqueue needs advertTable.mu.
func (p *Peer) enqueue(a *advert) {
	word, bit := &a.queued[p.slot/64], uint64(1)<<(p.slot%64)
	if *word&bit == 0 {
		*word |= bit
		p.queue = append(p.queue, a)
	}
	if !p.unsent.Swap(true) {
		p.loop.host.Wake()
	}
}

// sendAdverts empties the queue, or the part of it that fits in a turn.
func (p *Peer) sendAdverts() {
	if !p.unsent.Load() {
		return
	}
	t := &p.loop.cluster.adverts
	t.mu.Lock()
	defer t.mu.Unlock()
	n := min(len(p.queue), advertsPerTurn)
	for _, a := range p.queue[:n] {
		a.queued[p.slot/64] &^= 1 << (p.slot % 64)
		if a.withdrawn {
			delete(p.members, a.ID)
			p.remote.Withdraw(a.ID)
			continue
		}
		if a.member != nil {
			p.members[a.ID] = a.member
		}
		p.remote.Advertise(a.Advert)
	}
	if p.queue = p.queue[n:]; len(p.queue) > 0 {
		p.loop.host.Wake()
		return
	}
	p.queue = nil
	p.unsent.Store(false)
	p.remote.Mark(t.version)
}

// tick tells the node which of its full subscriptions hold publishers up here.
func (p *Peer) tick() {
	for id, s := range p.full {
		p.tellReplica(s) // which may be new, or have had another node's stub
		if s.waiting.And(wantsRetry)&wasHeld != 0 {
			p.remote.Waiting(id)
		}
	}
}

// relaySink is a Peer as its relay sees it.
type relaySink Peer

// Deliver implements Sink. The session answers for the message from here on.
func (p *relaySink) Deliver(d *Delivery) Outcome {
	m, reach := d.Message, ReachOwn
	targeted := m.target == p.slot
	if m.Delivery == Any && (!targeted || m.forHome) {
		reach = 0
	}
	if targeted && m.forHome {
		reach |= ReachKeyed
	}
	if p.remote.Forward(m, reach); d.QoS > 0 {
		p.room.Grant(1)
	}
	p.loop.stats.Delivered--
	return Accepted
}

// Evict implements Sink. A node that is slow has its own ways to catch up, and
// one that is dead is for membership to find.
func (p *relaySink) Evict(error) { p.loop.stats.Evictions-- }

// Forward implements Remote.
func (p *Peer) Forward(m *Message, reach Reach) {
	l := p.loop
	if m.unaddress(); m.Retain {
		l.retainForwarded(m)
	}
	if m.Delivery == All && reach&ReachKeyed != 0 {
		m.serial = l.newSerial()
	}
	matches := l.narrow("", m, nil, reach&(ReachOwn|ReachKeyed))
	if reach&ReachKeyed != 0 && m.Delivery != Any && !slices.ContainsFunc(matches, (*subscription).spans) {
		l.lose(nil, m, DropDeleted) // the other node still had the group
	}
	if len(matches) == 0 && m.Delivery == Any && reach != 0 {
		// Its taker has left since the other node chose.
		m.Retain = false
		matches = l.match("", m)
	} else if len(matches) == 0 {
		l.endRouting()
		return
	}
	l.route("", m, matches, admissionOf(m))
	l.stats.Published-- // the other node counted it
}

// Mark implements Remote.
func (p *Peer) Mark(version uint64) {
	// By then the groups on other loops have seated their new members.
	p.loop.afterAllMail(func() {
		if p.synced = true; !p.closed {
			p.remote.Confirm(version)
		}
	})
}

// Confirm implements Remote.
func (p *Peer) Confirm(version uint64) {
	t := &p.loop.cluster.adverts
	t.mu.Lock()
	p.confirmed = version
	t.mu.Unlock()
	p.loop.releaseWaiters()
}

// Waiting implements Remote.
func (p *Peer) Waiting(id uint64) {
	t := &p.loop.cluster.adverts
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.byID[id]; a != nil {
		for _, s := range a.full {
			s.noteWaiting("")
		}
	}
}

// Evict implements Remote.
func (p *Peer) Evict(id uint64) {
	member := p.members[id]
	if member == nil {
		return
	}
	c := member.consumer
	p.loop.call(c.loop, func() {
		if member.attached && c.stalledFor(memoryStallTime) {
			c.evict(errNoProgress)
		}
	})
}
