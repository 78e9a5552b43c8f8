package rig

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

// StartConfig runs a broker with a configuration file that holds text. Other
// files that it names can be made first, with WriteFile.
func StartConfig(t testing.TB, text string, flags ...string) *Broker {
	t.Helper()
	path := WriteFile(t, filepath.Join(t.TempDir(), "rota.toml"), text)
	return StartWith(t, Options{Flags: flags, Config: path})
}

// WriteFile writes a file that only its owner can read, and returns its path.
func WriteFile(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Reload replaces the configuration file with text, and returns once the
// change is in force on every loop.
func (b *Broker) Reload(text string) {
	b.t.Helper()
	WriteFile(b.t, b.Config, text)
	b.MustAPI(http.MethodPost, "/api/v1/reload?AllowEveryone=true", "", nil)
}
