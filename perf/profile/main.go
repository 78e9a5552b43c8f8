// Command profile builds rota, puts it under load, and saves its CPU, heap and
// mutex profiles. Arguments after -- go to rota bench.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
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

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "profile:", err)
		os.Exit(1)
	}
}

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
	data, err := os.MkdirTemp(*out, "data-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(data) }()
	server, err := startServer(ctx, binary, data)
	if err != nil {
		return err
	}
	if err := errors.Join(profileUnderLoad(ctx, binary, server), server.stop()); err != nil {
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

func profileUnderLoad(ctx context.Context, binary string, s *server) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	duration := time.Duration(*seconds)*time.Second + settleTime
	addr := s.MQTT
	if *protocol == "amqp" {
		addr = "amqp://" + s.AMQP
	}
	load := command(ctx, binary, append([]string{
		"bench", *scenario, "--addr", addr, "--pid", strconv.Itoa(s.process.Process.Pid), "--duration", duration.String(),
	}, flag.Args()...)...)
	saved := make(chan error, 1)
	go func() { saved <- saveProfiles(ctx, s.Admin) }()
	if err := load.Run(); err != nil {
		return fmt.Errorf("rota bench: %w", err)
	}
	return <-saved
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

func saveProfiles(ctx context.Context, admin string) error {
	select {
	case <-time.After(settleTime):
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, p := range profiles() {
		if err := download(ctx, "http://"+admin+"/debug/pprof/"+p.route, p.path()); err != nil {
			return fmt.Errorf("%s profile: %w", p.name, err)
		}
	}
	return nil
}

func download(ctx context.Context, url, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %.200q", response.Status, body)
	}
	return os.WriteFile(path, body, 0o644)
}
