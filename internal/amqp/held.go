package amqp

import (
	"slices"

	"github.com/rotamq/rota/engine"
)

const (
	// heldBytesMax of paused transfers stop the reading of a connection. Until
	// then its dispositions and flows get through.
	heldBytesMax = 1 << 20
	// heldOverhead is the size of a heldTransfer.
	heldOverhead = 48
)

// A heldTransfer has a message in the spool, or if it is a coordinator's, a command.
type heldTransfer struct {
	transfer
	command command
}

// heldTransfers are those of a paused publisher, oldest first.
type heldTransfers struct {
	transfers []heldTransfer
	messages  spool
	first     int // in transfers
	offset    int // in messages
}

func (q *heldTransfers) len() int { return len(q.transfers) - q.first }

func (q *heldTransfers) size() int { return len(q.messages.bytes()) - q.offset + q.len()*heldOverhead }

// hold takes a nil m with a command.
func (c *conn) hold(t heldTransfer, m *engine.Message) {
	q, size := &c.held, heldOverhead
	if q.transfers = append(q.transfers, t); m != nil {
		size += q.messages.add(m)
	}
	t.from.held++
	c.hub.sockets.ChargeInput(size)
	c.updateReading()
}

// holdsSends reports that a message published now could overtake an earlier one.
func (c *conn) holdsSends() bool { return c.undecided > 0 || c.aborted != nil }

func (c *conn) heldTooMuch() bool {
	h := c.hub
	return c.held.len() > 0 && (c.held.size() > heldBytesMax || h.loop.OverBudget() || h.sockets.InputFull())
}

// takeHeld removes transfers for as long as take says that it is done with
// them. The message is nil for a command.
func (c *conn) takeHeld(take func(heldTransfer, *engine.Message) bool) {
	q, h := &c.held, c.hub
	before := q.size()
	for q.len() > 0 {
		t, next := q.transfers[q.first], q.offset
		var m *engine.Message
		if !t.from.coordinates {
			m, next = &h.incoming, q.messages.read(q.offset, &h.incoming)
		}
		if !take(t, m) {
			break
		}
		q.first, q.offset = q.first+1, next
		t.from.held--
		t.from.topUp()
	}
	h.sockets.ChargeInput(q.size() - before)
	if q.first > len(q.transfers)/2 {
		q.transfers, q.first = slices.Delete(q.transfers, 0, q.first), 0
	}
	switch spooled := q.messages.bytes(); {
	case q.offset == len(spooled):
		q.messages.clear()
		q.offset = 0
	case q.offset > len(spooled)/2:
		q.messages.buffer.B, q.offset = spooled[:copy(spooled, spooled[q.offset:])], 0
	}
}

// Resume implements engine.Source.
func (c *conn) Resume() {
	c.takeHeld(func(t heldTransfer, m *engine.Message) bool {
		if m == nil {
			return t.from.released || t.obey(t.command)
		}
		return t.publish(m)
	})
	c.sendAnswers(c.hub.loop.Committed())
	c.updateReading()
}

// abandonHeld follows the connection's end. A durable message that was never
// settled is the client's to send again. Nobody waited for the others, so they
// go out now.
func (c *conn) abandonHeld() {
	c.takeHeld(func(t heldTransfer, m *engine.Message) bool {
		if m != nil && (t.settled || m.QoS == 0) {
			c.hub.loop.Announce(c.clientID, m)
		}
		return true
	})
}
