// Package rig runs the real rota binary for black-box tests, and connects
// clients to it: both Paho clients, and a raw one for exact bytes.
//
// A helper that returns no error fails the test itself, so it belongs on the
// test's own goroutine. Every wait ends after Patience.
package rig

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long a wait lasts before it fails the test. It is generous,
// because only a failing test waits it out.
const Patience = 30 * time.Second

var binaryDir string

// Main runs a package's tests and removes the binary that they built. Call it
// from TestMain.
func Main(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "rota-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

// Binary returns the path of rota, built once per run with the poison tag, and
// with the race detector if the tests have it. ROTA_E2E_BINARY names one to
// use instead.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("ROTA_E2E_BINARY"); path != "" {
		return path, nil
	}
	if binaryDir == "" {
		return "", fmt.Errorf("TestMain must call rig.Main")
	}
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	path := filepath.Join(binaryDir, "rota")
	cmd := exec.Command("go", "build", "-tags", "poison", "-buildvcs=false", fmt.Sprintf("-race=%t", Race()), "-o", path, "./cmd/rota")
	cmd.Dir = strings.TrimSpace(string(root))
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building rota: %w\n%s", err, output)
	}
	return path, noteSources(cmd.Dir)
})

// noteSources looks at every source file. The tests import none of the broker,
// and go test would otherwise reuse a cached result after it changed.
func noteSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		if strings.HasSuffix(path, ".go") {
			_, _ = os.Stat(path)
		}
		return nil
	})
}

// Race reports whether the tests run under the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Command prepares a program that ends with the test, or after twice Patience.
// It inherits no ROTA_* variable.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	t.Cleanup(cancel)
	return isolate(exec.CommandContext(ctx, program, args...))
}

func isolate(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ROTA_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	dieWithParent(cmd)
	return cmd
}

// Result is what a finished program left.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs cmd to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	if crashed(stderr.String()) {
		t.Errorf("%v crashed or raced:\n%s", cmd.Args, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Rota runs one rota command to its end.
func Rota(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, Command(t, Binary(t), args...))
}

// Eventually waits for a condition, which what describes.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Receive waits for a value, which what describes.
func Receive[T any](t testing.TB, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}
