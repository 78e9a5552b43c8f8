package link

import (
	"errors"
	"sync"
	"time"
)

// farewell is how long a blocked writer gets to say that the session has ended.
const farewell = 100 * time.Millisecond

// A pump moves a session's frames over one connection.
type pump struct {
	session *Session
	socket  *socket
	stopped chan struct{} // closed when both goroutines have finished

	once sync.Once
	err  error // the first cause
}

func startPump(s *Session, c *connection) *pump {
	p := &pump{session: s, socket: c.socket, stopped: make(chan struct{})}
	_ = c.socket.SetDeadline(time.Time{})
	c.socket.gather()
	written := make(chan struct{})
	go func() {
		defer close(written)
		// If only the write failed, the peer's last word may still be there to read.
		if err := newWriter(s, c).run(); s.Err() != nil {
			p.stop(err)
		}
	}()
	go func() {
		defer close(p.stopped)
		r := reader{session: s, from: c.tls}
		err := r.run()
		if errors.Is(err, errProtocol) || errors.Is(err, errPeerEnded) {
			s.Reset(err)
		}
		if s.Err() != nil {
			<-written // the writer has a last word
		}
		p.stop(err)
		<-written
	}()
	return p
}

func (p *pump) stop(cause error) {
	p.once.Do(func() {
		p.err = cause
		_ = p.socket.Close()
		signal(p.session.work)
	})
}

// finish waits for the pump of a session that has ended.
func (p *pump) finish() {
	_ = p.socket.SetDeadline(time.Now().Add(farewell))
	<-p.stopped
}
