// Package client speaks just enough MQTT 5 to measure a broker. It allocates
// nothing per message, and shares no code with the broker's codec.
//
// Packets are queued, and sent when the connection next waits for input or is
// flushed. A connection belongs to one goroutine.
package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

// First bytes of packets.
const (
	connect     = 0x10
	connack     = 0x20
	publish     = 0x30
	puback      = 0x40
	subscribe   = 0x82
	suback      = 0x90
	unsubscribe = 0xa2
	unsuback    = 0xb0
	pingreq     = 0xc0
	pingresp    = 0xd0
	disconnect  = 0xe0
)

const (
	// refused is the lowest reason code that is a failure.
	refused       = 0x80
	receiveWindow = 8192
	packetMax     = 16 << 20
)

var big = binary.BigEndian

// Options describe a connection.
type Options struct {
	ID         string
	Persistent bool          // resume the session, and keep it for good
	KeepAlive  uint16        // seconds; the caller must keep to it
	From       net.IP        // the source address, unless nil
	InputBytes int           // the read buffer's size, or 0 for a small one
	Patience   time.Duration // for each read or write, or 0 for no limit
}

// A Conn is a connection that the broker has accepted.
type Conn struct {
	// Resumed reports that the broker had the session.
	Resumed bool

	socket   net.Conn
	patience time.Duration
	forget   func() bool // unhooks the socket from its context
	input    *bufio.Reader
	output   []byte
	large    []byte // for a packet that outgrows input

	sent, acknowledged int // at QoS 1
}

// Connect returns after the CONNACK. The connection is closed when ctx ends.
func Connect(ctx context.Context, addr string, o Options) (*Conn, error) {
	dialer := net.Dialer{Timeout: o.Patience, KeepAlive: -1}
	if o.From != nil {
		dialer.LocalAddr = &net.TCPAddr{IP: o.From}
	}
	socket, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	// Closing resets it, as so many would use up the ports in TIME_WAIT.
	_ = socket.(*net.TCPConn).SetLinger(0)
	c := &Conn{socket: socket, patience: o.Patience, forget: context.AfterFunc(ctx, func() { _ = socket.Close() })}
	c.input = bufio.NewReaderSize(flushingReader{c}, cmp.Or(o.InputBytes, 256))

	flags, properties := byte(2), big.AppendUint16([]byte{0x21}, receiveWindow) // Clean Start, Receive Maximum
	if o.Persistent {
		flags, properties = 0, append(properties, 0x11, 0xff, 0xff, 0xff, 0xff) // Session Expiry Interval
	}
	head := big.AppendUint16(append(appendText(nil, "MQTT"), 5, flags), o.KeepAlive)
	c.queue(connect, appendText(appendBlock(head, properties), o.ID))
	body, err := c.expect(connack, 2)
	if err == nil && body[1] != 0 {
		err = fmt.Errorf("connection refused with %#x: %q", body[1], body[2:])
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.Resumed = body[0] == 1
	return c, nil
}

// Close resets the connection, with no DISCONNECT.
func (c *Conn) Close() {
	c.forget()
	_ = c.socket.Close() // its context may have done so
}

// Flush sends what is queued.
func (c *Conn) Flush() (err error) {
	if c.patience > 0 {
		err = c.socket.SetDeadline(time.Now().Add(c.patience))
	}
	if err == nil && len(c.output) > 0 {
		_, err = c.socket.Write(c.output)
		c.output = c.output[:0]
	}
	return err
}

// Ping returns once the broker has read all that was queued. Nothing else may be due.
func (c *Conn) Ping() error {
	c.queue(pingreq, nil)
	_, err := c.expect(pingresp, 0)
	return err
}

type flushingReader struct{ *Conn }

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.Flush(); err != nil {
		return 0, err
	}
	return r.socket.Read(p)
}

func appendText[T string | []byte](dst []byte, text T) []byte {
	return append(big.AppendUint16(dst, uint16(len(text))), text...)
}

// appendBlock appends bytes after their number, as a packet's body and its properties are.
func appendBlock(dst, block []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(block))), block...)
}

// skipBlock returns what follows the properties at the start of b.
func skipBlock(b []byte) (rest []byte, ok bool) {
	length, n := binary.Uvarint(b)
	if n <= 0 || length > uint64(len(b)-n) {
		return nil, false
	}
	return b[n+int(length):], true
}

func (c *Conn) queue(first byte, body []byte) { c.output = appendBlock(append(c.output, first), body) }

// next returns a packet, whose body lives until the next read.
func (c *Conn) next() (first byte, body []byte, err error) {
	if first, err = c.input.ReadByte(); err != nil {
		return 0, nil, err
	}
	length, err := binary.ReadUvarint(c.input)
	switch n := int(length); {
	case err != nil:
	case length > packetMax:
		err = fmt.Errorf("a packet claims %d bytes", length)
	case n > c.input.Size():
		c.large = slices.Grow(c.large[:0], n)[:n]
		_, err = io.ReadFull(c.input, c.large)
		body = c.large
	default:
		if body, err = c.input.Peek(n); err == nil {
			_, err = c.input.Discard(n)
		}
	}
	if err == nil && first == disconnect {
		err = fmt.Errorf("the broker disconnected: %.200q", body)
	}
	return first, body, err
}

// expect returns the next packet's body, which has at least that many bytes.
func (c *Conn) expect(want byte, least int) ([]byte, error) {
	first, body, err := c.next()
	if err == nil && (first != want || len(body) < least) {
		err = fmt.Errorf("want a packet %#x, got %#x %.100q", want, first, body)
	}
	return body, err
}
