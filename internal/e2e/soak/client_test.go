package soak

import (
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// An order is what a storm tells a client to do.
type order struct {
	move  move
	pause time.Duration // of the stall, or before the next connection
}

type move int

const (
	stall    move = iota // stop reading, and then go on
	leave                // say goodbye
	reset                // send a TCP reset
	takeOver             // connect again, and leave it to the broker to end this connection
	moves
)

// A client is a publisher or consumer that stays for the whole load.
type client struct {
	*load
	name         string
	traits       traits
	consumes     bool
	mqtt         bool
	wraps        bool          // its packet IDs must, in a long run
	subscription *subscription // whose ledger it writes, if any
	// converse runs one connection, until next gives it an order to end it.
	converse func(t testing.TB, b *rig.Broker) order

	orders chan order
	ready  atomic.Bool // it is connected, attached and reading
	ids    packetIDs
}

func (l *load) addClient(kind string, t traits, s *subscription) *client {
	c := &client{load: l, name: fmt.Sprint(kind, "-", len(l.clients)), traits: t, consumes: s != nil, subscription: s, orders: make(chan order, 1)}
	l.clients = append(l.clients, c)
	return c
}

// give passes an order on, unless the client has one waiting.
func (c *client) give(o order) {
	select {
	case c.orders <- o:
	default:
	}
}

func (c *client) live() {
	for c.life.Err() == nil {
		var last order
		ok := c.attempt(c.name, func(t testing.TB, b *rig.Broker) {
			defer c.setReady(false)
			last = c.converse(t, b)
		})
		if !ok {
			return
		}
		c.wait(last.pause)
	}
}

func (c *client) setReady(ready bool) {
	if c.ready.Swap(ready) == ready || c.subscription == nil {
		return
	}
	if ready {
		c.subscription.reading.Add(1)
	} else {
		c.subscription.reading.Add(-1)
	}
}

// next carries out a stall that is ordered, and returns any order that ends the connection.
func (c *client) next() (o order, ends bool) {
	select {
	case <-c.life.Done():
		return order{move: leave}, true
	case o = <-c.orders:
	default:
		return o, false
	}
	c.tally.moves[o.move].Add(1)
	was := c.ready.Load()
	if c.setReady(false); o.move != stall {
		return o, true
	}
	c.wait(o.pause)
	c.setReady(was)
	return o, false
}

func (l *load) wait(pause time.Duration) {
	select {
	case <-time.After(pause):
	case <-l.storms.Done():
	}
}

// abort ends a connection with a TCP reset.
func abort(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0) // the broker may have been first
	_ = conn.Close()
}

// attempt lets work use the rig's helpers away from the test's goroutine, and
// reports whether it got to its end. A subtest would do, but a run makes tens
// of thousands of connections, and each subtest is printed and kept.
func (l *load) attempt(name string, work func(t testing.TB, b *rig.Broker)) (ok bool) {
	t, done := &attempt{TB: l.t, name: name, faults: l.faults}, make(chan struct{})
	go func() {
		defer close(done)
		work(t, l.broker.For(t))
		ok = true
	}()
	<-done
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	return ok
}

type attempt struct {
	testing.TB
	name     string
	faults   chan<- error
	cleanups []func()
}

func (*attempt) Helper()             {}
func (a *attempt) Cleanup(f func())  { a.cleanups = append(a.cleanups, f) }
func (a *attempt) Fatal(args ...any) { a.Fatalf("%s", fmt.Sprint(args...)) }

func (a *attempt) Fatalf(format string, args ...any) {
	select {
	case a.faults <- fmt.Errorf("%s at %s: %s", a.name, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...)):
	default: // the first fault is the one that tells
	}
	runtime.Goexit()
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Fatal(err)
	}
}
