package client

import (
	"encoding/binary"
	"fmt"
)

const (
	// publishWindow is the broker's default Receive Maximum.
	publishWindow = 1024
	writeBytes    = 256 << 10

	retainFlag = 1
)

// A Message is a PUBLISH, in either direction.
type Message struct {
	Topic, Payload []byte
	QoS            byte // 0 or 1
	Retain         bool
}

// Publish queues a copy of m. It waits only while the window is full.
func (c *Conn) Publish(m Message) error {
	first, size := publish|m.QoS<<1, 2+len(m.Topic)+2*int(m.QoS)+1+len(m.Payload)
	if m.Retain {
		first |= retainFlag
	}
	if m.QoS > 0 {
		if err := c.awaitAcks(publishWindow - 1); err != nil {
			return err
		}
	}
	out := appendText(binary.AppendUvarint(append(c.output, first), uint64(size)), m.Topic)
	if m.QoS > 0 {
		out = big.AppendUint16(out, packetID(c.sent))
		c.sent++
	}
	if c.output = append(append(out, 0), m.Payload...); len(c.output) >= writeBytes {
		return c.Flush()
	}
	return nil
}

// Settle returns once the broker has acknowledged every message at QoS 1.
func (c *Conn) Settle() error { return c.awaitAcks(0) }

func packetID(number int) uint16 { return uint16(1 + number%publishWindow) }

func (c *Conn) awaitAcks(leaving int) error {
	for ; c.sent-c.acknowledged > leaving; c.acknowledged++ {
		body, err := c.expect(puback, 2)
		if err != nil {
			return err
		}
		if big.Uint16(body) != packetID(c.acknowledged) || len(body) > 2 && body[2] >= refused {
			return fmt.Errorf("message %d got the PUBACK %q", c.acknowledged, body)
		}
	}
	return nil
}
