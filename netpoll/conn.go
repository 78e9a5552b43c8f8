package netpoll

import (
	"net"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// lingerTime is how long a closed connection may take to read its last
// output. Closing at once with input unread would reset the socket and could
// destroy the packet that says why.
const lingerTime = 2 * time.Second

// A Handler speaks a protocol on one connection. Its methods run on the
// connection's loop, and never after Conn.Close.
type Handler interface {
	// Receive takes what it can of input and returns how many bytes that was.
	// The rest is offered again with more. The slice dies with the call.
	Receive(input []byte) (consumed int)
	// Congested reports that the socket has become full, or has drained. It
	// may be called from inside Conn.Wrote.
	Congested(full bool)
	// Closed reports that the connection ended other than by Conn.Close.
	Closed(cause error)
}

// A Conn is one connection, owned by its loop.
type Conn struct {
	loop *Loop
	out  *buffer // nil while there is nothing to send

	touched bool // in loop.touched
	pushed  bool // all of its output came of reading other connections
	full    bool // waiting for the socket to drain
	broken  bool // output goes nowhere
	closed  bool // the socket is gone, and fd may be someone else's
	reoffer bool // in loop.resumed
	muted   bool // removed from the poller's read set
	pauses  pauseReason

	expected int32 // size of the frame that c.in begins, or 0
	fd       int
	handler  Handler // nil once closed by either side
	socket   gnet.Conn
	server   *Server
	in       *buffer      // input not yet consumed, or nil
	stall    *stall       // nil unless output is lent or left over
	layers   *stack       // nil on a plain connection
	client   *net.TCPAddr // nil unless a proxy named it
}

// RemoteAddr is the client's address. It may be nil once the socket is gone.
func (c *Conn) RemoteAddr() net.Addr {
	if c.client != nil {
		return c.client
	}
	return c.socket.RemoteAddr()
}

// Close sends what output there is and closes the connection.
func (c *Conn) Close() {
	if c.handler != nil {
		c.handler = nil
		c.linger()
	}
}

func (c *Conn) linger() {
	c.pauses = 0
	c.applyPause()
	c.touch()
	c.loop.Schedule(&Timer{Target: (*lingering)(c)}, lingerTime)
}

// Abort is Close without the wait: output that the socket has not taken by the
// end of the turn is dropped.
func (c *Conn) Abort() {
	c.Close()
	c.loop.closing = append(c.loop.closing, c)
}

// lingering closes a socket whose peer has not hung up in time.
type lingering Conn

func (t *lingering) Fire() {
	c := (*Conn)(t)
	c.loop.closing = append(c.loop.closing, c)
}

// fail closes the connection and tells its handler why.
func (c *Conn) fail(cause error) {
	if handler := c.handler; handler != nil {
		c.Close()
		handler.Closed(cause)
	}
}

// hangUp follows the last byte of a closed connection.
func (c *Conn) hangUp() {
	if c.broken || unix.Shutdown(c.fd, unix.SHUT_WR) != nil {
		c.loop.closing = append(c.loop.closing, c)
	}
}

func (c *Conn) closeSocket() {
	if !c.closed {
		// An error here leaves nothing to undo: the descriptor is closed.
		_ = c.socket.EventLoop().Close(c.socket)
	}
}

func (c *Conn) onClosed(cause error) {
	c.closed, c.broken = true, true
	if handler := c.handler; handler != nil {
		c.handler = nil
		if cause == nil {
			cause = net.ErrClosed
		}
		handler.Closed(cause)
	}
	c.dropInput()
	c.dropOutput()
	if c.layers != nil {
		c.dropLayers()
	}
	c.server.release()
}
