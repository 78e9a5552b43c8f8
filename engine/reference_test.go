package engine_test

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rotamq/rota/engine"
)

// A reference is what the rules say about subscriptions of every type, kept as
// a ledger: each message is owed to subscriptions until it is consumed or a
// notice accounts for it.
type reference struct {
	*world
	workers []*worker
	live    map[engine.Key]*account
	posts   []*post // by number
	debts   []*debt
}

// An account is one subscription.
type account struct {
	spec      engine.Spec
	kept      bool // without sharers
	shares    []*share
	idleSince time.Time
	ended     bool
	// owners is where each key has gone since the members last changed; it is
	// nil from a change until the loops have come to rest.
	owners map[string]*share
}

// A share is one worker's part in an account.
type share struct {
	*engine.Member
	worker   *worker
	account  *account
	attached bool
	inForce  bool
}

type post struct {
	number     int
	from       *worker
	topic, key string
	spread     engine.Spread
	notify     bool
	deadline   time.Time
	stored     bool
}

// A debt is a message that is owed to an account or, for Any, to some account.
type debt struct {
	*post
	account   *account // nil for Any
	holders   []*share
	due       []*share // for All: those that must yet get it
	served    []*share // for All: those that must not get it again
	failures  int64
	delivered bool
	excuses   map[string]bool // the reasons for which it may be dropped
	optional  bool            // it may be gone without a word
	paid      bool
}

var matchingTopics = map[string][]string{"t/#": {"t/a", "t/b"}, "t/a": {"t/a"}, "$glob/*/[b-z]": {"t/b"}}

func (a *account) matches(p *post) bool {
	return slices.Contains(matchingTopics[a.spec.Filter], p.topic) && picks(a.spec.Selector, p.number)
}

func (a *account) connected() (shares []*share) {
	return slices.DeleteFunc(slices.Clone(a.shares), func(s *share) bool { return !s.attached })
}

func (a *account) keyOf(p *post) string {
	if !a.spec.Shared || p.spread == engine.All {
		return ""
	}
	return map[engine.Dispatch]string{engine.ByTopic: p.topic, engine.ByClient: p.from.id, engine.ByKey: p.key}[a.spec.Terms.Dispatch]
}

func (r *reference) accounts() []*account {
	return slices.SortedFunc(maps.Values(r.live), func(a, b *account) int {
		return strings.Compare(a.spec.Key.Owner+a.spec.Key.Name, b.spec.Key.Owner+b.spec.Key.Name)
	})
}

func (r *reference) matching(p *post) []*account {
	return slices.DeleteFunc(r.accounts(), func(a *account) bool { return !a.matches(p) })
}

// owed lists the open debts that an account may have.
func (r *reference) owed(a *account) (debts []*debt) {
	for _, d := range r.debts {
		if !d.paid && (d.account == a || d.account == nil && a.matches(d.post)) {
			debts = append(debts, d)
		}
	}
	return debts
}

func (r *reference) expired(p *post) bool { return !p.deadline.IsZero() && !p.deadline.After(r.now) }

func (d *debt) excuse(reason string) {
	d.excuses[reason] = true
	d.optional = d.optional || !d.notify
}

func (r *reference) owe(p *post) {
	open := func(a *account) *debt {
		d := &debt{post: p, account: a, excuses: map[string]bool{}}
		r.debts = append(r.debts, d)
		return d
	}
	accounts := r.matching(p)
	switch {
	case len(accounts) == 0:
		open(&account{ended: true}).excuse("no-subscriber")
	case p.spread == engine.Any:
		open(nil)
	default:
		for _, a := range accounts {
			if d := open(a); p.spread == engine.All {
				d.due = slices.DeleteFunc(a.connected(), func(s *share) bool { return !s.inForce })
			}
		}
	}
}

func (r *reference) end(a *account) {
	a.ended = true
	delete(r.live, a.spec.Key)
	for _, d := range r.owed(a) {
		// A message for Any is lost only when nothing else matches.
		if d.account != nil || len(r.matching(d.post)) == 0 {
			d.excuse("deleted")
		}
	}
}

func (r *reference) expireIdle() {
	for _, a := range r.accounts() {
		limit := time.Duration(a.spec.Terms.IdleExpiry) * time.Second
		if limit > 0 && len(a.connected()) == 0 && r.now.Sub(a.idleSince) >= limit {
			r.end(a)
		}
	}
}

// checkDelivery fails on a delivery that the rules forbid.
func (r *reference) checkDelivery(s *share, p *post) *debt {
	a, key := s.account, s.account.keyOf(p)
	debts := r.owed(a)
	i := slices.IndexFunc(debts, func(d *debt) bool { return d.post == p })
	r.expect(i >= 0 && s.attached, "%v gave %s message %d, which it does not owe", a.spec.Key, s.worker.id, p.number)
	d := debts[i]
	r.expect(len(d.holders) == 0 || p.spread == engine.All && !slices.Contains(d.holders, s), "message %d is in flight twice", p.number)
	r.expect(!slices.Contains(d.served, s), "%s got message %d for all twice", s.worker.id, p.number)
	if key == "" {
		return d
	}
	for _, other := range debts {
		if a.keyOf(other.post) != key || other == d {
			continue
		}
		elsewhere := slices.ContainsFunc(other.holders, func(h *share) bool { return h != s && h.account == a })
		r.expect(!elsewhere, "%v has key %q in flight at two members", a.spec.Key, key)
		skipped := other.account == a && other.from == p.from && other.number < p.number && !other.delivered
		r.expect(!skipped || d.account == nil || r.mayDrop(other), "%v gave out message %d before %d", a.spec.Key, p.number, other.number)
	}
	if a.owners != nil {
		r.expect(a.owners[key] == nil || a.owners[key] == s, "%v moved key %q for no reason", a.spec.Key, key)
		a.owners[key] = s
	}
	return d
}

func (r *reference) mayDrop(d *debt) bool {
	return d.optional || len(d.excuses) > 0 || r.expired(d.post) || r.mayEvict(d)
}

func (r *reference) mayEvict(d *debt) bool {
	return d.account == nil || d.account.spec.Terms.Overflow == engine.DiscardOld
}

// checkNotice fails on a notice that the rules do not call for.
func (r *reference) checkNotice(m *engine.Message) {
	p, lines := r.posts[numberOf(m)], strings.Split(string(m.Properties), "\n")
	reason, key := lines[0], engine.Key{Owner: lines[1], Name: lines[2]}
	r.expect(string(m.Topic) == engine.NoticePrefix+p.topic && (p.notify || reason == "redelivery-limit"), "a notice on %q", m.Topic)
	i := slices.IndexFunc(r.debts, func(d *debt) bool { return d.post == p && (d.account == nil || d.account.spec.Key == key) })
	r.expect(i >= 0, "%v never had message %d", key, p.number)
	d := r.debts[i]
	just := d.excuses[reason] || (reason == "expired" || reason == "deleted" && d.account == nil) && r.expired(p) ||
		reason == "evicted" && r.mayEvict(d)
	if p.spread != engine.All {
		r.expect(just && !d.paid && len(d.holders) == 0, "message %d of %v is %s, in the state %+v", p.number, key, reason, *d)
		d.paid = true
	}
	d.optional = true // for All there may be a notice for each member
}

// checkBacklogs compares what the engine holds with what is owed.
func (r *reference) checkBacklogs(backlogs map[engine.Key][]engine.Message) {
	r.expect(len(backlogs) == len(r.live), "the engine has %v, want %v", slices.Collect(maps.Keys(backlogs)), slices.Collect(maps.Keys(r.live)))
	homes := map[*debt]*account{}
	for _, a := range r.accounts() {
		backlog, exists := backlogs[a.spec.Key]
		r.expect(exists, "%v is gone", a.spec.Key)
		debts, inFlight := r.owed(a), 0
		for _, m := range backlog {
			i := slices.IndexFunc(debts, func(d *debt) bool { return d.number == numberOf(&m) })
			r.expect(i >= 0 && homes[debts[i]] == nil, "%v holds message %d, which is paid or elsewhere too", a.spec.Key, numberOf(&m))
			d := debts[i]
			homes[d], d.stored = a, d.stored || a.spec.Durable
			if len(d.holders) > 0 || d.spread == engine.All {
				inFlight++
			}
			r.checkWaiting(a, d)
		}
		limit := int(a.spec.Terms.MaxMessages)
		r.expect(limit == 0 || len(backlog) <= limit+inFlight, "%v holds %d messages", a.spec.Key, len(backlog))
		if a.owners == nil {
			a.owners = map[string]*share{}
		}
	}
	for _, d := range r.debts {
		if d.paid || homes[d] != nil || len(d.holders) > 0 {
			continue
		}
		r.expect(d.optional || !d.notify && r.mayDrop(d), "message %d is lost, in the state %+v %+v", d.number, *d, *d.post)
		r.expect(len(d.due) == 0 || r.expired(d.post) || r.mayEvict(d) || d.excuses["deleted"], "a member never got message %d for all", d.number)
		d.paid = true
	}
}

// checkWaiting fails if a message that an account holds should have moved on.
func (r *reference) checkWaiting(a *account, d *debt) {
	hasRoom := func(s *share) bool { return len(s.worker.unacked) < s.worker.window }
	r.expect(!slices.ContainsFunc(d.due, hasRoom) || r.expired(d.post), "message %d for all waits for a member with room", d.number)
	if len(d.holders) > 0 || d.spread == engine.All && (len(d.due) > 0 || len(a.connected()) > 1) {
		return
	}
	r.expect(!d.notify || !r.expired(d.post) || r.now.Sub(d.deadline) < restTime, "%v keeps the expired message %d", a.spec.Key, d.number)
	r.expect(!d.excuses["rejected"] && !d.excuses["redelivery-limit"] || d.spread == engine.All, "%v keeps the dead message %d", a.spec.Key, d.number)
	members := a.connected()
	if a.keyOf(d.post) == "" {
		r.expect(!slices.ContainsFunc(members, hasRoom), "%v keeps message %d from a member with room", a.spec.Key, d.number)
	} else if len(members) > 0 {
		busy := slices.ContainsFunc(members, func(s *share) bool { return !hasRoom(s) || len(s.worker.unacked) > 0 })
		r.expect(busy, "%v keeps the keyed message %d from idle members", a.spec.Key, d.number)
	}
	if d.spread == engine.Any && len(members) == 0 && !r.expired(d.post) {
		taker := slices.ContainsFunc(r.matching(d.post), func(other *account) bool { return len(other.connected()) > 0 })
		r.expect(!taker, "%v keeps message %d from a subscription with a consumer", a.spec.Key, d.number)
	}
}
