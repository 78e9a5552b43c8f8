package engine

import (
	"math"
	"unicode/utf8"

	"github.com/rotamq/rota/ring"
)

// NoticePrefix starts the topic of a failure notice, and the message's own follows.
const NoticePrefix = "$SYS/failed/"

// A Notice says why a message could not be delivered, and to which subscription.
type Notice struct {
	Reason       string
	Subscription Key // zero if none matched
}

const reasonNoSubscriber = "no-subscriber"

var noticeReasons = [dropReasons]string{
	DropQueueFull: "evicted", DropStoreFull: "evicted", DropEvicted: "evicted", DropExpired: "expired",
	DropRejected: "rejected", DropTooLarge: "rejected", DropSessionEnded: "deleted", DropDeleted: "deleted",
	DropRedeliveryLimit: "redelivery-limit",
}

// A casualty is a message that a subscription has lost, and that is owed a
// notice or another subscription. That waits for the end of the turn, since a
// loss can come in the middle of routing another message.
type casualty struct {
	sub    *subscription // nil if it is not known
	reason DropReason
	passes bool // to another subscription, if one matches
	// With an entry the message stays in flight meanwhile, so that its removal
	// and its notice are in one batch. Without one, message is a reference to it.
	position uint64
	message  ref
}

// discard drops an entry, in whatever state it is.
func (s *subscription) discard(position uint64, reason DropReason) {
	if e, _ := s.backlog.At(position); e.kind.lent() {
		s.giveBack(position, Expired) // an inbox discards for no other reason
		return
	}
	s.fell(casualty{sub: s, reason: reason, position: position})
}

// bequeath is discard for an entry of a subscription that has ended.
func (s *subscription) bequeath(position uint64) {
	e, _ := s.backlog.At(position)
	if e.kind == inQueue && s.mirror() != nil {
		// Its home's last patrol sees to all that is in the queue, if the catalog lets that end.
		s.withdraw(position)
		s.finish(position, e)
		return
	}
	s.fell(casualty{sub: s, reason: DropDeleted, position: position, passes: e.marks&markMovable != 0})
}

func (s *subscription) fell(c casualty) {
	s.withdraw(c.position)
	if e, _ := s.backlog.At(c.position); c.passes || e.marks&markNotify != 0 || c.reason == DropRedeliveryLimit {
		s.failing++
		// A copy's original goes with it, and an ended subscription's queue after it.
		s.loop.casualties.add(c, e.marks&markCopy != 0 || e.kind.stored() && s.feed != nil && s.closed.Load())
		return
	}
	s.dropEntry(c.position, c.reason)
}

func (s *subscription) dropEntry(position uint64, reason DropReason) {
	e, _ := s.backlog.At(position)
	// The store counts what is in a queue when that goes.
	if reason != DropDeleted || e.kind != inQueue || s.loop.feeds[s.queue.Load()] == s {
		s.loop.drop(s, reason, 1)
	}
	if e.marks&markCopy == 0 {
		s.loop.forget(s, e.id, e.kind)
	}
	s.finish(position, e)
}

// orphan takes a message that came after the subscription ended.
func (s *subscription) orphan(m *Message, e entry) {
	e.ref, e.marks = s.loop.share(m), m.marks()
	s.bequeath(s.push(&e, ring.InFlight))
}

// lose drops a message that is in no backlog, and is pooled or being routed. s
// may be nil, or another loop's.
func (l *Loop) lose(s *subscription, m *Message, reason DropReason) {
	l.noteLoss(s, m, reason, false)
}

func (l *Loop) noteLoss(s *subscription, m *Message, reason DropReason, urgent bool) {
	if s == nil {
		l.stats.Dropped[reason]++
	} else {
		l.drop(s, reason, 1)
	}
	if m.Notify == Yes {
		l.messageBytes += entryOverhead
		l.casualties.add(casualty{sub: s, reason: reason, message: l.share(m)}, urgent)
	}
}

// Fail counts a message lost after Take, and sends its notice if it asks for
// one, in the batch that is open. member may be nil.
func (l *Loop) Fail(member *Member, m *Message, reason DropReason) {
	var s *subscription
	if member != nil {
		s = member.sub
	}
	pooled := l.copyMessage(m)
	l.noteLoss(s, pooled.open(new(Message)), reason, true)
	l.release(pooled)
}

// bury returns the size of the message.
func (l *Loop) bury(c casualty) int {
	s := c.sub
	if c.message.slab != nil {
		l.notify(s, c.message.open(&l.buried), c.reason, false)
		l.release(c.message)
		l.messageBytes -= entryOverhead
		return int(c.message.size)
	}
	e, _ := s.backlog.At(c.position)
	lost := *e
	m := lost.open(&l.buried)
	switch {
	case c.passes && s.passOn(m, lost.id, lost.kind, false) == passed:
		s.failing--
		s.finish(c.position, &lost)
	case l.notify(s, m, c.reason, true):
		s.failing--
		s.dropEntry(c.position, c.reason)
	default:
		l.casualties.waiting = append(l.casualties.waiting, c)
	}
	return int(lost.size)
}

// notify publishes m's notice, if one is due. If it mayWait, it reports false
// instead when a subscription that wants the notice is full.
func (l *Loop) notify(s *subscription, m *Message, reason DropReason, mayWait bool) bool {
	if m.notice || m.Notify != Yes && reason != DropRedeliveryLimit {
		return true
	}
	n := Notice{Reason: noticeReasons[reason]}
	if s != nil {
		n.Subscription = s.key
	}
	notice, matches := l.makeNotice(m, n)
	if m.QoS == 0 {
		l.route("", notice, matches, unadmitted)
		return true
	}
	for _, target := range matches {
		if mayWait && target.full.Load() && !target.turnsAway() && !l.excludes(target, "", notice) {
			target.noteWaiting("")
			return false
		}
	}
	l.route("", notice, matches, replacement)
	return true
}

// makeNotice returns m's notice and who it is for, both valid until the next call.
func (l *Loop) makeNotice(m *Message, n Notice) (*Message, []*subscription) {
	l.noticeTopic = append(append(l.noticeTopic[:0], NoticePrefix...), m.Topic...)
	// No protocol could carry a longer topic.
	l.noticeTopic = trimTopic(l.noticeTopic, math.MaxUint16)
	notice := &l.notice
	*notice = Message{Topic: l.noticeTopic, QoS: m.QoS, Format: m.Format, notice: true, origin: m.origin, sender: m.sender}
	if len(l.matcher.Match(notice.Topic)) == 0 {
		return notice, nil
	}
	notice.Properties, notice.Payload = l.engine.options.Codec.Annotate(l.index, m, n)
	return notice, l.match("", notice)
}

// trimTopic cuts between characters.
func trimTopic(topic []byte, size int) []byte {
	if len(topic) <= size {
		return topic
	}
	for !utf8.RuneStart(topic[size]) {
		size--
	}
	return topic[:size]
}
