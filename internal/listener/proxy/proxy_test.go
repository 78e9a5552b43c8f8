package proxy

import (
	"net/netip"
	"strings"
	"testing"
)

const (
	addresses4 = "\xc0\x00\x02\x01\xc0\x00\x02\x02\x30\x39\x07\x5b"
	zeros      = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	addresses6 = "\x20\x01\x0d\xb8" + zeros + "\x01\x20\x01\x0d\xb8" + zeros + "\x02\x30\x39\x07\x5b"
)

// valid gives the client of each header, if it names one.
var valid = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.2 12345 1883\r\n":     "192.0.2.1:12345",
	"PROXY TCP6 2001:db8::1 2001:db8::2 12345 1883\r\n": "[2001:db8::1]:12345",
	"PROXY TCP6 ::ffff:192.0.2.1 ::1 0 65535\r\n":       "192.0.2.1:0",
	"PROXY UNKNOWN\r\n": "",
	"PROXY UNKNOWN " + strings.Repeat("f", 91) + "\r\n":               "",
	signature2 + "\x21\x11\x00\x0c" + addresses4:                      "192.0.2.1:12345",
	signature2 + "\x21\x11\x00\x10" + addresses4 + "\x04\x00\x01\x00": "192.0.2.1:12345",
	signature2 + "\x21\x21\x00\x24" + addresses6:                      "[2001:db8::1]:12345",
	signature2 + "\x20\x00\x00\x00":                                   "",
	signature2 + "\x20\x11\x00\x0c" + addresses4:                      "",
	signature2 + "\x21\x31\x00\x02ab":                                 "",
}

var invalid = map[string]string{
	"\x10\x0c\x00\x04MQTT":                               "missing",
	"POST / HTTP/1.1\r\n":                                "missing",
	"PROXY \r\n":                                         "malformed",
	"PROXY TCP4 192.0.2.1 192.0.2.2 12345\r\n":           "malformed",
	"PROXY TCP4 192.0.2.1 192.0.2.2 65536 1\r\n":         "malformed",
	"PROXY TCP4 2001:db8::1 192.0.2.2 1 1\r\n":           "malformed",
	"PROXY TCP4 192.0.2.1 nowhere 1 1\r\n":               "malformed",
	"PROXY TCP6 fe80::1%\x1b[2J ::1 1 1\r\n":             "malformed",
	"PROXY UNKNOWN " + strings.Repeat("f", 92) + "\r\n":  "107 bytes",
	signature2 + "\x11\x11\x00\x0c" + addresses4:         "unknown version",
	signature2 + "\x22\x11\x00\x0c" + addresses4:         "unknown version",
	signature2 + "\x21\x21\x00\x0c" + addresses4 + zeros: "too short",
}

func TestHeaders(t *testing.T) {
	for header, text := range valid {
		want, _ := netip.ParseAddrPort(text)
		if client, size, err := Parse([]byte(header + "\x10\r\n")); client != want || size != len(header) || err != nil {
			t.Errorf("%q: %v, %d, %v", header, client, size, err)
		}
	}
	for header, want := range invalid {
		if _, _, err := Parse([]byte(header)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", header, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, headers := range []map[string]string{valid, invalid} {
		for header := range headers {
			f.Add([]byte(header))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		client, size, err := Parse(input)
		if size > len(input) || err != nil && size != 0 || size == 0 && client.IsValid() {
			t.Fatalf("%v, %d, %v", client, size, err)
		}
		if size == 0 {
			return
		}
		if again, n, _ := Parse(input[:size]); again != client || n != size {
			t.Fatalf("what follows the header changes it: %v, %d", again, n)
		}
		for cut := range size {
			if _, n, err := Parse(input[:cut]); n != 0 || err != nil {
				t.Fatalf("the first %d bytes give %d, %v", cut, n, err)
			}
		}
	})
}
