package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/host"
)

const awaitTimeout = 30 * time.Second

// Process is a running broker, or one node of it.
type Process struct {
	Addr string

	readiness []page
	current   []page
	dir       string
	cmd       *exec.Cmd
	exited    chan struct{}
}

// spawn starts one node in a new directory, and does not wait for it.
func (b Broker) spawn(at site) (*Process, error) {
	var err error
	if at.dir, err = os.MkdirTemp(at.Parent, "rota-bench-"); err != nil {
		return nil, err
	}
	launch := b.launch(at)
	p := &Process{Addr: loopback(at.port), dir: at.dir, readiness: launch.readiness, current: launch.current, exited: make(chan struct{})}
	if err := p.start(b.Path, launch, at.Settings); err != nil {
		return nil, errors.Join(err, os.RemoveAll(at.dir))
	}
	return p, nil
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
	p.cmd = exec.CommandContext(context.Background(), path, launch.args...) // stop ends it
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = p.dir, log, log
	// The user's settings for a real broker must not reach this one.
	p.cmd.Env = slices.DeleteFunc(p.cmd.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "ROTA_") || strings.HasPrefix(v, "ARTEMIS_") || strings.HasPrefix(v, "GOMAXPROCS=")
	})
	p.cmd.Env = append(p.cmd.Env, launch.env...)
	started := make(chan error)
	go func() {
		defer close(p.exited)
		err := host.StartChild(p.cmd, settings.CPUs)
		if started <- err; err == nil {
			_ = p.cmd.Wait() // died reads the state
		}
	}()
	return <-started
}

// await polls until the condition holds. Otherwise its error starts with failure.
func (p *Process) await(ctx context.Context, failure string, condition func(context.Context) bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, awaitTimeout, fmt.Errorf("%s within %v", failure, awaitTimeout))
	defer cancel()
	for !condition(ctx) {
		if err := p.died(10 * time.Millisecond); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (p *Process) ready(ctx context.Context) bool {
	if len(p.readiness) == 0 {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Addr)
		return err == nil && conn.Close() == nil
	}
	return allServed(ctx, p.readiness)
}

func (p *Process) replicasCurrent(ctx context.Context) bool { return allServed(ctx, p.current) }

// PID returns the broker's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// died says how the broker ended, if it has or does within the wait.
func (p *Process) died(wait time.Duration) error {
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

// stop kills the broker, whose data is of no use, and removes its directory.
func (p *Process) stop() error {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.exited
	return os.RemoveAll(p.dir)
}
