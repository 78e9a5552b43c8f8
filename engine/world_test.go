package engine_test

import (
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/rotamq/rota/engine"
)

const (
	tickInterval = 100 * time.Millisecond
	stallTimeout = 10 * time.Second
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

type checker struct{ failer }

func (c checker) expect(ok bool, format string, args ...any) {
	if !ok {
		c.Helper()
		c.Fatalf(format, args...)
	}
}

// A world is an engine whose loops and store take their steps one at a time,
// in an order that a seed decides.
type world struct {
	checker
	*engine.Engine
	options engine.Options
	store   *memoryStore
	hosts   []*host
	now     time.Time
	random  *rand.Rand

	clients       []*client
	messages      []*message // by number
	subscriptions []*subscription
}

// A host gives its loop a turn only when a real one would.
type host struct {
	*engine.Loop
	world  *world
	due    bool
	output int // its clients' unsent bytes
}

func (h *host) Wake()          { h.due = true }
func (h *host) Now() time.Time { return h.world.now }

func (h *host) turn() bool {
	if !h.due {
		return false
	}
	h.due = false
	h.Turn()
	h.due = h.due || h.Pending()
	return true
}

func (h *host) tick() {
	h.Tick()
	h.due = true
	h.turn()
}

func newWorld(t failer, loops int, adjust ...func(*engine.Options)) *world {
	w := &world{checker: checker{t}, store: newMemoryStore(), now: time.Unix(1e9, 0), random: rand.New(rand.NewPCG(1, 1))}
	w.options = engine.Options{
		MaxQueuedMessages: 65536, MaxQueuedBytes: 64 << 20, StallTimeout: stallTimeout, Memory: 512 << 20,
		Store: w.store, Log: slog.New(slog.DiscardHandler), CompileSelector: compileEvery, Codec: plainCodec{},
	}
	w.store.now = func() time.Time { return w.now }
	for _, f := range adjust {
		f(&w.options)
	}
	for range loops {
		w.hosts = append(w.hosts, &host{world: w})
	}
	w.start()
	return w
}

func (w *world) start() {
	var hosts []engine.Host
	for _, h := range w.hosts {
		hosts = append(hosts, h)
	}
	w.Engine = engine.New(w.options, hosts)
	for i, h := range w.hosts {
		h.Loop = w.Loop(i)
	}
}

// plainCodec takes a message's properties for its key, and writes a notice's as three lines.
type plainCodec struct{}

func (plainCodec) Key(_ int, m *engine.Message) []byte { return m.Properties }

func (plainCodec) Annotate(_ int, m *engine.Message, n engine.Notice) (properties, payload []byte) {
	return []byte(n.Reason + "\n" + n.Subscription.Owner + "\n" + n.Subscription.Name), m.Payload
}

func queueLimit(messages int) func(*engine.Options) {
	return func(o *engine.Options) { o.MaxQueuedMessages = messages }
}

// step lets one loop or the store work, and reports false if none has any.
func (w *world) step() bool {
	for _, i := range w.random.Perm(len(w.hosts) + 1) {
		if i == len(w.hosts) && w.store.step() || i < len(w.hosts) && w.hosts[i].turn() {
			return true
		}
	}
	return false
}

// settle runs until nothing is due. It gives no tick, which would hide a lost wake-up.
func (w *world) settle() {
	w.Helper()
	for steps := 0; w.step(); steps++ {
		if steps > 100000 {
			w.Fatalf("the loops never come to rest")
		}
	}
}

func (w *world) pass(d time.Duration) {
	for ; d > 0; d -= tickInterval {
		w.now = w.now.Add(tickInterval)
		for _, i := range w.random.Perm(len(w.hosts)) {
			w.hosts[i].tick()
		}
		w.settle()
	}
}

// drain acknowledges until the clients get nothing more.
func (w *world) drain(clients ...*client) {
	for more := true; more; {
		w.settle()
		more = false
		for _, c := range clients {
			for len(c.unacked) > 0 {
				c.answer(0, engine.Accepted)
				more = true
			}
		}
	}
}

// stats sums those of all loops.
func (w *world) stats() (sum engine.Stats) {
	for _, h := range w.hosts {
		s := h.Stats()
		sum.Subscriptions += s.Subscriptions
		sum.Queued += s.Queued
		sum.PausedPublishers += s.PausedPublishers
		sum.Refused += s.Refused
		for reason, count := range s.Dropped {
			sum.Dropped[reason] += count
		}
	}
	return sum
}

// end removes every client, after which nothing may be left.
func (w *world) end() {
	w.Helper()
	for _, c := range w.clients {
		c.disconnect()
		c.unsubscribeAll()
	}
	w.settle()
	usage, stats := w.Usage(), w.stats()
	w.expect(usage.MessageBytes == 0 && (usage.StateBytes == 0 || usage.RetainedMessages > 0), "left in memory: %+v", usage)
	w.expect(stats.Subscriptions == 0 && stats.Queued == 0 && stats.PausedPublishers == 0, "left in the loops: %+v", stats)
	w.expect(len(w.store.queues)+len(w.store.holds) == 0, "left in the store: %d queues, %d holds", len(w.store.queues), len(w.store.holds))
	w.expect(len(w.Drops()) == 0, "drops of ended subscriptions: %v", w.Drops())
}
