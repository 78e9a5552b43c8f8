package workload

import (
	"fmt"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A Consumer is the Role that enters each message in a ledger, and acknowledges it.
type Consumer struct {
	Ledger *Ledger
	// Joins makes it subscribe on each connection, as a clean session must.
	Joins   bool
	Options packets.Properties // of that SUBSCRIBE
	// Steady says that no client leaves during this connection. A member cannot
	// tell a first delivery from what another left behind, nor from a QoS 1
	// publisher's second try. Without those, its order is strict.
	Steady bool

	unreleased map[uint16]Message
	next       Counts // on this connection
}

// Resume implements Role.
func (c *Consumer) Resume(v rig.Version) []byte {
	if c.next = (Counts{}); !c.Joins {
		return nil
	}
	return v.Subscribe(1, c.Options, c.Ledger.QoS, c.Ledger.Filter)
}

// Answer implements Role.
func (c *Consumer) Answer(p rig.Packet) ([]rig.Packet, error) {
	switch {
	case p.Type == packets.PINGRESP, p.Type == packets.SUBACK && p.Reasons[0] == c.Ledger.QoS:
		return nil, nil
	case p.Type == packets.SUBACK:
		return nil, Refusal{p}
	case p.Type == packets.PUBREL && p.Reason == 0:
		delete(c.unreleased, p.ID)
		return []rig.Packet{{Type: packets.PUBCOMP, ID: p.ID}}, nil
	}
	m, err := FromPacket(p)
	earlier, inUse := c.unreleased[p.ID]
	switch {
	case err != nil:
		return nil, err
	case p.QoS != min(m.QoS, c.Ledger.QoS):
		return nil, fmt.Errorf("%v came at QoS %d", m, p.QoS)
	case inUse && (earlier != m || !p.Dup):
		return nil, fmt.Errorf("%v (DUP %t) has the packet ID of the unreleased %v", m, p.Dup, earlier)
	case inUse:
		return []rig.Packet{{Type: packets.PUBREC, ID: p.ID}}, nil
	case c.Steady && m.QoS == 2 && !p.Dup:
		if m.N < c.next[m.Publisher] {
			return nil, fmt.Errorf("%v came after message %d", m, c.next[m.Publisher]-1)
		}
		c.next[m.Publisher] = m.N + 1
	}
	if err := c.Ledger.Record(m); err != nil {
		return nil, fmt.Errorf("%w (packet %d, DUP %t)", err, p.ID, p.Dup)
	}
	switch p.QoS {
	case 0:
		return nil, nil
	case 1:
		return []rig.Packet{{Type: packets.PUBACK, ID: p.ID}}, nil
	}
	if c.unreleased == nil {
		c.unreleased = map[uint16]Message{}
	}
	c.unreleased[p.ID] = m
	return []rig.Packet{{Type: packets.PUBREC, ID: p.ID}}, nil
}
