package e2e

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const byTopic = "rota_dispatch=by-topic"

// nextAmong waits for a message at any of the members.
func nextAmong(t *testing.T, members []*pahoMember) (*pahoMember, *paho.Publish) {
	t.Helper()
	cases := []reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(time.After(rig.Patience))}}
	for _, m := range members {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(m.Messages)})
	}
	i, value, _ := reflect.Select(cases)
	if i == 0 {
		t.Fatal("gave up waiting for a message at any member")
	}
	return members[i-1], value.Interface().(*paho.Publish)
}

// keyCount is enough that no member of three goes without a key by chance.
const keyCount = 64

// homesOfKeys sends a message on each topic k/N, and returns who took it.
func (s *pubSub) homesOfKeys(members ...*pahoMember) (homes [keyCount]*pahoMember) {
	s.t.Helper()
	startPump(s.Raw("prober"), func(n int) rig.Packet { return numberedOn(fmt.Sprint("k/", n), 1, 0)(n) }, keyCount, keyCount).finish(s.t)
	for range homes {
		m, p := nextAmong(s.t, members)
		m.ack(p)
		homes[numberIn(p.Payload)] = m
	}
	s.expectNoMore()
	return homes
}

func topicAt(t *testing.T, homes [keyCount]*pahoMember, m *pahoMember) string {
	t.Helper()
	for key, home := range homes {
		if home == m {
			return fmt.Sprint("k/", key)
		}
	}
	t.Fatalf("%s has no key", m.ClientID())
	return ""
}

func TestPubSubEachKeyStaysInOrderOnOneMember(t *testing.T) {
	t.Parallel()
	const keys, rounds = 24, 5
	// Each sender varies all that is not the key. The last round comes from JMS.
	for mode, send := range map[string]func(s *pubSub, jms func(id string, m *amqp.Message), key, round int, payload string){
		"by-topic": func(s *pubSub, jms func(string, *amqp.Message), key, round int, payload string) {
			if topic := fmt.Sprint("k/", key); round < rounds-1 {
				s.publish(topic, payload, "rota_key="+payload)
			} else {
				jms("jms", amqpKeyed(topic, payload, payload))
			}
		},
		"by-client": func(s *pubSub, jms func(string, *amqp.Message), key, round int, payload string) {
			if id := fmt.Sprint("device", key); round < rounds-1 {
				c := s.connect(id)
				c.PubWith(pahoMessage("k/"+payload, 1, payload, "rota_key="+payload))
				c.leave()
			} else {
				jms(id, amqpKeyed("k/"+payload, payload, payload))
			}
		},
		"by-key": func(s *pubSub, jms func(string, *amqp.Message), key, round int, payload string) {
			if name := fmt.Sprint("clé", key); round < rounds-1 {
				s.publish("k/"+payload, payload, "rota_key="+name)
			} else {
				jms("jms", amqpKeyed("k/"+payload, name, payload))
			}
		},
	} {
		t.Run(mode, func(t *testing.T) {
			s := startPubSub(t)
			members := []*pahoMember{s.join("a", "$share/g/k/#", "rota_dispatch="+mode), s.join("b", "$share/g/k/#"), s.join("c", "$share/g/k/#")}
			jms := func(id string, m *amqp.Message) {
				c := dialAMQP(t, s.Broker, id)
				amqpMust(t, c.sender(*m.Properties.To, "topic").Send(c.ctx, m, nil))
				amqpMust(t, c.conn.Close())
			}
			homes, busy := map[int]*pahoMember{}, map[*pahoMember]bool{}
			for n := range keys * rounds {
				send(s, jms, n%keys, n/keys, fmt.Sprint(n))
				m, p := nextAmong(t, members)
				if home := homes[n%keys]; numberIn(p.Payload) != n || home != nil && home != m {
					t.Fatalf("message %d: %s got %q", n, m.ClientID(), p.Payload)
				}
				m.ack(p)
				homes[n%keys], busy[m] = m, true
			}
			wantEqual(t, "having several members at work", len(busy) > 1, true)
		})
	}
}

// amqpKeyed has a JMSXGroupID.
func amqpKeyed(topic, key, body string) *amqp.Message {
	m := amqpPersistent(body)
	m.Properties = &amqp.MessageProperties{To: &topic, GroupID: &key}
	return m
}

func TestPubSubKeylessMessagesGoRoundRobin(t *testing.T) {
	s := startPubSub(t)
	a, b := s.join("a", "$share/g/t", "rota_dispatch=by-key"), s.join("b", "$share/g/t")
	s.publishEach("t", "1 2 3 4 5 6")
	wantWords(t, "the messages", append(a.takeSome(3), b.takeSome(3)...), "1 2 3 4 5 6")
}

func TestPubSubOnlyKeysThatMustMoveDo(t *testing.T) {
	onGroupForms(t, func(t *testing.T, s *pubSub, form groupForm) {
		a, b := form.join(s, "a", "k/+", byTopic), form.join(s, "b", "k/+")
		two := s.homesOfKeys(a, b)
		c := form.join(s, "c", "k/+")
		three := s.homesOfKeys(a, b, c)
		topicAt(t, three, c)
		a.leave()
		after := s.homesOfKeys(b, c)
		for key := range keyCount {
			if three[key] != two[key] && three[key] != c || after[key] != three[key] && three[key] != a {
				t.Errorf("key %d went from %s to %s to %s", key, two[key].ClientID(), three[key].ClientID(), after[key].ClientID())
			}
		}
	})
}

func TestPubSubKeyMovesOnceItsMessagesAreSettledOrRequeued(t *testing.T) {
	onGroupForms(t, func(t *testing.T, s *pubSub, form groupForm) {
		old := form.connect(s, "old", roomFor(2*keyCount)).subscribe(form.prefix+"k/+", 1, byTopic)
		var held [keyCount]*paho.Publish
		for key := range held {
			s.publish(fmt.Sprint("k/", key), "first")
			held[key] = old.ExpectMessage("first")
		}
		joiner := form.connect(s, "joiner", roomFor(2*keyCount)).subscribe(form.prefix+"k/+", 1)
		for key := range held {
			s.publish(fmt.Sprint("k/", key), "second")
		}
		joiner.quiet()

		// Half are settled, and those that are due to move then do.
		old.ack(held[:keyCount/2]...)
		p := joiner.ExpectMessage("second")
		old.leave()
		got := map[string]string{p.Topic: " second"}
		for range keyCount/2*3 - 1 {
			p := joiner.Next()
			got[p.Topic] += " " + string(p.Payload)
		}
		for key, p := range held {
			want := " first second"
			if key < keyCount/2 {
				want = " second"
			}
			wantEqual(t, "what came on "+p.Topic, got[p.Topic], want)
		}
	})
}

func TestPubSubStalledMemberHoldsUpOnlyItsOwnKeys(t *testing.T) {
	onGroupForms(t, func(t *testing.T, s *pubSub, form groupForm) {
		const count = 3000
		stalled, active := form.join(s, "stalled", "k/+", byTopic), form.join(s, "active", "k/+")
		homes := s.homesOfKeys(stalled, active)
		stuck, free := topicAt(t, homes, stalled), topicAt(t, homes, active)
		startPump(s.Raw("bulk"), numberedOn(stuck, 1, 1024), count, 500).finish(t)
		s.publishEach(free, "a b c")
		active.take("a b c")
		stalled.takeNumbers(0, count)
		s.expectNoMore(stalled, active)
	})
}

// takeNumbers wants the messages of numberedOn in order.
func (m *pahoMember) takeNumbers(from, to int) {
	m.t.Helper()
	for n := from; n < to; n++ {
		if p := m.takeNext(); numberIn(p.Payload) != n {
			m.t.Fatalf("want message %d, got %q", n, strings.TrimSpace(string(p.Payload)))
		}
	}
}

func TestPubSubStalledMemberPastTheCacheLosesNothing(t *testing.T) {
	s := startPubSub(t)
	const count = 200 // of 64 KiB
	stalled := s.connect("stalled", roomFor(1)).subscribe("$durable/g/k/+", 1, byTopic)
	active := s.join("active", "$durable/g/k/+")
	homes := s.homesOfKeys(stalled, active)
	startPump(s.Raw("bulk"), numberedOn(topicAt(t, homes, stalled), 1, 64<<10), count, 10).finish(t)
	s.publish(topicAt(t, homes, active), "behind")
	stalled.takeNumbers(0, count)
	active.take("behind")
}

func TestPubSubKeyMovesOnWithoutAQoS2MessageThatStaysWithItsSession(t *testing.T) {
	s := startPubSub(t)
	leaves := s.connect("leaves", keptSession).subscribe(namedShared, 2, byTopic)
	s.publisher.Pub("t", 2, "1")
	leaves.hold("1")
	leaves.leave()
	stays := s.connect("stays").subscribe(namedShared, 2)
	s.publisher.Pub("t", 2, "2")
	stays.take("2")
	s.connect("leaves", keptSession).take("1")
	s.expectNoMore(stays)
}

func TestPubSubStalledMemberThatFillsItsGroupIsDisconnected(t *testing.T) {
	s := startPubSub(t, "--max-queued-messages", "100", "--stall-timeout", "1s")
	const count = 300
	stalled, active := s.join("stalled", "$share/g/k/+", byTopic), s.join("active", "$share/g/k/+")
	topic := topicAt(t, s.homesOfKeys(stalled, active), stalled)
	// Filled first, since a publisher can outrun the news that a group on another loop is full.
	s.WaitMetric(0, "rota_messages_queued")
	startPump(s.Raw("filler"), numberedOn(topic, 1, 0), 100, 10).finish(t)
	s.WaitMetric(100, "rota_messages_queued")
	bulk := startPump(s.Raw("bulk"), numberedOn(topic, 1, 0), count, 10)
	wantEqual(t, "the reason", rig.Receive(t, "a DISCONNECT", stalled.Disconnects).ReasonCode, codeQuota)
	active.takeNumbers(0, 100)
	active.takeNumbers(0, count)
	bulk.finish(t)
}
