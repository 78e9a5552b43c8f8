package client

import (
	"fmt"
	"slices"
)

// A Subscription is what one SUBSCRIBE asks for.
type Subscription struct {
	Filters  []string
	QoS      byte
	Dispatch string // rota_dispatch, unless empty
}

// Subscribe returns after the SUBACK, which no message may precede.
func (c *Conn) Subscribe(s Subscription) error {
	c.QueueSubscribe(s)
	return c.awaitReasons(suback)
}

// QueueSubscribe leaves the SUBACK to Receive.
func (c *Conn) QueueSubscribe(s Subscription) {
	var properties []byte
	if s.Dispatch != "" {
		properties = appendText(appendText([]byte{0x26}, "rota_dispatch"), s.Dispatch) // User Property
	}
	body := appendBlock(big.AppendUint16(nil, publishWindow+1), properties)
	for _, filter := range s.Filters {
		body = append(appendText(body, filter), s.QoS)
	}
	c.queue(subscribe, body)
}

// Unsubscribe returns after the UNSUBACK, which no message may precede.
func (c *Conn) Unsubscribe(filters []string) error {
	body := appendBlock(big.AppendUint16(nil, publishWindow+1), nil)
	for _, filter := range filters {
		body = appendText(body, filter)
	}
	c.queue(unsubscribe, body)
	return c.awaitReasons(unsuback)
}

func (c *Conn) awaitReasons(kind byte) error {
	body, err := c.expect(kind, 0)
	if err != nil {
		return err
	}
	return checkReasons(body)
}

// checkReasons takes a SUBACK or an UNSUBACK. Only a granted QoS is a success.
func checkReasons(body []byte) error {
	if reasons, ok := skipBlock(body[min(2, len(body)):]); !ok || len(reasons) == 0 || slices.Max(reasons) > 1 {
		return fmt.Errorf("a filter was refused: %.200q", body)
	}
	return nil
}

// Receive returns the next message, which lives until the next read, and queues
// its acknowledgement.
func (c *Conn) Receive() (Message, error) {
	first, body, err := c.next()
	for err == nil && first == suback {
		if err = checkReasons(body); err == nil {
			first, body, err = c.next()
		}
	}
	if err != nil {
		return Message{}, err
	}
	m := Message{QoS: first >> 1 & 3, Retain: first&retainFlag != 0}
	if first&0xf0 == publish && m.QoS <= 1 && len(body) >= 2 {
		topicEnd := 2 + int(big.Uint16(body))
		idEnd := topicEnd + 2*int(m.QoS)
		if payload, ok := skipBlock(body[min(idEnd, len(body)):]); ok {
			if m.Topic, m.Payload = body[2:topicEnd], payload; m.QoS > 0 {
				c.queue(puback, body[topicEnd:idEnd])
			}
			return m, nil
		}
	}
	return Message{}, fmt.Errorf("want a message, got %#x %.100q", first, body)
}
