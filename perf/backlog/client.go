package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// First bytes of MQTT packets.
const (
	connect    = 0x10
	connack    = 0x20
	publishOne = 0x32 // at QoS 1
	dupFlag    = 0x08
	puback     = 0x40
	subscribe  = 0x82
	suback     = 0x90
)

const (
	// publishWindow is the broker's default Receive Maximum.
	publishWindow = 1024
	receiveWindow = 8192
	writeBytes    = 256 << 10
	patience      = time.Minute
)

var big = binary.BigEndian

// A client speaks just enough MQTT 5, and allocates nothing per message.
type client struct {
	conn   *net.TCPConn
	input  *bufio.Reader
	output []byte
	large  []byte // for a packet that outgrows input
}

// dial queues the CONNECT, so that more can go in the same write.
func dial(addr, id string, persistent bool, inputBytes int) (*client, error) {
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	c := &client{conn: conn.(*net.TCPConn)}
	c.input = bufio.NewReaderSize(c, inputBytes)
	flags, properties := byte(2), []byte{0x21, receiveWindow >> 8, receiveWindow & 0xff}
	if persistent {
		flags, properties = 0, append(properties, 0x11, 0xff, 0xff, 0xff, 0xff)
	}
	c.queue(connect, []byte{0, 4, 'M', 'Q', 'T', 'T', 5, flags, 0, 0, byte(len(properties))}, properties, text(id))
	return c, nil
}

func text(s string) []byte { return append(big.AppendUint16(nil, uint16(len(s))), s...) }

func (c *client) queue(first byte, parts ...[]byte) {
	body := slices.Concat(parts...)
	c.output = append(binary.AppendUvarint(append(c.output, first), uint64(len(body))), body...)
}

func (c *client) flush() error {
	err := c.conn.SetDeadline(time.Now().Add(patience))
	if err == nil && len(c.output) > 0 {
		_, err = c.conn.Write(c.output)
		c.output = c.output[:0]
	}
	return err
}

// Read sends what is queued before it waits for input.
func (c *client) Read(p []byte) (int, error) {
	if err := c.flush(); err != nil {
		return 0, err
	}
	return c.conn.Read(p)
}

// close resets the connection, as so many would use up the ports in TIME_WAIT.
func (c *client) close() { _, _ = c.conn.SetLinger(0), c.conn.Close() }

// expect returns the next packet's body, which lives until the next call.
func (c *client) expect(want byte, least int) ([]byte, error) {
	first, err := c.input.ReadByte()
	if err != nil {
		return nil, err
	}
	length, err := binary.ReadUvarint(c.input)
	if err != nil {
		return nil, err
	}
	body, err := c.take(int(length))
	if err == nil && (first&^dupFlag != want || len(body) < least) {
		err = fmt.Errorf("want a packet %#x, got %#x %.100q", want, first, body)
	}
	return body, err
}

func (c *client) take(n int) (body []byte, err error) {
	if n <= c.input.Size() {
		if body, err = c.input.Peek(n); err == nil {
			_, err = c.input.Discard(n)
		}
		return body, err
	}
	if n > 2*payloadMax {
		return nil, fmt.Errorf("a packet claims %d bytes", n)
	}
	for c.large = c.large[:0]; err == nil && len(c.large) < n; c.large = append(c.large, body...) {
		body, err = c.take(min(n-len(c.large), c.input.Size()))
	}
	return c.large, err
}

func (c *client) expectConnack(present bool) error {
	body, err := c.expect(connack, 2)
	switch {
	case err != nil:
		return err
	case body[1] != 0:
		return fmt.Errorf("connection refused with %#x: %q", body[1], body[2:])
	case present && body[0] == 0:
		return errors.New("the session was lost")
	}
	return nil
}

// park leaves an offline session with one subscription.
func park(addr, id, filter string) error {
	c, err := dial(addr, id, true, 512)
	if err != nil {
		return err
	}
	defer c.close()
	c.queue(subscribe, []byte{0, 1, 0}, text(filter), []byte{1})
	if err := c.expectConnack(false); err != nil {
		return err
	}
	body, err := c.expect(suback, 4)
	if err == nil && body[len(body)-1] != 1 {
		err = fmt.Errorf("subscription refused: %q", body)
	}
	return err
}

// publish has count messages acknowledged. message gives each one's topic,
// which is copied at once, and its stamp.
func publish(addr, id string, p payloads, count int, message func(i int) (topic []byte, stamp uint64)) error {
	c, err := dial(addr, id, false, 16<<10)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.expectConnack(false); err != nil {
		return err
	}
	for sent, acknowledged := 0, 0; acknowledged < count; acknowledged++ {
		for ; sent < count && sent-acknowledged < publishWindow; sent++ {
			topic, stamp := message(sent)
			out := binary.AppendUvarint(append(c.output, publishOne), uint64(2+len(topic)+3+p.size))
			out = append(big.AppendUint16(out, uint16(len(topic))), topic...)
			c.output = p.append(append(big.AppendUint16(out, uint16(1+sent%publishWindow)), 0), stamp)
			if len(c.output) >= writeBytes {
				if err := c.flush(); err != nil {
					return err
				}
			}
		}
		body, err := c.expect(puback, 2)
		if err != nil {
			return err
		}
		if int(big.Uint16(body)) != 1+acknowledged%publishWindow || len(body) > 2 && body[2] != 0 {
			return fmt.Errorf("message %d of %s got the PUBACK %q", acknowledged, id, body)
		}
	}
	return nil
}

// receive checks and acknowledges the next message, and returns its stamp.
func (c *client) receive(p payloads) (uint64, error) {
	body, err := c.expect(publishOne, 5+p.size)
	if err != nil {
		return 0, err
	}
	id := len(body) - p.size - 3 // no property follows it
	if id != 2+int(big.Uint16(body)) {
		return 0, fmt.Errorf("a message has the wrong size: %.100q", body)
	}
	c.output = append(c.output, puback, 2, body[id], body[id+1])
	return p.check(body[id+3:])
}
