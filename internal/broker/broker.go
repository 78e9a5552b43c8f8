// Package broker puts the store, the engine, the event loops and the protocols
// together, and starts and stops them in order.
package broker

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/access"
	"github.com/rotamq/rota/internal/admin"
	"github.com/rotamq/rota/internal/amqp"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/cluster"
	"github.com/rotamq/rota/internal/cluster/adopt"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/mqtt"
	"github.com/rotamq/rota/internal/store"
	"github.com/rotamq/rota/netpoll"
)

// A Broker is one running node. Its methods are safe for concurrent use.
type Broker struct {
	store      *store.Store // nil in a cluster
	engine     *engine.Engine
	mqtt       *mqtt.Server
	amqp       *amqp.Server
	cluster    *cluster.Node // nil for a single node
	server     *netpoll.Server
	listeners  listeners
	loops      []*netpoll.Loop
	selectors  *jms.Selectors
	gate       *access.Gate
	log        *slog.Logger
	memory     int64 // the budget
	started    time.Time
	run        string        // tells this run's subscription IDs from another's
	stopped    chan struct{} // closed when the loops run no more tasks
	background sync.WaitGroup

	changing      sync.Mutex // held throughout a change of the configuration
	configuration atomic.Pointer[configuration]

	// Only a cluster's node has these.
	directory  *adopt.Directory
	original   *adopt.Original // until it is adopted
	sharing    sync.Mutex      // held throughout a change of the cluster's objects, and taken before changing
	declaredIn atomic.Uint64   // the epoch in which the file was last declared
	unmet      atomic.Pointer[[]string]

	// Set by Administer.
	adminPort *admin.Server
	load      func() (config.Settings, error)
}

// Start recovers the data directory and begins to serve.
func Start(settings config.Settings, log *slog.Logger) (*Broker, error) {
	b := &Broker{
		gate: access.NewGate(), log: log, memory: int64(settings.Memory),
		started: time.Now(), run: strings.ToLower(rand.Text()[:6]), stopped: make(chan struct{}),
	}
	if err := b.start(settings, log); err != nil {
		// The first error is the one that explains; closing often repeats it.
		_ = b.close()
		return nil, err
	}
	return b, nil
}

func (b *Broker) start(settings config.Settings, log *slog.Logger) error {
	logins, err := access.LoadLogins(settings)
	if err != nil {
		return err
	}
	secret, err := settings.ClusterKey(os.Getenv)
	if err != nil {
		return err
	}
	// The ports come before the store, so that a second broker leaves no directory behind.
	if err := b.listeners.open(settings, logins, log); err != nil {
		return err
	}
	if settings.Clustered() {
		err = b.openCluster(settings, secret)
	} else {
		err = b.openStore(settings)
	}
	if err != nil {
		return err
	}
	if err := b.assemble(settings, log); err != nil {
		return err
	}
	first, err := b.recover(configuration{settings: settings, logins: logins})
	if err != nil {
		return err
	}
	for i, loop := range b.loops {
		if err := loop.Start(b.driver(i)); err != nil {
			return err
		}
		loop.Wake()
	}
	if err := b.apply(first); err != nil {
		return err
	}
	// Wills are due only now, so that the subscriptions which this start declares get them.
	if err := b.settle(); err != nil {
		return err
	}
	if err := b.onEveryLoop(func(i int) { b.mqtt.Hub(i).StartClocks() }); err != nil {
		return err
	}
	if b.cluster != nil {
		if err := b.joinCluster(); err != nil {
			return err
		}
	}
	reports := &reporter{broker: b, last: map[string]string{}}
	if err := reports.report(); err != nil {
		return err
	}
	b.background.Go(reports.run)
	b.server = netpoll.NewServer(netpoll.ServerOptions{
		MaxConnections: settings.MaxConnections,
		GreetTimeout:   settings.ConnectTimeout,
		ChargeState:    b.engine.ChargeState,
		Log:            log,
	})
	b.listeners.serve(b.server, b.guarded(b.mqtt.Greet), b.guarded(b.amqp.Greet))
	return nil
}

func (b *Broker) assemble(settings config.Settings, log *slog.Logger) error {
	hosts := make([]engine.Host, cmp.Or(settings.Loops, runtime.GOMAXPROCS(0)))
	for i := range hosts {
		loop, err := netpoll.NewLoop(netpoll.LoopOptions{
			InputLimit:   int(settings.Memory) / 8 / len(hosts),
			InputTimeout: settings.StallTimeout,
			Log:          log,
		})
		if err != nil {
			return err
		}
		b.loops, hosts[i] = append(b.loops, loop), loop
	}
	var durable engine.Store = engineStore{b.store}
	var mqttOptions mqtt.Options
	var amqpOptions amqp.Options
	if node := b.cluster; node != nil {
		durable = node.Shards()
		mqttOptions = mqtt.Options{Cluster: node.Meta(), Shards: node.Shards(), Catalog: node.Catalog()}
		amqpOptions = amqp.Options{Cluster: node.Meta(), Home: node.Shards().Home}
	}
	b.selectors = jms.NewSelectors(len(hosts))
	b.engine = engine.New(engine.Options{
		QueuePrefixes:     []string{jms.QueuePrefix, jms.TemporaryQueuePrefix},
		MaxQueuedMessages: settings.MaxQueuedMessages,
		MaxQueuedBytes:    int(settings.MaxQueuedBytes),
		StallTimeout:      settings.StallTimeout,
		Memory:            int64(settings.Memory),
		Store:             durable,
		CompileSelector:   b.selectors.Compile,
		Codec:             jms.NewCodec(len(hosts)),
		Cluster:           b.clusterOptions(settings),
		Log:               log,
	}, hosts)
	if b.cluster != nil {
		b.cluster.Attach(b.engine, b.loops)
	}
	b.mqtt = mqtt.NewServer(mqtt.Options{
		MaxPacketSize:    int(settings.MaxPacketSize),
		MaxTopicDepth:    settings.MaxTopicDepth,
		MaxSubscriptions: settings.MaxSubscriptions,
		MaxInflight:      settings.MaxInflight,
		ReceiveMaximum:   settings.ReceiveMaximum,
		MaxTopicAliases:  settings.MaxTopicAliases,
		MaxKeepAlive:     settings.MaxKeepAlive,
		MaxSessionExpiry: settings.MaxSessionExpiry,
		ConnectTimeout:   settings.ConnectTimeout,
		Gate:             b.gate,
		CompileSelector:  b.selectors.Compile,
		Cluster:          mqttOptions.Cluster,
		Shards:           mqttOptions.Shards,
		Catalog:          mqttOptions.Catalog,
		Log:              log,
	}, b.engine, durable, b.loops)
	b.amqp = amqp.NewServer(amqp.Options{
		MaxMessageSize:   int(settings.MaxPacketSize),
		MaxTopicDepth:    settings.MaxTopicDepth,
		MaxSubscriptions: settings.MaxSubscriptions,
		TransactionBytes: int(max(settings.Memory/8, 4*settings.MaxPacketSize)),
		MaxIdleTimeout:   settings.MaxKeepAlive,
		InputTimeout:     settings.StallTimeout,
		ConnectTimeout:   settings.ConnectTimeout,
		Gate:             b.gate,
		CompileSelector:  b.selectors.Compile,
		Cluster:          amqpOptions.Cluster,
		Home:             amqpOptions.Home,
		Log:              log,
	}, b.engine, b.loops)
	return nil
}

// Failed yields a fault of the disk, or why the cluster has turned this node out. The broker must then be stopped.
func (b *Broker) Failed() <-chan error {
	if b.cluster != nil {
		return b.cluster.Failed()
	}
	return b.store.Failed()
}
