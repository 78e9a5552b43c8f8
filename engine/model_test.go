package engine_test

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/engine"
)

// TestMain fixes the seed. For a long run: -rapid.seed=0 -rapid.checks=100000.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "120", "rapid.steps": "150"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var (
	topics  = rapid.SampledFrom([]string{"t/a", "t/b"})
	filters = rapid.SampledFrom([]string{"t/#", "t/a", "t/b"})
	levels  = rapid.SampledFrom([]uint8{1, 1, 1, 0})
	windows = rapid.SampledFrom([]int{1, 2, 5, 40, 0})
	rarely  = rapid.SampledFrom([]bool{false, false, false, true})
)

// A model is a world under random use. Its clients check each delivery, and it
// checks what must hold whenever the loops come to rest.
type model struct {
	*world
	rejected uint64
}

func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.SampledFrom([]int{1000, 12, 3}).Draw(t, "queue limit")
		w := newWorld(t, rapid.IntRange(1, 3).Draw(t, "loops"), queueLimit(limit), func(o *engine.Options) { o.StallTimeout = time.Second })
		w.random = rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "order"), 0))
		w.store.busyAt = rapid.SampledFrom([]int{0, 0, 8}).Draw(t, "store busy at")
		for i := range 5 {
			c := w.newClient(i, rapid.Bool().Draw(t, "persistent"), 2)
			c.takes = c.persistent && rapid.Bool().Draw(t, "takes")
			c.consumes = rarely.Draw(t, "consumes")
		}
		m := &model{world: w}
		t.Repeat(m.actions())
		m.finish()
	})
}

func (m *model) actions() map[string]func(*rapid.T) {
	// Each event is followed by a few steps, so that most meet work in progress.
	event := func(act func(*rapid.T, *client)) func(*rapid.T) {
		return func(t *rapid.T) {
			if c := m.clients[rapid.IntRange(0, len(m.clients)-1).Draw(t, "client")]; c.connected {
				act(t, c)
			} else {
				c.connect(windows.Draw(t, "window"))
			}
			for range rapid.IntRange(0, 3).Draw(t, "steps") {
				m.step()
			}
		}
	}
	publish := event(func(t *rapid.T, c *client) {
		for range rapid.SampledFrom([]int{1, 3, 20}).Draw(t, "count") {
			c.send(message{topic: topics.Draw(t, "topic"), qos: levels.Draw(t, "QoS"), size: 4 + len(m.messages)%7*90})
		}
	})
	return map[string]func(*rapid.T){
		"publish": publish, "publish more": publish,
		"answer": event(m.answer), "answer more": event(m.answer),
		"subscribe": event(m.subscribe), "subscribe more": event(m.subscribe),
		"unsubscribe": event(func(t *rapid.T, c *client) {
			if len(c.members) > 0 {
				c.members[rapid.IntRange(0, len(c.members)-1).Draw(t, "member")].leave()
			}
		}),
		"reconnect": event(func(t *rapid.T, c *client) {
			if c.disconnect(); rapid.Bool().Draw(t, "at once") {
				c.connect(windows.Draw(t, "window"))
			}
		}),
		"credit": event(func(t *rapid.T, c *client) { c.setWindow(windows.Draw(t, "window")) }),
		"socket": event(func(t *rapid.T, c *client) {
			c.setBlocked(rarely.Draw(t, "blocked"))
			c.fillsIn = rapid.IntRange(0, 6).Draw(t, "fills in")
		}),
		"tick": func(t *rapid.T) {
			m.now = m.now.Add(3 * tickInterval)
			m.hosts[rapid.IntRange(0, len(m.hosts)-1).Draw(t, "loop")].tick()
		},
		"rest": func(*rapid.T) { m.checkAtRest() },
	}
}

func (m *model) subscribe(t *rapid.T, c *client) {
	spec := engine.Spec{Filter: filters.Draw(t, "filter"), Shared: rapid.Bool().Draw(t, "shared")}
	options := engine.MemberOptions{MaxQoS: levels.Draw(t, "QoS")}
	if spec.Key.Name = spec.Filter; !spec.Shared {
		spec.Key.Owner, options.NoLocal = c.id, rarely.Draw(t, "no local")
	} else if rarely.Draw(t, "picky") {
		options.Selector = every(rapid.IntRange(2, 3).Draw(t, "every"))
	}
	if i := slices.IndexFunc(c.members, func(m *member) bool { return m.sub.spec.Key == spec.Key }); i >= 0 {
		c.host.Wake()
		c.members[i].attach(c.members[i].Options())
		return
	}
	c.join(spec, options)
}

func (m *model) answer(t *rapid.T, c *client) {
	outcomes := rapid.SampledFrom([]engine.Outcome{
		engine.Accepted, engine.Accepted, engine.Accepted, engine.Released, engine.Failed, engine.Rejected,
	})
	for range min(rapid.IntRange(1, 8).Draw(t, "count"), len(c.unacked)) {
		i, outcome := rapid.IntRange(0, len(c.unacked)-1).Draw(t, "delivery"), outcomes.Draw(t, "outcome")
		if outcome == engine.Rejected && c.unacked[i].hold == 0 {
			m.rejected++
		}
		c.answer(i, outcome)
	}
}

// backlog counts the messages that s still owes: those waiting, and those in flight.
func (m *model) backlog(s *subscription) (waiting, inFlight int) {
	var waitingAtQoS0 int
	for number, p := range s.copies {
		switch {
		case p.done:
		case p.inFlight:
			inFlight++
		case m.messages[number].qos == 0:
			waitingAtQoS0++
		default:
			waiting++
		}
	}
	for _, drop := range m.Drops() {
		if drop.Key == s.spec.Key && drop.Reason == engine.DropQueueFull {
			waitingAtQoS0 -= int(drop.Count)
		}
	}
	m.expect(waitingAtQoS0 >= 0, "%v counts more drops than it has lost QoS 0 messages", s.spec.Key)
	return waiting + waitingAtQoS0, inFlight
}

// wantsAny leaves QoS 0 out for a picky member, as it cannot tell which were dropped.
func (m *model) wantsAny(member *member) bool {
	selector := member.Options().Selector
	for number, p := range member.sub.copies {
		if selector == nil || !p.done && !p.inFlight && m.messages[number].qos > 0 && picks(selector, number) {
			return true
		}
	}
	return false
}

func (m *model) checkAtRest() {
	m.settle()
	var full []*subscription
	for _, s := range m.subscriptions {
		if len(s.members) == 0 {
			continue
		}
		if s.leaving {
			s.leaving, s.orderedFrom = false, len(m.messages)
		}
		waiting, inFlight := m.backlog(s)
		if s.queue == 0 && waiting+inFlight >= m.options.MaxQueuedMessages {
			full = append(full, s)
		}
		for _, member := range s.members {
			c := member.client
			m.expect(member.joining == 0, "%s is not told that %v is in force", c.id, s.spec.Key)
			room := !c.blocked && (len(c.unacked) < c.window || s.spec.Shared && member.Options().MaxQoS == 0)
			m.expect(waiting == 0 || !room || !m.wantsAny(member), "%v has %d waiting while %s has room", s.spec.Key, waiting, c.id)
		}
	}
	for _, c := range m.clients {
		c.ceiling = c.window
		if len(c.held) > 0 {
			next := c.held[0]
			blocked := next.qos > 0 && slices.ContainsFunc(full, func(s *subscription) bool { return s.wants(next) })
			m.expect(blocked, "%s stays paused at message %d for no reason", c.id, next.number)
		}
	}
}

// finish lets every client take all that it is owed, and balances the books.
func (m *model) finish() {
	m.checkAtRest()
	for _, c := range m.clients {
		if c.fillsIn = 0; !c.connected {
			c.connect(1)
		}
		c.setWindow(max(c.window, 1))
		c.setBlocked(false)
		for _, member := range slices.Clone(c.members) {
			if member.Options().Selector != nil {
				c.join(member.sub.spec, engine.MemberOptions{MaxQoS: 1})
				member.leave()
			}
		}
	}
	m.drain(m.clients...)
	m.checkAtRest()
	for _, message := range m.messages {
		m.expect(message.from.host.Committed() >= message.ticket, "message %d is never committed", message.number)
	}
	for id, q := range m.store.queues {
		m.expect(len(q.backlog) == 0, "queue %d keeps %d consumed messages", id, len(q.backlog))
	}
	m.end()

	var lost, counted uint64
	for _, s := range m.subscriptions {
		for _, p := range s.copies {
			if !p.done {
				lost++
			}
		}
		// The log puts these after the end of the subscription.
		lost -= uint64(len(m.store.tooLate[s.queue]))
		// A queue's last count includes deliveries that are settled later.
		for _, data := range m.store.deleted[s.queue] {
			var stored engine.Message
			if m.expect(stored.Decode(data) == nil, "the store has %x", data); s.copies[numberOf(&stored)].done {
				lost++
			}
		}
	}
	dropped := m.stats().Dropped
	counted = dropped[engine.DropDeleted] + dropped[engine.DropQueueFull]
	m.expect(counted == lost && dropped[engine.DropRejected] == m.rejected,
		"%d messages were lost and %d rejected, but the drops are %v", lost, m.rejected, dropped)
}
