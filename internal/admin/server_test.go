package admin

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
)

// TestMain fixes the seed; -rapid.seed=0 picks one at random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

var quiet = slog.New(slog.DiscardHandler)

func stopLater(t *testing.T, s *Server) *Server {
	t.Cleanup(func() { s.Stop(t.Context()) })
	return s
}

func start(t *testing.T) *Server {
	t.Helper()
	s, err := Start("127.0.0.1:0", Guard{}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	return stopLater(t, s)
}

// oddListener is on loopback, but can fail at first and claim another address.
type oddListener struct {
	net.Listener
	addr     net.Addr
	failures int
}

func listen(t *testing.T) *oddListener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return &oddListener{Listener: l, addr: l.Addr()}
}

func (l *oddListener) Addr() net.Addr { return l.addr }

func (l *oddListener) Accept() (net.Conn, error) {
	if l.failures > 0 {
		l.failures--
		return nil, fmt.Errorf("accept: %w", syscall.EMFILE)
	}
	return l.Listener.Accept()
}

func dial(t *testing.T, addr net.Addr) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	return conn
}

// expect makes a request on a new connection, and leaves that open.
func expect(t *testing.T, addr net.Addr, host, path string, status int, text string) {
	t.Helper()
	conn := dial(t, addr)
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, host)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != status || !strings.Contains(string(body), text) {
		t.Errorf("%s%s: got %d %.200q, want %d with %q", host, path, response.StatusCode, body, status, text)
	}
}

func TestReadiness(t *testing.T) {
	s := start(t)
	expect(t, s.Addr(), "localhost", "/healthz", 200, "ok")
	expect(t, s.Addr(), "localhost", "/readyz", 503, "not ready")
	s.SetReady(struct{ Backend }{})
	expect(t, s.Addr(), "localhost", "/readyz", 200, "ready")
	s.SetUnready()
	expect(t, s.Addr(), "localhost", "/readyz", 503, "not ready")
	expect(t, s.Addr(), "localhost", "/api/v1/figures", 503, "CWLNA0167")
}

func TestMetricsAndProfiles(t *testing.T) {
	s := start(t)
	if err := s.Register(prometheus.NewGauge(prometheus.GaugeOpts{Name: "rota_test"})); err != nil {
		t.Fatal(err)
	}
	for _, metric := range []string{"rota_test 0", "go_goroutines", "process_cpu_seconds_total"} {
		expect(t, s.Addr(), s.Addr().String(), "/metrics", 200, metric)
	}
	expect(t, s.Addr(), "[::1]:1", "/debug/pprof/", 200, "goroutine")
	expect(t, s.Addr(), "localhost", "/debug/pprof/block?debug=1", 200, "contention")
	expect(t, s.Addr(), "localhost", "/debug/pprof/cmdline", 404, "")
	expect(t, s.Addr(), "localhost", "/other", 404, "")
	if runtime.SetMutexProfileFraction(-1) == 0 {
		t.Error("the mutex profile is off")
	}
}

func TestForeignHostGetsOnlyHealth(t *testing.T) {
	s := start(t)
	expect(t, s.Addr(), "rota.example", "/healthz", 200, "ok")
	expect(t, s.Addr(), "rota.example", "/readyz", 503, "not ready")
	for _, path := range []string{"/metrics", "/debug/pprof/heap", "/healthz/../metrics", "/other"} {
		expect(t, s.Addr(), "rota.example", path, 403, "Host")
	}
}

func TestOffLoopbackServesOnlyHealth(t *testing.T) {
	l := listen(t)
	l.addr = &net.TCPAddr{IP: net.IPv4zero, Port: 9089}
	stopLater(t, serve(l, Guard{}, quiet))
	expect(t, l.Listener.Addr(), "rota.example", "/healthz", 200, "ok")
	expect(t, l.Listener.Addr(), "localhost", "/metrics", 403, "no credentials")
	expect(t, l.Listener.Addr(), "localhost", "/debug/pprof/", 403, "no credentials")
}

func TestPortInUse(t *testing.T) {
	address := start(t).Addr().String()
	if _, err := Start(address, Guard{}, quiet); err == nil || !strings.Contains(err.Error(), address+": bind: address already in use") {
		t.Errorf("got %v", err)
	}
}

func TestOutlastsAcceptErrors(t *testing.T) {
	l := listen(t)
	l.failures = 2
	var log strings.Builder
	s := serve(l, Guard{}, slog.New(slog.NewTextHandler(&log, nil)))
	expect(t, s.Addr(), "localhost", "/healthz", 200, "ok")
	s.Stop(context.Background())
	if n := strings.Count(log.String(), "too many open files"); n != 1 {
		t.Errorf("want one warning, got %q", log.String())
	}
}

func TestIdleConnectionsMakeRoom(t *testing.T) {
	s := start(t)
	for range 2 * maxConnections {
		expect(t, s.Addr(), "localhost", "/healthz", 200, "ok")
	}
}

func TestBusyConnectionsAreCapped(t *testing.T) {
	l := newLimitListener(listen(t), 1, quiet)
	defer l.Close()
	dial(t, l.Addr())
	dial(t, l.Addr())
	first, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	accepted := make(chan error, 1)
	go func() {
		second, err := l.Accept()
		if err == nil {
			second.Close()
		}
		accepted <- err
	}()
	select {
	case err := <-accepted:
		t.Fatalf("Accept did not wait at the limit; error %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	l.track(first, http.StateClosed)
	if err := <-accepted; err != nil {
		t.Error(err)
	}
}
