package shard

import (
	"time"

	"github.com/rotamq/rota/internal/store"
)

// Waits are counted in ticks, so that a process that was stopped does not blame its peers.
const (
	tickEvery  = 50 * time.Millisecond
	retryAfter = 5 * time.Millisecond // a post or a proposal that found no room

	beatTicks          = 5
	streamSilenceTicks = 40
	guestSilenceTicks  = 100
	fullTicks          = 40 // for which a node's word that it is full holds
	// ripeTicks let the former leader's acks and takes land before the new one feeds its own node.
	ripeTicks = 5
)

const (
	nodeWindow    = 2 << 20
	pipeWindowMin = 32 << 10
	pipeWindowMax = 512 << 10
)

// An inbox is what other goroutines have for the router.
type inbox struct {
	batches []*batch
	calls   []func()
	posts   []post
	results []appliedEntry
}

type post struct {
	from    uint64
	payload []byte
}

type appliedEntry struct {
	partition uint8
	store.Result
}

// A peer is another node.
type peer struct {
	post         []byte // the next
	refused      bool   // by the mesh, so that nothing is added to it
	refusedTicks int
	fullTicks    int
}

// The router is all that Store.mu guards.
type router struct {
	store  *Store
	self   uint64
	mesh   Posts
	window int // of a pipe

	journals []*Journal
	streams  []*stream
	leaders  []*leader // nil where another node leads
	peers    map[uint64]*peer

	epoch   uint64
	fences  fences
	watches map[uint64]*watch
	deleted map[uint64]int64 // backlogs so far, by queue

	serial   uint64 // of pipes and queries
	ticks    int
	ownFull  bool
	again    bool // work is left for another turn at once
	retry    bool // or for one after retryAfter
	spare    inbox
	proposed []*store.Proposal // scratch
}

func (r *router) init(s *Store) {
	count := s.options.Partitions
	*r = router{
		store: s, self: s.options.Self, window: min(max(nodeWindow/count, pipeWindowMin), pipeWindowMax),
		leaders: make([]*leader, count), peers: make(map[uint64]*peer),
		watches: make(map[uint64]*watch), deleted: make(map[uint64]int64),
		serial: uint64(time.Now().UnixNano()), // unlike those of the node's last run
	}
	for partition := range count {
		r.streams = append(r.streams, &stream{router: r, partition: uint8(partition)})
	}
}

func (s *Store) run() {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	retry := time.AfterFunc(retryAfter, s.ring)
	defer retry.Stop()
	for {
		ticked := false
		select {
		case <-s.closing:
			return
		case <-s.bell:
		case <-ticker.C:
			ticked = true
		}
		s.mu.Lock()
		if ticked {
			s.router.tick()
		}
		if s.turn(); s.router.retry {
			retry.Reset(retryAfter)
		}
		s.mu.Unlock()
	}
}

// turn needs mu.
func (s *Store) turn() {
	r := &s.router
	in := &r.spare
	s.inboxMu.Lock()
	s.inbox, *in = *in, s.inbox
	s.inboxMu.Unlock()
	r.again, r.retry = false, false

	// The epoch is read after the batches were taken, so none has a later one.
	r.follow(s.epoch())
	for _, p := range in.posts {
		r.receive(p)
	}
	for i := range in.results {
		if l := r.leaders[in.results[i].partition]; l != nil {
			l.applied(&in.results[i].Result)
		}
	}
	for _, b := range in.batches {
		r.accept(b)
	}
	for _, call := range in.calls {
		call()
	}
	if len(in.results) > 0 {
		r.checkFull()
	}
	*in = inbox{cleared(in.batches), cleared(in.calls), cleared(in.posts), cleared(in.results)}

	for partition, st := range r.streams {
		r.exchange(st, r.leaders[partition])
	}
	r.sendPosts()
	for _, j := range r.journals {
		r.settle(j)
		j.deliver()
	}
	if r.again {
		s.ring()
	}
}

func cleared[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// exchange does a partition's work. l may be nil.
func (r *router) exchange(st *stream, l *leader) {
	st.connect(l)
	st.send()
	if l == nil {
		return
	}
	own := l.guests[r.self]
	st.pipe.handOver(own)
	l.serve()
	done := st.done
	own.pipe.handOver(st)
	r.again = r.again || st.done != done && st.waits()
}

// follow drops all that is unanswered when an epoch ends.
func (r *router) follow(epoch uint64) {
	if epoch == r.epoch {
		return
	}
	r.epoch = epoch
	for _, st := range r.streams {
		st.abandon()
	}
}

func (r *router) tick() {
	r.ticks++
	beat := r.ticks%beatTicks == 0
	for partition, st := range r.streams {
		st.tick(beat)
		if l := r.leaders[partition]; l != nil {
			l.tick(beat)
		}
	}
	for _, p := range r.peers {
		p.fullTicks = max(p.fullTicks-1, 0)
		if p.refusedTicks++; p.refused && p.refusedTicks > streamSilenceTicks {
			p.post, p.refused = nil, false
		}
	}
	if r.checkFull(); beat && r.ownFull {
		r.greetAll()
	}
}

func (r *router) checkFull() {
	if full := r.store.options.Replicas.Full(); full != r.ownFull {
		r.ownFull = full
		r.greetAll()
	}
	full := r.ownFull
	for _, p := range r.peers {
		full = full || p.fullTicks > 0
	}
	r.store.full.Store(full)
}

// greetAll makes sure of a post to every node, which tells whether this one is full.
func (r *router) greetAll() {
	if leases := r.store.options.Leases(); leases != nil {
		for node, lease := range *leases {
			if node != r.self && lease.Leased {
				r.peer(node).begin()
			}
		}
	}
}

func (r *router) peer(node uint64) *peer {
	p := r.peers[node]
	if p == nil {
		p = new(peer)
		r.peers[node] = p
	}
	return p
}

// begin starts a post, unless there is one.
func (p *peer) begin() {
	if len(p.post) == 0 {
		p.post = append(p.post, 0)
	}
}

func (r *router) receive(p post) {
	if len(p.payload) == 0 {
		return
	}
	if from, full := r.peer(p.from), p.payload[0] != 0; full || from.fullTicks > 0 {
		from.fullTicks = int(flag(full)) * fullTicks
		r.checkFull()
	}
	for f, rest, ok := cutFrame(p.payload[1:]); ok && int(f.partition) < len(r.streams); f, rest, ok = cutFrame(rest) {
		if f.kind != frameToLeader {
			r.streams[f.partition].hear(p.from, &f)
		} else if l := r.leaders[f.partition]; l == nil || !l.hear(p.from, &f) {
			r.endPipe(p.from, f.partition, f.pipe)
		}
	}
}

func (r *router) endPipe(node uint64, partition uint8, id uint64) {
	if p := r.peer(node); !p.refused {
		p.begin()
		p.post = (&frame{kind: frameEnd, partition: partition, pipe: id}).append(p.post)
	}
}

// sendPosts sends at most one to each node, with the frames of all partitions.
func (r *router) sendPosts() {
	for partition, st := range r.streams {
		r.speak(&st.pipe, frameToLeader, st.partition)
		if l := r.leaders[partition]; l != nil {
			for _, g := range l.guestList {
				r.speak(&g.pipe, frameToStream, l.partition)
				r.again = r.again || g.woken.Load() && g.hasRoom()
			}
		}
	}
	for node, p := range r.peers {
		if len(p.post) == 0 {
			continue
		}
		p.post[0] = byte(flag(r.ownFull))
		if r.mesh.Post(node, service, p.post) {
			r.again = r.again || p.refused
			p.post, p.refused = emptied(p.post), false
			continue
		}
		if !p.refused {
			p.refused, p.refusedTicks = true, 0
		}
		// A full link clears soon. For one that is down, the ticks will do.
		r.retry = r.retry || p.refusedTicks < beatTicks
	}
}

func (r *router) speak(pi *pipe, kind frameKind, partition uint8) {
	if pi.node == 0 || pi.node == r.self {
		return
	}
	p := r.peer(pi.node)
	if p.refused {
		return
	}
	before := len(p.post)
	p.begin()
	begun := len(p.post)
	if p.post = pi.speak(p.post, kind, partition, r.window); len(p.post) == begun {
		p.post = p.post[:before]
	}
}
