package e2e

import (
	"testing"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// unsubscribe does as Qpid JMS does.
func (c *rawAMQP) unsubscribe(name string) *codec.Error {
	c.t.Helper()
	a, err := c.attach(codec.Attach{Name: []byte(name), Role: codec.Receiver})
	if err != nil {
		return err
	}
	return c.detach(a.Handle, true)
}

func TestAMQPSixSubscriptionTypes(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		// All but the first have one name, and no two of a client are the same subscription.
		types := func() []codec.Attach {
			return []codec.Attach{
				linkFrom("any", "t", "topic"),
				linkFrom("S|volatile1", "t", "topic", "shared"),
				linkFrom("S|global-volatile1", "t", "topic", "shared", "global"),
				durably(linkFrom("U", "t", "topic")),
				durably(linkFrom("S", "t", "topic", "shared")),
				durably(linkFrom("S|global", "t", "topic", "shared", "global")),
			}
		}
		global, durable := map[int]bool{2: true, 5: true}, map[int]bool{3: true, 4: true, 5: true}
		one, two := openRawAMQP(t, b, "one"), openRawAMQP(t, b, "two")
		for _, a := range types() {
			one.link(a)
			two.link(a)
		}
		b.WaitMetric(10, "rota_subscriptions")
		in := openRawAMQP(t, b, "in")
		topic := in.link(linkTo("t"))
		in.send(topic, nil, "a")
		for i := range types() {
			if one.takes(uint32(i), "a"); global[i] {
				two.has(uint32(i), 0)
			} else {
				two.takes(uint32(i), "a")
			}
		}
		one.close()
		two.close()
		b.WaitMetric(5, "rota_subscriptions")
		in.send(topic, nil, "b")

		b.Kill()
		b.Restart()
		one = openRawAMQP(t, b, "one")
		for i, a := range types() {
			if durable[i] {
				one.takes(one.link(a), "b")
			} else {
				one.has(one.link(a), 0)
			}
		}
	})
}

func TestAMQPDurableRules(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := openRawAMQP(t, b, "c")
		topic := c.link(linkTo("t"))
		c.refused(c.unsubscribe("S"), codec.NotFound, "no such subscription")
		live := c.link(durably(linkFrom("S", "t")))
		c.refuses(durably(linkFrom("S", "t")), codec.ResourceLocked, "has a consumer")
		c.refused(c.unsubscribe("S"), codec.ResourceLocked, "has a consumer")
		c.send(topic, nil, "a")

		// A message in a transaction keeps it in use.
		coordinator := c.coordinator()
		txn := c.declare(coordinator)
		c.settle(c.has(live, 0, "a"), codec.KindAccepted, txn)
		c.must(c.detach(live, false))
		c.refused(c.unsubscribe("S"), codec.ResourceLocked, "not acknowledged")
		c.must(c.discharge(coordinator, txn, true))

		// What a detached link left unsettled does not keep its own client out.
		c.refuses(durably(linkFrom("S", "t", "shared")), codec.ResourceLocked, "shared and an unshared")
		for failures := range uint32(2) {
			live = c.link(durably(linkFrom("S", "t")))
			c.has(live, failures+1, "a")
			c.must(c.detach(live, false))
		}

		live = c.link(filtered(durably(linkFrom("S", "t")), codec.KindSelectorFilter, "JMSPriority = 4"))
		c.has(live, 0)
		c.must(c.detach(live, false))
		c.must(c.unsubscribe("S"))

		shared := c.link(durably(linkFrom("G|global", "t", "shared", "global")))
		other := openRawAMQP(t, b, "other")
		other.refuses(durably(linkFrom("G|global", "u", "shared", "global")), codec.ResourceLocked, "another topic")
		other.refused(other.unsubscribe("G"), codec.NotFound, "")
		other.refused(other.unsubscribe("G|global"), codec.ResourceLocked, "")
		c.must(c.detach(shared, true))
		b.Kill()
		b.Restart()
		b.WaitMetric(0, "rota_subscriptions")
	})
}

func TestAMQPNoLocal(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	noLocal := func(a codec.Attach) codec.Attach { return filtered(a, codec.KindNoLocalFilter, "NoLocalFilter{}") }
	c, other := openRawAMQP(t, b, "c"), openRawAMQP(t, b, "other")
	c.refuses(noLocal(linkFrom("S", "t", "shared")), codec.NotAllowed, "no-local")
	plain := c.link(noLocal(linkFrom("any", "t")))
	c.link(noLocal(durably(linkFrom("S", "t"))))
	c.send(c.link(linkTo("t")), nil, "own")
	other.send(other.link(linkTo("t")), nil, "foreign")
	c.has(plain, 0, "foreign")
	c.close()

	b.Restart()
	c = openRawAMQP(t, b, "c")
	c.send(c.link(linkTo("t")), nil, "own again")
	c.has(c.link(noLocal(durably(linkFrom("S", "t")))), 0, "foreign")
}

func TestAMQPClientIDs(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	sole := codec.Open{ContainerID: []byte("id"), DesiredCapabilities: codec.MakeSymbols("sole-connection-for-container")}
	refused := func(open codec.Open, cause string) {
		t.Helper()
		c, answer := tryRawAMQP(t, b, open)
		err := c.awaitClose()
		c.refused(err, codec.InvalidField, cause)
		failed, _ := answer.Properties.Get("amqp:connection-establishment-failed").Bool()
		if field, _ := err.Info.Get("invalid-field").Text(); !failed || string(field) != "container-id" {
			t.Errorf("establishment-failed is %v, and the invalid field is %q", failed, field)
		}
	}
	refused(codec.Open{ContainerID: []byte("__Shared")}, "reserved")
	refused(codec.Open{ContainerID: make([]byte, 1025)}, "limit of 1024")
	one, two := openRawAMQP(t, b, "id"), openRawAMQP(t, b, "id")
	one.close()
	refused(sole, "in use")
	two.close()
	first, _ := tryRawAMQP(t, b, sole)
	refused(sole, "in use")
	refused(codec.Open{ContainerID: []byte("id")}, "in use")
	first.begin()
}

func TestAMQPQueuesAndBrowsers(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := openRawAMQP(t, b, "c")
		topic, queue, bodies := c.link(linkFrom("any", "#")), c.link(linkTo("a+#", "queue")), amqpBodies(300)
		c.send(queue, nil, bodies...)
		c.post(codec.Transfer{Handle: queue}, codec.AppendData((&codec.Header{Durable: true, Priority: codec.Some[uint8](9)}).Append(nil), []byte("urgent")))
		c.must(c.awaitOutcome())
		c.has(topic, 0)

		// All of it is on disk now, and a drain must still see it.
		b.Kill()
		b.Restart()
		c = openRawAMQP(t, b, "c")
		c.takes(c.link(filtered(linkFrom("picky", "a+#", "queue"), codec.KindSelectorFilter, "JMSPriority > 4")), "urgent")
		browser := linkFrom("browser", "a+#", "queue")
		browser.Source.DistributionMode, browser.SenderSettleMode = []byte("copy"), codec.SendSettled
		c.has(c.link(browser), 0, bodies...)
		c.takes(c.link(linkFrom("plain", "a+#", "queue")), bodies...)
		b.WaitMetric(0, "rota_store_backlog_messages")
	})
}

func TestAMQPTemporaryDestinations(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		for _, kind := range []string{"temporary-queue", "temporary-topic"} {
			owner, other := openRawAMQP(t, b, "owner"), openRawAMQP(t, b, "other")
			request := linkTo("", kind)
			request.Target.Dynamic = true
			made, err := owner.attach(request)
			owner.must(err)
			address := string(made.Target.Address)
			other.refuses(linkFrom("any", address, kind), codec.NotAllowed, "only the connection")
			consumer, producer := owner.link(linkFrom("any", address, kind)), other.link(linkTo(address))
			other.send(producer, nil, "a")
			owner.takes(consumer, "a")

			owner.refused(owner.detach(made.Handle, true), codec.ResourceDeleted, "deleted") // the consumer's comes first
			owner.must(owner.awaitDetach())
			other.post(codec.Transfer{Handle: producer}, encodePersistent("b"))
			other.refused(other.awaitOutcome(), codec.NotFound, "does not exist")
			other.refuses(linkTo(address, kind), codec.NotFound, "does not exist")
			owner.refuses(linkFrom("any", address, kind), codec.NotFound, "does not exist")

			// A dynamic source is its own consumer, and goes with the connection.
			request = linkFrom("reply", "", kind)
			request.Source.Dynamic = true
			made, err = owner.attach(request)
			owner.must(err)
			other.send(other.link(linkTo(string(made.Source.Address))), nil, "c")
			owner.has(made.Handle, 0, "c")
			owner.close()
			other.refuses(linkTo(string(made.Source.Address)), codec.NotFound, "does not exist")
			b.WaitMetric(0, "rota_subscriptions")
			b.WaitMetric(0, "rota_messages_queued")
		}
	})
}
