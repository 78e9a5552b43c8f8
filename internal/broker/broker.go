// Package broker puts the store, the engine, the event loops and the protocols
// together, and starts and stops them in order.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/mqtt"
	"github.com/rotamq/rota/internal/store"
	"github.com/rotamq/rota/netpoll"
)

// A Broker is one running node. Its methods are safe for concurrent use.
type Broker struct {
	store      *store.Store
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
	b.store, err = store.Open(store.Options{
		Dir:          settings.Data,
		SyncInterval: time.Duration(settings.Sync),
		Limit:        int64(settings.StoreLimit),
		Memory:       int64(settings.Memory) / 8,
		CompressCold: settings.CompressCold,
		Log:          log,
	})
	if err != nil {
		return err
	}
	if err := b.openCluster(settings, secret); err != nil {
		return err
	}
	if err := b.assemble(settings, log); err != nil {
		return err
	}
	var first *change
	if err := b.restore(func(stored catalog) { first = b.configure(settings, logins, stored) }); err != nil {
		return fmt.Errorf("store %q: %w", settings.Data, err)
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
		if err := b.cluster.Join(b.mqtt); err != nil {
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
	b.listeners.serve(b.server, b.mqtt.Greet, b.amqp.Greet)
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
	durable := engineStore{b.store}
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
		Cluster:          b.meta(),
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
		Cluster:          b.meta(),
		Log:              log,
	}, b.engine, b.loops)
	return nil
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

// Failed yields a fault after which the broker must be stopped.
func (b *Broker) Failed() <-chan error { return b.store.Failed() }

// Stop admits nothing new, gives consumers up to half of ctx's time to take
// what is only in memory, says goodbye to every client and closes the store.
func (b *Broker) Stop(ctx context.Context) error {
	b.server.Stop()
	// The tasks below cannot fail: only close stops the loops.
	_ = b.onEveryLoop(func(i int) { b.engine.Loop(i).Drain() })
	drainCtx := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		drainCtx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	waitUntil(drainCtx, func() bool {
		quiet := true
		// A task runs before its turn's mail, which can take two turns to arrive.
		for range 3 {
			_ = b.onEveryLoop(func(i int) {
				quiet = quiet && b.engine.Loop(i).Drained() && b.mqtt.Hub(i).Settled() && b.amqp.Hub(i).Settled()
			})
		}
		return quiet
	})
	_ = b.onEveryLoop(func(i int) {
		b.mqtt.Hub(i).Shutdown()
		b.amqp.Hub(i).Shutdown()
	})
	waitUntil(ctx, func() bool { return b.server.Connections() == 0 })
	// One more turn each, for the mail and records that the last one left.
	_ = b.onEveryLoop(func(int) {})
	if b.cluster != nil {
		b.drainToPeers(ctx)
	}
	return b.close()
}

func (b *Broker) close() (err error) {
	if b.cluster != nil {
		b.cluster.Close()
	}
	close(b.stopped)
	b.background.Wait()
	b.listeners.close()
	for _, loop := range b.loops {
		err = errors.Join(err, loop.Stop())
	}
	if b.store != nil {
		err = errors.Join(err, b.store.Close())
	}
	for _, loop := range b.loops {
		loop.Close()
	}
	return err
}

func waitUntil(ctx context.Context, condition func() bool) {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for !condition() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
