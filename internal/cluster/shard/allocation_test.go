package shard

import (
	"testing"

	"github.com/rotamq/rota/engine"
)

const roundMessages = 12_000

// A relay publishes messages, and takes and releases each when it is fed.
type relay struct {
	*loop
	fed    int
	queues []uint64
	heads  [partitions][]byte
	body   []byte
}

// newRelay is on a node that leads some partitions, and reaches the others through posts.
func newRelay(t testing.TB) *relay {
	c := newCluster(t, 2)
	r := &relay{loop: c.nodes[0].newLoop(), queues: []uint64{queue}, body: make([]byte, 64)}
	for p := range r.heads {
		r.heads[p] = headFor(p)
	}
	r.draw(queue, engine.DrawAll, 1)
	r.readAll(queue)
	return r
}

func (r *relay) Message(_ []uint64, id uint64, _ []byte) {
	r.fed++
	r.Take(queue, id, owner, uint32(r.fed), 0)
	r.Release(owner, uint32(r.fed))
}

func (r *relay) round() {
	want := r.fed + roundMessages
	for i := range roundMessages {
		r.Append(r.queues, 0, 0, r.heads[i%partitions], r.body)
	}
	for ticket := r.Ticket(); r.reached < ticket || r.fed < want; r.Poll(r) {
		r.Submit()
		<-r.c.woken
	}
}

// Raft, the links and the disk allocate for each entry, and are counted too.
func TestAllocationsAreForBatchesAndNotForMessages(t *testing.T) {
	r := newRelay(t)
	r.round()
	if each := testing.AllocsPerRun(5, r.round) / roundMessages; each > 0.3 {
		t.Errorf("%.2f allocations for each message", each)
	}
}

func BenchmarkRelay(b *testing.B) {
	r := newRelay(b)
	b.ReportAllocs()
	for b.Loop() {
		r.round()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*roundMessages), "ns/message")
}
