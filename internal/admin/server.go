// Package admin serves health checks, metrics and profiles over HTTP.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

const (
	maxConnections = 16
	maxHeaderBytes = 16 << 10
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
	registry *prometheus.Registry
	ready    atomic.Bool
	failed   chan error
	stopped  chan struct{}
}

// Start listens on address and serves, not yet ready. It also turns on the
// process's mutex and block profiles.
func Start(address string, log *slog.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		if opErr, ok := errors.AsType[*net.OpError](err); ok {
			err = opErr.Err
		}
		return nil, fmt.Errorf("cannot open the admin port on %s: %w; choose another address with --admin", address, err)
	}
	runtime.SetMutexProfileFraction(mutexProfileFraction)
	runtime.SetBlockProfileRate(int(blockProfileRate))
	return serve(listener, log), nil
}

func serve(listener net.Listener, log *slog.Logger) *Server {
	s := &Server{
		addr:     listener.Addr(),
		registry: prometheus.NewRegistry(),
		failed:   make(chan error, 1),
		stopped:  make(chan struct{}),
	}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	limited := newLimitListener(listener, maxConnections, log)
	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	s.http = &http.Server{
		Handler:        s.routes(errorLog),
		ConnState:      limited.track,
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       errorLog,
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(limited); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- fmt.Errorf("admin port: %w", err)
		}
	}()
	return s
}

// Addr is the bound address.
func (s *Server) Addr() net.Addr { return s.addr }

// Register adds a collector to /metrics.
func (s *Server) Register(collector prometheus.Collector) error {
	return s.registry.Register(collector)
}

// SetReady sets what /readyz answers.
func (s *Server) SetReady(ready bool) { s.ready.Store(ready) }

// Failed yields an error if the server stops by itself.
func (s *Server) Failed() <-chan error { return s.failed }

// Stop lets requests finish until ctx ends, then cuts the rest off.
func (s *Server) Stop(ctx context.Context) {
	s.SetReady(false)
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	<-s.stopped
}
