package engine_test

import (
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

func (w *world) idle() bool { return w.hosts[0].Idle(time.Second) && w.hosts[1].Idle(time.Second) }

func TestLoopsAreIdleAgainAfterTraffic(t *testing.T) {
	for _, persistent := range []bool{false, true} {
		w := newWorld(t, 2)
		c, publisher := w.newClient(0, persistent, 1), w.newClient(1, false, 0)
		c.join(engine.Spec{Key: engine.Key{Owner: c.id, Name: "t"}, Filter: "t", Durable: persistent}, engine.MemberOptions{MaxQoS: 1})
		w.pass(time.Second)
		w.expect(w.idle(), "not idle with a subscription that has had nothing")
		for range 1000 {
			publisher.send(message{topic: "t", qos: 1, size: 200})
		}
		w.settle()
		w.expect(!w.idle(), "idle with a backlog")
		w.drain(c)
		w.pass(time.Minute)
		w.expect(w.idle(), "not idle a minute after the last message; persistent: %v", persistent)
		w.end()
	}
}

func TestRetainedMessagesAreSweptOnlyWhenDue(t *testing.T) {
	w := newWorld(t, 2)
	c := w.newClient(1, false, 0)
	for topic, life := range map[string]time.Duration{"soon": 5 * time.Second, "later": 10 * time.Second} {
		c.send(message{topic: topic, qos: 1, size: 8, retain: true, expiresAt: w.now.Add(life).UnixMilli()})
	}
	for _, left := range []int{1, 0} {
		w.pass(2 * time.Second)
		w.expect(w.idle(), "not idle 3 s before a deadline")
		w.pass(2500 * time.Millisecond)
		w.expect(!w.idle(), "idle half a second before a deadline")
		w.pass(500 * time.Millisecond)
		w.expect(w.Usage().RetainedMessages == left, "%+v, want %d retained", w.Usage(), left)
	}
	w.end()
}
