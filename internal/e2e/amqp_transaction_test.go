package e2e

import (
	"fmt"
	"strings"
	"testing"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPTransactions(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := rawamqp.Open(t, b, "c")
		coordinator, producer, consumer := c.Coordinator(), c.Link(rawamqp.To("q", "queue")), c.Link(rawamqp.From("any", "q", "queue"))
		txn := c.Declare(coordinator)
		c.Send(producer, txn, "rolled back")
		c.Must(c.Discharge(coordinator, txn, true))
		c.Refused(c.Discharge(coordinator, txn, false), codec.TransactionUnknownID, "no such")
		c.Post(codec.Transfer{Handle: producer, State: codec.State{TxnID: txn}}, rawamqp.Persistent("late"))
		c.Refused(c.AwaitOutcome(), codec.TransactionUnknownID, "no such")

		txn = c.Declare(coordinator)
		c.Post(codec.Transfer{Handle: producer, State: codec.State{TxnID: txn}}, rawamqp.Persistent("a"))
		if state := c.AwaitState().State; string(state.TxnID) != string(txn) || state.Kind != codec.KindAccepted {
			t.Fatalf("a transacted send got %+v", state)
		}
		c.Send(producer, txn, "b")
		c.Has(consumer, 0)
		c.Must(c.Discharge(coordinator, txn, false))

		txn = c.Declare(coordinator)
		c.Settle(c.Has(consumer, 0, "a", "b"), codec.KindAccepted, txn)
		c.Has(consumer, 0)
		c.Must(c.Discharge(coordinator, txn, true))

		// Losing the coordinator rolls back too.
		txn = c.Declare(coordinator)
		c.Settle(c.Has(consumer, 1, "a", "b"), codec.KindAccepted, txn)
		c.Send(producer, txn, "lost")
		c.Must(c.Detach(coordinator, true))

		// An outcome that the client leaves unsettled is settled by the commit.
		coordinator = c.Coordinator()
		txn = c.Declare(coordinator)
		both := c.Has(consumer, 2, "a", "b")
		c.Put(&codec.Disposition{Role: codec.Receiver, First: both[0].ID, Last: codec.Some(both[1].ID), State: codec.State{Kind: codec.KindAccepted, TxnID: txn}})
		c.Command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
		if d := c.AwaitState(); d.Role != codec.Sender || !d.Settled || d.First != both[0].ID || d.Last.Value != both[1].ID {
			t.Fatalf("got %+v for deliveries %v", d, both)
		}
		c.Must(c.AwaitOutcome())
		b.WaitMetric(0, "rota_store_backlog_messages")

		c.Command(coordinator, (&codec.Declare{GlobalID: codec.AppendString(nil, "xid")}).Append(nil))
		c.Refused(c.AwaitOutcome(), codec.NotImplemented, "distributed")
	})
}

func TestAMQPRefusedSendFailsTheCommit(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--memory", "32MiB", "--max-packet-size", "1MiB")
	c := rawamqp.Open(t, b, "c")
	coordinator, producer, relay := c.Coordinator(), c.Link(rawamqp.To("q", "queue")), c.Link(rawamqp.To(""))
	large := strings.Repeat("x", 900<<10)
	refuse := func(handle uint32, txn []byte, condition codec.Condition, cause string) {
		t.Helper()
		c.Post(codec.Transfer{Handle: handle, State: codec.State{TxnID: txn}}, rawamqp.Persistent(large))
		c.Refused(c.AwaitOutcome(), condition, cause)
		c.Refused(c.Discharge(coordinator, txn, false), codec.TransactionRollback, cause)
	}
	first, second, third, fourth := c.Declare(coordinator), c.Declare(coordinator), c.Declare(coordinator), c.Declare(coordinator)
	c.Send(producer, first, "a")
	refuse(relay, first, codec.NotFound, "address is empty")
	c.Send(producer, second, large, large)
	c.Send(producer, third, large, large)
	refuse(producer, fourth, codec.ResourceLimitExceeded, "all open transactions are past the limit of 4194304")
	refuse(producer, third, codec.ResourceLimitExceeded, "sends are past the limit of 2097152")
	c.Must(c.Discharge(coordinator, second, false))
	c.Has(c.Link(rawamqp.From("any", "q", "queue")), 0, large, large)
}

func TestAMQPCommitWaitsForRoom(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		out, in := rawamqp.Open(t, b, "out"), rawamqp.Open(t, b, "in")
		full, roomy := out.Link(rawamqp.From("any", "full")), out.Link(rawamqp.From("any", "roomy"))
		coordinator, toFull, toRoomy := in.Coordinator(), in.Link(rawamqp.To("full")), in.Link(rawamqp.To("roomy"))
		in.Send(toFull, nil, "a", "b")
		b.WaitMetric(2, "rota_messages_queued")
		txn := in.Declare(coordinator)
		in.Send(toRoomy, txn, "c")
		in.Send(toFull, txn, "d")
		in.Command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
		in.Command(coordinator, new(codec.Declare).Append(nil))
		if in.RoundTrip(codec.KindDisposition) > 0 {
			t.Fatal("the coordinator answered while a subscription was full")
		}
		out.Has(roomy, 0)
		out.Takes(full, "a", "b")
		if first, second := in.AwaitState().State.Kind, in.AwaitState().State.Kind; first != codec.KindAccepted || second != codec.KindDeclared {
			t.Fatalf("got %v and %v", first, second)
		}
		out.Has(roomy, 0, "c")
		out.Has(full, 0, "d")
	}, "--max-queued-messages", "2", "--stall-timeout", "1m")
}

// Each transaction moves a few messages from one queue to two others. Commits
// are pipelined, and the broker dies in the middle of them.
func TestAMQPTransactionsAreAtomicAcrossAKill(t *testing.T) {
	t.Parallel()
	const rounds, transactions, each = 4, 60, 3
	b := rig.Start(t)
	c, bodies := rawamqp.Open(t, b, "c"), amqpBodies(rounds*transactions*each)
	c.Send(c.Link(rawamqp.To("from", "queue")), nil, bodies...)
	moved := 0
	for round := range rounds {
		c = rawamqp.Open(t, b, fmt.Sprint("mover", round))
		coordinator, targets := c.Coordinator(), []uint32{c.Link(rawamqp.To("left", "queue")), c.Link(rawamqp.To("right", "queue"))}
		work := c.Drain(c.Link(rawamqp.From("any", "from", "queue")), transactions*each)
		var ids [transactions][]byte
		for i := range ids {
			ids[i] = c.Declare(coordinator)
			c.Settle(work[i*each:][:each], codec.KindAccepted, ids[i])
			for _, target := range targets {
				c.Send(target, ids[i], bodies[moved+i*each:][:each]...)
			}
		}
		// Some are surely committed, some surely not, and the rest may be either.
		const sure, tried = 10, 50
		for i, txn := range ids[:tried] {
			if c.Command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil)); i == sure-1 {
				c.Must(c.AwaitOutcome())
			}
		}
		b.Kill()
		b.Restart()

		c = rawamqp.Open(t, b, "auditor")
		left := c.Drain(c.Link(rawamqp.From("any", "left", "queue")), uint32(len(bodies)))
		if n := len(left) - moved; n%each != 0 || n < sure*each || n > tried*each {
			t.Fatalf("%d messages were moved by %d to %d transactions of %d", n, sure, tried, each)
		}
		moved = len(left)
		c.Has(c.Link(rawamqp.From("any", "right", "queue")), 0, bodies[:moved]...)
		c.Has(c.Link(rawamqp.From("any", "from", "queue")), 0, bodies[moved:]...)
		c.Close()
	}
}

func TestAMQPSendOnAClosedLinkFailsTheCommit(t *testing.T) {
	t.Parallel()
	c := rawamqp.Open(t, rig.Start(t), "c")
	coordinator, producer, consumer := c.Coordinator(), c.Link(rawamqp.To("out", "queue")), c.Link(rawamqp.From("any", "in", "queue"))
	c.Send(c.Link(rawamqp.To("in", "queue")), nil, "input")
	txn := c.Declare(coordinator)
	c.Settle(c.Has(consumer, 0, "input"), codec.KindAccepted, txn)
	c.Post(codec.Transfer{Handle: producer}, []byte{0x40}) // no message, which ends the link
	if c.AwaitDetach() == nil {
		t.Fatal("the link ended without an error")
	}
	c.Post(codec.Transfer{Handle: producer, Settled: true, State: codec.State{TxnID: txn}}, rawamqp.Persistent("output"))
	c.Refused(c.Discharge(coordinator, txn, false), codec.TransactionRollback, "link that had been closed")
	c.Has(consumer, 1, "input")
}

func TestAMQPLateAcknowledgementFailsTheCommit(t *testing.T) {
	t.Parallel()
	c := rawamqp.Open(t, rig.Start(t), "c")
	coordinator, first := c.Coordinator(), c.Link(rawamqp.From("first", "q", "queue"))
	c.Send(c.Link(rawamqp.To("q", "queue")), nil, "input")
	txn, late := c.Declare(coordinator), c.Has(first, 0, "input")
	c.Must(c.Detach(first, true))
	second := c.Link(rawamqp.From("second", "q", "queue"))
	c.Grant(second, 1, false)
	again := []rawamqp.Delivery{c.Delivery(c.Await(codec.KindTransfer))}
	c.Settle(late, codec.KindAccepted, txn)
	c.Refused(c.Discharge(coordinator, txn, false), codec.TransactionRollback, "after it had gone back")

	// Acknowledging twice what was not taken back does no harm.
	txn = c.Declare(coordinator)
	c.Settle(again, codec.KindAccepted, txn)
	c.Settle(again, codec.KindAccepted, txn)
	c.Must(c.Discharge(coordinator, txn, false))
	c.Has(second, 0)
}

func TestAMQPCommitOfAMessageForAllSurvivesAKill(t *testing.T) {
	const rounds, each = 8, 50
	s := startPubSub(t)
	for round := range rounds {
		c := rawamqp.Open(t, s.Broker, fmt.Sprint("worker", round))
		source, coordinator := c.Link(rawamqp.From("any", "$durable/n/t", "topic")), c.Coordinator()
		c.Has(source, 0)
		s.publishEach("t", strings.Join(amqpBodies(each), " "), toAll)
		txn := c.Declare(coordinator)
		c.Settle(c.Has(source, 0, amqpBodies(each)...), codec.KindAccepted, txn)
		c.Must(c.Discharge(coordinator, txn, false))
		s.Kill()
		s.reopen(4)
	}
	last := rawamqp.Open(t, s.Broker, "last")
	last.Has(last.Link(rawamqp.From("any", "$durable/n/t", "topic")), 0)
}
