package partition

import (
	"errors"
	"slices"
	"sync"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/rotamq/rota/internal/store"
)

// A saver writes the log in the background, one write at a time. All that comes
// meanwhile shares the next write and its sync.
type saver struct {
	state        *raftpb.HardState // the latest that Raft gave, or nil
	next         write
	writing      *write // or nil
	commitMoved  bool   // since the last write began; it alone is not worth one
	syncedCommit uint64
}

type write struct {
	due, sync bool
	state     *raftpb.HardState
	entries   []*raftpb.Entry
	responses []*raftpb.Message // which must not go before it is done

	began   int64
	once    *sync.Once // whoever needs the write done runs it, or waits for it
	err     error
	retryAt int64 // after a shortage, or 0
}

func (g *group) queueSave(m *raftpb.Message) {
	w := &g.next
	if m.Term != nil {
		if m.GetTerm() != g.state.GetTerm() || m.GetVote() != g.state.GetVote() {
			w.due, w.sync = true, true
		}
		g.state, g.commitMoved = hardState(m.GetTerm(), m.GetVote(), m.GetCommit()), true
	}
	if len(m.Entries) > 0 {
		if first := m.Entries[0].GetIndex(); len(w.entries) > 0 {
			w.entries = w.entries[:first-min(first, w.entries[0].GetIndex())] // a new leader may replace some
		}
		w.entries = append(w.entries, m.Entries...)
		w.due = true
		w.sync = w.sync || g.options.Store.SyncInterval == 0 || slices.ContainsFunc(m.Entries, changesMembers)
	}
	if w.due || g.writing == nil {
		w.responses = append(w.responses, m.Responses...)
	} else {
		g.writing.responses = append(g.writing.responses, m.Responses...)
	}
}

// saveCommit has the commit index written, so that a restart applies that far.
func (g *group) saveCommit() { g.next.due = g.next.due || g.commitMoved }

// syncCommit has the commit index synced, unless the write that is under way does that.
func (g *group) syncCommit() {
	if w := g.writing; w == nil || !w.sync || g.commitMoved {
		g.next.due, g.next.sync = true, true
	}
}

// stalled reports a disk that does not answer, or has no room.
func (g *group) stalled() bool { return g.writing != nil && g.now-g.writing.began > stallTicks }

func (g *group) save() {
	if w := g.writing; w != nil {
		if w.retryAt != 0 && g.now >= w.retryAt {
			g.startWrite(w)
		}
		return
	}
	w := g.next
	g.next = write{}
	if !w.due {
		for _, m := range w.responses {
			g.send(m)
		}
		return
	}
	g.writing = new(w)
	g.writing.state, g.writing.began, g.commitMoved = g.state, g.now, false
	g.startWrite(g.writing)
}

func (g *group) startWrite(w *write) {
	once := new(sync.Once)
	w.once, w.retryAt = once, 0
	g.world.background(func() { w.run(once, g.store) }, func() {
		if !g.closed {
			g.check(g.finishWrite(w))
		}
	})
}

func (w *write) run(once *sync.Once, s *store.Store) {
	once.Do(func() { w.err = s.Save(w.state, w.entries, w.sync) })
}

func (g *group) finishWrite(w *write) (err error) {
	if errors.Is(w.err, store.ErrShortage) {
		w.retryAt = g.now + 1
		return nil
	} else if w.err != nil {
		return w.err
	}
	defer g.catch(&err)
	if g.writing = nil; w.sync {
		g.syncedCommit = max(g.syncedCommit, w.state.GetCommit())
	}
	for _, m := range w.responses {
		g.send(m)
	}
	return nil
}

// awaitSave lets the store be closed. Nobody was told of what is not written by then.
func (g *group) awaitSave() {
	if w := g.writing; w != nil {
		w.run(w.once, g.store)
	} else if g.commitMoved && !g.next.due {
		_ = g.store.Save(g.state, nil, false) // Close reports a failure
	}
}
