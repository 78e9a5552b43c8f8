package partition

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// service is the Set's among a mesh's posts and streams.
	service = 10
	// Posts for a replica are dropped while inboxMost bytes wait, counting postOverhead for each.
	inboxMost    = 16 << 20
	postOverhead = 64
)

// A runner is a replica's goroutine, and its world.
type runner struct {
	*osFolders
	set     *Set
	replica *replica
	bell    chan struct{}
	tickDue atomic.Bool
	// resigned is closed once the replica has handed over, or has stopped.
	resigned chan struct{}
	err      error // of stopping

	mu         sync.Mutex
	inbox      []input
	inboxBytes int
}

// An input is a node's post, or else a call.
type input struct {
	from uint64
	post []byte
	call func()
}

func newRunner(s *Set, partition uint8) *runner {
	r := &runner{osFolders: &s.folders, set: s, bell: make(chan struct{}, 1), resigned: make(chan struct{})}
	r.replica = newReplica(partition, &s.options, s.observer, r, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	return r
}

func (r *runner) run() {
	resign := sync.OnceFunc(func() { close(r.resigned) })
	defer resign()
	var inputs []input
	ticked := time.Now()
	for {
		select {
		case <-r.set.ctx.Done():
			r.err = r.replica.stop()
			return
		case <-r.bell:
		}
		if plan := r.set.plan.Load(); plan != r.replica.plan {
			r.replica.setPlan(plan)
			ticked = time.Now() // opening a store is no sign of overload
		}
		r.mu.Lock()
		inputs, r.inbox, r.inboxBytes = r.inbox, inputs[:0], 0
		r.mu.Unlock()
		for _, in := range inputs {
			if in.call != nil {
				in.call()
			} else {
				r.replica.receive(in.from, in.post)
			}
		}
		clear(inputs)
		// A tick comes after the posts, so that a replica that was held up does not blame the others.
		if r.tickDue.Swap(false) {
			r.replica.flush()
			r.replica.tick(time.Since(ticked))
			ticked = time.Now()
		}
		resigning := r.set.resigning.Load()
		if resigning {
			r.replica.resign()
		}
		r.replica.flush()
		if resigning && r.replica.resigned() {
			resign()
		}
	}
}

func (r *runner) wake() {
	select {
	case r.bell <- struct{}{}:
	default:
	}
}

func (r *runner) deliver(in input) {
	r.mu.Lock()
	if in.call != nil || r.inboxBytes < inboxMost {
		r.inbox, r.inboxBytes = append(r.inbox, in), r.inboxBytes+len(in.post)+postOverhead
	}
	r.mu.Unlock()
	r.wake()
}

func (r *runner) post(node uint64, message []byte) bool {
	return r.set.mesh.Post(node, service, message)
}

func (r *runner) background(work, then func()) {
	r.set.running.Go(func() {
		work()
		r.deliver(input{call: then})
	})
}

func (s *Set) receivePost(from uint64, post []byte) {
	if len(post) == 0 {
		return
	}
	if r := s.runner(post[0]); r != nil {
		r.deliver(input{from: from, post: post})
	}
}
