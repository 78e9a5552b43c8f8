package load

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/bench/internal/check"
	"github.com/rotamq/rota/bench/internal/client"
)

// dialers is how many connections are set up at once. It stays below the
// smallest listen backlog that brokers use.
const dialers = 32

// spreadTime lets subscriptions reach the other nodes: NATS confirms them before.
const spreadTime = 500 * time.Millisecond

// connect opens every connection, and has every subscription confirmed.
func (r *run) connect(ctx context.Context) error {
	lanes := r.lanes()
	for lane := range lanes {
		r.windows = append(r.windows, newWindow(r.Window, share(r.subscriptions(), lanes, lane)))
	}
	for n := range r.subscriptions() {
		sub := &subscription{lane: n % lanes, place: n / lanes}
		sub.flows = make([]check.Flow, share(r.Publishers, lanes, sub.lane))
		for place := 0; r.Keyed() && place < len(sub.flows); place++ {
			sub.keys = append(sub.keys, make([]keyState, r.keysInTurn(place*lanes+sub.lane)))
		}
		for range r.members() {
			r.subscribers = append(r.subscribers, &subscriber{run: r, subscription: sub, member: check.NewMember(sub.flows)})
		}
	}
	r.publishers = make([]*publisher, r.Publishers)
	r.churn = make([]*churner, r.churners())
	r.conns = make([]client.Conn, r.Connections())

	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	for range dialers {
		workers.Go(func() {
			for n := int(next.Add(1)) - 1; n < len(r.conns) && ctx.Err() == nil; n = int(next.Add(1)) - 1 {
				if err := r.open(ctx, n); err != nil {
					r.fail(fmt.Errorf("connection %d of %d: %w", n+1, len(r.conns), err))
				}
			}
		})
	}
	workers.Wait()
	if r.Nodes > 1 {
		if err := r.awaitReplicas(ctx); err != nil {
			return err
		}
		return pause(ctx, spreadTime+time.Duration(r.filterHolders())*spreadTime/25)
	}
	return context.Cause(ctx)
}

// awaitReplicas keeps the work of lagging replicas in the phase that caused it.
// After a loss they might never agree, and the loss is the result.
func (r *run) awaitReplicas(ctx context.Context) error {
	if r.target.AwaitReplicas == nil || r.undelivered() > 0 {
		return nil
	}
	return r.target.AwaitReplicas(ctx)
}

// spell puts a topic or filter into the protocol's syntax.
func (r *run) spell(name string) string { return r.target.Drivers[0].Topic(name) }

// open sets up connection n: publishers come first, then subscribers, the
// holders of idle filters, and churners.
func (r *run) open(ctx context.Context, n int) error {
	session := client.Session{QoS: r.QoS, Payload: r.Payload, Window: r.Window, Replicas: r.Replicas}
	var setUp func(client.Conn) (client.Sink, error)
	switch i := n - r.Publishers; {
	case i < 0:
		session.ID, session.ManyTopics, session.KeySize = r.name('p', n), len(r.topicsOf(n)) > 1, r.keySize()
		setUp = func(conn client.Conn) (_ client.Sink, err error) {
			r.publishers[n], err = r.newPublisher(n, conn)
			return r.publishers[n], err
		}
	case i < r.Subscribers:
		session.ID, session.Persistent, session.Dispatch = r.name('s', i), r.Persistent, r.Dispatch
		setUp = func(conn client.Conn) (client.Sink, error) {
			return r.subscribers[i], conn.Subscribe([]client.Subscription{{
				Filter:  r.spell(r.filter(r.subscribers[i].subscription.lane)),
				Name:    r.name('g', i/r.members()),
				Members: r.Group,
			}})
		}
	case i < r.Subscribers+r.filterHolders():
		session.ID, session.QoS = r.name('f', i-r.Subscribers), 0
		setUp = func(conn client.Conn) (client.Sink, error) {
			return idleSink{}, conn.Subscribe(r.idleFilters(i - r.Subscribers))
		}
	default:
		index := i - r.Subscribers - r.filterHolders()
		session.ID, session.QoS, session.Churns = r.name('c', index), 0, true
		setUp = func(conn client.Conn) (client.Sink, error) { return r.setUpChurner(index, conn) }
	}
	conn, err := r.target.Drivers[r.nodeOf(n)].Dial(ctx, session)
	if err != nil {
		return err
	}
	r.conns[n] = conn
	sink, err := setUp(conn)
	if err != nil {
		return err
	}
	r.spawn("client "+session.ID, func() error { return conn.Serve(sink) })
	return nil
}

func (r *run) idleFilters(holder int) []client.Subscription {
	var subs []client.Subscription
	for n := holder * filtersPerHolder; n < min((holder+1)*filtersPerHolder, r.IdleFilters+r.IdleGlobs); n++ {
		subs = append(subs, client.Subscription{Filter: r.spell(r.idleFilter(n))})
	}
	return subs
}

type idleSink struct{}

func (idleSink) Received(payloads [][]byte, _ int) error {
	return fmt.Errorf("received %d messages on filters that match none", len(payloads))
}
