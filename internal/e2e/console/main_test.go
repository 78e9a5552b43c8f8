// Package console tests the web console, and what other sites can reach, with
// the rota binary and headless Chromium.
package console

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestMain(m *testing.M) {
	defer stopChromium()
	rig.Main(m)
}

// TestTools lets make test print why the others are skipped.
func TestTools(t *testing.T) {
	needChromium(t)
	// Looking at the console's files keeps go test from reusing a result after an edit.
	err := filepath.Walk("../../admin/console/static", func(_ string, _ fs.FileInfo, err error) error { return err })
	if err != nil {
		t.Fatal(err)
	}
}

// needChromium returns the browser's path. Without one it skips the test, or fails it in CI.
func needChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("The browser tests need Chromium, and CI may skip nothing.")
	}
	t.Skip("Skipped the browser tests, which need Chromium on PATH or in $CHROMIUM.")
	return ""
}
