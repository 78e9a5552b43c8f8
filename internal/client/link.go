package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// closeTimeout bounds each wait of a connection that is ending.
const closeTimeout = 2 * time.Second

// A link is the socket under a Paho client. It adds what neither client has: a
// packet trace, a round trip on demand, and a goodbye that loses nothing.
type link struct {
	net.Conn
	sync.Mutex // held for a whole packet by writers that need several writes; Paho 5 looks for it

	trace func(format string, args ...any)

	reader   *bufio.Reader // Paho's reading goroutine only
	incoming frameScanner  // likewise

	writeMu  sync.Mutex
	outgoing frameScanner
	muted    bool // after DISCONNECT or a failed write

	pings, pongs atomic.Int64
	ponged       chan struct{}

	// alive ends with the connection; its cause says why.
	alive context.Context
	end   context.CancelCauseFunc
}

func newLink(conn net.Conn, trace func(string, ...any)) *link {
	l := &link{Conn: conn, trace: trace, reader: bufio.NewReader(conn), ponged: make(chan struct{}, 1)}
	l.alive, l.end = context.WithCancelCause(context.Background())
	l.outgoing.found = func(first byte, length int) {
		l.tracePacket("sending", first, length)
		if first>>4 == packets.PINGREQ {
			l.pings.Add(1)
		}
	}
	l.incoming.found = func(first byte, length int) {
		l.tracePacket("received", first, length)
		if first>>4 == packets.PINGRESP {
			l.pongs.Add(1)
			signal(l.ponged)
		}
	}
	return l
}

// signal wakes the reader of a channel that has room for one, without waiting.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *link) tracePacket(verb string, first byte, length int) {
	if first>>4 == packets.PUBLISH {
		l.trace("%s PUBLISH (d%d, q%d, r%d, %d bytes)", verb, first>>3&1, first>>1&3, first&1, length)
	} else {
		l.trace("%s %s", verb, packetNames[first>>4])
	}
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.reader.Read(p)
	l.incoming.scan(p[:n])
	return n, err
}

// Write hides failures from Paho, which would close the socket before reading
// the DISCONNECT that explains them. The reading side ends the link instead.
func (l *link) Write(p []byte) (int, error) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if !l.muted {
		l.outgoing.scan(p)
		if _, err := l.Conn.Write(p); err != nil {
			l.muted = true
			time.AfterFunc(closeTimeout, func() { l.lose(err) })
		}
	}
	return len(p), nil
}

func (l *link) send(packet []byte) {
	l.Lock()
	defer l.Unlock()
	_, _ = l.Write(packet)
}

func (l *link) lose(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the broker closed it")
	}
	l.end(fmt.Errorf("connection lost: %w", err))
}

// explain prefers the reason for a lost connection to the error that the loss
// caused, which Paho can return a moment earlier.
func (l *link) explain(ctx context.Context, err error) error {
	select {
	case <-l.alive.Done():
		return context.Cause(l.alive)
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(closeTimeout):
		return err
	}
}

// roundTrip returns once the broker has read all that was sent before. It is
// the only sign that a QoS 0 message did not get the connection closed.
func (l *link) roundTrip(ctx context.Context) error {
	// A link that is muted counts no ping, and must not look answered.
	want := l.pings.Load() + 1
	l.send([]byte{packets.PINGREQ << 4, 0})
	for want = max(want, l.pings.Load()); l.pongs.Load() < want; {
		select {
		case <-l.ponged:
		case <-l.alive.Done():
			return context.Cause(l.alive)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// leave sends disconnect and lets the broker close first. Closing with unread
// input would reset the connection, and the last acknowledgements could be lost.
func (l *link) leave(disconnect []byte) {
	defer l.Close()
	if l.alive.Err() != nil {
		return
	}
	// Closing frees a writer that is stuck with the locks. A WebSocket would overwrite a deadline.
	stuck := time.AfterFunc(closeTimeout, func() { l.Close() })
	l.Lock()
	l.writeMu.Lock()
	if !l.muted {
		l.muted = true
		l.outgoing.scan(disconnect)
		_, _ = l.Conn.Write(disconnect)
	}
	l.writeMu.Unlock()
	l.Unlock()
	if conn, ok := l.Conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite()
	}
	stuck.Stop()
	select {
	case <-l.alive.Done():
	case <-time.After(closeTimeout):
	}
}
