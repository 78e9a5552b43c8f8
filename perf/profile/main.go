// Command profile builds rota, puts it under load, and saves its CPU, heap and
// mutex profiles. It ends by saying which locks were waited for. Arguments after -- go to rota bench.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/rotamq/rota/perf/internal/harness"
	"github.com/rotamq/rota/perf/internal/server"
)

var (
	scenario = flag.String("scenario", "shared", "scenario of rota bench")
	protocol = flag.String("protocol", "mqtt", "mqtt or amqp")
	loops    = flag.Int("loops", 1, "event loops; 0 means one per core")
	seconds  = flag.Int("seconds", 10, "length of the CPU profile")
	top      = flag.Int("top", 15, "entries to print of each profile")
	out      = flag.String("out", "profiles", "directory for the profiles and the binary")
)

// settleTime lets the load connect and warm up before the profiles begin.
const settleTime = 2 * time.Second

func main() { harness.MainWithArguments("profile", run) }

func run(ctx context.Context) error {
	if *seconds < 1 {
		return errors.New("-seconds must be at least 1")
	}
	if *protocol != "mqtt" && *protocol != "amqp" {
		return fmt.Errorf("-protocol must be mqtt or amqp, not %q", *protocol)
	}
	binary, err := filepath.Abs(filepath.Join(*out, "rota"))
	if err != nil {
		return err
	}
	if err := command(ctx, "go", "build", "-o", binary, "github.com/rotamq/rota/cmd/rota").Run(); err != nil {
		return fmt.Errorf("build rota: %w", err)
	}
	// Not the system's temporary directory, where a sync may cost nothing.
	n, err := server.Start(ctx, server.Options{Binary: binary, Dir: *out, Flags: []string{"--loops", strconv.Itoa(*loops)}})
	if err != nil {
		return err
	}
	waits, err := profileUnderLoad(ctx, binary, n)
	if err := errors.Join(err, n.Close()); err != nil {
		return err
	}
	for _, p := range profiles() {
		fmt.Printf("\n%s\n", p.path())
		err := command(ctx, "go", "tool", "pprof", "-top", "-nodecount", strconv.Itoa(*top),
			"-sample_index", p.sample, binary, p.path()).Run()
		if err != nil {
			return fmt.Errorf("print %s: %w", p.path(), err)
		}
	}
	fmt.Printf("\nLock contention in %d s of load, with --loops %d\n%s", *seconds, *loops, waits)
	return nil
}

// command makes a process that is asked to stop when ctx ends.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 15 * time.Second
	return cmd
}

func profileUnderLoad(ctx context.Context, binary string, n *server.Node) (contention, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	duration := time.Duration(*seconds)*time.Second + settleTime
	addr := n.MQTT
	if *protocol == "amqp" {
		addr = "amqp://" + n.AMQP
	}
	load := command(ctx, binary, append([]string{
		"bench", *scenario, "--addr", addr, "--pid", strconv.Itoa(n.PID()), "--duration", duration.String(),
	}, flag.Args()...)...)
	var waits contention
	saved := make(chan error, 1)
	go func() {
		var err error
		waits, err = saveProfiles(ctx, n)
		saved <- err
	}()
	if err := load.Run(); err != nil {
		return nil, fmt.Errorf("rota bench: %w", err)
	}
	err := <-saved
	return waits, err
}

type profile struct{ name, route, sample string }

func profiles() []profile {
	return []profile{
		{"cpu", fmt.Sprint("profile?seconds=", *seconds), "cpu"},
		{"heap", "heap?gc=1", "inuse_space"},
		{"mutex", "mutex", "delay"},
	}
}

func (p profile) path() string {
	return filepath.Join(*out, *protocol+"-"+*scenario+"-"+p.name+".pprof")
}

// saveProfiles returns the contention while the CPU profile ran, which leaves out that of connecting.
func saveProfiles(ctx context.Context, n *server.Node) (contention, error) {
	harness.Sleep(ctx, settleTime)
	before, err := readContention(ctx, n)
	if err != nil {
		return nil, err
	}
	if err := profiles()[0].save(ctx, n); err != nil {
		return nil, err
	}
	after, err := readContention(ctx, n)
	for _, p := range profiles()[1:] {
		err = errors.Join(err, p.save(ctx, n))
	}
	return after.since(before), err
}

func (p profile) save(ctx context.Context, n *server.Node) error {
	body, err := n.Get(ctx, "/debug/pprof/"+p.route)
	if err != nil {
		return fmt.Errorf("%s profile: %w", p.name, err)
	}
	return os.WriteFile(p.path(), body, 0o644)
}
