package broker

import (
	"errors"
	"fmt"
	"net"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster"
	"github.com/rotamq/rota/internal/cluster/adopt"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/netpoll"
)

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
