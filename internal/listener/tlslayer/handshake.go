package tlslayer

import (
	"context"
	"crypto/tls"

	"github.com/rotamq/rota/netpoll"
)

// idleSize is about what an established connection keeps on the heap, and
// certificateSize what each certificate of the client adds, beyond its encoding.
const (
	idleSize        = 4 << 10
	certificateSize = 3 << 10
)

// A Server bounds the handshakes that compute at once, so that a storm of them
// leaves processors to the loops. One that waits for its client takes no place.
// It is safe for concurrent use.
type Server struct {
	// Handshakes that are under way have places of their own: behind a long line
	// of new ones they would time out, and their work would be lost.
	starting, finishing chan struct{}
}

// NewServer returns a Server that lets places handshakes start, and as many
// finish, at a time.
func NewServer(places int) *Server {
	return &Server{starting: make(chan struct{}, places), finishing: make(chan struct{}, places)}
}

// Accept shakes hands on socket, and returns the layer to push, with its size.
// It sets the socket's Certificate if the client's was verified.
func (s *Server) Accept(ctx context.Context, socket *netpoll.Socket, config *tls.Config) (_ netpoll.Layer, size int, _ error) {
	l := new(layer)
	l.conn = tls.Server(&l.pipe, config)
	h := &handshake{ctx: ctx, server: s, socket: socket, pipe: &l.pipe, line: s.starting}
	l.pipe.handshake = h
	err := l.conn.Handshake()
	h.leave()
	if sendErr := h.send(); err == nil {
		err = sendErr
	}
	if err != nil {
		return nil, 0, err
	}
	l.pipe, l.buffers = pipe{}, readBuffersOf(l.conn)
	l.buffers.release()

	state := l.conn.ConnectionState()
	if len(state.VerifiedChains) > 0 {
		chain := state.VerifiedChains[0]
		socket.Certificate, socket.Authority = chain[0], chain[len(chain)-1]
	}
	size = idleSize
	for _, certificate := range state.PeerCertificates {
		size += certificateSize + len(certificate.Raw)
	}
	return l, size, nil
}

type handshake struct {
	ctx    context.Context
	server *Server
	socket *netpoll.Socket
	pipe   *pipe
	line   chan struct{} // where it takes its next place
	place  chan struct{} // where it has one, or nil
}

// nextRecord gives crypto/tls one whole record at a time. So it reserves no
// memory for a claimed length, and what follows the handshake stays in the socket.
func (h *handshake) nextRecord() ([]byte, error) {
	input := h.socket.Unread()
	for len(input) < recordSize(input) {
		h.leave()
		err := h.send()
		if err == nil {
			input, err = h.socket.Peek(recordSize(input))
		}
		if err != nil {
			return nil, err
		}
	}
	if h.place == nil {
		select {
		case h.line <- struct{}{}:
			h.place = h.line
		case <-h.ctx.Done():
			return nil, h.ctx.Err()
		}
	}
	size := recordSize(input)
	h.socket.Discard(size)
	return input[:size], nil
}

func (h *handshake) leave() {
	if h.place != nil {
		<-h.place
		h.place = nil
	}
}

func (h *handshake) send() (err error) {
	if flight := h.pipe.take(); len(flight) > 0 {
		h.line = h.server.finishing
		_, err = h.socket.Write(flight)
	}
	return err
}
