package link

import (
	"bufio"
	"net"
	"time"
)

const (
	tlsRecord = 16 << 10
	flushAt   = 256 << 10
)

// A writer sends a session's frames on one connection. It never waits for more:
// what gathers during one system call goes out in the next.
type writer struct {
	session    *Session
	socket     *socket
	records    *bufio.Writer // lets small frames share a TLS record
	header     [headerSize]byte
	compressor compressor
}

func newWriter(s *Session, c *connection) *writer {
	return &writer{session: s, socket: c.socket, records: bufio.NewWriterSize(c.tls, tlsRecord)}
}

// run returns why it can write no more. Whoever closes the socket must signal
// the session's work.
func (w *writer) run() error {
	for !w.socket.closed.Load() {
		if cause := w.session.Err(); cause != nil {
			w.put(header{kind: frameEnd}, nil)
			_ = w.flush() // if this is lost, the next handshake tells the peer
			return cause
		}
		size := w.putChunks()
		if ack, ok := w.session.takeAck(size > 0); ok {
			size += w.put(ack, nil)
		}
		if size > 0 {
			if err := w.flush(); err != nil {
				return err
			}
		}
		if size < flushAt {
			<-w.session.work
		}
	}
	return net.ErrClosed
}

func (w *writer) putChunks() (size int) {
	for size < flushAt {
		h, chunk, ok := w.session.nextChunk()
		if !ok {
			break
		}
		body, packed := w.compressor.pack(chunk)
		if packed {
			h.kind, h.size = frameS2Chunk, len(body)
		}
		w.put(h, body)
		w.session.wrote(h, len(chunk))
		size += headerSize + len(chunk)
	}
	return size
}

// put leaves any error for flush, as bufio keeps it.
func (w *writer) put(h header, body []byte) int {
	_, _ = w.records.Write(h.appendTo(w.header[:0]))
	_, _ = w.records.Write(body)
	return headerSize + len(body)
}

func (w *writer) flush() error {
	if err := w.records.Flush(); err != nil {
		return err
	}
	start := time.Now()
	err := w.socket.flush()
	w.compressor.sent(start, time.Now())
	return err
}
