package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// wire frames a body that is written as a string.
func wire(first byte, body string) []byte { return rig.Frame(first, []byte(body)) }

// Where the specification allows either of two codes, both are listed.
var (
	asMalformed     = []byte{codeMalformed}
	asProtocolError = []byte{codeProtocolError}
	asEither        = []byte{codeMalformed, codeProtocolError}
)

var badPackets = []struct {
	name    string
	version rig.Version
	bytes   []byte
	reasons []byte
	cause   string // in the log line
}{
	{"type 0", rig.V5, wire(0x00, ""), asMalformed, "type 0"},
	{"length of five bytes", rig.V5, []byte("\x30\xff\xff\xff\xff\x01"), asMalformed, "length"},
	{"length past the limit", rig.V5, []byte("\x30\xff\xff\xff\x7f"), []byte{codeTooLarge}, "bytes"},
	{"second CONNECT", rig.V5, rig.Connect{ID: "again"}.Encode(), asProtocolError, "connect"},
	{"CONNACK", rig.V5, wire(0x20, "\x00\x00\x00"), asProtocolError, "connack"},
	{"SUBACK", rig.V5, wire(0x90, "\x00\x01\x00\x00"), asProtocolError, "suback"},
	{"PINGRESP", rig.V5, wire(0xd0, ""), asProtocolError, "pingresp"},
	{"AUTH with no method", rig.V5, wire(0xf0, "\x18\x00"), asProtocolError, "auth"},
	{"PINGREQ with flags", rig.V5, wire(0xc1, ""), asMalformed, "flags"},
	{"PINGREQ with a body", rig.V5, wire(0xc0, "x"), asMalformed, "pingreq"},

	{"QoS 3", rig.V5, wire(0x36, "\x00\x01t\x00\x01\x00"), asMalformed, "qos"},
	{"DUP at QoS 0", rig.V5, wire(0x38, "\x00\x01t\x00"), asEither, "dup"},
	{"packet ID 0", rig.V5, wire(0x32, "\x00\x01t\x00\x00\x00"), asEither, "packet id"},
	{"topic past the end", rig.V5, wire(0x30, "\x00\x09t\x00"), asMalformed, "publish"},
	{"empty topic", rig.V5, wire(0x30, "\x00\x00\x00"), asProtocolError, "topic"},
	{"topic with +", rig.V5, wire(0x30, "\x00\x03a/+\x00"), []byte{codeBadTopic, codeProtocolError}, "wildcard"},
	{"topic with #", rig.V5, wire(0x30, "\x00\x01#\x00"), []byte{codeBadTopic, codeProtocolError}, "wildcard"},
	{"topic with NUL", rig.V5, wire(0x30, "\x00\x02a\x00\x00"), asMalformed, "topic"},
	{"topic not UTF-8", rig.V5, wire(0x30, "\x00\x02a\xff\x00"), asMalformed, "utf-8"},
	{"topic with a surrogate", rig.V5, wire(0x30, "\x00\x03\xed\xa0\x80\x00"), asMalformed, "utf-8"},
	{"reserved topic at QoS 0", rig.V5, wire(0x30, "\x00\x07$glob/t\x00"), []byte{codeBadTopic}, "$glob/"},
	{"properties past the end", rig.V5, wire(0x30, "\x00\x01t\x09\x01"), asMalformed, "publish"},
	{"unknown property", rig.V5, wire(0x30, "\x00\x01t\x02\x7f\x00"), asMalformed, "property"},
	{"property of another packet", rig.V5, wire(0x30, "\x00\x01t\x03\x21\x00\x01"), asMalformed, "publish"},
	{"property twice", rig.V5, wire(0x30, "\x00\x01t\x08\x03\x00\x01a\x03\x00\x01a"), asProtocolError, "twice"},
	{"user property not UTF-8", rig.V5, wire(0x30, "\x00\x01t\x07\x26\x00\x01k\x00\x01\xff"), asMalformed, "utf-8"},
	{"payload format 2", rig.V5, wire(0x30, "\x00\x01t\x02\x01\x02"), asEither, "payload format"},
	{"response topic with #", rig.V5, wire(0x30, "\x00\x01t\x04\x08\x00\x01#"), []byte{codeProtocolError, codeBadTopic}, "response topic"},
	{"subscription identifier in PUBLISH", rig.V5, wire(0x30, "\x00\x01t\x02\x0b\x01"), asProtocolError, "subscription identifier"},
	{"alias 0", rig.V5, wire(0x30, "\x00\x01t\x03\x23\x00\x00"), []byte{codeBadAlias}, "alias"},
	{"alias past the maximum", rig.V5, wire(0x30, "\x00\x01t\x03\x23\x00\x41"), []byte{codeBadAlias}, "alias"},
	{"alias never set", rig.V5, wire(0x30, "\x00\x00\x03\x23\x00\x01"), asProtocolError, "alias"},

	{"PUBACK cut short", rig.V5, wire(0x40, "\x00"), asMalformed, "puback"},
	{"PUBREL without its flag", rig.V5, wire(0x60, "\x00\x01"), asMalformed, "flags"},
	{"SUBSCRIBE without its flag", rig.V5, wire(0x80, "\x00\x01\x00\x00\x01t\x00"), asMalformed, "flags"},
	{"SUBSCRIBE to nothing", rig.V5, wire(0x82, "\x00\x01\x00"), asProtocolError, "filter"},
	{"SUBSCRIBE with packet ID 0", rig.V5, wire(0x82, "\x00\x00\x00\x00\x01t\x00"), asEither, "packet id"},
	{"SUBSCRIBE without options", rig.V5, wire(0x82, "\x00\x01\x00\x00\x01t"), asMalformed, "subscribe"},
	{"SUBSCRIBE at QoS 3", rig.V5, wire(0x82, "\x00\x01\x00\x00\x01t\x03"), asEither, "qos"},
	{"reserved options", rig.V5, wire(0x82, "\x00\x01\x00\x00\x01t\x40"), asMalformed, "reserved"},
	{"retain handling 3", rig.V5, wire(0x82, "\x00\x01\x00\x00\x01t\x30"), asProtocolError, "retain handling"},
	{"subscription identifier 0", rig.V5, wire(0x82, "\x00\x01\x02\x0b\x00\x00\x01t\x00"), asProtocolError, "subscription identifier"},
	{"No Local in a group", rig.V5, wire(0x82, "\x00\x01\x00\x00\x0a$share/g/t\x04"), asProtocolError, "no local"},
	{"filter not UTF-8", rig.V5, wire(0x82, "\x00\x01\x00\x00\x01\xff\x00"), asMalformed, "utf-8"},
	{"UNSUBSCRIBE from nothing", rig.V5, wire(0xa2, "\x00\x01\x00"), asProtocolError, "filter"},
	{"DISCONNECT with flags", rig.V5, wire(0xe1, ""), asMalformed, "flags"},
	{"session expiry only at DISCONNECT", rig.V5, wire(0xe0, "\x00\x05\x11\x00\x00\x00\x01"), asProtocolError, "session expiry"},

	{"QoS 3", rig.V311, wire(0x36, "\x00\x01t\x00\x01"), nil, "qos"},
	{"empty topic", rig.V311, wire(0x30, "\x00\x00"), nil, "topic"},
	{"topic with +", rig.V31, wire(0x30, "\x00\x01+"), nil, "wildcard"},
	{"options of MQTT 5", rig.V311, wire(0x82, "\x00\x01\x00\x01t\x04"), nil, "reserved"},
	{"PUBACK with a reason", rig.V311, wire(0x40, "\x00\x01\x00"), nil, "puback"},
	{"DISCONNECT with a reason", rig.V311, wire(0xe0, "\x00"), nil, "disconnect"},
	{"AUTH", rig.V311, wire(0xf0, ""), nil, "auth"},
}

func TestMalformedPacketClosesThatConnectionAlone(t *testing.T) {
	t.Parallel()
	for some := range slices.Chunk(badPackets, 30) { // few enough for each to be logged
		b := rig.Start(t, "--loops", "1")
		bystander := b.Raw("bystander")
		bystander.Subscribe("#", 1)
		for i, test := range some {
			t.Run(fmt.Sprint(test.name, ",mqtt", test.version), func(t *testing.T) {
				b, id := b.For(t), fmt.Sprintf("bad%02d", i)
				c := b.Connect(rig.Connect{Version: test.version, ID: id})
				c.SendBytes(slices.Concat(c.Encode(rig.Message("t", 0, "before")), test.bytes, c.Encode(rig.Message("t", 0, "after"))))
				c.ExpectClose(test.reasons...)
				if _, cause, _ := strings.Cut(b.WaitLog("client="+id), "cause="); !strings.Contains(strings.ToLower(cause), test.cause) {
					t.Errorf("the cause %s lacks %q", cause, test.cause)
				}
			})
			bystander.ExpectMessage("before")
			bystander.Quiet()
		}
		b.Stop()
		wantEqual(t, "the number of warnings", len(b.LogLines("level=WARN")), len(some))
	}
}

func TestBadConnectIsRefused(t *testing.T) {
	t.Parallel()
	const five, id = "\x00\x04MQTT\x05", "\x00\x01c"
	b := rig.Start(t)
	incumbent := b.Raw("c")
	for name, test := range map[string]struct {
		version rig.Version
		bytes   []byte
		reasons []byte // nil for a close without a word
	}{
		"HTTP":                  {rig.V5, []byte("GET / HTTP/1.1\r\n\r\n"), nil},
		"PINGREQ first":         {rig.V5, wire(0xc0, ""), nil},
		"version 6":             {rig.V5, wire(0x10, "\x00\x04MQTT\x06\x02\x00\x00\x00"+id), []byte{codeBadVersion, 1}},
		"version 2":             {rig.V31, wire(0x10, "\x00\x06MQIsdp\x02\x02\x00\x00"+id), []byte{1}},
		"reserved flag":         {rig.V5, wire(0x10, five+"\x03\x00\x00\x00"+id), asMalformed},
		"reserved flag, 3.1.1":  {rig.V311, wire(0x10, "\x00\x04MQTT\x04\x03\x00\x00"+id), nil},
		"password alone, 3.1.1": {rig.V311, wire(0x10, "\x00\x04MQTT\x04\x42\x00\x00"+id+"\x00\x01p"), nil},
		"will QoS and no will":  {rig.V5, wire(0x10, five+"\x0a\x00\x00\x00"+id), asEither},
		"will at QoS 3":         {rig.V5, rig.Connect{ID: "c", Will: new(rig.Message("t", 3, ""))}.Encode(), asMalformed},
		"will with a wildcard":  {rig.V5, rig.Connect{ID: "c", Will: new(rig.Message("#", 0, ""))}.Encode(), []byte{codeBadTopic}},
		"will to a group":       {rig.V5, rig.Connect{ID: "c", Will: new(rig.Message("$share/g/t", 0, ""))}.Encode(), []byte{codeBadTopic}},
		"missing user name":     {rig.V5, wire(0x10, five+"\x82\x00\x00\x00"+id), asMalformed},
		"bytes left over":       {rig.V5, wire(0x10, five+"\x02\x00\x00\x00"+id+"x"), asMalformed},
		"client ID not UTF-8":   {rig.V5, rig.Connect{ID: "\xff"}.Encode(), []byte{codeMalformed, 0x85}},
		"Receive Maximum 0":     {rig.V5, wire(0x10, five+"\x02\x00\x00\x03\x21\x00\x00"+id), asProtocolError},
		"Maximum Packet Size 0": {rig.V5, wire(0x10, five+"\x02\x00\x00\x05\x27\x00\x00\x00\x00"+id), asProtocolError},
		"authentication method": {rig.V5, rig.Connect{ID: "c", Props: packets.Properties{AuthMethod: "SCRAM"}}.Encode(), []byte{codeBadAuthMethod}},
	} {
		t.Run(name, func(t *testing.T) {
			b := b.For(t)
			c := b.Dial(test.version)
			c.SendBytes(test.bytes)
			if test.reasons != nil {
				if p := c.Expect(packets.CONNACK); !slices.Contains(test.reasons, p.Reason) {
					t.Errorf("got %v, want one of [% x]", p, test.reasons)
				}
			}
			c.ExpectClose()
			b.WaitLog("address="+c.Conn.LocalAddr().String()+" ", "cause=")
		})
	}
	incumbent.Quiet()
}

func TestInvalidFiltersAreRefused(t *testing.T) {
	t.Parallel()
	c := rig.Start(t).Raw("c")
	for _, filter := range []string{"", "a#", "#/a", "a/#/", "a+", "+a/b", "a/++"} {
		wantEqual(t, "the code for "+filter, c.TrySubscribe(packets.Properties{}, 0, filter)[0], codeBadFilter)
	}
}

func TestFaultLogIsRateLimitedAndEscaped(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	start, faults := time.Now(), 0
	fault := func() {
		c := b.Raw("x\nlevel=ERROR \x1b[2J" + strings.Repeat("y", 5000))
		c.SendBytes(wire(0, ""))
		c.ExpectClose(codeMalformed)
		c.Conn.Close()
		faults++
	}
	rig.Eventually(t, "a line that counts the suppressed ones", func() bool {
		for range 20 {
			fault()
		}
		return len(b.LogLines("suppressed=")) > 0
	})
	b.WaitMetric(faults, "rota_client_faults_total")
	b.Stop()
	if lines, most := len(b.LogLines("WARN")), 51+int(5*time.Since(start).Seconds()); lines > most {
		t.Errorf("%d faults made %d lines, want at most %d", faults, lines, most)
	}
	for _, line := range b.LogLines() {
		if !strings.HasPrefix(line, "time=") || strings.Contains(line, "\x1b") || len(line) > 1000 {
			t.Fatalf("a client shaped the line %.200q", line)
		}
	}
}

// The rig fails the test if the broker panics.
func TestDamagedStreamsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	b := rig.Start(t)
	message := expiring(retainedMessage("a/b", 2, "payload"), 60)
	message.ID, message.Props.TopicAlias, message.Props.User = 1, new(uint16(1)), []packets.User{{Key: "k", Value: "v"}}
	stream := slices.Concat(
		wire(0x82, "\x00\x01\x02\x0b\x01\x00\x03a/#\x01\x00\x0c$share/g/a/+\x02"),
		message.Encode(rig.V5), wire(0x62, "\x00\x01"), wire(0x40, "\x00\x01"), wire(0x50, "\x00\x02\x00\x00"),
		wire(0xa2, "\x00\x02\x00\x00\x03a/#"), wire(0xe0, "\x04\x00"))
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		damaged := slices.Clone(stream)
		damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
		c := b.Raw("")
		c.SendBytes(damaged)
		c.Drop()
		c.Conn.Close()
	}
	for _, name := range []string{"connections", "sessions", "subscriptions", "messages_queued"} {
		b.WaitMetric(0, "rota_"+name)
	}
}
