package link

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const maxStreams = 64

// The opener of a stream sends a record with the service, and gets one of these.
const (
	streamAccepted uint8 = iota
	streamNoService
	streamTooMany
)

var (
	errUnknownNode    = errors.New("it is not a member of the cluster")
	errNoService      = errors.New("it does not offer that service")
	errTooManyStreams = fmt.Errorf("%d streams with it are open already", maxStreams)
	errNoCallback     = errors.New("it did not call back in time")
)

// OnStream sets the handler of a service's streams. Each call has a goroutine of
// its own. The handler must see that the stream is closed, and may pass it on.
func (m *Mesh) OnStream(service uint8, handle func(from uint64, stream net.Conn)) {
	m.streamHandlers[service].Store(&handle)
}

// Open connects to a service of a node. ctx bounds only the opening. A stream
// does not resume, and its end may look like EOF when it breaks, so the service
// must mark its own ends. It is closed when the node is removed.
func (m *Mesh) Open(ctx context.Context, to uint64, service uint8) (net.Conn, error) {
	p := m.peer(to)
	if p == nil {
		return nil, fmt.Errorf("cannot open a stream to node %x: %w", to, errUnknownNode)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.ctx, func() { cancel(p.cause()) })()
	stream, err := p.open(ctx, service)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("cannot open a stream to node %q: %w", p.node().Name, err)
	}
	return stream, nil
}

func (p *peer) open(ctx context.Context, service uint8) (net.Conn, error) {
	c, err := p.reach(ctx)
	if err != nil {
		return nil, err
	}
	s, ok := p.newStream(c)
	defer closeOnCancel(ctx, s)()
	verdict := streamTooMany
	if ok {
		if err = writeRecord(s, service); err == nil {
			err = readRecord(s, &verdict)
		}
	}
	switch {
	case err != nil:
	case verdict == streamAccepted:
		_ = s.SetDeadline(time.Time{})
		return s, nil
	case verdict == streamTooMany:
		err = errTooManyStreams
	default:
		err = errNoService
	}
	_ = s.Close()
	return nil, err
}

// reach gets a new connection in the direction that is known to work.
func (p *peer) reach(ctx context.Context) (*connection, error) {
	s := p.lanes[forPosts].session.Load()
	if s == nil || !s.answered() || s.Full(Control) {
		return p.dial(ctx, forStream, 0)
	}
	call, answer := p.mesh.serial.Add(1), make(chan *connection, 1)
	p.calls.Store(call, answer)
	s.Send(Control, &Batch{B: binary.BigEndian.AppendUint64(nil, call)})

	ctx, cancel := context.WithTimeoutCause(ctx, p.mesh.tuning.handshake, errNoCallback)
	defer cancel()
	select {
	case c := <-answer:
		return c, nil
	case <-ctx.Done():
		if _, waiting := p.calls.LoadAndDelete(call); !waiting {
			(<-answer).close()
		}
		return nil, context.Cause(ctx)
	}
}

func (p *peer) callBack(request []byte) {
	if len(request) != 8 {
		return
	}
	call := binary.BigEndian.Uint64(request)
	p.mesh.goroutines.Go(func() {
		if c, err := p.dial(p.ctx, forCallback, call); err == nil {
			p.serveStream(c)
		}
	})
}

func (p *peer) calledBack(call uint64, c *connection) {
	if answer, waiting := p.calls.LoadAndDelete(call); waiting {
		answer.(chan *connection) <- c
	} else {
		c.close()
	}
}

func (p *peer) serveStream(c *connection) {
	s, ok := p.newStream(c)
	var service uint8
	err := readRecord(s, &service)
	handle, verdict := p.mesh.streamHandlers[service].Load(), streamAccepted
	if !ok {
		verdict = streamTooMany
	} else if handle == nil {
		verdict = streamNoService
	}
	if err != nil || writeRecord(s, verdict) != nil || verdict != streamAccepted {
		_ = s.Close()
		return
	}
	_ = s.SetDeadline(time.Time{})
	go (*handle)(p.node().ID, s)
}

type stream struct {
	net.Conn
	close func() error
}

func (s *stream) Close() error { return s.close() }

// newStream counts c among the peer's streams until it is closed, and says
// whether it is within the limit.
func (p *peer) newStream(c *connection) (s *stream, ok bool) {
	keep := closeOnCancel(p.ctx, c.socket)
	return &stream{c.tls, sync.OnceValue(func() error {
		keep()
		p.streams.Add(-1)
		c.close()
		return nil
	})}, p.streams.Add(1) <= maxStreams
}
