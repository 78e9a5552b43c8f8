package partition

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3"

	"github.com/rotamq/rota/internal/store"
)

var errRefused = errors.New("the node did not take the snapshot")

// A meter is a Progress that any goroutine may set.
type meter struct{ done, total atomic.Int64 }

func (m *meter) set(done, total int64) {
	m.done.Store(done)
	m.total.Store(total)
}

func (m *meter) progress() Progress { return Progress{m.done.Load(), m.total.Load()} }

// A transfer is a snapshot on its way to a replica. It goes on if the sender stops
// leading, since the receiver's vote may be needed for anyone to lead.
type transfer struct {
	index   uint64
	endedAt int64 // or 0
	// reportAt is when to tell Raft that it failed, or 0. That paces the attempts.
	reportAt int64
	failures int // in a row, with those before it
	cancel   context.CancelFunc
	meter    meter

	mu       sync.Mutex      // held while the snapshot is read
	snapshot *store.Snapshot // nil after end
}

func (t *transfer) end() {
	t.cancel()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.snapshot != nil {
		t.snapshot.Close()
		t.snapshot = nil
	}
}

func (g *group) sending() bool {
	for _, t := range g.transfers {
		if t.endedAt == 0 {
			return true
		}
	}
	return false
}

func (g *group) sendSnapshot(to uint64) error {
	t := new(transfer)
	if last := g.transfers[to]; last != nil {
		if last.endedAt == 0 || last.reportAt != 0 {
			return nil // its report answers this request too
		}
		t.failures = last.failures
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.cancel = cancel
	g.transfers[to] = t
	snapshot, err := g.store.OpenSnapshot()
	if err != nil {
		return g.endTransfer(to, t, err)
	}
	t.snapshot, t.index = snapshot, snapshot.Metadata.GetIndex()
	g.keep(min(g.kept, t.index))
	offer := note{partition: g.partition, kind: kindOffer, replica: to, position: position{g.term, t.index}}
	g.world.stream(ctx, g.plan.node(to), offer, func(w io.Writer) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.snapshot == nil {
			return context.Canceled
		}
		return t.snapshot.Send(ctx, w, t.meter.set)
	}, func(err error) {
		if !g.closed && g.transfers[to] == t {
			g.check(g.endTransfer(to, t, err))
		}
	})
	return nil
}

func (g *group) endTransfer(to uint64, t *transfer, err error) error {
	t.end()
	t.endedAt, g.stale = g.now, true
	if err == nil {
		t.failures = 0
		g.node.ReportSnapshot(to, raft.SnapshotFinish)
		return nil
	}
	t.index, t.reportAt = 0, g.now+repeatTicks<<min(t.failures, 4)
	t.failures++
	switch {
	case store.IsDamage(err):
		return err
	case !errors.Is(err, errRefused):
		g.log.Warn("cannot send a snapshot, and will try again", "node", g.plan.name(to), "error", err)
	}
	return nil
}

// tickTransfers remembers a success until the receiver has had time to say how far it is.
func (g *group) tickTransfers() {
	for to, t := range g.transfers {
		switch {
		case !g.isMember(to):
			t.end()
			delete(g.transfers, to)
		case t.reportAt != 0 && g.now >= t.reportAt:
			t.reportAt = 0
			g.node.ReportSnapshot(to, raft.SnapshotFailure)
		case t.endedAt != 0 && g.now-t.endedAt >= retryTicks:
			delete(g.transfers, to)
		}
	}
}

// An installation is a snapshot that is coming in. The store is closed meanwhile.
type installation struct {
	id     uint64
	cancel func()
	run    func() // once: a second call waits for the first
	meter  meter

	store *store.Store
	err   error
}

// receiveSnapshot closes the stream if it must stop reading early. answer is called
// once, and says whether the replica now has all that the snapshot has.
func (r *replica) receiveSnapshot(from uint64, offer note, stream io.ReadCloser, answer func(bool)) {
	g := r.group
	if g == nil || g.node == nil || g.id != offer.replica || offer.term < g.term || r.plan.number(from) == 0 {
		answer(false)
		return
	}
	if offer.index <= g.applied.index {
		answer(true)
		return
	}
	var options store.Options
	err := r.closeGroup()
	if err == nil {
		options, err = r.storeOptions()
	}
	if err != nil {
		answer(false)
		r.check(err)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	in := &installation{id: g.id, cancel: func() {
		cancel()
		_ = stream.Close()
	}}
	in.run = sync.OnceFunc(func() { in.store, in.err = store.Install(ctx, options, stream, in.meter.set) })
	r.installation = in
	r.world.background(in.run, func() {
		cancel()
		if r.installation == in {
			r.installation = nil
			r.check(r.finishInstallation(in))
		}
		answer(in.err == nil || errors.Is(in.err, store.ErrStaleSnapshot))
	})
}

func (r *replica) finishInstallation(in *installation) error {
	if in.err == nil {
		return r.adopt(in.store)
	}
	if !errors.Is(in.err, store.ErrStaleSnapshot) {
		r.log.Warn("cannot take a snapshot, and will be sent another", "error", in.err)
	}
	return r.open()
}

func (r *replica) abandonInstallation() error {
	in := r.installation
	if in == nil {
		return nil
	}
	r.installation = nil
	in.cancel()
	if in.run(); in.err != nil {
		return nil
	}
	return in.store.Close()
}
