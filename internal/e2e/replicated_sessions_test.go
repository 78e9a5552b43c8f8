package e2e

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A removal is clients that leave one node, in whatever way, for another. A third watches.
type removal struct {
	t                 *testing.T
	from, to, witness *rig.Broker
	name              string // of the scene, and the root of its topics and client IDs
	// barrier has a durable subscription, so that a publish to it waits for all before it.
	barrier string
}

// A scene sets clients up on the node that they will leave, and returns what checks them afterwards.
type scene func(r *removal) (afterwards func())

func (r *removal) own(name string) string { return r.name + "/" + name }

// publish uses a client ID for each payload, which spreads them over the partitions.
func (r *removal) publish(topic string, qos byte, payload string) {
	r.t.Helper()
	r.witness.Raw(r.own("publisher of " + payload)).Publish(rig.Message(topic, qos, payload))
}

func (r *removal) resume(connect rig.Connect) *rig.Raw {
	r.t.Helper()
	return resumeSoon(r.t, r.to, connect)
}

// resumeSoon tries again as a client would, since a dead node's lease and an election can outlast one greeting.
func resumeSoon(t *testing.T, b *rig.Broker, connect rig.Connect) (c *rig.Raw) {
	t.Helper()
	rig.Eventually(t, connect.ID+" to be let in", func() bool {
		c = b.Try(connect)
		return c.Connack.Reason != 0x88 && c.Connack.Reason != 3
	})
	if c.Connack.Reason != 0 || !c.Connack.SessionPresent {
		t.Fatalf("%s got %v with Session Present %t", connect.ID, c.Connack, c.Connack.SessionPresent)
	}
	return c
}

func (r *removal) awaitCommit(c *rig.Raw) { c.Publish(rig.Message(r.barrier, 1, "")) }

// expectEnd shows that nothing more is on its way from a publisher.
func expectEnd(publisher, subscriber *rig.Raw, topic string) {
	publisher.Publish(rig.Message(topic, 1, "end"))
	subscriber.Ack(subscriber.ExpectMessage("end"))
	subscriber.Quiet()
}

func outboundQoS1(v rig.Version) scene {
	return func(r *removal) func() {
		owner := rig.Persistent(v, r.name)
		c := r.from.Connect(owner)
		c.TrySubscribe(packets.Properties{SubscriptionIdentifier: new(7)}, 1, r.name)
		var flights []rig.Packet
		for n := range 5 {
			r.publish(r.name, 1, fmt.Sprint(n))
			flights = append(flights, c.ExpectMessage(fmt.Sprint(n)))
		}
		c.Ack(flights[0])
		c.Ack(flights[3])
		r.awaitCommit(c)
		return func() {
			c := r.resume(owner)
			r.publish(r.name, 1, "newer")
			for _, n := range []int{1, 2, 4} {
				expectResent(r.t, c, flights[n])
			}
			if p := c.ExpectMessage("newer"); p.Dup || p.ID == flights[1].ID || p.ID == flights[2].ID || p.ID == flights[4].ID {
				r.t.Errorf("got %v beside %v", p, flights)
			}
		}
	}
}

// outboundQoS2 leaves a message at each step: completed, released, sent, and with no room to be sent.
func outboundQoS2(prefix string) scene {
	return func(r *removal) func() {
		owner := rig.Persistent(rig.V5, r.name)
		owner.Props.ReceiveMaximum = new(uint16(2))
		c := r.from.Connect(owner)
		c.Subscribe(prefix+r.name, 2)
		r.publish(r.name, 2, "completed")
		c.Ack(c.ExpectMessage("completed"))
		r.publish(r.name, 2, "released")
		released := c.ExpectMessage("released")
		c.Send(rig.Packet{Type: packets.PUBREC, ID: released.ID})
		expectAnswer(r.t, c, packets.PUBREL, released.ID)
		r.publish(r.name, 2, "sent")
		sent := c.ExpectMessage("sent")
		r.publish(r.name, 2, "waiting")
		return func() {
			c := r.resume(owner)
			expectAnswer(r.t, c, packets.PUBREL, released.ID)
			expectResent(r.t, c, sent)
			c.Send(rig.Packet{Type: packets.PUBCOMP, ID: released.ID})
			c.Ack(sent)
			c.Ack(c.ExpectMessage("waiting"))
			c.Disconnect()
			c = connectPresent(r.t, r.witness, owner, true)
			expectEnd(r.to.Raw(r.own("publisher of sent")), c, r.name)
		}
	}
}

// inbound leaves a publish at each step, and sends again what a client would.
func inbound(r *removal) func() {
	reader, writer := rig.Persistent(rig.V5, r.own("reader")), rig.Persistent(rig.V311, r.own("writer"))
	parkSession(r.from, reader, 2, r.name)
	numbered := func(id uint16, payload string) rig.Packet {
		p := rig.Message(r.name, 2, payload)
		p.ID = id
		return p
	}
	release := func(c *rig.Raw, id uint16) {
		c.Send(rig.Packet{Type: packets.PUBREL, ID: id})
		expectAnswer(r.t, c, packets.PUBCOMP, id)
	}
	c := r.from.Connect(writer)
	c.Publish(rig.Message(r.name, 1, "acknowledged"))
	c.Send(numbered(100, "completed"), numbered(101, "received"))
	expectAnswer(r.t, c, packets.PUBREC, 100)
	expectAnswer(r.t, c, packets.PUBREC, 101)
	release(c, 100)
	c.Send(numbered(102, "unanswered"))
	return func() {
		c := r.resume(writer)
		for _, p := range []rig.Packet{numbered(101, "received"), numbered(102, "unanswered"), numbered(100, "reused")} {
			p.Dup = p.ID != 100
			c.Send(p)
			expectAnswer(r.t, c, packets.PUBREC, p.ID)
			release(c, p.ID)
		}
		got := r.resume(reader)
		takeInOrder(got, "acknowledged", "completed", "received", "unanswered", "reused")
		expectEnd(c, got, r.name)
	}
}

// wills are durably watched, so that one which is published twice cannot be missed.
func wills(r *removal) func() {
	watcher := rig.Persistent(rig.V5, r.own("watcher"))
	parkSession(r.witness, watcher, 1, r.name)
	prompt, patient := rig.Persistent(rig.V5, r.own("prompt")), rig.Persistent(rig.V5, r.own("patient"))
	r.from.Connect(withWillAfter(prompt, r.name, 0))
	r.from.Connect(withWillAfter(patient, r.name, 1000))
	restarted := rig.Persistent(rig.V5, r.own("restarted"))
	r.from.Connect(withWillAfter(restarted, r.name, 1000))
	return func() {
		c := r.resume(watcher)
		r.resume(patient).Disconnect()
		r.resume(prompt).Publish(rig.Message(r.name, 1, "back"))
		takeInOrder(c, prompt.ID, "back")
		// A will that waits is due when its session ends.
		clean := r.to.Raw(restarted.ID)
		takeInOrder(c, restarted.ID)
		expectEnd(clean, c, r.name)
		clean.Disconnect()
		connectPresent(r.t, r.witness, restarted, false)
	}
}

// exclusiveDurable has its holder come back, and then make way for another client.
func exclusiveDurable(r *removal) func() {
	owner, filter := rig.Persistent(rig.V5, r.name), "$durable-exclusive/"+r.name+"/"+r.name
	r.from.Connect(owner).Subscribe(filter, 1)
	rival := r.witness.Raw(r.own("rival"))
	refused := func() bool { return rival.TrySubscribe(packets.Properties{}, 1, filter)[0] >= 0x80 }
	wantEqual(r.t, "whether a second consumer is refused", refused(), true)
	return func() {
		c := r.resume(owner)
		expectEnd(rival, c, r.name)
		wantEqual(r.t, "whether a second consumer is refused after the move", refused(), true)
		c.Disconnect()
		rival.Publish(rig.Message(r.name, 1, "backlog"))
		rig.Eventually(r.t, "the subscription to be free", func() bool { return !refused() })
		takeInOrder(rival, "backlog")
		r.to.Connect(owner).ExpectClose(0x83)
	}
}

// namedDurable belongs to no session, and gets back what a clean member had not acknowledged.
func namedDurable(r *removal) func() {
	filter := "$durable/" + r.name + "/" + r.name
	c := r.from.Raw(r.name)
	c.Subscribe(filter, 1)
	r.publish(r.name, 1, "unacknowledged")
	c.ExpectMessage("unacknowledged")
	return func() {
		r.to.Raw(r.name)
		heir := r.to.Raw(r.own("heir"))
		heir.Subscribe(filter, 1)
		takeInOrder(heir, "unacknowledged")
		expectEnd(r.witness.Raw(r.own("last")), heir, r.name)
	}
}

// groupTurnedDurable has a backlog on the node that is left from before it was durable.
func groupTurnedDurable(r *removal) func() {
	filter := "$share/" + r.name + "/" + r.name
	slow := rig.Connect{ID: r.own("clean"), Props: packets.Properties{ReceiveMaximum: new(uint16(1))}}
	clean := r.from.Connect(slow)
	clean.Subscribe(filter, 1)
	publisher := r.from.Raw(r.own("publisher"))
	publisher.Publish(rig.Message(r.name, 1, "a"), rig.Message(r.name, 1, "b"), rig.Message(r.name, 1, "c"))
	clean.ExpectMessage("a")
	owner := rig.Persistent(rig.V5, r.name)
	owner.Props.ReceiveMaximum = slow.Props.ReceiveMaximum
	parkSession(r.witness, owner, 1, filter)
	r.to.Raw(slow.ID) // what was in flight is stored only when it comes back
	publisher.Publish(rig.Message(r.name, 1, "d"))
	return func() {
		c := r.resume(owner)
		missing := map[string]bool{"a": true, "b": true, "c": true, "d": true}
		for len(missing) > 0 {
			p, err := c.Read()
			if err != nil {
				r.t.Fatalf("%v did not come: %v", slices.Sorted(maps.Keys(missing)), err)
			}
			delete(missing, string(p.Payload))
			c.Ack(p)
		}
	}
}

var removalScenes = map[string]scene{
	"qos1-v3": outboundQoS1(rig.V311), "qos1-v5": outboundQoS1(rig.V5),
	"qos2-unshared": outboundQoS2(""), "qos2-group": outboundQoS2("$share/g/"), "qos2-global": outboundQoS2("$SharedSubscription/s/"),
	"qos2-named": outboundQoS2("$durable/n/"), "qos2-exclusive": outboundQoS2("$durable-exclusive/x/"),
	"inbound": inbound, "wills": wills, "exclusive": exclusiveDurable, "named": namedDurable, "turned": groupTurnedDurable,
}

// sessionOptions shorten the stop, which would wait for raw clients to hang up.
var sessionOptions = rig.Options{Env: []string{"ROTA_SHUTDOWN_TIMEOUT=4s"}}

func TestReplicatedSessionsResumeOnAnotherNode(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*rig.Cluster, *rig.Node){
		"takeover":  func(*rig.Cluster, *rig.Node) {},
		"stop":      func(_ *rig.Cluster, n *rig.Node) { n.Stop() },
		"kill":      func(_ *rig.Cluster, n *rig.Node) { n.Kill() },
		"partition": func(c *rig.Cluster, n *rig.Node) { c.Partition(n) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.NewRelayedCluster(t, 3, sessionOptions).Start()
			parkSession(c.Nodes[2].Broker, rig.Persistent(rig.V5, "barrier"), 1, "barrier")
			names := slices.Sorted(maps.Keys(removalScenes))
			var checks []func()
			for _, name := range names {
				t.Log("setting up", name)
				checks = append(checks, removalScenes[name](&removal{t, c.Nodes[0].Broker, c.Nodes[1].Broker, c.Nodes[2].Broker, name, "barrier"}))
			}
			leave(c, c.Nodes[0])
			for i, check := range checks {
				t.Log("checking", names[i])
				check()
			}
			c.Heal()
		})
	}
}

func TestReplicatedSessionsKeepTheirClocksThroughAKill(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 3)
	lost, second, third := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	watcher := second.Connect(rig.Persistent(rig.V5, "watcher"))
	watcher.Subscribe("will", 1)
	clients := map[string]rig.Connect{
		"delayed": withWillAfter(sessionFor("delayed", 3600), "will", 1),
		"expired": withWillAfter(sessionFor("expired", 1), "will", 3600),
	}
	expectWills := func() {
		t.Helper()
		for due := maps.Clone(clients); len(due) > 0; {
			p := watcher.Expect(packets.PUBLISH)
			if _, ok := due[string(p.Payload)]; !ok {
				t.Fatalf("got %v, with %d wills to come", p, len(due))
			}
			delete(due, string(p.Payload))
			watcher.Ack(p)
		}
		for id, connect := range clients {
			connect.Will = nil
			back := connectPresent(t, third.Broker, connect, id == "delayed")
			expectEnd(back, watcher, "will")
			back.Disconnect()
		}
	}
	for _, connect := range clients {
		lost.Connect(connect).Drop()
	}
	expectWills()

	for _, connect := range clients {
		lost.Connect(connect)
	}
	lost.Kill()
	expectWills()

	// The node that comes back has nothing left to say about them.
	lost.Restart()
	c.Await(c.Nodes...)
	expectEnd(connectPresent(t, lost.Broker, sessionFor("delayed", 3600), true), watcher, "will")
}

func TestReplicatedSessionsOfThreeNodes(t *testing.T) {
	t.Parallel()
	config := rig.WriteFile(t, t.TempDir()+"/rota.toml", amqpUsers(t, "ann", "bob"))
	nodes := rig.NewCluster(t, 3, rig.Options{Config: config}).Start().Nodes
	as := func(user string, connect rig.Connect) rig.Connect {
		connect.User, connect.Password = user, "secret-"+user
		return connect
	}

	t.Run("another user is refused, and disturbs nothing", func(t *testing.T) {
		owner := as("ann", rig.Persistent(rig.V5, "owned"))
		intrude := func() {
			for _, n := range nodes {
				for _, connect := range []rig.Connect{owner, {ID: owner.ID}} {
					wantEqual(t, "the CONNACK's code", n.For(t).Try(as("bob", connect)).Connack.Reason, mqttNotAuthorized)
				}
			}
		}
		c := nodes[0].For(t).Connect(owner)
		c.Subscribe("owned", 1)
		intrude()
		c.Quiet()
		c.Disconnect()
		nodes[1].For(t).Connect(as("ann", rig.Connect{})).Publish(rig.Message("owned", 1, "kept"))
		intrude()
		takeInOrder(connectPresent(t, nodes[2].For(t), owner, true), "kept")
	})

	t.Run("a session is ended from any node", func(t *testing.T) {
		owner := as("ann", rig.Persistent(rig.V5, "ended"))
		for _, end := range []func(*rig.Broker){
			func(b *rig.Broker) { b.Connect(as("ann", rig.Connect{ID: owner.ID})) },
			func(b *rig.Broker) { connectPresent(t, b, as("ann", sessionFor(owner.ID, 0)), true).Disconnect() },
			func(b *rig.Broker) {
				c := connectPresent(t, b, owner, true)
				c.Send(rig.Packet{Type: packets.DISCONNECT, Props: packets.Properties{SessionExpiryInterval: new(uint32(0))}})
				c.Rest()
			},
		} {
			parkSession(nodes[0].For(t), owner, 1, "ended")
			nodes[0].For(t).Connect(as("ann", rig.Connect{})).Publish(rig.Message("ended", 1, "discarded"))
			end(nodes[1].For(t))
			c := connectPresent(t, nodes[2].For(t), owner, false)
			c.Subscribe("ended", 1)
			expectEnd(c, c, "ended")
		}
	})

	t.Run("an assigned client ID is taken over", func(t *testing.T) {
		old := nodes[0].For(t).Connect(as("ann", rig.Persistent(rig.V5, "")))
		connectPresent(t, nodes[1].For(t), as("ann", rig.Persistent(rig.V5, old.Connack.Props.AssignedClientID)), true)
		old.ExpectClose(0x8E)
	})

	t.Run("a retained QoS 2 message that is sent again is retained, and not routed", func(t *testing.T) {
		writer, p := as("ann", rig.Persistent(rig.V5, "retainer")), retainedMessage("resent", 2, "value")
		reader := nodes[2].For(t).Connect(as("ann", rig.Connect{}))
		reader.Subscribe("resent", 1)
		p.ID = 5
		c := nodes[0].For(t).Connect(writer)
		c.Send(p)
		expectAnswer(t, c, packets.PUBREC, p.ID)
		c.Publish(retainedMessage("resent", 1, "")) // as if it had not been committed
		takeInOrder(reader, "value", "")

		c, p.Dup = connectPresent(t, nodes[1].For(t), writer, true), true
		c.Send(p)
		expectAnswer(t, c, packets.PUBREC, p.ID)
		expectEnd(c, reader, "resent")
		c.Subscribe("resent", 1)
		c.ExpectMessage("value")
	})

	t.Run("a publisher's order holds from node to node", func(t *testing.T) {
		reader := as("ann", rig.Persistent(rig.V5, "reader"))
		parkSession(nodes[0].For(t), reader, 1, "ordered")
		var want []string
		for i := range 60 {
			c := nodes[i%3].For(t).Connect(as("ann", rig.Connect{ID: "wanderer"}))
			want = append(want, fmt.Sprint(i))
			c.Send(rig.Message("ordered", 0, want[i]))
			c.Ping()
		}
		takeInOrder(connectPresent(t, nodes[1].For(t), reader, true), want...)
	})

	t.Run("of rivals for an exclusive subscription, one wins and the others can go on", func(t *testing.T) {
		for round := range 5 {
			filter := fmt.Sprint("$durable-exclusive/contested/", round)
			var rivals []*rig.Raw
			rival := func(i int) rig.Connect { return as("ann", rig.Persistent(rig.V5, fmt.Sprint("rival", round, i))) }
			for i, n := range nodes {
				rivals = append(rivals, n.For(t).Connect(rival(i)))
			}
			for _, c := range rivals {
				c.SendBytes(rig.Frame(packets.SUBSCRIBE<<4|2, rig.Uint16(1), []byte{0}, rig.Text(filter), []byte{1}))
			}
			winners := 0
			for i, c := range rivals {
				switch p := c.Next(); {
				case p.Type == packets.DISCONNECT:
					wantEqual(t, "the reason", p.Reason, 0x88)
					connectPresent(t, nodes[i].For(t), rival(i), true).Quiet()
				case p.Reasons[0] < 0x80:
					winners++
				}
			}
			wantEqual(t, "the winners", winners, 1)
		}
	})
}

func TestReplicatedSessionsInAMinority(t *testing.T) {
	t.Parallel()
	c := rig.NewRelayedCluster(t, 3, rig.Options{}).Start()
	major, minor := c.Nodes[0], c.Nodes[2]
	reader, writer := rig.Persistent(rig.V5, "reader"), rig.Persistent(rig.V5, "writer")
	parkSession(major.Broker, reader, 2, "kept")
	idle, old := minor.Connect(rig.Persistent(rig.V5, "idle")), minor.Connect(rig.Persistent(rig.V311, "old"))
	member, plain, late := minor.Raw("member"), minor.Raw("plain"), minor.Raw("late")
	member.Subscribe("$durable/n/named", 1)
	plain.Subscribe("plain", 1)
	hopeful, cleanHopeful, newcomer := minor.Connect(writer), minor.Raw("hopeful"), minor.Dial(rig.V5)
	doubtful := rig.Message("kept", 2, "doubtful")
	doubtful.ID = 9

	c.Partition(minor)
	hopeful.Send(doubtful)
	cleanHopeful.Send(rig.Message("named", 1, "unacknowledged"))
	newcomer.SendBytes(rig.Persistent(rig.V5, "newcomer").Encode())
	for _, closed := range []*rig.Raw{hopeful, cleanHopeful, idle, old, member} {
		closed.ExpectClose(0x88)
	}
	wantEqual(t, "the code for a CONNECT that was under way", newcomer.Expect(packets.CONNACK).Reason, 0x88)
	wantEqual(t, "the code for a persistent session", minor.Try(writer).Connack.Reason, 0x88)
	wantEqual(t, "the code before MQTT 5", minor.Try(rig.Persistent(rig.V311, "new")).Connack.Reason, 3)
	wantEqual(t, "the code for a clean start of a stored session", minor.Try(rig.Connect{ID: reader.ID}).Connack.Reason, 0x88)
	late.Send(rig.Message("kept", 1, "refused"))
	late.ExpectClose(0x88)
	joiner := minor.Raw("joiner")
	joiner.SendBytes(rig.Frame(packets.SUBSCRIBE<<4|2, rig.Uint16(1), []byte{0}, rig.Text("$durable/n/named"), []byte{1}))
	joiner.ExpectClose(0x88)
	expectEnd(minor.Raw("new and clean"), plain, "plain")

	// What the minority was sent comes once, when its client sends it again.
	c.Await(c.Nodes[:2]...)
	again := resumeSoon(t, major.Broker, writer)
	doubtful.Dup = true
	again.Send(doubtful)
	expectAnswer(t, again, packets.PUBREC, doubtful.ID)
	shadow := minor.Raw("shadowed")
	parkSession(major.Broker, rig.Persistent(rig.V5, "shadowed"), 1, "kept")
	c.Heal()
	c.Await(c.Nodes...)
	back := connectPresent(t, minor.Broker, reader, true)
	takeInOrder(back, "doubtful")
	expectEnd(again, back, "kept")
	takeInOrder(connectPresent(t, minor.Broker, rig.Persistent(rig.V5, "shadowed"), true), "end")
	shadow.ExpectClose(0x8E)
	plain.Quiet()
}

func TestReplicatedSessionsOfANodeThatWakesUp(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 3)
	frozen, other := c.Nodes[0], c.Nodes[1]
	const filter = "$durable-exclusive/x/t"
	owner := withWillAfter(rig.Persistent(rig.V5, "owner"), "t", 0)
	old := frozen.Connect(owner)
	old.Subscribe(filter, 2)
	publisher := other.Raw("publisher")
	publisher.Publish(rig.Message("t", 2, "first"))
	first := old.ExpectMessage("first")

	frozen.Signal(syscall.SIGSTOP)
	old.Send(rig.Packet{Type: packets.PUBREC, ID: first.ID})
	c.Await(c.Nodes[1:]...)
	moved := resumeSoon(t, other.Broker, owner)
	expectResent(t, moved, first)
	will := moved.ExpectMessage(owner.ID)
	frozen.Signal(syscall.SIGCONT)
	old.ExpectClose(0x88, 0x8E)

	c.Await(c.Nodes...)
	moved.Ack(will)
	moved.Disconnect()
	back := connectPresent(t, frozen.Broker, owner, true)
	expectResent(t, back, first)
	expectEnd(back, back, "t")
}
