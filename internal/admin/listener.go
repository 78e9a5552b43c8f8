package admin

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	acceptRetryDelay  = 100 * time.Millisecond
	acceptLogInterval = time.Minute
)

// A limitListener keeps the admin port from taking the broker's descriptors.
// Beyond the limit, one newcomer waits here and the rest in the kernel's backlog.
type limitListener struct {
	net.Listener
	limit      int
	log        *slog.Logger
	lastLogged time.Time // the accepting goroutine only

	mu      sync.Mutex
	changed sync.Cond
	idle    map[net.Conn]bool // has every open connection; true between requests
	closed  bool
}

func newLimitListener(listener net.Listener, limit int, log *slog.Logger) *limitListener {
	l := &limitListener{Listener: listener, limit: limit, log: log, idle: map[net.Conn]bool{}}
	l.changed.L = &l.mu
	return l
}

// Accept outlasts every error but its own closing: descriptors come back.
func (l *limitListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err == nil {
			return l.admit(conn)
		}
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if time.Since(l.lastLogged) > acceptLogInterval {
			l.lastLogged = time.Now()
			l.log.Warn("the admin port cannot accept connections; retrying", "error", err)
		}
		time.Sleep(acceptRetryDelay)
	}
}

// admit waits for room, and makes it at the cost of an idle connection, so that
// kept-alive ones cannot lock a health check out.
func (l *limitListener) admit(conn net.Conn) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.closed && len(l.idle) >= l.limit && !l.evictIdle() {
		l.changed.Wait()
	}
	if l.closed {
		conn.Close()
		return nil, net.ErrClosed
	}
	l.idle[conn] = false
	return conn, nil
}

func (l *limitListener) evictIdle() bool {
	for conn, idle := range l.idle {
		if idle {
			conn.Close()
			delete(l.idle, conn)
			return true
		}
	}
	return false
}

// track is the server's ConnState hook.
func (l *limitListener) track(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if state == http.StateClosed || state == http.StateHijacked {
		delete(l.idle, conn)
	} else if _, open := l.idle[conn]; open {
		l.idle[conn] = state == http.StateIdle
	}
	l.changed.Signal()
}

func (l *limitListener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.changed.Signal()
	return l.Listener.Close()
}
