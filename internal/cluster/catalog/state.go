package catalog

import (
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/codec"
	"github.com/rotamq/rota/internal/cluster/meta"
)

// A node's commands are the epoch in which it made them, and then a series of
// these, each with its fields. The values are stored, and never change.
const (
	opCreate        = iota + 1 // queue, generation, traits, name, client ID, definition
	opRedefine                 // queue, traits, definition
	opAttend                   // queue, attendance
	opEnd                      // queue
	opForget                   // queue
	opMovable                  // queue
	opSaveSession              // client ID, owner, record
	opDeleteSession            // client ID
	opSaveShare                // client ID, filter, queue, record
	opDeleteShare              // client ID, filter
	opFetch                    // client ID
	opObjects                  // version, token, count, that many of: key, value (empty to delete)
	opSeen                     // the versions of the subscriptions and of the objects that are in force on the node
	opBarrier                  // nothing
	opCondemn                  // queue
)

// state is what the nodes agree on. It depends on the log alone.
type state struct {
	subscriptions map[uint64]*subscription
	sessions      map[string]*session
	objects       map[string][]byte // replaced, never changed
	nodes         map[uint64]*node  // those with a lease
	// generations count the subscriptions that have ended, by the hash of their
	// names, so that a name's next one gets another queue.
	generations [generationSlots]uint64
	tenures     uint64
	versions    versions

	// Derived from the above.
	byName    map[string]uint64
	bySession map[string]map[uint64]bool // the unshared subscriptions
	shares    map[uint64]int             // by queue
	owners    map[uint64]bool
	bytes     int

	news news
}

// A queue's low bits are the slot of its name's generation, or say that it has none.
const (
	generationSlots = 1024
	unsharedSlot    = generationSlots
	permanentSlot   = generationSlots + 1
	slotBits        = 11
)

func slotOf(queue uint64) uint64 { return queue % (1 << slotBits) }

func generationSlot(name string) uint64 { return xxhash.Sum64String(name) % generationSlots }

// versions count the changes that every node must put in force.
type versions struct{ subscriptions, objects uint64 }

type node struct {
	epoch uint64
	seen  versions
	// objectsToken is that of its last opObjects that was not refused.
	objectsToken uint64
}

// news is what has changed since its reader last looked.
type news struct {
	queues map[uint64]bool
	// hosts has the sessions that have moved, each with the nodes that it left or came to.
	hosts map[string][]uint64
}

// What each thing costs beyond its text, for the memory budget.
const (
	subscriptionOverhead = 288
	sessionOverhead      = 256
	shareOverhead        = 128
)

func newState() state {
	return state{
		subscriptions: map[uint64]*subscription{}, sessions: map[string]*session{}, nodes: map[uint64]*node{},
		byName: map[string]uint64{}, bySession: map[string]map[uint64]bool{}, shares: map[uint64]int{}, owners: map[uint64]bool{},
		news: news{map[uint64]bool{}, map[string][]uint64{}},
	}
}

// A change is one batch on its way through the state.
type change struct {
	*state
	meta.Origin
	// touched may have lost their last sharer, unless a later command of the batch brings another.
	touched map[uint64]bool
}

func (s *state) begin(origin meta.Origin) *change { return &change{s, origin, map[uint64]bool{}} }

func (c *change) touch(queue uint64) { c.touched[queue], c.news.queues[queue] = true, true }

func (c *change) finish() {
	for _, queue := range slices.Sorted(maps.Keys(c.touched)) {
		if sub := c.live(queue); sub != nil && sub.session == "" && !c.wanted(queue, sub) {
			c.end(queue, sub)
		}
	}
	c.versions.subscriptions += codec.Bit(len(c.touched) > 0)
}

func (s *state) apply(origin meta.Origin, commands []byte) error {
	d := &codec.Decoder{Rest: commands}
	self := s.nodes[origin.Node]
	if d.Number() != origin.Epoch || self == nil {
		return d.Err // the node gave up waiting for them when it lost its lease
	}
	c := s.begin(origin)
	for d.More() {
		switch d.Number() {
		case opCreate:
			queue, generation := d.Number(), d.Number()
			c.create(queue, generation, &subscription{traits: engine.Traits(d.Number()), name: d.Text(), session: d.Text(), definition: d.Field()})
		case opRedefine:
			c.redefine(d.Number(), engine.Traits(d.Number()), d.Field())
		case opAttend:
			c.attend(d.Number(), engine.Attendance(d.Number()))
		case opEnd:
			c.askToEnd(d.Number())
		case opForget:
			c.forget(d.Number())
		case opMovable:
			c.noteMovable(d.Number())
		case opSaveSession:
			c.saveSession(d.Text(), d.Number(), d.Field())
		case opDeleteSession:
			c.deleteSession(d.Text())
		case opSaveShare:
			c.saveShare(d.Text(), Share{d.Text(), d.Number(), d.Field()})
		case opDeleteShare:
			c.deleteShare(d.Text(), d.Text())
		case opFetch:
			c.move(d.Text(), origin.Node)
		case opObjects:
			s.changeObjects(self, d)
		case opSeen:
			self.seen = versions{max(self.seen.subscriptions, d.Number()), max(self.seen.objects, d.Number())}
		case opCondemn:
			c.condemn(d.Number())
		case opBarrier:
		default:
			d.Fail()
		}
	}
	c.finish()
	return d.Err
}

func (s *state) changeObjects(self *node, d *codec.Decoder) {
	version, token, objects := d.Number(), d.Number(), map[string][]byte{}
	maps.Copy(objects, s.objects)
	for range d.Count() {
		if key, value := d.Text(), d.Field(); value != nil {
			objects[key] = value
		} else {
			delete(objects, key)
		}
	}
	if version == s.versions.objects {
		s.objects, self.objectsToken = objects, token
		s.versions.objects++
	}
}

// followLeases takes from the nodes whose epochs have ended all that was theirs.
func (s *state) followLeases(origin meta.Origin, leases meta.Leases) {
	maps.DeleteFunc(s.nodes, func(id uint64, n *node) bool { return !leases[id].Leased || leases[id].Epoch != n.epoch })
	c := s.begin(origin)
	for _, queue := range slices.Sorted(maps.Keys(s.subscriptions)) {
		for id := range s.subscriptions[queue].attendance {
			if s.nodes[id] == nil {
				c.setAttendance(queue, id, 0)
			}
		}
	}
	for id, lease := range leases {
		if lease.Leased && s.nodes[id] == nil {
			// It catches up with these before it uses its lease.
			s.nodes[id] = &node{epoch: lease.Epoch, seen: s.versions}
		}
	}
	if heirs := slices.Sorted(maps.Keys(s.nodes)); len(heirs) > 0 {
		c.bequeath(heirs)
	}
	c.finish()
}

// bequeath shares out the sessions and the homes of the nodes without a lease.
func (c *change) bequeath(heirs []uint64) {
	for _, clientID := range slices.Sorted(maps.Keys(c.sessions)) {
		if c.nodes[c.sessions[clientID].host] == nil {
			c.move(clientID, heirs[xxhash.Sum64String(clientID)%uint64(len(heirs))])
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(c.subscriptions)) {
		if sub := c.subscriptions[queue]; c.nodes[sub.home] == nil {
			if c.setHome(queue, sub, heirs[queue%uint64(len(heirs))]); sub.session != "" && !sub.ended {
				c.end(queue, sub) // it has no session
			}
		}
	}
}

func (s *state) newTenure() uint64 {
	s.tenures++
	return s.tenures
}
