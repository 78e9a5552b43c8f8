package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAMQPGlobsOnEveryType(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := dialAMQP(t, b, "c")
	var receivers []*amqp.Receiver
	for _, k := range jmsTypes {
		receivers = append(receivers, k.join(c, `$glob/*.[a-c]?`, 1))
		_, err := k.try(c, "$glob/[a", 2)
		amqpRefused(t, err, amqp.ErrCondNotFound, "$glob/[a")
	}
	for _, topic := range []string{"x.aé", "x.d1", "x.A1", "$x.a1", "x.a", "deep/er.c/"} {
		c.sendTo(topic, amqpPersistent(topic))
	}
	b.Raw("mqtt").Publish(rig.Message("mqtt.b1", 1, "end"))
	for i, receiver := range receivers {
		amqpSame(t, jmsTypes[i].name, c.untilEnd(receiver), "x.aé", "deep/er.c/")
	}
}

func TestAMQPAnyGoesToOneSubscriptionInTurn(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		away := dialAMQP(t, b, "away")
		away.receiver("t/1", amqpDurable("away"))
		amqpMust(t, away.conn.Close())
		c, overMQTT := dialAMQP(t, b, "c"), b.Raw("mqtt")
		overMQTT.Subscribe("t/1", 1)
		var receivers []*amqp.Receiver
		for i, k := range jmsTypes {
			receivers = append(receivers, k.join(c, []string{"t/1", "t/+", "$glob/t*"}[i%3], 1))
		}
		sent := amqpBodies(2 * (len(jmsTypes) + 1))
		for _, body := range sent {
			c.sendTo("t/1", amqpWith(body, "rota_delivery", "any"))
		}
		c.sendTo("t/1", amqpEnd())
		got := []string{string(overMQTT.Next().Payload), string(overMQTT.Next().Payload)}
		overMQTT.ExpectMessage("end")
		for i, receiver := range receivers {
			own := c.untilEnd(receiver)
			if got = append(got, own...); len(own) != 2 {
				t.Errorf("%s got %q, want two", jmsTypes[i].name, own)
			}
		}
		amqpSame(t, "all together", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(sent))...)
	})
}

func TestAMQPAnyPassesOnUnacknowledged(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	for _, k := range jmsTypes {
		first, second := dialAMQP(t, b, "first-"+k.name), dialAMQP(t, b, "second-"+k.name)
		receiver := k.join(first, k.name, 1)
		second.sendTo(k.name, amqpWith(k.name, "rota_delivery", "any"))
		first.expect(receiver, k.name, 0)
		heir := second.receiver(k.name, amqp.ReceiverOptions{})
		amqpMust(t, first.conn.Close())
		m, err := heir.Receive(second.ctx, nil)
		if amqpMust(t, err); string(m.GetData()) != k.name {
			t.Errorf("%s passed on %q", k.name, m.GetData())
		}
	}
}

func TestAMQPAllReachesEveryMember(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c, overMQTT := dialAMQP(t, b, "c"), b.Raw("mqtt")
		overMQTT.Subscribe("$SharedSubscription/global/t", 1)
		receivers := []*amqp.Receiver{c.receiver("q", amqpQueue()), c.receiver("q", amqpQueue())}
		for _, k := range jmsTypes {
			if receivers = append(receivers, k.join(c, "t", 1)); k.shared {
				receivers = append(receivers, k.join(c, "t", 2))
			}
		}
		for _, m := range []*amqp.Message{amqpWith("everyone", "rota_delivery", "all"), amqpEnd()} {
			c.sendTo("t", m)
			c.sendTo("q", m, "queue")
			overMQTT.Ack(overMQTT.ExpectMessage(string(m.GetData())))
		}
		for _, receiver := range receivers {
			amqpSame(t, receiver.LinkName(), c.untilEnd(receiver), "everyone")
		}
		amqpMust(t, c.conn.Close())

		c = dialAMQP(t, b, "c")
		c.sendTo("t", amqpWith("kept once", "rota_delivery", "all"))
		c.sendTo("t", amqpEnd())
		for _, k := range jmsTypes {
			if k.keepsBacklog() {
				amqpSame(t, k.name, c.untilEnd(k.join(c, "t", 1)), "kept once")
			}
		}
	})
}

func TestAMQPBadOptionsAreRejected(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := dialAMQP(t, b, "c")
	receiver, sender := c.receiver("t", amqp.ReceiverOptions{}), c.sender("t")
	for name, cause := range map[string]string{"rota_delivery": `"any" or "all"`, "rota_notify": `"true" or "false"`, "rota_notfy": "not known"} {
		amqpRefused(t, sender.Send(c.ctx, amqpWith("bad", name, "yes"), nil), amqp.ErrCondInvalidField, cause)
	}
	c.send(sender, "good")
	c.take(receiver, "good")
}

func TestAMQPOptionsOutlastTransactionAndPause(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-queued-messages", "2", "--loops", "1")
	notifying, err := amqpWith("lost", "rota_notify", "true").MarshalBinary()
	amqpMust(t, err)
	reader := dialAMQP(t, b, "reader")
	notices := reader.receiver("$SYS/failed/#", amqp.ReceiverOptions{})
	c, slow := rawamqp.Open(t, b, "c"), rawamqp.Open(t, b, "slow")
	coordinator, unheard := c.Coordinator(), c.Link(rawamqp.To("unheard"))
	txn := c.Declare(coordinator)
	c.Post(codec.Transfer{Handle: unheard, State: codec.State{TxnID: txn}}, notifying)
	c.Must(c.AwaitOutcome())
	c.Must(c.Discharge(coordinator, txn, false))
	reader.takeNotice(notices, "lost", "unheard no-subscriber /")

	consumer, full := slow.Link(rawamqp.From("any", "full")), c.Link(rawamqp.To("full"))
	c.Send(full, nil, "1", "2")
	c.Post(codec.Transfer{Handle: full}, rawamqp.Persistent("3"))
	c.Post(codec.Transfer{Handle: unheard}, notifying)
	if c.RoundTrip(codec.KindDisposition) != 0 {
		t.Fatal("the publisher was not paused")
	}
	slow.Takes(consumer, "1", "2")
	reader.takeNotice(notices, "lost", "unheard no-subscriber /")
}

func TestAMQPDefaultsAndLifeCap(t *testing.T) {
	t.Parallel()
	b := rig.StartConfig(t, "[[topic]]\nfilter = 'brief'\ntime_to_live = '1s'\nnotify = true\n[[topic]]\nfilter = 'hourly'\ntime_to_live = '1h'\n"+
		amqpPolicy("", "capped", "Publish", "MaxMessageTimeToLive = 600")+amqpPolicy("", "*", "Publish,Subscribe"))
	c := dialAMQP(t, b, "c")
	for _, test := range []struct {
		topic      string
		stated     time.Duration
		wantAtMost time.Duration
	}{
		{"hourly", 0, time.Hour}, {"hourly", 5 * time.Hour, 5 * time.Hour},
		{"capped", 0, 10 * time.Minute}, {"capped", time.Hour, 10 * time.Minute}, {"capped", 5 * time.Minute, 5 * time.Minute},
	} {
		receiver, m := c.receiver(test.topic, amqp.ReceiverOptions{}), amqpWith("m", "a", "b")
		if m.Header.TTL = test.stated; test.stated != 0 {
			m.Properties = &amqp.MessageProperties{AbsoluteExpiryTime: new(time.Now().Add(test.stated))}
		}
		c.sendTo(test.topic, m)
		got := c.expect(receiver, "m", 0)
		lives := []time.Duration{got.Header.TTL}
		if test.stated != 0 {
			lives = append(lives, time.Until(*got.Properties.AbsoluteExpiryTime))
		}
		if slices.Max(lives) > test.wantAtMost || slices.Min(lives) < test.wantAtMost-time.Minute || got.ApplicationProperties["a"] != "b" {
			t.Errorf("%+v: the message has %v to live, and %v", test, lives, got.ApplicationProperties)
		}
	}
	notices := c.receiver("$SYS/failed/brief", amqp.ReceiverOptions{})
	c.receiver("brief", amqp.ReceiverOptions{Name: "idle", Credit: -1, SourceDurability: amqp.DurabilityUnsettledState})
	c.sendTo("brief", amqpWith("quiet", "rota_notify", "false"))
	c.sendTo("brief", amqpPersistent("loud"))
	c.takeNotice(notices, "loud", "brief expired c/idle")
	b.WaitMetric(2, "rota_messages_dropped_total", `reason="expired"`)
}

func TestAMQPGroupsKeepOrderThroughHandOver(t *testing.T) {
	t.Parallel()
	b := rig.StartConfig(t, amqpPolicy("", "*", "Publish,Subscribe", "rota_dispatch = 'by-key'")+amqpPolicy("", "*", "Control,Receive", "rota_dispatch = 'by-key'"))
	for name, options := range map[string]amqp.ReceiverOptions{
		"queue": amqpQueue(), "durable": amqpDurable("g", "shared", "global"), "volatile": {Name: "g", SourceCapabilities: []string{"shared", "global"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			amqpHandOver(t, b, name, options)
		})
	}
}

func amqpHandOver(t *testing.T, b *rig.Broker, address string, options amqp.ReceiverOptions) {
	const keys = 24
	in, old, young := dialAMQP(t, b, address+"-in"), dialAMQP(t, b, address+"-old"), dialAMQP(t, b, address+"-young")
	sender := in.sender(address, options.SourceCapabilities...)
	round := func(n int) {
		for key := range keys {
			m := amqpWith(fmt.Sprint(key, " ", n), "rota_key", fmt.Sprint(key))
			if n%2 == 0 { // the two ways to name a key are one
				m.ApplicationProperties, m.Properties = nil, &amqp.MessageProperties{GroupID: new(fmt.Sprint(key))}
			}
			amqpMust(t, sender.Send(in.ctx, m, nil))
		}
	}
	// byKey gives the rounds of each key, in the order in which they came.
	byKey := func(bodies []string) map[string]string {
		rounds := map[string]string{}
		for _, body := range bodies {
			key, n, _ := strings.Cut(body, " ")
			rounds[key] += n
		}
		return rounds
	}
	first := old.receiver(address, options)
	round(0)
	var unsettled []*amqp.Message
	for key := range keys {
		unsettled = append(unsettled, old.expect(first, fmt.Sprint(key, " 0"), 0))
	}
	second := young.receiver(address, options)
	round(1)
	round(2)
	time.Sleep(50 * time.Millisecond) // for a broker that hands over too early to do so
	if m := second.Prefetched(); m != nil {
		t.Fatalf("%q went to the newcomer while its key was in flight", m.GetData())
	}
	for _, m := range unsettled {
		amqpMust(t, first.AcceptMessage(old.ctx, m))
	}
	var kept, moved []string
	rig.Eventually(t, "both rounds", func() bool {
		for m := first.Prefetched(); m != nil; m = first.Prefetched() {
			kept = append(kept, string(m.GetData()))
		}
		for m := second.Prefetched(); m != nil; m = second.Prefetched() {
			moved = append(moved, string(m.GetData()))
			amqpMust(t, second.AcceptMessage(young.ctx, m))
		}
		return len(kept)+len(moved) == 2*keys
	})
	rounds := slices.Concat(slices.Collect(maps.Values(byKey(kept))), slices.Collect(maps.Values(byKey(moved))))
	if amqpSame(t, "the rounds of each key", rounds, slices.Repeat([]string{"12"}, keys)...); len(kept) == 0 || len(moved) == 0 {
		t.Fatalf("%d stayed and %d moved", len(kept), len(moved))
	}

	// What the old member leaves unacknowledged comes ahead of the same key's next.
	round(3)
	amqpMust(t, old.conn.Close())
	var rest []string
	for range len(kept) + keys {
		m, err := second.Receive(young.ctx, nil)
		amqpMust(t, err)
		amqpMust(t, second.AcceptMessage(young.ctx, m))
		rest = append(rest, string(m.GetData()))
	}
	for key, got := range byKey(rest) {
		if want := byKey(kept)[key] + "3"; got != want {
			t.Errorf("key %s came in rounds %s, want %s", key, got, want)
		}
	}
}

func TestAMQPNamedDurables(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	const shared, exclusive = "$durable/n/t/+", "$durable-exclusive/x/t/+"
	c, other := dialAMQP(t, b, "c"), dialAMQP(t, b, "other")
	amqpMust(t, c.receiver(shared, amqp.ReceiverOptions{}).Close(c.ctx))
	only := c.receiver(exclusive, amqp.ReceiverOptions{})
	for address, cause := range map[string]string{
		exclusive: "another consumer is connected", "$durable/x/t/+": "one name", "$durable-exclusive/n/t/+": "one name",
	} {
		_, err := other.tryReceiver(address, amqp.ReceiverOptions{})
		amqpRefused(t, err, amqp.ErrCondResourceLocked, cause)
	}
	for address, cause := range map[string]string{
		"$durable/n": "needs a name", "$durable/+/t": "holds a wildcard", "$durable/n/a+": "wildcard", "$durable/n/$queue/q": "a queue", "$durable/n/$durable/n/t": "reserved",
	} {
		_, err := other.tryReceiver(address, amqp.ReceiverOptions{})
		amqpRefused(t, err, amqp.ErrCondNotFound, cause)
	}
	_, err := other.tryReceiver(shared, amqpDurable("d"))
	amqpRefused(t, err, amqp.ErrCondNotFound, "reserved")
	amqpMust(t, only.Close(c.ctx))
	c.sendTo("t/1", amqpPersistent("kept"))

	b.Kill()
	b.Restart()
	other = dialAMQP(t, b, "other")
	other.take(other.receiver(exclusive, amqp.ReceiverOptions{}), "kept")
	overMQTT := b.Raw("mqtt")
	overMQTT.Subscribe(shared, 1)
	overMQTT.Ack(overMQTT.ExpectMessage("kept"))
}

func TestAMQPOwnersAreNoClientIDs(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	for _, id := range []string{"__Named", "__Queue", "__Shared", "__SharedM", "__SharedND"} {
		c, _ := rawamqp.Try(t, b, codec.Open{ContainerID: []byte(id)})
		c.Refused(c.AwaitClose(), codec.InvalidField, "reserved")
	}
}
