package link

import (
	"bufio"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	readAhead = 128 << 10
	maxUnsent = 256 << 10
)

// A socket lies under TLS, which would make a system call for each record.
type socket struct {
	net.Conn
	heard  atomic.Bool // bytes have come since this was cleared
	closed atomic.Bool
	input  *bufio.Reader // nil until gather

	mu     sync.Mutex // TLS also writes when it reads, for alerts
	output []byte
}

// gather makes reads go ahead, and writes wait for flush.
func (s *socket) gather() {
	s.input = bufio.NewReaderSize(s.Conn, readAhead)

	// The kernel would take a whole window at once. That would hide a slow
	// network from the compressor, and put Control behind all of it.
	if tcp, ok := s.Conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
			})
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	if s.input == nil {
		return s.Conn.Read(p)
	}
	n, err := s.input.Read(p)
	s.heard.Store(true)
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if s.input == nil {
		return s.Conn.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.output = append(s.output, p...)
	return len(p), nil
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.Conn.Write(s.output)
	s.output = s.output[:0]
	return err
}

func (s *socket) Close() error {
	s.closed.Store(true)
	return s.Conn.Close()
}
