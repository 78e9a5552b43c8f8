package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A crashRole is a client's protocol state, which outlives its connections. It
// changes before the packet that speaks of it is written, so it is right
// wherever a connection breaks.
type crashRole interface {
	// resume and answer return the packets to send.
	resume(round crashRound) []rig.Packet
	answer(p rig.Packet) ([]rig.Packet, error)
}

// A crashRound is one life of the broker.
type crashRound struct {
	steady bool // no client leaves before the broker does
	last   bool // publishers only finish what they began
}

// A crashClient belongs to its connection's goroutine while it has one.
type crashClient struct {
	connect rig.Connect
	role    crashRole
	joins   *crashLedger // a clean session subscribes each time

	conn *rig.Raw
	done chan error
}

func (c *crashClient) start(b *rig.Broker, round crashRound) {
	c.conn, c.done = b.Dial(c.connect.Version), make(chan error, 1)
	go func() { c.done <- c.converse(round) }()
}

// wait returns what went wrong, other than that the connection ended.
func (c *crashClient) wait() error {
	if c.conn == nil {
		return nil
	}
	err := <-c.done
	_ = c.conn.Conn.Close() // it may be closed already
	c.conn = nil
	broken := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*net.OpError))
	if err == nil || broken && !errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return fmt.Errorf("%s: %w", c.connect.ID, err)
}

func (c *crashClient) converse(round crashRound) error {
	hello := c.connect.Encode()
	if l := c.joins; l != nil {
		hello = append(hello, rig.Frame(packets.SUBSCRIBE<<4|2, rig.Uint16(1), []byte{0}, rig.Text(l.filter), []byte{l.qos})...)
	}
	for err := c.conn.Write(hello); ; {
		if err != nil {
			return err
		}
		var p rig.Packet
		if p, err = c.conn.Read(); round.last && errors.Is(err, os.ErrDeadlineExceeded) {
			err = nil // it has all of its own, and others are still draining
			continue
		} else if err != nil {
			return err
		}
		var replies []rig.Packet
		switch {
		case p.Type == packets.CONNACK && p.Reason == 0 && p.SessionPresent == c.connect.Resume:
			replies = c.role.resume(round)
		case p.Type == packets.CONNACK:
			return fmt.Errorf("got %v with Session Present %t", p, p.SessionPresent)
		case p.Type == packets.SUBACK && p.Reasons[0] == c.joins.qos:
		case p.Type == packets.DISCONNECT && p.Reason == packets.DisconnectSessionTakenOver && !round.steady:
			return nil // the CONNECT of an abandoned connection came late
		default:
			replies, err = c.role.answer(p)
		}
		if len(replies) > 0 {
			err = c.conn.Write(c.conn.Encode(replies...))
		}
	}
}

// crashWindow is also the number of packet IDs, so that each is used again at
// once, and a stale one in the broker swallows a message.
const crashWindow = 16

type crashPublisher struct {
	index    int
	sent     int
	flights  []crashFlight  // oldest first
	retained map[string]int // the last acknowledged on each topic
	finished chan struct{}  // closed when the last round has left nothing in flight
	last     bool
}

type crashFlight struct {
	crashMessage
	released bool
}

func (f crashFlight) id() uint16 { return uint16(1 + f.n%crashWindow) }

func (f crashFlight) packet(dup bool) rig.Packet {
	if f.released {
		return rig.Packet{Type: packets.PUBREL, ID: f.id()}
	}
	return rig.Packet{Type: packets.PUBLISH, ID: f.id(), Dup: dup, Topic: f.topic(), QoS: f.qos(), Retain: f.retain(), Payload: f.payload()}
}

func (p *crashPublisher) resume(round crashRound) (out []rig.Packet) {
	p.last = round.last
	for _, f := range p.flights {
		out = append(out, f.packet(true))
	}
	return p.fillWindow(out)
}

func (p *crashPublisher) fillWindow(out []rig.Packet) []rig.Packet {
	for ; !p.last && len(p.flights) < crashWindow; p.sent++ {
		f := crashFlight{crashMessage: crashMessage{p.index, p.sent}}
		p.flights, out = append(p.flights, f), append(out, f.packet(false))
	}
	if len(p.flights) == 0 {
		close(p.finished)
	}
	return out
}

func (p *crashPublisher) answer(ack rig.Packet) ([]rig.Packet, error) {
	// Answers of one type come in the order of their packets.
	i := slices.IndexFunc(p.flights, func(f crashFlight) bool { return f.released == (ack.Type == packets.PUBCOMP) })
	if i < 0 || p.flights[i].id() != ack.ID {
		return nil, fmt.Errorf("%v is out of turn", ack)
	}
	f := &p.flights[i]
	switch {
	case ack.Type == packets.PUBCOMP && (ack.Reason == 0 || ack.Reason == packets.PubcompPacketIdentifierNotFound):
	case ack.Reason != 0 || ack.Type != packets.PUBACK+f.qos()-1:
		return nil, fmt.Errorf("%v got %v", f.crashMessage, ack)
	case f.retain():
		p.retained[f.topic()] = f.n
	}
	if ack.Type == packets.PUBREC {
		f.released = true
		return []rig.Packet{f.packet(false)}, nil
	}
	p.flights = slices.Delete(p.flights, i, i+1)
	return p.fillWindow(nil), nil
}

type crashConsumer struct {
	ledger     *crashLedger
	unreleased map[uint16]crashMessage
	steady     bool
	next       [crashPublishers]int // on this connection
}

func (c *crashConsumer) resume(round crashRound) []rig.Packet {
	c.steady, c.next = round.steady, [crashPublishers]int{}
	return nil
}

func (c *crashConsumer) answer(p rig.Packet) ([]rig.Packet, error) {
	if p.Type == packets.PUBREL && p.Reason == 0 {
		delete(c.unreleased, p.ID)
		return []rig.Packet{{Type: packets.PUBCOMP, ID: p.ID}}, nil
	}
	m, err := crashMessageOf(p)
	if err != nil {
		return nil, err
	}
	earlier, inUse := c.unreleased[p.ID]
	switch {
	case p.QoS != min(m.qos(), c.ledger.qos):
		return nil, fmt.Errorf("%v came at QoS %d", m, p.QoS)
	case inUse && (earlier != m || !p.Dup):
		return nil, fmt.Errorf("%v (DUP %t) has the packet ID of the unreleased %v", m, p.Dup, earlier)
	case inUse:
		return []rig.Packet{{Type: packets.PUBREC, ID: p.ID}}, nil
	}
	// A member cannot tell a first delivery from what another left behind, nor
	// from a QoS 1 publisher's second try. Without those, its order is strict.
	if c.steady && m.qos() == 2 && !p.Dup {
		if m.n < c.next[m.publisher] {
			return nil, fmt.Errorf("%v came after message %d", m, c.next[m.publisher]-1)
		}
		c.next[m.publisher] = m.n + 1
	}
	if err := c.ledger.record(m); err != nil {
		return nil, err
	}
	if p.QoS == 1 {
		return []rig.Packet{{Type: packets.PUBACK, ID: p.ID}}, nil
	}
	c.unreleased[p.ID] = m
	return []rig.Packet{{Type: packets.PUBREC, ID: p.ID}}, nil
}
