package rig

import (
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
)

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
	cmd := exec.Command("go", "build", "-tags", "poison", "-buildvcs=false", "-pgo=off", fmt.Sprintf("-race=%t", Race()), "-o", path, "./cmd/rota")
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
