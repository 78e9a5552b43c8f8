package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/engine"
)

// restTime is enough for all that the engine does by the clock.
const restTime = 2500 * time.Millisecond

var (
	deadLetters = engine.Spec{Key: engine.Key{Owner: engine.OwnerNamed, Name: "dead"}, Filter: engine.NoticePrefix + "#", Durable: true}

	everyTerms = []engine.Terms{
		{}, {Dispatch: engine.ByTopic}, {Dispatch: engine.ByClient, IdleExpiry: 30}, {Dispatch: engine.ByKey, MaxDeliveries: 2},
		{IdleExpiry: 30, MaxDeliveries: 1}, {MaxMessages: 6, Overflow: engine.DiscardOld},
	}
	everyType = []engine.Spec{
		{}, // unshared
		{Key: engine.Key{Owner: engine.OwnerGroups}, Shared: true},
		{Key: engine.Key{Owner: engine.OwnerNamed}, Shared: true, Durable: true},
		{Key: engine.Key{Owner: engine.OwnerNamed}, Shared: true, Durable: true, Exclusive: true},
		{Key: engine.Key{Owner: engine.OwnerSharedDurable}, Shared: true, Durable: true, Pinned: true},
		{Key: engine.Key{Owner: "jms"}, Shared: true, Durable: true, Pinned: true, Exclusive: true},
		{Key: engine.Key{Owner: engine.OwnerSharedNonDurable}, Shared: true},
	}
)

func TestEveryTypeAgainstReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := &reference{world: newWorld(t, rapid.IntRange(1, 3).Draw(t, "loops")), live: map[engine.Key]*account{}}
		r.random = rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "order"), 0))
		for i := range 5 {
			w := &worker{reference: r, id: fmt.Sprint("w", i), persistent: i%2 == 0}
			w.host = r.hosts[r.LoopFor(w.id)]
			w.boot()
			r.workers = append(r.workers, w)
		}
		r.expect(r.hosts[0].Declare(deadLetters) == nil, "no dead letters")
		// A few subscriptions in each run, so that workers meet in them.
		specs := rapid.SliceOfN(rapid.Custom(drawSpec), 1, 4).Draw(t, "specs")
		t.Repeat(r.actions(specs))
		r.finish()
	})
}

func drawSpec(t *rapid.T) engine.Spec {
	kind, terms := rapid.IntRange(0, len(everyType)-1).Draw(t, "type"), rapid.IntRange(0, len(everyTerms)-1).Draw(t, "terms")
	spec := everyType[kind]
	spec.Terms, spec.Filter = everyTerms[terms], rapid.SampledFrom(slices.Sorted(maps.Keys(matchingTopics))).Draw(t, "filter")
	if rarely.Draw(t, "selector") {
		spec.Selector = every(2)
	}
	spec.Key.Name = fmt.Sprint(kind, terms, spec.Filter, spec.Selector)
	return spec
}

func (r *reference) actions(specs []engine.Spec) map[string]func(*rapid.T) {
	// Each event is followed by a few steps, so that most meet work in progress.
	event := func(act func(*rapid.T, *worker)) func(*rapid.T) {
		return func(t *rapid.T) {
			w := r.workers[rapid.IntRange(0, len(r.workers)-1).Draw(t, "worker")]
			if w.host.Wake(); w.window == 0 {
				w.connect(rapid.SampledFrom([]int{1, 3, 40}).Draw(t, "window"))
			} else {
				act(t, w)
			}
			for range rapid.IntRange(0, 5).Draw(t, "steps") {
				r.step()
			}
		}
	}
	publish := event(func(t *rapid.T, w *worker) {
		p := post{spread: rapid.SampledFrom([]engine.Spread{0, 0, engine.Any, engine.All}).Draw(t, "spread"), notify: !rarely.Draw(t, "silent")}
		if rarely.Draw(t, "expires") {
			p.deadline = r.now.Add(20 * time.Second)
		}
		for i := range rapid.SampledFrom([]int{1, 3, 20}).Draw(t, "count") {
			p := p
			p.topic, p.key = matchingTopics["t/#"][(i/3+len(r.posts))%2], []string{"x", "y", "z", ""}[i%4]
			w.publish(&p)
		}
	})
	subscribe := event(func(t *rapid.T, w *worker) {
		spec := specs[rapid.IntRange(0, len(specs)-1).Draw(t, "spec")]
		if spec.Key.Owner != engine.OwnerSharedNonDurable {
			spec.Durable = spec.Durable || w.persistent
		}
		if !spec.Shared {
			spec.Key.Owner = w.id
		}
		w.subscribe(spec)
	})
	answer := event(func(t *rapid.T, w *worker) {
		outcomes := rapid.SampledFrom([]engine.Outcome{engine.Accepted, engine.Accepted, engine.Released, engine.Failed, engine.Rejected})
		for range min(rapid.IntRange(1, 8).Draw(t, "count"), len(w.unacked)) {
			w.answer(rapid.IntRange(0, len(w.unacked)-1).Draw(t, "delivery"), outcomes.Draw(t, "outcome"))
		}
	})
	return map[string]func(*rapid.T){
		"publish": publish, "publish more": publish, "subscribe": subscribe, "subscribe more": subscribe, "answer": answer, "answer more": answer,
		"unsubscribe": event(func(t *rapid.T, w *worker) {
			if len(w.shares) > 0 {
				w.leave(w.shares[rapid.IntRange(0, len(w.shares)-1).Draw(t, "share")], true)
			}
		}),
		"reconnect": event(func(t *rapid.T, w *worker) {
			if w.disconnect(); rarely.Draw(t, "at once") {
				w.connect(3)
			}
		}),
		"tick": func(*rapid.T) { r.tick(tickInterval) },
		"rest": func(*rapid.T) { r.rest() },
		"rarer": func(t *rapid.T) {
			switch accounts, what := r.accounts(), rapid.IntRange(0, 3).Draw(t, "what"); {
			case what == 0:
				r.tick(16 * time.Second)
			case what == 1:
				r.crash(rapid.IntRange(0, 30).Draw(t, "steps"))
			case len(accounts) > 0:
				r.administer(accounts[rapid.IntRange(0, len(accounts)-1).Draw(t, "account")], what == 2)
			}
		},
	}
}

func (r *reference) tick(elapsed time.Duration) {
	r.now = r.now.Add(elapsed)
	// Mail that is on its way could put an idle expiry off to the next tick.
	r.settle()
	r.expireIdle()
	r.store.lapse()
	for _, i := range r.random.Perm(len(r.hosts)) {
		r.hosts[i].Tick()
		r.hosts[i].Wake()
	}
}

func (r *reference) handles() map[engine.Key]engine.Handle {
	handles := map[engine.Key]engine.Handle{}
	for _, h := range r.hosts {
		page, _ := h.Subscriptions(nil, 0, 1000)
		for _, info := range page {
			handles[info.Key] = info.Handle
		}
	}
	return handles
}

func (r *reference) peek(h engine.Handle) (backlog []engine.Message) {
	r.hosts[h.Loop()].Wake()
	r.expect(h.Peek(1<<20, func(messages []engine.Message) { backlog = messages }) == nil, "cannot peek")
	r.settle()
	return backlog
}

func (r *reference) purge(h engine.Handle) {
	r.hosts[h.Loop()].Wake()
	done := false
	r.expect(h.Purge(func(int64) { done = true }) == nil, "cannot purge")
	r.settle()
	r.expect(done, "the purge does not end")
}

// rest lets the engine finish what it is doing, and checks everything.
func (r *reference) rest() {
	for range restTime / tickInterval {
		r.tick(tickInterval)
	}
	for range 3 {
		r.tick(time.Millisecond) // for what the last of those set off
	}
	r.settle()
	handles := r.handles()
	for _, notice := range r.peek(handles[deadLetters.Key]) {
		r.checkNotice(&notice)
	}
	r.purge(handles[deadLetters.Key])
	backlogs := map[engine.Key][]engine.Message{}
	for _, a := range r.accounts() {
		h, exists := handles[a.spec.Key]
		r.expect(exists, "%v is gone", a.spec.Key)
		backlogs[a.spec.Key] = r.peek(h)
	}
	r.expect(len(handles) == len(backlogs)+1, "the engine has %v", slices.Collect(maps.Keys(handles)))
	r.checkBacklogs(backlogs)
}

func (r *reference) administer(a *account, purges bool) {
	if r.rest(); a.ended {
		return
	}
	h := r.handles()[a.spec.Key]
	if purges {
		for _, d := range r.owed(a) {
			d.excuse("deleted")
			d.due = nil
		}
		r.purge(h)
		for _, m := range r.peek(h) {
			p := r.posts[numberOf(&m)]
			inFlight := slices.ContainsFunc(r.owed(a), func(d *debt) bool { return d.post == p && len(d.holders) > 0 })
			r.expect(inFlight, "message %d survived a purge", p.number)
		}
		return
	}
	r.hosts[h.Loop()].Wake()
	if err := h.Delete(); len(a.connected()) > 0 {
		r.expect(errors.Is(err, engine.ErrInUse), "deleting the busy %v: %v", a.spec.Key, err)
	} else {
		r.expect(err == nil, "deleting %v: %v", a.spec.Key, err)
		r.end(a)
	}
}

// crash comes some steps into the engine's own work, with all that clients did on disk.
func (r *reference) crash(steps int) {
	r.settle()
	r.store.lapse()
	for _, h := range r.hosts {
		h.tick()
	}
	for range steps {
		r.step()
	}
	r.store.crash()
	for _, h := range r.hosts {
		h.Wake()
	}
	r.now = r.now.Add(time.Millisecond)
	r.start()
	restorer := r.NewRestorer()
	for _, id := range slices.Sorted(maps.Keys(r.store.queues)) {
		q, marks := r.store.queues[id], uint8(0)
		for _, m := range q.backlog {
			marks |= m.marks
		}
		r.expect(restorer.Queue(id, q.definition, marks) == nil, "queue %d is refused", id)
	}
	for at, data := range r.store.holds {
		taken, err := restorer.Hold(at.owner, at.number, data)
		r.expect(taken && err == nil, "hold %v: %v", at, err)
	}
	for _, w := range r.workers {
		w.boot()
		w.window, w.unacked = 0, nil
		for _, s := range slices.Clone(w.shares) {
			w.detached(s)
			if spec := s.account.spec; !w.persistent || !spec.Durable || spec.Pinned || s.account.ended {
				w.forget(s)
			} else {
				s.Member = restorer.Member(w.consumer, s.Queue(), engine.MemberOptions{MaxQoS: 1})
			}
		}
	}
	restorer.Finish()
	for _, d := range r.debts {
		inMemory := d.account == nil && !d.stored || d.account != nil && !d.account.spec.Durable
		d.holders, d.failures, d.optional = nil, 0, d.optional || inMemory
	}
	for _, a := range r.accounts() {
		if !a.kept && len(a.shares) == 0 {
			r.end(a)
		}
	}
}

// finish consumes all that can be and ends every subscription, after which nothing may be left.
func (r *reference) finish() {
	r.rest()
	for _, w := range r.workers {
		if w.host.Wake(); w.window == 0 {
			w.connect(3)
		}
	}
	for more := true; more; {
		r.settle()
		more = false
		for _, w := range r.workers {
			for w.host.Wake(); len(w.unacked) > 0; more = true {
				w.answer(0, engine.Accepted)
			}
		}
	}
	r.rest()
	for _, w := range r.workers {
		w.host.Wake()
		w.persistent = false
		w.disconnect()
	}
	for _, a := range r.accounts() {
		r.administer(a, false)
	}
	r.rest()
	r.hosts[0].Wake()
	r.expect(r.hosts[0].Retract(deadLetters.Key, true) == nil, "the dead letters stay")
	r.world.end()
}
