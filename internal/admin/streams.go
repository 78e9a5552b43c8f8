package admin

import (
	"net"
	"sync"
)

// A streamListener lets an HTTP server take connections that were made elsewhere.
type streamListener struct {
	addr    net.Addr
	streams chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newStreamListener(addr net.Addr) *streamListener {
	return &streamListener{addr: addr, streams: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *streamListener) offer(stream net.Conn) {
	select {
	case l.streams <- stream:
	case <-l.closed:
		_ = stream.Close()
	}
}

func (l *streamListener) Accept() (net.Conn, error) {
	select {
	case stream := <-l.streams:
		return stream, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *streamListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *streamListener) Addr() net.Addr { return l.addr }
