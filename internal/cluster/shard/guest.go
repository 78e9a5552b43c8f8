package shard

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/rotamq/rota/internal/store"
)

// A caller is whom a store's event answers: a loop, and its own number for the call.
type caller struct {
	loop   uint16
	serial uint64
}

// A guest is a leader's end of a pipe. It has a journal of its own, so that a
// slow node holds up only its own feeds.
type guest struct {
	*leader
	pipe    pipe
	journal *store.Journal
	woken   atomic.Bool

	unproposed [][]byte
	// Answers follow the events that the store had when they were made. Those
	// that could not yet each wait for a mark.
	answers []byte
	marked  [][]byte

	opens, recalls []caller          // oldest first
	scans          map[uint64]caller // by the store's token
	tokens         uint64
	recipients     []recipient // scratch
}

type recipient struct {
	loop  uint16
	queue uint64
}

func (g *guest) write(kind itemKind, loop uint16, data []byte, numbers ...uint64) {
	g.pipe.out = appendItem(g.pipe.out, address{kind, g.partition, loop}, data, numbers...)
}

func (g *guest) take(it item) {
	from, b := it.address(), it.body()
	switch from.kind {
	case itemEntry:
		g.offer(g, b)
	case itemSync:
		g.answers = appendItem(g.answers, address{kind: itemSynced}, nil, b.number())
	case itemAttend:
		g.attend(g, from.loop, b.number(), b.number(), false)
	case itemOpen:
		if queue := b.number(); g.attend(g, from.loop, queue, b.number(), true) {
			g.opens = append(g.opens, caller{from.loop, b.number()})
			g.journal.Resume(queue, b.number())
		}
	case itemRequest:
		queue := b.number()
		if _, fed := g.feeds(queue); fed {
			g.journal.Request(queue, int(b.number()), int(b.number()))
		}
	case itemLeave:
		g.leave(g, from.loop, b.number())
	case itemScan:
		g.tokens++
		g.scans[g.tokens] = caller{from.loop, b.number()}
		g.journal.Scan(g.tokens, b.number(), b.number(), uint8(b.number()), uint8(b.number()), b.flag(), int(b.number()), int(b.number()))
	case itemRecall:
		g.recalls = append(g.recalls, caller{from.loop, b.number()})
		g.journal.Recall(b.number(), uint32(b.number()))
	case itemWatch:
		g.watch(g, b.number())
	case itemUnwatch:
		g.unwatch(g, b.number())
	case itemQuery:
		serial := b.number()
		g.startQuery(serial, bytes.Clone(b))
	}
}

// feeds reports whether the guest has the queue's feed, and for which loop.
func (g *guest) feeds(queue uint64) (loop uint16, ok bool) {
	d := g.drawers[queue]
	return d.loop, d.guest == g && d.fed
}

// answer tells how far the stream has come. result is that of the newest entry, or nil.
func (g *guest) answer(at store.Position, result *store.Result) {
	start := len(g.answers)
	out := beginItem(g.answers, address{kind: itemApplied}, at.Epoch, at.Number, at.LastRefused, flag(result != nil))
	if result != nil {
		out = appendNumbers(appendNumbers(out, uint64(len(result.RefusedOwners))), result.RefusedOwners...)
		for _, d := range result.Deleted {
			out = appendNumbers(out, d.Queue, uint64(d.Backlog))
		}
	}
	g.answers = endItem(out, start)
}

func (g *guest) hasRoom() bool { return g.pipe.backlog() < g.window }

func (g *guest) serve(mayAnswer bool) {
	// The store wakes a journal after its events, and before it reports their entry.
	drained := !g.woken.Load()
	if !drained && g.hasRoom() {
		g.woken.Store(false)
		g.journal.Poll(g)
		drained = !g.woken.Load()
	}
	switch {
	case len(g.answers) == 0 || !mayAnswer:
	case drained && len(g.marked) == 0:
		g.pipe.out, g.answers = append(g.pipe.out, g.answers...), g.answers[:0]
	default:
		g.marked, g.answers = append(g.marked, g.answers), nil
		mark(g.journal)
	}
	g.journal.Submit()
}

// Message implements store.Feed, as do the methods below. It sends one copy to each loop.
func (g *guest) Message(queues []uint64, id uint64, data []byte) {
	left := g.recipients[:0]
	for _, queue := range queues {
		if loop, ok := g.feeds(queue); ok {
			left = append(left, recipient{loop, queue})
		}
	}
	for g.recipients = left; len(left) > 0; {
		loop, count := left[0].loop, 0
		for _, r := range left {
			count += int(flag(r.loop == loop))
		}
		start := len(g.pipe.out)
		out := beginItem(g.pipe.out, address{itemMessage, g.partition, loop}, id, uint64(count))
		left = slices.DeleteFunc(left, func(r recipient) bool {
			if r.loop == loop {
				out = appendNumbers(out, r.queue)
			}
			return r.loop == loop
		})
		g.pipe.out = endItem(append(out, data...), start)
	}
}

func (g *guest) Behind(queue uint64, behind bool) {
	if loop, ok := g.feeds(queue); ok {
		g.write(itemBehind, loop, nil, queue, flag(behind))
	}
}

func (g *guest) Rewound(queue uint64) {
	g.write(itemOpened, g.opens[0].loop, nil, queue, g.opens[0].serial)
	g.opens = g.opens[1:]
}

func (g *guest) Recalled(_ uint64, _ uint32, data []byte) {
	g.write(itemRecalled, g.recalls[0].loop, data, g.recalls[0].serial, flag(data != nil))
	g.recalls = g.recalls[1:]
}

func (g *guest) Scanned(token, id uint64, data []byte) {
	c := g.scans[token]
	g.write(itemScanned, c.loop, data, c.serial, id, uint64(g.replica.TimeOf(id).UnixMilli()), flag(data != nil))
}

func (g *guest) ScanEnded(token, last uint64, more bool) {
	if token == markToken {
		g.pipe.out = append(g.pipe.out, g.marked[0]...)
		g.marked = dropFirst(g.marked, 1)
		return
	}
	c := g.scans[token]
	delete(g.scans, token)
	g.write(itemScanEnded, c.loop, nil, c.serial, last, flag(more))
}

func (g *guest) Committed(uint64)      {}
func (g *guest) Deleted(uint64, int64) {}
