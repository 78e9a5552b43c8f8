package shard

import (
	"slices"
	"sync/atomic"

	"github.com/rotamq/rota/internal/store"
)

// partOverhead is what a part weighs beside its records.
const partOverhead = 256

// A batch is what a journal gathered in one turn of its loop.
type batch struct {
	journal *Journal
	epoch   uint64
	parts   []*part
	ticket  uint64  // 0 if nobody waits
	syncs   []uint8 // the partitions whose feeds the ticket covers
	deletes []uint64
	watches []watchCall

	needs []need // the router's
}

type watchCall struct {
	queue uint64
	gauge *atomic.Int64
}

// A need is how far a stream must come before a batch is settled.
type need struct {
	stream       *stream
	done, synced uint64
}

// A part is a batch's share for one partition. Its records are atomic.
type part struct {
	journal   *Journal // nil for a barrier or a Write
	partition uint8
	records   store.Proposal
	takers    []uint64 // the owners of its takes
	outcome   chan<- error

	controls []byte // items
	pipe     uint64 // the one that they are meant for
	ordered  bool   // they must follow the stream's records so far
}

func (p *part) weight() int64 { return int64(partOverhead + p.records.Size()) }

func (p *part) footprint() int {
	return partOverhead + p.records.Footprint() + cap(p.controls) + 8*cap(p.takers)
}

// finish follows the answer to the part's entry.
func (p *part) finish(v verdict) {
	switch {
	case p.outcome != nil:
		p.outcome <- nil
	case v.uncertain:
		for _, owner := range p.takers {
			p.journal.refuse(owner)
		}
	default:
		for len(v.owners) > 0 {
			if owner := v.owners.number(); slices.Contains(p.takers, owner) {
				p.journal.refuse(owner)
			}
		}
	}
	p.recycle()
}

// drop is for a part whose epoch is over.
func (p *part) drop() {
	if p.outcome != nil {
		p.outcome <- ErrNoLease
	}
	p.recycle()
}

func (p *part) recycle() {
	if j := p.journal; j != nil {
		j.out.released += p.weight()
		j.out.parts = append(j.out.parts, p)
	}
}

// accept takes a submitted batch apart.
func (r *router) accept(b *batch) {
	for _, call := range b.watches {
		r.watch(call.queue, call.gauge)
	}
	for _, p := range b.parts {
		st := r.streams[p.partition]
		written := !p.records.Empty() && b.epoch != 0 && b.epoch == r.epoch
		if written {
			st.add(p)
		}
		if st.addControls(p); !written {
			p.drop()
		}
	}
	for _, queue := range b.deletes {
		r.deleted[queue] = 0
	}
	out := &b.journal.out
	if b.ticket == 0 && len(b.deletes) == 0 {
		out.batches = append(out.batches, b)
		return
	}
	for _, st := range r.streams {
		n := need{stream: st, done: st.submitted}
		// The answer to an entry that is yet to be sent does the work of a sync.
		if st.up && b.epoch != 0 && st.sealed == len(st.parts) && slices.Contains(b.syncs, st.partition) {
			st.syncWanted = st.syncSent + 1
			n.synced = st.syncWanted
		}
		if !n.met() {
			b.needs = append(b.needs, n)
		}
	}
	out.waiting = append(out.waiting, b)
}

func (n need) met() bool { return n.stream.done >= n.done && n.stream.synced >= n.synced }

// settle answers a journal's tickets and deletions.
func (r *router) settle(j *Journal) {
	out := &j.out
	var ticket uint64
	settled := 0
	for _, b := range out.waiting {
		// Records that it covers may have been dropped, so its ticket is left to LoseLease.
		lapsed := b.epoch != 0 && b.epoch != r.epoch
		if !lapsed && slices.ContainsFunc(b.needs, func(n need) bool { return !n.met() }) {
			break
		}
		for _, queue := range b.deletes {
			out.events = appendItem(out.events, address{kind: itemDeleted}, nil, queue, uint64(r.deleted[queue]))
			delete(r.deleted, queue)
		}
		if !lapsed {
			ticket = max(ticket, b.ticket)
		}
		settled++
	}
	out.batches = append(out.batches, out.waiting[:settled]...)
	if out.waiting = dropFirst(out.waiting, settled); ticket != 0 {
		out.events = appendItem(out.events, address{kind: itemCommitted}, nil, ticket)
	}
}
