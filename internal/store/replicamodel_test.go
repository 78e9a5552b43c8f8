package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// step is an entry of a group's log, with its result and the state after it.
type step struct {
	entry  *raftpb.Entry
	result Result

	nextID    uint64
	queued    map[[2]uint64]modelMessage // by queue and ID
	holds     map[holdKey]heldMessage
	objects   map[string]string
	positions map[uint64]Position
	learners  []uint64
	context   string
}

type heldMessage struct {
	note, id uint64
	data     string
}

const (
	modelQueues = 4
	modelNodes  = 3
)

var founders = []uint64{7, 8, 9}

// foundingSteps is a log with Options.Founders, by index.
func foundingSteps() []*step {
	return []*step{nil, {
		entry: &raftpb.Entry{Term: new(uint64(1)), Index: new(uint64(1))}, nextID: 1,
		queued: map[[2]uint64]modelMessage{}, holds: map[holdKey]heldMessage{},
		objects: map[string]string{}, positions: map[uint64]Position{},
	}}
}

// next begins the step after s, as an empty entry.
func (s *step) next(term uint64) *step {
	index := s.entry.GetIndex() + 1
	return &step{
		entry:  &raftpb.Entry{Term: &term, Index: &index, Type: raftpb.EntryNormal.Enum()},
		result: Result{Index: index, Outcome: Empty}, nextID: s.nextID,
		queued: maps.Clone(s.queued), holds: maps.Clone(s.holds), objects: maps.Clone(s.objects),
		positions: maps.Clone(s.positions), learners: slices.Clone(s.learners), context: s.context,
	}
}

func (s *step) idsOf(queue uint64) (ids []uint64) {
	for key := range s.queued {
		if key[0] == queue {
			ids = append(ids, key[1])
		}
	}
	slices.Sort(ids)
	return ids
}

// author makes random entries, and works out their effect without the store.
type author struct {
	random *rand.Rand
	serial uint64
	now    int64
}

func (a *author) upTo(n int) uint64 { return 1 + a.random.Uint64N(uint64(n)) }

func (a *author) write(before *step, term uint64) *step {
	s := before.next(term)
	switch n := a.random.IntN(40); {
	case n < 2:
	case n < 5:
		a.reconfigure(s)
	case n < 6:
		s.entry.Data, s.result.Outcome = payload(a.random.Uint64(), a.random.IntN(90)), Malformed
	default:
		a.propose(s)
	}
	return s
}

func (a *author) reconfigure(s *step) {
	id, kind := a.upTo(3), raftpb.ConfChangeAddLearnerNode
	if i := slices.Index(s.learners, id); i >= 0 {
		kind, s.learners = raftpb.ConfChangeRemoveNode, slices.Delete(s.learners, i, i+1)
	} else {
		s.learners = slices.Sorted(slices.Values(append(s.learners, id)))
	}
	s.context = fmt.Sprint("change ", s.entry.GetIndex())
	v1 := &raftpb.ConfChange{Type: &kind, NodeId: &id, Context: []byte(s.context)}
	entryType, data, _ := raftpb.MarshalConfChange([]raftpb.ConfChangeI{v1, v1.AsV2()}[a.random.IntN(2)])
	s.entry.Type, s.entry.Data, s.result.Outcome = &entryType, data, Reconfigured
}

func (a *author) propose(s *step) {
	node := a.upTo(modelNodes)
	p := s.positions[node]
	h := Header{node, p.Epoch, p.Number + 1, a.now - int64(node)*1500}
	outcome := Applied
	switch n := a.random.IntN(20); {
	case p.Epoch <= p.Fence && n < 4:
		outcome = Fenced
	case p.Epoch <= p.Fence || n == 0:
		h.Epoch, h.Number = max(p.Epoch, p.Fence)+a.upTo(2), 1
	case n == 1:
		h.Number, outcome = a.upTo(int(p.Number)), Duplicate
	case n == 2:
		h.Number, outcome = h.Number+1, Gap
	case n == 3:
		h.Epoch, h.Number, outcome = h.Epoch+1, 2, Gap
	case n == 4:
		h.Epoch, outcome = h.Epoch-1, Fenced
	}
	effect := s
	if outcome != Applied {
		effect = s.next(0)
	}
	parts := make([]*Proposal, a.random.IntN(4))
	for i := range parts {
		if parts[i] = a.group(effect); a.random.IntN(3) == 0 {
			parts[i].Join(a.group(effect))
		}
	}
	s.entry.Data, s.nextID = AppendEntry(nil, h, parts...), effect.nextID
	if p = s.positions[node]; outcome == Applied {
		if p.Epoch != h.Epoch {
			p.LastRefused = 0
		}
		if p.Epoch, p.Number = h.Epoch, h.Number; s.result.Refused {
			p.LastRefused = h.Number
		}
		s.positions[node] = p
	}
	s.result.Header, s.result.Outcome, s.result.Position = h, outcome, p
}

// group writes records after a failed Require to a copy of the state.
func (a *author) group(s *step) *Proposal {
	p, effect := new(Proposal), s
	for range a.random.IntN(6) {
		met, taker := a.record(p, effect)
		if taker != 0 && (!met || effect != s) {
			s.result.Refused, s.result.RefusedOwners = true, slices.Compact(append(s.result.RefusedOwners, taker))
		} else if !met && effect == s {
			s.result.Refused, effect = true, s.next(0)
		}
	}
	s.nextID = effect.nextID
	return p
}

func (a *author) blob(s *step) (uint64, []byte) {
	size := a.random.IntN(200)
	if a.random.IntN(60) == 0 {
		size *= 40
	}
	a.serial++
	s.nextID++
	return s.nextID - 1, payload(a.serial, size)
}

func (a *author) record(p *Proposal, s *step) (met bool, taker uint64) {
	queue, key, name := a.upTo(modelQueues), holdKey{a.upTo(3), a.upTo(20)}, fmt.Sprint("k", a.upTo(4))
	slot, note, id := uint32(key.slot), a.random.Uint64(), a.upTo(int(s.nextID))
	ids := s.idsOf(queue)
	if len(ids) > 0 && a.random.IntN(5) > 0 {
		id = ids[a.random.IntN(len(ids))]
	}
	message, queued := s.queued[[2]uint64{queue, id}]
	_, held := s.holds[key]
	_, exists := s.objects[name]
	switch n := a.random.IntN(100); {
	case n < 35:
		queues := []uint64{queue, a.upTo(modelQueues)}[:a.upTo(2)]
		deadline, marks := []int64{0, 0, a.now + int64(a.upTo(4000))}[a.random.IntN(3)], uint8(a.random.IntN(4))
		for range a.upTo(3) {
			id, data := a.blob(s)
			p.Append(queues, deadline, marks, data[:3], data[3:])
			for _, queue := range queues {
				s.queued[[2]uint64{queue, id}] = modelMessage{data: string(data), deadline: deadline, marks: marks}
			}
		}
	case n < 55:
		for _, id := range append([]uint64{id}, ids[:min(len(ids), a.random.IntN(int(queue*queue)))]...) {
			p.Ack(queue, id)
			delete(s.queued, [2]uint64{queue, id})
		}
	case n < 65:
		if p.Take(queue, id, key.owner, slot, note); queued {
			delete(s.queued, [2]uint64{queue, id})
			s.holds[key] = heldMessage{note, id, message.data}
		}
		return queued, key.owner
	case n < 68:
		if !queued {
			id = 0
		}
		p.Hold(key.owner, slot, note, id)
		s.holds[key] = heldMessage{note, id, message.data}
	case n < 71:
		id, data := a.blob(s)
		p.HoldNew(key.owner, slot, note, nil, data)
		s.holds[key] = heldMessage{note, id, string(data)}
	case n < 84:
		p.Release(key.owner, slot)
		delete(s.holds, key)
	case n < 87:
		_, data := a.blob(s)
		p.Put([]byte(name), data, nil)
		s.objects[name] = string(data)
	case n < 89:
		p.Delete([]byte(name))
		delete(s.objects, name)
	case n < 90:
		p.DeleteQueue(queue)
		maps.DeleteFunc(s.queued, func(key [2]uint64, _ modelMessage) bool { return key[0] == queue })
		s.result.Deleted = append(s.result.Deleted, Deletion{queue, int64(len(ids))})
	case n < 92:
		node := a.upTo(modelNodes)
		position := s.positions[node]
		epoch := a.upTo(int(position.Epoch) + 1)
		p.Fence(node, epoch)
		position.Fence = max(position.Fence, epoch)
		s.positions[node] = position
	case n < 93:
		p.RequireHold(key.owner, slot)
		return held, 0
	case n < 95:
		p.RequireNoHold(key.owner, slot)
		return !held, 0
	case n < 96:
		p.RequireObject([]byte(name))
		return exists, 0
	case n < 97:
		p.RequireNoObject([]byte(name))
		return !exists, 0
	default:
		p.RequireQueued(queue, id)
		return queued, 0
	}
	return true, 0
}

// expiryStep is the step for an entry that a leading store proposed.
func expiryStep(before *step, term uint64, data []byte) *step {
	s := before.next(term)
	h, _ := EntryHeader(data)
	s.entry.Data, s.result.Header, s.result.Outcome = data, h, Applied
	for d := (decoder{data: data, at: entryHeaderSize}); d.tag() == opExpire; {
		queue, after, through := d.number(), d.number(), d.number()
		maps.DeleteFunc(s.queued, func(key [2]uint64, m modelMessage) bool {
			return key[0] == queue && key[1] > after && key[1] <= through && m.mayBeGone(h.Time)
		})
	}
	return s
}
