package shard

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rotamq/rota/internal/store"
)

// tenureTicks is for how long a tenure is remembered once nobody draws the queue.
const tenureTicks = 1200

// A leader serves a partition for one term.
type leader struct {
	*router
	partition uint8
	term      uint64
	replica   *store.Store
	readers   sync.WaitGroup // other goroutines that use the replica

	// Its own journal has the gauges, and hears of expiry in queues without a feed.
	journal   *store.Journal
	woken     atomic.Bool
	gauges    map[uint64]*gauge
	newGauges bool
	marks     int  // that the store has yet to answer
	changed   bool // a gauge may have

	guests    map[uint64]*guest // by node
	guestList []*guest
	writers   map[uint64]*writer // by node
	drawers   map[uint64]drawer  // by queue
}

// A writer is what a leader knows of a node's stream, whichever pipe it came by.
type writer struct {
	proposed store.Header // the newest in this term
	position store.Position
}

// A drawer has the highest tenure that a leader has met for a queue.
type drawer struct {
	guest  *guest // nil once it has left
	loop   uint16
	tenure uint64
	fed    bool // the guest's journal has the store's feed
	leftAt int  // a tick
}

func newLeader(r *router, partition uint8, term uint64, replica *store.Store) *leader {
	l := &leader{
		router: r, partition: partition, term: term, replica: replica,
		gauges: make(map[uint64]*gauge), guests: make(map[uint64]*guest),
		writers: make(map[uint64]*writer), drawers: make(map[uint64]drawer),
	}
	l.journal = l.newJournal(&l.woken)
	l.journal.MakeDefault()
	return l
}

func (l *leader) newJournal(woken *atomic.Bool) *store.Journal {
	return l.replica.NewJournal(func() {
		woken.Store(true)
		l.store.ring()
	})
}

func (l *leader) resign() {
	for len(l.guestList) > 0 {
		l.dismiss(l.guestList[0])
	}
	l.journal.Close()
	if st := l.streams[l.partition]; st.local() {
		st.restart(0)
	}
}

func (l *leader) admit(node, id uint64) *guest {
	if old := l.guests[node]; old != nil {
		l.dismiss(old)
	}
	g := &guest{leader: l, pipe: pipe{id: id, node: node}, scans: make(map[uint64]caller)}
	g.journal = l.newJournal(&g.woken)
	l.guests[node], l.guestList = g, append(l.guestList, g)
	return g
}

func (l *leader) dismiss(g *guest) {
	for queue, d := range l.drawers {
		if d.guest == g {
			l.drawers[queue] = drawer{tenure: d.tenure, leftAt: l.ticks}
		}
	}
	for queue := range l.gauges {
		l.unwatch(g, queue)
	}
	g.journal.Close()
	delete(l.guests, g.pipe.node)
	l.guestList = slices.DeleteFunc(l.guestList, func(other *guest) bool { return other == g })
	if g.pipe.node != l.self {
		l.endPipe(g.pipe.node, l.partition, g.pipe.id)
	}
}

// hear reports false for a frame of a pipe that is over.
func (l *leader) hear(from uint64, f *frame) bool {
	g, greeting := l.guests[from], f.offset == 0 && f.received == 0 && len(f.data) == 0
	if g == nil || g.pipe.id != f.pipe {
		if !greeting {
			return false
		}
		g = l.admit(from, f.pipe)
	}
	if g.pipe.mustSpeak = g.pipe.mustSpeak || greeting; !g.pipe.hear(f, g) {
		l.dismiss(g)
	}
	return true
}

func (l *leader) tick(beat bool) {
	for _, g := range slices.Backward(l.guestList) {
		g.pipe.mustSpeak = g.pipe.mustSpeak || beat
		if g.pipe.silentTicks++; g.pipe.node != l.self && g.pipe.silentTicks > guestSilenceTicks {
			l.dismiss(g)
		}
	}
	if l.ticks%tenureTicks == 0 {
		for queue, d := range l.drawers {
			if d.guest == nil && l.ticks-d.leftAt >= tenureTicks {
				delete(l.drawers, queue)
			}
		}
	}
}

func (l *leader) writer(node uint64) *writer {
	w := l.writers[node]
	if w == nil {
		w = new(writer)
		l.writers[node] = w
	}
	return w
}

// offer proposes a guest's entry, or keeps it until the replica has room.
func (l *leader) offer(g *guest, data []byte) {
	if len(g.unproposed) > 0 || !l.propose(g, data) {
		g.unproposed = append(g.unproposed, bytes.Clone(data))
	}
}

func (l *leader) propose(g *guest, data []byte) bool {
	h, _ := store.EntryHeader(data)
	w := l.writer(g.pipe.node)
	if h.Epoch == w.proposed.Epoch && h.Number <= w.proposed.Number {
		g.answer(w.position, nil) // the first answer may have been lost
		return true
	}
	if !l.store.options.Replicas.Propose(l.partition, l.term, data) {
		return false
	}
	w.proposed = h
	return true
}

func (l *leader) applied(result *store.Result) {
	l.changed = true
	if result.Node == 0 {
		return
	}
	w, g := l.writer(result.Node), l.guests[result.Node]
	switch result.Outcome {
	case store.Applied, store.Duplicate:
		if w.position = result.Position; result.Outcome == store.Duplicate {
			result = nil
		}
		if g != nil {
			g.answer(w.position, result)
		}
	case store.Gap, store.Malformed:
		// A stream sends all that is unanswered in order, so the partition has lost what it had answered.
		l.store.options.Log.Error("a partition cannot apply a node's entry", "partition", l.partition,
			"node", result.Node, "epoch", result.Epoch, "number", result.Number, "applied", result.Position.Number)
	}
}

// serve passes the guests' calls to the store, and its events to them.
func (l *leader) serve() {
	if l.newGauges {
		l.newGauges, l.marks = false, l.marks+1
		mark(l.journal)
	}
	if l.journal.Submit(); l.woken.Swap(false) {
		l.journal.Poll(leaderFeed{leader: l})
	}
	gaugesTold := l.tellDepths()
	for _, g := range l.guestList {
		for len(g.unproposed) > 0 && l.propose(g, g.unproposed[0]) {
			g.unproposed[0], g.unproposed = nil, g.unproposed[1:]
		}
		l.retry = l.retry || len(g.unproposed) > 0
		g.serve(gaugesTold)
	}
}

// markToken is that of a scan of nothing, whose end shows that the store has come so far.
const markToken = 0

func mark(j *store.Journal) { j.Scan(markToken, 0, 0, 0, 0, false, 0, 0) }

// attend makes a guest the queue's drawer, unless a higher tenure came first.
func (l *leader) attend(g *guest, loop uint16, queue, tenure uint64, fed bool) bool {
	old := l.drawers[queue]
	if tenure < old.tenure {
		return false
	}
	if old.fed && (old.guest != g || !fed) {
		old.guest.journal.Forget(queue)
		old.guest.journal.Submit() // before the new one's calls
	}
	l.drawers[queue] = drawer{guest: g, loop: loop, tenure: tenure, fed: fed}
	return true
}

func (l *leader) leave(g *guest, loop uint16, queue uint64) {
	if d := l.drawers[queue]; d.guest == g && d.loop == loop {
		l.attend(nil, 0, queue, d.tenure, false)
		l.drawers[queue] = drawer{tenure: d.tenure, leftAt: l.ticks}
	}
}

// Expired tells the queue's drawer, or else this node, so that the drops are counted once.
func (l *leader) Expired(queue uint64, count int64) {
	if d := l.drawers[queue]; d.guest != nil {
		d.guest.write(itemExpired, d.loop, nil, queue, uint64(count))
	} else if own := l.guests[l.self]; own != nil {
		own.write(itemExpired, 0, nil, queue, uint64(count))
	}
}

// Lapsed tells the queue's drawer.
func (l *leader) Lapsed(queue uint64) {
	if d := l.drawers[queue]; d.guest != nil {
		d.guest.write(itemLapsed, d.loop, nil, queue)
	}
}

// leaderFeed is a leader as its own journal sees it.
type leaderFeed struct{ *leader }

func (f leaderFeed) ScanEnded(_, _ uint64, _ bool)  { f.marks-- }
func (leaderFeed) Committed(uint64)                 {}
func (leaderFeed) Message([]uint64, uint64, []byte) {}
func (leaderFeed) Behind(uint64, bool)              {}
func (leaderFeed) Rewound(uint64)                   {}
func (leaderFeed) Recalled(uint64, uint32, []byte)  {}
func (leaderFeed) Scanned(_, _ uint64, _ []byte)    {}
func (leaderFeed) Deleted(uint64, int64)            {}
