package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// window is how many messages a publisher has in flight.
const window = 16

// A Publisher is the Role that sends numbered messages, and sends them again
// until they are acknowledged. Other goroutines may ask how far it is.
type Publisher struct {
	Index   int
	QoS     byte
	Retains bool // those that are Retainable
	// IDs is how many packet IDs it takes in turn. By default each is used again
	// at once, so that a stale one in the broker swallows a message.
	IDs int
	// Pace says at each PINGRESP how many more messages may follow those sent.
	// Without it there is no limit, and QoS must be above 0.
	Pace func(sent int) int

	mu         sync.Mutex
	sent, done int
	allowance  int
	stopped    bool
	flights    []flight // oldest first
	retained   map[string]int
}

type flight struct {
	Message
	id       uint16 // 0 at QoS 0
	retain   bool
	released bool
}

func (f flight) packet(dup bool) rig.Packet {
	if f.released {
		return rig.Packet{Type: packets.PUBREL, ID: f.id}
	}
	return rig.Packet{Type: packets.PUBLISH, ID: f.id, Dup: dup, Topic: f.Topic(), QoS: f.QoS, Retain: f.retain, Payload: f.Payload()}
}

// Progress counts the messages that were begun, and those of them whose exchange is complete.
func (p *Publisher) Progress() (sent, done int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sent, p.done
}

// Stop makes the publisher only finish what it began.
func (p *Publisher) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
}

// Retained returns the number of the last acknowledged retained message on each topic.
func (p *Publisher) Retained() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.retained)
}

// Resume implements Role.
func (p *Publisher) Resume(v rig.Version) (out []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.flights {
		out = append(out, f.packet(true).Encode(v)...)
	}
	for _, packet := range p.fillWindow() {
		out = append(out, packet.Encode(v)...)
	}
	return out
}

// Answer implements Role.
func (p *Publisher) Answer(ack rig.Packet) ([]rig.Packet, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ack.Type == packets.PINGRESP {
		if p.Pace != nil {
			p.allowance = p.Pace(p.sent)
		}
		return p.fillWindow(), nil
	}
	// Answers of one type come in the order of their packets.
	i := slices.IndexFunc(p.flights, func(f flight) bool { return f.released == (ack.Type == packets.PUBCOMP) })
	if i < 0 || p.flights[i].id != ack.ID {
		return nil, fmt.Errorf("%v is out of turn", ack)
	}
	f := &p.flights[i]
	switch {
	case ack.Type == packets.PUBCOMP && (ack.Reason == 0 || ack.Reason == packets.PubcompPacketIdentifierNotFound):
	case ack.Reason != 0 || ack.Type != packets.PUBACK+f.QoS-1:
		return nil, fmt.Errorf("%v got %v", f.Message, ack)
	case f.retain:
		if p.retained == nil {
			p.retained = map[string]int{}
		}
		p.retained[f.Topic()] = f.N
	}
	if ack.Type == packets.PUBREC {
		f.released = true
		return []rig.Packet{f.packet(false)}, nil
	}
	p.flights = slices.Delete(p.flights, i, i+1)
	p.done++
	return p.fillWindow(), nil
}

func (p *Publisher) fillWindow() (out []rig.Packet) {
	for ; !p.stopped && (p.Pace == nil || p.allowance > 0) && len(p.flights) < window; p.allowance-- {
		f := flight{Message: Message{Publisher: p.Index, QoS: p.QoS, N: p.sent}}
		f.retain = p.Retains && f.Retainable()
		if p.sent++; p.QoS == 0 {
			p.done++
		} else {
			f.id = uint16(1 + f.N%cmp.Or(p.IDs, window))
			p.flights = append(p.flights, f)
		}
		out = append(out, f.packet(false))
	}
	return out
}
