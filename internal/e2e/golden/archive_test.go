package golden

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files leaves out those that only keep space.
func files(t *testing.T, dir string) (names []string) {
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != "reserve" && filepath.Ext(name) != ".tmp" {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func pack(t *testing.T, dir, path string) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zip)
	for _, name := range files(t, dir) {
		contents, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		must(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(contents)), Mode: 0o600}))
		_, err = archive.Write(contents)
		must(t, err)
	}
	must(t, errors.Join(archive.Close(), zip.Close()))
	must(t, os.WriteFile(path, packed.Bytes(), 0o644))
}

func unpack(t *testing.T, path, dir string) {
	packed, err := os.ReadFile(path)
	must(t, err)
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	for archive := tar.NewReader(zip); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		contents, err := io.ReadAll(archive)
		must(t, err)
		name := filepath.Join(dir, header.Name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		must(t, os.WriteFile(name, contents, 0o600))
	}
}
