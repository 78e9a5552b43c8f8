package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestStockClientsGetWhatCameWhileTheyWereAway(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		three, five := b.Paho3(rig.V311, "three", keptSession3), b.Paho5("five", keptSession)
		wantEqual(t, "Session Present at first", three.SessionPresent || five.Connack.SessionPresent, false)
		three.Sub("t", 2)
		five.SubWith(paho.SubscribeOptions{Topic: "t", QoS: 2}, &paho.SubscribeProperties{SubscriptionIdentifier: new(9)})
		three.Disconnect(1000)
		_ = five.Disconnect(&paho.Disconnect{})
		b.WaitMetric(0, "rota_clients")

		publisher := b.Raw("publisher")
		for qos := range byte(3) {
			publisher.Publish(rig.Message("t", qos, fmt.Sprint(qos)))
		}
		three, five = b.Paho3(rig.V311, "three", keptSession3), b.Paho5("five", keptSession)
		wantEqual(t, "Session Present later", three.SessionPresent && five.Connack.SessionPresent, true)
		for qos := range byte(3) {
			wantEqual(t, "QoS", three.ExpectMessage(fmt.Sprint(qos)).Qos(), qos)
			m := five.ExpectMessage(fmt.Sprint(qos))
			wantEqual(t, "DUP on a first delivery", m.Duplicate(), false)
			wantEqual(t, "the subscription identifier", valueOf(m.Properties.SubscriptionIdentifier), 9)
		}
	})
}

func TestCleanStartDiscardsTheSession(t *testing.T) {
	t.Parallel()
	onVersions(t, func(t *testing.T, v rig.Version) {
		b := rig.Start(t)
		c, publisher := b.Connect(rig.Persistent(v, "c")), b.Raw("publisher")
		c.Subscribe("t", 1)
		c.Disconnect()
		publisher.Publish(numberedOn("t", 1, 0).span(0, 7)...)

		c = b.Connect(rig.Connect{Version: v, ID: "c"})
		wantEqual(t, "Session Present", c.Connack.SessionPresent, false)
		b.WaitLog("ended with a backlog", " messages=7\n")
		b.WaitMetric(7, metricDropped)
		c.Subscribe("end", 1)
		publisher.Publish(rig.Message("t", 1, "t"), rig.Message("end", 1, "end"))
		c.ExpectMessage("end")
		c.Disconnect()
		wantEqual(t, "Session Present after a clean session", b.Connect(rig.Persistent(v, "c")).Connack.SessionPresent, false)
	})
}

func TestResumedSessionFinishesItsExchanges(t *testing.T) {
	t.Parallel()
	for _, v := range rig.Versions {
		t.Run("mqtt"+v.String(), func(t *testing.T) {
			t.Parallel()
			rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
				c, publisher := b.Connect(rig.Persistent(v, "c")), b.Raw("publisher")
				c.Subscribe("t", 2)
				for n, qos := range []byte{1, 2, 1, 2, 1} {
					publisher.Publish(numberedOn("t", qos, 0)(n))
				}
				sent := holdNumbers(t, c, 0, 5)
				c.Ack(sent[2])
				c.Send(rig.Packet{Type: packets.PUBREC, ID: sent[1].ID})
				c.Expect(packets.PUBREL)
				c.Drop()
				publisher.Publish(rig.Message("t", 1, "new"))

				for round := range 2 {
					c = b.Connect(rig.Persistent(v, "c"))
					// MQTT 3.1 has no such flag.
					wantEqual(t, "Session Present", c.Connack.SessionPresent, v != rig.V31)
					wantEqual(t, "the PUBREL's ID", c.Await(packets.PUBREL).ID, sent[1].ID)
					for _, n := range []int{0, 3, 4} {
						want := sent[n]
						want.Dup = true
						wantEqual(t, "the resent message", c.Next().String(), want.String())
					}
					newest := c.ExpectMessage("new")
					wantEqual(t, "DUP on the newest", newest.Dup, round > 0)
					if round == 1 {
						c.Send(rig.Packet{Type: packets.PUBCOMP, ID: sent[1].ID})
						for _, p := range []rig.Packet{sent[0], sent[3], sent[4], newest} {
							c.Ack(p)
						}
					}
					c.Quiet()
					c.Drop()
				}
				c = b.Connect(rig.Persistent(v, "c"))
				publisher.Publish(rig.Message("t", 1, "end"))
				c.ExpectMessage("end")
			})
		})
	}
}

func TestResumedSessionKeepsToASmallerReceiveMaximum(t *testing.T) {
	t.Parallel()
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		c := b.Connect(withWindow(rig.Persistent(rig.V5, "c"), 10))
		c.Subscribe("t", 1)
		b.Raw("publisher").Publish(numberedOn("t", 1, 0).span(0, 15)...)
		sent := holdNumbers(t, c, 0, 10)
		c.Drop()

		c = b.Connect(withWindow(rig.Persistent(rig.V5, "c"), 2))
		got := holdNumbers(t, c, 0, 2)
		for n := 2; n < 15; n++ {
			c.Quiet()
			c.Ack(got[n-2])
			got = append(got, holdNumbers(t, c, n, n+1)...)
		}
		for n, p := range got {
			if p.Dup != (n < 10) || n < 10 && p.ID != sent[n].ID {
				t.Errorf("message %d came as %v", n, p)
			}
		}
	})
}

func TestResumedSessionSkipsWhatNoLongerFits(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	connect := rig.Persistent(rig.V5, "c")
	c := b.Connect(connect)
	c.Subscribe("t", 1)
	b.Raw("publisher").Publish(numberedOn("t", 1, 500)(0), numberedOn("t", 1, 0)(1))
	holdNumbers(t, c, 0, 2)
	connect.Props.MaximumPacketSize = new(uint32(100))
	b.Connect(withWindow(connect, 1)).ExpectMessage("1")
	b.WaitMetric(1, metricDropped, `reason="too-large"`)
}

func TestSessionExpiry(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	leave := func(id string, atConnect uint32, atDisconnect *uint32) {
		c := b.Connect(rig.Connect{ID: id, Props: packets.Properties{SessionExpiryInterval: &atConnect}})
		c.Subscribe("t", 1)
		c.Send(rig.Packet{Type: packets.DISCONNECT, Props: packets.Properties{SessionExpiryInterval: atDisconnect}})
		c.Rest()
	}
	stays := b.Connect(rig.Connect{ID: "connected", Props: packets.Properties{SessionExpiryInterval: new(uint32(1))}})
	leave("zero", 0, nil)
	leave("cut to zero", 3600, new(uint32(0)))
	leave("cut short", 3600, new(uint32(1)))
	leave("extended", 1, new(uint32(3600)))
	leave("never", 1<<32-1, nil)
	start := time.Now()
	leave("brief", 2, nil)
	b.WaitMetric(3, "rota_sessions")
	if elapsed := time.Since(start); elapsed < 1900*time.Millisecond {
		t.Errorf("a session of 2 s ended after %v", elapsed)
	}
	b.WaitMetric(2, "rota_subscriptions")
	stays.Quiet()
	for id, want := range map[string]bool{
		"zero": false, "cut to zero": false, "cut short": false, "brief": false, "extended": true, "never": true, "connected": true,
	} {
		wantEqual(t, "Session Present for "+id, b.Connect(rig.Persistent(rig.V5, id)).Connack.SessionPresent, want)
	}
}

func TestMaxSessionExpiryCapsEveryVersion(t *testing.T) {
	t.Parallel()
	b := rig.Start(t, "--max-session-expiry", "1s")
	five := b.Connect(rig.Persistent(rig.V5, "five"))
	wantEqual(t, "Session Expiry Interval", valueOf(five.Connack.Props.SessionExpiryInterval), 1)
	five.Send(rig.Packet{Type: packets.DISCONNECT, Props: packets.Properties{SessionExpiryInterval: new(uint32(3600))}})
	b.Connect(rig.Persistent(rig.V311, "three")).Disconnect()
	b.Connect(rig.Persistent(rig.V31, "oldest")).Disconnect()
	b.WaitMetric(0, "rota_sessions")
	wantEqual(t, "Session Present", b.Connect(rig.Persistent(rig.V311, "three")).Connack.SessionPresent, false)
}

func TestMessagesExpireInEveryKindOfBacklog(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	publisher := b.Raw("publisher")
	var clients []*rig.Raw
	for i, filter := range []string{"t", "$share/clean/t", "t", "$share/durable/t"} {
		connect := rig.Connect{ID: fmt.Sprint(i)}
		if i >= 2 {
			connect = rig.Persistent(rig.V5, connect.ID)
		}
		c := b.Connect(withWindow(connect, 1))
		c.Subscribe(filter, 1)
		clients = append(clients, c)
	}
	publisher.Publish(rig.Message("t", 1, "plug"), expiring(rig.Message("t", 1, "brief"), 1),
		expiring(rig.Message("t", 1, "lasting"), 1000), rig.Message("t", 1, "timeless"))
	letPass(2*time.Second, time.Now())
	for _, c := range clients {
		c.Ack(c.ExpectMessage("plug"))
		p := c.ExpectMessage("lasting")
		if left := valueOf(p.Props.MessageExpiry); left < 900 || left > 998 {
			t.Errorf("%d of 1000 seconds are left after 2", left)
		}
		c.Ack(p)
		wantEqual(t, "Message Expiry Interval", valueOf(c.ExpectMessage("timeless").Props.MessageExpiry), -1)
	}
	b.WaitMetric(len(clients), metricDropped, `reason="expired"`)
}

func TestUnsubscribingLetsExchangesFinish(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	publisher := b.Raw("publisher")
	for i, filter := range []string{"t", "$share/g/t"} {
		for _, connect := range []rig.Connect{{ID: fmt.Sprint("clean", i)}, rig.Persistent(rig.V5, fmt.Sprint("kept", i))} {
			c := b.Connect(withWindow(connect, 2))
			c.Subscribe(filter, 2)
			c.Subscribe("end", 2)
			publisher.Publish(numberedOn("t", 1, 0)(0), numberedOn("t", 2, 0)(1))
			held := holdNumbers(t, c, 0, 2)
			c.Unsubscribe(filter)
			publisher.Publish(rig.Message("t", 1, "late"))
			publisher.Publish(numberedOn("end", 1, 0).span(2, 4)...)
			c.Ack(held[0])
			c.Ack(held[1])
			holdNumbers(t, c, 2, 4) // the whole window is back
			c.Disconnect()
		}
	}
}

func TestAnswersFromTheClientsMemoryMakeNoRoomForResending(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	c := b.Connect(rig.Persistent(rig.V5, "c"))
	c.Subscribe("t", 1)
	b.Raw("publisher").Publish(numberedOn("t", 1, 0).span(0, 6)...)
	held := holdNumbers(t, c, 0, 6)
	c.Drop()

	c = b.Connect(withWindow(rig.Persistent(rig.V5, "c"), 1))
	first := holdNumbers(t, c, 0, 1)[0]
	for _, p := range held[3:] {
		c.Ack(p)
	}
	c.Subscribe("barrier", 0) // its answer follows whatever was asked of the store
	c.Quiet()
	c.Ack(first)
	takeNumbers(t, c, 1, 3)
	c.Quiet()
}
