package broker

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp"
	"github.com/rotamq/rota/internal/cluster"
	"github.com/rotamq/rota/internal/cluster/gateway"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/mqtt"
	"github.com/rotamq/rota/netpoll"
)

// driver returns what runs the loop with that index.
func (b *Broker) driver(index int) netpoll.Driver {
	alone := driver{b.engine.Loop(index), b.loops[index]}
	if b.cluster == nil {
		return alone
	}
	return clusterDriver{alone, b.cluster, b.cluster.Hub(index), b.mqtt.Hub(index), b.amqp.Hub(index), alone.Journal().(*shard.Journal)}
}

// driver runs an engine loop on an event loop.
type driver struct {
	*engine.Loop
	sockets *netpoll.Loop
}

func (d driver) Turn() {
	d.SetOutputBytes(d.sockets.OutputBytes())
	d.Loop.Turn()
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
