package e2e

import (
	"fmt"
	"strings"
	"testing"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPTransactions(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := openRawAMQP(t, b, "c")
		coordinator, producer, consumer := c.coordinator(), c.link(linkTo("q", "queue")), c.link(linkFrom("any", "q", "queue"))
		txn := c.declare(coordinator)
		c.send(producer, txn, "rolled back")
		c.must(c.discharge(coordinator, txn, true))
		c.refused(c.discharge(coordinator, txn, false), codec.TransactionUnknownID, "no such")
		c.post(codec.Transfer{Handle: producer, State: codec.State{TxnID: txn}}, encodePersistent("late"))
		c.refused(c.awaitOutcome(), codec.TransactionUnknownID, "no such")

		txn = c.declare(coordinator)
		c.post(codec.Transfer{Handle: producer, State: codec.State{TxnID: txn}}, encodePersistent("a"))
		if state := c.awaitState().State; string(state.TxnID) != string(txn) || state.Kind != codec.KindAccepted {
			t.Fatalf("a transacted send got %+v", state)
		}
		c.send(producer, txn, "b")
		c.has(consumer, 0)
		c.must(c.discharge(coordinator, txn, false))

		txn = c.declare(coordinator)
		c.settle(c.has(consumer, 0, "a", "b"), codec.KindAccepted, txn)
		c.has(consumer, 0)
		c.must(c.discharge(coordinator, txn, true))

		// Losing the coordinator rolls back too.
		txn = c.declare(coordinator)
		c.settle(c.has(consumer, 1, "a", "b"), codec.KindAccepted, txn)
		c.send(producer, txn, "lost")
		c.must(c.detach(coordinator, true))

		// An outcome that the client leaves unsettled is settled by the commit.
		coordinator = c.coordinator()
		txn = c.declare(coordinator)
		both := c.has(consumer, 2, "a", "b")
		c.put(&codec.Disposition{Role: codec.Receiver, First: both[0].id, Last: codec.Some(both[1].id), State: codec.State{Kind: codec.KindAccepted, TxnID: txn}})
		c.command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
		if d := c.awaitState(); d.Role != codec.Sender || !d.Settled || d.First != both[0].id || d.Last.Value != both[1].id {
			t.Fatalf("got %+v for deliveries %v", d, both)
		}
		c.must(c.awaitOutcome())
		b.WaitMetric(0, "rota_store_backlog_messages")

		c.command(coordinator, (&codec.Declare{GlobalID: codec.AppendString(nil, "xid")}).Append(nil))
		c.refused(c.awaitOutcome(), codec.NotImplemented, "distributed")
	})
}

func TestAMQPRefusedSendFailsTheCommit(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--memory", "32MiB", "--max-packet-size", "1MiB")
	c := openRawAMQP(t, b, "c")
	coordinator, producer, relay := c.coordinator(), c.link(linkTo("q", "queue")), c.link(linkTo(""))
	large := strings.Repeat("x", 900<<10)
	refuse := func(handle uint32, txn []byte, condition codec.Condition, cause string) {
		t.Helper()
		c.post(codec.Transfer{Handle: handle, State: codec.State{TxnID: txn}}, encodePersistent(large))
		c.refused(c.awaitOutcome(), condition, cause)
		c.refused(c.discharge(coordinator, txn, false), codec.TransactionRollback, cause)
	}
	first, second, third, fourth := c.declare(coordinator), c.declare(coordinator), c.declare(coordinator), c.declare(coordinator)
	c.send(producer, first, "a")
	refuse(relay, first, codec.NotFound, "address is empty")
	c.send(producer, second, large, large)
	c.send(producer, third, large, large)
	refuse(producer, fourth, codec.ResourceLimitExceeded, "all open transactions are past the limit of 4194304")
	refuse(producer, third, codec.ResourceLimitExceeded, "sends are past the limit of 2097152")
	c.must(c.discharge(coordinator, second, false))
	c.has(c.link(linkFrom("any", "q", "queue")), 0, large, large)
}

func TestAMQPCommitWaitsForRoom(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		out, in := openRawAMQP(t, b, "out"), openRawAMQP(t, b, "in")
		full, roomy := out.link(linkFrom("any", "full")), out.link(linkFrom("any", "roomy"))
		coordinator, toFull, toRoomy := in.coordinator(), in.link(linkTo("full")), in.link(linkTo("roomy"))
		in.send(toFull, nil, "a", "b")
		b.WaitMetric(2, "rota_messages_queued")
		txn := in.declare(coordinator)
		in.send(toRoomy, txn, "c")
		in.send(toFull, txn, "d")
		in.command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
		in.command(coordinator, new(codec.Declare).Append(nil))
		if in.roundTrip(codec.KindDisposition) > 0 {
			t.Fatal("the coordinator answered while a subscription was full")
		}
		out.has(roomy, 0)
		out.takes(full, "a", "b")
		if first, second := in.awaitState().State.Kind, in.awaitState().State.Kind; first != codec.KindAccepted || second != codec.KindDeclared {
			t.Fatalf("got %v and %v", first, second)
		}
		out.has(roomy, 0, "c")
		out.has(full, 0, "d")
	}, "--max-queued-messages", "2", "--stall-timeout", "1m")
}

// Each transaction moves a few messages from one queue to two others. Commits
// are pipelined, and the broker dies in the middle of them.
func TestAMQPTransactionsAreAtomicAcrossAKill(t *testing.T) {
	t.Parallel()
	const rounds, transactions, each = 4, 60, 3
	b := rig.Start(t)
	c, bodies := openRawAMQP(t, b, "c"), amqpBodies(rounds*transactions*each)
	c.send(c.link(linkTo("from", "queue")), nil, bodies...)
	moved := 0
	for round := range rounds {
		c = openRawAMQP(t, b, fmt.Sprint("mover", round))
		coordinator, targets := c.coordinator(), []uint32{c.link(linkTo("left", "queue")), c.link(linkTo("right", "queue"))}
		work := c.drain(c.link(linkFrom("any", "from", "queue")), transactions*each)
		var ids [transactions][]byte
		for i := range ids {
			ids[i] = c.declare(coordinator)
			c.settle(work[i*each:][:each], codec.KindAccepted, ids[i])
			for _, target := range targets {
				c.send(target, ids[i], bodies[moved+i*each:][:each]...)
			}
		}
		// Some are surely committed, some surely not, and the rest may be either.
		const sure, tried = 10, 50
		for i, txn := range ids[:tried] {
			if c.command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil)); i == sure-1 {
				c.must(c.awaitOutcome())
			}
		}
		b.Kill()
		b.Restart()

		c = openRawAMQP(t, b, "auditor")
		left := c.drain(c.link(linkFrom("any", "left", "queue")), uint32(len(bodies)))
		if n := len(left) - moved; n%each != 0 || n < sure*each || n > tried*each {
			t.Fatalf("%d messages were moved by %d to %d transactions of %d", n, sure, tried, each)
		}
		moved = len(left)
		c.has(c.link(linkFrom("any", "right", "queue")), 0, bodies[:moved]...)
		c.has(c.link(linkFrom("any", "from", "queue")), 0, bodies[moved:]...)
		c.close()
	}
}

func TestAMQPSendOnAClosedLinkFailsTheCommit(t *testing.T) {
	t.Parallel()
	c := openRawAMQP(t, rig.Start(t), "c")
	coordinator, producer, consumer := c.coordinator(), c.link(linkTo("out", "queue")), c.link(linkFrom("any", "in", "queue"))
	c.send(c.link(linkTo("in", "queue")), nil, "input")
	txn := c.declare(coordinator)
	c.settle(c.has(consumer, 0, "input"), codec.KindAccepted, txn)
	c.post(codec.Transfer{Handle: producer}, []byte{0x40}) // no message, which ends the link
	if c.awaitDetach() == nil {
		t.Fatal("the link ended without an error")
	}
	c.post(codec.Transfer{Handle: producer, Settled: true, State: codec.State{TxnID: txn}}, encodePersistent("output"))
	c.refused(c.discharge(coordinator, txn, false), codec.TransactionRollback, "link that had been closed")
	c.has(consumer, 1, "input")
}

func TestAMQPLateAcknowledgementFailsTheCommit(t *testing.T) {
	t.Parallel()
	c := openRawAMQP(t, rig.Start(t), "c")
	coordinator, first := c.coordinator(), c.link(linkFrom("first", "q", "queue"))
	c.send(c.link(linkTo("q", "queue")), nil, "input")
	txn, late := c.declare(coordinator), c.has(first, 0, "input")
	c.must(c.detach(first, true))
	second := c.link(linkFrom("second", "q", "queue"))
	c.grant(second, 1, false)
	again := []rawDelivery{c.delivery(c.await(codec.KindTransfer))}
	c.settle(late, codec.KindAccepted, txn)
	c.refused(c.discharge(coordinator, txn, false), codec.TransactionRollback, "after it had gone back")

	// Acknowledging twice what was not taken back does no harm.
	txn = c.declare(coordinator)
	c.settle(again, codec.KindAccepted, txn)
	c.settle(again, codec.KindAccepted, txn)
	c.must(c.discharge(coordinator, txn, false))
	c.has(second, 0)
}

func TestAMQPCommitOfAMessageForAllSurvivesAKill(t *testing.T) {
	const rounds, each = 8, 50
	s := startPubSub(t)
	for round := range rounds {
		c := openRawAMQP(t, s.Broker, fmt.Sprint("worker", round))
		source, coordinator := c.link(linkFrom("any", "$durable/n/t", "topic")), c.coordinator()
		c.has(source, 0)
		s.publishEach("t", strings.Join(amqpBodies(each), " "), toAll)
		txn := c.declare(coordinator)
		c.settle(c.has(source, 0, amqpBodies(each)...), codec.KindAccepted, txn)
		c.must(c.discharge(coordinator, txn, false))
		s.Kill()
		s.reopen(4)
	}
}
