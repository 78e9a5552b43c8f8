package netpoll

import (
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestConnectionLimit(t *testing.T) {
	r := newRig(t, func(_ *LoopOptions, o *ServerOptions) { o.MaxConnections = 2 })
	first, _ := r.connect()
	second, p := r.connect()
	third := r.dial(hello)
	r.expect(third, []byte{serverFull})
	r.expectEnd(third)
	r.await("it is counted", func() bool { return r.server.Refused() == 1 && r.server.Connections() == 2 })

	r.write(second, []byte("hi"))
	r.await("the others go on", func() bool { return string(p.taken) == "hi" })
	r.must(first.Close())
	r.await("there is room", func() bool { return r.server.Connections() == 1 })
	r.connect()
}

func TestSilentCrowdPastTheLimitIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *LoopOptions, o *ServerOptions) { o.MaxConnections, o.GreetTimeout = 1, time.Hour })
	r.connect()
	for range 3 * refusalsMax {
		r.dial()
	}
	r.await("all are refused", func() bool { return r.server.Refused() == 3*refusalsMax })
	r.check("few are kept waiting", func() bool { return r.server.Connections() <= 2+refusalsMax })
	r.await("and not for long", func() bool { return r.server.Connections() == 1 })
}

func TestGreetTimeoutEndsOnlyTheGreeting(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(_ *LoopOptions, o *ServerOptions) { o.GreetTimeout = time.Second })
	client, p := r.connect()
	r.expectEnd(r.dial())
	r.write(client, []byte("hi"))
	r.await("the greeted one stays", func() bool { return string(p.taken) == "hi" && r.server.Connections() == 1 })
}

func TestRefusalOnTheLoop(t *testing.T) {
	r := newRig(t)
	client := r.dial(unwelcome, 'x', 'y')
	r.expect(client, []byte{refused})
	r.expectEnd(client)
	r.must(client.Close())
	r.await("the socket goes", func() bool { return r.server.Connections() == 0 })
}

func TestStopLeavesNothingBehind(t *testing.T) {
	descriptors := func() int {
		open, err := os.ReadDir("/dev/fd")
		if err != nil {
			t.Fatal(err)
		}
		return len(open)
	}
	newRig(t).stop() // the runtime opens its own poller on first use
	goroutines, before := goleak.IgnoreCurrent(), descriptors()
	t.Run("stop", func(t *testing.T) {
		r := newRig(t)
		idleClient, idle := r.connect()
		_, full := r.connect()
		_, lingers := r.connect()
		greeting := r.dial()
		var loans []*spoiler
		r.on(func() {
			loans = full.lendAndCopy(flood())
			lingers.conn.Close()
		})
		r.await("all are accepted", func() bool { return r.server.Connections() == 4 })
		r.stop()
		r.expectEnd(idleClient)
		r.expectEnd(greeting)
		if len(idle.causes) != 1 || len(full.causes) != 1 || lingers.causes != nil {
			t.Errorf("handlers heard %v, %v and %v", idle.causes, full.causes, lingers.causes)
		}
		if !returnedOnce(loans) || r.server.Connections() != 0 {
			t.Errorf("loans returned: %v; connections: %d", returnedOnce(loans), r.server.Connections())
		}
	})
	goleak.VerifyNone(t, goroutines)
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors are open, from %d", after, before)
	}
}
