package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
)

// Subscription IDs. Replies arrive on the connection's inbox; every other ID
// starts with a digit.
const inboxID = "i"

var natsSyntax = strings.NewReplacer("/", ".", "+", "*", "#", ">")

type natsDriver struct {
	cfg Config
	*jetStream
}

// NewNATS returns a maker of drivers for NATS: core at QoS 0, JetStream at QoS 1.
// They are for the nodes of one cluster, and share their streams and consumers.
func NewNATS() func(Config) Driver {
	shared := &jetStream{streams: map[string]string{}, consumers: map[string]bool{}}
	return func(cfg Config) Driver { return &natsDriver{cfg, shared} }
}

func (d *natsDriver) Topic(name string) string { return natsSyntax.Replace(name) }

func (d *natsDriver) Dial(ctx context.Context, session Session) (Conn, error) {
	return d.dial(ctx, session)
}

// NATSSupports says why NATS has no equivalent of a session, if it has none.
func NATSSupports(qos int, persistent bool) error {
	if qos == 2 {
		return errors.New("NATS has no QoS 2")
	}
	if qos == 0 && persistent {
		return errors.New("NATS has no persistent subscriptions at QoS 0")
	}
	return nil
}

func (d *natsDriver) dial(ctx context.Context, session Session) (*natsConn, error) {
	if err := NATSSupports(session.QoS, session.Persistent); err != nil {
		return nil, err
	}
	c := &natsConn{driver: d, session: session, inbox: "_INBOX." + session.ID}
	if err := c.dial(ctx, d.cfg, session); err != nil {
		return nil, err
	}
	hello, err := json.Marshal(map[string]any{
		"verbose": session.Churns, "pedantic": false, "name": session.ID, "user": d.cfg.Username, "pass": d.cfg.Password,
	})
	if err == nil {
		err = c.exchange(nil, c.parse, func() bool { return c.maxPayload > 0 })
	}
	if err == nil {
		request := fmt.Appendf(nil, "CONNECT %s\r\n", hello)
		if session.QoS > 0 {
			request = fmt.Appendf(request, "SUB %s %s\r\n", c.inbox, inboxID)
		}
		err = c.confirm(request)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

type natsConn struct {
	socket
	driver     *natsDriver
	session    Session
	inbox      string
	maxPayload int // from INFO

	subscriptions int // made before Serve

	// The reading goroutine's own.
	calling bool // the next reply is an API's answer, not a publish's
	answer  []byte

	// The sending goroutine's own.
	batch    batch
	replaced int // subscriptions
	requests []byte
}

// confirm returns once the server has processed a request.
func (c *natsConn) confirm(request []byte) error {
	err := c.exchange(append(request, "PING\r\n"...), c.parse, func() bool { return c.ponged > 0 })
	c.ponged, c.acked = 0, 0
	return err
}

func (c *natsConn) Subscribe(subs []Subscription) error {
	var request []byte
	for _, sub := range subs {
		subject, group := sub.Filter, ""
		if c.session.QoS > 0 {
			var err error
			if subject, err = c.createConsumer(sub); err != nil {
				return err
			}
		}
		if sub.Members > 0 {
			group = sub.Name + " "
		}
		c.subscriptions++
		request = fmt.Appendf(request, "SUB %s %s%d\r\n", subject, group, c.subscriptions)
	}
	return c.confirm(request)
}

// Replace implements Churner. Subscriptions are numbered in order, and a
// verbose connection has each request confirmed.
func (c *natsConn) Replace(_, fresh []string) error {
	c.requests = c.requests[:0]
	for _, subject := range fresh {
		c.replaced++
		c.requests = fmt.Appendf(c.requests, "SUB %s %d\r\nUNSUB %d\r\n", subject, c.subscriptions+c.replaced, c.replaced)
	}
	return c.write(c.requests)
}

func (c *natsConn) Stage(topic string, count int) ([]Slot, error) {
	if c.session.Payload > c.maxPayload {
		return nil, fmt.Errorf("a payload of %d bytes is over the broker's limit of %d", c.session.Payload, c.maxPayload)
	}
	replyTo := ""
	if c.session.QoS > 0 {
		replyTo = c.inbox + " "
	}
	head := fmt.Appendf(nil, "PUB %s %s%d\r\n", topic, replyTo, c.session.Payload)
	var slots []Slot
	c.batch, slots = newBatch(head, len("PUB "), len(topic), c.session.Payload, "\r\n", count)
	return slots, nil
}

func (c *natsConn) SendLimit() int        { return math.MaxInt32 }
func (c *natsConn) Send(n int) error      { return c.write(c.batch.wire[:n*c.batch.stride]) }
func (c *natsConn) Serve(sink Sink) error { return c.serve(c.parse, sink) }
func (c *natsConn) Ping() error           { return c.ping([]byte("PING\r\n")) }
func (c *natsConn) Close()                { c.close(nil) }

// parse consumes every whole operation in the buffer.
func (c *natsConn) parse() error {
	data := c.buf[c.start:c.end]
	for {
		end := bytes.IndexByte(data, '\n')
		if end < 0 {
			break
		}
		line, rest := data[:max(end-1, 0)], data[end+1:]
		if len(line) < 4 || string(line[:4]) != "MSG " {
			if err := c.onControl(line); err != nil {
				return err
			}
			data = rest
			continue
		}
		args, size := cutSize(line[4:])
		if size < 0 {
			return errMalformed
		}
		if len(rest) < size+2 {
			break
		}
		data = rest[size+2:]
		if c.session.QoS == 0 {
			c.payloads = append(c.payloads, rest[:size])
		} else if err := c.onStreamMessage(args, rest[:size]); err != nil {
			return err
		}
	}
	c.start = c.end - len(data)
	return nil
}

// cutSize splits off a line's last field, a number. size is -1 if there is none.
func cutSize(line []byte) (rest []byte, size int) {
	for i, scale := len(line)-1, 1; i >= 0 && scale <= 1e9; i, scale = i-1, scale*10 {
		if line[i] == ' ' && scale > 1 {
			return line[:i], size
		}
		if line[i] < '0' || line[i] > '9' {
			break
		}
		size += int(line[i]-'0') * scale
	}
	return nil, -1
}

func (c *natsConn) onControl(line []byte) error {
	verb, args, _ := bytes.Cut(line, []byte(" "))
	switch string(verb) {
	case "PING":
		c.replies = append(c.replies, "PONG\r\n"...)
	case "PONG":
		c.ponged++
	case "+OK":
		c.acked++
	case "INFO":
		return c.onInfo(args)
	case "-ERR":
		return fmt.Errorf("the broker reported %.200q", args)
	default:
		return fmt.Errorf("the broker sent %.40q, which is not NATS", line)
	}
	return nil
}

func (c *natsConn) onInfo(text []byte) error {
	if c.maxPayload > 0 {
		return nil // news of the cluster
	}
	var info struct {
		MaxPayload  int  `json:"max_payload"`
		JetStream   bool `json:"jetstream"`
		TLSRequired bool `json:"tls_required"`
	}
	switch err := json.Unmarshal(text, &info); {
	case err != nil || info.MaxPayload <= 0:
		return errMalformed
	case info.TLSRequired && c.driver.cfg.TLS == nil:
		return errors.New("the broker requires TLS")
	case c.session.QoS > 0 && !info.JetStream:
		return errors.New("QoS 1 needs JetStream, which the broker has turned off")
	}
	c.maxPayload = info.MaxPayload
	return nil
}
