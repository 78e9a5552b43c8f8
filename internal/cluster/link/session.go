package link

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A Channel is one of a session's two ordered flows. Neither waits for the other.
type Channel uint8

// The channels.
const (
	Data Channel = iota
	Control

	channels = 2
)

const (
	// Window is how many unacknowledged bytes make a channel Full.
	Window = 4 << 20

	maxQueued = 1 << 30

	// An ack travels with the next write, or alone after this much or this long.
	ackWeight = Window / 8
	ackDelay  = 10 * time.Millisecond
)

// Why a session ends, beside Reset.
var (
	errClosed      = errors.New("this node is stopping")
	errRemoved     = errors.New("the node has left the cluster")
	errRestarted   = errors.New("the node has restarted")
	errPeerEnded   = errors.New("the node has ended its side of the session")
	errUnreachable = errors.New("the node has been out of reach for too long")
)

// A Session carries batches to and from one node, in order and exactly once,
// across any number of connections. No method waits for the network.
type Session struct {
	node    Node
	id      uint64 // the same on both sides
	version int

	wake     atomic.Pointer[func()]
	work     chan struct{} // rouses the writer
	ended    chan struct{}
	ackTimer *time.Timer

	partial [channels]*Batch // still arriving; the reader's, or the lane's while there is none

	mu        sync.Mutex // never held across I/O, a copy or a callback
	out       [channels]outbox
	in        [channels]inbox
	unacked   int // weight that is done with, and not yet acknowledged
	ackDue    bool
	dialed    bool // this side dialed the connection
	wasOnline bool
	lost      int // messages on Data that are not acknowledged
	err       error
	stats     Stats
}

// Stats describes a session.
type Stats struct {
	Connected      bool
	Since          time.Time // when Connected last changed
	Reconnects     int
	Version        int
	Sent, Received Traffic
	Buffered       int
	BufferedHigh   int
}

// Traffic counts one direction. Bytes that are sent again count again.
type Traffic struct {
	Messages  uint64 // on Data
	Bytes     uint64 // before compression
	WireBytes uint64 // after it
}

func newSession(node Node, id uint64, version int) *Session {
	s := &Session{node: node, id: id, version: version, work: make(chan struct{}, 1), ended: make(chan struct{})}
	s.stats.Version = version
	s.ackTimer = time.AfterFunc(ackDelay, s.sendAck)
	return s
}

// Node returns the peer, as it was when the session began.
func (s *Session) Node() Node { return s.node }

// SetWake sets what is called, from any goroutine, when a batch arrives, a
// channel stops being Full, or the session ends. It must not block. It is also
// called at once, for whatever came before.
func (s *Session) SetWake(wake func()) {
	s.wake.Store(&wake)
	s.notify()
}

func (s *Session) notify() {
	if wake := s.wake.Load(); wake != nil && *wake != nil {
		(*wake)()
	}
}

// NewBatch returns an empty batch to append to.
func (s *Session) NewBatch() *Batch { return newBatch(usualBatch) }

// Send takes b, even if the channel is Full. An empty batch is only freed.
func (s *Session) Send(channel Channel, b *Batch) {
	if len(b.B) == 0 && b.Messages == 0 {
		b.release()
		return
	}
	if cap(b.B) > 4*max(len(b.B), batchOverhead) {
		b = b.resized(len(b.B))
	}
	b.whole = b.B

	s.mu.Lock()
	out := &s.out[channel]
	var excess error
	switch {
	case len(b.B) > MaxBatch:
		excess = fmt.Errorf("a batch of %d bytes is over the limit of %d", len(b.B), MaxBatch)
	case out.weight+b.weight() > maxQueued:
		excess = fmt.Errorf("over %d bytes wait to be sent", maxQueued)
	}
	if channel == Data {
		s.lost += b.Messages - b.Spared
		s.stats.Sent.Messages += uint64(b.Messages)
	}
	ended := excess != nil && s.endLocked(excess)
	if s.err == nil {
		out.push(b)
		s.hold(cap(b.B))
	}
	s.mu.Unlock()

	signal(s.work)
	if ended {
		s.notify()
	}
}

// Full reports whether more than the Window is unacknowledged.
func (s *Session) Full(channel Channel) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out[channel].full()
}

// Poll returns the next batch, or nil. It is the caller's until Done, even if
// the session ends.
func (s *Session) Poll(channel Channel) *Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := &s.in[channel]; in.queue.len() > 0 {
		return in.queue.pop()
	}
	return nil
}

// Done frees a polled batch and acknowledges it. Call it in the order of Poll.
func (s *Session) Done(channel Channel, b *Batch) {
	b.B = b.whole
	s.mu.Lock()
	first := s.unacked == 0
	if s.err == nil {
		s.in[channel].done++
		s.in[channel].weight -= b.weight()
		s.unacked += b.weight()
		s.hold(-cap(b.B))
	}
	urgent := s.unacked >= ackWeight
	s.mu.Unlock()

	b.release()
	if urgent {
		s.sendAck()
	} else if first {
		s.ackTimer.Reset(ackDelay)
	}
}

// Buffered returns the bytes held, both ways. It is 0 once the session has ended.
func (s *Session) Buffered() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats.Buffered
}

// Lost returns the Messages, less the Spared, of the Data batches that are not acknowledged.
// After Down they never will be, though some may have arrived.
func (s *Session) Lost() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lost
}

// Stats returns the session's figures.
func (s *Session) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// Err returns why the session ended, or nil while it lives.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Reset ends the session on both sides, and drops what it holds. A fresh one
// follows while the node stays added.
func (s *Session) Reset(cause error) {
	if cause == nil {
		cause = errors.New("the session was reset")
	}
	s.mu.Lock()
	ended := s.endLocked(cause)
	s.mu.Unlock()
	if ended {
		signal(s.work)
		s.notify()
	}
}

func (s *Session) endLocked(cause error) bool {
	if s.err != nil {
		return false
	}
	// The writer may be reading a batch, so none goes back to the pool.
	s.err, s.out, s.in = cause, [channels]outbox{}, [channels]inbox{}
	s.stats.Buffered = 0
	s.setConnected(false)
	close(s.ended)
	return true
}

func (s *Session) setConnected(connected bool) {
	if s.stats.Connected != connected {
		s.stats.Connected, s.stats.Since = connected, time.Now()
	}
}

func (s *Session) hold(bytes int) {
	s.stats.Buffered += bytes
	s.stats.BufferedHigh = max(s.stats.BufferedHigh, s.stats.Buffered)
}

func (s *Session) sendAck() {
	s.mu.Lock()
	s.ackDue = true
	s.mu.Unlock()
	signal(s.work)
}

// signal rings a channel of capacity 1.
func signal(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
