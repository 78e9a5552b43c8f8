package shard

import (
	"bytes"
	"slices"
	"time"

	"github.com/rotamq/rota/internal/store"
)

const (
	// Beyond entriesAhead unanswered entries, parts gather until they make entryBytes.
	entriesAhead = 4
	entryBytes   = 256 << 10
)

// An entry is the parts that a stream proposes under one number.
type entry struct {
	header store.Header
	parts  int
	fences *store.Proposal // or nil
}

// heldControls wait until a stream has done so many parts.
type heldControls struct {
	after   uint64
	journal *Journal
	items   []byte
}

// A stream is this node's way to one partition.
type stream struct {
	*router
	partition uint8

	pipe    pipe // its node is 0 while no leader is known
	up      bool // the leader has answered
	upTicks int

	parts           []*part // unanswered, oldest first
	submitted, done uint64  // parts, in all epochs
	entries         []entry // cover the first of parts
	sealed          int     // the parts that they cover
	looseBytes      int     // of the other parts
	sentEntries     int     // on this pipe
	sentParts       int
	number          uint64 // of the newest entry
	fenced          *store.Proposal

	held    []heldControls
	queries []*query
	// A sync brings the events that the leader has so far.
	syncWanted, syncSent, synced uint64
}

func (st *stream) local() bool { return st.pipe.node == st.self }

// waits reports that an answer may have made way for something.
func (st *stream) waits() bool { return st.sealed < len(st.parts) || len(st.held)+len(st.queries) > 0 }

func (st *stream) write(kind itemKind, data []byte, numbers ...uint64) {
	st.pipe.out = appendItem(st.pipe.out, address{kind: kind, partition: st.partition}, data, numbers...)
}

func (st *stream) announce(j *Journal, kind itemKind, numbers ...uint64) {
	j.out.events = appendItem(j.out.events, address{kind: kind, partition: st.partition}, nil, numbers...)
}

// connect follows the leadership. l is nil unless this node has it.
func (st *stream) connect(l *leader) {
	node := st.self
	if l == nil {
		if node = st.store.options.Replicas.Leader(st.partition); node == st.self {
			node = 0 // not yet, or no more
		}
	}
	if node == st.pipe.node {
		return
	}
	st.restart(node)
	if l != nil {
		l.admit(node, st.pipe.id)
		st.comeUp()
	}
}

// restart ends the pipe, and begins one to a node.
func (st *stream) restart(node uint64) {
	if st.up {
		for _, j := range st.journals {
			st.announce(j, itemDown)
		}
	}
	st.serial++
	st.pipe = pipe{id: st.serial, node: node, out: emptied(st.pipe.out), mustSpeak: true}
	st.up, st.sentEntries, st.sentParts, st.held = false, 0, 0, nil
	// The journals now count the partition as behind, which is all that a sync is for.
	st.syncSent, st.synced = st.syncWanted, st.syncWanted
}

func (st *stream) comeUp() {
	st.up, st.upTicks = true, 0
	for _, j := range st.journals {
		st.introduce(j)
	}
	for queue := range st.watches {
		st.write(itemWatch, nil, queue)
	}
	for _, q := range st.queries {
		st.schedule(q)
	}
}

// introduce tells a journal of the pipe, if it is up.
func (st *stream) introduce(j *Journal) {
	if !st.up {
		return
	}
	st.announce(j, itemUp, st.pipe.id, flag(st.local()))
	if st.local() && st.upTicks >= ripeTicks {
		st.announce(j, itemRipe)
	}
}

func (st *stream) tick(beat bool) {
	st.upTicks++
	switch {
	case st.local():
		if st.upTicks == ripeTicks {
			for _, j := range st.journals {
				st.announce(j, itemRipe)
			}
		}
	case st.pipe.silentTicks >= streamSilenceTicks:
		st.restart(st.pipe.node)
	default:
		st.pipe.silentTicks++
		st.pipe.mustSpeak = st.pipe.mustSpeak || beat || !st.up
	}
}

func (st *stream) hear(from uint64, f *frame) {
	if from != st.pipe.node || f.pipe != st.pipe.id {
		return
	}
	wasUp := st.up
	if f.kind == frameToStream && !st.up && f.offset == 0 {
		st.comeUp()
	}
	if f.kind == frameEnd || !st.pipe.hear(f, st) {
		st.restart(from)
		st.pipe.mustSpeak = wasUp // one that is not ready is asked again at the next tick
	}
}

func (st *stream) add(p *part) {
	st.parts = append(st.parts, p)
	st.submitted++
	st.looseBytes += p.records.Size()
}

// addBarrier makes sure of an entry that is sealed after this call.
func (st *stream) addBarrier() {
	if st.epoch != 0 && st.sealed == len(st.parts) {
		st.add(new(part))
	}
}

// addControls passes on a part's controls, in the order of its journal.
func (st *stream) addControls(p *part) {
	if len(p.controls) == 0 || !st.up || p.pipe != st.pipe.id {
		return // the journal will say it all again
	}
	st.release()
	var after uint64
	if p.ordered {
		after = st.submitted
	}
	for _, h := range st.held {
		if h.journal == p.journal {
			after = max(after, h.after)
		}
	}
	if after <= st.done {
		st.pipe.out = append(st.pipe.out, p.controls...)
		return
	}
	st.held = append(st.held, heldControls{after, p.journal, bytes.Clone(p.controls)})
}

// release follows a rise of done.
func (st *stream) release() {
	st.held = slices.DeleteFunc(st.held, func(h heldControls) bool {
		if h.after <= st.done {
			st.pipe.out = append(st.pipe.out, h.items...)
		}
		return h.after <= st.done
	})
}

func (st *stream) send() {
	if !st.up {
		return
	}
	st.release()
	st.sendQueries()
	if st.syncSent < st.syncWanted {
		st.syncSent = st.syncWanted
		st.write(itemSync, nil, st.syncSent)
	}
	for (st.local() || st.pipe.backlog() < st.window) && (st.sentEntries < len(st.entries) || st.seal()) {
		e := &st.entries[st.sentEntries]
		proposals := st.proposed
		if e.fences != nil {
			proposals = append(proposals, e.fences)
		}
		for _, p := range st.parts[st.sentParts:][:e.parts] {
			proposals = append(proposals, &p.records)
		}
		start := len(st.pipe.out)
		out := beginItem(st.pipe.out, address{kind: itemEntry, partition: st.partition})
		st.pipe.out = endItem(store.AppendEntry(out, e.header, proposals...), start)
		st.proposed = cleared(proposals)
		st.sentEntries, st.sentParts = st.sentEntries+1, st.sentParts+e.parts
	}
}

// seal makes the next entry, if one is due.
func (st *stream) seal() bool {
	if st.sealed == len(st.parts) || len(st.entries) >= entriesAhead && st.looseBytes < entryBytes {
		return false
	}
	st.number++
	e := entry{header: store.Header{Node: st.self, Epoch: st.epoch, Number: st.number, Time: time.Now().UnixMilli()}}
	if fences := st.fences.current(st.self, st.store.options.Leases()); fences != st.fenced {
		e.fences, st.fenced = fences, fences
	}
	for size := 0; size < entryBytes && st.sealed < len(st.parts); st.sealed++ {
		partSize := st.parts[st.sealed].records.Size()
		size, st.looseBytes = size+partSize, st.looseBytes-partSize
		e.parts++
	}
	st.entries = append(st.entries, e)
	return true
}

func (st *stream) take(it item) {
	to, b := it.address(), it.body()
	switch to.kind {
	case itemApplied:
		st.answered(&b)
	case itemSynced:
		st.synced = b.number()
	case itemDepth:
		st.setDepth(st.partition, b.number(), int64(b.number()))
	case itemReply:
		st.replied(b.number(), &b)
	default:
		if int(to.loop) < len(st.journals) {
			out := &st.journals[to.loop].out
			out.events = append(out.events, it...)
		}
	}
}

// A verdict is what is known of an applied entry's refusals.
type verdict struct {
	uncertain bool // anything in it may have been refused
	owners    body // else these are the ones whose takes were
}

func (st *stream) answered(b *body) {
	epoch, number, lastRefused, exact := b.number(), b.number(), b.number(), b.flag()
	if epoch != st.epoch {
		return
	}
	entries, parts := 0, 0
	for ; entries < len(st.entries) && st.entries[entries].header.Number <= number; entries++ {
		e := &st.entries[entries]
		v := verdict{uncertain: e.header.Number <= lastRefused}
		if exact && e.header.Number == number {
			v.uncertain, v.owners = false, st.readResult(b)
		}
		for _, p := range st.parts[parts:][:e.parts] {
			p.finish(v)
		}
		parts += e.parts
	}
	st.entries, st.parts = dropFirst(st.entries, entries), dropFirst(st.parts, parts)
	st.sentEntries, st.sentParts = max(st.sentEntries-entries, 0), max(st.sentParts-parts, 0)
	st.sealed, st.done = st.sealed-parts, st.done+uint64(parts)
}

// readResult counts an entry's deletions, and returns its refused owners.
func (st *stream) readResult(b *body) (owners body) {
	count := b.count()
	owners = *b
	for range count {
		b.number()
	}
	owners = owners[:len(owners)-len(*b)]
	for len(*b) > 0 {
		queue, backlog := b.number(), int64(b.number())
		if sum, awaited := st.deleted[queue]; awaited {
			st.deleted[queue] = sum + backlog
		}
	}
	return owners
}

// abandon follows the end of an epoch.
func (st *stream) abandon() {
	for _, p := range st.parts {
		p.drop()
	}
	st.parts, st.entries = cleared(st.parts), cleared(st.entries)
	st.done, st.sealed, st.looseBytes, st.sentEntries, st.sentParts = st.submitted, 0, 0, 0, 0
	st.number, st.fenced = 0, nil
	st.failQueries()
}
