package shard

import (
	"bytes"

	"github.com/rotamq/rota/engine"
)

// recalls puts the partitions' answers into the order of the calls.
type recalls struct {
	calls []recall
	first uint64 // the serial of calls[0]
}

type recall struct {
	owner     uint64
	slot      uint32
	partition uint8
	answered  bool
	data      []byte
}

// Recall implements engine.Journal.
func (j *Journal) Recall(owner uint64, slot uint32) {
	j.recalls.calls = append(j.recalls.calls, recall{owner: owner, slot: slot, partition: j.placeOf(owner, slot)})
	j.sendRecall(len(j.recalls.calls) - 1)
}

func (j *Journal) sendRecall(i int) {
	c := &j.recalls.calls[i]
	j.control(c.partition, itemRecall, true, j.recalls.first+uint64(i), c.owner, uint64(c.slot))
}

func (j *Journal) resendRecalls(partition uint8) {
	for i, c := range j.recalls.calls {
		if c.partition == partition && !c.answered {
			j.sendRecall(i)
		}
	}
}

func (r *recalls) answer(f engine.Feed, serial uint64, data []byte) {
	i := serial - r.first
	if i >= uint64(len(r.calls)) {
		return
	}
	if i > 0 {
		data = bytes.Clone(data)
	}
	r.calls[i].answered, r.calls[i].data = true, data
	for len(r.calls) > 0 && r.calls[0].answered {
		c := r.calls[0]
		r.calls[0] = recall{}
		r.calls, r.first = r.calls[1:], r.first+1
		f.Recalled(c.owner, c.slot, c.data)
	}
}

func (r *recalls) abandon() { *r = recalls{first: r.first + uint64(len(r.calls))} }
