package e2e

import (
	"fmt"
	"testing"

	"github.com/Azure/go-amqp"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func amqpDenied(t *testing.T, err error, action string) {
	t.Helper()
	amqpRefused(t, err, amqp.ErrCondUnauthorizedAccess, "no policy grants "+action)
}

func amqpBrowser() amqp.ReceiverOptions {
	return amqp.ReceiverOptions{SourceCapabilities: []string{"queue"}, SourceDistributionMode: amqp.SourceDistributionModeCopy}
}

func TestAMQPEachTypeWithoutEachRight(t *testing.T) {
	t.Parallel()
	b := rig.StartConfig(t, amqpUsers(t, "all", "no-subscribe", "no-control", "no-receive")+
		amqpPolicy("all", "t/*", "Publish,Subscribe")+amqpPolicy("all", "*", "Control,Receive")+
		amqpPolicy("no-subscribe", "t/*", "Publish")+amqpPolicy("no-subscribe", "*", "Control,Receive")+
		amqpPolicy("no-control", "t/*", "Subscribe")+amqpPolicy("no-control", "*", "Receive")+
		amqpPolicy("no-receive", "t/*", "Subscribe")+amqpPolicy("no-receive", "*", "Control"))
	for _, k := range jmsTypes {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			topic := "t/" + k.name
			// Each try has a new client ID, and gets a message if it is let in.
			tries := 0
			try := func(user, filter, missing string) {
				t.Helper()
				tries++
				c := dialAMQPWith(t, b, amqpLogin(user, fmt.Sprint(k.name, tries)))
				receiver, err := k.try(c, filter, 1)
				if missing == "" || missing != "Subscribe" && !k.needsControl {
					amqpMust(t, err)
					dialAMQPWith(t, b, amqpLogin("all", "")).sendTo(topic, amqpPersistent(user))
					c.take(receiver, user)
				} else {
					amqpDenied(t, err, missing)
				}
				amqpMust(t, c.conn.Close())
			}
			try("no-subscribe", topic, "Subscribe")
			try("no-control", topic, "Control")
			try("no-receive", topic, "Receive")
			try("all", topic, "")
			// Now that it exists, joining takes no Control.
			try("no-subscribe", topic, "Subscribe")
			try("no-receive", topic, "Receive")
			if k.needsControl {
				try("no-control", topic, "")
			}
			for _, wider := range []string{"other", "#", "+/x", "$glob/*", "$glob/t*", "$glob/?/x", "$SYS/#"} {
				try("all", wider, "Subscribe")
			}
		})
	}
}

func TestAMQPReplacingAndUnsubscribingTakeControl(t *testing.T) {
	t.Parallel()
	reader := amqpPolicy("", "*", "Publish,Subscribe") + amqpPolicy("", "g", "Receive")
	b := rig.StartConfig(t, reader+amqpPolicy("", "g", "Control"))
	global := func(topic string) codec.Attach {
		return rawamqp.Durably(rawamqp.From("g|global", topic, "shared", "global"))
	}
	c := rawamqp.Open(t, b, "c")
	c.Must(c.Detach(c.Link(global("t")), false))
	c.Must(c.Detach(c.Link(rawamqp.Durably(rawamqp.From("own", "t"))), false))
	c.Send(c.Link(rawamqp.To("t")), nil, "kept")
	lookup := c.Link(codec.Attach{Name: []byte("g|global"), Role: codec.Receiver})

	b.Reload(reader)
	c.Refused(c.Detach(lookup, true), codec.UnauthorizedAccess, "Control")
	c.Refused(c.Unsubscribe("g|global"), codec.UnauthorizedAccess, "Control")
	c.Refused(c.Unsubscribe("unknown|global"), codec.UnauthorizedAccess, "Control")
	c.Refuses(global("other"), codec.UnauthorizedAccess, "Control")
	c.Refused(c.Detach(c.Link(global("t")), true), codec.UnauthorizedAccess, "Control")
	c.Must(c.Unsubscribe("own"))
	consumer := c.Link(global("t"))
	c.Takes(consumer, "kept")
	c.Must(c.Detach(consumer, false))

	b.Reload(reader + amqpPolicy("", "g", "Control"))
	c.Must(c.Unsubscribe("g|global"))
	b.WaitMetric(0, "rota_subscriptions")
}

func TestAMQPProducersAndQueuesNeedRights(t *testing.T) {
	t.Parallel()
	b := rig.StartConfig(t, amqpPolicy("", "open/${ClientID}", "Publish,Subscribe")+amqpPolicy("", "$queue/in", "Publish")+amqpPolicy("", "$queue/out", "Subscribe"))
	c := dialAMQP(t, b, "c")
	relay := c.sender("")
	relayed := func(to string, kind int8) error {
		m := amqpPersistent(to)
		m.Properties, m.Annotations = &amqp.MessageProperties{To: &to}, amqp.Annotations{"x-opt-jms-dest": kind}
		return relay.Send(c.ctx, m, nil)
	}
	const queue, topic = 0, 1
	for _, err := range []error{
		c.trySend("open/d", amqpEnd()), c.trySend("in", amqpEnd()), c.trySend("out", amqpEnd(), "queue"), c.trySend("open/c", amqpEnd(), "queue"),
		relayed("open/d", topic), relayed("out", queue), dialAMQP(t, b, "c/d").trySend("open/c/d", amqpEnd()),
	} {
		amqpDenied(t, err, "Publish")
	}
	for _, options := range []amqp.ReceiverOptions{amqpQueue(), amqpBrowser()} {
		_, err := c.tryReceiver("in", options)
		amqpDenied(t, err, "Subscribe")
	}
	if n := b.Metric("rota_subscriptions"); n != 0 {
		t.Errorf("refused clients made %v queues", n)
	}
	receiver := c.receiver("open/c", amqp.ReceiverOptions{})
	amqpMust(t, relayed("open/c", topic))
	c.take(receiver, "open/c")
	amqpMust(t, relayed("in", queue))
	c.receiver("out", amqpBrowser())
	c.receiver("out", amqpQueue())
	b.WaitMetric(3, "rota_subscriptions")
}

func TestAMQPTransactionsNeedRights(t *testing.T) {
	t.Parallel()
	b := rig.StartConfig(t, amqpPolicy("", "kept", "Publish,Subscribe")+amqpPolicy("", "lost", "Publish"))
	c := rawamqp.Open(t, b, "c")
	coordinator, relay, consumer := c.Coordinator(), c.Link(rawamqp.To("")), c.Link(rawamqp.From("any", "kept"))
	send := func(txn []byte, to string) *codec.Error {
		c.Post(codec.Transfer{Handle: relay, State: codec.State{TxnID: txn}}, codec.AppendData((&codec.Properties{To: []byte(to)}).Append(nil), []byte("m")))
		return c.AwaitOutcome()
	}
	txn := c.Declare(coordinator)
	c.Must(send(txn, "kept"))
	c.Refused(send(txn, "never"), codec.UnauthorizedAccess, "Publish")
	c.Refused(c.Discharge(coordinator, txn, false), codec.TransactionRollback, "Publish")

	txn = c.Declare(coordinator)
	c.Must(send(txn, "kept"))
	c.Must(send(txn, "lost"))
	b.Reload(amqpPolicy("", "kept", "Publish,Subscribe"))
	c.Refused(c.Discharge(coordinator, txn, false), codec.TransactionRollback, `Publish on "lost"`)
	c.Has(consumer, 0)
}

func TestAMQPTemporariesUnderPolicies(t *testing.T) {
	t.Parallel()
	users := amqpUsers(t, "asker", "answerer", "stranger")
	b := rig.StartConfig(t, users+amqpPolicy("asker", "requests", "Publish")+amqpPolicy("answerer", "requests", "Subscribe"))
	dial := func(user string) *amqpClient { return dialAMQPWith(t, b, amqpLogin(user, user)) }
	asker, answerer, stranger := dial("asker"), dial("answerer"), dial("stranger")
	var replies []*amqp.Receiver
	for _, kind := range []string{"temporary-queue", "temporary-topic"} {
		options := amqp.ReceiverOptions{DynamicAddress: true, SourceCapabilities: []string{kind}}
		own := asker.receiver("", options)
		answerer.sendTo(own.Address(), amqpPersistent("reply"), kind)
		asker.take(own, "reply")
		replies = append(replies, own)

		amqpDenied(t, stranger.trySend(own.Address(), amqpEnd(), kind), "Publish")
		_, err := stranger.tryReceiver("", options)
		amqpRefused(t, err, amqp.ErrCondUnauthorizedAccess, "no policy is for this client")
		_, err = answerer.tryReceiver(own.Address(), amqp.ReceiverOptions{})
		amqpRefused(t, err, amqp.ErrCondNotAllowed, "only the connection that made")
	}
	_, err := answerer.tryReceiver("$glob/$temp-*", amqp.ReceiverOptions{})
	amqpDenied(t, err, "Subscribe")

	b.Reload(users + amqpPolicy("asker", "other", "Publish") + amqpPolicy("answerer", "requests", "Subscribe"))
	answerer.sendTo(replies[0].Address(), amqpPersistent("after"))
	asker.take(replies[0], "after")
	b.Reload(users + amqpPolicy("answerer", "requests", "Subscribe"))
	for _, own := range replies {
		_, err := own.Receive(asker.ctx, nil)
		amqpRefused(t, err, amqp.ErrCondUnauthorizedAccess, "no policy is for this client")
	}
}

func TestAMQPNoticesAreGuarded(t *testing.T) {
	t.Parallel()
	b := rig.StartConfig(t, amqpUsers(t, "ann", "bob", "reader")+
		amqpPolicy("ann", "*", "Publish")+amqpPolicy("bob", "*", "Publish")+amqpPolicy("reader", "public/*", "Subscribe")+
		amqpPolicy("reader", "$SYS/failed/*", "Subscribe")+amqpPolicy("", "*", "Control,Receive"))
	dial := func(user string) *amqpClient { return dialAMQPWith(t, b, amqpLogin(user, user)) }
	ann, bob, reader := dial("ann"), dial("bob"), dial("reader")
	var receivers []*amqp.Receiver
	for _, k := range jmsTypes {
		receivers = append(receivers, k.join(reader, "$glob/$SYS/failed/*", 1))
	}
	// A notice that is passed over must cost no credit.
	own := ann.receiver("$SYS/failed/#", amqp.ReceiverOptions{Credit: 1})
	bob.sendTo("private/1", amqpNotifying("bob's"))
	ann.sendTo("private/2", amqpNotifying("ann's"))
	bob.sendTo("public/1", amqpNotifying("public"))
	ann.sendTo("public/2", amqpNotifying("end"))
	amqpSame(t, "the publisher", ann.untilEnd(own), "ann's")
	for i, receiver := range receivers {
		got := reader.untilEnd(receiver)
		if len(got) == 0 { // two publishers' messages may pass each other
			reader.take(receiver, "public")
			continue
		}
		amqpSame(t, jmsTypes[i].name, got, "public")
	}
	// A durable group keeps them for a member that may read them.
	bob.take(jmsTypes[5].join(bob, "$glob/$SYS/failed/*", 1), "bob's")
}

func TestAMQPRevokedRightEndsLinksAndKeepsBacklogs(t *testing.T) {
	t.Parallel()
	const everything = "Publish,Subscribe"
	always := amqpPolicy("", "t", "Publish") + amqpPolicy("", "other", everything) + amqpPolicy("", "*", "Control")
	subscribe, receive := amqpPolicy("", "t", "Subscribe")+amqpPolicy("", "$queue/q", everything), amqpPolicy("", "*", "Receive")
	b := rig.StartConfig(t, always+subscribe+receive)
	c := dialAMQP(t, b, "c")
	spared, toQueue := c.receiver("other", amqp.ReceiverOptions{}), c.sender("q", "queue")
	c.send(toQueue, "queued")
	queue := c.receiver("q", amqpQueue())
	c.expect(queue, "queued", 0)
	browser := c.receiver("q", amqpBrowser()) // only now, or it could be shown the message first
	var receivers []*amqp.Receiver
	for _, k := range jmsTypes {
		receivers = append(receivers, k.join(c, "t", 1))
	}
	ended := func(receiver *amqp.Receiver, action string) {
		t.Helper()
		_, err := receiver.Receive(c.ctx, nil)
		amqpDenied(t, err, action)
	}

	b.Reload(always + subscribe)
	c.sendTo("t", amqpPersistent("first"))
	for i, k := range jmsTypes {
		if k.needsControl {
			ended(receivers[i], "Receive")
		} else {
			c.take(receivers[i], "first")
		}
	}
	c.sendTo("other", amqpPersistent("a")) // once it is answered, the broker has the acknowledgements
	b.Reload(always)
	c.sendTo("t", amqpPersistent("second"))
	for i, k := range jmsTypes {
		if !k.needsControl {
			ended(receivers[i], "Subscribe")
		}
	}
	ended(queue, "Subscribe")
	ended(browser, "Subscribe")
	amqpDenied(t, toQueue.Send(c.ctx, amqpEnd(), nil), "Publish")
	c.sendTo("other", amqpPersistent("b"))
	c.take(spared, "a", "b")

	b.Reload(always + subscribe + receive)
	for _, k := range jmsTypes {
		if k.needsControl {
			c.take(k.join(c, "t", 2), "first", "second")
		} else if k.durable {
			c.take(k.join(c, "t", 2), "second")
		}
	}
	c.expect(c.receiver("q", amqpQueue()), "queued", 1)
}

func TestAMQPPolicySelectorLeavesAQueueWhole(t *testing.T) {
	t.Parallel()
	b := rig.StartConfig(t, amqpPolicy("", "*", "Publish,Subscribe", `rota_selector = "size = 'big'"`))
	c := dialAMQP(t, b, "c")
	queue, topic := c.receiver("q", amqpQueue()), c.receiver("t", amqp.ReceiverOptions{})
	for _, size := range []string{"small", "big"} {
		c.sendTo("q", amqpWith(size, "size", size), "queue")
		c.sendTo("t", amqpWith(size, "size", size))
	}
	c.take(queue, "big")
	c.take(topic, "big")
	own := amqpQueue()
	own.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter("size = 'small'")}
	c.take(c.receiver("q", own), "small")
}
