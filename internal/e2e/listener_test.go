package e2e

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func listenerNoise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func TestListenersCarryMessagesOfAnySize(t *testing.T) {
	t.Parallel()
	r := startListeners(t, slices.Concat(layeredListeners, []string{listenAMQP + listenTLS}))
	var clients []*rig.Paho3
	for _, u := range r.urls[:3] {
		c := r.Paho3(rig.V311, u.Scheme, func(o *mqtt.ClientOptions) {
			o.Servers = nil
			o.AddBroker(u.String() + "/mqtt").SetTLSConfig(r.authority.Client(nil))
		})
		c.Sub("t", 1)
		clients = append(clients, c)
	}
	v5 := r.Paho5("v5", func(_ *paho.Connect, c *paho.ClientConfig) {
		old := r.authority.Client(nil)
		old.MaxVersion = tls.VersionTLS12
		_ = c.Conn.Close() // the plain one
		c.Conn = tls.Client(r.tcp(r.urls[0]), old)
	})
	v5.Sub("t", 1)
	jms := dialAMQPOn(t, tls.Client(r.tcp(r.urls[3]), r.authority.Client(nil)))
	sender, receiver := jms.sender("t", "topic"), jms.receiver("t", amqp.ReceiverOptions{SourceCapabilities: []string{"topic"}})

	publishers := []func(string){
		func(p string) { v5.Pub("t", 1, p) },
		func(p string) { jms.send(sender, p) },
	}
	for _, c := range clients {
		publishers = append(publishers, func(p string) { c.Pub("t", 1, p) })
	}
	for _, size := range []int{1, 125, 16<<10 + 1, 70_000, 1 << 20} {
		for _, publish := range publishers {
			payload := hex.EncodeToString(listenerNoise(size/2 + 1))[:size]
			publish(payload)
			for _, c := range clients {
				c.ExpectMessage(payload)
			}
			v5.ExpectMessage(payload)
			jms.take(receiver, payload)
		}
	}
	if lines := r.LogLines("WARN"); len(lines) > 0 {
		t.Errorf("warnings: %q", lines)
	}
}

func dialAMQPOn(t *testing.T, socket net.Conn) *amqpClient {
	t.Helper()
	conn, err := amqp.NewConn(t.Context(), socket, &amqp.ConnOptions{ContainerID: "jms", SASLType: amqp.SASLTypeAnonymous()})
	amqpMust(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(t.Context(), nil)
	amqpMust(t, err)
	return &amqpClient{t, t.Context(), conn, session}
}

func TestListenersKeepAllForAStalledReader(t *testing.T) {
	t.Parallel()
	r := startListeners(t, layeredListeners, "--stall-timeout", "1m")
	var readers []net.Conn
	for _, u := range r.urls {
		conn := r.stream(u)
		r.must(listenerLogin(conn, u.Scheme))
		r.write(conn, rig.Frame(0x82, rig.Uint16(1), rig.Text("t"), []byte{0}))
		_, err := io.ReadFull(conn, make([]byte, 5))
		r.must(err)
		readers = append(readers, conn)
	}
	// Far more than the kernel holds, both copied and lent.
	var sent []byte
	for n := 0; len(sent) < 24<<20; n++ {
		sent = append(sent, rig.Frame(0x30, rig.Text("t"), listenerNoise([]int{3000, 20_000, 300_000}[n%3]+n))...)
	}
	publisher := r.Connect(rig.Connect{Version: rig.V311, ID: "publisher"})
	publisher.SendBytes(sent)
	publisher.Ping()
	for i, conn := range readers {
		got := make([]byte, len(sent))
		if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("%s: the bytes differ, or %v", r.urls[i].Scheme, err)
		}
	}
}

func TestListenersTakeAWholeSessionInOneWrite(t *testing.T) {
	t.Parallel()
	r := startListeners(t, layeredListeners)
	watcher := r.Raw("watcher")
	watcher.Subscribe("t", 0)
	for _, u := range r.urls {
		conn := r.stream(u)
		// A SUBSCRIBE to a group may pause the connection before the rest is taken.
		r.write(conn, slices.Concat(listenerHello(u.Scheme), rig.Frame(0x82, rig.Uint16(1), rig.Text("$share/g/other"), []byte{0}),
			rig.Frame(0x30, rig.Text("t"), []byte(u.Scheme))))
		if secure, ok := conn.(*tls.Conn); ok {
			r.must(secure.CloseWrite())
		}
		watcher.ExpectMessage(u.Scheme)
	}
}

func TestListenersNameAClientAtTheWrongPort(t *testing.T) {
	t.Parallel()
	r := startListeners(t, slices.Concat(layeredListeners, []string{listenMQTT, listenAMQP}))
	secure, web, secureWeb, plain, plainAMQP := r.urls[0], r.urls[1], r.urls[2], r.urls[3], r.urls[4]
	send := func(text string) func(net.Conn) {
		return func(conn net.Conn) { r.write(conn, []byte(text)) }
	}
	shake := func(conn net.Conn) { _ = tls.Client(conn, r.authority.Client(nil)).Handshake() }
	hello := string(listenerHello("c"))
	for _, u := range r.urls {
		r.must(r.tcp(u).Close()) // a health check, which is not logged
	}
	tests := []struct {
		conn          net.Conn
		speak         func(net.Conn)
		answer, cause string
	}{
		{r.tcp(secure), send(hello), "", "speaks plain MQTT where the listener expects TLS"},
		{r.tcp(secureWeb), send("GET / HTTP/1.1\r\n\r\n"), "", "speaks HTTP where the listener expects TLS"},
		{r.tcp(plain), shake, "", "speaks TLS where the listener expects plain MQTT"},
		{r.tcp(plainAMQP), shake, "", "speaks TLS where the listener expects plain AMQP"},
		{r.tcp(web), shake, "", "speaks TLS where the listener expects WebSocket"},
		{r.tcp(web), send(hello), "", "speaks plain MQTT where the listener expects WebSocket"},
		{r.tcp(plain), send("GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"), "", "speaks WebSocket where the listener expects plain MQTT"},
		{r.tcp(web), send("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), "HTTP/1.1 400 ", "does not open a WebSocket"},
		{r.tcp(web), send("GET /?token=secret\r\n\r\n"), "HTTP/1.1 400 ", "the HTTP request is malformed"},
		{r.tcp(plain), send("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n" + hello), "", "not in the listener's proxy_from"},
	}
	for _, test := range tests {
		test.speak(test.conn)
		if answer, err := io.ReadAll(test.conn); os.IsTimeout(err) || !strings.HasPrefix(string(answer), test.answer) || test.answer == "" && len(answer) > 0 {
			t.Errorf("%s: the answer is %q (error: %v)", test.cause, answer, err)
		}
		r.WaitLog("refused a connection", test.conn.LocalAddr().String(), test.conn.RemoteAddr().String(), test.cause)
	}
	if lines := r.LogLines("WARN"); len(lines) != len(tests) || strings.Contains(r.Log(), "secret") {
		t.Errorf("want one line each, got %q", lines)
	}
}

func TestListenersTimeOutAHandshake(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenMQTT + listenTLS, listenWebSocket, listenMQTT + listenProxy}, "--connect-timeout", "300ms")
	for i, start := range []string{"\x16\x03\x01\x40\x00", "GET / HT", "PROXY TCP4"} {
		r.write(r.tcp(r.urls[i]), []byte(start))
	}
	for _, step := range []string{"TLS handshake", "HTTP request", "PROXY header"} {
		r.WaitLog("the " + step + " did not finish within the connect timeout")
	}
}

const listenProxy = "proxy_from = ['127.0.0.0/8']\n"

func TestListenersTakeTheClientsAddressFromAProxy(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenMQTT + listenProxy, listenMQTT + listenTLS + listenProxy, listenMQTT + "proxy_from = ['192.0.2.0/24']\n"})
	const binary = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xc0\x00\x02\x02\xc0\x00\x02\x09\x00\x16\x07\x5b"
	reserved := []byte{0, 0} // a packet that is logged, with the address

	plain := r.tcp(r.urls[0])
	r.write(plain, slices.Concat([]byte("PROXY TCP4 192.0.2.1 192.0.2.9 11 1883\r\n"), listenerHello("text"), reserved))
	r.WaitLog("closed a connection", "text", "192.0.2.1:11")

	raw := r.tcp(r.urls[1])
	r.write(raw, []byte(binary))
	secure := tls.Client(raw, r.authority.Client(nil))
	r.must(listenerLogin(secure, "binary"))
	r.write(secure, reserved)
	r.WaitLog("closed a connection", "binary", "192.0.2.2:22")

	if listenerLogin(r.tcp(r.urls[0]), "bare") == nil {
		t.Error("a proxy got in without a header")
	}
	r.WaitLog("the PROXY header is missing")

	r.must(listenerLogin(r.tcp(r.urls[2]), "direct"))
	stranger := r.tcp(r.urls[2])
	if r.write(stranger, []byte(binary)); listenerLogin(stranger, "stranger") == nil {
		t.Error("a header was taken from a stranger")
	}
	r.WaitLog("not in the listener's proxy_from", stranger.LocalAddr().String())
}
