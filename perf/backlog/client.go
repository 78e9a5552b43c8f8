package main

import (
	"context"
	"errors"
	"time"

	"github.com/rotamq/rota/perf/internal/client"
)

const patience = time.Minute

// park leaves an offline session with one subscription.
func park(ctx context.Context, addr, id, filter string) error {
	c, err := client.Connect(ctx, addr, client.Options{ID: id, Persistent: true, Patience: patience})
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Subscribe(client.Subscription{Filters: []string{filter}, QoS: 1})
}

// resume connects to a session that was parked.
func resume(ctx context.Context, addr, id string, inputBytes int) (*client.Conn, error) {
	c, err := client.Connect(ctx, addr, client.Options{ID: id, Persistent: true, Patience: patience, InputBytes: inputBytes})
	if err == nil && !c.Resumed {
		c.Close()
		return nil, errors.New("the session was lost")
	}
	return c, err
}

// publish has count messages acknowledged. message gives each one's topic,
// which is copied at once, and its stamp.
func publish(ctx context.Context, addr, id string, p payloads, count int, message func(i int) (topic []byte, stamp uint64)) error {
	c, err := client.Connect(ctx, addr, client.Options{ID: id, Patience: patience, InputBytes: 16 << 10})
	if err != nil {
		return err
	}
	defer c.Close()
	var payload []byte
	for i := range count {
		topic, stamp := message(i)
		payload = p.append(payload[:0], stamp)
		if err := c.Publish(client.Message{Topic: topic, Payload: payload, QoS: 1}); err != nil {
			return err
		}
	}
	return c.Settle()
}

// receive checks and acknowledges the next message, and returns its stamp.
func receive(c *client.Conn, p payloads) (uint64, error) {
	m, err := c.Receive()
	if err != nil {
		return 0, err
	}
	return p.check(m.Payload)
}
