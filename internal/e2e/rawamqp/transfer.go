package rawamqp

import (
	"slices"

	codec "github.com/rotamq/rota/internal/amqp/wire"
)

// Persistent encodes a durable message.
func Persistent(body string) []byte {
	return codec.AppendData((&codec.Header{Durable: true}).Append(nil), []byte(body))
}

// Post sends a message in frames of up to 60,000 bytes, and does not wait.
func (c *Client) Post(t codec.Transfer, message []byte) {
	c.t.Helper()
	t.DeliveryID, t.DeliveryTag = codec.Some(c.NextID), codec.AppendUint(nil, c.NextID)
	c.NextID++
	for more := true; more; more = t.More {
		frame, n := t.AppendPart(nil, 0, len(message), 60000)
		c.Write(append(frame, message[:n]...))
		message = message[n:]
		c.sent++
	}
}

// AwaitState returns the oldest disposition.
func (c *Client) AwaitState() codec.Disposition {
	c.t.Helper()
	var d codec.Disposition
	c.Must(d.Decode(c.Await(codec.KindDisposition)))
	return d
}

// AwaitOutcome returns why the last delivery was rejected, or nil if it was accepted.
func (c *Client) AwaitOutcome() *codec.Error {
	c.t.Helper()
	return c.awaitOutcomes(1)
}

// awaitOutcomes returns the first rejection among the last count deliveries.
func (c *Client) awaitOutcomes(count uint32) (rejection *codec.Error) {
	c.t.Helper()
	for {
		d := c.AwaitState()
		if d.State.Kind != codec.KindAccepted && d.State.Error == nil {
			c.t.Fatalf("delivery %d is %v", d.First, d.State.Kind)
		}
		later := c.NextID - 1 - d.Last.Or(d.First)
		if later < count && rejection == nil {
			rejection = d.State.Error.Decode()
		}
		if later == 0 {
			return rejection
		}
	}
}

// Send requires every message to be accepted. It takes a nil txn outside a transaction.
func (c *Client) Send(handle uint32, txn []byte, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.Post(codec.Transfer{Handle: handle, State: codec.State{TxnID: txn}}, Persistent(body))
	}
	c.Must(c.awaitOutcomes(uint32(len(bodies))))
}

// A Delivery is a message that the broker sent.
type Delivery struct {
	ID, Failures uint32
	Body         string
}

// Grant sets a link's credit.
func (c *Client) Grant(handle, credit uint32, drain bool) {
	c.t.Helper()
	c.Flow(codec.Flow{Handle: codec.Some(handle), DeliveryCount: codec.Some(c.counts[handle]), LinkCredit: codec.Some(credit), Drain: drain})
}

// Delivery decodes the message that starts with a transfer frame.
func (c *Client) Delivery(frame codec.Frame) Delivery {
	c.t.Helper()
	var t codec.Transfer
	c.Must(t.Decode(frame))
	c.counts[t.Handle]++
	id, encoded := t.DeliveryID.Value, slices.Clone(t.Payload)
	for t.More {
		c.Must(t.Decode(c.Await(codec.KindTransfer)))
		encoded = append(encoded, t.Payload...)
	}
	var m codec.Message
	c.Must(m.Decode(encoded))
	body, _ := m.Body.First.Binary()
	return Delivery{id, m.Header.DeliveryCount, string(body)}
}

// Drain returns all that a link has ready, up to credit.
func (c *Client) Drain(handle, credit uint32) (all []Delivery) {
	c.t.Helper()
	want := c.counts[handle] + credit
	c.Grant(handle, credit, true)
	for {
		frame := c.Await(codec.KindTransfer, codec.KindFlow)
		if KindOf(frame) == codec.KindTransfer {
			all = append(all, c.Delivery(frame))
			continue
		}
		var flow codec.Flow
		if c.Must(flow.Decode(frame)); flow.Handle != codec.Some(handle) || !flow.Drain {
			continue
		}
		if c.counts[handle] = want; flow.DeliveryCount.Value != want || flow.LinkCredit.Value != 0 {
			c.t.Fatalf("a drain ended at count %d with credit %d, want %d and 0", flow.DeliveryCount.Value, flow.LinkCredit.Value, want)
		}
		return all
	}
}

// Has drains a link, requires exactly those bodies, and leaves them unsettled.
func (c *Client) Has(handle, failures uint32, bodies ...string) []Delivery {
	c.t.Helper()
	all := c.Drain(handle, uint32(len(bodies))+10)
	if !slices.EqualFunc(all, bodies, func(d Delivery, body string) bool { return d.Body == body && d.Failures == failures }) {
		c.t.Fatalf("got %d: %.20v\nwant %d: %.20q with %d failures", len(all), all[:min(len(all), 20)], len(bodies), bodies[:min(len(bodies), 20)], failures)
	}
	return all
}

// SortedBodies lists the bodies of deliveries in order.
func SortedBodies(all []Delivery) []string {
	bodies := make([]string, len(all))
	for i, d := range all {
		bodies[i] = d.Body
	}
	slices.Sort(bodies)
	return bodies
}

// HasInAnyOrder is Has for the messages of several publishers.
func (c *Client) HasInAnyOrder(handle uint32, bodies ...string) []Delivery {
	c.t.Helper()
	all := c.Drain(handle, uint32(len(bodies))+10)
	if got, want := SortedBodies(all), slices.Sorted(slices.Values(bodies)); !slices.Equal(got, want) {
		c.t.Fatalf("got %q\nwant %q", got, want)
	}
	return all
}

// Collect waits for n messages, and leaves no credit.
func (c *Client) Collect(handle uint32, n int) (all []Delivery) {
	c.t.Helper()
	c.Grant(handle, uint32(n), false)
	for range n {
		all = append(all, c.Delivery(c.Await(codec.KindTransfer)))
	}
	return all
}

// Settle sends one disposition for consecutive deliveries.
func (c *Client) Settle(all []Delivery, outcome codec.Kind, txn []byte) {
	c.t.Helper()
	c.Put(&codec.Disposition{
		Role: codec.Receiver, First: all[0].ID, Last: codec.Some(all[len(all)-1].ID), Settled: true,
		State: codec.State{Kind: outcome, TxnID: txn},
	})
}

// Takes is Has, and accepts the messages.
func (c *Client) Takes(handle uint32, bodies ...string) {
	c.t.Helper()
	c.Settle(c.Has(handle, 0, bodies...), codec.KindAccepted, nil)
}
