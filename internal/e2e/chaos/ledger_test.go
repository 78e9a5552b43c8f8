package chaos

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	publishers = 6
	keys       = 3 // topics of each publisher
)

// A message is a publisher's nth. All else follows from that.
type message struct{ publisher, n int }

func (m message) String() string {
	return fmt.Sprintf("message %d of publisher %d (QoS %d)", m.n, m.publisher, m.qos())
}

func (m message) qos() byte     { return byte(1 + m.publisher%2) }
func (m message) topic() string { return fmt.Sprintf("chaos/%d/%d", m.publisher, m.n%keys) }

func (m message) payload() []byte {
	repeats := 1 + m.n%37
	if m.n%499 == 498 {
		repeats = 20_000
	}
	return bytes.Repeat(binary.BigEndian.AppendUint32([]byte{byte(m.publisher)}, uint32(m.n)), repeats)
}

func messageOf(p rig.Packet) (message, error) {
	if len(p.Payload) >= 5 && p.Payload[0] < publishers {
		m := message{int(p.Payload[0]), int(binary.BigEndian.Uint32(p.Payload[1:]))}
		if p.Topic == m.topic() && bytes.Equal(p.Payload, m.payload()) {
			return m, nil
		}
	}
	return message{}, fmt.Errorf("nobody published %v", p)
}

// counts are of messages, by publisher.
type counts [publishers]int

func (c counts) cover(other counts) bool { return c.within(other) == other }

func (c counts) within(limit counts) counts {
	for p := range c {
		c[p] = min(c[p], limit[p])
	}
	return c
}

func (c counts) sum() (n int) {
	for _, count := range c {
		n += count
	}
	return n
}

// A ledger is what the applications behind one subscription have received.
type ledger struct {
	filter string
	qos    byte
	// A message's first delivery must follow that of the one this many before it; 0 for any order.
	follows int

	mu       sync.Mutex
	seen     [publishers][]bool
	unbroken counts
	repeats  int
}

func (l *ledger) record(m message) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := append(l.seen[m.publisher], make([]bool, max(m.n+1-len(l.seen[m.publisher]), 0))...)
	switch l.seen[m.publisher] = seen; {
	case seen[m.n] && min(m.qos(), l.qos) == 2:
		return fmt.Errorf("%v was delivered twice", m)
	case seen[m.n]:
		l.repeats++
	case l.follows > 0 && m.n >= l.follows && !seen[m.n-l.follows]:
		return fmt.Errorf("%v came before message %d", m, m.n-l.follows)
	}
	seen[m.n] = true
	for next := &l.unbroken[m.publisher]; *next < len(seen) && seen[*next]; {
		*next++
	}
	return nil
}

// complete says up to where nothing is missing.
func (l *ledger) complete() counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unbroken
}

// A tenancy is the record of who has had an exclusive subscription. A former
// holder may still read what was on its way, but nothing that was published
// after a later one had its SUBACK.
type tenancy struct {
	mu     sync.Mutex
	grants []grant
}

type grant struct {
	earlier int    // how many grants were known before it was asked for
	sent    counts // when it came
}

func (t *tenancy) handovers() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.grants)
}

func (t *tenancy) add(g grant) (number int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.grants = append(t.grants, g)
	return len(t.grants) - 1
}

func (t *tenancy) allows(number int, m message) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !slices.ContainsFunc(t.grants[number+1:], func(g grant) bool { return g.earlier > number && m.n >= g.sent[m.publisher] })
}
