package e2e

import (
	"strings"
	"testing"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPFullTemporaryQueueWithoutAConsumerRefuses(t *testing.T) {
	t.Parallel()
	c := rawamqp.Open(t, rig.Start(t, "--max-queued-messages", "2", "--loops", "1"), "c")
	request := rawamqp.To("", "temporary-queue")
	request.Target.Dynamic = true
	queue, err := c.Attach(request)
	c.Must(err)
	c.Send(queue.Handle, nil, "a", "b")
	c.Post(codec.Transfer{Handle: queue.Handle}, rawamqp.Persistent("refused"))
	c.Refused(c.AwaitOutcome(), codec.ResourceLimitExceeded, "subscription is full")

	coordinator := c.Coordinator()
	txn := c.Declare(coordinator)
	c.Send(queue.Handle, txn, "rolled back")
	c.Refused(c.Discharge(coordinator, txn, false), codec.TransactionRollback, "subscription is full")

	consumer := c.Link(rawamqp.From("any", string(queue.Target.Address), "temporary-queue"))
	c.Takes(consumer, "a", "b")
	c.Send(queue.Handle, nil, "c")
	c.Takes(consumer, "c")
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
			c := rawamqp.Open(t, rig.Start(t, "--memory", "32MiB", "--max-packet-size", "1MiB"), "c")
			request := rawamqp.Filtered(rawamqp.From("any", "t", kind), codec.KindSelectorFilter, selector)
			c.Link(request)
			var err *codec.Error
			for n := 1; err == nil && n <= stateBudget/tables+1; n++ {
				_, err = c.Attach(request)
			}
			c.Refused(err, codec.ResourceLimitExceeded, "memory")
		})
	}
}

func TestAMQPOpenTransactionsCountTowardsTheBudget(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := rawamqp.Open(t, b, "c")
	coordinator := c.Coordinator()
	before := int(b.Metric("rota_memory_state_bytes"))
	txn := c.Declare(coordinator)
	b.WaitMetric(before+128, "rota_memory_state_bytes")
	c.Must(c.Discharge(coordinator, txn, false))
	b.WaitMetric(before, "rota_memory_state_bytes")
}

func TestAMQPIdleTransactionsLeaveRoomForSmallOnes(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--memory", "32MiB", "--max-packet-size", "1MiB")
	idle, c := rawamqp.Open(t, b, "idle"), rawamqp.Open(t, b, "c")
	coordinator, producer := idle.Coordinator(), idle.Link(rawamqp.To("t"))
	large, small := strings.Repeat("x", 512<<10-100), strings.Repeat("x", 60<<10)
	for range 2 {
		idle.Send(producer, idle.Declare(coordinator), large, large, large, large)
	}
	coordinator, producer = c.Coordinator(), c.Link(rawamqp.To("q", "queue"))
	txn := c.Declare(coordinator)
	c.Send(producer, txn, small)
	c.Must(c.Discharge(coordinator, txn, false))
	c.Takes(c.Link(rawamqp.From("any", "q", "queue")), small)

	// That room is half of the limit of 4 MiB.
	for range 2 << 20 / len(small) {
		c.Send(producer, c.Declare(coordinator), small)
	}
	c.Post(codec.Transfer{Handle: producer, State: codec.State{TxnID: c.Declare(coordinator)}}, rawamqp.Persistent(small))
	c.Refused(c.AwaitOutcome(), codec.ResourceLimitExceeded, "all open transactions")
}

func TestAMQPClosedConsumersInATransactionAreLimited(t *testing.T) {
	t.Parallel()
	c := rawamqp.Open(t, rig.Start(t, "--max-subscriptions", "2"), "c")
	coordinator, producer := c.Coordinator(), c.Link(rawamqp.To("q", "queue"))
	txn := c.Declare(coordinator)
	for _, body := range amqpBodies(2) {
		c.Send(producer, nil, body)
		consumer := c.Link(rawamqp.From("any", "q", "queue"))
		c.Settle(c.Has(consumer, 0, body), codec.KindAccepted, txn)
		c.Must(c.Detach(consumer, true))
	}
	c.Refuses(rawamqp.From("any", "q", "queue"), codec.ResourceLimitExceeded, "limit of 2 consumers")
	c.Must(c.Discharge(coordinator, txn, false))
	c.Has(c.Link(rawamqp.From("any", "q", "queue")), 0)
}
