package janitor

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/store"
)

const (
	deadEpoch, liveEpoch = 4, 5
	queue                = 77
)

var message = engine.Message{Topic: []byte("t"), Payload: []byte("payload"), ExpiresAt: 1234, Notify: engine.Yes}

// A world is a janitor's surroundings. It leads partitions 0 and 1, and records writes without applying them.
type world struct {
	t *testing.T

	mu        sync.Mutex
	epoch     uint64
	leases    *meta.Leases
	holds     []shard.Hold
	queues    []uint64 // in partition 1
	known     []uint64 // queues
	sessions  []uint64
	onSync    func()
	condemned []uint64
	down      []uint8
	writes    []write
	reclaimed [][]uint32
}

type write struct {
	partition uint8
	entry     []byte
}

func writeOf(partition uint8, fill func(*store.Proposal)) write {
	var p store.Proposal
	fill(&p)
	return write{partition, store.AppendEntry(nil, store.Header{}, &p)}
}

func releaseOf(h shard.Hold) write {
	return writeOf(h.Partition, func(p *store.Proposal) { p.Release(h.Owner, h.Slot) })
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, epoch: liveEpoch, leases: &meta.Leases{1: {Epoch: deadEpoch}, 2: {Epoch: liveEpoch, Leased: true}}}
		w.mu.Lock()
		defer w.mu.Unlock()
		go Run(t.Context(), Options{
			Store: w, Catalog: w, Log: slog.New(slog.DiscardHandler),
			Leases:  func() *meta.Leases { defer w.lock()(); return w.leases },
			Reclaim: func(_ uint64, slots []uint32) { defer w.lock()(); w.reclaimed = append(w.reclaimed, slots) },
		})
		test(w)
	})
}

func (w *world) lock() (unlock func()) {
	w.mu.Lock()
	return w.mu.Unlock
}

// expect lets the janitor work for a while, and requires exactly those writes.
func (w *world) expect(within time.Duration, want ...write) {
	w.t.Helper()
	w.mu.Unlock()
	time.Sleep(within)
	synctest.Wait()
	w.mu.Lock()
	if !slices.EqualFunc(w.writes, want, func(a, b write) bool { return a.partition == b.partition && bytes.Equal(a.entry, b.entry) }) {
		w.t.Fatalf("got the writes %v\nwant %v", w.writes, want)
	}
	w.writes = nil
}

func (w *world) Led() []uint8  { return []uint8{0, 1} }
func (w *world) Epoch() uint64 { defer w.lock()(); return w.epoch }

func (w *world) HasQueue(id uint64) bool { defer w.lock()(); return slices.Contains(w.known, id) }
func (w *world) HasOwner(id uint64) bool { defer w.lock()(); return slices.Contains(w.sessions, id) }

func (w *world) Condemn(id uint64) bool {
	defer w.lock()()
	w.condemned = append(w.condemned, id)
	return true
}

func (w *world) Sync(context.Context) error {
	defer w.lock()()
	if w.onSync != nil {
		w.onSync()
	}
	return nil
}

func (w *world) Owners(partition uint8) (owners []uint64) {
	defer w.lock()()
	for _, h := range w.holds {
		if h.Partition == partition {
			owners = append(owners, h.Owner)
		}
	}
	return owners
}

func (w *world) Queues(partition uint8) []uint64 {
	defer w.lock()()
	if partition != 1 {
		return nil
	}
	return w.queues
}

func (w *world) Holds(ctx context.Context, owners ...uint64) ([]shard.Hold, error) {
	return w.ListHolds(ctx, owners...)
}

func (w *world) ListHolds(_ context.Context, owners ...uint64) ([]shard.Hold, error) {
	defer w.lock()()
	return slices.DeleteFunc(slices.Clone(w.holds), func(h shard.Hold) bool { return !slices.Contains(owners, h.Owner) }), nil
}

func (w *world) Recall(context.Context, uint8, uint64, uint32) ([]byte, error) {
	return append(message.AppendHead(nil), message.Payload...), nil
}

func (w *world) Write(_ context.Context, partition uint8, batch *store.Proposal) error {
	defer w.lock()()
	if slices.Contains(w.down, partition) {
		return errors.New("no leader")
	}
	w.writes = append(w.writes, write{partition, store.AppendEntry(nil, store.Header{}, batch)})
	return nil
}

func TestCommittedTransactionLosesItsMarkLast(t *testing.T) {
	inWorld(t, func(w *world) {
		owner := TransactionOwner(deadEpoch, Serials-1, 0)
		w.holds = []shard.Hold{{Owner: owner, Slot: MarkSlot}, {Owner: owner, Slot: 1, Partition: 2, Note: queue}}
		w.down = []uint8{2}
		w.expect(time.Second)
		w.down = nil
		w.expect(time.Second, releaseOf(w.holds[1]), releaseOf(w.holds[0]))
	})
}

func TestUncommittedTransactionGivesBackOnceItsLeaseLapses(t *testing.T) {
	inWorld(t, func(w *world) {
		// This node has yet to hear of the transaction's epoch.
		const epoch = liveEpoch + 1
		owner := TransactionOwner(epoch, 9, 2)
		w.holds = []shard.Hold{{Owner: owner, Slot: 1, Partition: 1, Note: queue}}
		w.onSync = func() { w.leases = &meta.Leases{3: {Epoch: epoch, Leased: true}} }
		w.expect(time.Minute + time.Second)

		w.onSync, w.leases = nil, &meta.Leases{3: {Epoch: epoch}}
		w.expect(pollTime, writeOf(1, func(p *store.Proposal) {
			p.EndGroup()
			p.RequireHold(owner, 1)
			p.Append([]uint64{queue}, message.ExpiresAt, 1, message.AppendHead(nil), message.Payload)
			p.Release(owner, 1)
			p.EndGroup()
		}))
	})
}

func TestStraysGoOnlyAfterStayingUnknown(t *testing.T) {
	inWorld(t, func(w *world) {
		const stray, session, late = 1, 2, 3
		w.holds, w.queues = []shard.Hold{{Owner: stray, Slot: 8}, {Owner: session, Slot: 8}}, []uint64{queue, late}
		w.sessions, w.known = []uint64{session}, []uint64{stray} // a queue may have an owner's number
		w.expect(patience)
		w.onSync = func() { w.known = []uint64{stray, late} }
		w.epoch = 0
		w.expect(time.Minute)
		w.epoch = liveEpoch
		w.expect(time.Second, releaseOf(w.holds[0]))

		// One that was known in between starts afresh.
		w.holds, w.queues, w.known, w.onSync = nil, []uint64{late}, nil, nil
		if w.expect(patience); !slices.Equal(w.condemned, []uint64{queue}) {
			w.t.Fatalf("condemned %v", w.condemned)
		}
	})
}

func TestAnEndedSessionsNoticesGoToTheEngine(t *testing.T) {
	inWorld(t, func(w *world) {
		w.holds = []shard.Hold{{Owner: 1, Slot: 1}, {Owner: 1, Slot: 2, Note: noticeBit}}
		w.expect(patience)
		if w.expect(roundTime, releaseOf(w.holds[0])); len(w.reclaimed) != 1 || !slices.Equal(w.reclaimed[0], []uint32{2}) {
			w.t.Fatalf("reclaimed %x", w.reclaimed)
		}
	})
}

func TestLoansAreReclaimedAgainOnlyIfTheyStay(t *testing.T) {
	inWorld(t, func(w *world) {
		w.holds = []shard.Hold{{Owner: 1, Slot: loanBit | 1}, {Owner: 1, Slot: loanBit | 2, Partition: 1}, {Owner: 1, Slot: loanBit | 3, Partition: 2}}
		w.expect(patience)
		w.holds = w.holds[1:]
		w.expect(patience)
		if want := [][]uint32{{loanBit | 1, loanBit | 2}}; !slices.EqualFunc(w.reclaimed, want, slices.Equal) {
			w.t.Fatalf("reclaimed %x, want %x", w.reclaimed, want)
		}
		w.expect(roundTime)
		if len(w.reclaimed) != 2 || !slices.Equal(w.reclaimed[1], []uint32{loanBit | 2}) {
			w.t.Fatalf("reclaimed %x", w.reclaimed)
		}
	})
}
