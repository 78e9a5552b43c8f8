package catalog

import "github.com/rotamq/rota/engine"

// A subscription stays, once it has ended, until its home has seen to its backlog.
type subscription struct {
	name, session  string // one of the two
	definition     []byte
	traits         engine.Traits
	home, tenure   uint64
	idleSince      int64
	ended, movable bool
	attendance     map[uint64]engine.Attendance // by node; none is 0
}

func (sub *subscription) cost() int {
	return subscriptionOverhead + len(sub.name) + len(sub.session) + len(sub.definition)
}

// apartFrom is the attendance of all nodes but one.
func (sub *subscription) apartFrom(node uint64) (others engine.Attendance) {
	for id, here := range sub.attendance {
		if id != node {
			others |= here
		}
	}
	return others
}

func (s *state) live(queue uint64) *subscription {
	if sub := s.subscriptions[queue]; sub != nil && !sub.ended {
		return sub
	}
	return nil
}

func (s *state) wanted(queue uint64, sub *subscription) bool {
	return sub.traits&engine.Kept != 0 || s.shares[queue] > 0 || len(sub.attendance) > 0
}

func (s *state) add(queue uint64, sub *subscription) {
	s.subscriptions[queue] = sub
	switch s.bytes += sub.cost(); {
	case sub.ended:
	case sub.session == "":
		s.byName[sub.name] = queue
	case s.bySession[sub.session] == nil:
		s.bySession[sub.session] = map[uint64]bool{queue: true}
	default:
		s.bySession[sub.session][queue] = true
	}
}

// changeable touches a queue even if the command is refused, so that its node hears of that.
func (c *change) changeable(queue uint64) *subscription {
	c.touch(queue)
	if sub := c.live(queue); sub != nil && (sub.session == "" || sub.home == c.Node) {
		return sub
	}
	return nil
}

func (c *change) create(queue, generation uint64, sub *subscription) {
	c.touch(queue)
	switch old := c.subscriptions[queue]; {
	case old != nil && (old.ended || old.name != sub.name || old.session != ""):
		return
	case old != nil: // another node made it first
		if sub.traits&^old.traits&(engine.Kept|engine.Pinned) != 0 {
			c.redefine(queue, sub.traits, sub.definition)
		}
	case !c.mayCreate(sub, generation):
		return
	default:
		sub.home, sub.tenure, sub.idleSince = c.Node, c.newTenure(), c.Time.UnixMilli()
		c.add(queue, sub)
	}
	if sub.session == "" && sub.traits&engine.Kept == 0 {
		c.setAttendance(queue, c.Node, c.subscriptions[queue].attendance[c.Node]|engine.Sharing)
	}
}

func (c *change) mayCreate(sub *subscription, generation uint64) bool {
	if sub.session != "" {
		return c.sessions[sub.session] == nil || c.hosted(sub.session) != nil
	}
	// A node that has not heard of a deletion could give a new subscription the old one's queue.
	return c.byName[sub.name] == 0 && (sub.traits&engine.Permanent != 0 || generation == c.generations[generationSlot(sub.name)])
}

func (c *change) redefine(queue uint64, traits engine.Traits, definition []byte) {
	sub := c.changeable(queue)
	if sub == nil || traits&engine.Pinned == 0 && sub.apartFrom(c.Node)&engine.Pinning != 0 {
		return
	}
	if (traits^sub.traits)&engine.Homed != 0 {
		sub.tenure = c.newTenure()
	}
	if sub.idleSince != 0 {
		sub.idleSince = c.Time.UnixMilli() // new terms may be the first to have a clock
	}
	c.bytes += len(definition) - len(sub.definition)
	sub.traits, sub.definition = traits, definition
}

func (c *change) attend(queue uint64, here engine.Attendance) {
	sub := c.changeable(queue)
	if sub == nil {
		return
	}
	if sub.traits&engine.Sole != 0 && here&engine.Attached != 0 {
		if sub.apartFrom(c.Node)&engine.Attached != 0 {
			here &^= engine.Attached
		} else {
			c.setHome(queue, sub, c.Node)
		}
	}
	c.setAttendance(queue, c.Node, here)
}

func (c *change) setAttendance(queue, node uint64, here engine.Attendance) {
	sub := c.subscriptions[queue]
	switch c.touch(queue); {
	case here == 0:
		delete(sub.attendance, node)
	case sub.attendance == nil:
		sub.attendance = map[uint64]engine.Attendance{node: here}
	default:
		sub.attendance[node] = here
	}
	if sub.apartFrom(0)&engine.Attached != 0 {
		sub.idleSince = 0
	} else if sub.idleSince == 0 {
		sub.idleSince = c.Time.UnixMilli()
	}
}

func (c *change) setHome(queue uint64, sub *subscription, node uint64) {
	if sub.home == node {
		return
	}
	c.touch(queue)
	if sub.home = node; sub.traits&engine.Homed != 0 {
		sub.tenure = c.newTenure()
	}
}

func (c *change) askToEnd(queue uint64) {
	if sub := c.changeable(queue); sub != nil && sub.apartFrom(c.Node)&(engine.Attached|engine.Pinning) == 0 {
		c.end(queue, sub)
	}
}

func (c *change) end(queue uint64, sub *subscription) {
	c.touch(queue)
	if sub.ended, sub.attendance = true, nil; sub.session == "" {
		delete(c.byName, sub.name)
		c.generations[generationSlot(sub.name)]++
	} else if delete(c.bySession[sub.session], queue); len(c.bySession[sub.session]) == 0 {
		delete(c.bySession, sub.session)
	}
}

func (c *change) forget(queue uint64) {
	if sub := c.subscriptions[queue]; sub != nil && sub.ended {
		c.bytes -= sub.cost()
		delete(c.subscriptions, queue)
		c.news.queues[queue] = true
	}
}

// generationLeap is more than a node can be ahead by, with deletions that it has yet to hear of.
const generationLeap = 1 << 24

func (c *change) condemn(queue uint64) {
	if c.subscriptions[queue] != nil {
		return
	}
	if slot := slotOf(queue); slot < generationSlots {
		c.generations[slot] += generationLeap
	}
	c.add(queue, &subscription{home: c.Node, ended: true})
	c.touch(queue)
}

func (c *change) noteMovable(queue uint64) {
	if sub := c.live(queue); sub != nil && !sub.movable {
		sub.movable = true
		c.touch(queue)
	}
}
