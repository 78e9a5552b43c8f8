package e2e

import (
	"strings"
	"testing"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPFullTemporaryQueueWithoutAConsumerRefuses(t *testing.T) {
	t.Parallel()
	c := openRawAMQP(t, rig.Start(t, "--max-queued-messages", "2", "--loops", "1"), "c")
	request := linkTo("", "temporary-queue")
	request.Target.Dynamic = true
	queue, err := c.attach(request)
	c.must(err)
	c.send(queue.Handle, nil, "a", "b")
	c.post(codec.Transfer{Handle: queue.Handle}, encodePersistent("refused"))
	c.refused(c.awaitOutcome(), codec.ResourceLimitExceeded, "subscription is full")

	coordinator := c.coordinator()
	txn := c.declare(coordinator)
	c.send(queue.Handle, txn, "rolled back")
	c.refused(c.discharge(coordinator, txn, false), codec.TransactionRollback, "subscription is full")

	consumer := c.link(linkFrom("any", string(queue.Target.Address), "temporary-queue"))
	c.takes(consumer, "a", "b")
	c.send(queue.Handle, nil, "c")
	c.takes(consumer, "c")
}

func TestAMQPLikeTablesCountTowardsTheBudget(t *testing.T) {
	t.Parallel()
	// A table has a bit for each letter at each place in the pattern.
	const likes, letters, stateBudget = 15, 1022, 16 << 20
	const tables = likes * letters * letters / 8
	pattern := make([]rune, letters)
	for i := range pattern {
		pattern[i] = 'Ā' + rune(i)
	}
	selector := strings.Repeat("a LIKE '%"+string(pattern)+"%' OR ", likes) + "b"
	for _, kind := range []string{"topic", "queue"} {
		t.Run(kind, func(t *testing.T) {
			c := openRawAMQP(t, rig.Start(t, "--memory", "32MiB", "--max-packet-size", "1MiB"), "c")
			request := filtered(linkFrom("any", "t", kind), codec.KindSelectorFilter, selector)
			c.link(request)
			var err *codec.Error
			for n := 1; err == nil && n <= stateBudget/tables+1; n++ {
				_, err = c.attach(request)
			}
			c.refused(err, codec.ResourceLimitExceeded, "memory")
		})
	}
}

func TestAMQPOpenTransactionsCountTowardsTheBudget(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := openRawAMQP(t, b, "c")
	coordinator := c.coordinator()
	before := int(b.Metric("rota_memory_state_bytes"))
	txn := c.declare(coordinator)
	b.WaitMetric(before+128, "rota_memory_state_bytes")
	c.must(c.discharge(coordinator, txn, false))
	b.WaitMetric(before, "rota_memory_state_bytes")
}

func TestAMQPIdleTransactionsLeaveRoomForSmallOnes(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--memory", "32MiB", "--max-packet-size", "1MiB")
	idle, c := openRawAMQP(t, b, "idle"), openRawAMQP(t, b, "c")
	coordinator, producer := idle.coordinator(), idle.link(linkTo("t"))
	large, small := strings.Repeat("x", 512<<10-100), strings.Repeat("x", 60<<10)
	for range 2 {
		idle.send(producer, idle.declare(coordinator), large, large, large, large)
	}
	coordinator, producer = c.coordinator(), c.link(linkTo("q", "queue"))
	txn := c.declare(coordinator)
	c.send(producer, txn, small)
	c.must(c.discharge(coordinator, txn, false))
	c.takes(c.link(linkFrom("any", "q", "queue")), small)

	// That room is half of the limit of 4 MiB.
	for range 2 << 20 / len(small) {
		c.send(producer, c.declare(coordinator), small)
	}
	c.post(codec.Transfer{Handle: producer, State: codec.State{TxnID: c.declare(coordinator)}}, encodePersistent(small))
	c.refused(c.awaitOutcome(), codec.ResourceLimitExceeded, "all open transactions")
}

func TestAMQPClosedConsumersInATransactionAreLimited(t *testing.T) {
	t.Parallel()
	c := openRawAMQP(t, rig.Start(t, "--max-subscriptions", "2"), "c")
	coordinator, producer := c.coordinator(), c.link(linkTo("q", "queue"))
	txn := c.declare(coordinator)
	for _, body := range amqpBodies(2) {
		c.send(producer, nil, body)
		consumer := c.link(linkFrom("any", "q", "queue"))
		c.settle(c.has(consumer, 0, body), codec.KindAccepted, txn)
		c.must(c.detach(consumer, true))
	}
	c.refuses(linkFrom("any", "q", "queue"), codec.ResourceLimitExceeded, "limit of 2 consumers")
	c.must(c.discharge(coordinator, txn, false))
	c.has(c.link(linkFrom("any", "q", "queue")), 0)
}
