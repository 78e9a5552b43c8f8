package engine

import "slices"

// feedEvents is a Loop as its journal sees it.
type feedEvents Loop

func (events *feedEvents) Committed(ticket uint64) {
	l := (*Loop)(events)
	l.committed = ticket
	done := 0
	for ; done < len(l.commitWaiters) && l.commitWaiters[done].ticket <= ticket; done++ {
		l.commitWaiters[done].waiter.OnCommit()
	}
	l.commitWaiters = slices.Delete(l.commitWaiters, 0, done)
}

func (l *Loop) decode(data []byte) *Message {
	mustDecode(&l.view, data)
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
	if s := events.feeds[queue]; s != nil {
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

// Expired may come to any loop, so each is asked whether the queue is its own.
func (events *feedEvents) Expired(queue uint64, count int64) {
	l := (*Loop)(events)
	l.stats.Dropped[DropExpired] += uint64(count)
	for _, peer := range l.engine.loops {
		l.call(peer, func() {
			if s := peer.feeds[queue]; s != nil {
				s.countDrops(DropExpired, uint64(count))
			}
		})
	}
}

func (events *feedEvents) Deleted(queue uint64, backlog int64) {
	l := (*Loop)(events)
	if s := l.deleting[queue]; s != nil {
		delete(l.deleting, queue)
		l.reportEnded(s, backlog)
	}
}
