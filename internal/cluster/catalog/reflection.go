package catalog

import (
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
)

// promptTime bounds a ticket's wait for other nodes. Publishers' tickets queue
// behind it, and a node that has died keeps its lease for seconds.
const promptTime = 250 * time.Millisecond

// reflection is how far this node has put the state in force.
type reflection struct {
	// marks counts the times that there was news for the engine.
	marks     uint64
	unhanded  []uint64 // queues that Changes has yet to give
	moved     []string // sessions for OnSessions, after those
	handed    uint64   // the last mark that Changes gave
	passing   bool     // the engine has yet to call done
	reflected stage

	receipts        []receipt // oldest first, until they are in force
	reflectedTicket uint64

	// The epoch may be used once the engine has reached epochMark, and OnObjects has run within it.
	epochMark    uint64
	objectsEpoch uint64
	objectsStale bool
	objectsBusy  bool
}

type stage struct {
	mark uint64
	versions
}

// A receipt is for the commands up to a ticket, which the group has applied.
type receipt struct {
	ticket, mark, version uint64
	at                    time.Time
}

func (c *Catalog) beginEpoch() {
	// Even with no news, a pass shows that every loop has seen the last epoch end.
	c.marks++
	c.epochMark, c.objectsStale = c.marks, c.epoch != 0
}

// noteNews takes over what the state has gathered.
func (c *Catalog) noteNews() {
	news := &c.state.news
	if len(news.queues)+len(news.hosts) == 0 {
		return
	}
	for queue := range news.queues {
		c.unhanded = append(c.unhanded, queue)
	}
	for clientID, hosts := range news.hosts {
		if slices.Contains(hosts, c.self) {
			c.moved = append(c.moved, clientID)
		}
	}
	news.queues, news.hosts = map[uint64]bool{}, map[string][]uint64{}
	c.marks++
}

// advance follows any change. It needs the lock.
func (c *Catalog) advance() {
	if c.epoch != 0 && c.caughtUp.Load() != c.epoch && c.reflected.mark >= c.epochMark && c.objectsEpoch == c.epoch {
		c.takeUpEpoch()
	}
	c.noteNews()
	c.refreshObjects()
	wake := c.passReceipts()
	if c.handed != c.marks && !c.passing && !c.hasChanges.Swap(true) {
		wake = true
	}
	if wake {
		c.engine.WakeLoops()
	}
	c.engine.ChargeState(c.state.bytes - c.charged)
	c.charged = c.state.bytes
	close(c.progress)
	c.progress = make(chan struct{})
}

// takeUpEpoch leaves the work that waited for a lease to be offered again.
func (c *Catalog) takeUpEpoch() {
	c.caughtUp.Store(c.epoch)
	for queue, sub := range c.state.subscriptions {
		if sub.ended && sub.home == c.self {
			c.unhanded = append(c.unhanded, queue)
		}
	}
	c.moved, c.objectsStale = append(c.moved, c.hosted()...), true
	c.marks++
}

func (c *Catalog) seenByAll() versions {
	all := c.reflected.versions
	for id, n := range c.state.nodes {
		if id != c.self {
			all = versions{min(all.subscriptions, n.seen.subscriptions), min(all.objects, n.seen.objects)}
		}
	}
	return all
}

// passReceipts reports whether Committed or InForce rose.
func (c *Catalog) passReceipts() (rose bool) {
	seen, now, done := c.seenByAll().subscriptions, c.now(), 0
	for _, r := range c.receipts {
		if r.mark > c.reflected.mark {
			break
		}
		c.reflectedTicket = r.ticket
		if r.version <= seen {
			c.inForce.Store(r.ticket)
			done, rose = done+1, true
		}
		if (r.version <= seen || now.Sub(r.at) >= promptTime) && r.ticket > c.committed.Load() {
			c.committed.Store(r.ticket)
			rose = true
		}
	}
	c.receipts = slices.Delete(c.receipts, 0, done)
	return rose
}

// Changes implements engine.Catalog. One pass is under way at a time.
func (c *Catalog) Changes(limit int) (queues []uint64, done func()) {
	if !c.hasChanges.Load() {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hasChanges.Store(false)
	c.passing = true
	if len(c.unhanded) > limit {
		queues, c.unhanded = c.unhanded[:limit:limit], c.unhanded[limit:]
		return queues, func() { c.passed(0, 0, nil) }
	}
	mark, version, moved := c.marks, c.state.versions.subscriptions, c.moved
	queues, c.unhanded, c.moved, c.handed = c.unhanded, nil, nil, mark
	return queues, func() { c.passed(mark, version, moved) }
}

func (c *Catalog) passed(mark, version uint64, moved []string) {
	if len(moved) > 0 {
		slices.Sort(moved)
		c.onSessions(slices.Compact(moved))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.passing = false
	c.reflected.mark, c.reflected.subscriptions = max(c.reflected.mark, mark), max(c.reflected.subscriptions, version)
	c.advance()
	c.group.Wake()
}

// Record implements engine.Catalog.
func (c *Catalog) Record(queue uint64) engine.Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	sub, pending := c.state.subscriptions[queue], c.pending[queue] != 0
	if sub == nil {
		return engine.Record{Pending: pending}
	}
	return engine.Record{
		Definition: sub.definition, Pending: pending, Ended: sub.ended, Homed: sub.traits&engine.Homed != 0, Movable: sub.movable,
		Home: sub.home == c.self, Tenure: sub.tenure, Here: sub.attendance[c.self], Elsewhere: sub.apartFrom(c.self), IdleSince: sub.idleSince,
	}
}
