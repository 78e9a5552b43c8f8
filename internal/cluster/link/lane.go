package link

import (
	"errors"
	"sync/atomic"
	"time"
)

var (
	errSilent   = errors.New("the connection fell silent")
	errReplaced = errors.New("the node has moved to another connection")
)

// A lane keeps one session with a peer alive, and one connection under it.
type lane struct {
	peer     *peer
	purpose  purpose
	up, down func(*Session)

	session    atomic.Pointer[Session] // from Up to Down; written by run
	candidates chan candidate
	redial     redialer

	// These are run's alone.
	pump   *pump  // nil without a connection
	quiet  int    // heartbeats since anything came. A pause of this process adds only one.
	next   uint64 // the leader's next session. It is proposed until the leader has begun it.
	serial uint64 // of the last proposal that the follower took
}

// A candidate is a connection for a lane. A follower's has the leader's proposal.
type candidate struct {
	*connection
	proposal proposal
}

// offer hands c to the lane.
func (l *lane) offer(c *connection) {
	offered := candidate{connection: c}
	if !l.peer.leads {
		keep := closeOnCancel(l.peer.ctx, c.socket)
		err := readRecord(c.tls, &offered.proposal)
		keep()
		if err != nil { // as when the leader has picked another
			c.close()
			return
		}
	}
	select {
	case l.candidates <- offered:
	case <-l.peer.ctx.Done():
		c.close()
	}
}

func (l *lane) run() {
	heartbeat := time.NewTicker(l.peer.mesh.tuning.heartbeat)
	defer heartbeat.Stop()
	for l.peer.ctx.Err() == nil {
		var stopped, ended <-chan struct{}
		if l.pump != nil {
			stopped = l.pump.stopped
		}
		if s := l.session.Load(); s != nil {
			ended = s.ended
		}
		select {
		case c := <-l.candidates:
			l.consider(c)
		case <-stopped:
			l.disconnect(nil)
		case <-ended:
			l.end(nil)
		case <-heartbeat.C:
			l.beat()
		case <-l.peer.ctx.Done():
		}
	}
	l.end(l.peer.cause())
}

func (l *lane) beat() {
	s, tuning := l.session.Load(), l.peer.mesh.tuning
	if s == nil {
		return
	}
	l.quiet++
	if l.pump != nil && l.pump.socket.heard.Swap(false) {
		l.quiet = 0
	}
	switch silence := time.Duration(l.quiet) * tuning.heartbeat; {
	case l.pump == nil && silence >= tuning.expiry:
		l.end(errUnreachable)
	case l.pump != nil && silence >= tuning.silence:
		l.disconnect(errSilent)
	default:
		s.sendAck()
	}
}

func (l *lane) consider(c candidate) {
	if l.peer.leads && l.pump != nil || !l.peer.leads && c.proposal.Serial <= l.serial {
		c.close()
		return
	}
	l.disconnect(errReplaced)
	if s := l.session.Load(); s != nil && s.Err() != nil {
		l.end(nil)
	}
	agree := l.follow
	if l.peer.leads {
		agree = l.lead
	}
	keep := closeOnCancel(l.peer.ctx, c.socket)
	id, theirs, err := agree(c)
	if !keep() || err != nil {
		c.close()
		return
	}
	l.connect(c.connection, id, theirs)
}

// lead proposes a session, and returns the follower's choice.
func (l *lane) lead(c candidate) (id uint64, theirs [channels]position, err error) {
	serial := l.peer.mesh.serial.Add(1)
	if l.next == 0 {
		l.next = serial
	}
	ours := proposal{Serial: serial, Next: l.next}
	if s := l.session.Load(); s != nil {
		ours.Current, ours.Received = s.id, s.positions()
	}
	if err := writeRecord(c.tls, ours); err != nil {
		return 0, theirs, err
	}
	var chosen choice
	if err := readRecord(c.tls, &chosen); err != nil {
		return 0, theirs, err
	}
	if chosen.Session == ours.Next {
		l.next = 0
	} else if chosen.Session != ours.Current || chosen.Session == 0 {
		return 0, theirs, violation("it chose a session that was not proposed")
	}
	return chosen.Session, chosen.Received, nil
}

// follow answers the leader's proposal. It may have begun the proposed Next
// already, if its last answer was lost.
func (l *lane) follow(c candidate) (id uint64, theirs [channels]position, err error) {
	l.serial = c.proposal.Serial
	ours := choice{Session: c.proposal.Next}
	if s := l.session.Load(); s != nil && (s.id == c.proposal.Current || s.id == c.proposal.Next) {
		ours = choice{Session: s.id, Received: s.positions()}
	}
	if ours.Session == c.proposal.Current {
		theirs = c.proposal.Received
	}
	return ours.Session, theirs, writeRecord(c.tls, ours)
}

// connect puts the session of that id on c, and begins it if it is new.
func (l *lane) connect(c *connection, id uint64, theirs [channels]position) {
	s := l.session.Load()
	fresh := s == nil || s.id != id
	if fresh {
		l.end(errPeerEnded)
		s = newSession(l.peer.node(), id, c.version)
	}
	if err := s.attach(theirs, c.dialed); err != nil {
		s.Reset(err)
		c.close()
		return
	}
	l.session.Store(s)
	l.pump, l.quiet = startPump(s, c), 0
	l.redial.connected()
	if fresh {
		l.up(s)
	} else {
		l.note("cluster link resumed")
	}
}

// disconnect stops the pump, if there is one, and leaves the session.
func (l *lane) disconnect(cause error) {
	if l.pump == nil {
		return
	}
	l.pump.stop(cause)
	<-l.pump.stopped
	if s := l.pump.session; s.Err() == nil {
		s.detach()
		l.note("cluster link interrupted", "cause", l.pump.err)
	}
	l.pump, l.quiet = nil, 0
	l.redial.disconnected()
}

// end takes the session down, if there is one. An earlier cause stands.
func (l *lane) end(cause error) {
	s := l.session.Load()
	if s == nil {
		return
	}
	s.Reset(cause)
	if l.pump != nil {
		l.pump.finish()
		l.disconnect(nil)
	}
	s.ackTimer.Stop()
	s.partial = [channels]*Batch{}
	l.session.Store(nil)
	l.down(s)
}

// note logs for the session's lane alone, since the other fares the same.
func (l *lane) note(message string, args ...any) {
	if l.purpose == forSession {
		l.peer.mesh.log.Info(message, append([]any{"node", l.peer.node().Name}, args...)...)
	}
}
