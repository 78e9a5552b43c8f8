package link

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	firstPause = 25 * time.Millisecond
	lastPause  = time.Second

	// complainAfter is how many dials in a row may fail before that is logged.
	complainAfter = 8
)

// A redialer is what a lane tells the goroutine that dials for it.
type redialer struct {
	online  atomic.Bool
	changed chan struct{} // the connection is lost, or the address is new
}

func (r *redialer) connected() { r.online.Store(true) }

func (r *redialer) disconnected() {
	r.online.Store(false)
	signal(r.changed)
}

// keepDialing dials whenever the lane has no connection. The leader goes first,
// so that both seldom dial at once. It too pauses if it has only just dialed,
// which bounds the rate of connections that break as soon as they are made.
func (l *lane) keepDialing() {
	pause, failures := firstPause, 0
	var dialed time.Time
	for {
		var due <-chan time.Time
		if !l.redial.online.Load() {
			wait := pause/2 + rand.N(pause/2)
			if l.peer.leads {
				wait -= min(wait, time.Since(dialed))
			} else {
				wait += firstPause
			}
			due = time.After(wait)
		}
		select {
		case <-l.peer.ctx.Done():
			return
		case <-l.redial.changed:
			pause, failures = firstPause, 0
			continue
		case <-due:
		}
		if l.redial.online.Load() {
			continue
		}
		err := l.dial()
		dialed, pause = time.Now(), min(2*pause, lastPause)
		if err == nil || l.peer.mesh.refusals.report(err, l.peer.node().Addr) {
			continue
		}
		if failures++; failures == complainAfter && l.purpose == forSession {
			node := l.peer.node()
			l.peer.mesh.log.Warn("cluster link cannot reach a node", "node", node.Name, "address", node.Addr, "cause", err)
		}
	}
}

// dial returns an error unless the node answered, and all is well or soon will be.
func (l *lane) dial() error {
	s := l.session.Load() // the answer says nothing of one that begins later
	c, err := l.peer.dial(l.peer.ctx, l.purpose, 0)
	switch {
	case err == nil:
		l.offer(c)
		return nil
	case errors.Is(err, errNotAdded):
		err = errPeerEnded
	case !errors.Is(err, errRestarted):
		return err
	}
	if s != nil {
		s.Reset(err)
	}
	return nil
}
