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
