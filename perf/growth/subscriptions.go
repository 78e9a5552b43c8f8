package main

import (
	"context"
	"fmt"

	"github.com/rotamq/rota/perf/internal/client"
	"github.com/rotamq/rota/perf/internal/harness"
)

const (
	perConnection = 1000
	// atOnce connections are busy, and so share a sync.
	atOnce = 8
)

// All devices are children of one level, which is the hardest shape for a trie.
func topicOf(n int) string { return fmt.Sprint("devices/", n, "/state") }

type subscriptions struct {
	prefix     string // of each filter
	persistent bool
}

// filters are those of one connection. Half have a wildcard.
func (s subscriptions) filters(connection, count int) (filters []string) {
	for n := connection * perConnection; n < min((connection+1)*perConnection, count); n++ {
		filters = append(filters, fmt.Sprint(s.prefix, "devices/", n, []string{"/state", "/+"}[n%2]))
	}
	return filters
}

// measure leaves its connections to end with ctx.
func (s subscriptions) measure(ctx context.Context, m *meter, count int) error {
	conns := make([]*client.Conn, (count+perConnection-1)/perConnection)
	each := func(name string, task func(i int) error) error {
		return m.time(ctx, name, func() error { return harness.InParallel(atOnce, len(conns), task) })
	}
	err := each("subscribe", func(i int) (err error) {
		conns[i], err = client.Connect(ctx, m.MQTT, client.Options{ID: fmt.Sprint("subscriber", i), Persistent: s.persistent, InputBytes: 16 << 10})
		if err != nil {
			return err
		}
		return conns[i].Subscribe(client.Subscription{Filters: s.filters(i, count), QoS: 1})
	})
	if err != nil {
		return err
	}
	if err := m.weigh(ctx, "rota_subscriptions", count); err != nil {
		return err
	}
	err = each("deliver a message to each", func(i int) error {
		return echo(conns[i], i*perConnection, min((i+1)*perConnection, count))
	})
	if err != nil {
		return err
	}
	if err := each("unsubscribe", func(i int) error { return conns[i].Unsubscribe(s.filters(i, count)) }); err != nil {
		return err
	}
	return m.expect(ctx, "rota_subscriptions", 0)
}

// echo publishes to the topics of a connection's own subscriptions, and receives each message.
func echo(c *client.Conn, from, to int) error {
	due := map[string]bool{}
	for n := from; n < to; n++ {
		due[topicOf(n)] = true
		if err := c.Publish(client.Message{Topic: []byte(topicOf(n)), Payload: payload}); err != nil {
			return err
		}
	}
	return receiveAll(c, due)
}

// receiveAll takes one message for each topic that is due.
func receiveAll(c *client.Conn, due map[string]bool) error {
	for len(due) > 0 {
		m, err := c.Receive()
		if err != nil {
			return fmt.Errorf("with %d messages to come: %w", len(due), err)
		}
		if !due[string(m.Topic)] || len(m.Payload) != len(payload) {
			return fmt.Errorf("a message of %d bytes to %q was not due", len(m.Payload), m.Topic)
		}
		delete(due, string(m.Topic))
	}
	return nil
}
