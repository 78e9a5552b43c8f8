package main

import (
	"context"
	"math/rand/v2"

	"github.com/rotamq/rota/perf/internal/client"
)

const retainedMetric = "rota_retained_messages"

var payload = make([]byte, 64)

func measureRetained(ctx context.Context, m *meter, count int) error {
	// Devices report in no particular order, while the broker keeps topics sorted.
	order := rand.New(rand.NewPCG(1, 2)).Perm(count)
	if err := m.time(ctx, "store", func() error { return retain(ctx, m.MQTT, order, payload) }); err != nil {
		return err
	}
	if err := m.weigh(ctx, retainedMetric, count); err != nil {
		return err
	}
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"fetch all by one wildcard", func() error { return fetch(ctx, m.MQTT, count) }},
		{"restart after a kill", func() error { return m.Restart(ctx) }},
		{"remove", func() error {
			if err := m.expect(ctx, retainedMetric, count); err != nil {
				return err
			}
			return retain(ctx, m.MQTT, order, nil)
		}},
	} {
		if err := m.time(ctx, step.name, step.do); err != nil {
			return err
		}
	}
	return m.expect(ctx, retainedMetric, 0)
}

// retain publishes at QoS 1 to the topics with those numbers. An empty payload removes.
func retain(ctx context.Context, addr string, numbers []int, payload []byte) error {
	c, err := client.Connect(ctx, addr, client.Options{ID: "publisher", InputBytes: 16 << 10})
	if err != nil {
		return err
	}
	defer c.Close()
	for _, n := range numbers {
		if err := c.Publish(client.Message{Topic: []byte(topicOf(n)), Payload: payload, QoS: 1, Retain: true}); err != nil {
			return err
		}
	}
	return c.Settle()
}

func fetch(ctx context.Context, addr string, count int) error {
	due := make(map[string]bool, count)
	for n := range count {
		due[topicOf(n)] = true
	}
	c, err := client.Connect(ctx, addr, client.Options{ID: "subscriber", InputBytes: 256 << 10})
	if err != nil {
		return err
	}
	defer c.Close()
	c.QueueSubscribe(client.Subscription{Filters: []string{"devices/+/state"}, QoS: 1})
	return receiveAll(c, due)
}
