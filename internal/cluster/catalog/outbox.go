package catalog

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/codec"
	"github.com/rotamq/rota/internal/cluster/meta"
)

// outbox is this node's commands that the group has yet to apply.
type outbox struct {
	epoch    uint64 // in which they were made
	tickets  uint64
	unshared uint64 // how many such subscriptions it has made
	unsent   []parcel
	sent     parcel            // in the batch under way
	told     versions          // by the last opSeen
	pending  map[uint64]uint64 // by queue, the ticket of its last command
	ending   map[uint64]uint64 // by queue, the generation slot of one that is asked to end
}

// A parcel is the commands up to a ticket. One node's entry in the log is atomic,
// and a parcel ends only at parcelBytes, so what one turn commands seldom lies in two.
type parcel struct {
	commands codec.Encoder
	ticket   uint64
}

const parcelBytes = 256 << 10

// unsharedBits are what a queue's ID has between its epoch and its slot.
const unsharedBits = 63 - meta.EpochBits - slotBits

func (c *Catalog) command(write func(*codec.Encoder)) (ticket uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.add(0, write)
}

// add needs the lock. queue is that of the subscription concerned, or 0.
func (c *Catalog) add(queue uint64, write func(*codec.Encoder)) (ticket uint64) {
	c.tickets++
	if c.followEpoch(); c.Epoch() == 0 {
		if queue != 0 {
			c.state.news.queues[queue] = true // for the engine to undo it
			c.advance()
		}
		return c.tickets
	}
	if n := len(c.unsent); n == 0 || len(c.unsent[n-1].commands) >= parcelBytes {
		c.unsent = append(c.unsent, parcel{})
	}
	last := &c.unsent[len(c.unsent)-1]
	write(&last.commands)
	if last.ticket = c.tickets; queue != 0 {
		c.pending[queue] = c.tickets
	}
	c.group.Wake()
	return c.tickets
}

// followEpoch drops the commands of an epoch that is over. Nobody waits for them any more.
func (c *Catalog) followEpoch() {
	epoch := c.group.Epoch()
	if epoch == c.epoch {
		return
	}
	c.epoch, c.unsent, c.sent, c.receipts, c.told = epoch, nil, parcel{}, nil, versions{}
	c.settle(c.tickets)
	c.beginEpoch()
	c.advance()
}

// settle has the engine look again at the queues whose commands were all within a ticket.
func (c *Catalog) settle(ticket uint64) {
	for queue, last := range c.pending {
		if last <= ticket {
			c.state.news.queues[queue] = true
			delete(c.pending, queue)
			delete(c.ending, queue)
		}
	}
}

// Due implements meta.Section. The group asks at least once a tick, which makes it the catalog's clock.
func (s *section) Due() bool {
	c := (*Catalog)(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.followEpoch(); len(c.receipts) > 0 {
		c.advance()
	}
	return c.epoch != 0 && (len(c.unsent) > 0 || c.told != c.reflected.versions)
}

// Take implements meta.Section.
func (s *section) Take(limit int) []byte {
	c := (*Catalog)(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.followEpoch(); c.epoch == 0 || len(c.unsent) == 0 && c.told == c.reflected.versions {
		return nil
	}
	var e codec.Encoder
	c.told = c.reflected.versions
	e.Numbers(c.epoch, opSeen, c.told.subscriptions, c.told.objects)
	taken := 0
	for ; taken < len(c.unsent) && (taken == 0 || len(e) < limit); taken++ {
		e, c.sent.ticket = append(e, c.unsent[taken].commands...), c.unsent[taken].ticket
	}
	c.unsent = slices.Delete(c.unsent, 0, taken)
	return e
}

// Taken implements meta.Section.
func (s *section) Taken() {
	c := (*Catalog)(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.followEpoch(); c.sent.ticket != 0 {
		c.settle(c.sent.ticket)
		c.noteNews()
		c.receipts = append(c.receipts, receipt{c.sent.ticket, c.marks, c.state.versions.subscriptions, c.now()})
		c.sent = parcel{}
		c.advance()
	}
}

// Create implements engine.Catalog.
func (c *Catalog) Create(entry engine.Entry) (queue, ticket uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var seed codec.Encoder
	var generation uint64
	slot := generationSlot(entry.Name)
	switch {
	case entry.Session != "":
		slot = unsharedSlot
	case entry.Traits&engine.Permanent != 0:
		slot = permanentSlot
	default:
		generation = c.state.generations[slot]
		for ending, its := range c.ending {
			generation += codec.Bit(its == slot && !c.hasEnded(ending))
		}
	}
	seed.Numbers(generation)
	seed.Text(entry.Identity)
	number := max(xxhash.Sum64(seed)>>(slotBits+1), 1) // the top bit is left to transactions
	if slot == unsharedSlot {
		// They are too many for a hash, and no other node need come to the same.
		c.unshared++
		number = c.Epoch()<<unsharedBits | c.unshared%(1<<unsharedBits)
	}
	queue = number<<slotBits | slot
	return queue, c.add(queue, func(e *codec.Encoder) {
		e.Numbers(opCreate, queue, generation, uint64(entry.Traits))
		e.Text(entry.Name)
		e.Text(entry.Session)
		e.Field(entry.Definition)
	})
}

func (c *Catalog) hasEnded(queue uint64) bool {
	sub := c.state.subscriptions[queue]
	return sub != nil && sub.ended
}

func (c *Catalog) about(queue uint64, op uint64, fields ...uint64) (ticket uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.add(queue, func(e *codec.Encoder) {
		e.Numbers(op, queue)
		e.Numbers(fields...)
	})
}

// Redefine implements engine.Catalog.
func (c *Catalog) Redefine(queue uint64, entry engine.Entry) (ticket uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.add(queue, func(e *codec.Encoder) {
		e.Numbers(opRedefine, queue, uint64(entry.Traits))
		e.Field(entry.Definition)
	})
}

// Attend implements engine.Catalog.
func (c *Catalog) Attend(queue uint64, here engine.Attendance) (ticket uint64) {
	return c.about(queue, opAttend, uint64(here))
}

// End implements engine.Catalog.
func (c *Catalog) End(queue uint64, name string) (ticket uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ticket = c.add(queue, func(e *codec.Encoder) { e.Numbers(opEnd, queue) })
	if name != "" && c.pending[queue] != 0 {
		c.ending[queue] = generationSlot(name)
	}
	return ticket
}

// Forget implements engine.Catalog.
func (c *Catalog) Forget(queue uint64) { c.about(queue, opForget) }

// Condemn has a queue that no subscription has cleared away like one that has
// ended, and makes sure that none gets it. It reports false for one that is
// Permanent, which anybody may ask for again.
func (c *Catalog) Condemn(queue uint64) bool {
	if slotOf(queue) == permanentSlot {
		return false
	}
	c.command(func(e *codec.Encoder) { e.Numbers(opCondemn, queue) })
	return true
}

// NoteMovable implements engine.Catalog.
func (c *Catalog) NoteMovable(queue uint64) { c.about(queue, opMovable) }
