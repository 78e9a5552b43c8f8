package client

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

var noon = time.Date(2026, 3, 4, 12, 5, 6, 7000, time.UTC)

func rendered(t *testing.T, o SubOptions, terminal bool, m message) string {
	t.Helper()
	l, err := newLayout(o, terminal)
	if err != nil {
		t.Fatal(err)
	}
	return string(l.render(&m, noon))
}

func TestFormats(t *testing.T) {
	m := message{topic: "é/b", payload: []byte("hi?"), qos: 1, retain: true, id: 9, properties: packets.Properties{
		ContentType: "text", ResponseTopic: "re", CorrelationData: []byte("c"), MessageExpiry: new(uint32(60)),
		User: []packets.User{{Key: "k", Value: "1"}, {Key: "k", Value: "2"}},
	}}
	for format, want := range map[string]string{
		"%t %p %l %q %r %m":      "é/b hi? 3 1 1 9",
		"%x %X":                  "68693f 68693F",
		"%C|%R|%D|%E|%S|%P":      "text|re|c|60||k:1 k:2",
		"%5t|%-5t|%03l|%05t":     "  é/b|é/b  |003|  é/b",
		"%4.2t":                  "  é/",
		"%I %U":                  "2026-03-04T12:05:06+0000 1772625906.000007000",
		`@Y-@m-@d @T.@N\t%%@@\\`: "2026-03-04 12:05:06.000007000\t%@\\",
		"%j": `{"tst":"2026-03-04T12:05:06.000007+0000","topic":"é/b","qos":1,"retain":1,"payloadlen":3,"mid":9,` +
			`"properties":{"message-expiry-interval":60,"content-type":"text","response-topic":"re","correlation-data":"c",` +
			`"user-properties":[{"k":"1"},{"k":"2"}]},"payload":"hi?"}`,
	} {
		if got := rendered(t, SubOptions{Format: format, NoNewline: true}, false, m); got != want {
			t.Errorf("%s:\ngot  %q\nwant %q", format, got, want)
		}
	}
	for _, format := range []string{"%", "a%z", "%5", "@", "@Q", `\`, `\q`, "%99999t"} {
		if _, err := newLayout(SubOptions{Format: format}, false); err == nil {
			t.Errorf("%s: want an error", format)
		}
	}
}

func TestPayloads(t *testing.T) {
	const hostile = "é\x1b[2J\n\xff\u009b\u202e"
	for _, c := range []struct {
		options       SubOptions
		terminal      bool
		payload, want string
	}{
		{SubOptions{}, false, hostile, hostile + "\n"},
		{SubOptions{}, true, hostile, `é\x1b[2J\n\xff\u009b\u202e` + "\n"},
		{SubOptions{Verbose: true}, true, "x", `a\a x` + "\n"},
		{SubOptions{Format: `\e%p`}, true, "\x1b", "\x1b" + `\x1b` + "\n"},
		{SubOptions{NoNewline: true}, false, "x", "x"},
		{SubOptions{}, false, "", ""},
		{SubOptions{Verbose: true}, false, "", "a\a (null)\n"},
	} {
		if got := rendered(t, c.options, c.terminal, message{topic: "a\a", payload: []byte(c.payload)}); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestJSONPayloads(t *testing.T) {
	for payload, want := range map[string]string{
		"{\"a\":\n1}": `"payload":{"a":1}}`,
		"<plain>":     `"payload":"<plain>"}`,
		"":            `"payload":null}`,
		"\xff":        `"payload":null,"payload-base64":"/w=="}`,
		"\x7f\u009b":  `"payload":"\u007f\u009b"}`,
	} {
		got := rendered(t, SubOptions{Format: "%J"}, true, message{payload: []byte(payload)})
		if !strings.HasSuffix(got, want+"\n") || !json.Valid([]byte(got)) {
			t.Errorf("got %s, want JSON that ends in %s", got, want)
		}
	}
}
