package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	minReadBuffer = 512       // keeps thousands of quiet connections small
	maxReadBuffer = 128 << 10 // exceeded only to hold one larger packet
	maxOverhead   = 1 << 20   // what a packet may hold beyond its payload
)

var errClosed = errors.New("the broker closed the connection")

// socket is the part of a connection that every protocol shares.
type socket struct {
	conn      net.Conn
	timeout   time.Duration
	maxPacket int
	unwatch   func() bool

	pings, pongs atomic.Int64

	// The reading goroutine's own.
	buf        []byte
	start, end int      // buf[start:end] is read but not yet parsed
	payloads   [][]byte // from this read; they point into buf
	acked      int      // by this read
	ponged     int64    // by this read
	replies    []byte   // owed for this read
}

func (s *socket) dial(ctx context.Context, cfg Config, session Session) error {
	dialer := net.Dialer{Timeout: cfg.Timeout, KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", cfg.Addr)
	if err != nil {
		return err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		// Closing by reset leaves no TIME_WAIT, which would use up the
		// ephemeral ports within two large runs.
		_ = tcp.SetLinger(0)
	}
	if s.conn = conn; cfg.TLS != nil {
		if s.conn, err = secure(ctx, conn, cfg); err != nil {
			_ = conn.Close()
			return err
		}
	}
	s.timeout = cfg.Timeout
	s.maxPacket = session.Payload + maxOverhead
	s.buf = make([]byte, minReadBuffer)
	s.unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
	return nil
}

// abruptTLS closes without close_notify, which would wait for a stalled broker.
type abruptTLS struct{ *tls.Conn }

func (c abruptTLS) Close() error { return c.NetConn().Close() }

func secure(ctx context.Context, conn net.Conn, cfg Config) (net.Conn, error) {
	config := cfg.TLS.Clone()
	config.ServerName, _, _ = net.SplitHostPort(cfg.Addr) // it has been dialled
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	client := tls.Client(conn, config)
	if err := client.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return abruptTLS{client}, nil
}

// fill reads once more, which ends the life of all slices into the buffer.
func (s *socket) fill() error {
	rest := s.buf[s.start:s.end]
	if len(rest) > s.maxPacket {
		return fmt.Errorf("the broker sent a packet of over %d bytes", s.maxPacket)
	}
	if s.end == len(s.buf) && (len(s.buf) < maxReadBuffer || s.start == 0) {
		s.buf = make([]byte, 2*len(s.buf))
	}
	s.start, s.end = 0, copy(s.buf, rest)
	n, err := s.conn.Read(s.buf[s.end:])
	s.end += n
	return s.explain(err)
}

func (s *socket) write(data []byte) error {
	_, err := s.conn.Write(data)
	return s.explain(err)
}

func (s *socket) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errClosed
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the broker did not answer within %v", s.timeout)
	}
	return err
}

// exchange writes a request, then parses what comes until done. It is for the
// time before serve.
func (s *socket) exchange(request []byte, parse func() error, done func() bool) error {
	if err := s.conn.SetDeadline(time.Now().Add(s.timeout)); err != nil {
		return err
	}
	for s.replies = append(s.replies, request...); !done(); {
		if err := s.reply(); err != nil {
			return err
		}
		if err := s.fill(); err != nil {
			return err
		}
		if err := parse(); err != nil {
			return err
		}
		if len(s.payloads) > 0 {
			return errors.New("a message arrived before any was published")
		}
	}
	if err := s.reply(); err != nil {
		return err
	}
	return s.conn.SetDeadline(time.Time{})
}

// serve pays for acknowledgements and the sink once per read. Acknowledgements
// go first, so that the broker has them before the sink frees the publishers.
func (s *socket) serve(parse func() error, sink Sink) error {
	for {
		if err := s.fill(); err != nil {
			return err
		}
		if err := parse(); err != nil {
			return err
		}
		if err := s.reply(); err != nil {
			return err
		}
		if len(s.payloads) > 0 || s.acked > 0 {
			if err := sink.Received(s.payloads, s.acked); err != nil {
				return err
			}
		}
		// Only now, so that an answered ping vouches for all that came before it.
		s.pongs.Add(s.ponged)
		s.payloads, s.acked, s.ponged = s.payloads[:0], 0, 0
	}
}

func (s *socket) reply() error {
	if len(s.replies) == 0 {
		return nil
	}
	err := s.write(s.replies)
	s.replies = s.replies[:0]
	return err
}

func (s *socket) ping(packet []byte) error {
	s.pings.Add(1)
	return s.write(packet)
}

// Answered implements Conn.
func (s *socket) Answered() bool { return s.pongs.Load() >= s.pings.Load() }

// close tries to send a farewell first, but waits for no stalled broker.
func (s *socket) close(farewell []byte) {
	s.unwatch()
	if len(farewell) > 0 {
		_ = s.conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
		_ = s.write(farewell)
	}
	_ = s.conn.Close()
}
