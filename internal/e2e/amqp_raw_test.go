package e2e

import (
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// A rawAMQP is a client that sends exactly the frames that a test chooses. It
// has one session, on channel 0.
type rawAMQP struct {
	t       *testing.T
	socket  net.Conn
	input   []byte
	skipped []codec.Frame // passed over by await, oldest first

	window         uint32 // that its flows state
	received, sent uint32 // transfer frames
	nextID         uint32
	nextHandle     uint32
	counts         map[uint32]uint32 // of the links on which it receives
}

type channelFrame interface {
	Append(dst []byte, channel uint16) []byte
}

func dialRawAMQP(t *testing.T, b *rig.Broker) *rawAMQP {
	t.Helper()
	socket, err := net.Dial("tcp", b.AMQP)
	amqpMust(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return &rawAMQP{t: t, socket: socket, window: math.MaxInt32, counts: map[uint32]uint32{}}
}

// tryRawAMQP goes as far as the broker's open.
func tryRawAMQP(t *testing.T, b *rig.Broker, open codec.Open) (*rawAMQP, codec.Open) {
	t.Helper()
	c := dialRawAMQP(t, b)
	c.write(open.Append([]byte(codec.HeaderAMQP)))
	c.expectHeader(codec.HeaderAMQP)
	c.must(open.Decode(c.await(codec.KindOpen)))
	return c, open
}

func openRawAMQP(t *testing.T, b *rig.Broker, id string) *rawAMQP {
	t.Helper()
	c, _ := tryRawAMQP(t, b, codec.Open{ContainerID: []byte(id)})
	c.begin()
	return c
}

func (c *rawAMQP) begin() {
	c.t.Helper()
	c.put(&codec.Begin{IncomingWindow: c.window, OutgoingWindow: math.MaxInt32})
	c.await(codec.KindBegin)
}

func (c *rawAMQP) must(err *codec.Error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *rawAMQP) refused(err *codec.Error, condition codec.Condition, cause string) {
	c.t.Helper()
	if err == nil || err.Condition != condition || !strings.Contains(err.Description, cause) {
		c.t.Fatalf("got %v, want %s about %q", err, condition, cause)
	}
}

func (c *rawAMQP) write(data []byte) {
	c.t.Helper()
	_ = c.socket.SetWriteDeadline(time.Now().Add(rig.Patience))
	_, err := c.socket.Write(data)
	amqpMust(c.t, err)
}

func (c *rawAMQP) put(frame channelFrame) {
	c.t.Helper()
	c.write(frame.Append(nil, 0))
}

func (c *rawAMQP) expectHeader(want string) {
	c.t.Helper()
	got := make([]byte, len(want))
	_ = c.socket.SetReadDeadline(time.Now().Add(rig.Patience))
	if _, err := io.ReadFull(c.socket, got); err != nil || string(got) != want {
		c.t.Fatalf("got the header %q, %v; want %q", got, err, want)
	}
}

func (c *rawAMQP) read(patience time.Duration) (codec.Frame, error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	for {
		frame, fault := codec.Split(c.input, math.MaxInt32)
		if c.must(fault); len(frame.Bytes) > 0 {
			if c.input = c.input[len(frame.Bytes):]; frameKind(frame) == codec.KindTransfer {
				c.received++
			}
			return frame, nil
		}
		c.input = slices.Grow(c.input, 4096)
		n, err := c.socket.Read(c.input[len(c.input):cap(c.input)])
		if c.input = c.input[:len(c.input)+n]; err != nil {
			return codec.Frame{}, err
		}
	}
}

func frameKind(frame codec.Frame) codec.Kind {
	kind, _ := frame.Kind()
	return kind
}

// await returns the oldest frame of one of the kinds.
func (c *rawAMQP) await(kinds ...codec.Kind) codec.Frame {
	c.t.Helper()
	wanted := func(f codec.Frame) bool { return slices.Contains(kinds, frameKind(f)) }
	if i := slices.IndexFunc(c.skipped, wanted); i >= 0 {
		frame := c.skipped[i]
		c.skipped = slices.Delete(c.skipped, i, i+1)
		return frame
	}
	for {
		frame, err := c.read(rig.Patience)
		switch {
		case err != nil:
			c.t.Fatalf("waiting for %v: %v", kinds, err)
		case wanted(frame):
			return frame
		case frameKind(frame) == codec.KindClose:
			var closing codec.Close
			c.must(closing.Decode(frame))
			c.t.Fatalf("waiting for %v, got a close: %v", kinds, closing.Error)
		}
		c.skipped = append(c.skipped, frame)
	}
}

func (c *rawAMQP) awaitClose() *codec.Error {
	c.t.Helper()
	var closing codec.Close
	c.must(closing.Decode(c.await(codec.KindClose)))
	if frame, err := c.read(rig.Patience); err != io.EOF { //nolint:errorlint // Read returns it unwrapped
		c.t.Fatalf("after close came %v, %v", frameKind(frame), err)
	}
	return closing.Error
}

func (c *rawAMQP) awaitDetach() *codec.Error {
	c.t.Helper()
	var detach codec.Detach
	c.must(detach.Decode(c.await(codec.KindDetach)))
	return detach.Error
}

func (c *rawAMQP) flow(flow codec.Flow) {
	c.t.Helper()
	flow.NextIncomingID, flow.IncomingWindow = codec.Some(c.received), c.window
	flow.NextOutgoingID, flow.OutgoingWindow = c.sent, math.MaxInt32
	c.put(&flow)
}

// roundTrip returns once the broker has dealt with all frames so far, and
// reports how many of a kind are waiting to be looked at.
func (c *rawAMQP) roundTrip(kind codec.Kind) (waiting int) {
	c.t.Helper()
	c.write(new(codec.End).Append(new(codec.Begin).Append(nil, 1), 1))
	c.await(codec.KindBegin)
	c.await(codec.KindEnd)
	for _, frame := range c.skipped {
		if frameKind(frame) == kind {
			waiting++
		}
	}
	return waiting
}

// attach picks the handle, and returns the broker's attach or why it refused.
func (c *rawAMQP) attach(a codec.Attach) (codec.Attach, *codec.Error) {
	c.t.Helper()
	if a.Handle = c.nextHandle; a.Role == codec.Sender {
		a.InitialDeliveryCount = codec.Some[uint32](0)
	}
	c.nextHandle++
	c.put(&a)
	c.must(a.Decode(c.await(codec.KindAttach)))
	if a.Role == codec.Sender && a.Source != nil || a.Role == codec.Receiver && (a.Target != nil || a.Coordinator != nil) {
		return a, nil
	}
	err := c.awaitDetach()
	c.put(&codec.Detach{Handle: a.Handle, Closed: true})
	return a, err
}

func (c *rawAMQP) link(a codec.Attach) (handle uint32) {
	c.t.Helper()
	a, err := c.attach(a)
	c.must(err)
	return a.Handle
}

func (c *rawAMQP) refuses(a codec.Attach, condition codec.Condition, cause string) {
	c.t.Helper()
	_, err := c.attach(a)
	c.refused(err, condition, cause)
}

func (c *rawAMQP) detach(handle uint32, closed bool) *codec.Error {
	c.t.Helper()
	c.put(&codec.Detach{Handle: handle, Closed: closed})
	return c.awaitDetach()
}

func terminus(address string, capabilities []string) codec.Terminus {
	return codec.Terminus{Address: []byte(address), Capabilities: codec.MakeSymbols(capabilities...)}
}

func linkTo(address string, capabilities ...string) codec.Attach {
	return codec.Attach{Target: &codec.Target{Terminus: terminus(address, capabilities)}}
}

func linkFrom(name, address string, capabilities ...string) codec.Attach {
	return codec.Attach{Name: []byte(name), Role: codec.Receiver, Source: &codec.Source{Terminus: terminus(address, capabilities)}}
}

func durably(a codec.Attach) codec.Attach {
	a.Source.Durable, a.Source.ExpiryPolicy, a.Source.DistributionMode = codec.DurableUnsettledState, codec.ExpireNever, []byte("copy")
	return a
}

func filtered(a codec.Attach, kind codec.Kind, text string) codec.Attach {
	filter, mark := codec.BeginMap(nil)
	a.Source.Filter = mark.End(codec.AppendString(codec.AppendDescriptor(codec.AppendSymbol(filter, "any-name"), kind), text))
	return a
}

func encodePersistent(body string) []byte {
	return codec.AppendData((&codec.Header{Durable: true}).Append(nil), []byte(body))
}

// post sends a message in frames of up to 60,000 bytes, and does not wait.
func (c *rawAMQP) post(t codec.Transfer, message []byte) {
	c.t.Helper()
	t.DeliveryID, t.DeliveryTag = codec.Some(c.nextID), codec.AppendUint(nil, c.nextID)
	c.nextID++
	for more := true; more; more = t.More {
		frame, n := t.AppendPart(nil, 0, len(message), 60000)
		c.write(append(frame, message[:n]...))
		message = message[n:]
		c.sent++
	}
}

func (c *rawAMQP) awaitState() codec.Disposition {
	c.t.Helper()
	var d codec.Disposition
	c.must(d.Decode(c.await(codec.KindDisposition)))
	return d
}

// awaitOutcome returns why the last delivery was rejected, or nil if it was accepted.
func (c *rawAMQP) awaitOutcome() *codec.Error {
	c.t.Helper()
	for {
		d := c.awaitState()
		if d.State.Kind != codec.KindAccepted && d.State.Error == nil {
			c.t.Fatalf("delivery %d is %v", d.First, d.State.Kind)
		}
		if d.Last.Or(d.First) == c.nextID-1 {
			return d.State.Error.Decode()
		}
	}
}

// send takes a nil txn outside a transaction.
func (c *rawAMQP) send(handle uint32, txn []byte, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.post(codec.Transfer{Handle: handle, State: codec.State{TxnID: txn}}, encodePersistent(body))
	}
	c.must(c.awaitOutcome())
}

// A rawDelivery is a message that the broker sent.
type rawDelivery struct {
	id, failures uint32
	body         string
}

func (c *rawAMQP) grant(handle, credit uint32, drain bool) {
	c.t.Helper()
	c.flow(codec.Flow{Handle: codec.Some(handle), DeliveryCount: codec.Some(c.counts[handle]), LinkCredit: codec.Some(credit), Drain: drain})
}

func (c *rawAMQP) delivery(frame codec.Frame) rawDelivery {
	c.t.Helper()
	var t codec.Transfer
	c.must(t.Decode(frame))
	c.counts[t.Handle]++
	id, encoded := t.DeliveryID.Value, slices.Clone(t.Payload)
	for t.More {
		c.must(t.Decode(c.await(codec.KindTransfer)))
		encoded = append(encoded, t.Payload...)
	}
	var m codec.Message
	c.must(m.Decode(encoded))
	body, _ := m.Body.First.Binary()
	return rawDelivery{id, m.Header.DeliveryCount, string(body)}
}

// drain returns all that a link has ready, up to credit.
func (c *rawAMQP) drain(handle, credit uint32) (all []rawDelivery) {
	c.t.Helper()
	want := c.counts[handle] + credit
	c.grant(handle, credit, true)
	for {
		frame := c.await(codec.KindTransfer, codec.KindFlow)
		if frameKind(frame) == codec.KindTransfer {
			all = append(all, c.delivery(frame))
			continue
		}
		var flow codec.Flow
		if c.must(flow.Decode(frame)); flow.Handle != codec.Some(handle) || !flow.Drain {
			continue
		}
		if c.counts[handle] = want; flow.DeliveryCount.Value != want || flow.LinkCredit.Value != 0 {
			c.t.Fatalf("a drain ended at count %d with credit %d, want %d and 0", flow.DeliveryCount.Value, flow.LinkCredit.Value, want)
		}
		return all
	}
}

// has drains a link, requires exactly those bodies, and leaves them unsettled.
func (c *rawAMQP) has(handle, failures uint32, bodies ...string) []rawDelivery {
	c.t.Helper()
	all := c.drain(handle, uint32(len(bodies))+10)
	if !slices.EqualFunc(all, bodies, func(d rawDelivery, body string) bool { return d.body == body && d.failures == failures }) {
		c.t.Fatalf("got %d: %.20v\nwant %d: %.20q with %d failures", len(all), all[:min(len(all), 20)], len(bodies), bodies[:min(len(bodies), 20)], failures)
	}
	return all
}

// settle sends one disposition for consecutive deliveries.
func (c *rawAMQP) settle(all []rawDelivery, outcome codec.Kind, txn []byte) {
	c.t.Helper()
	c.put(&codec.Disposition{
		Role: codec.Receiver, First: all[0].id, Last: codec.Some(all[len(all)-1].id), Settled: true,
		State: codec.State{Kind: outcome, TxnID: txn},
	})
}

func (c *rawAMQP) takes(handle uint32, bodies ...string) {
	c.t.Helper()
	c.settle(c.has(handle, 0, bodies...), codec.KindAccepted, nil)
}

func (c *rawAMQP) coordinator() uint32 {
	c.t.Helper()
	return c.link(codec.Attach{Coordinator: new(codec.Coordinator)})
}

func (c *rawAMQP) command(coordinator uint32, value []byte) {
	c.t.Helper()
	c.post(codec.Transfer{Handle: coordinator}, codec.AppendSection(nil, codec.KindValue, value))
}

func (c *rawAMQP) declare(coordinator uint32) (txn []byte) {
	c.t.Helper()
	c.command(coordinator, new(codec.Declare).Append(nil))
	d := c.awaitState()
	if d.State.Kind != codec.KindDeclared || !d.Settled {
		c.t.Fatalf("a declare got %+v", d)
	}
	return d.State.DeclaredID
}

func (c *rawAMQP) discharge(coordinator uint32, txn []byte, fail bool) *codec.Error {
	c.t.Helper()
	c.command(coordinator, (&codec.Discharge{TxnID: txn, Fail: fail}).Append(nil))
	return c.awaitOutcome()
}

func (c *rawAMQP) close() {
	c.t.Helper()
	c.write(new(codec.Close).Append(nil))
	c.must(c.awaitClose())
}
