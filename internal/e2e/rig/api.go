package rig

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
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

// API sends a request to the admin port. The path goes as it is written.
func (b *Broker) API(method, path, body string) (status int, reply string) {
	b.t.Helper()
	request, err := http.NewRequest(method, "http://"+b.Admin+path, strings.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	if b.AdminUser != "" {
		request.SetBasicAuth(b.AdminUser, b.AdminPassword)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// MustAPI is API for a request that must succeed. It decodes the reply into
// result, unless that is nil.
func (b *Broker) MustAPI(method, path, body string, result any) {
	b.t.Helper()
	status, reply := b.API(method, path, body)
	if status != http.StatusOK {
		b.t.Fatalf("%s %s answered %d: %s", method, path, status, reply)
	}
	if result != nil {
		if err := json.Unmarshal([]byte(reply), result); err != nil {
			b.t.Fatalf("%s %s: %v in %s", method, path, err, reply)
		}
	}
}
