package chaos

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	// window is also the number of packet IDs, so that each is used again at
	// once, and a stale one in the cluster swallows a message.
	window = 16
	// perPing messages are a publisher's pace.
	perPing = 20
	// It waits while any subscription lags by this many, as one may on a slow machine.
	lagMax = 1000
)

type publisher struct {
	load       *load
	index      int
	sent, done atomic.Int64

	mu        sync.Mutex
	last      bool // it only finishes what it began
	allowance int
	flights   []flight // oldest first
}

type flight struct {
	message
	released bool
}

func (f flight) id() uint16 { return uint16(1 + f.n%window) }

func (f flight) packet(dup bool) rig.Packet {
	if f.released {
		return rig.Packet{Type: packets.PUBREL, ID: f.id()}
	}
	return rig.Packet{Type: packets.PUBLISH, ID: f.id(), Dup: dup, Topic: f.topic(), QoS: f.qos(), Payload: f.payload()}
}

func (p *publisher) resume(c *rig.Raw) (out []byte) {
	for _, f := range p.flights {
		out = append(out, c.Encode(f.packet(true))...)
	}
	return out
}

func (p *publisher) answer(ack rig.Packet) (out []rig.Packet, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Answers of one type come in the order of their packets.
	switch i := slices.IndexFunc(p.flights, func(f flight) bool { return f.released == (ack.Type == packets.PUBCOMP) }); {
	case ack.Type == packets.PINGRESP:
		p.allowance = perPing
		for _, l := range p.load.ledgers {
			p.allowance = min(p.allowance, l.complete()[p.index]+lagMax-int(p.sent.Load()))
		}
	case i < 0 || p.flights[i].id() != ack.ID:
		return nil, fmt.Errorf("%v is out of turn", ack)
	case ack.Type == packets.PUBREC && ack.Reason == 0 && p.flights[i].qos() == 2:
		p.flights[i].released = true
		return []rig.Packet{p.flights[i].packet(false)}, nil
	case ack.Type == packets.PUBACK && ack.Reason == 0 && p.flights[i].qos() == 1,
		ack.Type == packets.PUBCOMP && (ack.Reason == 0 || ack.Reason == packets.PubcompPacketIdentifierNotFound):
		p.flights = slices.Delete(p.flights, i, i+1)
		p.done.Add(1)
	default:
		return nil, fmt.Errorf("%v got %v", p.flights[i].message, ack)
	}
	for ; !p.last && p.allowance > 0 && len(p.flights) < window; p.allowance-- {
		f := flight{message: message{p.index, int(p.sent.Add(1) - 1)}}
		p.flights, out = append(p.flights, f), append(out, f.packet(false))
	}
	return out, nil
}

type consumer struct {
	load       *load
	ledger     *ledger
	joins      bool // it has a clean session, and subscribes each time
	unreleased map[uint16]message

	// Of an exclusive subscription: the grants that were known when it asked, and its own or -1.
	earlier, grant int
}

func (c *consumer) exclusive() bool { return strings.HasPrefix(c.ledger.filter, "$durable-exclusive/") }

func (c *consumer) resume(*rig.Raw) []byte {
	if !c.joins {
		return nil
	}
	c.earlier, c.grant = c.load.exclusive.handovers(), -1
	return rig.Frame(packets.SUBSCRIBE<<4|2, rig.Uint16(1), []byte{0}, rig.Text(c.ledger.filter), []byte{c.ledger.qos})
}

func (c *consumer) answer(p rig.Packet) ([]rig.Packet, error) {
	switch {
	case p.Type == packets.PINGRESP:
		return nil, nil
	case p.Type == packets.SUBACK && p.Reasons[0] != c.ledger.qos:
		return nil, fmt.Errorf("%w: %v", errLeft, p)
	case p.Type == packets.SUBACK:
		if c.exclusive() {
			c.grant = c.load.exclusive.add(grant{c.earlier, c.load.sent()})
		}
		return nil, nil
	case p.Type == packets.PUBREL:
		delete(c.unreleased, p.ID)
		return []rig.Packet{{Type: packets.PUBCOMP, ID: p.ID}}, nil
	}
	m, err := messageOf(p)
	earlier, inUse := c.unreleased[p.ID]
	switch {
	case err != nil:
		return nil, err
	case p.QoS != min(m.qos(), c.ledger.qos):
		return nil, fmt.Errorf("%v came at QoS %d", m, p.QoS)
	case inUse && (earlier != m || !p.Dup):
		return nil, fmt.Errorf("%v (DUP %t) has the packet ID of the unreleased %v", m, p.Dup, earlier)
	case inUse:
		return []rig.Packet{{Type: packets.PUBREC, ID: p.ID}}, nil
	case c.exclusive() && c.grant >= 0 && !c.load.exclusive.allows(c.grant, m):
		return nil, fmt.Errorf("%v came after another consumer had been given the exclusive subscription", m)
	}
	if err := c.ledger.record(m); err != nil {
		return nil, fmt.Errorf("%s: %w (packet %d, DUP %t)", c.ledger.filter, err, p.ID, p.Dup)
	}
	if p.QoS == 1 {
		return []rig.Packet{{Type: packets.PUBACK, ID: p.ID}}, nil
	}
	c.unreleased[p.ID] = m
	return []rig.Packet{{Type: packets.PUBREC, ID: p.ID}}, nil
}
