package websocket

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
)

// request has the key of the RFC's example.
const request = "GET /mqtt?token=secret HTTP/1.1\r\nHost: localhost:8080\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n" +
	"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: secret, mqtt\r\n\r\n"

var subprotocols = []string{"mqtt", "mqttv3.1"}

func respond(t *testing.T, input string, origins Origins) *http.Response {
	t.Helper()
	size, refusal := RequestSize([]byte(input), 0)
	if size == 0 && refusal == nil {
		return nil
	}
	var reply []byte
	if refusal == nil {
		reply, refusal = Accept([]byte(input[:size]), subprotocols, origins)
	}
	if refusal != nil {
		reply = refusal.Response()
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(reply)), nil)
	if err != nil || strings.Count(string(reply), "\r\n\r\n") != 1 {
		t.Fatalf("%q: %v", reply, err)
	}
	return response
}

func TestRequests(t *testing.T) {
	for _, test := range []struct {
		old, changed string
		status       int
		subprotocol  string
	}{
		{"", "", 101, "mqtt"},
		{"\r\n", "\n", 101, "mqtt"},
		{"secret, mqtt", "mqttv3.1,mqtt", 101, "mqttv3.1"},
		{"Sec-WebSocket-Protocol", "X", 101, ""},
		{"secret, mqtt", "secret", 400, ""},
		{"GET", "POST", 400, ""},
		{"HTTP/1.1", "HTTP/1.0", 400, ""},
		{" HTTP/1.1", "", 400, ""},
		{"Host", "X", 400, ""},
		{"Upgrade: WebSocket", "Upgrade: h2c", 400, ""},
		{", Upgrade", "", 400, ""},
		{"dGhl", "", 400, ""},
		{"13", "8", 426, ""},
		{"/mqtt", strings.Repeat("/", requestSizeMax), 431, ""},
	} {
		got := respond(t, strings.ReplaceAll(request, test.old, test.changed), Origins{Local: true})
		if cause, _ := io.ReadAll(got.Body); bytes.Contains(cause, []byte("secret")) {
			t.Errorf("a token is repeated: %s", cause)
		}
		accepted := got.Header.Get("Sec-WebSocket-Accept") == "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
		if got.StatusCode != test.status || got.Header.Get("Sec-WebSocket-Protocol") != test.subprotocol || accepted != (test.status == 101) {
			t.Errorf("%q for %q: %v", test.changed, test.old, got)
		}
	}
}

func TestOrigins(t *testing.T) {
	const browser, library = "Mozilla/5.0", ""
	local, remote := Origins{Local: true}, Origins{}
	for _, test := range []struct {
		name, agent, host, origin string
		origins                   Origins
		want                      int
	}{
		{"no origin", library, "alias.example:8080", "", local, 101},
		{"Paho Python", library, "127.0.0.1:8080", "https://127.0.0.1:8080", local, 101},
		{"Paho Python on IPv6", library, "::1:8080", "http://::1:8080", local, 101},
		{"Paho C", library, "localhost:80", "http://localhost:80", local, 101},
		{"a library that omits the port", library, "LocalHost:8080", "http://localhost/", local, 101},
		{"a device", library, "broker.example:8080", "file://", remote, 101},
		{"a page of the same host", browser, "broker.example", "https://broker.example", remote, 101},
		{"a name that TLS vouches for", browser, "broker.example:8443", "https://broker.example:8443", Origins{Local: true, Secure: true}, 101},
		{"a listed page", browser, "localhost:8080", "https://app.example", Origins{Local: true, Allowed: []string{"https://App.example:443/"}}, 101},
		{"any page", browser, "localhost:8080", "null", Origins{Local: true, Allowed: []string{"*"}}, 101},

		{"another site", browser, "127.0.0.1:8080", "https://other.example", local, 403},
		{"another site, with no agent", library, "127.0.0.1:8080", "https://other.example", local, 403},
		{"another site, from afar", browser, "broker.example", "https://other.example", remote, 403},
		{"another port", browser, "localhost:8080", "http://localhost:3000", local, 403},
		{"the default port", browser, "localhost:8080", "http://localhost", local, 403},
		{"a file", browser, "localhost:8080", "null", local, 403},
		{"another scheme than listed", browser, "localhost:8080", "http://app.example", Origins{Local: true, Allowed: []string{"https://app.example"}}, 403},
		{"rebinding", browser, "other.example:8080", "http://other.example:8080", local, 403},
		{"rebinding of a look-alike", library, "127.0.0.1.other.example:8080", "http://127.0.0.1.other.example:8080", local, 403},
	} {
		input := strings.Replace(request, "localhost:8080", test.host+"\r\nOrigin: "+test.origin+"\r\nUser-Agent: "+test.agent, 1)
		if got := respond(t, input, test.origins); got.StatusCode != test.want {
			t.Errorf("%s: %s", test.name, got.Status)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(request, uint8(1))
	f.Add(strings.Replace(request, "Upgrade:", "Origin: http://localhost:8080\r\nUpgrade:", 1), uint8(200))
	f.Fuzz(func(t *testing.T, input string, cut uint8) {
		respond(t, input, Origins{Local: true})
		whole, _ := RequestSize([]byte(input), 0)
		searched := min(int(cut), len(input))
		split, _ := RequestSize([]byte(input[:searched]), 0)
		if split == 0 {
			split, _ = RequestSize([]byte(input), searched)
		}
		if split != whole {
			t.Fatalf("the head has %d bytes, or %d in two reads", whole, split)
		}
	})
}
