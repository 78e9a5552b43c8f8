package partition

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rotamq/rota/internal/store"
)

// This file is the simulation's publishers and consumers, and what they may expect.

const (
	workQueue    = 1 // consumers compete for it
	archiveQueue = 2 // has every message, and is read at the end
)

var errLost = errors.New("an acknowledged write is lost")

// A label is a message's identity.
type label struct{ publisher, epoch, serial uint64 }

func (l label) payload() []byte {
	data := little.AppendUint64(little.AppendUint64(little.AppendUint64(nil, l.publisher), l.epoch), l.serial)
	return append(data, bytes.Repeat([]byte{byte(l.serial)}, int(l.serial*37%400))...)
}

type clients struct {
	streams    []*stream
	consumers  []*consumer
	publishing bool

	log       map[uint64]store.Header // by index, as any leader applied it
	leaders   map[uint64]uint64       // by term
	labels    map[uint64]label        // by ID, as any leader fed it
	acked     map[label]bool
	forbidden map[label]bool // made after their epoch's fence was acknowledged
	delivered map[label]bool
	lastAck   time.Duration
}

// A stream sends numbered batches until they are answered.
type stream struct {
	*sim
	node, epoch uint64
	answered    uint64
	pending     []batch
	sent        int // of pending
	resendAt    time.Duration
}

type batch struct {
	entry []byte
	done  func(holds []store.HoldInfo)
}

func (s *sim) newStream(node, epoch uint64) *stream {
	st := &stream{sim: s, node: node, epoch: epoch}
	s.streams = append(s.streams, st)
	return st
}

func (st *stream) add(p *store.Proposal, done func([]store.HoldInfo)) {
	header := store.Header{Node: st.node, Epoch: st.epoch, Number: st.answered + uint64(len(st.pending)) + 1, Time: st.options.Now().UnixMilli()}
	st.pending = append(st.pending, batch{store.AppendEntry(nil, header, p), done})
}

// send goes by a random node's word on who leads.
func (st *stream) send() {
	if st.now >= st.resendAt {
		st.sent, st.resendAt = 0, st.now+150*ms
	}
	asked := st.nodes[st.random.IntN(len(st.nodes))].replica
	if asked == nil || asked.leader.Load() == 0 || st.sent == len(st.pending) {
		return
	}
	leader, batches := st.nodes[asked.leader.Load()-1], slices.Clone(st.pending[st.sent:])
	st.sent = len(st.pending)
	st.transmit(func() {
		leader.after(0, func() {
			for _, b := range batches {
				leader.replica.proposals.add(leader.term, b.entry)
			}
		})
	})
}

func (st *stream) hear(number uint64, holds []store.HoldInfo) {
	for st.answered < number {
		b := st.pending[0]
		st.answered, st.pending, st.sent, st.resendAt = st.answered+1, st.pending[1:], max(st.sent-1, 0), st.now+150*ms
		b.done(holds)
	}
}

func (s *sim) startClients(publishers, consumers int) {
	s.clients = clients{
		publishing: true, log: map[uint64]store.Header{}, leaders: map[uint64]uint64{}, labels: map[uint64]label{},
		acked: map[label]bool{}, forbidden: map[label]bool{}, delivered: map[label]bool{},
	}
	for i := range publishers {
		p := &publisher{stream: s.newStream(uint64(100+i), 1), fencer: s.newStream(uint64(300+i), 1)}
		p.work()
	}
	for i := range consumers {
		c := &consumer{stream: s.newStream(uint64(200+i), 1)}
		s.consumers = append(s.consumers, c)
		c.work()
	}
}

type publisher struct {
	*stream
	fencer *stream
	serial uint64
}

func (p *publisher) work() {
	p.after(p.between(10*ms, 90*ms), p.work)
	if p.publishing && len(p.pending) < 8 {
		p.publish(p.stream)
	}
	if p.publishing && len(p.fencer.pending) == 0 && p.chance(0.1*p.chaos) {
		p.lapse()
	}
	p.send()
	p.fencer.send()
}

func (p *publisher) publish(st *stream) (labels []label) {
	var proposal store.Proposal
	for range 1 + p.random.IntN(4) {
		p.serial++
		l := label{st.node, st.epoch, p.serial}
		proposal.Append([]uint64{workQueue, archiveQueue}, 0, 0, nil, l.payload())
		labels = append(labels, l)
	}
	st.add(&proposal, func([]store.HoldInfo) {
		p.lastAck = p.now
		for _, l := range labels {
			p.acked[l] = true
		}
	})
	return labels
}

// lapse has another node fence the epoch. Unaware, the publisher goes on for a while.
func (p *publisher) lapse() {
	var fence store.Proposal
	old := p.stream
	fence.Fence(old.node, old.epoch)
	p.fencer.add(&fence, func([]store.HoldInfo) {
		p.note("fences")
		for _, l := range p.publish(old) {
			p.forbidden[l] = true
		}
		for i := range 5 {
			p.after(time.Duration(i)*200*ms, old.send)
		}
		p.stream = p.newStream(old.node, old.epoch+1)
	})
}

// A consumer delivers a message only once its Take has committed, as for QoS 2.
type consumer struct {
	*stream
	offers []uint64
	held   []store.HoldInfo
	slots  uint32
}

func (c *consumer) work() {
	c.after(c.between(10*ms, 60*ms), c.work)
	if len(c.pending) == 0 && len(c.offers)+len(c.held) > 0 {
		var p store.Proposal
		for _, hold := range c.held {
			p.Release(c.node, hold.Slot)
		}
		for _, id := range c.offers {
			c.slots++
			p.Take(workQueue, id, c.node, c.slots, 0)
		}
		c.offers = nil
		c.add(&p, c.deliver)
	}
	c.send()
}

func (c *consumer) deliver(holds []store.HoldInfo) {
	c.held = holds
	for _, hold := range holds {
		l := c.labels[hold.Message]
		if c.delivered[l] {
			c.failf("%+v is delivered twice", l)
		}
		c.delivered[l] = true
	}
}

func (n *simNode) LeaderChanged(uint8) {}

func (n *simNode) Lead(_ uint8, term uint64, s *store.Store) {
	n.note("leaders", n.ID, term)
	if other, taken := n.leaders[term]; taken {
		n.failf("nodes %d and %d both lead in term %d", other, n.ID, term)
	}
	newest := len(n.leaders) == 0 || term > slices.Max(slices.Collect(maps.Keys(n.leaders)))
	n.leaders[term] = n.ID
	for _, st := range n.streams {
		if at := s.PositionOf(st.node); newest && st.answered > 0 && (at.Epoch < st.epoch || at.Epoch == st.epoch && at.Number < st.answered) {
			n.failf("%w: node %d leads with stream %d at %+v, but %d of epoch %d was answered", errLost, n.ID, st.node, at, st.answered, st.epoch)
		}
	}
	n.term, n.journal = term, s.NewJournal(func() {})
	n.journal.Rewind(workQueue)
	n.journal.Request(workQueue, 1<<30, 1<<30)
	n.journal.Submit()
}

func (n *simNode) Unlead(uint8) {
	n.journal.Close()
	n.term, n.journal = 0, nil
}

func (n *simNode) Applied(_ uint8, results []store.Result) {
	for _, r := range results {
		if before, known := n.log[r.Index]; known && before != r.Header {
			n.failf("%w: entry %d was %+v and is now %+v", errLost, r.Index, before, r.Header)
		}
		n.log[r.Index] = r.Header
		if r.Refused {
			n.counts["refused takes"]++
		}
		switch r.Outcome {
		case store.Malformed:
			n.failf("entry %d is malformed", r.Index)
		case store.Fenced:
			n.counts["fenced batches"]++
		case store.Duplicate:
			n.counts["repeated batches"]++
			fallthrough
		case store.Applied:
			n.answer(r.Header)
		}
	}
}

func (n *simNode) answer(h store.Header) {
	i := slices.IndexFunc(n.streams, func(st *stream) bool { return st.node == h.Node && st.epoch == h.Epoch })
	holds, err := n.replica.store.Load().HoldsOf(h.Node)
	if st := n.streams[i]; err == nil && !n.halted {
		n.transmit(func() { st.hear(h.Number, holds) })
	}
}

func (n *simNode) serveFeeds() {
	if n.journal != nil {
		n.journal.Poll(feed{message: n.offer})
	}
}

// offer lends a message to one consumer, and often to more.
func (n *simNode) offer(id uint64, data []byte) {
	n.identify(id, data)
	for i, first := 0, n.random.IntN(len(n.consumers)); i < len(n.consumers); i++ {
		if c := n.consumers[i]; i == first || n.chance(0.3) {
			c.offers = append(c.offers, id)
		}
	}
}

func (s *sim) identify(id uint64, data []byte) label {
	l := label{little.Uint64(data), little.Uint64(data[8:]), little.Uint64(data[16:])}
	if before, known := s.labels[id]; known && before != l {
		s.failf("%w: message %d was %+v and is now %+v", errLost, id, before, l)
	}
	if !bytes.Equal(data, l.payload()) {
		s.failf("message %d is garbled", id)
	}
	if s.forbidden[l] {
		s.failf("%+v was written behind its fence", l)
	}
	s.labels[id] = l
	return l
}

type feed struct {
	store.Feed
	message func(id uint64, data []byte)
}

func (f feed) Message(_ []uint64, id uint64, data []byte) { f.message(id, data) }
func (feed) Behind(uint64, bool)                          {}
func (feed) Rewound(uint64)                               {}

// idle reports that only fenced batches are unanswered, and that the consumers have taken all.
func (s *sim) idle() bool {
	leader := s.leader()
	if leader == nil {
		return false
	}
	st := leader.replica.store.Load()
	if slices.ContainsFunc(s.streams, func(c *stream) bool { return len(c.pending) > 0 && st.PositionOf(c.node).Fence < c.epoch }) {
		return false
	}
	stats := st.Stats()
	return stats.Holds == 0 && stats.Backlog <= int64(len(s.delivered))
}

// audit stops the publishers, and compares what was acknowledged with what was
// delivered, and with what each replica has when it leads.
func (s *sim) audit() {
	s.publishing = false
	s.run(2 * time.Second) // for what is late
	s.await(time.Minute, "the consumers", func() bool { return s.whole() && s.idle() })
	for l := range s.acked {
		if !s.delivered[l] {
			s.failf("%w: %+v was never delivered", errLost, l)
		}
	}
	wanted := s.wanted()
	for i := range wanted {
		s.place(slices.Concat(wanted[i:], wanted[:i])...)
		for !s.readArchive(wanted[i]) {
			s.note("failed reads")
		}
	}
}

// readArchive gives up if the node stops leading, as it does on finding damage.
func (s *sim) readArchive(n *simNode) bool {
	s.await(time.Minute, "the preferred leader", func() bool { return s.leader() == n && s.whole() })
	term, journal := n.term, n.replica.store.Load().NewJournal(func() {})
	journal.Rewind(archiveQueue)
	journal.Request(archiveQueue, 1<<30, 1<<30)
	journal.Submit()
	read, last := 0, map[uint64]uint64{}
	s.await(time.Minute, "the archive", func() bool {
		if n.term != term {
			return true
		}
		journal.Poll(feed{message: func(id uint64, data []byte) {
			l := s.identify(id, data)
			if !s.delivered[l] || l.serial <= last[l.publisher] {
				s.failf("node %d has %+v after serial %d; delivered: %v", n.ID, l, last[l.publisher], s.delivered[l])
			}
			read, last[l.publisher] = read+1, l.serial
		}})
		return read == len(s.delivered)
	})
	journal.Close()
	return n.term == term
}
