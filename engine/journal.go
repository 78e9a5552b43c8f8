package engine

// Journal is for the protocol's own records, which share the engine's batches.
// Submit, Poll and the queue methods are the engine's.
func (l *Loop) Journal() Journal { return l.journal }

// Committed is the newest ticket that is durable.
func (l *Loop) Committed() uint64 { return l.committed }

// A CommitWaiter is told when a ticket is durable.
type CommitWaiter interface{ OnCommit() }

type commitWaiter struct {
	ticket uint64
	waiter CommitWaiter
}

// AwaitCommit calls w once Committed has reached a ticket just taken.
func (l *Loop) AwaitCommit(ticket uint64, w CommitWaiter) {
	l.commitWaiters = append(l.commitWaiters, commitWaiter{ticket, w})
}

// A Recaller takes back messages that it left in holds.
type Recaller interface {
	// Recalled gets nil for a hold with no message. m dies with the call.
	Recalled(slot uint32, m *Message)
}

// SetRecaller directs the answers to an owner's Journal.Recall; nil ignores them.
func (l *Loop) SetRecaller(owner uint64, r Recaller) {
	if r == nil {
		delete(l.recalls, owner)
		return
	}
	l.recalls[owner] = r
}

// submit hands the open batch to the store.
func (l *Loop) submit() {
	if len(l.retainedChanges) > 0 {
		l.submitWithRetained()
		return
	}
	l.journal.Submit()
}

// SetRefuser directs ClusterFeed.Refused for an owner; nil ignores it.
func (l *Loop) SetRefuser(owner uint64, refused func()) {
	if refused == nil {
		delete(l.refusers, owner)
		return
	}
	l.refusers[owner] = refused
}

// forget removes an entry's message from the store. Any loop may call it.
func (l *Loop) forget(s *subscription, id uint64, kind entryKind) {
	switch kind {
	case inQueue:
		l.journal.Ack(s.queue.Load(), id)
	case lentStored:
		l.journal.Ack(s.part.inbox.queue(), id)
	case inHold:
		l.journal.Release(s.queue.Load(), uint32(id))
	case onLoan:
		if owner := s.loop.loanOwner.Load(); owner != 0 { // or its epoch is over
			l.journal.Release(owner, loanSlot(id))
		}
	}
}

// append writes to l's open batch.
func (s *subscription) append(l *Loop, m *Message) {
	l.head = m.AppendHead(l.head[:0])
	l.journal.Append([]uint64{s.durableQueue()}, m.ExpiresAt, uint8(m.marks()), l.head, m.Payload)
}

// afterAllCommits runs f once the store has all that any loop has written so far.
func (l *Loop) afterAllCommits(f func()) {
	l.afterAllMail(func() { l.AwaitCommit(l.journal.Ticket(), commitFunc(f)) })
}

type commitFunc func()

func (f commitFunc) OnCommit() { f() }
