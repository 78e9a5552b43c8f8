package engine

import (
	"maps"
	"slices"
)

// drainPeers calls done once every other node has lent the member what it has
// room for, and that has been sent on.
func (m *Member) drainPeers(done func()) {
	l, in := m.consumer.loop, m.inbox.part.inbox
	in.tell(in.capacity())
	peers := *l.cluster.peers.Load()
	waiting := len(peers) + 1
	answered := func() {
		if waiting--; waiting == 0 {
			m.emptyInbox(done)
		}
	}
	for _, p := range peers {
		l.call(p.loop, func() { p.askDrain(in.advert.ID, func() { p.loop.call(l, answered) }) })
	}
	answered()
}

func (m *Member) emptyInbox(done func()) {
	c := m.consumer
	if m.inbox != nil && !c.blocked.Load() {
		c.serveUnshared()
	}
	if m.inbox != nil && m.inbox.backlog.ReadyLen() > 0 && c.credit.Load()+c.freedCredit > 0 && c.unsettledBytes() < unsettledBytesMax {
		c.loop.nextTick = append(c.loop.nextTick, func() { m.emptyInbox(done) })
		return
	}
	done()
}

func (p *Peer) askDrain(member uint64, done func()) {
	if p.closed {
		done()
		return
	}
	p.sendAdverts()
	p.lastDrain++
	p.drains[p.lastDrain] = done
	p.remote.Drain(member, p.lastDrain)
}

// Drain implements Remote.
func (p *Peer) Drain(member, token uint64) {
	answer := func() {
		if !p.closed {
			p.remote.Drained(token)
		}
	}
	if x := p.proxies[member]; x != nil {
		x.member.Drain(answer)
	} else {
		answer()
	}
}

// Drained implements Remote.
func (p *Peer) Drained(token uint64) {
	if done := p.drains[token]; done != nil {
		delete(p.drains, token)
		done()
	}
}

func (p *Peer) endDrains() {
	for _, token := range slices.Sorted(maps.Keys(p.drains)) {
		p.Drained(token)
	}
}
