package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp"
	"github.com/rotamq/rota/internal/cluster"
	"github.com/rotamq/rota/internal/cluster/adopt"
	"github.com/rotamq/rota/internal/cluster/gateway"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/mqtt"
	"github.com/rotamq/rota/netpoll"
)

// flushTime bounds a stopping node's wait for records that no client waits for.
const flushTime = 2 * time.Second

// openCluster takes the place of the store.
func (b *Broker) openCluster(settings config.Settings, secret []byte) (err error) {
	if settings.Sync != 0 {
		return errors.New("--sync cannot be an interval in a cluster: a replica that lost what it had confirmed could undo " +
			"what others have synced, so every replica syncs before it answers")
	}
	if b.directory, err = adopt.Lock(settings.Data); err != nil {
		return err
	}
	if b.original, err = b.directory.Original(settings, b.log); err != nil {
		return err
	}
	b.cluster, err = cluster.Open(cluster.Options{Settings: settings, Secret: secret, MQTT: b.MQTTAddr(), AMQP: b.AMQPAddr(), Log: b.log})
	return err
}

// configureNode starts from the objects that the node last enforced.
func (b *Broker) configureNode(first configuration) (*change, error) {
	objects, err := b.cluster.RememberedObjects()
	if objects != nil && err == nil {
		first.shared, err = decodeShared(objects.Values, objects.Version)
	}
	if err != nil {
		return nil, err
	}
	b.cluster.OnObjects(b.installShared)
	before, _ := first.shared.withFile(nil, "")
	return b.configure(first, before), nil
}

func (b *Broker) joinCluster() error {
	if err := b.cluster.Start(b.mqtt); err != nil {
		return err
	}
	if b.original != nil {
		if err := b.adopt(); err != nil {
			return fmt.Errorf("adopting the single node's data: %w", err)
		}
	}
	b.cluster.StartJanitor(b.reclaim)
	b.background.Go(b.keepDeclared)
	if err := b.cluster.Join(func() bool { return b.declared() && b.cluster.Writable() == nil }); err != nil {
		return err
	}
	if !b.knowsPolicies() {
		b.log.Info("admitting no client until this node has its cluster's policies, which takes a majority of the nodes")
	}
	return nil
}

func (b *Broker) reclaim(owner uint64, slots []uint32) {
	b.loops[0].Do(func() { b.engine.Loop(0).Reclaim(owner, slots) })
}

// knowsPolicies is false for a node that has yet to hear from its cluster for the first time.
func (b *Broker) knowsPolicies() bool { return b.configuration.Load().shared.known }

// guarded hangs up on clients until then: the policies might not let them in.
func (b *Broker) guarded(greet netpoll.Greeter) netpoll.Greeter {
	if b.cluster == nil {
		return greet
	}
	return func(socket net.Conn, full bool) (netpoll.Admission, bool) {
		if !b.knowsPolicies() {
			return netpoll.Admission{}, false
		}
		return greet(socket, full)
	}
}

func (b *Broker) declared() bool {
	epoch := b.cluster.Epoch()
	return epoch != 0 && epoch == b.declaredIn.Load()
}

// ready returns why clients should not be sent to this node, or nil.
func (b *Broker) ready() error {
	err := b.cluster.Ready()
	if err == nil && !b.declared() {
		return errors.New("this node has yet to declare its administrative subscriptions")
	}
	return err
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
	return &engine.ClusterOptions{Routing: routing[settings.GroupRouting], Born: b.cluster.Born(), Keeper: b.cluster.Meta(), Catalog: b.cluster.Catalog()}
}

// driver returns what runs the loop with that index.
func (b *Broker) driver(index int) netpoll.Driver {
	alone := driver{b.engine.Loop(index), b.loops[index]}
	if b.cluster == nil {
		return alone
	}
	return clusterDriver{alone, b.cluster, b.cluster.Hub(index), b.mqtt.Hub(index), b.amqp.Hub(index), alone.Journal().(*shard.Journal)}
}

// clusterDriver also runs the gateways of a loop, and watches the lease.
type clusterDriver struct {
	driver
	node    *cluster.Node
	peers   *gateway.Hub
	mqtt    *mqtt.Hub
	amqp    *amqp.Hub
	journal *shard.Journal
}

// checkLease comes before anything that could let gated output go.
func (d clusterDriver) checkLease() {
	if epoch := d.Epoch(); epoch != 0 && epoch != d.node.Epoch() || d.journal.LostLease() {
		d.mqtt.LoseLease()
		d.amqp.LoseLease()
		d.journal.LoseLease()
		d.LoseLease()
	}
}

func (d clusterDriver) Turn() {
	d.checkLease()
	d.SetOutputBytes(d.sockets.OutputBytes() + d.peers.Buffered())
	d.peers.Receive()
	d.Loop.Turn()
	d.peers.Send()
}

func (d clusterDriver) Tick() {
	d.checkLease()
	d.Loop.Tick()
	d.peers.Tick()
}

// flush waits until what the last clients left is committed, or the lease is gone.
func (b *Broker) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTime)
	defer cancel()
	tickets := make([]uint64, len(b.loops))
	// The tasks cannot fail: only close stops the loops.
	_ = b.settle()
	_ = b.onEveryLoop(func(i int) { tickets[i] = b.engine.Loop(i).Journal().Ticket() })
	waitUntil(ctx, func() bool {
		done := true
		_ = b.onEveryLoop(func(i int) {
			done = done && b.mqtt.Hub(i).Settled() && b.amqp.Hub(i).Settled() && b.engine.Loop(i).Committed() >= tickets[i]
		})
		return done || b.cluster.Epoch() == 0
	})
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
