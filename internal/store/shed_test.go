package store

import (
	"testing"
	"time"
)

func TestAQuietStoreLetsGoOfItsBuffers(t *testing.T) {
	s := newScript(t, Options{})
	j := s.NewJournal(func() {})
	j.CreateQueue(1, nil)
	for id := range uint64(50) {
		add(j, 0, string(payload(id, 10<<10)), 1)
		j.Submit()
	}
	s.expect(j)
	j.blocks.put(&eventBlock{data: make([]byte, 0, blockBytes)}, 1<<30)
	held := func() [3]int64 {
		return [3]int64{j.batches.bytes.Load(), j.blocks.bytes.Load(), int64(cap(s.log.staged))}
	}
	busy := held()
	s.pass(10 * time.Second)
	s.expect(j)
	for i, size := range held() {
		if busy[i] <= keptBytes || size > keptBytes {
			t.Errorf("batches, blocks and staged bytes: %v when busy, and %v when quiet", busy, held())
		}
	}
}

// Their journal would otherwise allocate for every batch, until the limit is reached.
func TestRecentBatchesGoOnceNoQueueMissesThem(t *testing.T) {
	for name, end := range map[string]func(*Journal, uint64){
		"fed":     func(j *Journal, queue uint64) { j.Request(queue, 10, 1<<20) },
		"rewound": (*Journal).Rewind,
		"deleted": (*Journal).DeleteQueue,
	} {
		for _, order := range [][2]uint64{{1, 2}, {2, 1}} {
			s := newScript(t, Options{})
			j := s.NewJournal(func() {})
			kept := func() int {
				j.Submit()
				s.settle()
				return len(s.recent.batches)
			}
			for _, queue := range order {
				j.CreateQueue(queue, nil)
				j.Request(queue, 1, 1<<20)
			}
			for range 4 {
				add(j, 0, "text", 1, 2)
				j.Submit()
			}
			have := [3]int{kept()}
			for i, queue := range order {
				end(j, queue)
				have[i+1] = kept()
			}
			if have != [3]int{3, 3, 0} || len(s.recent.missing) != 0 {
				t.Errorf("%s %v: %v batches were kept for two, one and no queues, and %d still miss them", name, order, have, len(s.recent.missing))
			}
		}
	}
}
