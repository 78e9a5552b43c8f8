package amqp

import (
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/outgate"
	"github.com/rotamq/rota/netpoll"
)

const (
	// grantMax is the most of a link's credit that the engine has at one time.
	grantMax = 1 << 20
	// graceTime is how long a detached link's deliveries may still be settled.
	// Qpid JMS releases its prefetch only after the detach.
	graceTime = time.Second
)

// A consumer is a link on which the client receives.
type consumer struct {
	session *session
	handle  uint32
	room    engine.Consumer
	member  *engine.Member

	seated     bool // it is in force, on every node
	stores     bool // its subscription or queue is durable
	presettles bool
	byDefault  engine.Outcome
	sizeMax    uint64      // of a message, or 0
	durable    *engine.Key // nil unless it consumes a durable subscription to a topic
	reads      *temporary  // or nil
	creates    *temporary  // the node that ends with it, or nil

	selectorCost int // the engine counts only the selectors of subscriptions

	count, credit uint32
	granted       int // the part of credit that is with the engine or in transit
	outstanding   int // deliveries that are unsettled, stalled or in a transaction
	stalled       int

	drain      bool // the mode of the client's last flow
	draining   bool // the engine will call drained
	drainAgain bool // a newer drain came meanwhile
	owesFlow   bool // once its stalled deliveries have gone
	released   bool
	grace      netpoll.Timer
}

func (l *consumer) updateRoom() { l.room.SetBlocked(l.session.conn.blocked || l.session.shut()) }

func (l *consumer) setCredit(credit uint32) {
	l.credit = credit
	if grant := int(min(credit, grantMax)); grant != l.granted {
		l.room.Grant(grant - l.granted)
		l.granted = grant
	}
}

func (l *consumer) onFlow(flow *wire.Flow) {
	if flow.LinkCredit.Set {
		l.setCredit(remaining(flow.LinkCredit.Value, l.count-flow.DeliveryCount.Value))
	}
	switch l.drain = flow.Drain; {
	case l.drain && l.credit > 0:
		l.startDrain()
	case l.drain || flow.Echo:
		l.sendFlow()
	}
}

func (l *consumer) startDrain() {
	if l.drainAgain = l.draining; !l.draining {
		l.draining = true
		l.member.Drain(l.drained)
	}
}

func (l *consumer) drained() {
	l.draining = false
	switch {
	case l.released || !l.drain:
	case l.drainAgain && l.credit > 0:
		l.startDrain()
	default:
		l.count += l.credit
		l.setCredit(0)
		l.sendFlow()
	}
}

// sendFlow must not overtake the deliveries that it counts.
func (l *consumer) sendFlow() {
	if l.owesFlow = l.stalled > 0; !l.owesFlow {
		l.session.sendLinkFlow(l.handle, l.count, l.credit, l.drain)
	}
}

// release leaves a link with outstanding deliveries lingering. Until they are
// settled it keeps its share in a durable subscription, which cannot then be deleted.
func (l *consumer) release(closed bool) *wire.Error {
	s, c := l.session, l.session.conn
	l.member.Detach()
	if l.stores && c.hub.options.Cluster != nil {
		c.unsynced = true // the other nodes must know before the client can go to one
	}
	s.dropStalled(l)
	l.released = true
	delete(c.consumers, l)
	c.hub.engine.ChargeState(-l.selectorCost)
	if l.durable == nil {
		l.member.Unsubscribe()
	}
	if l.outstanding == 0 {
		l.finish()
	} else {
		c.lingering[l] = true
		l.grace.Target = l
		c.hub.sockets.Schedule(&l.grace, graceTime)
	}
	l.creates.remove()
	if closed && l.durable != nil {
		return c.unsubscribe(*l.durable)
	}
	return nil
}

// Fire ends the grace time.
func (l *consumer) Fire() { l.session.settleByDefault(l) }

// finish follows the last outcome of a released link.
func (l *consumer) finish() {
	c := l.session.conn
	delete(c.lingering, l)
	c.hub.sockets.Cancel(&l.grace)
	if l.durable != nil {
		l.member.Unsubscribe()
	}
}

// Evict implements engine.Sink.
func (l *consumer) Evict(cause error) {
	c := l.session.conn
	if err := retryable(cause); err != nil {
		c.abort(err)
		return
	}
	// Waiting for it to read would keep everybody else waiting for the memory.
	hoards := c.hub.loop.OverBudget() && c.socket.Backlog() > outgate.BytesMax
	if c.expel(wire.Errorf(wire.ResourceLimitExceeded, "slow consumer: %v", cause)); hoards {
		c.socket.Abort()
	}
}

// UnsentBytes implements engine.Outlet.
func (l *consumer) UnsentBytes() int {
	c := l.session.conn
	return c.socket.Backlog() + c.stalledBytes
}
