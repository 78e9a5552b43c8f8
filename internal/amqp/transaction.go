package amqp

import (
	"encoding/binary"
	"math"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
)

const (
	txnIDSize = 8
	// foreignTxn stands for an ID that we cannot have given out.
	foreignTxn = math.MaxUint64

	// A transaction up to this size may pass the limit on all of them by half,
	// so that a few large ones left open do not fail everybody else's.
	smallTransaction = 64 << 10

	transactionOverhead = 128 // for the memory budget

	// A hub keeps this many finished transactions for reuse, unless they grew large.
	spareTransactionsMax = 64
	spareAcksMax         = 4096
)

var (
	coordinatorCapabilities = wire.MakeSymbols(wire.LocalTransactions, "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn")

	errSendIgnored = wire.Errorf(wire.IllegalState, "a send came on a link that had been closed")
	errAckTooLate  = wire.Errorf(wire.IllegalState, "a message was acknowledged after it had gone back to its subscription")
	errUnknownTxn  = wire.Errorf(wire.TransactionUnknownID, "there is no such transaction")
)

func (h *Hub) encodeTxnID(id uint64) []byte { return binary.BigEndian.AppendUint64(h.txnID[:0], id) }

func decodeTxnID(id []byte) uint64 {
	if len(id) != txnIDSize || binary.BigEndian.Uint64(id) == 0 {
		return foreignTxn
	}
	return binary.BigEndian.Uint64(id)
}

// A transaction is sends and acknowledgements that wait to take effect
// together. Nothing of it reaches the engine or the store before its commit.
type transaction struct {
	id         uint64
	controller *producer
	sends      spool
	acks       []transactedAck
	doomed     *wire.Error // why it cannot commit, or nil
}

type transactedAck struct {
	unsettled
	outcome engine.Outcome
	awaited bool // the client left it for us to settle
	id      uint32
}

// A command is what a message to the coordinator asks for.
type command struct {
	discharges uint64 // 0 to declare
	fail       bool
}

func decodeCommand(body *wire.Body) (command, *wire.Error) {
	switch kind, _ := body.First.Described(); {
	case body.Kind == wire.KindValue && kind == wire.KindDeclare:
		var declare wire.Declare
		err := declare.Decode(body.First)
		if err == nil && declare.GlobalID != nil {
			err = wire.Errorf(wire.NotImplemented, "distributed transactions are not supported")
		}
		return command{}, err
	case body.Kind == wire.KindValue && kind == wire.KindDischarge:
		var discharge wire.Discharge
		err := discharge.Decode(body.First)
		return command{decodeTxnID(discharge.TxnID), discharge.Fail}, err
	}
	return command{}, wire.Errorf(wire.DecodeError, "a message to the coordinator holds neither declare nor discharge")
}

// onControl takes a message to the coordinator. Only a commit that publishes
// waits behind a paused publisher: any other may be what makes room.
func (t transfer) onControl(body *wire.Body) {
	c := t.from.session.conn
	cmd, err := decodeCommand(body)
	if err == nil && t.settled {
		err = wire.Errorf(wire.IllegalState, "a message to the coordinator must not be settled")
	}
	if err != nil {
		t.reject(err)
		return
	}
	txn := c.transactions[cmd.discharges]
	publishes := txn != nil && !cmd.fail && len(txn.sends.bytes()) > 0
	if t.from.held > 0 || publishes && c.held.len() > 0 || !t.obey(cmd) {
		c.hold(heldTransfer{t, cmd}, nil)
	}
}

// obey reports false, having done nothing, if the publisher is paused.
func (t transfer) obey(cmd command) bool {
	txn := t.from.session.conn.transactions[cmd.discharges]
	switch {
	case cmd.discharges == 0:
		t.declare()
	case txn == nil:
		t.reject(errUnknownTxn)
	case cmd.fail:
		txn.rollBack()
		t.answer(verdict{outcome: wire.KindAccepted})
	case txn.waitsItsTurn() || !txn.admit():
		return false
	case endsConnection(txn.doomed):
		t.reject(txn.doomed)
	case txn.doomed != nil:
		err := txn.conn().rolledBack(txn.doomed)
		txn.rollBack()
		t.reject(err)
	case txn.spreads():
		t.prepare(txn)
	default:
		t.answer(verdict{outcome: wire.KindAccepted, ticket: txn.commit()})
	}
	return true
}

// rolledBack is the answer to a commit that failed.
func (c *conn) rolledBack(cause *wire.Error) *wire.Error {
	err := wire.Errorf(wire.TransactionRollback, "the transaction was rolled back: %s", cause.Description)
	if c.qpidJMS {
		// It reports the standard's condition as a transaction in doubt,
		// and any other as one that was rolled back.
		err.Condition = cause.Condition
	}
	return err
}

// waitsItsTurn keeps a commit's sends behind those of earlier ones. Spread
// commits need not wait for each other, as they are decided in order.
func (txn *transaction) waitsItsTurn() bool {
	c := txn.conn()
	return c.aborted != nil || c.undecided > 0 && len(txn.sends.bytes()) > 0 && !txn.spreads()
}

func (t transfer) declare() {
	c, h := t.from.session.conn, t.from.session.conn.hub
	if len(c.transactions) >= transactionsMax {
		t.reject(wire.Errorf(wire.ResourceLimitExceeded, "the connection is at its limit of %d open transactions", transactionsMax))
		return
	}
	var txn *transaction
	if last := len(h.finishedTransactions) - 1; last >= 0 {
		txn, h.finishedTransactions = h.finishedTransactions[last], h.finishedTransactions[:last]
	} else {
		txn = new(transaction)
	}
	c.lastTxn++
	txn.id, txn.controller = c.lastTxn, t.from
	c.transactions[txn.id] = txn
	h.engine.ChargeState(transactionOverhead)
	t.answer(verdict{outcome: wire.KindDeclared, txn: txn.id})
}

// enlist adds a message to the transfer's transaction.
func (t transfer) enlist(m *engine.Message) {
	c, h := t.from.session.conn, t.from.session.conn.hub
	txn := c.transactions[t.txn]
	if txn == nil {
		t.reject(errUnknownTxn)
		return
	}
	if txn.doomed == nil {
		size, limit := txn.sends.add(m), h.options.TransactionBytes
		h.sockets.ChargeInput(size)
		if total := h.transactedBytes.Add(int64(size)); len(txn.sends.bytes()) > limit/2 {
			txn.doom(wire.Errorf(wire.ResourceLimitExceeded, "the transaction's sends are past the limit of %d bytes", limit/2))
		} else if total > int64(limit) && (len(txn.sends.bytes()) > smallTransaction || total > int64(limit+limit/2)) {
			txn.doom(wire.Errorf(wire.ResourceLimitExceeded, "the sends of all open transactions are past the limit of %d bytes", limit))
		}
	}
	if txn.doomed != nil {
		t.reject(txn.doomed)
		return
	}
	t.answer(verdict{outcome: wire.KindAccepted, txn: t.txn})
}

func (txn *transaction) conn() *conn { return txn.controller.session.conn }

// doom makes the commit fail, so that no part of a transaction goes missing.
func (txn *transaction) doom(cause *wire.Error) {
	if txn.doomed == nil {
		txn.doomed = cause
		txn.dropSends()
	}
}

func (txn *transaction) dropSends() {
	if size := len(txn.sends.bytes()); size > 0 {
		h := txn.conn().hub
		h.sockets.ChargeInput(-size)
		h.transactedBytes.Add(-int64(size))
		txn.sends.clear()
	}
}

// admit reports false if the publisher is paused. A refusal dooms the transaction.
func (txn *transaction) admit() bool {
	c, h := txn.conn(), txn.conn().hub
	for offset := 0; offset < len(txn.sends.bytes()); {
		offset = txn.sends.read(offset, &h.incoming)
		// The right may have gone since the send. A temporary destination's goes with it.
		if _, err := c.mayPublish(h.incoming.Topic); err != nil && !jms.IsTemporary(h.incoming.Topic) {
			txn.doom(err)
			break
		}
		switch status := h.loop.Admit(&c.publisher, &h.incoming); status {
		case engine.Paused:
			return false
		case engine.StoreFull, engine.SubscriptionFull, engine.NoMajority:
			txn.doom(refusals[status])
		}
	}
	return true
}

// commit follows admit at once, and puts all in one batch of the store. It
// returns the ticket that the answer must wait for, or 0.
func (txn *transaction) commit() (ticket uint64) {
	stored := txn.routeSends()
	for i := range txn.acks {
		stored = txn.acks[i].settle(txn.acks[i].outcome) || stored
	}
	if stored {
		ticket = txn.conn().ticket()
	}
	txn.finish(ticket)
	return ticket
}

func (txn *transaction) routeSends() (stored bool) {
	c, h := txn.conn(), txn.conn().hub
	for offset := 0; offset < len(txn.sends.bytes()); {
		offset = txn.sends.read(offset, &h.incoming)
		stored = h.loop.Route(&c.publisher, &h.incoming) || stored
	}
	return stored
}

func (txn *transaction) rollBack() {
	for i := range txn.acks {
		txn.acks[i].outcome = engine.Failed
		txn.acks[i].settle(engine.Failed)
	}
	txn.finish(0)
}

// rollBackAll ends the transactions of a coordinator link that has gone.
func (c *conn) rollBackAll(controller *producer) {
	for _, txn := range c.transactions {
		if txn.controller == controller {
			txn.rollBack()
		}
	}
}

func (txn *transaction) finish(ticket uint64) {
	c, h := txn.conn(), txn.conn().hub
	for i := range txn.acks {
		if ack := &txn.acks[i]; ack.awaited && !ack.link.session.ended() {
			ack.link.session.confirm(ack.id, ack.outcome, ticket)
		}
	}
	delete(c.transactions, txn.id)
	h.engine.ChargeState(-transactionOverhead)
	txn.dropSends()
	if len(h.finishedTransactions) < spareTransactionsMax && cap(txn.acks) <= spareAcksMax {
		clear(txn.acks)
		*txn = transaction{acks: txn.acks[:0]}
		h.finishedTransactions = append(h.finishedTransactions, txn)
	}
}
