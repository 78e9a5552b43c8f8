package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A groupTest has a broker, a publisher, and one kind of group on the topic t.
type groupTest struct {
	*rig.Broker
	publisher  *rig.Raw
	filter     string
	persistent bool
}

// onGroups runs a test for both prefixes, durable and not, on one loop and four.
func onGroups(t *testing.T, test func(*testing.T, groupTest)) {
	t.Parallel()
	for _, prefix := range []string{"$share", "$SharedSubscription"} {
		for _, persistent := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,persistent=%t", prefix[1:], persistent), func(t *testing.T) {
				t.Parallel()
				rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
					test(t, groupTest{b, b.Raw("publisher"), prefix + "/g/t", persistent})
				})
			})
		}
	}
}

func (g groupTest) session(v rig.Version, id string) rig.Connect {
	if g.persistent {
		return rig.Persistent(v, id)
	}
	return rig.Connect{Version: v, ID: id}
}

func (g groupTest) join(id string, window uint16, qos byte) *rig.Raw {
	c := g.Connect(withWindow(g.session(rig.V5, id), window))
	c.Subscribe(g.filter, qos)
	return c
}

func (g groupTest) publish(qos byte, from, to int) {
	g.publisher.Publish(numberedOn("t", qos, 0).span(from, to)...)
}

func TestStockClientsOfEveryVersionShareEqually(t *testing.T) {
	t.Parallel()
	const each = 20
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		publisher := b.Paho5("publisher")
		for _, prefix := range []string{"$share", "$SharedSubscription"} {
			for qos := range byte(3) {
				name := fmt.Sprint(prefix[1:], qos)
				var members []stockClient
				for _, v := range rig.Versions {
					c := connectStock(b, v, fmt.Sprint(name, v))
					c.sub(fmt.Sprintf("%s/%s/%s/+", prefix, name, name), qos)
					members = append(members, c)
				}
				for n := range each * len(members) {
					publisher.Pub(name+"/job", qos, fmt.Sprint(n))
				}
				seen := map[int]bool{}
				for _, c := range members {
					for last, i := -1, 0; i < each; i++ {
						p := c.next()
						n := numberIn(p.Payload)
						if p.Topic != name+"/job" || p.QoS != qos || n <= last || seen[n] {
							t.Fatalf("%v is wrong, after %d", p, last)
						}
						last, seen[n] = n, true
					}
				}
			}
		}
	})
}

func TestSlowMemberGetsOnlyWhatItHasRoomFor(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		slow, fast := g.join("slow", 2, 1), g.join("fast", 100, 1)
		g.publish(1, 0, 30)
		seen := map[int]bool{}
		for c, share := range map[*rig.Raw]int{slow: 2, fast: 28} {
			for range share {
				seen[numberIn(c.Expect(packets.PUBLISH).Payload)] = true
			}
			c.Quiet()
		}
		wantEqual(t, "the number of different messages", len(seen), 30)
	})
}

func TestNewMemberDrainsTheBacklog(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		busy := g.join("busy", 1, 1)
		g.publish(1, 0, 20)
		holdNumbers(t, busy, 0, 1)
		takeNumbers(t, g.join("new", 3, 1), 1, 20)
		busy.Quiet()
	})
}

func TestOfflineMemberGetsNothing(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		stays := g.join("stays", 100, 1)
		g.join("away", 100, 1).Disconnect()
		g.publish(1, 0, 20)
		takeNumbers(t, stays, 0, 20)
		g.Connect(g.session(rig.V5, "away")).Quiet()
	})
}

func TestDepartingMembersMessagesGoFirst(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		for round, v := range rig.Versions {
			first := round * 100
			stays := g.join("stays", 1, 1)
			g.publish(1, first, first+1)
			plug := holdNumbers(t, stays, first, first+1)[0]

			leaves := g.Connect(g.session(v, "leaves"))
			leaves.Subscribe(g.filter, 1)
			g.publish(1, first+1, first+70) // a window of 64, and 5 more
			leaves.Ack(holdNumbers(t, leaves, first+1, first+65)[0])
			holdNumbers(t, leaves, first+65, first+66)
			leaves.Drop()
			g.WaitMetric(64*(round+1), "rota_messages_requeued_total")

			stays.Ack(plug)
			takeNumbers(t, stays, first+2, first+70)
			stays.Quiet()
			back := g.Connect(g.session(v, "leaves"))
			back.Quiet()
			back.Disconnect()
		}
		wantEqual(t, "drops", g.Metric(metricDropped), 0)
	})
}

func TestQoS2InFlightStaysWithItsSession(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		leaves := g.join("leaves", 1, 2)
		g.publish(2, 0, 2)
		sent := leaves.ExpectMessage("0")
		stays := g.join("stays", 10, 2)
		takeNumbers(t, stays, 1, 2)
		leaves.Drop()
		if g.persistent {
			leaves = g.Connect(g.session(rig.V5, "leaves"))
			sent.Dup = true
			wantEqual(t, "the resent message", leaves.Next().String(), sent.String())
			g.Raw("leaves") // ends the session
		}
		g.WaitMetric(1, metricDropped, `reason="session-ended"`)
		g.publish(2, 2, 3)
		takeNumbers(t, stays, 2, 3)
	})
}

func TestRefusedMessageIsNotReassigned(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		refuses := g.join("refuses", 2, 2)
		g.publish(1, 0, 1)
		g.publish(2, 1, 2)
		held := holdNumbers(t, refuses, 0, 2)
		other := g.join("other", 10, 2)
		refuses.Send(rig.Packet{Type: packets.PUBACK, ID: held[0].ID, Reason: codeUnspecified},
			rig.Packet{Type: packets.PUBREC, ID: held[1].ID, Reason: codeQuota})
		g.WaitMetric(2, metricDropped, `reason="rejected"`)
		g.WaitMetric(2, "rota_subscription_dropped_total", `reason="rejected"`, `owner="__Shared`)
		refuses.Disconnect()
		g.publish(1, 2, 3)
		takeNumbers(t, other, 2, 3)
	})
}

func TestQoS0MemberConsumesWhatIsWritten(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		careless := g.join("careless", 1, 0)
		g.publish(1, 0, 5)
		wantEqual(t, "QoS", holdNumbers(t, careless, 0, 5)[0].QoS, 0)
		other := g.join("other", 10, 1)
		careless.Disconnect()
		g.publish(1, 5, 6)
		takeNumbers(t, other, 5, 6)
		g.Stop()
		wantEqual(t, "having a warning", len(g.LogLines("WARN", "QoS 0", "careless")) == 1, g.persistent)
	})
}

func TestGroupEndsWithItsLastSharer(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		first, last := g.join("first", 1, 1), g.join("last", 1, 1)
		first.Unsubscribe(g.filter)
		g.publish(1, 0, 10)
		takeNumbers(t, last, 0, 1)
		holdNumbers(t, last, 1, 2)
		g.Raw("last") // ends the session
		g.WaitMetric(0, "rota_subscriptions")
		g.WaitMetric(9, metricDropped)
		g.WaitLog("ended with a backlog")

		first.Subscribe(g.filter, 1)
		g.publish(1, 10, 11)
		takeNumbers(t, first, 10, 11)
	})
}

func TestNothingIsLostWhileMembersComeAndGo(t *testing.T) {
	onGroups(t, func(t *testing.T, g groupTest) {
		const count = 600
		anchor := g.join("anchor", 1, 1)
		p := startPump(g.publisher, numberedOn("t", 1, 0), count, 20)
		plug := anchor.ExpectMessage("0")
		consumed := map[int]bool{0: true}
		for round := 0; len(consumed) < count; round++ {
			c := g.join(fmt.Sprint("member", round%5), 16, 1)
			for range min(25, count-len(consumed)) {
				m := c.Expect(packets.PUBLISH)
				if consumed[numberIn(m.Payload)] {
					t.Fatalf("%v came again after its acknowledgement", m)
				}
				consumed[numberIn(m.Payload)] = true
				c.Ack(m)
			}
			c.Drop()
		}
		p.finish(t)
		anchor.Ack(plug)
		g.WaitMetric(0, "rota_messages_queued")
		wantEqual(t, "drops", g.Metric(metricDropped), 0)
	})
}

func TestOnlySharePrefixSkipsRetained(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	publisher := b.Raw("publisher")
	publisher.Publish(retainedMessage("t", 1, "kept"))
	for _, v := range rig.Versions {
		c := b.Connect(rig.Connect{Version: v, ID: v.String()})
		c.Subscribe("$share/"+v.String()+"/t", 1)
		publisher.Publish(rig.Message("t", 1, "live"))
		c.ExpectMessage("live")
	}
	creator, joiner := b.Raw("creator"), b.Raw("joiner")
	creator.Subscribe("$SharedSubscription/g/t", 1)
	creator.Ack(creator.ExpectMessage("kept"))
	joiner.Subscribe("$SharedSubscription/g/t", 1)
	creator.Unsubscribe("$SharedSubscription/g/t")
	b.Raw("other").Publish(rig.Message("t", 1, "live"))
	joiner.ExpectMessage("live")
}

func TestWhatTellsGroupsApart(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	var members []*rig.Raw
	for i, filter := range []string{"$share/a/t", "$share/b/t", "$share/a/+", "$SharedSubscription/a/t", "$SharedSubscription/b/t"} {
		members = append(members, b.Raw(fmt.Sprint(i)))
		members[i].Subscribe(filter, 1)
	}
	durable := b.Connect(rig.Persistent(rig.V5, "durable"))
	durable.Subscribe("$SharedSubscription/a/t", 1)
	if code := b.Raw("clash").TrySubscribe(packets.Properties{}, 1, "$SharedSubscription/a/other")[0]; code < codeUnspecified {
		t.Errorf("another filter under the same name got %#x", code)
	}
	b.Raw("publisher").Publish(numberedOn("t", 1, 0).span(0, 4)...)
	for _, c := range append(members, durable) {
		takeNumbers(t, c, 0, 4)
	}
}

func TestMalformedGroupsAreRefused(t *testing.T) {
	t.Parallel()
	c := rig.Start(t).Raw("c")
	for _, prefix := range []string{"$share/", "$SharedSubscription/"} {
		for rest := range strings.SplitSeq(",g,g/,/t,+/t,a#/t,g/a/#/b,g/$share/h/t", ",") {
			wantEqual(t, "the code for "+prefix+rest, c.TrySubscribe(packets.Properties{}, 1, prefix+rest)[0], codeBadFilter)
		}
	}
}

func TestShareGroupBecomesDurableWithItsBacklog(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			t.Parallel()
			rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
				g := groupTest{b, b.Raw("publisher"), "$share/g/t", false}
				clean := g.join("clean", 2, 1)
				g.publish(1, 0, 30)
				holdNumbers(t, clean, 0, 2)

				g.persistent = true
				keeper := g.join("keeper", 1, 1)
				holdNumbers(t, keeper, 2, 3)
				keeper.Drop()
				clean.Drop()
				g.WaitMetric(3, "rota_messages_requeued_total")
				g.publish(1, 30, 40)
				if restart {
					b.Kill()
					b.Restart()
				}

				g.persistent = false
				takeNumbers(t, g.join("newcomer", 5, 1), 0, 40)
				b.WaitMetric(0, "rota_store_backlog_messages")
			})
		})
	}
}

// Client libraries reconnect by themselves, and then send what a handler acknowledges on the new connection.
func TestAcknowledgementFromAnEarlierSessionConsumesNothing(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	join := func() *rig.Raw {
		worker := b.Raw("worker")
		worker.Subscribe("$durable/workers/jobs", 1)
		return worker
	}
	worker := join()
	b.Raw("publisher").Publish(rig.Message("jobs", 1, "job"))
	late := worker.ExpectMessage("job")
	// Two sessions may start at one packet ID by chance, but hardly four.
	for sessions := 2; ; sessions++ {
		if worker = join(); worker.ExpectMessage("job").ID != late.ID {
			break
		}
		if sessions == 4 {
			t.Fatalf("every session starts at packet ID %d", late.ID)
		}
	}
	worker.Ack(late)
	worker.Ping()
	join().ExpectMessage("job")
}
