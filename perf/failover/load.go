package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/engine"
)

// Each partition has two devices on each surviving node.
const devices = 2 * (size - 1) * partitions

// A load is the clients of one kill. They end with their context.
type load struct {
	round  int
	pace   time.Duration
	fail   context.CancelCauseFunc
	ledger ledger

	stopping   atomic.Bool
	publishing sync.WaitGroup
}

// start returns once every device's messages reach both groups.
func (l *load) start(ctx context.Context, victim *node, survivors []*node) error {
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
		client, err := connect(ctx, survivors[device/partitions%len(survivors)], l.deviceID(device), paho.ClientConfig{}, l.fail)
		if err != nil {
			return err
		}
		l.publishing.Go(func() { l.publish(ctx, client, device) })
	}
	return await(ctx, "the first deliveries", l.ledger.flowing)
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

func (l *load) publish(ctx context.Context, client *paho.Client, device int) {
	topic := fmt.Sprintf("round%d/%d", l.round, device)
	for number := uint32(0); !l.stopping.Load(); number++ {
		payload := binary.BigEndian.AppendUint32([]byte{byte(device)}, number)
		if _, err := client.Publish(ctx, &paho.Publish{Topic: topic, QoS: 1, Payload: payload}); err != nil {
			l.fail(fmt.Errorf("%s: %w", client.ClientID(), err))
			return
		}
		l.ledger.note(device, acknowledged, number)
		time.Sleep(l.pace)
	}
}

func (l *load) join(ctx context.Context, n *node, group stage, lost func(error)) error {
	dispatch := map[stage]string{roundRobin: "round-robin", keyed: "by-topic"}[group]
	name := fmt.Sprintf("%s-%d", dispatch, l.round)
	note := func(r paho.PublishReceived) (bool, error) {
		l.ledger.note(int(r.Packet.Payload[0]), group, binary.BigEndian.Uint32(r.Packet.Payload[1:]))
		return true, nil
	}
	client, err := connect(ctx, n, name+"-"+n.name, paho.ClientConfig{OnPublishReceived: []func(paho.PublishReceived) (bool, error){note}}, lost)
	if err != nil {
		return err
	}
	_, err = client.Subscribe(ctx, &paho.Subscribe{
		Subscriptions: []paho.SubscribeOptions{{Topic: fmt.Sprintf("$durable/%s/round%d/+", name, l.round), QoS: 1}},
		Properties:    &paho.SubscribeProperties{User: paho.UserProperties{{Key: "rota_dispatch", Value: dispatch}}},
	})
	return err
}

func connect(ctx context.Context, n *node, id string, config paho.ClientConfig, lost func(error)) (*paho.Client, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", n.mqtt)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() }) // the client may have done so
	config.Conn, config.PacketTimeout = socket, time.Hour
	config.OnClientError = func(err error) { lost(fmt.Errorf("%s lost its connection to %s: %w", id, n.name, err)) }
	config.OnServerDisconnect = func(d *paho.Disconnect) { lost(fmt.Errorf("%s closed %s with %#x", n.name, id, d.ReasonCode)) }
	client := paho.NewClient(config)
	_, err = client.Connect(ctx, &paho.Connect{ClientID: id, CleanStart: true})
	return client, err
}
