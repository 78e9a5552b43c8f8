package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestPubSubNoticeIsTheMessageWithItsReason(t *testing.T) {
	s := startPubSub(t)
	dead := s.connect("dead").subscribe("$SYS/failed/#", 2)
	s.publish("unheard", "quietly")
	s.publish("unheard", "quietly", "rota_notify=false")
	for qos := range byte(3) {
		p := pahoMessage("a/b", qos, "x", withNotice, "trace=4f")
		p.Retain = qos == 2
		p.Properties.ContentType, p.Properties.ResponseTopic, p.Properties.CorrelationData = "text/plain", "replies", []byte{7}
		s.publisher.PubWith(p)
		if p.Retain {
			continue // it was kept, so it did not fail
		}
		got := dead.takeNotice("a/b", "x", "no-subscriber", "")
		requireSame(t, "the notice",
			[]any{got.QoS, got.Properties.User.Get("trace"), got.Properties.ContentType, got.Properties.ResponseTopic, got.Properties.CorrelationData},
			[]any{qos, "4f", "text/plain", "replies", []byte{7}})
	}
	picky := s.join("picky", "t", "rota_selector=colour = 'red'")
	s.publish("t", "delivered", withNotice, "colour=red")
	picky.take("delivered")
	s.publish("t", "unselected", withNotice, toAny)
	dead.takeNotice("t", "unselected", "no-subscriber", "")
	s.expectNoMore(dead)
}

func TestPubSubNoticesAreSubscribedToInEveryForm(t *testing.T) {
	s := startPubSub(t)
	var members []*pahoMember
	for _, prefix := range everyPrefix {
		members = append(members, s.join("clean"+prefix, prefix+"$glob/$SYS/failed/bl*"))
		s.connect("kept"+prefix, keptSession).subscribe(prefix+"$SYS/failed/+", 1).leave()
	}
	wild := s.join("wild", "#", "rota_selector=rota_reason IS NOT NULL").subscribe("$glob/*failed*", 1)
	v3 := s.Paho3(rig.V311, "v3")
	v3.Sub("$SYS/failed/blue", 1)
	s.publish("blue", "x", withNotice)
	for _, m := range members {
		m.takeNotice("blue", "x", "no-subscriber", "")
	}
	wantEqual(t, "the topic in MQTT 3.1.1", v3.ExpectMessage("x").Topic(), "$SYS/failed/blue")
	wild.quiet()
	s.Kill()
	s.reopen(3)
	for _, prefix := range everyPrefix {
		s.connect("kept"+prefix, keptSession).takeNotice("blue", "x", "no-subscriber", "")
	}
}

func TestPubSubExpiredNotices(t *testing.T) {
	s := startPubSub(t)
	dead := s.join("dead", deadLetters)
	s.declare("$durable/unattended/t")
	s.connect("offline", keptSession).subscribe("t", 1).leave()
	busy := []*pahoMember{
		s.connect("a", roomFor(1)).subscribe("+", 1),
		s.connect("b", roomFor(1)).subscribe("$share/busy/t", 1),
		s.connect("c", roomFor(1)).subscribe("$durable/slow/t", 1),
	}
	s.publish("t", "plug")
	s.publishBrief("t", "silent")
	s.publishBrief("t", "late", withNotice)
	var got []string
	for range 5 {
		p := dead.takeNext()
		user := p.Properties.User
		requireSame(t, "the notice", []any{p.Topic, string(p.Payload), user.Get("rota_reason"), valueOf(p.Properties.MessageExpiry)}, []any{"$SYS/failed/t", "late", "expired", -1})
		got = append(got, user.Get("rota_owner")+":"+user.Get("rota_subscription"))
	}
	wantWords(t, "the subscriptions", got, "__Named:/unattended/t offline:t a:+ __SharedM:/busy/t __Named:/slow/t")
	busy = append(busy, s.join("d", "$durable/unattended/t"), s.connect("offline", keptSession))
	for _, m := range busy {
		m.take("plug")
	}
	s.expectNoMore(append(busy, dead)...)
	s.WaitMetric(10, metricDropped, `reason="expired"`)
}

func TestPubSubExpiryDeepInABacklogOnDisk(t *testing.T) {
	t.Parallel()
	const stretch = 3000 // of 1 KiB; three of them are more than a subscription caches
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			s := startPubSub(t)
			s.declare(deadLetters)
			s.declare(namedShared)
			bulk, filler := s.Raw("bulk"), seriesOn("t", 1024)
			filler.publish(t, bulk, 0, 3*stretch)
			s.publishBrief("t", "deep", withNotice)
			s.publish("t", "lasting", withNotice)
			filler.publish(t, bulk, 3*stretch, 3*stretch+500)
			s.publishBrief("t", "last", withNotice)
			if restart {
				s.Kill()
				letPass(time.Second, time.Now())
				s.reopen(3)
			}
			dead := s.join("dead", deadLetters)
			dead.takeNotice("t", "deep", "expired", "/n/t")
			dead.takeNotice("t", "last", "expired", "/n/t")
			s.WaitMetric(3*stretch+501, storeBacklog)

			s.reopen(2)
			dead = s.join("dead", deadLetters)
			c := s.Connect(withWindow(rig.Connect{ID: "c"}, 1000))
			c.Subscribe(namedShared, 1)
			filler.take(t, c, 0, 3*stretch)
			c.Ack(c.ExpectMessage("lasting"))
			filler.take(t, c, 3*stretch, 3*stretch+500)
			s.expectNoMore(dead)
		})
	}
}

func TestPubSubRejectedNotices(t *testing.T) {
	s := startPubSub(t)
	dead := s.join("dead", deadLetters)
	for i, form := range []groupForm{{}, {kept: true}, volatileGroup, durableGroup, namedGroup} {
		topic := fmt.Sprint("t", i)
		name := topic
		if form.prefix != "" {
			name = "/g/" + topic
		}
		c := form.connect(s, topic).subscribe(form.prefix+topic, 2)
		for _, qos := range []byte{1, 2} {
			s.publisher.Pub(topic, qos, "silent")
			s.publisher.PubWith(pahoMessage(topic, qos, "bad", withNotice))
			for _, p := range c.hold("silent bad") {
				c.reject(p)
			}
			dead.takeNotice(topic, "bad", "rejected", name)
		}
		s.expectNoMore(c, dead)
	}
	s.connect("small", func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.MaximumPacketSize = new(uint32(100)) }).subscribe("big", 1)
	s.publish("big", strings.Repeat("x", 100), withNotice)
	dead.takeNotice("big", strings.Repeat("x", 100), "rejected", "big")
}

func TestPubSubDeletedNotices(t *testing.T) {
	s := startPubSub(t)
	dead := s.join("dead", deadLetters)
	endSession := func(c *pahoMember, _ string) { s.connect(c.ClientID()) }
	leave := func(c *pahoMember, _ string) { c.leave() }
	unsubscribe := func(c *pahoMember, filter string) {
		c.unsubscribe(filter)
		endSession(c, filter)
	}
	for i, test := range []struct {
		form    groupForm
		end     func(c *pahoMember, filter string)
		options []string
	}{
		{groupForm{}, leave, nil},
		{groupForm{}, unsubscribe, nil},
		{groupForm{kept: true}, endSession, nil},
		{groupForm{kept: true}, unsubscribe, nil},
		{volatileGroup, leave, nil},
		{durableGroup, endSession, nil},
		{namedGroup, unsubscribe, nil},
		{namedGroup, leave, []string{"rota_expiry=1"}},
	} {
		for _, qos := range []byte{1, 2} {
			if qos == 2 && test.options != nil {
				continue
			}
			topic := fmt.Sprint("t", i, "/", qos)
			c := test.form.connect(s, topic, roomFor(1)).subscribe(test.form.prefix+topic, qos, test.options...)
			s.publisher.PubWith(pahoMessage(topic, qos, "flying", withNotice))
			s.publisher.Pub(topic, qos, "silent")
			s.publisher.PubWith(pahoMessage(topic, qos, "waiting", withNotice))
			c.hold("flying")
			test.end(c, test.form.prefix+topic)
			var got []string
			for range 2 {
				p := dead.takeNext()
				got = append(got, string(p.Payload)+":"+p.Properties.User.Get("rota_reason"))
				if name := p.Properties.User.Get("rota_subscription"); p.Topic != "$SYS/failed/"+topic || !strings.HasSuffix(name, topic) {
					t.Errorf("the notice of %s on %s came on %s, about %q", p.Payload, topic, p.Topic, name)
				}
			}
			wantWords(t, "the notices of "+topic, got, "flying:deleted waiting:deleted")
		}
	}
	s.expectNoMore(dead)
}

func TestPubSubEvictedNoticeFromAFullSubscription(t *testing.T) {
	s := startPubSub(t, "--max-queued-messages", "4")
	dead := s.join("dead", deadLetters)
	s.connect("full", roomFor(1)).subscribe("$share/g/t", 1)
	s.publishEach("t", "1 2 3")
	rig.Eventually(t, "a full subscription", func() bool {
		s.publisher.PubWith(pahoMessage("t", 0, "filler"))
		return s.Metric(metricDropped, `reason="queue-full"`) > 0
	})
	s.publisher.PubWith(pahoMessage("t", 0, "extra", withNotice))
	dead.takeNotice("t", "extra", "evicted", "/g/t")
}

func TestPubSubNoticeNeverCausesANotice(t *testing.T) {
	s := startPubSub(t)
	watcher := s.join("watcher", "$SYS/failed/$SYS/#")
	s.publish("t", "unheard", withNotice)

	const limited = "$durable/limited/$SYS/failed/t"
	rejects, quits, crashes := s.join("rejects", "$SYS/failed/t"), s.join("quits", "$SYS/failed/+"), s.join("crashes", limited, "rota_max_deliveries=1")
	s.publish("t", "x", withNotice)
	rejects.reject(rejects.ExpectMessage("x"))
	for _, m := range []*pahoMember{quits, crashes} {
		m.hold("x")
		m.leave()
	}
	s.join("crashes", limited)
	s.WaitMetric(3, metricDropped)
	s.expectNoMore(watcher)
}

func TestPubSubSlowDeadLetterSubscriberLosesNothing(t *testing.T) {
	s := startPubSub(t, "--max-queued-messages", "10")
	const count = 200
	dead := s.connect("dead", roomFor(1)).subscribe("$SYS/failed/#", 1)
	s.declare(namedShared)
	// The first half fills the notices' subscription, and the second finds it full.
	numbered := numberedOn("t", 1, 0).withProperties(withNotice)
	brief := func(n int) rig.Packet { return expiring(numbered(n), uint32(1+n/(count/2))) }
	startPump(s.Raw("bulk"), brief, count, count).finish(t)
	letPass(2*time.Second, time.Now())

	// Messages that wait to become notices go to no consumer meanwhile.
	worker := s.join("worker", namedShared)
	s.publish("t", "live")
	dead.takeNumbers(0, count)
	worker.take("live")

	// A publisher whose messages fail at once waits for the notices' reader.
	bulk, admitted := pumpUntilPaused(s.Broker, s.Raw("bulk"), numberedOn("unheard", 1, 0).withProperties(withNotice), count)
	dead.takeNumbers(0, admitted+count)
	bulk.finish(t)
	wantEqual(t, "drops", s.Metric(metricDropped), s.Metric(metricDropped, `reason="expired"`))
}

func TestPubSubStalledDeadLetterSubscriberIsDisconnected(t *testing.T) {
	s := startPubSub(t, "--max-queued-messages", "10", "--stall-timeout", "500ms")
	const count = 100
	s.declare(deadLetters)
	stalled := s.connect("stalled", roomFor(1)).subscribe("$SYS/failed/#", 1)
	c := s.connect("c", roomFor(count)).subscribe(namedShared, 1, "rota_max_deliveries=1")
	startPump(s.Raw("bulk"), numberedOn("t", 1, 0), count, count).finish(t)
	for range count {
		c.Next()
	}
	c.leave()
	wantEqual(t, "the reason", rig.Receive(t, "a DISCONNECT", stalled.Disconnects).ReasonCode, codeQuota)
	s.join("dead", deadLetters).takeNumbers(0, count)
	s.expectNoMore()
}
