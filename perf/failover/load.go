package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/perf/internal/client"
	"github.com/rotamq/rota/perf/internal/harness"
	"github.com/rotamq/rota/perf/internal/server"
)

// Each partition has two devices on each surviving node.
const devices = 2 * (size - 1) * partitions

// A load is the clients of one kill. They end with their context.
type load struct {
	round  int
	fail   context.CancelCauseFunc
	ledger ledger

	stopping   atomic.Bool
	publishing sync.WaitGroup
}

// start returns once every device's messages reach both groups.
func (l *load) start(ctx context.Context, victim *server.Node, survivors server.Cluster) error {
	// The first member makes the victim the keyed group's home, which is the slowest case.
	if err := l.join(ctx, victim, keyed, func(error) {}); err != nil {
		return err
	}
	for _, n := range survivors {
		for _, group := range []stage{roundRobin, keyed} {
			if err := l.join(ctx, n, group, l.fail); err != nil {
				return err
			}
		}
	}
	for device := range devices {
		n := survivors[device/partitions%len(survivors)]
		c, err := client.Connect(ctx, n.MQTT, client.Options{ID: l.deviceID(device)})
		if err != nil {
			return err
		}
		l.publishing.Go(func() {
			if err := l.publish(c, device); err != nil {
				l.fail(fmt.Errorf("device %d, on %s: %w", device, n.Name, err))
			}
		})
	}
	return harness.Await(ctx, "the first deliveries", l.ledger.flowing)
}

func (l *load) stop() {
	l.stopping.Store(true)
	l.publishing.Wait()
}

// deviceID deals the devices out to the partitions.
func (l *load) deviceID(device int) string {
	for try := 0; ; try++ {
		if id := fmt.Sprintf("device-%d-%d-%d", l.round, device, try); int(engine.Origin(id)%partitions) == device%partitions {
			return id
		}
	}
}

func (l *load) publish(c *client.Conn, device int) error {
	topic := fmt.Appendf(nil, "round%d/%d", l.round, device)
	for number := uint32(0); !l.stopping.Load(); number++ {
		payload := binary.BigEndian.AppendUint32([]byte{byte(device)}, number)
		if err := c.Publish(client.Message{Topic: topic, Payload: payload, QoS: 1}); err != nil {
			return err
		}
		if err := c.Settle(); err != nil {
			return err
		}
		l.ledger.note(device, acknowledged, number)
		time.Sleep(*pace)
	}
	return nil
}

// join adds a member to a group, and calls lost when its connection ends.
func (l *load) join(ctx context.Context, n *server.Node, group stage, lost func(error)) error {
	dispatch := map[stage]string{roundRobin: "round-robin", keyed: "by-topic"}[group]
	name := fmt.Sprintf("%s-%d", dispatch, l.round)
	c, err := client.Connect(ctx, n.MQTT, client.Options{ID: name + "-" + n.Name, InputBytes: 4 << 10})
	if err != nil {
		return err
	}
	filter := fmt.Sprintf("$durable/%s/round%d/+", name, l.round)
	if err := c.Subscribe(client.Subscription{Filters: []string{filter}, QoS: 1, Dispatch: dispatch}); err != nil {
		return err
	}
	go func() {
		m, err := c.Receive()
		for ; err == nil; m, err = c.Receive() {
			l.ledger.note(int(m.Payload[0]), group, binary.BigEndian.Uint32(m.Payload[1:]))
		}
		lost(fmt.Errorf("the member of %s on %s: %w", name, n.Name, err))
	}()
	return nil
}
