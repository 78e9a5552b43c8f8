package client

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

// parse consumes every whole packet in the buffer.
func (c *mqttConn) parse() error {
	data := c.buf[c.start:c.end]
	for len(data) >= 2 {
		length, at := int(data[1]), 2
		if length >= 0x80 {
			value, n := binary.Uvarint(data[1:min(len(data), 5)])
			if n == 0 && len(data) >= 5 {
				return errMalformed
			}
			if n == 0 {
				break
			}
			length, at = int(value), 1+n
		}
		if !c.connected && data[0] != mqttConnack {
			return errors.New("the answer to CONNECT is not MQTT")
		}
		if len(data) < at+length {
			break
		}
		first, body := data[0], data[at:at+length]
		data = data[at+length:]
		var err error
		if first&0xF0 == mqttPublish {
			err = c.onPublish(first>>1&3, body)
		} else {
			err = c.onControl(first&0xF0, body)
		}
		if err != nil {
			return err
		}
	}
	c.start = c.end - len(data)
	return nil
}

func (c *mqttConn) onPublish(qos byte, body []byte) error {
	if len(body) < 2 {
		return errMalformed
	}
	at := 2 + int(binary.BigEndian.Uint16(body))
	if qos > 0 {
		at += 2
	}
	if at > len(body) {
		return errMalformed
	}
	if int(qos) != c.session.QoS {
		return fmt.Errorf("a QoS %d message arrived at QoS %d", c.session.QoS, qos)
	}
	payload := body[at:]
	if c.v5 {
		if len(payload) > 0 && payload[0] == 0 {
			payload = payload[1:]
		} else if _, payload = cutProperties(payload); payload == nil {
			return errMalformed
		}
	}
	switch qos {
	case 1:
		c.replies = append(c.replies, mqttPuback, 2, body[at-2], body[at-1])
	case 2:
		c.replies = append(c.replies, mqttPubrec, 2, body[at-2], body[at-1])
		if c.hold(body[at-2:], true) {
			return nil // a resend, which the receiver must drop
		}
	}
	c.payloads = append(c.payloads, payload)
	return nil
}

// hold marks a QoS 2 packet ID as held or free, and reports whether it was held.
func (c *mqttConn) hold(id []byte, held bool) (was bool) {
	if c.unreleased == nil {
		c.unreleased = new([1 << 16]bool)
	}
	mark := &c.unreleased[binary.BigEndian.Uint16(id)]
	was, *mark = *mark, held
	return was
}

func (c *mqttConn) onControl(kind byte, body []byte) error {
	switch kind {
	case mqttPingresp:
		c.ponged++
		return nil
	case mqttDisconnect:
		return fmt.Errorf("the broker disconnected the client: %s", describe(body))
	}
	if len(body) < 2 {
		return errMalformed
	}
	switch kind {
	case mqttPuback, mqttPubrec, mqttPubcomp:
		if len(body) > 2 && body[2] >= 0x80 {
			return fmt.Errorf("the broker refused a message: %s", describe(body[2:]))
		}
		if kind == mqttPubrec {
			c.replies = append(c.replies, mqttPubrel|0x02, 2, body[0], body[1])
		} else {
			c.acked++
		}
	case mqttPubrel:
		c.hold(body, false)
		c.replies = append(c.replies, mqttPubcomp, 2, body[0], body[1])
	case mqttConnack:
		return c.onConnack(body[1:])
	case mqttSuback:
		return c.onSuback(body[2:])
	case mqttUnsuback:
		return c.onUnsuback(body[2:])
	default:
		return fmt.Errorf("the broker sent an unexpected packet of type %d", kind>>4)
	}
	return nil
}

func (c *mqttConn) onConnack(body []byte) error {
	if body[0] != 0 {
		return fmt.Errorf("the broker refused the connection: %s", describe(body))
	}
	c.connected = true
	if !c.v5 {
		return nil
	}
	props, rest := cutProperties(body[1:])
	wellFormed := eachProperty(props, func(id byte, value []byte) {
		switch id {
		case propReceiveMaximum:
			c.sendLimit = int(binary.BigEndian.Uint16(value))
		case propMaximumQoS:
			c.maxQoS = int(value[0])
		case propMaximumPacket:
			c.maxSend = int(binary.BigEndian.Uint32(value))
		case propKeepAlive:
			c.keepAlive = time.Duration(binary.BigEndian.Uint16(value)) * time.Second
		}
	})
	if rest == nil || !wellFormed || c.sendLimit == 0 {
		return errMalformed
	}
	return nil
}

func (c *mqttConn) onSuback(codes []byte) error {
	if c.v5 {
		if _, codes = cutProperties(codes); codes == nil {
			return errMalformed
		}
	}
	for i, code := range codes {
		if code >= 0x80 {
			return fmt.Errorf("the broker refused a subscription: %s", describe(codes[i:i+1]))
		}
		if int(code) != c.session.QoS {
			return fmt.Errorf("the broker granted QoS %d instead of %d", code, c.session.QoS)
		}
	}
	c.acked += len(codes)
	return nil
}

// onUnsuback takes the answer to an UNSUBSCRIBE of one filter.
func (c *mqttConn) onUnsuback(codes []byte) error {
	if c.v5 {
		if _, codes = cutProperties(codes); len(codes) != 1 {
			return errMalformed
		}
		if codes[0] != 0 {
			return fmt.Errorf("the broker refused to unsubscribe: %s", describe(codes))
		}
	}
	c.acked++
	return nil
}

// cutProperties splits off a property block. rest is nil if it is malformed.
func cutProperties(data []byte) (props, rest []byte) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil
	}
	return data[n:][:length], data[n:][length:]
}

// eachProperty visits the properties of a CONNACK, acknowledgement or
// DISCONNECT, and reports whether they are well formed.
func eachProperty(props []byte, visit func(id byte, value []byte)) bool {
	for len(props) > 0 {
		id, value := props[0], props[1:]
		size, texts := 0, 0
		switch id {
		case propMaximumQoS, 0x25, 0x28, 0x29, 0x2A:
			size = 1
		case propKeepAlive, propReceiveMaximum, 0x22:
			size = 2
		case propSessionExpiry, propMaximumPacket:
			size = 4
		case 0x12, 0x15, 0x16, 0x1A, 0x1C, propReasonString:
			texts = 1
		case 0x26:
			texts = 2
		default:
			return false
		}
		for range texts {
			if size+2 > len(value) {
				return false
			}
			size += 2 + int(binary.BigEndian.Uint16(value[size:]))
		}
		if size > len(value) {
			return false
		}
		visit(id, value[:size])
		props = value[size:]
	}
	return true
}

// reasons names the codes that a load is likely to meet. Those below 0x10 are
// the CONNACK codes of MQTT 3.1.1.
var reasons = map[byte]string{
	0x01: "unsupported protocol version",
	0x02: "client identifier not valid",
	0x03: "server unavailable",
	0x04: "bad user name or password",
	0x05: "not authorized",
	0x11: "no subscription existed",
	0x81: "malformed packet",
	0x82: "protocol error",
	0x84: "unsupported protocol version",
	0x85: "client identifier not valid",
	0x86: "bad user name or password",
	0x87: "not authorized",
	0x88: "server unavailable",
	0x89: "server busy",
	0x8B: "server shutting down",
	0x8D: "keep alive timeout",
	0x93: "receive maximum exceeded",
	0x95: "packet too large",
	0x96: "message rate too high",
	0x97: "quota exceeded",
	0x9B: "QoS not supported",
	0x9E: "shared subscriptions not supported",
	0xA2: "wildcard subscriptions not supported",
}

// describe puts a reason code, and any properties after it, into words.
func describe(data []byte) string {
	if len(data) == 0 {
		return "no reason given"
	}
	text := fmt.Sprintf("code 0x%02X", data[0])
	if name, ok := reasons[data[0]]; ok {
		text += " (" + name + ")"
	}
	props, _ := cutProperties(data[1:])
	eachProperty(props, func(id byte, value []byte) {
		if id == propReasonString {
			text += fmt.Sprintf(" %.200q", value[2:])
		}
	})
	return text
}
