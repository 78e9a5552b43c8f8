package engine

import (
	"fmt"
	"sync/atomic"
)

// A ref is one reference to a pooled message. It can be released without
// touching the message, which by then has left the cache.
type ref struct {
	slab  *slab // nil in the zero ref
	size  int32
	index uint16
	home  bool // held on the loop that owns the slab
}

func (r ref) count() *int32 { return &r.slab.counts[r.index] }

func (r ref) bytes() []byte { return r.slab.memory[int(r.index)*r.slab.stride:][:r.size] }

func (r ref) same(other ref) bool { return r.slab == other.slab && r.index == other.index }

// open makes view show the message, for as long as a reference is held.
func (r ref) open(view *Message) *Message {
	mustDecode(view, r.bytes())
	view.pooled = r
	return view
}

// mustDecode can fail only by a fault of Rota's own, since the store checksums
// its records.
func mustDecode(view *Message, data []byte) {
	if err := view.Decode(data); err != nil {
		panic(fmt.Sprintf("engine: message: %v", err))
	}
}

// copyMessage returns the only reference to a pooled copy of m.
func (l *Loop) copyMessage(m *Message) ref {
	plain, size := m.plain(), plainHeadSize+m.size()
	if !plain {
		size = m.storedSize()
	}
	s, index := l.allocate(size)
	s.counts[index] = 1
	l.messageBytes += s.footprint()
	if data := s.memory[index*s.stride:][:size]; plain {
		m.putPlain(data)
	} else {
		copy(data[len(m.AppendHead(data[:0])):], m.Payload)
	}
	return ref{s, int32(size), uint16(index), true}
}

// share returns a new reference to m, which is a view of the pool or else the
// message being routed.
func (l *Loop) share(m *Message) ref {
	if r := m.pooled; r.slab != nil {
		atomic.AddInt32(r.count(), 1)
		r.home = false
		return r
	}
	// One copy serves all recipients. No other loop sees it before endRouting,
	// so until then its count needs no atomic operations.
	if l.routed.slab == nil {
		l.routed = l.copyMessage(m)
	}
	*l.routed.count()++
	return l.routed
}

// endRouting follows the last use of a message that is not a view of the pool.
func (l *Loop) endRouting() {
	r := l.routed
	if r.slab == nil {
		return
	}
	l.routed = ref{}
	if count := r.count(); *count > 1 {
		*count--
	} else {
		l.release(r)
	}
}

func (l *Loop) release(r ref) {
	count := r.count()
	last := atomic.LoadInt32(count) == 1
	if poison && last {
		data := r.bytes()
		data[0] = poisonByte
		for n := 1; n < len(data); n *= 2 {
			copy(data[n:], data[:n])
		}
	}
	if last && r.home {
		*count = 0 // no other loop can be looking
	} else if refs := atomic.AddInt32(count, -1); refs > 0 {
		return
	} else if refs < 0 {
		panic("engine: message released twice")
	}
	l.messageBytes -= r.slab.footprint()
}

// A Loan keeps a payload alive past the call that delivered it, for a socket
// that sends straight from it.
type Loan struct {
	Payload []byte
	ref     ref
	loop    *Loop
}

// Lend is for the very message that a Sink or a Recaller is being given.
func (l *Loop) Lend(m *Message) *Loan {
	var loan *Loan
	if last := len(l.loans) - 1; last >= 0 {
		loan, l.loans = l.loans[last], l.loans[:last]
	} else {
		loan = &Loan{loop: l}
	}
	r := l.share(m)
	loan.Payload, loan.ref = r.bytes()[int(r.size)-len(m.Payload):], r
	return loan
}

// Return ends the loan, on the loop that made it.
func (loan *Loan) Return() {
	l := loan.loop
	l.release(loan.ref)
	loan.Payload, loan.ref = nil, ref{}
	l.loans = append(l.loans, loan)
}
