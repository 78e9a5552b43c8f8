package engine_test

import (
	"fmt"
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

func TestSweepOfManyRetainedMessagesGoesOnToItsEnd(t *testing.T) {
	w := newWorld(t, 2)
	c := w.newClient(1, false, 0)
	for n := range 5000 { // more than two ticks examine
		c.send(message{topic: fmt.Sprint("r/", n), qos: 1, size: 8, retain: true, expiresAt: w.now.Add(time.Second).UnixMilli()})
	}
	w.pass(2 * time.Second)
	w.expect(w.Usage().RetainedMessages == 0, "%+v, want none retained", w.Usage())
	w.end()
}

func TestLoopIsNotIdleJustBeforeASubscriptionIdlesOut(t *testing.T) {
	w := newWorld(t, 2)
	c := w.newClient(0, true, 1)
	c.join(namedSpec("brief", engine.Terms{IdleExpiry: 5}), engine.MemberOptions{})
	c.disconnect()
	w.pass(3 * time.Second)
	w.expect(w.idle(), "not idle 2 s before a deadline")
	w.pass(1500 * time.Millisecond)
	w.expect(!w.idle(), "idle half a second before a deadline")
}
