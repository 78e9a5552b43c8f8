// Package workload is the clients of the crash, chaos and soak tests: MQTT
// publishers and consumers whose state outlives their connections, and ledgers
// that check what each subscription was given.
package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	// MaxPublishers is one more than a publisher's highest index.
	MaxPublishers = 8
	// Keys is how many topics each publisher takes in turn: load/PUBLISHER/KEY.
	Keys = 3
)

// A Message is a publisher's Nth, from 0. Its topic and payload follow from that.
type Message struct {
	Publisher int
	QoS       byte
	N         int
}

func (m Message) String() string {
	return fmt.Sprintf("message %d of publisher %d (QoS %d)", m.N, m.Publisher, m.QoS)
}

// Topic is where the message is published.
func (m Message) Topic() string { return fmt.Sprintf("load/%d/%d", m.Publisher, m.N%Keys) }

// Retainable reports whether a publisher that retains some messages retains this one.
func (m Message) Retainable() bool { return m.N%5 == 0 }

const stampSize = 5

// Payload repeats a stamp that names the message. Most are small, and a few 100 kB.
func (m Message) Payload() []byte {
	repeats := 1 + m.N%37
	if m.N%499 == 498 {
		repeats = 20_000
	}
	return bytes.Repeat(binary.BigEndian.AppendUint32([]byte{byte(m.Publisher)<<2 | m.QoS}, uint32(m.N)), repeats)
}

// FromPayload returns the message that has exactly this payload.
func FromPayload(payload []byte) (Message, error) {
	if len(payload) >= stampSize {
		m := Message{Publisher: int(payload[0] >> 2), QoS: payload[0] & 3, N: int(binary.BigEndian.Uint32(payload[1:]))}
		if m.Publisher < MaxPublishers && bytes.Equal(payload, m.Payload()) {
			return m, nil
		}
	}
	return Message{}, fmt.Errorf("nobody published the payload %.40q", payload)
}

// FromPacket returns the message that a PUBLISH carries.
func FromPacket(p rig.Packet) (Message, error) {
	m, err := FromPayload(p.Payload)
	if err != nil || p.Topic != m.Topic() {
		return Message{}, fmt.Errorf("nobody published %v", p)
	}
	return m, nil
}

// Counts are of messages, by publisher.
type Counts [MaxPublishers]int

// Cover reports whether no count is below the other's.
func (c Counts) Cover(other Counts) bool { return c.Within(other) == other }

// Within caps each count at the limit's.
func (c Counts) Within(limit Counts) Counts {
	for p := range c {
		c[p] = min(c[p], limit[p])
	}
	return c
}

// Sum adds the counts up.
func (c Counts) Sum() (n int) {
	for _, count := range c {
		n += count
	}
	return n
}
