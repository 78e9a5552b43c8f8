package client

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/amqp/wire"
)

// scriptedAMQP has a receiving link on the broker's handle 7, and ample credit.
func scriptedAMQP(s *script, qos int) Conn {
	c := newAMQPConn(NewAMQP(Config{}).(*amqpDriver), Session{ID: "me", QoS: qos, Payload: 16})
	c.conn, c.buf, c.maxPacket = s, make([]byte, 4), 1000
	c.begun, c.links, c.handles[7] = true, make([]amqpInbound, 1), 0
	c.deliveryLimit.Store(amqpWindow)
	c.transferLimit.Store(amqpWindow)
	return c
}

// transfers sends a durable message in frames of at most limit bytes.
func transfers(id uint32, settled bool, payload string, limit int) string {
	var out []byte
	t := wire.Transfer{Handle: 7, DeliveryID: wire.Some(id), Settled: settled}
	for rest := wire.AppendData((&wire.Header{Durable: true}).Append(nil), []byte(payload)); len(rest) > 0; t.DeliveryID.Set = false {
		head, n := t.AppendPart(out, 0, len(rest), limit)
		out, rest = append(head, rest[:n]...), rest[n:]
	}
	return string(out)
}

func outcome(first uint32, last wire.Optional[uint32], state wire.State) string {
	return string((&wire.Disposition{Role: wire.Receiver, First: first, Last: last, Settled: true, State: state}).Append(nil, 0))
}

var accepted = wire.State{Kind: wire.KindAccepted}

func accept(id uint32) string { return outcome(id, wire.Optional[uint32]{}, accepted) }

func TestAMQPNamesWhatWentWrong(t *testing.T) {
	no := wire.Errorf(wire.NotAllowed, "no\x1b")
	for input, want := range map[string]string{
		outcome(0, wire.Some[uint32](0), wire.Reject(no)):                     `refused a message: "amqp:not-allowed" "no\x1b"`,
		outcome(0, wire.Some[uint32](0), wire.State{Kind: wire.KindReleased}): "refused a message: released",
		string((&wire.Detach{Error: no}).Append(nil, 0)):                      "ended a link",
		string((&wire.End{}).Append(nil, 0)):                                  "ended the session: no reason given",
		string((&wire.Close{Error: no}).Append(nil)):                          "closed the connection",
		string((&wire.SASLOutcome{Code: 1}).Append(nil)):                      "refused the connection",
		transfers(0, true, "x", 512):                                          "arrived settled",
		transfers(0, false, strings.Repeat(long, 6), 512):                     "over 1000 bytes",
		"HTTP/1.1 400 Bad Request\r\n":                                        "malformed",
	} {
		if err := scriptedAMQP(&script{input: []byte(input), step: 100}, 1).Serve(&collector{}); !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %q, want %q", input, err, want)
		}
	}
}

func TestAMQPLinksAreThoseOfQpidJMS(t *testing.T) {
	for _, test := range []struct {
		members      int
		persistent   bool
		name         string
		capabilities string
	}{
		{0, false, "qpid-jms:receiver:me:1:t", "topic"},
		{0, true, "S", "topic"},
		{2, false, "S|global-volatile1", "topic shared global"},
		{2, true, "S|global", "topic shared global"},
	} {
		c := scriptedAMQP(nil, 1).(*amqpConn)
		c.session.Persistent = test.persistent
		attach := c.receiver(Subscription{Filter: "t", Name: "S", Members: test.members})
		source := attach.Source
		durable := source.Durable == wire.DurableUnsettledState && source.ExpiryPolicy == wire.ExpireNever
		capabilities := bytes.Join(slices.Collect(source.Capabilities.All()), []byte(" "))
		if string(attach.Name) != test.name || string(capabilities) != test.capabilities || durable != test.persistent || (len(c.driver.durables) == 1) != durable {
			t.Errorf("%+v: link %q from %+v, with %v to clean up", test, attach.Name, source, c.driver.durables)
		}
	}
}

func TestAMQPSenderKeepsWithinItsGrants(t *testing.T) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	_ = theirs.SetDeadline(time.Now().Add(10 * time.Second))
	c := newAMQPConn(nil, Session{QoS: 1, Payload: 600})
	c.conn, c.buf, c.maxPacket, c.frameSize = ours, make([]byte, 16), 1000, wire.MinMaxFrameSize
	c.stage("t", 4) // of two frames each
	sent := make(chan error)
	go func() { _ = c.Serve(&collector{}) }()
	go func() { sent <- c.Send(4) }()

	for _, step := range []struct{ credit, window, frames uint32 }{{1, 100, 2}, {3, 3, 1}, {3, 100, 3}} {
		flow := wire.Flow{IncomingWindow: step.window, Handle: wire.Some[uint32](0), LinkCredit: wire.Some(step.credit)}
		_, err := theirs.Write(flow.Append(nil, 0))
		data := make([]byte, 8192)
		n, readErr := theirs.Read(data) // a pipe gives one write whole
		var frames uint32
		for data = data[:n]; len(data) > 0 && err == nil; frames++ {
			frame, fault := wire.Split(data, wire.MinMaxFrameSize)
			if data = data[len(frame.Bytes):]; fault != nil || len(frame.Bytes) == 0 {
				err = io.ErrUnexpectedEOF
			}
		}
		if err != nil || readErr != nil || frames != step.frames {
			t.Fatalf("%+v: %d frames, %v, %v", step, frames, err, readErr)
		}
	}
	_ = theirs.Close()
	if err := <-sent; !errors.Is(err, errClosed) {
		t.Errorf("waiting for credit ended with %v", err)
	}
}
