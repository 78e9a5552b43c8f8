package rig

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// Subscription options, to be or-ed with a QoS.
const (
	NoLocal           = 1 << 2
	RetainAsPublished = 1 << 3
	NoRetained        = 2 << 4
)

// A Raw is an MQTT client that does nothing unasked: it reads, acknowledges and
// pings only when told to. Read and Write may run on other goroutines, one each.
type Raw struct {
	Broker  *Broker
	Conn    *net.TCPConn
	Version Version
	Connack Packet

	t      testing.TB
	input  *bufio.Reader
	passed []Packet // what Await read past
	lastID uint16
}

// Dial opens a socket and sends nothing.
func (b *Broker) Dial(v Version) *Raw {
	b.t.Helper()
	conn := b.dial()
	return &Raw{Broker: b, Conn: conn, Version: v, t: b.t, input: bufio.NewReader(patientReader{conn})}
}

// Wrap speaks over a socket that the caller has opened and will close. Its reads
// end only at the socket's own deadline.
func Wrap(t testing.TB, conn *net.TCPConn, v Version) *Raw {
	return &Raw{Conn: conn, Version: v, t: t, input: bufio.NewReader(conn)}
}

func (b *Broker) dial() *net.TCPConn {
	b.t.Helper()
	conn, err := net.DialTimeout("tcp", b.Addr, Patience)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// For returns the broker with helpers that fail t, for a subtest that shares it.
func (b *Broker) For(t testing.TB) *Broker {
	view := *b
	view.t = t
	return &view
}

// Try sends a CONNECT and reads the CONNACK, whatever it says.
func (b *Broker) Try(connect Connect) *Raw {
	b.t.Helper()
	c := b.Dial(cmp.Or(connect.Version, V5))
	c.SendBytes(connect.Encode())
	c.Connack = c.Expect(packets.CONNACK)
	return c
}

// Connect is Try, and requires success.
func (b *Broker) Connect(connect Connect) *Raw {
	b.t.Helper()
	c := b.Try(connect)
	if c.Connack.Reason != 0 {
		b.t.Fatalf("client %q got %v", connect.ID, c.Connack)
	}
	return c
}

// Raw connects a clean MQTT 5 session.
func (b *Broker) Raw(id string) *Raw {
	b.t.Helper()
	return b.Connect(Connect{ID: id})
}

// Write sends bytes.
func (c *Raw) Write(data []byte) error {
	_ = c.Conn.SetWriteDeadline(time.Now().Add(Patience)) // the write reports a closed socket
	_, err := c.Conn.Write(data)
	return err
}

// Read returns the next packet.
func (c *Raw) Read() (Packet, error) {
	if len(c.passed) > 0 {
		p := c.passed[0]
		c.passed = c.passed[1:]
		return p, nil
	}
	return c.read()
}

// Buffered counts the bytes that have come, and that no Read has reached.
func (c *Raw) Buffered() int { return c.input.Buffered() }

func (c *Raw) read() (Packet, error) { return readPacket(c.input, c.Version) }

// A patientReader gives each read of a socket its own deadline.
type patientReader struct{ net.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.SetReadDeadline(time.Now().Add(Patience)) // the read reports a closed socket
	return r.Conn.Read(p)
}

// SendBytes is Write, and requires success.
func (c *Raw) SendBytes(data []byte) {
	c.t.Helper()
	if err := c.Write(data); err != nil {
		c.t.Fatal(err)
	}
}

// Send sends packets in one write.
func (c *Raw) Send(all ...Packet) {
	c.t.Helper()
	c.SendBytes(c.Encode(all...))
}

// Encode joins the bytes of packets, and numbers the QoS 1 and 2 messages that
// have no ID.
func (c *Raw) Encode(all ...Packet) (data []byte) {
	for _, p := range all {
		if p.QoS > 0 && p.ID == 0 {
			p.ID = c.NextID()
		}
		data = append(data, p.Encode(c.Version)...)
	}
	return data
}

// NextID takes the next packet ID.
func (c *Raw) NextID() uint16 {
	c.lastID = c.lastID%65535 + 1
	return c.lastID
}

// Next is Read, and requires success.
func (c *Raw) Next() Packet {
	p, err := c.Read()
	if err != nil {
		c.t.Helper()
		c.t.Fatalf("want a packet, got %v", err)
	}
	return p
}

// Expect requires the next packet to be of a type.
func (c *Raw) Expect(kind byte) Packet {
	p, err := c.Read()
	if err != nil || p.Type != kind {
		c.t.Helper()
		c.t.Fatalf("want %s, got %v (error: %v)", typeName(kind), p, err)
	}
	return p
}

// Await returns the first packet of a type, and leaves the others to be read.
func (c *Raw) Await(kind byte) Packet {
	if i := slices.IndexFunc(c.passed, func(p Packet) bool { return p.Type == kind }); i >= 0 {
		p := c.passed[i]
		c.passed = slices.Delete(c.passed, i, i+1)
		return p
	}
	for {
		p, err := c.read()
		if err != nil || p.Type == packets.DISCONNECT && kind != p.Type {
			c.t.Helper()
			c.t.Fatalf("want %s, got %v (error: %v)", typeName(kind), p, err)
		}
		if p.Type == kind {
			return p
		}
		c.passed = append(c.passed, p)
	}
}

// ExpectMessage requires the next packet to be a PUBLISH with this payload.
func (c *Raw) ExpectMessage(payload string) Packet {
	p, err := c.Read()
	if err != nil || p.Type != packets.PUBLISH || string(p.Payload) != payload {
		c.t.Helper()
		c.t.Fatalf("want the message %.40q, got %v (error: %v)", payload, p, err)
	}
	return p
}

// Ack completes the exchange for a message that came.
func (c *Raw) Ack(p Packet) {
	c.t.Helper()
	switch p.QoS {
	case 1:
		c.Send(Packet{Type: packets.PUBACK, ID: p.ID})
	case 2:
		c.Send(Packet{Type: packets.PUBREC, ID: p.ID})
		c.awaitID(packets.PUBREL, p.ID)
		c.Send(Packet{Type: packets.PUBCOMP, ID: p.ID})
	}
}

func (c *Raw) awaitID(kind byte, id uint16) Packet {
	c.t.Helper()
	p := c.Await(kind)
	if p.ID != id {
		c.t.Fatalf("want packet ID %d, got %v", id, p)
	}
	return p
}

// Offer publishes a message, completes the exchange, and returns the reason
// code of the PUBACK or PUBREC.
func (c *Raw) Offer(p Packet) byte {
	c.t.Helper()
	if p.QoS == 0 {
		c.Send(p)
		return 0
	}
	p.ID = c.NextID()
	c.Send(p)
	if p.QoS == 1 {
		return c.awaitID(packets.PUBACK, p.ID).Reason
	}
	reason := c.awaitID(packets.PUBREC, p.ID).Reason
	if reason < 0x80 {
		c.Send(Packet{Type: packets.PUBREL, ID: p.ID})
		c.awaitID(packets.PUBCOMP, p.ID)
	}
	return reason
}

// Publish offers messages one by one, and requires success.
func (c *Raw) Publish(messages ...Packet) {
	c.t.Helper()
	for _, p := range messages {
		if reason := c.Offer(p); reason >= 0x80 {
			c.t.Fatalf("%v was refused with %#x", p, reason)
		}
	}
}

// TrySubscribe subscribes to filters, and returns the SUBACK's codes.
func (c *Raw) TrySubscribe(props packets.Properties, options byte, filters ...string) []byte {
	c.t.Helper()
	return c.request(packets.SUBSCRIBE, props, filters, options)
}

// Subscribe requires the QoS in options to be granted.
func (c *Raw) Subscribe(filter string, options byte) {
	c.t.Helper()
	if got := c.TrySubscribe(packets.Properties{}, options, filter); !slices.Equal(got, []byte{options & 3}) {
		c.t.Fatalf("subscribing to %q at QoS %d got [% x]", filter, options&3, got)
	}
}

// Unsubscribe returns the UNSUBACK's codes, of which there are none before MQTT 5.
func (c *Raw) Unsubscribe(filters ...string) []byte {
	c.t.Helper()
	return c.request(packets.UNSUBSCRIBE, packets.Properties{}, filters)
}

func (c *Raw) request(kind byte, props packets.Properties, filters []string, options ...byte) []byte {
	c.t.Helper()
	id := c.NextID()
	c.SendBytes(c.Version.request(kind, id, props, filters, options))
	return c.awaitID(kind+1, id).Reasons
}

// Ping waits for the answer to a PINGREQ, and leaves other packets to be read.
func (c *Raw) Ping() {
	c.t.Helper()
	c.Send(Packet{Type: packets.PINGREQ})
	c.Await(packets.PINGRESP)
}

// Quiet requires that nothing comes before the answers to two pings. What is
// still on its way between loops may escape it; where that matters, expect a
// later message instead.
func (c *Raw) Quiet() {
	c.t.Helper()
	for range 2 {
		c.Send(Packet{Type: packets.PINGREQ})
		c.Expect(packets.PINGRESP)
	}
}

// Rest reads until the broker closes the connection.
func (c *Raw) Rest() (rest []Packet) {
	c.t.Helper()
	for {
		p, err := c.Read()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
			return rest
		}
		if err != nil {
			c.t.Fatalf("want the connection closed, got %v after %d packets", err, len(rest))
		}
		rest = append(rest, p)
	}
}

// ExpectClose requires the connection to end now: in MQTT 5 after a DISCONNECT
// with one of the reasons, and before that without a word.
func (c *Raw) ExpectClose(reasons ...byte) {
	c.t.Helper()
	rest := c.Rest()
	if c.Version != V5 || len(reasons) == 0 {
		if len(rest) > 0 {
			c.t.Fatalf("want a close without a word, got %v", rest)
		}
	} else if len(rest) != 1 || rest[0].Type != packets.DISCONNECT || !slices.Contains(reasons, rest[0].Reason) {
		c.t.Fatalf("want a DISCONNECT with one of [% x], got %v", reasons, rest)
	}
}

// Disconnect says goodbye, and waits for the broker to close.
func (c *Raw) Disconnect() {
	c.t.Helper()
	c.Send(Packet{Type: packets.DISCONNECT})
	c.Rest()
}

// Drop ends the connection without a DISCONNECT, and waits for the broker to close.
func (c *Raw) Drop() {
	c.t.Helper()
	_ = c.Conn.CloseWrite() // it fails if the broker was first
	c.Rest()
}
