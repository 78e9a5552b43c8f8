package shard

import (
	"sync"
	"sync/atomic"
)

const (
	// Events join the last block of the mail while it is smaller than blockBytes.
	blockBytes  = 256 << 10
	blocksSpare = 4
)

// An outbox is the router's side of a journal.
type outbox struct {
	waiting []*batch // for their tickets or deletions

	// Of this turn.
	events   []byte // items
	parts    []*part
	batches  []*batch
	released int64
}

// A mailbox carries events and used buffers from the router to a journal.
type mailbox struct {
	filled atomic.Bool

	mu      sync.Mutex
	blocks  [][]byte
	parts   []*part
	batches []*batch
	spare   [][]byte // blocks on their way back
}

func (j *Journal) refuse(owner uint64) {
	j.out.events = appendItem(j.out.events, address{kind: itemRefused}, nil, owner)
}

// deliver ends the router's turn with at most one wake.
func (j *Journal) deliver() {
	out, m := &j.out, &j.mail
	news := len(out.events) > 0
	if !news && len(out.parts)+len(out.batches) == 0 {
		return
	}
	m.mu.Lock()
	m.parts, m.batches = append(m.parts, out.parts...), append(m.batches, out.batches...)
	switch last := len(m.blocks) - 1; {
	case !news:
	case last >= 0 && len(m.blocks[last])+len(out.events) < blockBytes:
		m.blocks[last], out.events = append(m.blocks[last], out.events...), out.events[:0]
	default:
		m.blocks, out.events = append(m.blocks, out.events), pop(&m.spare)
	}
	m.filled.Store(true)
	m.mu.Unlock()
	j.unanswered.Add(-out.released)
	if resumed := out.released > 0 && j.paused.Swap(false); news || resumed {
		j.wake()
	}
	out.parts, out.batches, out.released = cleared(out.parts), cleared(out.batches), 0
}

// collect is the loop's half of deliver.
func (j *Journal) collect() {
	m := &j.mail
	if !m.filled.Load() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.filled.Store(false)
	j.blocks = append(j.blocks, m.blocks...)
	m.spare = append(m.spare, j.spareBlocks[:min(len(j.spareBlocks), blocksSpare-len(m.spare))]...)
	for _, p := range m.parts {
		if size := p.footprint(); int64(j.spareBytes+size) <= j.store.allowance.Load() {
			p.records.Reset()
			p.takers, p.controls, p.ordered = p.takers[:0], p.controls[:0], false
			j.spareParts, j.spareBytes = append(j.spareParts, p), j.spareBytes+size
		}
	}
	for _, b := range m.batches {
		*b = batch{
			journal: j, parts: cleared(b.parts), syncs: b.syncs[:0], deletes: b.deletes[:0],
			watches: cleared(b.watches), needs: b.needs[:0],
		}
		j.spareBatches = append(j.spareBatches, b)
	}
	m.blocks, m.parts, m.batches, j.spareBlocks = cleared(m.blocks), cleared(m.parts), cleared(m.batches), cleared(j.spareBlocks)
}

// pop returns the zero value if the list is empty.
func pop[T any](list *[]T) (last T) {
	if n := len(*list) - 1; n >= 0 {
		last, (*list)[n] = (*list)[n], last
		*list = (*list)[:n]
	}
	return last
}
