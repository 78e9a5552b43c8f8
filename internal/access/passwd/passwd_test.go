package passwd

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Each is the password "secret", from mosquitto_passwd or crypt(3).
const (
	mosquitto7 = "$7$101$Aw64sINtaVsjQNad$XsXvvxTU25/xr1L1KspaHkLdfgd2ho8NbfH+GyI1/XE6q2acKDzI9RqVXjQjRTWYwrQGeLw30vQ/QuXneq1xiw=="
	mosquitto6 = "$6$uBiUOlp24E0YajKH$xGltxbjGBttVsp8kGjYcLybZmnjJPestNKXuWdPRWtcV6bujMuhLVk6fY0Ig7h8b5l1ezvjOqaSPlwgg2+pT7g=="
	bcrypted   = "$2b$04$.UYXv9urozFJ8PeVf6MysOYdxLJdFzEwo5jJvxaE.6HxSbDZ3WMEa"
)

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "users")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestHashes(t *testing.T) {
	own, err := NewHash([]byte("secret"))
	if again, _ := NewHash([]byte("secret")); err != nil || again.String() == own.String() {
		t.Fatalf("no new salt: %v", err)
	}
	for _, text := range []string{own.String(), mosquitto7, mosquitto6, bcrypted} {
		hash, err := parseHash(text)
		if err != nil || !hash.Matches([]byte("secret")) || hash.Matches([]byte("Secret")) || hash.Matches(nil) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	file, err := Read(save(t, "\uFEFF# staff\r\n\r\n  ann : "+mosquitto7+"\u00A0\t\r\n\uFEFFaa:bb é:"+bcrypted))
	if err != nil {
		t.Fatal(err)
	}
	if users := maps.Collect(file.Users()); len(users) != 2 || users["ann"].String() != mosquitto7 || users["aa:bb é"].String() != bcrypted {
		t.Errorf("got %v", users)
	}
}

func TestBadLinesAreNamedButNotQuoted(t *testing.T) {
	const sum = "$c2FsdHNhbHQ$AAAAAAAAAAAAAAAAAAAAAA"
	for line, want := range map[string]string{
		"hunter2":             "want USER:HASH",
		"bob:hunter2":         "not hashed",
		"bob:hunter2:x":       "not hashed",
		"bob:$6$salt$hunter2": "not hashed",
		":" + bcrypted:        "a user name has",
		"b\x1bb:" + bcrypted:  "control character",
		"b\xe9b:" + bcrypted:  "UTF-8",
		"ann:" + bcrypted:     `"ann" is on line 1 too`,

		"bob:" + mosquitto7[:60]:                          "damaged",
		"bob:" + bcrypted[:59]:                            "damaged",
		"bob:$argon2id$v=19$m=8,t=1,p=0" + sum:            "damaged",
		"bob:$argon2id$v=19$m=8,t=1,p=1$c2FsdHNhbHQ$":     "damaged",
		"bob:$argon2id$v=19$m=4000000,t=1,p=1" + sum:      "costs more",
		"bob:" + strings.Replace(bcrypted, "04", "31", 1): "costs more",
	} {
		_, err := Read(save(t, "ann:"+mosquitto7+"\n"+line))
		if text := fmt.Sprint(err); !strings.Contains(text, "users:2: ") || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%q: got %v, want %s", line, err, want)
		}
	}
}

func TestEditKeepsWhatItDoesNotChange(t *testing.T) {
	path := save(t, "# staff\nann:"+mosquitto7+"\nbob:"+mosquitto6+"\neve:"+mosquitto6)
	link := filepath.Join(t.TempDir(), "link")
	hash, _ := parseHash(bcrypted)
	if err := errors.Join(os.Chmod(path, 0o640), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	if err := Edit(link, func(f *File) error { f.Set("ann", hash); f.Delete("bob"); f.Delete(""); return nil }); err != nil {
		t.Fatal(err)
	}
	if err := Edit(link, func(f *File) error { f.Delete("ann"); return os.ErrInvalid }); !errors.Is(err, os.ErrInvalid) {
		t.Errorf("got %v", err)
	}
	text, _ := os.ReadFile(path)
	info, _ := os.Stat(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if string(text) != "# staff\nann:"+bcrypted+"\neve:"+mosquitto6+"\n" || info.Mode() != 0o640 || len(entries) != 1 {
		t.Errorf("got %q, %v, %v", text, info.Mode(), entries)
	}
}

func TestEditsAtOnceLoseNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users")
	hash, _ := parseHash(bcrypted)
	var edits sync.WaitGroup
	for i := range 8 {
		edits.Go(func() {
			if err := Edit(path, func(f *File) error { f.Set(fmt.Sprint(i), hash); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	edits.Wait()
	file, err := Read(path)
	if info, _ := os.Stat(path); err != nil || len(file.lines) != 8 || info.Mode() != 0o600 {
		t.Errorf("got %v, %v, %v", file, info, err)
	}
}
