package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/perf/internal/client"
)

const (
	perConnection = 1000
	probePause    = 10 * time.Millisecond
)

// subscriptions tells, for each, whether it has received a message.
type subscriptions []atomic.Bool

// Half of the filters have a wildcard.
func filterOf(n int) string {
	return fmt.Sprintf("site/%d/device/%d/%s", n%100, n, []string{"command", "+"}[n%2])
}

func topicOf(n int) string { return fmt.Sprintf("site/%d/device/%d/command", n%100, n) }

// subscribe leaves its connections to end with ctx.
func subscribe(ctx context.Context, addr string, count int) (subscriptions, error) {
	subs := make(subscriptions, count)
	for from := 0; from < count; from += perConnection {
		c, err := client.Connect(ctx, addr, client.Options{ID: fmt.Sprint("subscriber", from), InputBytes: 4 << 10})
		if err != nil {
			return nil, err
		}
		var request client.Subscription
		for n := from; n < min(from+perConnection, count); n++ {
			request.Filters = append(request.Filters, filterOf(n))
		}
		if err := c.Subscribe(request); err != nil {
			return nil, err
		}
		go subs.note(c)
	}
	return subs, nil
}

// note reads until the connection ends, after which reachAll runs out of time.
func (s subscriptions) note(c *client.Conn) {
	for m, err := c.Receive(); err == nil; m, err = c.Receive() {
		s[binary.BigEndian.Uint32(m.Payload)].Store(true)
	}
}

// reachAll publishes to the subscriptions that have had nothing, until there are none.
func (s subscriptions) reachAll(publisher *client.Conn) error {
	for {
		missing := false
		for from := 0; from < len(s); from += perConnection {
			probed, err := s.probe(publisher, from, min(from+perConnection, len(s)))
			if err != nil {
				return err
			}
			if missing = missing || probed; !s[0].Load() {
				break // the nodes have hardly met, and more probes would only slow them
			}
		}
		if !missing {
			return nil
		}
		time.Sleep(probePause)
	}
}

// probe returns once the broker has read a message for each that has had none.
func (s subscriptions) probe(publisher *client.Conn, from, to int) (probed bool, err error) {
	for n := from; n < to && err == nil; n++ {
		if !s[n].Load() {
			probed = true
			err = publisher.Publish(client.Message{Topic: []byte(topicOf(n)), Payload: binary.BigEndian.AppendUint32(nil, uint32(n))})
		}
	}
	if probed && err == nil {
		err = publisher.Ping()
	}
	return probed, err
}
