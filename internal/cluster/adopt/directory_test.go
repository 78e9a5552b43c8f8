package adopt

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLockFinishesOrUndoesAnAdoption(t *testing.T) {
	const (
		original = "0000000001.log 0000000002.pack checkpoint"
		copied   = "cluster/node.json cluster/partition-0/checkpoint"
	)
	for name, test := range map[string]struct{ before, after string }{
		"while copying":               {original + " cluster/adopting " + copied, original},
		"while removing the copy":     {original + " cluster/adopting", original},
		"after the commit":            {original + " cluster/adopted " + copied + " notes.log", copied + " notes.log"},
		"while removing the original": {"0000000001.log cluster/adopted " + copied, copied},
		"with no mark":                {original + " " + copied, original + " " + copied},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for file := range strings.FieldsSeq(test.before) {
				path := filepath.Join(dir, file)
				if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, nil, 0o600) != nil {
					t.Fatal("cannot make ", path)
				}
			}
			d, err := Lock(dir)
			if err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			var left []string
			err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					left = append(left, path)
				}
				return err
			})
			if got := strings.Join(left, " "); err != nil || got != test.after {
				t.Errorf("got %q, %v; want %q", got, err, test.after)
			}
		})
	}
}
