package mqtt

import (
	"errors"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/mqtt/packet"
	"github.com/rotamq/rota/internal/quietlog"
)

var errCannotRetain = packet.Errorf(packet.ImplementationSpecific, "%v, so it cannot keep a retained message", engine.ErrNoMajority)

// These end or refuse a connection so that its client tries again, here or on another node.
var (
	errNoMajority  = unavailable(engine.ErrNoMajority.Error())
	errConflict    = unavailable(engine.ErrConflict.Error())
	errUnconfirmed = unavailable("the cluster's majority has not confirmed the client ID")
	errNotLoaded   = unavailable("the session could not be brought to this node in time")
	errMoved       = unavailable("the session has moved")
	errRaced       = unavailable("another node gave out the same message at the same moment")
	errShadows     = unavailable("the client ID has a stored session that this connection did not end")
)

func unavailable(cause string) *packet.Error {
	return packet.Errorf(packet.ServerUnavailable, "%s", cause)
}

// retryable returns the error that ends a connection for one of the engine's, or nil.
func retryable(err error) *packet.Error {
	switch {
	case errors.Is(err, engine.ErrNoMajority):
		return errNoMajority
	case errors.Is(err, engine.ErrConflict):
		return errConflict
	}
	return nil
}

// A host is what a hub has in addition in a cluster.
type host struct {
	journal *shard.Journal
	guests  map[*conn]*guest // the open connections that have a claim
	// closing has the closed connections whose output waits, with their sessions' IDs.
	closing map[*conn]uint64
	// tenures has the stored sessions. A new one's is 0 until it is committed.
	tenures map[*session]uint64
	ending  map[uint64]bool // IDs of sessions whose deletion is not yet committed
	chores  int             // waiting for a commit
	wills   []func()        // other nodes', waiting for the lease
	loader
}

func newHost(h *Hub) *host {
	host := &host{
		journal: h.journal.(*shard.Journal), guests: map[*conn]*guest{}, closing: map[*conn]uint64{},
		tenures: map[*session]uint64{}, ending: map[uint64]bool{},
		loader: loader{wanted: map[string]bool{}, greetings: map[string]chan struct{}{}},
	}
	host.retry.Target = (*retrier)(h)
	return host
}

// leased is false from the moment that the lease is lost, which the loop learns only with its next turn.
func (h *Hub) leased() bool {
	return h.loop.Leased() && h.loop.Epoch() == h.options.Catalog.Epoch()
}

func (h *Hub) leasedIn(epoch uint64) bool { return h.leased() && h.loop.Epoch() == epoch }

type chore struct {
	host *host
	run  func()
}

func (c chore) OnCommit() {
	c.host.chores--
	c.run()
}

// afterCommit calls run once all that the loop has written is committed, or given up with the lease.
func (h *Hub) afterCommit(run func()) {
	h.host.chores++
	h.loop.AwaitCommit(h.journal.Ticket(), chore{h.host, run})
}

// PublishWill is meta.Hooks.PublishWill. Any goroutine may call it.
func (s *Server) PublishWill(clientID string, stored []byte, done func()) {
	h := s.hubs[s.engine.LoopFor(clientID)]
	var publish func()
	publish = func() {
		gone := h.blankSession(clientID)
		if err := gone.restoreWill(stored[1:], stored[0]&recordWillExpires != 0); err != nil {
			h.logLostWill(clientID, err)
		} else {
			gone.publishWill()
		}
		epoch := h.loop.Epoch()
		h.afterCommit(func() {
			if h.leasedIn(epoch) {
				done()
			} else {
				h.whenLeased(publish)
			}
		})
	}
	h.sockets.Do(func() { h.whenLeased(publish) })
}

func (h *Hub) whenLeased(publish func()) {
	h.host.wills = append(h.host.wills, publish)
	h.proceed()
}

func (h *Hub) logLostWill(clientID string, cause error) {
	h.log.Warn("dropped the will of another node's client", "client", quietlog.Clip(clientID), "cause", cause)
}

// proceed starts the work that needs the lease, or looks again later.
func (h *Hub) proceed() {
	switch host := h.host; {
	case h.stopping: // it is left for the other nodes
	case h.leased():
		for _, publish := range host.wills {
			publish()
		}
		host.wills = nil
		h.startLoad()
	case len(host.wills)+len(host.wanted) > 0:
		h.sockets.Schedule(&host.retry, retryTime)
	}
}

type retrier Hub

func (r *retrier) Fire() { (*Hub)(r).proceed() }
