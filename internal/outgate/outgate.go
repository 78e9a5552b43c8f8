// Package outgate holds a connection's output back, in order, until the state
// that it speaks of is on disk or in force.
//
// A connection has a Gate only while something waits. Acknowledgements of
// publishes do not shut it: each protocol queues those by itself, so that they
// delay nothing else.
package outgate

import (
	"slices"
	"sync"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/netpoll"
)

// BytesMax of waiting output should stop a connection's deliveries and its reading.
const BytesMax = 1 << 20

// A Gate is the waiting output of one connection, and belongs to its loop.
type Gate struct {
	// Bytes is for the connection to append to.
	Bytes []byte
	marks []mark
	lent  int // bytes in the marks' loans
}

// A mark says what its loan, if any, and the bytes from offset on wait for,
// besides all earlier marks.
type mark struct {
	offset int
	ticket uint64
	flag   *bool
	loan   *engine.Loan
}

func (m *mark) waits(committed uint64) bool {
	return m.ticket > committed || m.flag != nil && !*m.flag
}

var spare = sync.Pool{New: func() any { return new(Gate) }}

// New returns a gate that needs AwaitTicket or AwaitFlag before any output.
func New() *Gate { return spare.Get().(*Gate) }

// Full is false for a nil gate.
func (g *Gate) Full() bool { return g != nil && len(g.Bytes)+g.lent >= BytesMax }

// AwaitTicket makes further output wait until a ticket is committed.
func (g *Gate) AwaitTicket(ticket uint64) {
	if n := len(g.marks); n == 0 || g.marks[n-1].ticket != ticket {
		g.marks = append(g.marks, mark{offset: len(g.Bytes), ticket: ticket})
	}
}

// AwaitFlag makes further output wait until a flag is set.
func (g *Gate) AwaitFlag(flag *bool) {
	g.marks = append(g.marks, mark{offset: len(g.Bytes), flag: flag})
}

// Lend adds a loan's payload to the output, without copying it.
func (g *Gate) Lend(loan *engine.Loan) {
	g.marks = append(g.marks, mark{offset: len(g.Bytes), loan: loan})
	g.lent += len(loan.Payload)
}

// Open sends what no longer waits. It returns g, or nil if that was all, and g
// must then not be used again.
func (g *Gate) Open(socket *netpoll.Conn, committed uint64) *Gate {
	passed, end := 0, 0
	for ; passed < len(g.marks) && !g.marks[passed].waits(committed); passed++ {
		start, loan := g.marks[passed].offset, g.marks[passed].loan
		if end = len(g.Bytes); passed+1 < len(g.marks) {
			end = g.marks[passed+1].offset
		}
		if loan != nil {
			g.lent -= len(loan.Payload)
			socket.Lend(loan.Payload, loan)
		}
		socket.Replied(end - start)
		socket.Wrote(append(socket.Output(), g.Bytes[start:end]...))
	}
	g.Bytes, g.marks = slices.Delete(g.Bytes, 0, end), slices.Delete(g.marks, 0, passed)
	if len(g.marks) == 0 {
		spare.Put(g)
		return nil
	}
	for i := range g.marks {
		g.marks[i].offset -= end
	}
	return g
}

// Discard ends the loans of a gate, which may be nil, whose output will never be sent.
func (g *Gate) Discard() {
	if g == nil {
		return
	}
	for _, m := range g.marks {
		if m.loan != nil {
			m.loan.Return()
		}
	}
}
