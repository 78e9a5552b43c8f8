package amqp

import (
	"slices"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/cluster/janitor"
)

var errAckRefused = wire.Errorf(wire.IllegalState, "a message that it acknowledged had gone to another consumer, or left its queue")

// A spreadCommit commits a transaction whose acknowledgements may lie in other
// partitions than its sends. Each step waits for the one before to be durable:
//
//  1. Take each acknowledged message into a hold, if it is still in its queue.
//  2. Write the sends and the commit mark in one batch of the home partition.
//  3. Release the holds.
//  4. Release the mark.
//
// If a Take is refused, the held messages go back instead. If the lease ends on
// the way, the janitor finishes by the mark.
type spreadCommit struct {
	hub       *Hub
	discharge transfer
	txn       *transaction // nil once it is decided
	owner     uint64
	serial    uint32
	queues    []uint64 // of the messages in holds, by slot from 1 on
	next      func()   // the step that waits for a ticket

	prepared  bool // step 1 is durable
	refused   bool
	recalling int
}

// isHeld reports that an acknowledgement's message goes into a hold.
func (ack *transactedAck) isHeld() bool {
	_, _, stored := ack.claim.Stored()
	return stored && ack.outcome == engine.Accepted
}

// spreads reports that a commit takes more than one batch.
func (txn *transaction) spreads() bool {
	return txn.conn().hub.options.Cluster != nil && slices.ContainsFunc(txn.acks, func(ack transactedAck) bool { return ack.isHeld() })
}

// prepare follows admit. The commit then goes on whatever becomes of its connection.
func (t transfer) prepare(txn *transaction) {
	c, h := txn.conn(), txn.conn().hub
	sc := &spreadCommit{hub: h, discharge: t, txn: txn, serial: h.nextCommitSerial()}
	sc.owner = janitor.TransactionOwner(h.loop.Epoch(), sc.serial, h.options.Home(c.clientID))
	h.commits[sc.serial] = sc
	h.loop.SetRefuser(sc.owner, func() { sc.refused = true })
	delete(c.transactions, txn.id)
	c.undecided++
	journal := h.journal.(engine.ClusterJournal)
	for i := range txn.acks {
		if ack := &txn.acks[i]; ack.isHeld() {
			queue, message, _ := ack.claim.Stored()
			sc.queues = append(sc.queues, queue)
			journal.Take(queue, message, sc.owner, uint32(len(sc.queues)), queue)
		}
	}
	sc.then(sc.decide)
}

// nextCommitSerial returns one that no commit of any hub has.
func (h *Hub) nextCommitSerial() uint32 {
	hubs := uint32(len(h.hubs))
	for {
		h.lastCommit = (h.lastCommit + 1) % (janitor.Serials / hubs)
		if serial := h.lastCommit*hubs + uint32(h.index); h.commits[serial] == nil {
			return serial
		}
	}
}

func (sc *spreadCommit) then(step func()) {
	sc.next = step
	sc.hub.loop.AwaitCommit(sc.hub.journal.Ticket(), sc)
}

// OnCommit implements engine.CommitWaiter.
func (sc *spreadCommit) OnCommit() {
	if sc.next != nil {
		sc.next()
	}
}

func (sc *spreadCommit) decide() {
	h, txn := sc.hub, sc.txn
	if sc.prepared = true; sc.refused {
		sc.recall()
		return
	}
	c := txn.conn()
	txn.routeSends()
	h.journal.Hold(sc.owner, janitor.MarkSlot, 0, 0)
	for i := range txn.acks {
		if ack := &txn.acks[i]; ack.isHeld() {
			ack.settle(engine.Taken)
		} else {
			ack.settle(ack.outcome)
		}
	}
	ticket := c.ticket()
	txn.finish(ticket)
	sc.discharge.answer(verdict{outcome: wire.KindAccepted, ticket: ticket})
	sc.then(sc.releaseHolds)
	sc.decided(c)
}

// decided lets go what waited behind the commit.
func (sc *spreadCommit) decided(c *conn) {
	sc.txn = nil
	if c.undecided--; c.undecided == 0 {
		c.closingWaits = false
	}
	if c.closed {
		c.releaseClaim()
	} else {
		c.Resume()
	}
}

func (sc *spreadCommit) releaseHolds() {
	for i := range sc.queues {
		sc.hub.journal.Release(sc.owner, uint32(i+1))
	}
	sc.then(func() {
		sc.hub.journal.Release(sc.owner, janitor.MarkSlot)
		sc.end()
	})
}

func (sc *spreadCommit) end() {
	h := sc.hub
	sc.next = nil
	h.loop.SetRefuser(sc.owner, nil)
	h.loop.SetRecaller(sc.owner, nil)
	delete(h.commits, sc.serial)
}

// recall asks for every slot, since a refusal does not say which Take it was for.
func (sc *spreadCommit) recall() {
	sc.hub.loop.SetRecaller(sc.owner, sc)
	sc.recalling = len(sc.queues)
	for i := range sc.queues {
		sc.hub.journal.Recall(sc.owner, uint32(i+1))
	}
}

// Recalled implements engine.Recaller. It needs no guard against the janitor,
// which touches these holds only behind a fence that stops this batch too.
func (sc *spreadCommit) Recalled(slot uint32, m *engine.Message) {
	h := sc.hub
	if m != nil {
		h.incomingHead = m.AppendHead(h.incomingHead[:0])
		h.journal.Append(sc.queues[slot-1:slot], m.ExpiresAt, m.Marks(), h.incomingHead, m.Payload)
	}
	h.journal.Release(sc.owner, slot)
	if sc.recalling--; sc.recalling == 0 {
		sc.then(func() {
			sc.discharge.reject(sc.txn.conn().rolledBack(errAckRefused))
			sc.abandon()
		})
	}
}

// abandon writes nothing more, and rolls back what is undecided.
func (sc *spreadCommit) abandon() {
	sc.end()
	txn := sc.txn
	if txn == nil {
		return
	}
	c := txn.conn()
	for i := range txn.acks {
		// A message that may still be in its queue must stay in its subscription's cache.
		ack, outcome := &txn.acks[i], engine.Failed
		if sc.prepared && ack.isHeld() {
			outcome = engine.Taken
		}
		ack.outcome = engine.Failed
		ack.settle(outcome)
	}
	txn.finish(0)
	sc.decided(c)
}
