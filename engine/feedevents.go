package engine

import "slices"

// feedEvents is a Loop as its journal sees it.
type feedEvents Loop

func (events *feedEvents) Committed(ticket uint64) {
	l := (*Loop)(events)
	if l.cluster != nil {
		ticket = l.heldBack(ticket)
	}
	l.committed = ticket
	done := 0
	for ; done < len(l.commitWaiters) && l.commitWaiters[done].ticket <= ticket; done++ {
		l.commitWaiters[done].waiter.OnCommit()
	}
	l.commitWaiters = slices.Delete(l.commitWaiters, 0, done)
}

func (l *Loop) decode(data []byte) *Message {
	if mustDecode(&l.view, data); l.view.addressed() {
		l.view.unaddress() // by the node that stored it
	}
	return &l.view
}

func (events *feedEvents) Message(queues []uint64, id uint64, data []byte) {
	l := (*Loop)(events)
	m := l.decode(data)
	for _, queue := range queues {
		s := l.feeds[queue]
		if s == nil || s.feed.rewinds > 0 {
			continue
		}
		s.feed.messages--
		s.feed.bytes -= len(data)
		s.markDue()
		s.fed(m, id)
	}
	l.endRouting()
}

func (events *feedEvents) Behind(queue uint64, behind bool) {
	if s := events.feeds[queue]; s != nil && s.feed.rewinds == 0 {
		if s.feed.behind = behind; !behind {
			s.feed.stillOut = nil
		}
		s.reschedule()
	}
}

func (events *feedEvents) Rewound(queue uint64) {
	if stale := events.staleRewinds; stale[queue] > 0 {
		if stale[queue]--; stale[queue] == 0 {
			delete(stale, queue)
		}
	} else if s := events.feeds[queue]; s != nil && s.feed.rewinds > 0 {
		s.feed.rewinds--
	}
}

func (events *feedEvents) Recalled(owner uint64, slot uint32, data []byte) {
	l := (*Loop)(events)
	switch r := l.recalls[owner]; {
	case r == nil:
	case data == nil:
		r.Recalled(slot, nil)
	default:
		r.Recalled(slot, l.decode(data))
		l.endRouting()
	}
}

// withQueue runs f on the loop that has the queue. News of one that is not
// being fed may come to any loop.
func (l *Loop) withQueue(queue uint64, f func(*subscription)) {
	for _, peer := range l.engine.loops {
		l.call(peer, func() {
			if s := peer.feeds[queue]; s != nil {
				f(s)
			}
		})
	}
}

func (events *feedEvents) Expired(queue uint64, count int64) {
	l := (*Loop)(events)
	l.stats.Dropped[DropExpired] += uint64(count)
	l.withQueue(queue, func(s *subscription) { s.countDrops(DropExpired, uint64(count)) })
}

func (events *feedEvents) Lapsed(queue uint64) {
	(*Loop)(events).withQueue(queue, func(s *subscription) { s.patrolOnce(errandExpire) })
}

// A scanner takes the results of one Journal.Scan.
type scanner interface {
	// scanned gets nil for a message whose data was not asked for.
	scanned(id uint64, m *Message)
	scanEnded(last uint64, more bool)
}

// What one scan may bring.
const (
	scanMessages = 1024
	scanBytes    = 1 << 20
)

func (l *Loop) newToken(s scanner) uint64 {
	l.lastToken++
	l.scans[l.lastToken] = s
	return l.lastToken
}

func (events *feedEvents) Scanned(token, id uint64, data []byte) {
	l := (*Loop)(events)
	switch s := l.scans[token]; {
	case s == nil: // it ended with the lease
	case data == nil:
		s.scanned(id, nil)
	default:
		s.scanned(id, l.decode(data))
	}
}

func (events *feedEvents) ScanEnded(token, last uint64, more bool) {
	if s := events.scans[token]; s != nil {
		delete(events.scans, token)
		s.scanEnded(last, more)
	}
}

func (events *feedEvents) Deleted(queue uint64, backlog int64) {
	l := (*Loop)(events)
	if s := l.deleting[queue]; s != nil {
		delete(l.deleting, queue)
		l.stats.Dropped[DropDeleted] += uint64(backlog)
		l.logEnded(s, backlog)
	}
}

// Moved implements ClusterFeed.
func (events *feedEvents) Moved() {
	(*Loop)(events).reread(func(s *subscription) bool { return s.feed.scope == DrawLed })
}

// Refused implements ClusterFeed.
func (events *feedEvents) Refused(owner uint64) {
	if refused := events.refusers[owner]; refused != nil {
		refused()
	}
}
