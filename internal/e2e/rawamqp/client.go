// Package rawamqp is an AMQP 1.0 client that sends exactly the frames that a test
// chooses. As in rig, a helper that returns no error fails the test itself.
package rawamqp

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

// A Client has one session, on channel 0.
type Client struct {
	t       testing.TB
	Socket  net.Conn
	input   []byte
	Skipped []codec.Frame // passed over by Await, oldest first

	Window         uint32 // that its flows state
	received, sent uint32 // transfer frames
	NextID         uint32 // of the deliveries that it sends
	nextHandle     uint32
	counts         map[uint32]uint32 // of the links on which it receives
}

type channelFrame interface {
	Append(dst []byte, channel uint16) []byte
}

// Dial opens a socket and sends nothing.
func Dial(t testing.TB, b *rig.Broker) *Client {
	t.Helper()
	socket, err := net.Dial("tcp", b.AMQP)
	check(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return &Client{t: t, Socket: socket, Window: math.MaxInt32, counts: map[uint32]uint32{}}
}

// Try goes as far as the broker's open.
func Try(t testing.TB, b *rig.Broker, open codec.Open) (*Client, codec.Open) {
	t.Helper()
	c := Dial(t, b)
	c.Write(open.Append([]byte(codec.HeaderAMQP)))
	c.ExpectHeader(codec.HeaderAMQP)
	c.Must(open.Decode(c.Await(codec.KindOpen)))
	return c, open
}

// Open connects with a container ID, and begins the session.
func Open(t testing.TB, b *rig.Broker, id string) *Client {
	t.Helper()
	c, _ := Try(t, b, codec.Open{ContainerID: []byte(id)})
	c.Begin()
	return c
}

// Begin begins the session.
func (c *Client) Begin() {
	c.t.Helper()
	c.Put(&codec.Begin{IncomingWindow: c.Window, OutgoingWindow: math.MaxInt32})
	c.Await(codec.KindBegin)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must requires that there is no error.
func (c *Client) Must(err *codec.Error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Refused requires an error with this condition, whose description holds cause.
func (c *Client) Refused(err *codec.Error, condition codec.Condition, cause string) {
	c.t.Helper()
	if err == nil || err.Condition != condition || !strings.Contains(err.Description, cause) {
		c.t.Fatalf("got %v, want %s about %q", err, condition, cause)
	}
}

// Write sends bytes.
func (c *Client) Write(data []byte) {
	c.t.Helper()
	_ = c.Socket.SetWriteDeadline(time.Now().Add(rig.Patience))
	_, err := c.Socket.Write(data)
	check(c.t, err)
}

// Put sends a frame.
func (c *Client) Put(frame channelFrame) {
	c.t.Helper()
	c.Write(frame.Append(nil, 0))
}

// ExpectHeader requires a protocol header.
func (c *Client) ExpectHeader(want string) {
	c.t.Helper()
	got := make([]byte, len(want))
	_ = c.Socket.SetReadDeadline(time.Now().Add(rig.Patience))
	if _, err := io.ReadFull(c.Socket, got); err != nil || string(got) != want {
		c.t.Fatalf("got the header %q, %v; want %q", got, err, want)
	}
}

// Read returns the next frame from the socket.
func (c *Client) Read(patience time.Duration) (codec.Frame, error) {
	_ = c.Socket.SetReadDeadline(time.Now().Add(patience))
	for {
		frame, fault := codec.Split(c.input, math.MaxInt32)
		if c.Must(fault); len(frame.Bytes) > 0 {
			if c.input = c.input[len(frame.Bytes):]; KindOf(frame) == codec.KindTransfer {
				c.received++
			}
			return frame, nil
		}
		c.input = slices.Grow(c.input, 4096)
		n, err := c.Socket.Read(c.input[len(c.input):cap(c.input)])
		if c.input = c.input[:len(c.input)+n]; err != nil {
			return codec.Frame{}, err
		}
	}
}

// KindOf is the kind of a frame, or KindNone.
func KindOf(frame codec.Frame) codec.Kind {
	kind, _ := frame.Kind()
	return kind
}

// Await returns the oldest frame of one of the kinds.
func (c *Client) Await(kinds ...codec.Kind) codec.Frame {
	c.t.Helper()
	wanted := func(f codec.Frame) bool { return slices.Contains(kinds, KindOf(f)) }
	if i := slices.IndexFunc(c.Skipped, wanted); i >= 0 {
		frame := c.Skipped[i]
		c.Skipped = slices.Delete(c.Skipped, i, i+1)
		return frame
	}
	for {
		frame, err := c.Read(rig.Patience)
		switch {
		case err != nil:
			c.t.Fatalf("waiting for %v: %v", kinds, err)
		case wanted(frame):
			return frame
		case KindOf(frame) == codec.KindClose:
			var closing codec.Close
			c.Must(closing.Decode(frame))
			c.t.Fatalf("waiting for %v, got a close: %v", kinds, closing.Error)
		}
		c.Skipped = append(c.Skipped, frame)
	}
}

// AwaitClose returns the error in the broker's close, and requires the socket to end there.
func (c *Client) AwaitClose() *codec.Error {
	c.t.Helper()
	var closing codec.Close
	c.Must(closing.Decode(c.Await(codec.KindClose)))
	if frame, err := c.Read(rig.Patience); err != io.EOF { //nolint:errorlint // Read returns it unwrapped
		c.t.Fatalf("after close came %v, %v", KindOf(frame), err)
	}
	return closing.Error
}

// AwaitDetach returns the error in the broker's detach.
func (c *Client) AwaitDetach() *codec.Error {
	c.t.Helper()
	var detach codec.Detach
	c.Must(detach.Decode(c.Await(codec.KindDetach)))
	return detach.Error
}

// Flow sends a flow, with the session's windows filled in.
func (c *Client) Flow(flow codec.Flow) {
	c.t.Helper()
	flow.NextIncomingID, flow.IncomingWindow = codec.Some(c.received), c.Window
	flow.NextOutgoingID, flow.OutgoingWindow = c.sent, math.MaxInt32
	c.Put(&flow)
}

// RoundTrip returns once the broker has dealt with all frames so far, and
// reports how many of a kind are waiting to be looked at.
func (c *Client) RoundTrip(kind codec.Kind) (waiting int) {
	c.t.Helper()
	c.Write(new(codec.End).Append(new(codec.Begin).Append(nil, 1), 1))
	c.Await(codec.KindBegin)
	c.Await(codec.KindEnd)
	for _, frame := range c.Skipped {
		if KindOf(frame) == kind {
			waiting++
		}
	}
	return waiting
}

// Close closes the connection, and requires a clean answer.
func (c *Client) Close() {
	c.t.Helper()
	c.Write(new(codec.Close).Append(nil))
	c.Must(c.AwaitClose())
}
