package fake

import (
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"strings"
)

func (b *Broker) serveMQTT(c *conn) {
	for {
		first, err := c.in.ReadByte()
		if err != nil {
			return
		}
		length, err := binary.ReadUvarint(c.in)
		if err != nil {
			return
		}
		body := make([]byte, length)
		if _, err := io.ReadFull(c.in, body); err != nil {
			return
		}
		b.mu.Lock()
		b.onPacket(c, first, body)
		b.mu.Unlock()
	}
}

func (c *conn) send(first byte, body ...byte) {
	_, _ = c.Write(append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...))
}

func cutString(data []byte) (string, []byte) {
	end := 2 + int(binary.BigEndian.Uint16(data))
	return string(data[2:end]), data[end:]
}

func (c *conn) skipProperties(data []byte) []byte {
	if !c.v5 {
		return data
	}
	return data[1+data[0]:]
}

func (b *Broker) onPacket(c *conn, first byte, body []byte) {
	switch first >> 4 {
	case 1:
		b.onConnect(c, body)
	case 3:
		b.onPublish(c, first>>1&3, body)
	case 5: // PUBREC
		c.send(0x62, body[:2]...)
	case 6: // PUBREL
		c.send(0x70, body[:2]...)
	case 8:
		b.onSubscribe(c, body)
	case 10:
		b.onUnsubscribe(c, body)
	case 12: // PINGREQ
		c.send(0xD0)
	}
}

func (b *Broker) onConnect(c *conn, body []byte) {
	c.v5 = body[6] == 5
	id, credentials := cutString(c.skipProperties(body[10:]))
	if b.Password != "" && !strings.HasSuffix(string(credentials), b.Password) {
		c.send(0x20, 0, 0x86, 0)
		return
	}
	b.sessions[id] = body[7]&0x02 == 0
	switch {
	case !c.v5:
		c.send(0x20, 0, 0)
	case b.ReceiveMaximum == 0:
		c.send(0x20, 0, 0, 0)
	default:
		c.send(0x20, 0, 0, 3, 0x21, byte(b.ReceiveMaximum>>8), byte(b.ReceiveMaximum))
	}
}

func (b *Broker) onSubscribe(c *conn, body []byte) {
	answer := []byte{body[0], body[1]}
	if c.v5 {
		answer = append(answer, 0)
	}
	for rest := c.skipProperties(body[2:]); len(rest) > 0; rest = rest[1:] {
		var group, filter string
		filter, rest = cutString(rest)
		if shared, ok := strings.CutPrefix(filter, "$share/"); ok {
			group, filter, _ = strings.Cut(shared, "/")
		}
		b.subscribe(c, group, filter, filter)
		answer = append(answer, rest[0])
	}
	c.send(0x90, answer...)
}

func (b *Broker) onUnsubscribe(c *conn, body []byte) {
	filter, _ := cutString(c.skipProperties(body[2:]))
	b.unsubscribe(c, filter)
	switch {
	case b.Unsuback < 0:
	case c.v5:
		c.send(0xB0, body[0], body[1], 0, byte(b.Unsuback))
	default:
		c.send(0xB0, body[:2]...)
	}
}

func (b *Broker) onPublish(c *conn, qos byte, body []byte) {
	topic, rest := cutString(body)
	var id []byte
	if qos > 0 {
		id, rest = rest[:2], rest[2:]
	}
	n := b.publish(message{topic, qos, c.skipProperties(rest)}, deliverMQTT)
	code := 0
	if b.Ack != nil {
		code = b.Ack(n)
	}
	switch first := 0x30 + qos<<4; {
	case qos == 0 || code < 0:
	case code == 0:
		c.send(first, id...)
	default:
		c.send(first, id[0], id[1], byte(code))
	}
}

func deliverMQTT(c *conn, m message) {
	body := append(binary.BigEndian.AppendUint16(nil, uint16(len(m.topic))), m.topic...)
	if m.qos > 0 {
		c.packetID = max(c.packetID+1, 1)
		body = binary.BigEndian.AppendUint16(body, c.packetID)
	}
	if c.v5 {
		body = append(body, 2, 0x01, 0) // a property that the client must skip
	}
	c.send(0x30|m.qos<<1, append(body, m.payload...)...)
}

var mqttSyntax = strings.NewReplacer(".", "/", "*", "+", ">", "#")

func (b *Broker) serveNATS(c *conn) {
	fmt.Fprint(c, "INFO {\"max_payload\":1048576}\r\n")
	for {
		line, err := c.in.ReadString('\n')
		if err != nil {
			return
		}
		fields := strings.Fields(line)
		var payload []byte
		if fields[0] == "PUB" {
			size, _ := strconv.Atoi(fields[2])
			payload = make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(c.in, payload); err != nil {
				return
			}
		}
		b.mu.Lock()
		switch fields[0] {
		case "CONNECT":
			c.verbose = strings.Contains(line, `"verbose":true`)
		case "UNSUB":
			b.unsubscribe(c, fields[1])
		case "PING":
			fmt.Fprint(c, "PONG\r\n")
		case "SUB":
			b.subscribe(c, strings.Join(fields[2:len(fields)-1], ""), mqttSyntax.Replace(fields[1]), fields[len(fields)-1])
		case "PUB":
			b.publish(message{topic: mqttSyntax.Replace(fields[1]), payload: payload}, func(to *conn, m message) {
				fmt.Fprintf(to, "MSG %s 1 %d\r\n%s", strings.ReplaceAll(m.topic, "/", "."), len(m.payload)-2, m.payload)
			})
		}
		if c.verbose && fields[0] != "PING" {
			fmt.Fprint(c, "+OK\r\n")
		}
		b.mu.Unlock()
	}
}
