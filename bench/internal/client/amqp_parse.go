package client

import (
	"errors"
	"fmt"
	"time"

	"github.com/rotamq/rota/internal/amqp/wire"
)

// parse consumes every whole frame in the buffer.
func (c *amqpConn) parse() error {
	// The sink is done with the last read's messages.
	if c.partStart > 0 {
		c.joined, c.partStart = c.joined[:copy(c.joined, c.joined[c.partStart:])], 0
	}
	for {
		data := c.buf[c.start:c.end]
		if c.header != "" {
			if n := min(len(data), len(c.header)); string(data[:n]) != c.header[:n] {
				return errors.New("the answer is not AMQP 1.0 with SASL")
			} else if n < len(c.header) {
				return nil
			}
			c.start, c.header = c.start+len(c.header), ""
			continue
		}
		frame, fault := wire.Split(data, amqpFrameSize)
		if fault != nil || len(frame.Bytes) == 0 {
			return malformed(fault)
		}
		c.start += len(frame.Bytes)
		if err := c.onFrame(frame); err != nil {
			return err
		}
	}
}

func malformed(fault *wire.Error) error {
	if fault == nil {
		return nil
	}
	return fmt.Errorf("%w: %.200q", errMalformed, fault.Description)
}

// refusal keeps the broker's words quoted, and its error within reach.
type refusal struct {
	what   string
	reason *wire.Error
}

func (r refusal) Error() string {
	return fmt.Sprintf("the broker %s: %.64q %.200q", r.what, r.reason.Condition, r.reason.Description)
}

func (r refusal) Unwrap() error { return r.reason }

func refused(what string, reason *wire.Error) error {
	if reason == nil {
		return errors.New("the broker " + what + ": no reason given")
	}
	return refusal{what, reason}
}

func (c *amqpConn) onFrame(f wire.Frame) error {
	kind, fault := f.Kind()
	switch kind {
	case wire.KindTransfer:
		return c.onTransfer(f)
	case wire.KindDisposition:
		return c.onDisposition(f)
	case wire.KindFlow:
		return c.onFlow(f)
	case wire.KindSASLOutcome:
		var outcome wire.SASLOutcome
		if fault = outcome.Decode(f); fault == nil && outcome.Code != wire.SASLOK {
			return fmt.Errorf("the broker refused the connection: SASL code %d", outcome.Code)
		}
		c.authorized, c.header = true, wire.HeaderAMQP
	case wire.KindOpen:
		var open wire.Open
		fault = open.Decode(f)
		c.frameSize = int(max(min(open.MaxFrameSize.Or(amqpFrameSize), amqpFrameSize), wire.MinMaxFrameSize))
		c.heartbeat = time.Duration(open.IdleTimeoutMillis) * time.Millisecond / 2
	case wire.KindBegin:
		var begin wire.Begin
		if fault = begin.Decode(f); !c.begun {
			c.begun, c.channel, c.nextIncoming = true, f.Channel(), begin.NextOutgoingID
			c.transferLimit.Store(min(begin.IncomingWindow, amqpWindow))
		} else {
			c.replies = (&wire.End{}).Append(c.replies, pingChannel)
			c.ponged++
		}
	case wire.KindAttach:
		return c.onAttach(f)
	case wire.KindDetach:
		var detach wire.Detach
		if fault = detach.Decode(f); fault == nil && (!c.detaching || detach.Error != nil) {
			return refused("refused or ended a link", detach.Error)
		}
		c.detaching = false
	case wire.KindEnd:
		var end wire.End
		if fault = end.Decode(f); fault == nil && f.Channel() == c.channel {
			return refused("ended the session", end.Error)
		}
	case wire.KindClose:
		var farewell wire.Close
		if fault = farewell.Decode(f); fault == nil {
			return refused("closed the connection", farewell.Error)
		}
	}
	return malformed(fault)
}

func (c *amqpConn) onAttach(f wire.Frame) error {
	var attach wire.Attach
	if fault := attach.Decode(f); fault != nil {
		return malformed(fault)
	}
	if attach.Role == wire.Sender && attach.Source == nil || attach.Role == wire.Receiver && attach.Target == nil {
		return nil // a detach follows, with the reason
	}
	c.attached++
	c.maxMessage = attach.MaxMessageSize
	if link := len(c.links) - 1; link >= 0 { // one attach is under way at a time
		c.handles[attach.Handle], c.links[link].count = link, attach.InitialDeliveryCount.Value
		c.grant(link)
	}
	return nil
}

func (c *amqpConn) grant(link int) {
	l := &c.links[link]
	l.grantedAt = l.count
	flow := wire.Flow{
		NextIncomingID: wire.Some(c.nextIncoming), IncomingWindow: amqpWindow, OutgoingWindow: amqpWindow,
		Handle: wire.Some(uint32(link)), DeliveryCount: wire.Some(l.count), LinkCredit: wire.Some[uint32](ReceiveMaximum),
	}
	c.replies = flow.Append(c.replies, 0)
}

func (c *amqpConn) onFlow(f wire.Frame) error {
	var flow wire.Flow
	if fault := flow.Decode(f); fault != nil || f.Channel() != c.channel {
		return malformed(fault)
	}
	c.transferLimit.Store(flow.NextIncomingID.Value + min(flow.IncomingWindow, amqpWindow))
	if flow.LinkCredit.Set {
		c.deliveryLimit.Store(flow.DeliveryCount.Value + min(flow.LinkCredit.Value, amqpWindow))
	}
	select {
	case c.granted <- struct{}{}:
	default:
	}
	return nil
}

func (c *amqpConn) onDisposition(f wire.Frame) error {
	var d wire.Disposition
	switch fault := d.Decode(f); {
	case fault != nil || d.Role != wire.Receiver:
		return malformed(fault)
	case d.State.Kind == wire.KindRejected && d.State.Error != nil:
		return refused("refused a message", d.State.Error.Decode())
	case d.State.Kind != wire.KindAccepted:
		return fmt.Errorf("the broker refused a message: %v", d.State.Kind)
	}
	c.acked += int(d.Last.Or(d.First)-d.First) + 1
	return nil
}

// onTransfer accepts each message by itself, as Qpid JMS does.
func (c *amqpConn) onTransfer(f wire.Frame) error {
	var t wire.Transfer
	if fault := t.Decode(f); fault != nil {
		return malformed(fault)
	}
	link, known := c.handles[t.Handle]
	if !known || t.Aborted || !c.partial && !t.DeliveryID.Set {
		return errMalformed
	}
	c.nextIncoming++
	if !c.partial {
		c.deliveryID, c.settled = t.DeliveryID.Value, false
	}
	c.settled = c.settled || t.Settled
	encoded := t.Payload
	if t.More || c.partial {
		c.joined, c.partial = append(c.joined, encoded...), t.More
		if encoded = c.joined[c.partStart:]; len(encoded) > c.maxPacket {
			return fmt.Errorf("the broker sent a message of over %d bytes", c.maxPacket)
		}
		if t.More {
			return nil
		}
		c.partStart = len(c.joined)
	}
	var message wire.Message
	if fault := message.Split(encoded); fault != nil {
		return malformed(fault)
	}
	if c.session.QoS > 0 && (c.settled || !message.Header.Durable) {
		return errors.New("a QoS 1 message arrived settled, or not durable")
	}
	if !c.settled {
		accept := wire.Disposition{Role: wire.Receiver, First: c.deliveryID, Settled: true, State: wire.State{Kind: wire.KindAccepted}}
		c.replies = accept.Append(c.replies, 0)
	}
	l := &c.links[link]
	if l.count++; l.count-l.grantedAt >= ReceiveMaximum/2 {
		c.grant(link)
	}
	payload, _ := message.Body.First.Binary() // the sink checks its size
	c.payloads = append(c.payloads, payload)
	return nil
}
