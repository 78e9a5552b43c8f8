package e2e

import (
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
