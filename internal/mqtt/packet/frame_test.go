package packet

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSplitAtEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := [][]byte{encode5(t, connects5.Draw(t, "connect")), {0xC0, 0}, encode5(t, publishes5.Draw(t, "publish")), {0xE0, 0}}
		stream := bytes.Join(want, nil)
		var got [][]byte
		for start, end := 0, 0; end <= len(stream); end++ {
			frame, err := Split(stream[start:end:end], MaxSize)
			if err != nil {
				t.Fatalf("after %d bytes: %v", end, err)
			}
			if len(frame.Bytes) > 0 {
				got, start = append(got, frame.Bytes), end
			}
		}
		same(t, got, want)
		first, _ := Split(stream, MaxSize)
		same(t, first.Bytes, want[0])
	})
}

func TestRemainingLength(t *testing.T) {
	for length, encoded := range map[int]string{
		0: "\x00", 127: "\x7f", 128: "\x80\x01", 16383: "\xff\x7f", 16384: "\x80\x80\x01",
		2097151: "\xff\xff\x7f", 2097152: "\x80\x80\x80\x01", 268435455: "\xff\xff\xff\x7f",
	} {
		same(t, string(appendVarint(nil, length)), encoded)
		header, size := []byte("\x30"+encoded), 1+len(encoded)+length
		same(t, frameSize(length), size)
		_, err := Split(header, size)
		accepted(t, err)
		if _, err := Split(header, size-1); err == nil || err.Reason != PacketTooLarge {
			t.Errorf("the header of %d bytes, one past the limit: %v", size, err)
		}
	}
	if _, err := Split([]byte("\x30\x80\x80\x80\x80"), MaxSize); err == nil || err.Reason != Malformed {
		t.Errorf("a length of five bytes: %v", err)
	}
}

// block puts its length before a run of properties.
func block(properties string) string { return string(appendProperties(nil, []byte(properties))) }

const (
	mqtt5, mqtt4 = "\x00\x04MQTT\x05", "\x00\x04MQTT\x04"
	topicT, id1  = "\x00\x01t", "\x00\x01"
)

var faults = []struct {
	version Version
	header  byte
	body    string
	reason  Reason
	cause   string
}{
	{V5, 0x11, mqtt5 + "\x02\x00\x00\x00" + topicT, Malformed, "reserved flags"},
	{V5, 0x10, "\x00\x04HTTP\x05", UnsupportedVersion, "not MQTT"},
	{V5, 0x10, "\x00\x04MQTT\x06", UnsupportedVersion, "level 6"},
	{V5, 0x10, mqtt4 + "\x03\x00\x00" + topicT, Malformed, "reserved flag"},
	{V5, 0x10, mqtt4 + "\x1e\x00\x00" + topicT, Malformed, "will QoS 3"},
	{V5, 0x10, mqtt4 + "\x22\x00\x00" + topicT, Malformed, "no will"},
	{V5, 0x10, mqtt4 + "\x42\x00\x00" + topicT + topicT, Malformed, "no user name"},
	{V5, 0x10, mqtt4 + "\x02\x00\x00\x00\x01\xff", Malformed, "client identifier"},
	{V5, 0x10, mqtt4 + "\x02\x00\x00" + topicT + "x", Malformed, "past its end"},
	{V5, 0x10, mqtt5 + "\x02\x00\x00" + block("\x21\x00\x00") + topicT, ProtocolError, "Receive Maximum 0"},
	{V5, 0x10, mqtt5 + "\x02\x00\x00" + block("\x27\x00\x00\x00\x00") + topicT, ProtocolError, "Maximum Packet Size 0"},
	{V5, 0x10, mqtt5 + "\x02\x00\x00" + block("\x16\x00\x00") + topicT, ProtocolError, "no method"},
	{V5, 0x10, mqtt5 + "\x06\x00\x00\x00" + topicT + block("\x23\x00\x01") + topicT + topicT, Malformed, "0x23"},
	{V5, 0x36, topicT + id1 + "\x00", Malformed, "QoS 3"},
	{V5, 0x38, topicT + "\x00", Malformed, "DUP"},
	{V5, 0x30, "\x00\x05t", Malformed, "topic"},
	{V5, 0x32, topicT + "\x00\x00\x00", ProtocolError, "identifier 0"},
	{V5, 0x30, topicT, Malformed, "property length"},
	{V5, 0x30, topicT + "\x05\x01", Malformed, "inside its properties"},
	{V5, 0x30, topicT + block("\x01\x02"), ProtocolError, "Payload Format Indicator 2"},
	{V5, 0x30, topicT + block("\x01\x01\x01\x01"), ProtocolError, "twice"},
	{V5, 0x30, topicT + block("\x02\x00") + "payload", Malformed, "Message Expiry"},
	{V5, 0x30, topicT + block("\x23\x00\x00"), TopicAliasInvalid, "Topic Alias 0"},
	{V5, 0x30, topicT + block("\x0b\x01"), ProtocolError, "Subscription Identifier"},
	{V5, 0x30, topicT + block("\x08\x00\x01#"), ProtocolError, "Response Topic"},
	{V5, 0x30, topicT + block("\x26"+topicT+"\x00\x01\x00"), Malformed, "U+0000"},
	{V5, 0x30, topicT + block("\x03\x00\x03\xed\xa0\x80"), Malformed, "invalid UTF-8"},
	{V5, 0x30, topicT + block("\xff"), Malformed, "0xFF"},
	{V5, 0x40, "\x00\x00", ProtocolError, "identifier 0"},
	{V5, 0x60, id1, Malformed, "reserved flags"},
	{V311, 0x6a, id1, Malformed, "reserved flags"},
	{V311, 0x40, id1 + "\x00", Malformed, "past its end"},
	{V5, 0x80, id1 + "\x00" + topicT + "\x00", Malformed, "reserved flags"},
	{V5, 0x82, id1 + "\x00", ProtocolError, "no topic filter"},
	{V5, 0x82, id1 + "\x00" + topicT, Malformed, "options"},
	{V5, 0x82, id1 + "\x00" + topicT + "\x03", ProtocolError, "QoS 3"},
	{V5, 0x82, id1 + "\x00" + topicT + "\x30", ProtocolError, "Retain Handling 3"},
	{V5, 0x82, id1 + "\x00" + topicT + "\x40", Malformed, "reserved option"},
	{V311, 0x82, id1 + topicT + "\x04", Malformed, "reserved option"},
	{V5, 0x82, id1 + "\x00\x00\x0a$share/g/t\x04", ProtocolError, "No Local"},
	{V5, 0x82, id1 + block("\x0b\x00") + topicT + "\x00", ProtocolError, "Subscription Identifier 0"},
	{V5, 0xa2, id1 + block("\x0b\x01") + topicT, Malformed, "0x0B"},
	{V5, 0xc0, "\x00", Malformed, "past its end"},
	{V311, 0xe0, "\x00", Malformed, "past its end"},
}

func TestFaultsAreRefusedByName(t *testing.T) {
	for _, c := range faults {
		frame := frameOf(c.header, c.body)
		if err := decodeAs(frame.Type(), frame, c.version); err == nil || err.Reason != c.reason || !strings.Contains(err.Cause, c.cause) {
			t.Errorf("%q: got %#v, want %v and %q", frame.Bytes, err, c.reason, c.cause)
		}
	}
}

func TestVersion31Leniency(t *testing.T) {
	accepted(t, decodeAs(TypePubrel, frameOf(0x6a, id1), V31))
	accepted(t, decodeAs(TypeConnect, frameOf(0x10, "\x00\x06MQIsdp\x03\xc2\x00\x00"+topicT), V31))
}

func TestConnectCutAnywhereIsRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := split(t, encode5(t, connects5.Draw(t, "connect")))
		for n := range whole.body() {
			if _, err := DecodeConnect(frameOf(0x10, string(whole.body()[:n]))); err == nil {
				t.Fatalf("%d of %d bytes were accepted", n, len(whole.body()))
			}
		}
		same(t, PeekConnect(whole.Bytes[:whole.start+len(mqtt5)]).Version, V5)
	})
}

func reasonOf(err *Error) Reason { return orZero(err).Reason }

func TestCheckTopic(t *testing.T) {
	for topic, want := range map[string]Reason{
		"a": Success, "/": Success, "//": Success, "a/b/c": Success, "$x/ ü/\uFEFF": Success,
		"": ProtocolError, "a\x00": Malformed, "\xff": Malformed, "\xc0\xaf": Malformed, "\xed\xa0\x80": Malformed,
		"+": TopicNameInvalid, "a/#": TopicNameInvalid, "ü+": TopicNameInvalid, "a/b/c/d": TopicNameInvalid, "///": TopicNameInvalid,
	} {
		if got := reasonOf(CheckTopic([]byte(topic), 3)); got != want {
			t.Errorf("%q: got %v, want %v", topic, got, want)
		}
	}
}

func TestCheckEveryShortFilter(t *testing.T) {
	var check func(filter string)
	check = func(filter string) {
		levels := strings.Split(filter, "/")
		want := TopicFilterInvalid
		if filter != "" && len(levels) <= 3 && !slices.Contains(levels[:len(levels)-1], "#") &&
			!slices.ContainsFunc(levels, func(l string) bool { return l != "+" && l != "#" && strings.Trim(l, "a") != "" }) {
			want = Success
		}
		if got := reasonOf(CheckFilter(filter, 3)); got != want {
			t.Errorf("%q: got %v, want %v", filter, got, want)
		}
		for _, next := range "a/+#" {
			if len(filter) < 7 {
				check(filter + string(next))
			}
		}
	}
	check("")
}
