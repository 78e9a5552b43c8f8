package client

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/amqp/wire"
)

// script is a connection that reads fixed bytes, a few at a time.
type script struct {
	net.Conn
	input   []byte
	step    int
	written bytes.Buffer
}

func (s *script) Read(p []byte) (int, error) {
	if len(s.input) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.input[:min(s.step, len(s.input))])
	s.input = s.input[n:]
	return n, nil
}

func (s *script) Write(p []byte) (int, error) { return s.written.Write(p) }

type collector struct {
	payloads bytes.Buffer // each followed by a comma
	acked    int
}

func (c *collector) Received(payloads [][]byte, acked int) error {
	for _, payload := range payloads {
		c.payloads.Write(payload)
		c.payloads.WriteByte(',')
	}
	c.acked += acked
	return nil
}

func scriptedMQTT(s *script, qos int) Conn {
	c := &mqttConn{v5: true, connected: true, session: Session{QoS: qos, Payload: 16}, maxSend: 1 << 20}
	c.conn, c.buf, c.maxPacket = s, make([]byte, 4), 1000
	return c
}

func scriptedNATS(s *script, qos int) Conn {
	c := &natsConn{session: Session{QoS: qos, Payload: 16}, inbox: "in", maxPayload: 1 << 20}
	c.conn, c.buf, c.maxPacket = s, make([]byte, 4), 1000
	return c
}

var long = strings.Repeat("x", 200)

var exchanges = map[string]struct {
	conn            func(*script, int) Conn
	qos             int
	input           string
	payloads, reply string
	acked           int
}{
	"MQTT QoS 0": {
		scriptedMQTT, 0,
		"\x30\x06\x00\x01t\x00hi" + "\x30\xce\x01\x00\x01t\x02\x0b\x07" + long + "\xd0\x00",
		"hi," + long + ",", "", 0,
	},
	"MQTT QoS 1": {
		scriptedMQTT, 1,
		"\x32\x08\x00\x01t\x01\x02\x00hi" + "\x40\x02\x00\x01" + "\x40\x04\x00\x02\x10\x00",
		"hi,", "\x40\x02\x01\x02", 2,
	},
	"MQTT QoS 2 drops a resend, but not a reused ID": {
		scriptedMQTT, 2,
		"\x34\x07\x00\x01t\x00\x09\x00a" + "\x3c\x07\x00\x01t\x00\x09\x00a" + "\x62\x02\x00\x09" +
			"\x34\x07\x00\x01t\x00\x09\x00b" + "\x62\x02\x00\x09" + "\x50\x02\x00\x01" + "\x70\x02\x00\x01",
		"a,b,", "\x50\x02\x00\x09\x50\x02\x00\x09\x70\x02\x00\x09\x50\x02\x00\x09\x70\x02\x00\x09\x62\x02\x00\x01", 1,
	},
	"AMQP settled": {
		scriptedAMQP, 0,
		transfers(0, true, "hi", 512) + wire.Heartbeat + transfers(1, true, long, 512),
		"hi," + long + ",", "", 0,
	},
	"AMQP unsettled, in several frames": {
		scriptedAMQP, 1,
		transfers(5, false, "a"+long, 100) + transfers(6, false, "b"+long, 100) + accept(0) + outcome(1, wire.Some[uint32](3), accepted),
		"a" + long + ",b" + long + ",", accept(5) + accept(6), 4,
	},
	"NATS": {
		scriptedNATS, 0,
		"MSG a.b 1 4\r\nh\r\ni\r\nPING\r\nMSG a 1 200\r\n" + long + "\r\n",
		"h\r\ni," + long + ",", "PONG\r\n", 0,
	},
	"JetStream": {
		scriptedNATS, 1,
		"MSG a.b 1 $JS.ACK.s.c.1 2\r\nhi\r\nMSG in i 22\r\n{\"stream\":\"s\",\"seq\":1}\r\n",
		"hi,", "PUB $JS.ACK.s.c.1 0\r\n\r\n", 1,
	},
}

func TestServeHoweverReadsAreSplit(t *testing.T) {
	for name, test := range exchanges {
		for step := 1; step <= len(test.input); step++ {
			wire, got := &script{input: []byte(test.input), step: step}, &collector{}
			if err := test.conn(wire, test.qos).Serve(got); !errors.Is(err, errClosed) {
				t.Fatalf("%s, %d bytes a read: %v", name, step, err)
			}
			if got.payloads.String() != test.payloads || got.acked != test.acked || wire.written.String() != test.reply {
				t.Fatalf("%s, %d bytes a read: received %q, %d acknowledged, replied %q", name, step, &got.payloads, got.acked, &wire.written)
			}
		}
	}
}

func TestServeNamesWhatWentWrong(t *testing.T) {
	for _, test := range []struct {
		conn        func(*script, int) Conn
		input, want string
	}{
		{scriptedMQTT, "\xe0\x08\x97\x06\x1f\x00\x03no\x1b", `0x97 (quota exceeded) "no\x1b"`},
		{scriptedMQTT, "\x40\x03\x00\x01\x87", "refused a message: code 0x87"},
		{scriptedMQTT, "\x90\x04\x00\x01\x00\x9e", "shared subscriptions not supported"},
		{scriptedMQTT, "\x90\x04\x00\x01\x00\x00", "granted QoS 0 instead of 1"},
		{scriptedMQTT, "\x30\x04\x00\x01t\x00", "arrived at QoS 0"},
		{scriptedMQTT, "\x32\x03\x00\x09t", "malformed"},
		{scriptedMQTT, "\x32\x05\x00\x01t\x00\x01", "malformed"},
		{scriptedMQTT, "\x32\xff\xff\xff\xff\x01", "malformed"},
		{scriptedMQTT, "\x32\xff\xff\xff\x7f" + strings.Repeat(long, 20), "over 1000 bytes"},
		{scriptedNATS, "-ERR 'Slow Consumer'\r\n", "Slow Consumer"},
		{scriptedNATS, "MSG a 1 x\r\n", "malformed"},
		{scriptedNATS, "HTTP/1.1 400 Bad Request\r\n", "not NATS"},
		{scriptedNATS, "MSG in i 32\r\n{\"error\":{\"description\":\"full\"}}\r\n", `JetStream refused: "full"`},
	} {
		err := test.conn(&script{input: []byte(test.input), step: 100}, 1).Serve(&collector{})
		if !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.40q: got %q, want %q", test.input, err, test.want)
		}
	}
}

func TestPacketIDsSkipZero(t *testing.T) {
	wire := &script{}
	conn := scriptedMQTT(wire, 1)
	conn.(*mqttConn).packetID = 0xFFFE
	slots, err := conn.Stage("t", 3)
	if err != nil {
		t.Fatal(err)
	}
	copy(slots[1].Topic, "u")
	copy(slots[1].Payload, long)
	if err := conn.Send(2); err != nil {
		t.Fatal(err)
	}
	want := "\x32\x16\x00\x01t\xff\xff\x00" + strings.Repeat("\x00", 16) + "\x32\x16\x00\x01u\x00\x01\x00" + long[:16]
	if got := wire.written.String(); got != want {
		t.Errorf("wrote %q, want %q", got, want)
	}
}

func TestServerKeepAliveIsHonoured(t *testing.T) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	c := &mqttConn{v5: true, sendLimit: 1}
	c.conn, c.buf = ours, make([]byte, 16)
	if err := c.onConnack([]byte{0, 3, propKeepAlive, 0, 1}); err != nil {
		t.Fatal(err)
	}
	go func() { _ = c.Serve(&collector{}) }()
	_ = theirs.SetDeadline(time.Now().Add(10 * time.Second))
	got := make([]byte, 2)
	if _, err := io.ReadFull(theirs, got); err != nil || got[0] != mqttPingreq {
		t.Errorf("read %x, %v; want a PINGREQ", got, err)
	}
}

func TestNothingIsAllocatedPerMessage(t *testing.T) {
	for name, test := range exchanges {
		wire, sink := &script{step: 1 << 20}, &collector{}
		conn := test.conn(wire, test.qos)
		amqp, isAMQP := conn.(*amqpConn)
		if isAMQP {
			amqp.stage("t", 1000) // Stage would wait for an attach
		} else if _, err := conn.Stage("t", 1000); err != nil {
			t.Fatal(err)
		}
		input := bytes.Repeat([]byte(test.input), 1000)
		allocations := testing.AllocsPerRun(5, func() {
			wire.input = input
			wire.written.Reset()
			if isAMQP {
				amqp.ended = make(chan struct{}) // Serve closes it
			}
			sink.payloads.Reset()
			if err := conn.Send(1000); err != nil {
				t.Fatal(err)
			}
			if err := conn.Serve(sink); !errors.Is(err, errClosed) {
				t.Fatal(err)
			}
		})
		if allocations > 5 {
			t.Errorf("%s: %v allocations for thousands of messages", name, allocations)
		}
	}
}
