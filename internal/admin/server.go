// Package admin serves the admin port: the API, the console, health checks,
// metrics and profiles.
package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/rotamq/rota/internal/admin/console"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/internal/quietlog"
)

const (
	maxConnections = 32        // a browser opens six
	maxHeaderBytes = 512 << 10 // an owner and a name of the greatest length, escaped
	readTimeout    = 5 * time.Second
	writeTimeout   = 30 * time.Second // net/http/pprof adds the length of a profile
	idleTimeout    = 30 * time.Second

	mutexProfileFraction = 100                   // one contention in this many is sampled
	blockProfileRate     = 10 * time.Millisecond // one sample per this much time spent blocked
)

// Server is the admin port.
type Server struct {
	http     *http.Server
	addr     net.Addr
	loopback bool
	log      *slog.Logger
	quiet    *quietlog.Logger // for what strangers can cause at will
	routes   []route
	console  http.Handler
	registry *prometheus.Registry
	guard    atomic.Pointer[Guard]
	backend  atomic.Pointer[Backend] // nil while not ready
	fit      atomic.Pointer[func() error]
	nodes    atomic.Pointer[nodes] // nil unless in a cluster
	listing  chan struct{}         // held by the listing that runs
	failed   chan error
	stopped  chan struct{}
}

// Start listens on address and serves, not yet ready. It also turns on the
// process's mutex and block profiles.
func Start(address string, guard Guard, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		if opErr, ok := errors.AsType[*net.OpError](err); ok {
			err = opErr.Err
		}
		return nil, fmt.Errorf("cannot open the admin port on %s: %w; choose another address with --admin", address, err)
	}
	runtime.SetMutexProfileFraction(mutexProfileFraction)
	runtime.SetBlockProfileRate(int(blockProfileRate))
	return serve(listener, guard, log), nil
}

func serve(listener net.Listener, guard Guard, log *slog.Logger) *Server {
	s := &Server{
		addr:     listener.Addr(),
		loopback: config.IsLoopback(listener.Addr().String()),
		log:      log,
		quiet:    quietlog.New(log),
		console:  console.Handler(),
		registry: prometheus.NewRegistry(),
		listing:  make(chan struct{}, 1),
		failed:   make(chan error, 1),
		stopped:  make(chan struct{}),
	}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	limited := newLimitListener(listener, maxConnections, log)
	errorLog := stdlog.New(errorWriter{s.quiet}, "", 0)
	s.routes = append(s.apiRoutes(errorLog), profileRoutes...)
	s.SetGuard(guard)
	listener = limited
	if guard.Certificate != nil {
		listener = tls.NewListener(limited, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.guard.Load().Certificate, nil },
		})
	}
	s.http = &http.Server{
		Handler:        s,
		ConnState:      limited.track,
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       errorLog,
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- fmt.Errorf("admin port: %w", err)
		}
	}()
	return s
}

// errorWriter takes net/http's complaints, such as of each failed handshake.
type errorWriter struct{ log *quietlog.Logger }

func (w errorWriter) Write(line []byte) (int, error) {
	w.log.Warn("error on the admin port", "error", string(bytes.TrimSpace(line)))
	return len(line), nil
}

// Addr is the bound address.
func (s *Server) Addr() net.Addr { return s.addr }

// Register adds a collector to /metrics.
func (s *Server) Register(collector prometheus.Collector) error {
	return s.registry.Register(collector)
}

// SetGuard changes who may use the port, from the next request on.
func (s *Server) SetGuard(guard Guard) { s.guard.Store(&guard) }

// SetReady makes /readyz and the API answer for backend, until SetUnready.
func (s *Server) SetReady(backend Backend) { s.backend.Store(&backend) }

// SetCondition makes /readyz, but not the API, answer 503 while fit says why it should.
func (s *Server) SetCondition(fit func() error) { s.fit.Store(&fit) }

// SetUnready makes /readyz and the API answer 503.
func (s *Server) SetUnready() { s.backend.Store(nil) }

// Failed yields an error if the server stops by itself.
func (s *Server) Failed() <-chan error { return s.failed }

// Stop lets requests finish until ctx ends, then cuts the rest off.
func (s *Server) Stop(ctx context.Context) {
	s.SetUnready()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	if n := s.nodes.Load(); n != nil {
		n.close()
	}
	<-s.stopped
}
