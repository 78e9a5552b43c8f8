package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/testcert"
)

// A listenerRig is a broker with listeners besides the rig's plain ones.
type listenerRig struct {
	*rig.Broker
	t         *testing.T
	authority *testcert.Identity
	dir       string // holds ca.pem, cert.pem and key.pem
	config    string
	urls      []*url.URL // of the tables, in order
}

// Lines of a [[listener]] table; DIR stands for the rig's directory.
const (
	listenMQTT      = "protocol = 'mqtt'\n"
	listenAMQP      = "protocol = 'amqp'\n"
	listenWebSocket = listenMQTT + "websocket = true\n"
	listenTLS       = "tls_cert = 'DIR/cert.pem'\ntls_key = 'DIR/key.pem'\n"
	listenClientCA  = listenTLS + "client_ca = 'DIR/ca.pem'\n"
)

var (
	layeredListeners = []string{listenMQTT + listenTLS, listenWebSocket, listenWebSocket + listenTLS}
	listenerURL      = regexp.MustCompile(`\w+://[\d.:]+`)
)

func startListeners(t *testing.T, tables []string, flags ...string) *listenerRig {
	t.Helper()
	r := &listenerRig{t: t, authority: testcert.NewAuthority("authority"), dir: t.TempDir()}
	r.saveCertificates(r.authority)
	for _, table := range tables {
		r.config += "[[listener]]\naddress = '127.0.0.1:0'\n" + strings.ReplaceAll(table, "DIR", r.dir)
	}
	r.Broker = rig.StartConfig(t, r.config, flags...)
	_, bound, _ := strings.Cut(r.WaitLog("ready"), "listeners")
	for _, text := range listenerURL.FindAllString(bound, -1)[2:] {
		u, err := url.Parse(text)
		r.must(err)
		r.urls = append(r.urls, u)
	}
	return r
}

func (r *listenerRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *listenerRig) save(name, text string) string {
	return rig.WriteFile(r.t, filepath.Join(r.dir, name), text)
}

func (r *listenerRig) saveCertificates(authority *testcert.Identity) {
	own := authority.Issue("broker")
	r.save("ca.pem", authority.CertificatePEM)
	r.save("cert.pem", own.CertificatePEM)
	r.save("key.pem", own.KeyPEM)
}

func (r *listenerRig) tcp(u *url.URL) net.Conn {
	r.t.Helper()
	conn, err := net.DialTimeout("tcp", u.Host, rig.Patience)
	r.must(err)
	return r.keep(conn)
}

func (r *listenerRig) keep(conn net.Conn) net.Conn {
	r.t.Cleanup(func() { _ = conn.Close() })
	r.must(conn.SetDeadline(time.Now().Add(4 * rig.Patience)))
	return conn
}

// stream opens what MQTT runs on at u.
func (r *listenerRig) stream(u *url.URL) net.Conn {
	r.t.Helper()
	if u.Scheme == "mqtts" {
		return tls.Client(r.tcp(u), r.authority.Client(nil))
	}
	conn, err := mqtt.NewWebsocket(u.String(), r.authority.Client(nil), rig.Patience, nil, nil)
	r.must(err)
	return r.keep(conn)
}

func (r *listenerRig) write(conn net.Conn, data []byte) {
	r.t.Helper()
	_, err := conn.Write(data)
	r.must(err)
}

// listenerHello is the CONNECT of an MQTT 3.1.1 client.
func listenerHello(id string) []byte {
	return rig.Connect{Version: rig.V311, ID: id}.Encode()
}

// listenerLogin sends CONNECT, and says why if it is not accepted.
func listenerLogin(conn net.Conn, id string) error {
	if _, err := conn.Write(listenerHello(id)); err != nil {
		return err
	}
	connack := make([]byte, 4)
	if _, err := conn.Read(connack); err != nil {
		return err
	}
	if connack[0]>>4 != packets.CONNACK || connack[3] != 0 {
		return fmt.Errorf("the answer is %x", connack)
	}
	return nil
}
