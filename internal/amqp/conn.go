package amqp

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/outgate"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

// idleTimeout is what clients are told. As the standard advises, they get twice that.
const idleTimeout = 30 * time.Second

// A conn is one connection. It answers on the channel and handle numbers that
// the client chose, so one number names a session or link both ways.
type conn struct {
	peer
	hub    *Hub
	socket *netpoll.Conn

	closed    bool
	congested bool
	blocked   bool // as its consumers were last told
	suspended bool // no more frames are taken for now
	unsynced  bool // it has changed durable state since its last ticket

	aborted    *wire.Error // why, or nil
	claim      *meta.Claim // to its client ID, in a cluster
	claimEpoch uint64      // the lease under which the majority granted that, or 0

	sessions    map[uint16]*session
	lastSession *session // spares a run of frames the map; nil after any has ended
	links       int
	consumers   map[*consumer]bool // the attached ones
	lingering   map[*consumer]bool // detached, with deliveries still to settle

	transactions map[uint64]*transaction
	lastTxn      uint64
	undecided    int  // spread commits
	closingWaits bool // the next frame closes something, and must follow their answers

	publisher    engine.Publisher
	held         heldTransfers
	partialBytes int // of messages whose last frame has not come

	stalledBytes int // of deliveries that wait for a session window

	gate    *outgate.Gate // nil unless output waits for the disk
	answers []answer
	awaited uint64 // the newest ticket of which the engine will tell us

	since   time.Time
	heardAt time.Duration
	timer   netpoll.Timer
}

// open starts a connection whose open was in order, or returns nil.
func (h *Hub) open(socket *netpoll.Conn, p peer) netpoll.Handler {
	// A JMS client may send its open long after it has logged in.
	if err := cmp.Or(h.checkLogin(p.rights), h.checkClientID(p)); err != nil {
		h.logFault("refused a connection", p.clientID, socket.RemoteAddr(), err)
		socket.Wrote(appendRefusal(socket.Output(), err))
		return nil
	}
	c := &conn{
		peer: p, hub: h, socket: socket, since: h.sockets.Now(), heardAt: h.sockets.Uptime(),
		sessions:     make(map[uint16]*session),
		consumers:    make(map[*consumer]bool),
		lingering:    make(map[*consumer]bool),
		transactions: make(map[uint64]*transaction),
	}
	c.publisher.ClientID, c.publisher.Source = p.clientID, c
	h.containers[p.clientID] = append(h.containers[p.clientID], c)
	h.conns[c] = true
	h.engine.ChargeState(connOverhead)

	open := wire.Open{
		ContainerID:         []byte(containerID),
		MaxFrameSize:        wire.Some[uint32](frameSizeMax),
		ChannelMax:          wire.Some[uint16](sessionsMax - 1),
		IdleTimeoutMillis:   uint32(h.idleTimeout().Milliseconds()),
		OfferedCapabilities: capabilities,
		Properties:          oneEntry("product", wire.AppendString(nil, "Rota")),
	}
	c.wrote(open.Append(c.output()))
	c.timer.Target = c
	h.sockets.Schedule(&c.timer, c.pulse())
	c.debug("client connected", "version", "AMQP 1.0")
	return c
}

// Receive takes frames until the input ends or the connection is suspended.
func (c *conn) Receive(input []byte) (consumed int) {
	c.heardAt = c.hub.sockets.Uptime()
	for !c.closed && !c.suspended {
		frame, err := wire.Split(input[consumed:], frameSizeMax)
		if len(frame.Bytes) > 0 {
			if c.undecided > 0 && closes(frame) {
				c.closingWaits = true
				c.updateReading()
				break
			}
			consumed += len(frame.Bytes)
			err = c.handle(frame)
		} else if err == nil {
			break
		}
		if endsConnection(err) {
			c.abort(err)
		} else if err != nil {
			c.logFault("closed a connection", err)
			c.close(err)
		}
	}
	c.sendAnswers(c.hub.loop.Committed())
	return consumed
}

func closes(frame wire.Frame) bool {
	kind, _ := frame.Kind() // handle reports the error
	return kind == wire.KindDetach || kind == wire.KindEnd || kind == wire.KindClose
}

// handle returns only the errors that end the connection.
func (c *conn) handle(frame wire.Frame) *wire.Error {
	kind, err := frame.Kind()
	switch {
	case err != nil || kind == wire.KindNone:
		return err
	case kind == wire.KindOpen || frame.IsSASL():
		return wire.Errorf(wire.IllegalState, "%v is not allowed on an open connection", kind)
	case kind == wire.KindBegin:
		return c.onBegin(frame)
	case kind == wire.KindClose:
		return c.onClose(frame)
	}
	s := c.lastSession
	if s == nil || s.channel != frame.Channel() {
		if s = c.sessions[frame.Channel()]; s == nil {
			return wire.Errorf(wire.IllegalState, "%v came on channel %d, which has no session", kind, frame.Channel())
		}
		c.lastSession = s
	}
	switch kind {
	case wire.KindTransfer:
		return s.onTransfer(frame)
	case wire.KindDisposition:
		return s.onDisposition(frame)
	case wire.KindFlow:
		return s.onFlow(frame)
	case wire.KindAttach:
		return s.onAttach(frame)
	case wire.KindDetach:
		return s.onDetach(frame)
	default:
		return s.onEnd(frame)
	}
}

func (c *conn) onClose(frame wire.Frame) *wire.Error {
	if err := new(wire.Close).Decode(frame); err != nil {
		return err
	}
	c.debug("client disconnected")
	c.close(nil)
	return nil
}

// Congested implements netpoll.Handler.
func (c *conn) Congested(full bool) {
	c.congested = full
	c.updateRoom()
}

// updateRoom tells the engine whether new messages can be written.
func (c *conn) updateRoom() {
	if blocked := c.congested || c.aborted != nil || c.gate.Full() || c.stalledBytes >= stalledBytesMax; blocked != c.blocked {
		c.blocked = blocked
		for l := range c.consumers {
			l.updateRoom()
		}
	}
}

// updateReading suspends input while anything that it feeds is at its limit.
func (c *conn) updateReading() {
	suspend := c.aborted != nil || c.closingWaits || c.gate.Full() || len(c.answers) >= answersMax || c.heldTooMuch() || c.hub.assembly.holdsUp(c)
	if suspend == c.suspended || c.closed {
		return
	}
	if c.suspended = suspend; suspend {
		c.socket.Pause()
		return
	}
	c.heardAt = c.hub.sockets.Uptime()
	c.socket.Resume()
}

// Consumers lets the engine see that a paused publisher also drains a queue.
func (c *conn) Consumers() iter.Seq[*engine.Consumer] {
	return func(yield func(*engine.Consumer) bool) {
		for l := range c.allConsumers {
			if !yield(&l.room) {
				return
			}
		}
	}
}

func (c *conn) allConsumers(yield func(*consumer) bool) {
	for _, links := range []map[*consumer]bool{c.consumers, c.lingering} {
		for l := range links {
			if !yield(l) {
				return
			}
		}
	}
}

func (h *Hub) idleTimeout() time.Duration {
	return min(cmp.Or(h.options.MaxIdleTimeout, idleTimeout), idleTimeout)
}

// pulse is the time between calls of Fire. A timer may be a tick late.
func (c *conn) pulse() time.Duration {
	own := c.hub.idleTimeout() / 2
	pulse := min(cmp.Or(c.idleTimeout/3, own), own)
	if expires := c.rights.Expires(); !expires.IsZero() {
		return min(pulse, expires.Sub(c.hub.sockets.Now()))
	}
	return pulse
}

// Fire keeps both idle timeouts, and a token's expiry.
func (c *conn) Fire() {
	loop := c.hub.sockets
	if err := c.hub.checkLogin(c.rights); err != nil {
		c.expel(err)
		return
	}
	if c.socket.Paused() {
		c.heardAt = loop.Uptime()
	}
	if limit := 2 * c.hub.idleTimeout(); loop.Uptime()-c.heardAt > limit {
		c.expel(wire.Errorf(wire.ResourceLimitExceeded, "nothing was heard for %v, twice the idle timeout", limit))
		return
	}
	if c.idleTimeout != 0 && !c.congested {
		// Past the gate: a slow disk must not look like a dead server.
		c.socket.Wrote(append(c.socket.Output(), wire.Heartbeat...))
	}
	for _, s := range c.sessions {
		s.unsettled.Shrink()
	}
	loop.Schedule(&c.timer, c.pulse())
}

// Closed implements netpoll.Handler.
func (c *conn) Closed(cause error) {
	c.debug("connection lost", "cause", cause)
	c.close(nil)
}

// expel ends the connection for something that the client failed to do.
func (c *conn) expel(err *wire.Error) {
	c.hub.warn("disconnected a client", c.clientID, c.socket.RemoteAddr(), err)
	c.close(err)
}

// close ends the connection; err may be nil. The socket stays until the output
// that waits for the disk has gone out.
func (c *conn) close(err *wire.Error) {
	if c.closed {
		return
	}
	h := c.hub
	c.closed = true
	for _, s := range c.sessions {
		s.release()
	}
	h.loop.Withdraw(&c.publisher)
	c.abandonHeld()
	h.sockets.Cancel(&c.timer)
	h.engine.ChargeState(-connOverhead)
	delete(h.conns, c)
	if others := slices.DeleteFunc(h.containers[c.clientID], func(other *conn) bool { return other == c }); len(others) > 0 {
		h.containers[c.clientID] = others
	} else {
		delete(h.containers, c.clientID)
	}

	c.catchUp()
	c.releaseClaim()
	c.wrote((&wire.Close{Error: err}).Append(c.output()))
	if c.gate == nil {
		c.closeSocket()
	} else {
		h.closing[c] = true
		c.socket.Pause()
	}
}

func (c *conn) closeSocket() {
	delete(c.hub.closing, c)
	c.socket.Close()
}

func (c *conn) logFault(message string, err *wire.Error) {
	c.hub.logFault(message, c.clientID, c.socket.RemoteAddr(), err)
}

func (c *conn) debug(message string, args ...any) {
	if log := c.hub.options.Log; !c.closed && log.Enabled(context.Background(), slog.LevelDebug) {
		log.Debug(message, append([]any{"client", quietlog.Clip(c.clientID)}, args...)...)
	}
}
