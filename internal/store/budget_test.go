package store

import (
	"runtime"
	"testing"
)

func TestBuffersFollowTheBudget(t *testing.T) {
	const memory, loops = 16 << 20, 6
	s := newScript(t, Options{Memory: memory})
	var journals []*Journal
	for queue := range uint64(loops) {
		j := s.NewJournal(func() {})
		j.CreateQueue(queue, nil)
		j.Request(queue, plenty, plenty)
		journals = append(journals, j)
	}
	message := make([]byte, 10<<10)
	for range 12 { // and nobody polls
		for queue, j := range journals {
			for !j.Busy() {
				j.Append([]uint64{uint64(queue)}, 0, 0, nil, message)
			}
			j.Submit()
		}
		s.settle()
	}
	total := s.recent.bytes
	for _, j := range journals {
		total += s.allowance.Load() + j.unpolled.Load() + j.batches.bytes.Load()
		for range 3 {
			j.Poll(&rig{live: map[uint64]bool{}, onMessage: func([]uint64, uint64, []byte) {}})
		}
		total += j.blocks.bytes.Load()
	}
	if total > memory+loops*blockBytes || total < memory/2 {
		t.Errorf("the buffers take %d bytes of %d", total, memory)
	}
}

func TestUnevenBatchesLeaveLittleGarbage(t *testing.T) {
	s := newScript(t, Options{})
	j, random, message := s.NewJournal(func() {}), seeded(), make([]byte, 1<<10)
	written := 0
	allocated := func(rounds int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range rounds {
			for !j.Busy() {
				for range 1 << random.IntN(11) {
					j.HoldNew(1, 0, 0, nil, message)
					written += len(message)
				}
				j.Submit()
			}
			for b := s.inbox.pop(); b != nil; b = s.inbox.pop() { // as a commit does
				j.uncommitted.Add(-b.weight())
				b.recycle()
			}
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	allocated(10)
	written = 0
	if garbage := allocated(40); garbage > uint64(written/2) {
		t.Errorf("%d bytes allocated for %d written", garbage, written)
	} else {
		t.Logf("%d bytes allocated for %d written", garbage, written)
	}
}
