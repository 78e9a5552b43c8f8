package amqp

import (
	"errors"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/outgate"
)

// These end a connection so that its client tries again, here or on another node.
// Qpid JMS fails over when a connection is closed, but not when a link or a message is refused.
var (
	errNoMajority  = wire.Errorf(wire.ConnectionForced, "%v", engine.ErrNoMajority)
	errConflict    = wire.Errorf(wire.ConnectionForced, "%v", engine.ErrConflict)
	errUnconfirmed = wire.Errorf(wire.ConnectionForced, "the cluster's majority has not confirmed this connection's client ID; connect again")
)

// retryable returns the error that ends a connection for one of the engine's, or nil.
func retryable(err error) *wire.Error {
	switch {
	case errors.Is(err, engine.ErrNoMajority):
		return errNoMajority
	case errors.Is(err, engine.ErrConflict):
		return errConflict
	}
	return nil
}

func endsConnection(err *wire.Error) bool {
	return err == errNoMajority || err == errConflict || err == errUnconfirmed
}

// LoseLease aborts the connections that use durable state. It must come before
// the journal lets pass the tickets that it has given up.
func (h *Hub) LoseLease() {
	for c := range h.conns {
		if c.usesDurable() {
			c.abort(errNoMajority)
			c.finishAbort()
		}
	}
	for c := range h.closing {
		c.abort(errNoMajority)
		c.finishAbort()
	}
	for _, sc := range h.commits {
		sc.abandon()
		h.journal.(*shard.Journal).Forget(sc.owner) // its holds are the janitor's now
	}
	clear(h.queues) // the making of one may have been lost
}

func (c *conn) usesDurable() bool {
	if c.unsynced || c.undecided > 0 || c.awaited > c.hub.loop.Committed() {
		return true
	}
	for l := range c.allConsumers {
		if l.stores {
			return true
		}
	}
	return false
}

// abort ends the connection without the output that waits, which speaks of what
// may never be in force. It only silences the connection and leaves the rest for
// later, so it may be called in the middle of anything.
func (c *conn) abort(err *wire.Error) {
	if c.aborted != nil || c.closed && c.gate == nil {
		return
	}
	c.aborted, c.gate = err, outgate.New()
	c.gate.AwaitFlag(new(bool)) // which nothing sets
	c.updateRoom()
	c.updateReading()
	c.hub.warn("disconnected a client", c.clientID, c.socket.RemoteAddr(), err)
	c.hub.sockets.Do(c.finishAbort)
}

func (c *conn) finishAbort() {
	if c.gate == nil {
		return
	}
	c.close(c.aborted)
	c.gate, c.answers = nil, nil
	c.wrote((&wire.Close{Error: c.aborted}).Append(c.output()))
	c.closeSocket()
}
