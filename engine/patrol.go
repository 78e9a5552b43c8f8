package engine

import (
	"math"
	"slices"
)

// An errand is what a patrol takes out of a queue.
type errand uint8

const (
	errandExpire errand = iota // expired messages that are owed a notice
	errandMove                 // messages for Any that have a taker
	errandTrim                 // the oldest, down to the limit
	errandPurge                // all that were there when it began
	errandDelete               // before the queue goes, all that are owed something
)

var errands = [...]struct {
	only, with entryMarks // for Journal.Scan
	reason     DropReason
}{
	errandExpire: {markNotify, markNotify, DropExpired},
	errandMove:   {only: markMovable, with: markMovable},
	errandTrim:   {0, markNotify, DropEvicted},
	errandPurge:  {0, markNotify, DropDeleted},
	errandDelete: {markNotify | markMovable, markNotify | markMovable, DropDeleted},
}

// A patrol goes through a queue on disk, a scan at a time, and removes
// messages. The cache is emptied and the feed stopped meanwhile, so that no
// message can be both removed and delivered.
type patrol struct {
	sub    *subscription
	errand errand
	done   func(removed int64) // may be nil

	epoch   uint64          // it ends with the loop's
	out     map[uint64]bool // in flight when it began
	after   uint64
	quota   int64
	removed int64
	stayed  int64
	halted  bool // by a full subscription; the rest of the scan is ignored
}

// patrolOnce adds a patrol, unless one like it is to come or under way.
func (s *subscription) patrolOnce(e errand) {
	if !s.closed.Load() && s.draws() && !slices.ContainsFunc(s.feed.patrols, func(p *patrol) bool { return p.errand == e }) {
		s.patrol(e, nil)
	}
}

func (s *subscription) patrol(e errand, done func(removed int64)) {
	p := &patrol{sub: s, errand: e, done: done, epoch: s.loop.epoch}
	if s.feed.patrols = append(s.feed.patrols, p); len(s.feed.patrols) == 1 {
		p.begin()
	}
}

func (p *patrol) begin() {
	s := p.sub
	s.rewind()
	p.out = s.feed.stillOut
	s.loop.afterAllCommits(func() {
		switch p.quota = math.MaxInt64; p.errand {
		case errandTrim:
			p.quota = s.contract.Load().excess()
		case errandPurge:
			if s.part == nil { // a cluster's depth is that of all nodes' parts
				p.quota = s.contract.Load().depth.Load() - s.cachedFromQueue()
			}
		}
		p.step()
	})
}

func (s *subscription) cachedFromQueue() (n int64) {
	for position, e, _ := s.backlog.Next(0); e != nil; position, e, _ = s.backlog.Next(position + 1) {
		if e.kind == inQueue && e.counts() {
			n++
		}
	}
	return n
}

func (p *patrol) step() {
	s, l, how := p.sub, p.sub.loop, errands[p.errand]
	switch p.halted = false; {
	case p.over():
		p.end()
	case l.journal.Busy():
		l.halted = append(l.halted, p)
	default:
		l.journal.Scan(l.newToken(p), s.queue.Load(), p.after, uint8(how.only), uint8(how.with),
			p.errand == errandExpire, scanMessages, scanBytes)
	}
}

func (p *patrol) over() bool {
	s := p.sub
	return p.removed >= p.quota || p.epoch != s.loop.epoch || p.errand != errandDelete && !s.draws() ||
		p.errand != errandDelete && s.closed.Load() || p.errand == errandMove && s.connected()
}

func (p *patrol) scanned(id uint64, m *Message) {
	if p.halted || p.over() {
		return
	}
	if p.halted = !p.out[id] && !p.take(id, m); !p.halted {
		p.after = id
	}
}

// take reports false if the message must wait for room elsewhere.
func (p *patrol) take(id uint64, m *Message) bool {
	s, l, reason := p.sub, p.sub.loop, errands[p.errand].reason
	switch {
	case p.errand == errandMove:
		result := s.tryToMove(m, id, inQueue)
		if result == noTaker {
			p.stayed++
		}
		return result != takerFull
	case p.errand == errandDelete && m.Delivery == Any:
		if result := s.passOn(m, id, inQueue, true); result != noTaker {
			return result == passed
		}
	}
	if m != nil && !l.notify(s, m, reason, true) {
		return false
	}
	l.forget(s, id, inQueue)
	l.drop(s, reason, 1)
	delete(s.feed.failures, id)
	p.removed++
	return true
}

func (p *patrol) scanEnded(last uint64, more bool) {
	l := p.sub.loop
	switch {
	case p.halted || more && l.overBudget && p.errand == errandMove:
		// Not before the mail is in, as it carries some of the removals.
		l.afterAllMail(func() { l.halted = append(l.halted, p) })
	case more:
		p.after = last
		l.afterAllMail(p.step)
	default:
		p.end()
	}
}

func (p *patrol) end() {
	s, f := p.sub, p.sub.feed
	partial := p.over() || len(p.out) > 0
	s.loop.afterAllCommits(func() {
		if p.errand == errandMove {
			s.care.unseen = s.care.unseen || partial
			s.doneLooking(p.stayed)
		}
		if p.done != nil {
			p.done(p.removed)
		}
		if f.patrols = slices.Delete(f.patrols, 0, 1); len(f.patrols) > 0 {
			f.patrols[0].begin()
		}
		s.markDue()
	})
}
