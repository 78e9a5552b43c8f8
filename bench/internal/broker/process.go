// Package broker starts the brokers to be measured, on loopback and for one run.
package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rotamq/rota/bench/internal/host"
	"github.com/rotamq/rota/internal/testcert"
)

const startTimeout = 30 * time.Second

// Settings are those of one start.
type Settings struct {
	Parent      string // where the temporary directory goes
	CPUs        []int  // none: not pinned
	Threads     int
	Descriptors int
	Acked       bool // the load is QoS 1 or 2
	AMQP        bool // the load speaks AMQP
	Payload     int

	Identity           *testcert.Identity // the broker's, for TLS; nil for none
	Username, Password string             // the one login; none if Username is empty
	Policies           int                // for Rota
}

// site is where one start lives.
type site struct {
	Settings
	dir             string
	port, adminPort int
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// Process is a running broker.
type Process struct {
	Addr string

	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start returns once the broker accepts clients. The caller must Stop it.
func (b Broker) Start(ctx context.Context, settings Settings) (*Process, error) {
	ports, err := freePorts(ctx, 2)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(settings.Parent, "rota-bench-")
	if err != nil {
		return nil, err
	}
	at := site{Settings: settings, dir: dir, port: ports[0], adminPort: ports[1]}
	p := &Process{Addr: loopback(at.port), dir: dir, exited: make(chan struct{})}
	launch := b.launch(at)
	if err := p.start(b.Path, launch, settings); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", b.Name, err), os.RemoveAll(dir))
	}
	if err := p.awaitReady(ctx, launch.readyURL); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", b.Name, err), p.Stop())
	}
	return p, nil
}

func freePorts(ctx context.Context, n int) ([]int, error) {
	var ports []int
	for range n {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(0))
		if err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		defer func() { _ = listener.Close() }() // held, so that the ports differ
		if addr, ok := listener.Addr().(*net.TCPAddr); ok {
			ports = append(ports, addr.Port)
		}
	}
	return ports, nil
}

func (p *Process) start(path string, launch launch, settings Settings) error {
	files, err := settings.secrets()
	if err != nil {
		return err
	}
	files[configFile] = launch.config
	maps.Copy(files, launch.files)
	for name, text := range files {
		name = filepath.Join(p.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			return err
		}
	}
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	p.cmd = exec.CommandContext(context.Background(), path, launch.args...) // Stop ends it
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = p.dir, log, log
	// The user's settings for a real broker must not reach this one.
	p.cmd.Env = slices.DeleteFunc(p.cmd.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "ROTA_") || strings.HasPrefix(v, "ARTEMIS_") || strings.HasPrefix(v, "GOMAXPROCS=")
	})
	started := make(chan error)
	go func() {
		defer close(p.exited)
		err := host.StartChild(p.cmd, settings.CPUs)
		if started <- err; err == nil {
			_ = p.cmd.Wait() // Died reads the state
		}
	}()
	return <-started
}

func (p *Process) awaitReady(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("not ready within %v", startTimeout))
	defer cancel()
	for !p.ready(ctx, url) {
		if err := p.Died(10 * time.Millisecond); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (p *Process) ready(ctx context.Context, url string) bool {
	if url == "" {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Addr)
		return err == nil && conn.Close() == nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// PID returns the broker's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Died says how the broker ended, if it has or does within the wait.
func (p *Process) Died(wait time.Duration) error {
	select {
	case <-p.exited:
	case <-time.After(wait):
		return nil
	}
	log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	output := strings.TrimSpace(string(log))
	if output == "" {
		return fmt.Errorf("the broker ended (%v)", p.cmd.ProcessState)
	}
	// A Go program's crash has its cause at the top of a long trace.
	const excerpt = 300
	from := max(len(output)-excerpt, 0)
	for _, crash := range []string{"panic: ", "fatal error: "} {
		if at := strings.Index(output, crash); at >= 0 {
			from = min(from, at)
		}
	}
	return fmt.Errorf("the broker ended (%v), saying %.*q", p.cmd.ProcessState, excerpt, output[from:])
}

// Stop kills the broker, whose data is of no use, and removes its directory.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.exited
	return os.RemoveAll(p.dir)
}
