package e2e

import (
	"testing"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPSixSubscriptionTypes(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		// All but the first have one name, and no two of a client are the same subscription.
		types := func() []codec.Attach {
			return []codec.Attach{
				rawamqp.From("any", "t", "topic"),
				rawamqp.From("S|volatile1", "t", "topic", "shared"),
				rawamqp.From("S|global-volatile1", "t", "topic", "shared", "global"),
				rawamqp.Durably(rawamqp.From("U", "t", "topic")),
				rawamqp.Durably(rawamqp.From("S", "t", "topic", "shared")),
				rawamqp.Durably(rawamqp.From("S|global", "t", "topic", "shared", "global")),
			}
		}
		global, durable := map[int]bool{2: true, 5: true}, map[int]bool{3: true, 4: true, 5: true}
		one, two := rawamqp.Open(t, b, "one"), rawamqp.Open(t, b, "two")
		for _, a := range types() {
			one.Link(a)
			two.Link(a)
		}
		b.WaitMetric(10, "rota_subscriptions")
		in := rawamqp.Open(t, b, "in")
		topic := in.Link(rawamqp.To("t"))
		in.Send(topic, nil, "a")
		for i := range types() {
			if one.Takes(uint32(i), "a"); global[i] {
				two.Has(uint32(i), 0)
			} else {
				two.Takes(uint32(i), "a")
			}
		}
		one.Close()
		two.Close()
		b.WaitMetric(5, "rota_subscriptions")
		in.Send(topic, nil, "b")

		b.Kill()
		b.Restart()
		one = rawamqp.Open(t, b, "one")
		for i, a := range types() {
			if durable[i] {
				one.Takes(one.Link(a), "b")
			} else {
				one.Has(one.Link(a), 0)
			}
		}
	})
}

func TestAMQPDurableRules(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := rawamqp.Open(t, b, "c")
		topic := c.Link(rawamqp.To("t"))
		c.Refused(c.Unsubscribe("S"), codec.NotFound, "no such subscription")
		live := c.Link(rawamqp.Durably(rawamqp.From("S", "t")))
		c.Refuses(rawamqp.Durably(rawamqp.From("S", "t")), codec.ResourceLocked, "has a consumer")
		c.Refused(c.Unsubscribe("S"), codec.ResourceLocked, "has a consumer")
		c.Send(topic, nil, "a")

		// A message in a transaction keeps it in use.
		coordinator := c.Coordinator()
		txn := c.Declare(coordinator)
		c.Settle(c.Has(live, 0, "a"), codec.KindAccepted, txn)
		c.Must(c.Detach(live, false))
		c.Refused(c.Unsubscribe("S"), codec.ResourceLocked, "not acknowledged")
		c.Must(c.Discharge(coordinator, txn, true))

		// What a detached link left unsettled does not keep its own client out.
		c.Refuses(rawamqp.Durably(rawamqp.From("S", "t", "shared")), codec.ResourceLocked, "shared and an unshared")
		for failures := range uint32(2) {
			live = c.Link(rawamqp.Durably(rawamqp.From("S", "t")))
			c.Has(live, failures+1, "a")
			c.Must(c.Detach(live, false))
		}

		live = c.Link(rawamqp.Filtered(rawamqp.Durably(rawamqp.From("S", "t")), codec.KindSelectorFilter, "JMSPriority = 4"))
		c.Has(live, 0)
		c.Must(c.Detach(live, false))
		c.Must(c.Unsubscribe("S"))

		shared := c.Link(rawamqp.Durably(rawamqp.From("G|global", "t", "shared", "global")))
		other := rawamqp.Open(t, b, "other")
		other.Refuses(rawamqp.Durably(rawamqp.From("G|global", "u", "shared", "global")), codec.ResourceLocked, "another topic")
		other.Refused(other.Unsubscribe("G"), codec.NotFound, "")
		other.Refused(other.Unsubscribe("G|global"), codec.ResourceLocked, "")
		c.Must(c.Detach(shared, true))
		b.Kill()
		b.Restart()
		b.WaitMetric(0, "rota_subscriptions")
	})
}

func TestAMQPNoLocal(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	noLocal := func(a codec.Attach) codec.Attach {
		return rawamqp.Filtered(a, codec.KindNoLocalFilter, "NoLocalFilter{}")
	}
	c, other := rawamqp.Open(t, b, "c"), rawamqp.Open(t, b, "other")
	c.Refuses(noLocal(rawamqp.From("S", "t", "shared")), codec.NotAllowed, "no-local")
	plain := c.Link(noLocal(rawamqp.From("any", "t")))
	c.Link(noLocal(rawamqp.Durably(rawamqp.From("S", "t"))))
	c.Send(c.Link(rawamqp.To("t")), nil, "own")
	other.Send(other.Link(rawamqp.To("t")), nil, "foreign")
	c.Has(plain, 0, "foreign")
	c.Close()

	b.Restart()
	c = rawamqp.Open(t, b, "c")
	c.Send(c.Link(rawamqp.To("t")), nil, "own again")
	c.Has(c.Link(noLocal(rawamqp.Durably(rawamqp.From("S", "t")))), 0, "foreign")
}

func TestAMQPClientIDs(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	sole := codec.Open{ContainerID: []byte("id"), DesiredCapabilities: codec.MakeSymbols("sole-connection-for-container")}
	refused := func(open codec.Open, cause string) {
		t.Helper()
		c, answer := rawamqp.Try(t, b, open)
		err := c.AwaitClose()
		c.Refused(err, codec.InvalidField, cause)
		failed, _ := answer.Properties.Get("amqp:connection-establishment-failed").Bool()
		if field, _ := err.Info.Get("invalid-field").Text(); !failed || string(field) != "container-id" {
			t.Errorf("establishment-failed is %v, and the invalid field is %q", failed, field)
		}
	}
	refused(codec.Open{ContainerID: []byte("__Shared")}, "reserved")
	refused(codec.Open{ContainerID: make([]byte, 1025)}, "limit of 1024")
	one, two := rawamqp.Open(t, b, "id"), rawamqp.Open(t, b, "id")
	one.Close()
	refused(sole, "in use")
	two.Close()
	first, _ := rawamqp.Try(t, b, sole)
	refused(sole, "in use")
	refused(codec.Open{ContainerID: []byte("id")}, "in use")
	first.Begin()
}

func TestAMQPQueuesAndBrowsers(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := rawamqp.Open(t, b, "c")
		topic, queue, bodies := c.Link(rawamqp.From("any", "#")), c.Link(rawamqp.To("a+#", "queue")), amqpBodies(300)
		c.Send(queue, nil, bodies...)
		c.Post(codec.Transfer{Handle: queue}, codec.AppendData((&codec.Header{Durable: true, Priority: codec.Some[uint8](9)}).Append(nil), []byte("urgent")))
		c.Must(c.AwaitOutcome())
		c.Has(topic, 0)

		// All of it is on disk now, and a drain must still see it.
		b.Kill()
		b.Restart()
		c = rawamqp.Open(t, b, "c")
		c.Takes(c.Link(rawamqp.Filtered(rawamqp.From("picky", "a+#", "queue"), codec.KindSelectorFilter, "JMSPriority > 4")), "urgent")
		browser := rawamqp.From("browser", "a+#", "queue")
		browser.Source.DistributionMode, browser.SenderSettleMode = []byte("copy"), codec.SendSettled
		c.Has(c.Link(browser), 0, bodies...)
		c.Takes(c.Link(rawamqp.From("plain", "a+#", "queue")), bodies...)
		b.WaitMetric(0, "rota_store_backlog_messages")
	})
}

func TestAMQPTemporaryDestinations(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		for _, kind := range []string{"temporary-queue", "temporary-topic"} {
			owner, other := rawamqp.Open(t, b, "owner"), rawamqp.Open(t, b, "other")
			request := rawamqp.To("", kind)
			request.Target.Dynamic = true
			made, err := owner.Attach(request)
			owner.Must(err)
			address := string(made.Target.Address)
			other.Refuses(rawamqp.From("any", address, kind), codec.NotAllowed, "only the connection")
			consumer, producer := owner.Link(rawamqp.From("any", address, kind)), other.Link(rawamqp.To(address))
			other.Send(producer, nil, "a")
			owner.Takes(consumer, "a")

			owner.Refused(owner.Detach(made.Handle, true), codec.ResourceDeleted, "deleted") // the consumer's comes first
			owner.Must(owner.AwaitDetach())
			other.Post(codec.Transfer{Handle: producer}, rawamqp.Persistent("b"))
			other.Refused(other.AwaitOutcome(), codec.NotFound, "does not exist")
			other.Refuses(rawamqp.To(address, kind), codec.NotFound, "does not exist")
			owner.Refuses(rawamqp.From("any", address, kind), codec.NotFound, "does not exist")

			// A dynamic source is its own consumer, and goes with the connection.
			request = rawamqp.From("reply", "", kind)
			request.Source.Dynamic = true
			made, err = owner.Attach(request)
			owner.Must(err)
			other.Send(other.Link(rawamqp.To(string(made.Source.Address))), nil, "c")
			owner.Has(made.Handle, 0, "c")
			owner.Close()
			other.Refuses(rawamqp.To(string(made.Source.Address)), codec.NotFound, "does not exist")
			b.WaitMetric(0, "rota_subscriptions")
			b.WaitMetric(0, "rota_messages_queued")
		}
	})
}
