package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
)

// Options say how to run a broker.
type Options struct {
	// Flags come after the rig's own, and so override them: free loopback
	// ports, a temporary data directory and four loops.
	Flags []string
	Env   []string // NAME=value
	// Wrapper is a command that gets rota's command line as further arguments,
	// and must exec it.
	Wrapper []string
	Config  string // the path for --config, if any
	// The login that requests to the admin port carry, if any.
	AdminUser, AdminPassword string
}

// A Broker is a rota serve process. A race report or a panic in it fails the
// test, as does an exit that the test did not ask for.
type Broker struct {
	Options            // what the next Restart uses
	Addr, Admin string // host:port; they change at a restart
	AMQP        string // likewise, or empty if that listener is off
	Dir         string // the data directory

	t   testing.TB
	run *process
}

// Start runs a broker until the test ends.
func Start(t testing.TB, flags ...string) *Broker {
	t.Helper()
	return StartWith(t, Options{Flags: flags})
}

// StartWith is Start with more to say than flags.
func StartWith(t testing.TB, options Options) *Broker {
	t.Helper()
	b := &Broker{Options: options, Dir: filepath.Join(t.TempDir(), "data"), t: t}
	b.Restart()
	return b
}

// OnLoops runs a test against a broker with one loop and a broker with four,
// in parallel.
func OnLoops(t *testing.T, test func(*testing.T, *Broker), flags ...string) {
	for _, loops := range []string{"1", "4"} {
		t.Run("loops="+loops, func(t *testing.T) {
			t.Parallel()
			test(t, Start(t, append([]string{"--loops", loops}, flags...)...))
		})
	}
}

var readyLine = regexp.MustCompile(`msg"?[=:]"?ready(?:"?[ ,]"?mqtt"?[=:]"?([^\s"]+))?"?[ ,]"?admin"?[=:]"?([^\s"]+)(?:"?[ ,]"?amqp"?[=:]"?([^\s"]+))?.*\n`)

// Restart starts the broker on the same directory and waits until it is ready.
// If it still runs, it is stopped gracefully first.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Launch()
	b.awaitReady()
}

// Refused is Restart for a start that must fail. It returns what the broker printed.
func (b *Broker) Refused() string {
	b.t.Helper()
	b.Launch()
	Eventually(b.t, "the exit", func() bool { return b.run.over() || readyLine.MatchString(b.Log()) })
	if !b.run.over() || b.Wait() != 1 {
		b.t.Fatal("the broker should have exited with status 1")
	}
	return b.Log()
}

// Launch is Restart without the wait.
func (b *Broker) Launch() {
	b.t.Helper()
	if b.run != nil && !b.run.expected {
		b.Stop()
	}
	args := slices.Concat(b.Wrapper, []string{Binary(b.t), "serve",
		"--mqtt", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data", b.Dir, "--loops", "4"}, b.Flags)
	if b.Config != "" {
		args = append(args, "--config", b.Config)
	}
	p := &process{cmd: isolate(exec.Command(args[0], args[1:]...)), exited: make(chan struct{})}
	p.cmd.Env = append(p.cmd.Env, b.Env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.log, &p.log
	if err := p.cmd.Start(); err != nil {
		b.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	b.run = p
	b.t.Cleanup(func() { p.finish(b.t) })
}

func (b *Broker) awaitReady() {
	b.t.Helper()
	Eventually(b.t, "the ready line", func() bool { return b.run.over() || readyLine.MatchString(b.Log()) })
	match := readyLine.FindStringSubmatch(b.Log())
	if match == nil {
		b.t.Fatal("the broker did not start")
	}
	b.Addr, b.Admin, b.AMQP = match[1], match[2], match[3]
}

// Signal sends a signal and does not wait.
func (b *Broker) Signal(signal os.Signal) {
	b.t.Helper()
	if err := b.run.cmd.Process.Signal(signal); err != nil {
		b.t.Fatalf("sending %v to the broker: %v", signal, err)
	}
	if signal == syscall.SIGSTOP {
		Eventually(b.t, "the broker to stop running", func() bool { return frozen(b.PID()) })
	}
}

// Wait waits for the broker to exit, and returns its status: -1 if a signal ended it.
func (b *Broker) Wait() int {
	b.t.Helper()
	return b.run.wait(b.t)
}

// Stop sends SIGTERM and requires a clean exit.
func (b *Broker) Stop() {
	b.t.Helper()
	b.Signal(syscall.SIGTERM)
	if status := b.Wait(); status != 0 {
		b.t.Fatalf("the broker answered SIGTERM with status %d", status)
	}
}

// Kill sends SIGKILL and waits for the exit.
func (b *Broker) Kill() {
	b.t.Helper()
	b.Signal(syscall.SIGKILL)
	b.Wait()
}

// PID is the ID of the current process.
func (b *Broker) PID() int { return b.run.cmd.Process.Pid }
