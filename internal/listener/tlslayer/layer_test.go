package tlslayer

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/alloctest"
	"github.com/rotamq/rota/internal/testcert"
	"github.com/rotamq/rota/netpoll"
)

var (
	authority = testcert.NewAuthority("authority")
	identity  = authority.Issue("name")
	text      = bytes.Repeat([]byte("0123456789abc"), 4000)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serverConfig(t *testing.T) *tls.Config {
	pair, err := tls.X509KeyPair([]byte(identity.CertificatePEM), []byte(identity.KeyPEM))
	must(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: x509.NewCertPool(), ClientAuth: tls.VerifyClientCertIfGiven}
	config.ClientCAs.AppendCertsFromPEM([]byte(authority.CertificatePEM))
	return config
}

// A client is a TLS connection whose records the test carries.
type client struct {
	*tls.Conn
	wire struct{ net.Conn }
	pipe pipe
}

func (c *client) encode(text []byte) []byte {
	_, _ = c.Write(text)
	return c.pipe.take()
}

func connect(ctx context.Context, s *Server, own, other *tls.Config) (_ *layer, _ *client, size int, _ error) {
	near, far := net.Pipe()
	defer near.Close()
	c := new(client)
	c.wire.Conn = far
	c.Conn = tls.Client(&c.wire, other)
	done := make(chan error, 1)
	go func() { done <- c.Handshake() }()
	l, size, err := s.Accept(ctx, &netpoll.Socket{Conn: near}, own)
	if err != nil {
		return nil, nil, 0, err
	}
	err = <-done
	c.wire.Conn = &c.pipe
	return l.(*layer), c, size, err
}

func TestRecordsHoweverTheyAreSplit(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, step := range []int{1, 1000, 1 << 20} {
			for _, lends := range []bool{true, false} {
				config := authority.Client(nil)
				config.MaxVersion = version
				l, c, _, err := connect(t.Context(), NewServer(1), serverConfig(t), config)
				if must(t, err); !lends {
					l.buffers = readBuffers{}
				}
				input := slices.Concat(c.encode(text[:1]), c.encode(text[1:]))
				must(t, c.CloseWrite())
				var got, held []byte
				for chunk := range slices.Chunk(append(input, c.pipe.take()...), step) {
					must(t, err)
					var plain []byte
					plain, held, _, err = l.Decode(append(held, chunk...))
					got = append(got, plain...)
				}
				if !bytes.Equal(got, text) || !errors.Is(err, io.EOF) {
					t.Fatalf("%x in steps of %d: %d bytes and %v", version, step, len(got), err)
				}
				c.pipe.in = l.Finish(l.Encode(nil, text))
				if got, err = io.ReadAll(c); !bytes.Equal(got, text) || err != nil {
					t.Fatalf("%x: the client read %d bytes and %v", version, len(got), err)
				}
			}
		}
	}
}

func TestBadRecordsGetAnAlert(t *testing.T) {
	for name, spoil := range map[string]func([]byte){
		"altered":  func(record []byte) { record[10]++ },
		"too long": func(record []byte) { record[3] = 0xff },
		"not TLS":  func(record []byte) { copy(record, "\x30\x20\x00\x20t") },
	} {
		l, c, _, err := connect(t.Context(), NewServer(1), serverConfig(t), authority.Client(nil))
		must(t, err)
		good, bad := c.encode([]byte("good")), c.encode([]byte("bad"))
		spoil(bad)
		if plain, _, alert, err := l.Decode(append(good, bad...)); string(plain) != "good" || len(alert) == 0 || err == nil {
			t.Errorf("%s: %q, %x, %v", name, plain, alert, err)
		}
	}
}

func TestRecordsAllocateNothing(t *testing.T) {
	l, c, _, err := connect(t.Context(), NewServer(1), serverConfig(t), authority.Client(nil))
	must(t, err)
	var inputs [][]byte
	for range 10 {
		inputs = append(inputs, c.encode(text))
	}
	var plain []byte
	if n := alloctest.Count(func() {
		plain, _, _, _ = l.Decode(inputs[0])
		inputs = inputs[1:]
	}); n != 0 || !bytes.Equal(plain, text) {
		t.Errorf("%v allocations for %d bytes: have the fields of tls.Conn changed?", n, len(plain))
	}
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAnIdleConnectionKeepsWhatItIsCharged(t *testing.T) {
	const connections = 100
	for _, own := range []*testcert.Identity{nil, identity} {
		config, layers := serverConfig(t), make([]*layer, connections)
		before, charged := liveHeap(), 0
		for i := range layers {
			if own != nil {
				own = authority.Issue("another") // crypto/tls shares equal certificates
			}
			l, c, size, err := connect(t.Context(), NewServer(1), config, authority.Client(own))
			must(t, err)
			_, _, _, err = l.Decode(c.encode(text))
			must(t, err)
			l.Encode(nil, text)
			layers[i], charged = l, size
		}
		kept := (liveHeap() - before) / connections
		if t.Logf("%d bytes kept, %d charged", kept, charged); kept > charged || kept < charged/2 {
			t.Fail()
		}
		runtime.KeepAlive(layers)
	}
}

func TestOnlyComputingTakesAPlace(t *testing.T) {
	s, config := NewServer(1), serverConfig(t)
	near, far := net.Pipe()
	defer far.Close()
	go func() { _, _, _ = s.Accept(t.Context(), &netpoll.Socket{Conn: near}, config) }()
	// One whole record, with the start of a ClientHello. The second write returns
	// once the server has gone back to waiting.
	for _, part := range []string{"\x16\x03\x01\x00\x01\x01", "\x16"} {
		_, err := far.Write([]byte(part))
		must(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	_, _, _, err := connect(ctx, s, config, authority.Client(nil))
	must(t, err)

	s.starting <- struct{}{}
	ctx, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, _, _, err := connect(ctx, s, config, authority.Client(nil)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no place free: %v", err)
	}
}
