// Package golden tests that the real binary opens the data directories of
// earlier releases whole, and leaves those of later ones alone.
//
// Never rewrite an archive in testdata. A new format version gets its own:
//
//	ROTA_GOLDEN_DIR=$PWD/internal/e2e/golden/testdata/v2 go test ./internal/e2e/golden -run Write
package golden

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// An archive is the directory of a broker that was killed. The early round is
// in its checkpoints and snapshots, and the late one only in its logs.
var kinds, rounds = []string{"single", "cluster"}, []string{"early", "late"}

// prepare returns a broker that does not run, and has no directory.
func prepare(t *testing.T, kind string) *rig.Broker {
	if kind == "cluster" {
		return rig.NewCluster(t, 1, rig.Options{Flags: []string{"--partitions", "3"}}).Nodes[0].Broker
	}
	return (&rig.Broker{Dir: filepath.Join(t.TempDir(), "data")}).For(t)
}

func restart(t *testing.T, b *rig.Broker) {
	b.Restart()
	rig.Eventually(t, "the broker to be ready", func() bool {
		status, _ := b.Get("/readyz")
		return status == http.StatusOK
	})
}

func TestEarlierDirectoriesOpenWhole(t *testing.T) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b := prepare(t, kind)
			unpack(t, "testdata/v1/"+kind+".tar.gz", b.Dir)
			restart(t, b)
			for _, name := range rounds {
				round{t, b, name}.expect()
			}
			if lines := b.LogLines("level=ERROR"); lines != nil {
				t.Errorf("the broker complained: %q", lines)
			}
		})
	}
}

func TestALaterNodesDirectoryIsRefusedAndNotSetAside(t *testing.T) {
	t.Parallel()
	for file, renew := range map[string]func([]byte) []byte{
		"node.json": func([]byte) []byte { return []byte(`{"id": "of another type", "format": 2}`) },
		"meta/log":  func(log []byte) []byte { return bytes.Replace(log, []byte("rotaraf1"), []byte("rotaraf2"), 1) },
		"partition-1/checkpoint": func(header []byte) []byte {
			binary.LittleEndian.PutUint32(header[8:], 2)
			binary.LittleEndian.PutUint64(header[56:], xxhash.Sum64(header[:56]))
			return header
		},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			b, older := prepare(t, "cluster"), t.TempDir()
			unpack(t, "testdata/v1/cluster.tar.gz", b.Dir)
			unpack(t, "testdata/v1/cluster.tar.gz", older)
			path := filepath.Join(b.Dir, "cluster", file)
			contents, err := os.ReadFile(path)
			must(t, err)
			contents = renew(contents)
			must(t, os.WriteFile(path, contents, 0o600))

			const cause = "format version 2, where this program reads 1: written by a newer version of Rota"
			for _, args := range [][]string{{"--data", b.Dir}, {"--data", older, "--from", b.Dir}} {
				if r := rig.Rota(t, append([]string{"cluster", "recover", "--yes"}, args...)...); r.Status != 1 || !strings.Contains(r.Stderr, cause) {
					t.Errorf("recover %v gave %+v", args, r)
				}
			}
			if b.Launch(); b.Wait() != 1 || !strings.Contains(b.Log(), cause) {
				t.Errorf("the node said: %s", b.Log())
			}
			if after, _ := os.ReadFile(path); !slices.Equal(after, contents) {
				t.Errorf("the file is changed or gone; there are %q", files(t, b.Dir))
			}
		})
	}
}

func TestWriteDirectories(t *testing.T) {
	dir := os.Getenv("ROTA_GOLDEN_DIR")
	if dir == "" {
		t.Skip("ROTA_GOLDEN_DIR is not set")
	}
	must(t, os.Mkdir(dir, 0o755))
	for _, kind := range kinds {
		b := prepare(t, kind)
		early, late := round{t, b, rounds[0]}, round{t, b, rounds[1]}
		restart(t, b)
		early.write()
		restart(t, b)
		if early.leaveWill(); kind == "cluster" {
			snapshotMetadata(t, b)
		}
		late.write()
		late.leaveWill()
		b.Kill()
		pack(t, b.Dir, filepath.Join(dir, kind+".tar.gz"))
	}
}

// snapshotMetadata makes the metadata's log grow until it is replaced.
func snapshotMetadata(t *testing.T, b *rig.Broker) {
	c := b.Raw("filler")
	defer c.Disconnect()
	defer c.Publish(retained("filler", ""))
	var size int64
	rig.Eventually(t, "a snapshot", func() bool {
		c.Publish(retained("filler", strings.Repeat("-", 256<<10)))
		info, err := os.Stat(filepath.Join(b.Dir, "cluster/meta/log"))
		must(t, err)
		shrunk := info.Size() < size
		size = info.Size()
		return shrunk
	})
}
