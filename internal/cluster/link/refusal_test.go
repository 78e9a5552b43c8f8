package link

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

// expectRefusal waits for line, and for retries, and checks that it is the only warning.
func (n *testNode) expectRefusal(line, cause string) {
	n.t.Helper()
	eventually(n.t, n.node.Name+" logged "+line, func() bool { return n.lines(line) != nil })
	time.Sleep(8 * firstPause)
	if lines := n.lines("WARN"); len(lines) != 1 || !strings.Contains(lines[0], cause) {
		n.t.Errorf("the warnings are %q; want one with %q", lines, cause)
	}
	if lines := n.lines("sesame"); lines != nil {
		n.t.Error("a secret is in the log:", lines)
	}
}

func TestStrangersAreRefusedOnBothSides(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		seeks       uint64
		change      func(*setup)
		line, cause string
	}{
		"secret":  {1, func(s *setup) { s.credentials = mustCredentials("blue", "shut sesame") }, refusedSecret, "same secret"},
		"cluster": {1, func(s *setup) { s.credentials = mustCredentials("green", "open sesame") }, refusedCluster, "green"},
		"version": {1, func(s *setup) { s.versions = versions{7, 9} }, refusedVersion, "7 to 9"},
		"address": {0xbeef, calm, refusedNode, "beef"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, stranger := start(t, 1, calm), start(t, 2, calm), start(t, 3, calm, c.change)
			ab, ba := join(a, b)
			target := a.node
			target.ID = c.seeks
			stranger.Add(target)
			a.expectRefusal(c.line, c.cause)
			stranger.expectRefusal(c.line, c.cause)
			converse(t, ab, ba)
			if len(a.ups)+len(stranger.ups) > 0 {
				t.Error("the stranger got a session")
			}
		})
	}
}

func TestCopyOfANodeHarmsNothing(t *testing.T) {
	t.Parallel()
	a, b := start(t, 1, calm), start(t, 2, calm)
	ab, ba := join(a, b)
	twin := start(t, 2, calm)
	twin.Add(a.node)
	twin.Add(Node{ID: 3, Addr: b.node.Addr})
	b.expectRefusal(refusedNode, "own ID")
	converse(t, ab, ba)
	if len(twin.ups)+len(a.downs) > 0 {
		t.Error("the copy took the session")
	}
}

// The certificate is public, so holding it must prove nothing.
func TestCertificateWithoutItsKeyIsRefused(t *testing.T) {
	t.Parallel()
	a := start(t, 1, calm)
	impostor := start(t, 2, calm, func(s *setup) {
		s.credentials = mustCredentials("blue", "a guess")
		s.credentials.public = genuine().public
		s.credentials.config.Certificates[0].Certificate = genuine().config.Certificates[0].Certificate
	})
	a.Add(impostor.node)
	impostor.Add(a.node)
	a.expectRefusal(refusedGarbage, "invalid signature")
	if len(a.ups)+len(impostor.ups) > 0 {
		t.Error("the impostor got a session")
	}
}

func TestNodeThatIsNotAddedYetIsNoFault(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		p := newProxy(t, b.node.Addr)
		a.Add(b.at(p.addr()))
		eventually(t, "it dialed again and again", func() (often bool) {
			p.with(func() { often = len(p.conns) >= 12 })
			return often
		})
		if lines := append(a.lines(""), b.lines("")...); lines != nil || len(a.ups) > 0 {
			t.Fatal("there is a session, or a log:", lines)
		}
		b.Add(a.node)
		converse(t, a.awaitUp(), b.awaitUp())
	})
}

func TestHighestCommonVersionIsUsed(t *testing.T) {
	t.Parallel()
	ab, ba := join(
		start(t, 1, func(s *setup) { s.versions = versions{1, 3} }),
		start(t, 2, func(s *setup) { s.versions = versions{2, 5} }))
	if ab.Stats().Version != 3 || ba.Stats().Version != 3 {
		t.Errorf("they speak %d and %d", ab.Stats().Version, ba.Stats().Version)
	}
}

func dialPlain(t *testing.T, n *testNode) net.Conn {
	conn, err := net.Dial("tcp", n.node.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func expectClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection was left open")
	}
}

func TestGarbageIsRefused(t *testing.T) {
	t.Parallel()
	write := func(b []byte) func(net.Conn) { return func(conn net.Conn) { _, _ = conn.Write(b) } }
	for name, speak := range map[string]func(net.Conn){
		"HTTP":  write([]byte("GET / HTTP/1.1\r\n\r\n")),
		"noise": write(noise[:4096]),
		"other TLS": func(conn net.Conn) {
			_ = tls.Client(conn, &tls.Config{InsecureSkipVerify: true}).Handshake()
		},
		"hello": func(conn net.Conn) { write([]byte{0xff, 0xff})(tls.Client(conn, genuine().config)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := start(t, 1, calm)
			dialPlain(t, a).Close() // a health check is no fault
			for range 3 {
				conn := dialPlain(t, a)
				speak(conn)
				expectClosed(t, conn)
			}
			a.expectRefusal(refusedGarbage, "cause=")
			ab, ba := join(a, start(t, 2))
			converse(t, ab, ba)
		})
	}
}

func TestIdleConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	hasty := start(t, 1, brisk)
	expectClosed(t, dialPlain(t, hasty))
	hasty.expectRefusal(refusedSlow, "500ms")

	a := start(t, 1, calm)
	oldest := dialPlain(t, a)
	for range maxHandshakes {
		dialPlain(t, a)
	}
	expectClosed(t, oldest)
	a.expectRefusal(refusedCrowd, "128")
	ba, ab, _ := joinThrough(start(t, 2), a)
	converse(t, ab, ba)
}

func TestDeriveKey(t *testing.T) {
	t.Parallel()
	key := DeriveKey("blue", []byte("open sesame"), "gossip")
	// From the reference implementation of Argon2. Another value would split a
	// cluster that is being upgraded.
	if got := hex.EncodeToString(key); got != "0939dfdc25ee2877a07725ef88d396c328c7e0a6cbb435c1056eaa910b301c7e" {
		t.Error("the key is", got)
	}
	if bytes.Equal(key, DeriveKey("blue", []byte("open sesame"), "link")) {
		t.Error("two purposes share a key")
	}
}
