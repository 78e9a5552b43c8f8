package meta

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/codec"
)

// An entry of the log is a batch: its node's ID, Born, number, stamp, the epoch
// that it has given up and its name, and then commands, each led by one of these.
// A snapshot is a series of the first three and opSection. The values are stored, and never change.
const (
	opNode    = iota + 1 // only in a snapshot
	opClaim              // a holder
	opRetain             // a topic and its value
	opRelease            // a client ID and a connection
	opWillOut            // likewise, for an orphan whose will has been published
	opLapse              // a node's ID, Born and last batch
	opSweep              // Unix milliseconds
	opSection            // a SectionID, and its commands or its snapshot
	opSkip               // a number of epochs never to give out
)

// What each thing costs beyond its text, for the memory budget. The engine counts retained data.
const (
	holderOverhead   = 224
	retainedOverhead = 96
)

// A position is a batch among those of one node, over all its runs.
type position struct{ born, batch uint64 }

func (p position) after(o position) bool {
	return p.born > o.born || p.born == o.born && p.batch > o.batch
}

type nodeState struct {
	position // of its last batch, each of which renews the lease
	name     string
	leased   bool
	epoch    uint64
}

// An observer is told what applying has changed.
type observer interface {
	renewed(node, stamp uint64)
	claimsChanged(id clientID)
	leasesChanged(leases Leases)
	// contested follows a claim that lost to a connection of that node.
	contested(node uint64)
	retainedChanged(topic string, value engine.Retained, replaces uint64)
}

// state is what the group agrees on. It depends on the log alone.
type state struct {
	observer observer
	sections map[SectionID]Section
	epochs   uint64 // the highest given out
	nodes    map[uint64]nodeState
	holders  map[clientID][]holder
	orphaned map[clientID]bool // those with an orphan among their holders
	retained map[string]engine.Retained
	bytes    int
}

func newState(o observer) state {
	return state{
		observer: o, sections: map[SectionID]Section{}, nodes: map[uint64]nodeState{}, holders: map[clientID][]holder{},
		orphaned: map[clientID]bool{}, retained: map[string]engine.Retained{},
	}
}

// Has implements consensus.Machine. A node has one batch under way at a time,
// so any that is not after its last is a repeat.
func (s *state) Has(entry []byte) bool {
	d := codec.Decoder{Rest: entry}
	last := s.nodes[d.Number()].position
	return !(position{d.Number(), d.Number()}).after(last)
}

// Apply implements consensus.Machine.
func (s *state) Apply(entry []byte) error {
	d := &codec.Decoder{Rest: entry}
	id, at, stamp, spent, name := d.Number(), position{d.Number(), d.Number()}, d.Number(), d.Number(), d.Text()
	before := s.nodes[id]
	if d.Err != nil || s.Has(entry) {
		return d.Err
	}
	if at.born != before.born {
		s.lapse(id, before.position)
	}
	node := nodeState{at, name, true, before.epoch}
	if !s.nodes[id].leased || before.epoch == spent {
		s.epochs++
		node.epoch = s.epochs
	}
	s.nodes[id] = node
	s.observer.renewed(id, stamp)
	origin := Origin{id, node.epoch, time.UnixMicro(int64(stamp >> nodeBits))}
	if node.epoch != before.epoch {
		s.announceLeases(origin)
	}
	for d.More() {
		switch op := d.Number(); op {
		case opClaim:
			s.claim(decodeHolder(d))
		case opRetain:
			s.retain(decodeRetained(d))
		case opRelease, opWillOut:
			s.release(decodeClientID(d), decodeConnection(d), op == opWillOut)
		case opLapse:
			if s.lapse(d.Number(), position{d.Number(), d.Number()}) {
				s.announceLeases(origin)
			}
		case opSection:
			section, commands := s.sections[SectionID(d.Number())], d.Borrow()
			if section == nil {
				d.Fail()
			} else if err := section.Apply(origin, commands); err != nil {
				return err
			}
		case opSkip:
			s.epochs += d.Number()
		case opSweep:
			s.sweep(int64(d.Number()))
		default:
			d.Fail()
		}
	}
	return d.Err
}

// lapse ends a lease, unless it has been renewed since the batch at last.
func (s *state) lapse(id uint64, last position) (ended bool) {
	node := s.nodes[id]
	if !node.leased || node.position != last {
		return false
	}
	node.leased = false
	s.nodes[id] = node
	for client, holders := range s.holders {
		if slices.ContainsFunc(holders, func(h holder) bool { return h.node == id }) {
			s.change(client, func(h *holder) bool {
				if h.node == id {
					h.standing = orphan
				}
				return h.node != id || h.will != nil
			})
		}
	}
	return true
}

func encodeRetained(e *codec.Encoder, topic string, value engine.Retained) {
	e.Numbers(opRetain, value.Stamp, uint64(value.ExpiresAt))
	e.Text(topic)
	e.Field(value.Data)
}

func decodeRetained(d *codec.Decoder) (topic string, value engine.Retained) {
	value.Stamp, value.ExpiresAt = d.Number(), int64(d.Number())
	topic, value.Data = d.Text(), d.Field()
	return topic, value
}

func (s *state) retain(topic string, value engine.Retained) {
	old, existed := s.retained[topic]
	if value.Stamp < old.Stamp {
		return
	}
	if !existed {
		s.bytes += retainedOverhead + len(topic)
	}
	s.retained[topic] = value
	s.observer.retainedChanged(topic, value, old.Stamp)
}

func expired(value engine.Retained, now int64) bool {
	return value.ExpiresAt != 0 && value.ExpiresAt <= now
}

// sweep forgets expired messages and tombstones.
func (s *state) sweep(now int64) {
	for topic, value := range s.retained {
		if expired(value, now) {
			delete(s.retained, topic)
			s.bytes -= retainedOverhead + len(topic)
			s.observer.retainedChanged(topic, engine.Retained{}, value.Stamp)
		}
	}
}

// Snapshot implements consensus.Machine. What the maps hold is replaced, never changed.
func (s *state) Snapshot() (encode func() []byte) {
	own := &state{nodes: maps.Clone(s.nodes), holders: maps.Clone(s.holders), retained: maps.Clone(s.retained), bytes: s.bytes, epochs: s.epochs}
	sections := map[SectionID]func() []byte{}
	for id, section := range s.sections {
		sections[id] = section.Snapshot()
	}
	return func() []byte {
		e := codec.Encoder(own.encode())
		for id, encode := range sections {
			e.Numbers(opSection, uint64(id))
			e.Field(encode())
		}
		return e
	}
}

func (s *state) encode() []byte {
	size := s.bytes
	for _, value := range s.retained {
		size += len(value.Data)
	}
	e := make(codec.Encoder, 0, size)
	for id, node := range s.nodes {
		e.Numbers(opNode, id, node.born, node.batch, codec.Bit(node.leased), node.epoch, s.epochs)
		e.Text(node.name)
	}
	for _, holders := range s.holders {
		for _, h := range holders {
			encodeHolder(&e, h)
		}
	}
	for topic, value := range s.retained {
		encodeRetained(&e, topic, value)
	}
	return e
}

// Restore implements consensus.Machine.
func (s *state) Restore(snapshot []byte) error {
	old, d := *s, &codec.Decoder{Rest: snapshot}
	*s = newState(s.observer)
	s.sections = old.sections
	sections := map[SectionID][]byte{}
	for d.More() {
		switch d.Number() {
		case opNode:
			id := d.Number()
			node := nodeState{position: position{d.Number(), d.Number()}, leased: d.Flag(), epoch: d.Number()}
			s.epochs, node.name = d.Number(), d.Text()
			s.nodes[id] = node
			s.observer.renewed(id, 0)
		case opSection:
			id := SectionID(d.Number())
			if sections[id] = d.Borrow(); s.sections[id] == nil {
				d.Fail()
			}
		case opClaim:
			h := decodeHolder(d)
			s.setHolders(h.client, append(s.holders[h.client], h))
		case opRetain:
			topic, value := decodeRetained(d)
			before := old.retained[topic]
			if delete(old.retained, topic); bytes.Equal(before.Data, value.Data) {
				value.Data = before.Data
			}
			s.retained[topic] = value
			s.bytes += retainedOverhead + len(topic)
			s.observer.retainedChanged(topic, value, before.Stamp)
		default:
			d.Fail()
		}
	}
	for client := range old.holders {
		s.observer.claimsChanged(client)
	}
	for topic, value := range old.retained {
		s.observer.retainedChanged(topic, engine.Retained{}, value.Stamp)
	}
	leases := s.leases()
	s.observer.leasesChanged(leases)
	for id, section := range s.sections {
		if err := section.Restore(sections[id], leases); err != nil {
			return err
		}
	}
	return d.Err
}
