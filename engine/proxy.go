package engine

import (
	"errors"
	"fmt"
)

// A proxy stands for a member on another node, in this node's replica of its
// group. A message stays in the replica's backlog until that member settles it.
type proxy struct {
	peer   *Peer
	advert Advert
	room   Consumer
	member *Member
}

// windowMax bounds what one member is lent by one node.
const windowMax = 8192

func (p *Peer) updateProxy(a Advert) (err error) {
	a.Window = min(a.Window, windowMax)
	x := p.proxies[a.ID]
	if x != nil && x.member.Ended() && a.Queue != 0 {
		p.Withdraw(a.ID) // this node ended its mirror, and the catalog kept the subscription
		x = nil
	}
	if x == nil {
		x = &proxy{peer: p}
		p.loop.InitConsumer(&x.room, a.ClientID, x)
		x.room.remote = true
		x.room.SetBlocked(false)
		if x.member, err = x.join(a); x.member == nil {
			if err == nil {
				p.early[a.ID] = a
			}
			return err
		}
		delete(p.early, a.ID)
		p.proxies[a.ID] = x
	}
	if !x.member.attached || a.MaxQoS != x.advert.MaxQoS {
		options := MemberOptions{MaxQoS: min(a.MaxQoS, 2), SettlesAll: true, Browses: a.Browses}
		if options.Selector, err = p.loop.engine.compile(a.MemberSelector); err == nil {
			err = x.member.Attach(options, func() {})
		}
	}
	x.room.Grant(int(a.Window) - int(x.advert.Window))
	x.advert = a
	return err
}

// seatEarlyProxies follows the making of a mirror.
func (c *cluster) seatEarlyProxies(l *Loop, queue uint64) {
	for _, p := range *c.peers.Load() {
		l.call(p.loop, func() {
			for _, a := range p.early {
				if a.Queue == queue {
					p.Advertise(a)
				}
			}
			for _, x := range p.proxies {
				if x.advert.Queue == queue && x.member.Ended() {
					p.Advertise(x.advert)
				}
			}
		})
	}
}

// join makes the replica if need be, whatever this node's limits: the member's
// own node has admitted it. For a durable group it returns nil until there is a mirror.
func (x *proxy) join(a Advert) (*Member, error) {
	l, e := x.peer.loop, x.peer.loop.engine
	if a.Queue != 0 {
		e.mu.Lock()
		defer e.mu.Unlock()
		if s := l.cluster.mirrorOf(a.Queue); s != nil && s.spans() {
			return x.enter(s), nil
		}
		return nil, nil
	}
	selector, err := e.compile(a.Selector)
	if err != nil {
		return nil, err
	}
	if !spansCluster(a.Key) {
		return nil, errors.New("its group belongs to one node")
	}
	spec := Spec{Key: a.Key, Filter: a.Filter, Shared: true, Selector: selector, QoSFilter: a.QoSFilter, Terms: a.Terms}
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.shared[sharedKey{Key: spec.Key}]
	if s != nil && !s.replicates(spec) {
		// Both nodes made it at once, or apart. Each side's members get what they asked for.
		e.log.Warn("another node has a group of the same name with other options; they stay apart until one ends",
			append(a.Key.logArgs(), "node", x.peer.name)...)
		spec.Key.Name += fmt.Sprintf("\x00%s %q %q %d", a.Terms.Dispatch, a.Filter, a.Selector, a.QoSFilter)
		s = e.shared[sharedKey{Key: spec.Key}]
	}
	if s == nil {
		s = l.newSubscription(definition{Spec: spec})
		s.applyTerms()
		e.enlist(s)
	}
	return x.enter(s), nil
}

func (x *proxy) enter(s *subscription) *Member {
	s.part.proxies.Add(1)
	return x.room.join(s, MemberOptions{})
}

func (s *subscription) replicates(spec Spec) bool {
	own := s.spec()
	return own.Filter == spec.Filter && selectorText(own.Selector) == selectorText(spec.Selector) &&
		own.QoSFilter == spec.QoSFilter && (own.Durable || s.part.dispatch == max(spec.Terms.Dispatch, RoundRobin))
}

func (x *proxy) leave() {
	x.member.sub.part.proxies.Add(-1)
	x.member.Unsubscribe()
}

// Deliver implements Sink.
func (x *proxy) Deliver(d *Delivery) Outcome {
	p := x.peer
	l := Lending{Member: x.advert.ID, Epoch: x.advert.Epoch, Failures: d.Failures}
	if d.kind == inQueue {
		l.Stored, l.Copy, l.Last = d.id, d.marks&markCopy != 0, d.marks&markLast != 0
	}
	l.Token = p.lendings.add(lending{x, d.Receipt(), d.QoS == 2 && l.Stored == 0, l.Stored != 0})
	p.remote.Lend(l, d.Message)
	p.loop.stats.Delivered-- // the member's node counts it
	return Unsettled
}

// Evict implements Sink.
func (x *proxy) Evict(error) {
	x.peer.loop.stats.Evictions--
	x.peer.remote.Evict(x.advert.ID)
}

type lending struct {
	proxy   *proxy // nil in a free place
	receipt Receipt
	once    bool // at QoS 2, and in memory only
	stored  bool
}

// lendings are a peer's unsettled ones, by token.
type lendings struct {
	table []lending
	free  []uint32
}

// tokenBits leaves room for a peer's slot. The memory budget runs out long before the tokens.
const tokenBits = 24

func (ls *lendings) add(l lending) uint32 {
	last := len(ls.free) - 1
	if last < 0 {
		ls.table = append(ls.table, l)
		return uint32(len(ls.table) - 1)
	}
	token := ls.free[last]
	ls.table[token], ls.free = l, ls.free[:last]
	return token
}

// Settle implements Remote.
func (p *Peer) Settle(token uint32, outcome Outcome) {
	ls := &p.lendings
	if int(token) >= len(ls.table) || ls.table[token].proxy == nil || outcome == Unsettled || outcome > Expired {
		return
	}
	l := ls.table[token]
	ls.table[token], ls.free = lending{}, append(ls.free, token)
	l.proxy.room.Grant(1)
	l.proxy.room.Settle(l.receipt, outcome)
}

// recallLendings follows the end of the session. The node may live on and
// deliver what it has, so what must not come twice is not sent again.
func (p *Peer) recallLendings() {
	abandoned, stored := 0, map[*subscription]bool{}
	for token, l := range p.lendings.table {
		if l.stored {
			stored[l.receipt.Member.sub] = true
		}
		if l.once {
			abandoned++
			p.Settle(uint32(token), Abandoned)
		} else {
			p.Settle(uint32(token), Failed)
		}
	}
	// The partitions know which of those its members have taken.
	for s := range stored {
		p.loop.call(s.loop, func() {
			if !s.closed.Load() {
				s.rewind()
			}
		})
	}
	if abandoned > 0 {
		p.loop.engine.log.Warn("dropped QoS 2 messages that a node's group members may not have had", "node", p.name, "messages", abandoned)
	}
}
