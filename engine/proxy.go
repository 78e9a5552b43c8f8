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
	if x == nil {
		x = &proxy{peer: p}
		p.loop.InitConsumer(&x.room, a.ClientID, x)
		x.room.SetBlocked(false)
		if x.member, err = x.join(a); err != nil {
			return err
		}
		p.proxies[a.ID] = x
	}
	if !x.member.attached || a.MaxQoS != x.advert.MaxQoS {
		err = x.member.Attach(MemberOptions{MaxQoS: min(a.MaxQoS, 2), SettlesAll: true}, func() {})
	}
	x.room.Grant(int(a.Window) - int(x.advert.Window))
	x.advert = a
	return err
}

// join makes the replica if need be, whatever this node's limits: the member's
// own node has admitted it.
func (x *proxy) join(a Advert) (*Member, error) {
	l, e := x.peer.loop, x.peer.loop.engine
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
	s.part.proxies.Add(1)
	member := x.room.join(s, MemberOptions{})
	member.remote = true
	return member, nil
}

func (s *subscription) replicates(spec Spec) bool {
	own := s.spec()
	return own.Filter == spec.Filter && selectorText(own.Selector) == selectorText(spec.Selector) &&
		own.QoSFilter == spec.QoSFilter && s.part.dispatch == max(spec.Terms.Dispatch, RoundRobin)
}

func (x *proxy) leave() {
	x.member.sub.part.proxies.Add(-1)
	x.member.Unsubscribe()
}

// Deliver implements Sink.
func (x *proxy) Deliver(d *Delivery) Outcome {
	p := x.peer
	token := p.lendings.add(lending{x, d.Receipt(), d.QoS == 2})
	p.remote.Lend(Lending{x.advert.ID, x.advert.Epoch, token, d.Failures}, d.Message)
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
	once    bool // at QoS 2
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
	abandoned := 0
	for token, l := range p.lendings.table {
		if l.once {
			abandoned++
			p.Settle(uint32(token), Abandoned)
		} else {
			p.Settle(uint32(token), Failed)
		}
	}
	if abandoned > 0 {
		p.loop.engine.log.Warn("dropped QoS 2 messages that a node's group members may not have had", "node", p.name, "messages", abandoned)
	}
}
