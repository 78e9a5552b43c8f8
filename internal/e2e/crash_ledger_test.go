package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	crashPublishers = 4
	crashTopics     = 3 // of each publisher
)

// A crashMessage is a publisher's nth message. All else follows from that.
type crashMessage struct{ publisher, n int }

func (m crashMessage) String() string {
	return fmt.Sprintf("message %d of publisher %d (QoS %d)", m.n, m.publisher, m.qos())
}

func (m crashMessage) qos() byte    { return byte(1 + m.publisher%2) }
func (m crashMessage) retain() bool { return m.n%5 == 0 }

func (m crashMessage) topic() string {
	return fmt.Sprintf("crash/%d/%d", m.publisher, m.n%crashTopics)
}

func (m crashMessage) payload() []byte {
	repeats := 1 + m.n%37
	if m.n%499 == 498 {
		repeats = 20_000
	}
	return bytes.Repeat(binary.BigEndian.AppendUint32([]byte{byte(m.publisher)}, uint32(m.n)), repeats)
}

func crashMessageOf(p rig.Packet) (crashMessage, error) {
	if len(p.Payload) >= 5 && p.Payload[0] < crashPublishers {
		m := crashMessage{int(p.Payload[0]), int(binary.BigEndian.Uint32(p.Payload[1:]))}
		if p.Topic == m.topic() && bytes.Equal(p.Payload, m.payload()) {
			return m, nil
		}
	}
	return crashMessage{}, fmt.Errorf("nobody published %v", p)
}

// A crashLedger is what the applications behind one subscription have received.
type crashLedger struct {
	filter string
	qos    byte
	shared bool

	mu       sync.Mutex
	seen     [crashPublishers][]bool
	distinct int
	repeats  int
}

func (l *crashLedger) record(m crashMessage) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.seen[m.publisher]
	if m.n < len(seen) && seen[m.n] {
		if l.repeats++; min(m.qos(), l.qos) == 2 {
			return fmt.Errorf("%v was delivered twice", m)
		}
		return nil
	}
	if !l.shared && m.n != len(seen) {
		return fmt.Errorf("%v came when message %d was due", m, len(seen))
	}
	seen = append(seen, make([]bool, max(m.n+1-len(seen), 0))...)
	seen[m.n] = true
	l.seen[m.publisher] = seen
	l.distinct++
	return nil
}

func (l *crashLedger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.distinct
}

// missing lists what has not come of a publisher's first so many messages.
func (l *crashLedger) missing(publisher, sent int) (missing []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n := range sent {
		if seen := l.seen[publisher]; n >= len(seen) || !seen[n] {
			missing = append(missing, n)
		}
	}
	return missing
}
