// Package server runs rota serve on loopback, alone or as a cluster, for
// programs that measure it. Whatever it logs as a warning or worse goes to stderr.
package server

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rotamq/rota/internal/freeport"
	"github.com/rotamq/rota/internal/host"
)

// Options are what a node is started with.
type Options struct {
	Binary string
	Dir    string   // where its data directory is made; empty for the system's temporary one
	Flags  []string // of rota serve
	CPUs   []int    // to pin it to, if any
	Quiet  bool     // leave out warnings too, where the measurement causes them
}

// A Node is one broker. Its addresses and its data last through restarts.
type Node struct {
	Name              string // in a cluster
	MQTT, AMQP, Admin string
	Data              string
	Started           time.Time // just before the latest exec

	options Options
	env     []string
	run     *run // nil while it is down
}

// A run is one process of a node.
type run struct {
	process *os.Process
	ready   chan struct{}
	ended   chan struct{}
	status  error // set before ended is closed
}

// Start returns a single node that is ready. The caller must Close it.
func Start(ctx context.Context, options Options) (*Node, error) {
	var ports freeport.Reservation
	n := newNode(ctx, options, &ports)
	err := ports.Release()
	if err == nil {
		err = n.Restart(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func newNode(ctx context.Context, options Options, ports *freeport.Reservation) *Node {
	addr := func() string { return freeport.Addr(ports.Port(ctx)) }
	return &Node{MQTT: addr(), AMQP: addr(), Admin: addr(), options: options}
}

// Restart kills the node if it is up, and returns once it is ready again.
func (n *Node) Restart(ctx context.Context) error {
	n.Kill()
	if err := n.Launch(ctx); err != nil {
		return err
	}
	return n.AwaitReady(ctx)
}

// Launch starts the node unless it is up, and does not wait for it. It is
// killed when ctx ends.
func (n *Node) Launch(ctx context.Context) (err error) {
	if n.run != nil {
		return nil
	}
	if n.Data == "" {
		if n.Data, err = os.MkdirTemp(n.options.Dir, "rota-perf-"); err != nil {
			return err
		}
	}
	if _, err := host.RaiseDescriptorLimit(); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, n.options.Binary, slices.Concat([]string{
		"serve", "--mqtt", n.MQTT, "--amqp", n.AMQP, "--admin", n.Admin, "--data", n.Data, "--log-format", "json",
	}, n.options.Flags)...)
	isSetting := func(variable string) bool { return strings.HasPrefix(variable, "ROTA_") }
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isSetting), n.env...)
	log, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	r, started := &run{ready: make(chan struct{}), ended: make(chan struct{})}, make(chan error)
	n.Started = time.Now()
	go func() { // StartChild ties the process to this goroutine
		err := host.StartChild(cmd, n.options.CPUs)
		if started <- err; err == nil {
			r.follow(log, n.options.Quiet)
			r.status = cmd.Wait()
			close(r.ended)
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start rota serve: %w", err)
	}
	r.process, n.run = cmd.Process, r
	return nil
}

// follow reads the log to its end.
func (r *run) follow(log io.Reader, quiet bool) {
	for lines, ready := bufio.NewReader(log), false; ; {
		line, err := lines.ReadBytes('\n')
		var entry struct{ Level, Msg string }
		_ = json.Unmarshal(line, &entry) // anything else, such as a panic, is passed on
		if entry.Msg == "ready" && !ready {
			ready = true
			close(r.ready)
		}
		if entry.Level != "INFO" && (entry.Level != "WARN" || !quiet) {
			_, _ = os.Stderr.Write(line)
		}
		if err != nil {
			return
		}
	}
}

// AwaitReady returns once a launched node listens for clients.
func (n *Node) AwaitReady(ctx context.Context) error {
	select {
	case <-n.run.ready:
		return nil
	case <-n.run.ended:
		return errors.Join(errors.New("rota serve ended before it was ready"), n.run.status)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// PID is the process of a node that is up.
func (n *Node) PID() int { return n.run.process.Pid }

// Kill sends SIGKILL if the node is up, and waits for its end.
func (n *Node) Kill() {
	if n.run != nil {
		_ = n.run.process.Kill() // it may have ended
		<-n.run.ended
		n.run = nil
	}
}

// Close kills the node and removes its data.
func (n *Node) Close() error {
	n.Kill()
	return os.RemoveAll(n.Data)
}
