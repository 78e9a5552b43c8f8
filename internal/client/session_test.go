package client

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// A script stands in for a broker. It maps the type of each packet that the
// client sends to the answer; an empty answer closes the connection.
type script map[byte]string

func packet(first byte, body string) string { return string([]byte{first, byte(len(body))}) + body }

// because is a block of properties that holds a reason string.
func because(reason string) string {
	return string([]byte{byte(len(reason) + 3), packets.PropReasonString, 0, byte(len(reason))}) + reason
}

// noProperties is the empty block of properties in each version.
var noProperties = map[string]string{"5": "\x00", "311": "", "31": ""}

func delivery(version string, flags, id byte, topic, payload string) string {
	return packet(0x30|flags, string([]byte{0, byte(len(topic))})+topic+string([]byte{0, id})+noProperties[version]+payload)
}

func accepting(version string) script {
	return script{
		packets.CONNECT:    packet(0x20, "\x00\x00"+noProperties[version]),
		packets.SUBSCRIBE:  packet(0x90, "\x00\x01"+noProperties[version]+"\x01"),
		packets.PINGREQ:    packet(0xD0, ""),
		packets.DISCONNECT: "",
	}
}

// run serves one connection. heard waits for its end, and lists the client's
// packets of the given types.
func (s script) run(t *testing.T, version string) (o ConnectOptions, heard func(types ...byte) []string) {
	t.Helper()
	return s.watch(t, version, func(byte) {})
}

// watch is run, and tells of each packet's type as it comes.
func (s script) watch(t *testing.T, version string, came func(kind byte)) (o ConnectOptions, heard func(types ...byte) []string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	var got []string
	done := make(chan struct{})
	go func() {
		defer close(done)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		for r := bufio.NewReader(conn); ; {
			first, _ := r.ReadByte()
			length, err := binary.ReadUvarint(r)
			body := make([]byte, length)
			if _, bodyErr := io.ReadFull(r, body); err != nil || bodyErr != nil {
				return
			}
			got = append(got, string([]byte{first})+string(body))
			came(first >> 4)
			answer, scripted := s[first>>4]
			if _, err := io.WriteString(conn, answer); err != nil || scripted && answer == "" {
				return
			}
		}
	}()
	o = defaults()
	o.Port, o.Version, o.QoS = new(listener.Addr().(*net.TCPAddr).Port), version, 1
	return o, func(types ...byte) []string {
		<-done
		return slices.DeleteFunc(slices.Clone(got), func(p string) bool { return !slices.Contains(types, p[0]>>4) })
	}
}

// acknowledged lists the packet IDs of the acknowledgements that were heard.
func acknowledged(heard func(...byte) []string) (ids []byte) {
	for _, p := range heard(packets.PUBACK, packets.PUBREC) {
		ids = append(ids, p[2])
	}
	return ids
}

type brokenOutput struct{}

func (brokenOutput) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestSubAcknowledgesOnlyWhatItHandled(t *testing.T) {
	const qos1, qos2, retained = 2, 4, 1
	for version := range noProperties {
		for name, c := range map[string]struct {
			options SubOptions
			printed string
			acks    []byte
		}{
			"count":           {SubOptions{Count: 2}, "1\n2\n", []byte{1, 2}},
			"filter out":      {SubOptions{Count: 2, FilterOut: []string{"+/b"}}, "1\n3\n", []byte{1, 2, 3}},
			"filter out glob": {SubOptions{Count: 1, FilterOut: []string{"$glob/*[ab]"}}, "3\n", []byte{1, 2, 3}},
			"skip retained":   {SubOptions{Count: 1, SkipRetained: true}, "2\n", []byte{1, 2}},
			"retained only":   {SubOptions{RetainedOnly: true}, "1\n", []byte{1}},
			"exit early":      {SubOptions{ExitAfterSub: true}, "", nil},
		} {
			s := accepting(version)
			s[packets.SUBSCRIBE] += delivery(version, qos1|retained, 1, "t/a", "1") + delivery(version, qos2, 2, "t/b", "2") +
				delivery(version, qos1, 3, "t/c", "3") + delivery(version, qos1, 4, "t/d", "4")
			o := c.options
			var heard func(...byte) []string
			o.ConnectOptions, heard = s.run(t, version)
			o.Topics = []string{"$SharedSubscription/g/t/#"}
			var out strings.Builder
			err := Sub(t.Context(), o, Streams{Out: &out})
			if acks := acknowledged(heard); err != nil || out.String() != c.printed || !slices.Equal(acks, c.acks) {
				t.Errorf("MQTT %s, %s: printed %q, acknowledged %v, error %v", version, name, out.String(), acks, err)
			}
			if len(heard(packets.DISCONNECT)) != 1 {
				t.Errorf("MQTT %s, %s: no DISCONNECT", version, name)
			}
		}

		s := accepting(version)
		s[packets.SUBSCRIBE] += delivery(version, qos1, 1, "t", "1")
		o, heard := s.run(t, version)
		err := Sub(t.Context(), SubOptions{ConnectOptions: o, Topics: []string{"t"}}, Streams{Out: brokenOutput{}})
		if acks := acknowledged(heard); err == nil || !strings.Contains(err.Error(), "disk full") || acks != nil {
			t.Errorf("MQTT %s, broken output: acknowledged %v, error %v", version, acks, err)
		}
	}
}

func TestSubRemovesRetained(t *testing.T) {
	s := accepting("5")
	s[packets.SUBSCRIBE] += delivery("5", 3, 1, "t", "old")
	s[packets.PUBLISH] = packet(0x40, "\x00\x02")
	o, heard := s.run(t, "5")
	err := Sub(t.Context(), SubOptions{ConnectOptions: o, Topics: []string{"t"}, RemoveRetained: true, Count: 1}, Streams{Out: io.Discard})
	if got := heard(packets.PUBLISH); err != nil || !slices.Equal(got, []string{"\x33\x00\x01t\x00\x02\x00"}) {
		t.Errorf("published %q, error %v", got, err)
	}
}

func TestFailuresGiveTheReason(t *testing.T) {
	sub := func(o ConnectOptions) error {
		return Sub(t.Context(), SubOptions{ConnectOptions: o, Topics: []string{"t"}}, Streams{Out: io.Discard})
	}
	pub := func(qos int) func(ConnectOptions) error {
		return func(o ConnectOptions) error {
			o.QoS = qos
			return Pub(t.Context(), PubOptions{ConnectOptions: o, Topic: "t", NullMessage: true, Repeat: 1, MaxInflight: 1}, Streams{})
		}
	}
	for _, c := range []struct {
		version string
		command func(ConnectOptions) error
		on      byte
		answer  string
		want    string
	}{
		{"5", sub, packets.CONNECT, packet(0x20, "\x00\x87"+because("no\x1b")), `refused: Not authorized (0x87): no\x1b`},
		{"311", sub, packets.CONNECT, packet(0x20, "\x00\x04"), "refused: Bad user name or password"},
		{"5", sub, packets.CONNECT, "", "without an answer; does the port need TLS?"},
		{"311", sub, packets.CONNECT, "", "without an answer"},
		{"5", sub, packets.SUBSCRIBE, packet(0x90, "\x00\x01"+because("many")+"\x97"), `"t" refused: Quota exceeded (0x97): many`},
		{"311", sub, packets.SUBSCRIBE, packet(0x90, "\x00\x01\x80"), `"t" refused: Failure`},
		{"5", sub, packets.SUBSCRIBE, packet(0xE0, "\x8E"+because("twin")), "Session taken over (0x8E): twin"},
		{"311", sub, packets.SUBSCRIBE, "", "connection lost"},
		{"5", pub(1), packets.PUBLISH, packet(0x40, "\x00\x01\x97"+because("full")), "Quota exceeded (0x97): full"},
		{"5", pub(2), packets.PUBLISH, packet(0x50, "\x00\x01\x87"+because("no")), "Not authorized (0x87): no"},
		{"5", pub(1), packets.PUBLISH, packet(0xE0, "\x8B"), "Server shutting down"},
		{"5", pub(0), packets.PUBLISH, packet(0xE0, "\x90"+because("deep")), "Topic Name invalid (0x90): deep"},
		{"5", pub(0), packets.CONNECT, packet(0x20, "\x00\x00\x05\x27\x00\x00\x00\x05"), "Packet too large"},
		{"311", pub(0), packets.PUBLISH, "", "connection lost"},
		{"311", pub(1), packets.PUBLISH, "", "connection lost"},
	} {
		s := accepting(c.version)
		s[c.on] = c.answer
		o, _ := s.run(t, c.version)
		if err := c.command(o); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("MQTT %s: got %v, want %s", c.version, err, c.want)
		}
	}
}

func TestSubTimeoutFailsOnlyShortOfTheCount(t *testing.T) {
	for count, want := range []error{nil, errTimeUp} {
		o, _ := accepting("5").run(t, "5")
		err := Sub(t.Context(), SubOptions{ConnectOptions: o, Topics: []string{"t"}, Count: count, Timeout: 1}, Streams{})
		if !errors.Is(err, want) {
			t.Errorf("-C %d: got %v, want %v", count, err, want)
		}
	}
}

func TestPubSendsLinesInOrder(t *testing.T) {
	for version, none := range noProperties {
		o, heard := accepting(version).run(t, version)
		o.QoS = 0
		err := Pub(t.Context(), PubOptions{ConnectOptions: o, Topic: "t", StdinLine: true, Repeat: 1, MaxInflight: 2},
			Streams{In: strings.NewReader("a\nb\nc\n")})
		head := "\x30\x00\x01t" + none
		if got := heard(packets.PUBLISH); err != nil || !slices.Equal(got, []string{head + "a", head + "b", head + "c"}) {
			t.Errorf("MQTT %s: published %q, error %v", version, got, err)
		}
	}
}

func TestPubWithoutAcknowledgementIsNoSuccess(t *testing.T) {
	const window = 2
	for version := range noProperties {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		published := 0
		o, heard := accepting(version).watch(t, version, func(kind byte) {
			if kind != packets.PUBLISH {
				return
			}
			if published++; published == window {
				time.AfterFunc(100*time.Millisecond, cancel) // time for one too many
			}
		})
		err := Pub(ctx, PubOptions{ConnectOptions: o, Topic: "t", NullMessage: true, Repeat: 5, MaxInflight: window}, Streams{})
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("MQTT %s: got %v", version, err)
		}
		if sent := len(heard(packets.PUBLISH)); sent != window {
			t.Errorf("MQTT %s: sent %d with a window of %d", version, sent, window)
		}
	}
}
