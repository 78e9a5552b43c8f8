package netpoll

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"net"
	"slices"
)

// A Setup runs before the Greeter, on its goroutine and under its deadline. It
// reads what comes before the protocol, and pushes layers. If it returns false
// the connection is closed.
type Setup func(context.Context, *Socket) bool

// A Socket is a connection that is being greeted. Its reads and writes block,
// and go through the layers pushed so far. The loop takes over those layers and
// all that was read ahead.
type Socket struct {
	net.Conn
	// Client, if set, is the peer's address as a proxy gave it.
	Client *net.TCPAddr
	// Certificate is the peer's, once it is verified, and Authority the root of its chain.
	Certificate, Authority *x509.Certificate

	layers *stack // nil with none
	input  []byte // decoded and unread
}

// PeerCertificate returns the verified certificate of the client on a socket
// that was given to a Greeter, or nil if it has none.
func PeerCertificate(socket net.Conn) *x509.Certificate {
	if s, ok := socket.(*Socket); ok {
		return s.Certificate
	}
	return nil
}

// PeerAuthority returns the trusted certificate that PeerCertificate leads to, or nil.
func PeerAuthority(socket net.Conn) *x509.Certificate {
	if s, ok := socket.(*Socket); ok {
		return s.Authority
	}
	return nil
}

// RemoteAddr is the address of the client, behind any proxy.
func (s *Socket) RemoteAddr() net.Addr {
	if s.Client != nil {
		return s.Client
	}
	return s.Conn.RemoteAddr()
}

// Push puts a layer on top, and gives it the unread input. size is the memory
// that it keeps while idle.
func (s *Socket) Push(layer Layer, size int) {
	if s.layers == nil {
		s.layers = &stack{buffers: unpooled{}}
	}
	s.layers.stages = append(s.layers.stages, stage{Layer: layer})
	s.layers.size += size
	s.decode(len(s.layers.stages)-1, 0)
}

// Peek waits for at least n unread bytes, and returns all that there are. The
// buffer follows the bytes that came, whatever n is.
func (s *Socket) Peek(n int) ([]byte, error) {
	for len(s.input) < n {
		if s.layers != nil && s.layers.end != nil {
			return s.input, s.layers.end
		}
		start := len(s.input)
		s.input = slices.Grow(s.input, 512)
		read, err := s.Conn.Read(s.input[start:cap(s.input)])
		if err != nil {
			return s.input, err
		}
		if s.input = s.input[:start+read]; s.layers != nil {
			s.decode(0, start)
		}
	}
	return s.input, nil
}

// Unread returns the input that Peek need not wait for.
func (s *Socket) Unread() []byte { return s.input }

// Discard drops n bytes that Peek has returned.
func (s *Socket) Discard(n int) { s.input = s.input[n:] }

// decode replaces s.input[start:] with what the stages from first on make of it.
func (s *Socket) decode(first, start int) {
	plain := bytes.Clone(s.layers.decode(first, s.input[start:]))
	s.layers.keepRest(first)
	s.input = append(s.input[:start], plain...)
	if err := s.send(); err != nil && s.layers.end == nil {
		s.layers.end = err
	}
}

func (s *Socket) Read(p []byte) (int, error) {
	if s.layers == nil && len(s.input) == 0 {
		return s.Conn.Read(p)
	}
	input, err := s.Peek(1)
	n := copy(p, input)
	s.Discard(n)
	return n, err
}

func (s *Socket) Write(p []byte) (int, error) {
	if s.layers == nil {
		return s.Conn.Write(p)
	}
	s.layers.encode(len(s.layers.stages), p)
	if err := s.send(); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *Socket) send() (err error) {
	if output := s.layers.unsent(); len(output) > 0 {
		_, err = s.Conn.Write(output)
	}
	s.layers.release(&s.layers.wire)
	return err
}

// CloseWrite ends the output of each layer, and then the socket's.
func (s *Socket) CloseWrite() error {
	if s.layers != nil {
		s.layers.finish()
		if err := s.send(); err != nil {
			return err
		}
	}
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
