package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/gorilla/websocket"
)

func TestEndpoints(t *testing.T) {
	insecure := TLSOptions{Insecure: true}
	for want, o := range map[string]ConnectOptions{
		"a:1883 plain ":         {Host: "a"},
		"a:8883 TLS ":           {Host: "a", TLSOptions: insecure},
		"b:8883 TLS ":           {Host: "b", Port: new(8883)},
		"b:1 TLS ":              {URL: "mqtt://b:1/t", TLSOptions: insecure},
		"c:8883 TLS ":           {URL: "MQTTS://c/t"},
		"c:8883 plain ":         {URL: "mqtt://c:8883/t"},
		"d:80 plain /mqtt":      {URL: "ws://d"},
		"d:81 plain /":          {URL: "ws://d/", Port: new(81)},
		"[::1]:443 TLS /p?to=1": {URL: "wss://[::1]/p?to=1"},
	} {
		o.Version = "5"
		target, err := o.resolve("pub")
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(target.address, map[bool]string{true: " TLS ", false: " plain "}[target.tls != nil], target.path); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// saved writes text as a Windows editor would.
func saved(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPasswordFile(t *testing.T) {
	o := defaults()
	fromPowerShell := filepath.Join(t.TempDir(), "utf-16")
	if err := os.WriteFile(fromPowerShell, []byte("\xff\xfea\x00 \x00b\x00\r\x00\n\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, o.PasswordFile = range []string{saved(t, "a b\nmore\n"), fromPowerShell} {
		target, err := o.resolve("pub")
		if err != nil {
			t.Fatal(err)
		}
		if target.Password != "a b" {
			t.Errorf("%s: got %q", o.PasswordFile, target.Password)
		}
	}
}

func pemText(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// webBroker accepts MQTT over WebSocket at /mqtt, and sends its answers a byte at a time.
func webBroker(t *testing.T, version string) *httptest.Server {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/mqtt" || r.Header.Get("Sec-WebSocket-Protocol") != "mqtt" {
			http.NotFound(w, r)
			return
		}
		frames, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer frames.Close()
		answers := accepting(version)
		answers[packets.SUBSCRIBE] += delivery(version, 2, 1, "t", "hello")
		scanner := frameScanner{found: func(first byte, _ int) {
			for _, b := range []byte(answers[first>>4]) {
				_ = frames.WriteMessage(websocket.BinaryMessage, []byte{b})
			}
		}}
		for kind, data, _ := frames.ReadMessage(); kind == websocket.BinaryMessage; kind, data, _ = frames.ReadMessage() {
			scanner.scan(data)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func subscribeAt(ctx context.Context, version, url string, options TLSOptions) string {
	o := SubOptions{ConnectOptions: defaults(), Topics: []string{"t"}, Count: 1}
	o.Version, o.URL, o.TLSOptions = version, url, options
	var out strings.Builder
	if err := Sub(ctx, o, Streams{Out: &out}); err != nil {
		return err.Error()
	}
	return out.String()
}

func TestWebSocket(t *testing.T) {
	for version := range noProperties {
		server := webBroker(t, version)
		server.Start()
		for url, want := range map[string]string{"ws://%s": "hello", "ws://%s/other": "HTTP 404", "wss://%s": "is this a TLS port?"} {
			if got := subscribeAt(t.Context(), version, fmt.Sprintf(url, server.Listener.Addr()), TLSOptions{}); !strings.Contains(got, want) {
				t.Errorf("MQTT %s, %s: got %q, want %q", version, url, got, want)
			}
		}
	}
}

func TestTLS(t *testing.T) {
	server := webBroker(t, "5")
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	own := server.TLS.Certificates[0] // self-signed, for 127.0.0.1 and not for localhost
	keyDER, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certText, keyText := pemText("CERTIFICATE", own.Certificate[0]), pemText("PRIVATE KEY", keyDER)
	cert, key, both := saved(t, certText), saved(t, keyText), saved(t, certText+keyText)
	strangerDER, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, server.Certificate().PublicKey, own.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	stranger := saved(t, pemText("CERTIFICATE", strangerDER))

	port := server.Listener.Addr().(*net.TCPAddr).Port
	for _, c := range []struct {
		host    string
		options TLSOptions
		want    string
	}{
		{"127.0.0.1", TLSOptions{CAFile: cert, Cert: cert, Key: key}, "hello"},
		{"127.0.0.1", TLSOptions{CAPath: filepath.Dir(cert), Cert: both}, "hello"},
		{"127.0.0.1", TLSOptions{CAFile: saved(t, pemText("CERTIFICATE", strangerDER)+"\uFEFF"+certText), Cert: both}, "hello"},
		{"localhost", TLSOptions{CAFile: cert, Cert: both}, "not localhost"},
		{"localhost", TLSOptions{CAFile: cert, Cert: both, Insecure: true}, "hello"},
		{"localhost", TLSOptions{Cert: both, Insecure: true}, "hello"},
		{"127.0.0.1", TLSOptions{CAFile: stranger, Cert: both, Insecure: true}, "unknown authority"},
		{"127.0.0.1", TLSOptions{Cert: both}, "--cafile names the authority"},
		{"127.0.0.1", TLSOptions{CAFile: cert}, "certificate required"},
		{"127.0.0.1", TLSOptions{CAFile: key}, "holds no PEM certificate"},
		{"127.0.0.1", TLSOptions{CAPath: filepath.Dir(key)}, "--capath: no file"},
		{"127.0.0.1", TLSOptions{Key: "device7"}, "--dispatch-key"},
		{"127.0.0.1", TLSOptions{Cert: cert}, "found a certificate rather than a key"},
		{"127.0.0.1", TLSOptions{Cert: cert, Key: saved(t, pemText("ENCRYPTED PRIVATE KEY", []byte("x")))}, "is encrypted"},
	} {
		if got := subscribeAt(t.Context(), "5", fmt.Sprintf("wss://%s:%d", c.host, port), c.options); !strings.Contains(got, c.want) {
			t.Errorf("%s, %+v: got %q, want %q", c.host, c.options, got, c.want)
		}
	}
}

func TestHandshakesEndWithTheContext(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	for _, scheme := range []string{"mqtts", "ws"} {
		ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, errors.New("interrupted"))
		got := subscribeAt(ctx, "5", scheme+"://"+silent.Addr().String(), TLSOptions{Insecure: scheme == "mqtts"})
		cancel()
		if !strings.Contains(got, "interrupted") {
			t.Errorf("%s: got %q", scheme, got)
		}
	}
}
