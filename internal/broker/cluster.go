package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/cluster"
	"github.com/rotamq/rota/internal/cluster/gateway"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/store"
	"github.com/rotamq/rota/netpoll"
)

// openCluster comes after the store, which locks the data directory, and before
// anything is restored from it.
func (b *Broker) openCluster(settings config.Settings, secret []byte) (err error) {
	if !settings.Clustered() {
		if name := cluster.Of(settings.Data); name != "" {
			b.log.Warn("this data directory belongs to a cluster, but without --cluster the broker runs alone: "+
				"its clients reach no other node, and the directory cannot rejoin while it holds durable state",
				"data", settings.Data, "cluster", name)
		}
		return nil
	}
	held, err := durableState(b.store)
	if err != nil {
		return fmt.Errorf("store %q: %w", settings.Data, err)
	}
	if held != "" {
		return fmt.Errorf("the data directory %q holds durable state (%s), which a cluster does not replicate; it is all still there: "+
			"start without --cluster to use it, or give this node an empty directory with --data", settings.Data, held)
	}
	b.cluster, err = cluster.Open(cluster.Options{Settings: settings, Secret: secret, MQTT: b.MQTTAddr(), AMQP: b.AMQPAddr(), Log: b.log})
	return err
}

// durableState says what a store holds beside the configuration's objects, or returns "".
func durableState(s *store.Store) (string, error) {
	var queues, objects, holds int
	err := errors.Join(
		s.Queues(func(uint64, []byte, uint8) error { queues++; return nil }),
		s.Holds(func(uint64, uint32, uint64, int, []byte) error { holds++; return nil }),
		s.Objects(func(key, _ []byte) error {
			if !strings.HasPrefix(string(key), objectPrefix) && string(key) != store.RepairMark {
				objects++
			}
			return nil
		}),
	)
	if queues+objects+holds == 0 {
		return "", err
	}
	return fmt.Sprintf("subscriptions and queues: %d; records of sessions and retained messages: %d; messages in flight: %d", queues, objects, holds), err
}

// refuseDurable comes before a change is stored, which the engine's own refusal would not.
func (b *Broker) refuseDurable(declared []declaration) error {
	for _, d := range declared {
		if d.spec.Durable && b.cluster != nil {
			return api.Errorf(api.BadValue, "%v: %v", d.item, engine.ErrNotReplicated)
		}
	}
	return nil
}

func (b *Broker) clusterOptions(settings config.Settings) *engine.ClusterOptions {
	if b.cluster == nil {
		return nil
	}
	routing := map[config.GroupRouting]engine.Routing{
		config.RouteLocalFirst: engine.LocalFirst,
		config.RouteRoundRobin: engine.EqualShares,
		config.RouteLocal:      engine.LocalOnly,
	}
	return &engine.ClusterOptions{Routing: routing[settings.GroupRouting], Born: b.cluster.Born(), Keeper: b.cluster.Meta()}
}

// meta is nil for a single node.
func (b *Broker) meta() *meta.Group {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.Meta()
}

// driver returns what runs the loop with that index.
func (b *Broker) driver(index int) netpoll.Driver {
	alone := driver{b.engine.Loop(index), b.loops[index]}
	if b.cluster == nil {
		return alone
	}
	return clusterDriver{alone, b.cluster.Hub(index)}
}

// clusterDriver also runs the gateways of a loop.
type clusterDriver struct {
	driver
	peers *gateway.Hub
}

func (d clusterDriver) Turn() {
	d.SetOutputBytes(d.sockets.OutputBytes() + d.peers.Buffered())
	d.peers.Receive()
	d.Loop.Turn()
	d.peers.Send()
}

func (d clusterDriver) Tick() {
	d.Loop.Tick()
	d.peers.Tick()
}

// drainToPeers waits until the other nodes have what this one accepted for
// them, and what its clients left unsettled or as wills.
func (b *Broker) drainToPeers(ctx context.Context) {
	waitUntil(ctx, func() bool {
		quiet := true
		// A task runs before its turn's mail, which can take two turns to arrive.
		for range 3 {
			_ = b.onEveryLoop(func(i int) { quiet = quiet && b.engine.Loop(i).Drained() }) // only close stops the loops
		}
		return quiet && b.cluster.Drained()
	})
}

// Expelled yields why a node's cluster has turned it out, after which it must be stopped.
func (b *Broker) Expelled() <-chan error {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.Failed()
}
