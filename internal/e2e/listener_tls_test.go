package e2e

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/testcert"
)

func TestTLSClientCertificates(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenMQTT + listenClientCA, listenMQTT + listenClientCA + "client_cert_optional = true\n"}, "--allow-anonymous")
	required, optional := r.urls[0], r.urls[1]
	known, stranger := r.authority.Issue("device"), testcert.NewAuthority("other").Issue("device")
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, test := range []struct {
			conn  net.Conn
			own   *testcert.Identity
			cause string
		}{
			{r.tcp(required), known, ""},
			{r.tcp(required), nil, "didn't provide a certificate"},
			{r.tcp(required), stranger, "unknown authority"},
			{r.tcp(optional), known, ""},
			{r.tcp(optional), nil, ""},
			{r.tcp(optional), stranger, "unknown authority"},
		} {
			config := r.authority.Client(test.own)
			config.MaxVersion = version
			if err := listenerLogin(tls.Client(test.conn, config), test.conn.LocalAddr().String()); (err == nil) != (test.cause == "") {
				t.Fatalf("%x: got %v, want %q", version, err, test.cause)
			}
			if test.cause != "" {
				r.WaitLog("the TLS handshake failed", test.conn.LocalAddr().String(), test.cause)
			}
		}
	}
	old := r.authority.Client(known)
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	if listenerLogin(tls.Client(r.tcp(required), old), "old") == nil {
		t.Error("TLS 1.1 got in")
	}
	r.WaitLog("unsupported versions")
}

func TestTLSWithMosquittosClient(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenMQTT + listenClientCA}, "--allow-anonymous")
	watcher := r.Raw("watcher")
	watcher.Subscribe("t", 0)
	device, payload := r.authority.Issue("device"), string(listenerNoise(1<<20))
	secure := r.For(t)
	secure.Addr = r.urls[0].Host
	for _, version := range []string{"tlsv1.2", "tlsv1.3"} {
		outputOf(t, toolCommand(t, secure, "mosquitto_pub", "-t", "t", "-q", "1", "-f", r.save("payload", payload), "--tls-version", version,
			"--cafile", filepath.Join(r.dir, "ca.pem"), "--cert", r.save("device.pem", device.CertificatePEM), "--key", r.save("device.key", device.KeyPEM)))
		watcher.ExpectMessage(payload)
	}
	if lines := r.LogLines("WARN"); len(lines) > 0 {
		t.Errorf("warnings: %q", lines)
	}
}

// Go's client can neither update its keys nor show close_notify, so OpenSSL's does.
func TestTLSKeyUpdateAndCloseNotify(t *testing.T) {
	t.Parallel()
	needTool(t, "openssl", "openssl")
	r := startListeners(t, []string{listenMQTT + listenTLS})
	cmd := rig.Command(t, "openssl", "s_client", "-connect", r.urls[0].Host, "-tls1_3", "-brief", "-state", "-CAfile", filepath.Join(r.dir, "ca.pem"))
	var output rig.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	input, err := cmd.StdinPipe()
	r.must(err)
	r.must(cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	exchange := func(send, want string) {
		t.Helper()
		_, err := io.WriteString(input, send)
		r.must(err)
		rig.Eventually(t, "OpenSSL to print "+want, func() bool { return strings.Contains(output.String(), want) })
	}
	exchange(string(listenerHello("c"))+string(rig.Frame(0x82, rig.Uint16(1), rig.Text("t"), []byte{0})), "\x90\x03\x00\x01\x00")
	exchange("K\n", "read server key update")
	exchange(string(rig.Frame(0x30, rig.Text("t"), []byte("under new keys"))), "under new keys")
	exchange("\xe0\x00", "alert read:warning:close notify")
}

func TestTLSReloadIsAllOrNothing(t *testing.T) {
	t.Parallel()
	r := startListeners(t, []string{listenMQTT + listenClientCA}, "--allow-anonymous")
	login := func(config *tls.Config, id string) (*tls.Conn, error) {
		conn := tls.Client(r.tcp(r.urls[0]), config)
		return conn, listenerLogin(conn, id)
	}
	former := r.authority.Client(r.authority.Issue("device"))
	former.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	open, err := login(former, "open")
	r.must(err)
	if resumed, err := login(former, "resumed"); err != nil || !resumed.ConnectionState().DidResume {
		t.Fatalf("the session was not resumed (%v)", err)
	}

	next := testcert.NewAuthority("next")
	r.saveCertificates(next)
	r.save("key.pem", next.KeyPEM)
	r.Signal(syscall.SIGHUP)
	r.WaitLog("key.pem", "does not match")
	_, err = login(r.authority.Client(r.authority.Issue("device")), "unchanged")
	r.must(err)

	r.saveCertificates(next)
	r.save("ca.pem", r.authority.CertificatePEM+next.CertificatePEM)
	r.Reload(r.config)
	r.write(open, []byte{0xc0, 0})
	_, err = io.ReadFull(open, make([]byte, 2))
	r.must(err)

	r.saveCertificates(next)
	r.Reload(r.config)
	_, err = login(next.Client(next.Issue("device")), "renewed")
	r.must(err)
	former.RootCAs = next.Client(nil).RootCAs
	if _, err := login(former, "revoked"); err == nil {
		t.Error("a certificate of the former authority got in")
	}
	r.WaitLog("client=open", "authority")
	r.WaitLog("client=resumed", "authority")
	if _, err := open.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Error("a client of the former authority is still served")
	}
}
