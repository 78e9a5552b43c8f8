package netpoll

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// refusalsMax connections past the limit are told why, each within
	// refusalTimeout. Any more are closed unheard.
	refusalsMax    = 16
	refusalTimeout = time.Second

	// enrollmentsMax bounds the descriptors that gnet has duplicated at once. A
	// busy loop takes in only that many sockets for each round of up to 1,024
	// reads, so with a few, the devices that are back would hold up the rest of a storm.
	enrollmentsMax = 256

	acceptBackoff = 20 * time.Millisecond
	// A long period finds dead peers without waking sleeping devices often.
	tcpKeepAlive = 5 * time.Minute
)

// A Greeter runs a protocol's opening exchange on a goroutine of its own,
// under a deadline, and says where the connection goes. If full is set the
// server is at its connection limit, and the Greeter must refuse. After a
// refusal it returns false, and the connection is closed.
type Greeter func(socket net.Conn, full bool) (Admission, bool)

// An Admission hands a greeted connection to a loop.
type Admission struct {
	Loop *Loop
	// Open runs on that loop. To refuse, it writes why and returns nil.
	Open func(*Conn) Handler
	// Abandon, unless nil, is called if Open never is.
	Abandon func()
	// Input was read past the greeting; the handler receives it first.
	Input []byte
}

// arrival is an Admission on its way through gnet.
type arrival struct {
	Admission
	server *Server
	layers *stack
	client *net.TCPAddr
	opened bool
}

// ServerOptions configure a Server.
type ServerOptions struct {
	// MaxConnections counts all listeners together; 0 means what the
	// descriptor limit allows.
	MaxConnections int
	GreetTimeout   time.Duration
	// ChargeState, if set, counts the memory that layers keep; a negative size
	// returns it. The loops call it.
	ChargeState func(size int)
	Log         *slog.Logger
}

// A Server accepts connections and hands them to loops. Its methods are safe
// for concurrent use.
type Server struct {
	options     ServerOptions
	connections atomic.Int64
	refused     atomic.Uint64
	enrollments chan struct{}
	stopped     context.Context
	stop        context.CancelFunc
	workers     sync.WaitGroup
}

// NewServer returns a server with no listeners.
func NewServer(options ServerOptions) *Server {
	descriptors, reserve := descriptorLimit()
	if options.MaxConnections == 0 {
		options.MaxConnections = descriptors - reserve
	}
	s := &Server{options: options, enrollments: make(chan struct{}, min(max(descriptors/128, 4), enrollmentsMax))}
	s.stopped, s.stop = context.WithCancel(context.Background())
	return s
}

// descriptorLimit also gives the part of it that is left for loops, files,
// enrollments and the admin port.
func descriptorLimit() (descriptors, reserve int) {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	descriptors = int(min(limit.Cur, 1<<30))
	return descriptors, min(descriptors/2, max(128, min(descriptors/32, 2048)))
}

// Listen opens a TCP listener for Serve.
func Listen(address string) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: tcpKeepAlive}
	return config.Listen(context.Background(), "tcp", address)
}

// Serve accepts from listener in the background, and closes it on Stop. setup
// may be nil.
func (s *Server) Serve(listener net.Listener, setup Setup, greet Greeter) {
	context.AfterFunc(s.stopped, func() { _ = listener.Close() })
	s.workers.Go(func() { s.accept(listener, setup, greet) })
}

// Stop ends accepting and greeting. Connections on loops stay open. It must
// come before those loops stop.
func (s *Server) Stop() {
	s.stop()
	s.workers.Wait()
}

// Connections counts the open sockets.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// MaxConnections is the limit in force.
func (s *Server) MaxConnections() int { return s.options.MaxConnections }

// Refused counts the connections turned away for want of room or descriptors.
func (s *Server) Refused() uint64 { return s.refused.Load() }

func (s *Server) release() { s.connections.Add(-1) }

func (s *Server) chargeState(size int) {
	if s.options.ChargeState != nil {
		s.options.ChargeState(size)
	}
}

func (s *Server) accept(listener net.Listener, setup Setup, greet Greeter) {
	spare := openSpare()
	defer func() { _ = spare.Close() }()
	var warned time.Time
	for {
		socket, err := listener.Accept()
		if err == nil {
			s.admit(socket, setup, greet)
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if time.Since(warned) > 10*time.Second {
			warned = time.Now()
			s.options.Log.Warn("refusing new connections", "error", err)
		}
		if spare == nil || !errors.Is(err, unix.EMFILE) && !errors.Is(err, unix.ENFILE) {
			time.Sleep(acceptBackoff)
		} else {
			_ = spare.Close()
			s.turnAway(listener)
		}
		_ = spare.Close()
		spare = openSpare()
	}
}

// openSpare holds a descriptor to give up when there are none left, so that a
// newcomer is refused at once rather than left hanging. It may return nil.
func openSpare() *os.File {
	spare, _ := os.Open(os.DevNull)
	return spare
}

// turnAway closes the next connection, if one comes soon.
func (s *Server) turnAway(listener net.Listener) {
	if timed, ok := listener.(interface{ SetDeadline(time.Time) error }); ok {
		_ = timed.SetDeadline(time.Now().Add(acceptBackoff))
		defer func() { _ = timed.SetDeadline(time.Time{}) }()
	}
	if socket, err := listener.Accept(); err == nil {
		s.refused.Add(1)
		_ = socket.Close()
	}
}

func (s *Server) admit(socket net.Conn, setup Setup, greet Greeter) {
	excess := int(s.connections.Add(1)) - s.options.MaxConnections
	if excess > 0 {
		s.refused.Add(1)
	}
	if excess > refusalsMax {
		_ = socket.Close()
		s.release()
		return
	}
	s.workers.Go(func() {
		if !s.handOver(socket, setup, greet, excess > 0) {
			_ = socket.Close()
			s.release()
		}
	})
}

// handOver reports whether a loop now owns the connection.
func (s *Server) handOver(socket net.Conn, setup Setup, greet Greeter, full bool) bool {
	timeout := s.options.GreetTimeout
	if full {
		timeout = min(timeout, refusalTimeout)
	}
	deadline := time.Now().Add(timeout)
	_ = socket.SetDeadline(deadline)
	keep := context.AfterFunc(s.stopped, func() { _ = socket.Close() })
	greeted := &Socket{Conn: socket}
	var admission Admission
	ok := setup == nil || s.setUp(greeted, setup, deadline)
	if ok {
		admission, ok = greet(greeted, full)
	}
	var a *arrival
	defer func() {
		if admission.Abandon != nil && (a == nil || !a.opened) {
			admission.Abandon()
		}
	}()
	if !keep() || !ok {
		return false
	}
	s.enrollments <- struct{}{}
	defer func() { <-s.enrollments }()
	a = &arrival{Admission: admission, server: s, layers: greeted.layers, client: greeted.Client}
	a.Input = append(a.Input, greeted.input...)
	if _, err := a.Loop.client.EnrollContext(socket, a); err != nil || !a.opened {
		s.refused.Add(1)
		return false
	}
	return true
}

func (s *Server) setUp(socket *Socket, setup Setup, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(s.stopped, deadline)
	defer cancel()
	return setup(ctx, socket)
}
