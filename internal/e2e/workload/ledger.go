package workload

import (
	"fmt"
	"sync"
)

// A Ledger is what the applications behind one subscription have received. It
// remembers only the messages past a gap, so it stays small while none is lost.
type Ledger struct {
	Filter string
	QoS    byte // at 2, a message that was published at 2 must come only once
	// A message's first delivery must follow that of the one this many before it; 0 for any order.
	Follows int
	// QoS 0 messages are owed too, as they are if no connection breaks and nothing fills up.
	OwedQoS0 bool

	mu       sync.Mutex
	unbroken Counts
	pastGap  [MaxPublishers]map[int]bool
	repeats  int
}

// Owed reports whether the subscription must get every message of a QoS.
func (l *Ledger) Owed(qos byte) bool { return qos > 0 || l.OwedQoS0 }

// Record notes a delivery, and says what is wrong with it.
func (l *Ledger) Record(m Message) error {
	if !l.Owed(m.QoS) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pastGap[m.Publisher] == nil {
		l.pastGap[m.Publisher] = map[int]bool{}
	}
	next, pastGap := &l.unbroken[m.Publisher], l.pastGap[m.Publisher]
	seen := func(n int) bool { return n < *next || pastGap[n] }
	switch {
	case seen(m.N) && min(m.QoS, l.QoS) != 1:
		return fmt.Errorf("%s: %v was delivered twice", l.Filter, m)
	case seen(m.N):
		l.repeats++
		return nil
	case l.Follows > 0 && !seen(m.N-l.Follows):
		return fmt.Errorf("%s: %v came before message %d", l.Filter, m, m.N-l.Follows)
	}
	for pastGap[m.N] = true; pastGap[*next]; *next++ {
		delete(pastGap, *next)
	}
	return nil
}

// Complete says up to where nothing is missing.
func (l *Ledger) Complete() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unbroken
}

// PastGap counts a publisher's messages that have come while an earlier one is missing.
func (l *Ledger) PastGap(publisher int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.pastGap[publisher])
}

// Repeats counts the deliveries of messages that had come before.
func (l *Ledger) Repeats() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.repeats
}
