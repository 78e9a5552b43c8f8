// Package tlslayer runs crypto/tls on an event loop: it shakes hands on the
// greeting's goroutine, and from then on passes whole records through memory.
package tlslayer

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"time"
)

const (
	headerSize    = 5
	recordSizeMax = headerSize + 16<<10 + 2<<10
)

// recordSize returns how much of input crypto/tls needs before it can get on.
// That is only the header if the header is enough to refuse the record.
func recordSize(input []byte) int {
	if len(input) < headerSize || input[1] != 3 {
		return headerSize
	}
	if size := headerSize + int(binary.BigEndian.Uint16(input[3:])); size <= recordSizeMax {
		return size
	}
	return headerSize
}

// A layer is the netpoll.Layer of an established connection.
type layer struct {
	conn    *tls.Conn
	buffers readBuffers
	pipe    pipe
}

// Decode implements netpoll.Layer. Its reply answers a key update, or is an alert.
func (l *layer) Decode(input []byte) (plain, rest, reply []byte, err error) {
	plain, rest = input[:0], input
	for size := recordSize(rest); size <= len(rest) && err == nil; size = recordSize(rest) {
		if record := rest[:size:size]; !l.buffers.lend(record) {
			l.pipe.in = record
		}
		rest = rest[size:]
		// The text is shorter than its record, so it fits in front of the rest.
		var n int
		if n, err = l.conn.Read(input[len(plain) : len(input)-len(rest)]); errors.Is(err, errEmpty) {
			err = nil
		}
		plain = plain[:len(plain)+n]
	}
	if l.pipe.in = nil; !l.buffers.release() && err == nil {
		err = errors.New("tls: a handshake message came after the handshake")
	}
	return plain, rest, l.pipe.take(), err
}

// Encode implements netpoll.Layer.
func (l *layer) Encode(dst, plain []byte) []byte {
	l.pipe.out = dst
	_, _ = l.conn.Write(plain) // it fails only after an alert, which Decode has reported
	return l.pipe.take()
}

// Finish appends close_notify.
func (l *layer) Finish(dst []byte) []byte {
	l.pipe.out = dst
	_ = l.conn.CloseWrite() // the pipe takes everything
	return l.pipe.take()
}

// emptyError stops a Read of crypto/tls, which forgets an error that is temporary.
type emptyError struct{}

func (emptyError) Error() string   { return "no more input" }
func (emptyError) Timeout() bool   { return false }
func (emptyError) Temporary() bool { return true }

var errEmpty net.Error = emptyError{}

// A pipe is the net.Conn under crypto/tls.
type pipe struct {
	in, out   []byte
	handshake *handshake // supplies in, until it is over
}

func (p *pipe) Read(b []byte) (n int, err error) {
	if len(p.in) == 0 {
		if p.handshake == nil {
			return 0, errEmpty
		}
		if p.in, err = p.handshake.nextRecord(); err != nil {
			return 0, err
		}
	}
	n = copy(b, p.in)
	p.in = p.in[n:]
	return n, nil
}

func (p *pipe) Write(b []byte) (int, error) {
	p.out = append(p.out, b...)
	return len(b), nil
}

func (p *pipe) take() []byte {
	out := p.out
	p.out = nil
	return out
}

func (*pipe) Close() error                     { return nil }
func (*pipe) LocalAddr() net.Addr              { return nil }
func (*pipe) RemoteAddr() net.Addr             { return nil }
func (*pipe) SetDeadline(time.Time) error      { return nil }
func (*pipe) SetReadDeadline(time.Time) error  { return nil }
func (*pipe) SetWriteDeadline(time.Time) error { return nil }
