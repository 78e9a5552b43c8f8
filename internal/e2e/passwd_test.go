package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/access/passwd"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func runPasswd(t *testing.T, input string, args ...string) rig.Result {
	t.Helper()
	cmd := rig.Command(t, rig.Binary(t), append([]string{"passwd"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return rig.Run(t, cmd)
}

func TestPasswdEditsAFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "users")
	for _, step := range []struct{ verb, user, input, refusal string }{
		{"delete", "ann", "", "has no user"},
		{"add", "ann", "first\n", ""},
		{"add", "ann", "second\n", "use rota passwd change"},
		{"add", "bob", "pw", ""},
		{"add", "eve", "pw", ""},
		{"add", "a\nb", "pw", "control character"},
		{"add", "empty", "\n", "1 to 1024 bytes"},
		{"add", "lines", "a\nb\n", "on one line"},
		{"change", "nobody", "pw", "has no user"},
		{"change", "ann", "\uFEFF pässword \r\n", ""},
		{"delete", "bob", "", ""},
	} {
		got := runPasswd(t, step.input, step.verb, path, step.user)
		if (got.Status == 0) != (step.refusal == "") || !strings.Contains(got.Stderr, step.refusal) {
			t.Errorf("%+v: got %+v", step, got)
		}
	}
	if got := runPasswd(t, "", "list", path); got.Stdout != "ann\neve\n" {
		t.Errorf("got %+v", got)
	}
	file, err := passwd.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	for user, hash := range file.Users() {
		if hash.Matches([]byte(" pässword ")) != (user == "ann") {
			t.Errorf("%s has the wrong password", user)
		}
	}
}

func TestConfigCheckReadsWhatTheFileNames(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "rota.toml")
	runPasswd(t, "pw", "add", filepath.Join(dir, "users"), "ann")
	for file, want := range map[string]struct {
		code int
		text string
	}{
		"password_file = 'users'":                 {0, "rota.toml is valid"},
		"password_file = 'users'\nmqtt = ':1883'": {0, "warning: :1883 has no TLS"},
		"\nmemroy = 1":                            {1, `rota.toml:2: unknown key "memroy"`},
		"password_file = 'absent'":                {1, "password_file: open " + filepath.Join(dir, "absent")},
		"admin_password_file = 'rota.toml'":       {1, "rota.toml:1: want USER:HASH"},
		"jwt_key_file = 'users'":                  {1, "public signing keys"},

		"admin_tls_cert = 'users'\nadmin_tls_key = 'users'":                                         {1, "admin_tls_cert"},
		"[[listener]]\nprotocol = 'mqtt'\naddress = '[::1]:1'\ntls_cert = 'users'\ntls_key = 'key'": {1, filepath.Join(dir, "users")},
	} {
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := rig.Rota(t, "config", "check", path, "--loops", "2"); got.Status != want.code || !strings.Contains(got.Stdout+got.Stderr, want.text) {
			t.Errorf("%q: got %+v", file, got)
		}
	}
}
