package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// expectRota runs a command, and wants its status and parts of its output.
func expectRota(t *testing.T, args []string, status int, parts ...string) string {
	t.Helper()
	result := rig.Rota(t, args...)
	output := result.Stdout + result.Stderr
	if result.Status != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(output, part) }) {
		t.Fatalf("rota %q: want status %d and %q, got status %d and:\n%s", args, status, parts, result.Status, output)
	}
	return output
}

func storeArgs(verb, dir string, rest ...string) []string {
	return append([]string{"store", verb, "--data", dir}, rest...)
}

func serveArgsFor(dir string) []string {
	return []string{"serve", "--mqtt", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data", dir}
}

// storeFiles reads every file below dir, by relative path.
func storeFiles(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	err := filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path[len(dir)+1:]], err = os.ReadFile(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// spoilMessage flips a bit of a stored payload, and returns its file's name.
func spoilMessage(t *testing.T, dir string, m rig.Packet) string {
	t.Helper()
	for name, data := range storeFiles(t, dir) {
		if at := bytes.Index(data, m.Payload); at >= 0 {
			data[at+len(m.Payload)/2] ^= 1
			rig.WriteFile(t, filepath.Join(dir, name), string(data))
			return name
		}
	}
	t.Fatal("no file has the message")
	return ""
}

func TestDurableSecondProcessIsRefused(t *testing.T) {
	t.Parallel()
	b, owner := startDurable(t), rig.Persistent(rig.V5, "owner")
	parkSession(b, owner, 1, "t")
	expectRota(t, serveArgsFor(b.Dir), 1, b.Dir, "in use by another process")
	expectRota(t, storeArgs("repair", b.Dir), 1, b.Dir, "in use by another process")
	b.Raw("p").Publish(rig.Message("t", 1, "unharmed"))
	b.Kill()
	b.Restart()
	takeInOrder(b.Connect(owner), "unharmed")
}

func TestDurableNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	b := startDurable(t)
	parkSession(b, rig.Persistent(rig.V5, "owner"), 1, "t")
	b.Stop()
	for name, data := range storeFiles(t, b.Dir) {
		if name == "checkpoint" || strings.HasSuffix(name, ".log") {
			data[8]++ // the version
			binary.LittleEndian.PutUint64(data[56:], xxhash.Sum64(data[:56]))
			rig.WriteFile(t, filepath.Join(b.Dir, name), string(data))
		}
	}
	before := storeFiles(t, b.Dir)
	for _, args := range [][]string{serveArgsFor(b.Dir), storeArgs("verify", b.Dir), storeArgs("repair", b.Dir)} {
		expectRota(t, args, 1, "newer version")
	}
	if !maps.EqualFunc(before, storeFiles(t, b.Dir), bytes.Equal) {
		t.Error("the directory was changed")
	}
}

func TestDurableTornTailIsCutQuietly(t *testing.T) {
	t.Parallel()
	b, owner, jobs := startDurable(t), rig.Persistent(rig.V5, "owner"), seriesOn("jobs", 256)
	parkSession(b, owner, 1, "jobs")
	jobs.publish(t, b.Raw("p"), 0, 10)
	b.Flags = []string{"--sync", "1h"}
	b.Restart()
	b.Raw("p").Publish(jobs.message(99))
	synced := b.Metric("rota_store_syncs_total")
	b.Kill()
	if synced > 0 {
		t.Skip("upkeep synced the tail first")
	}
	spoilMessage(t, b.Dir, jobs.message(99))
	b.Restart()
	if lines := slices.Concat(b.LogLines("level=WARN"), b.LogLines("level=ERROR")); len(lines) > 0 {
		t.Errorf("the start logged %q", lines)
	}
	jobs.publish(t, b.Raw("p"), 10, 20)
	b.Restart()
	jobs.take(t, b.Connect(owner), 0, 20)
}

func TestDurableDamageAndRepair(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		const count, spoilt = 20, 7
		owner, jobs, publisher := rig.Persistent(rig.V5, "owner"), seriesOn("jobs", 256), b.Raw("p")
		parkSession(b.Broker, owner, 1, "jobs")
		for n := range count {
			publisher.Publish(jobs.message(n)) // a batch each
		}
		b.end()
		expectRota(t, storeArgs("verify", b.Dir), 0, "sound", fmt.Sprint("queued messages: ", count))
		expectRota(t, storeArgs("repair", b.Dir), 0, "was not changed")

		name := spoilMessage(t, b.Dir, jobs.message(spoilt))
		before := storeFiles(t, b.Dir)
		place := name + " at offset "
		expectRota(t, serveArgsFor(b.Dir), 1, place, "rota store repair")
		expectRota(t, storeArgs("verify", b.Dir), 1, place, "lost: ")
		if !maps.EqualFunc(before, storeFiles(t, b.Dir), bytes.Equal) {
			t.Error("the refused start changed the directory")
		}

		report := expectRota(t, storeArgs("repair", b.Dir), 0, place, "lost: ")
		kept := regexp.MustCompile(`files are in "(.+)"`).FindStringSubmatch(report)
		if kept == nil || !bytes.Equal(storeFiles(t, kept[1])[name], before[name]) {
			t.Errorf("the original of %s was not kept:\n%s", name, report)
		}
		expectRota(t, storeArgs("verify", b.Dir), 0, "sound")
		b.start()
		jobs.publish(t, b.Raw("p"), count, count+1)
		c := connectPresent(t, b.Broker, owner, true)
		jobs.take(t, c, 0, spoilt)
		jobs.take(t, c, spoilt+1, count+1)
	})
}

// A start does not read old segments, so their damage shows later.
func TestDurableDamageInAnOldSegment(t *testing.T) {
	t.Parallel()
	const count = 1000
	b, owner, jobs := startDurable(t), rig.Persistent(rig.V5, "owner"), seriesOn("jobs", 4096)
	parkSession(b, owner, 1, "jobs")
	publisher := b.Raw("p")
	publisher.Publish(jobs.message(0))
	jobs.publish(t, publisher, 1, count)
	b.Stop()
	place := spoilMessage(t, b.Dir, jobs.message(0)) + " at offset "
	expectRota(t, storeArgs("verify", b.Dir), 1, place, "lost: messages: 1,")

	b.Restart()
	c := b.Dial(rig.V5)
	c.SendBytes(owner.Encode())
	if rest := c.Rest(); slices.ContainsFunc(rest, func(p rig.Packet) bool { return p.Type == packets.PUBLISH }) {
		t.Errorf("the broker went past the damage: %v", rest)
	}
	if status := b.Wait(); status != 1 {
		t.Errorf("the exit status is %d", status)
	}
	b.WaitLog(place, "rota store repair")
	expectRota(t, storeArgs("repair", b.Dir), 0, place, "lost: messages: 1,")
	b.Restart()
	jobs.take(t, b.Connect(owner), 1, count)
}

func TestDurableBackupUnderLoad(t *testing.T) {
	t.Parallel()
	const before = 2000
	b, owner, jobs := startDurable(t, "--store-limit", "256MiB"), rig.Persistent(rig.V5, "owner"), seriesOn("jobs", 512)
	parkSession(b, owner, 1, "$share/pool/jobs")
	publisher := b.Raw("p")
	publisher.Publish(retainedMessage("state", 1, "kept"))
	jobs.publish(t, publisher, 0, before)
	expectRota(t, storeArgs("inspect", b.Dir), 0, "/pool/jobs", fmt.Sprint("messages=", before), "state", ".log")

	// Large messages come and go, so that files do too.
	churn, churner := b.Connect(rig.Persistent(rig.V5, "churn")), b.Raw("churner")
	churn.Subscribe("churn", 1)
	go func() {
		for p, err := churn.Read(); err == nil; p, err = churn.Read() {
			_ = churn.Write(churn.Encode(rig.Packet{Type: packets.PUBACK, ID: p.ID})) // the next read fails too
		}
	}()
	floods := []<-chan error{floodInTurn(publisher, jobs, before, 1<<30), floodInTurn(churner, seriesOn("churn", 128<<10), 0, 1<<30)}
	rig.Eventually(t, "a checkpoint under load", func() bool { return b.Metric("rota_store_checkpoints_total") > 0 })
	archive := filepath.Join(t.TempDir(), "rota.tar.zst")
	expectRota(t, storeArgs("backup", b.Dir, archive), 0, archive)
	expectRota(t, storeArgs("verify", b.Dir), 0, "sound")
	for _, flood := range floods {
		if len(flood) > 0 {
			t.Fatalf("the load ended early: %v", <-flood)
		}
	}
	b.Kill()
	expectRota(t, storeArgs("backup", b.Dir, archive), 1, archive, "in the way")
	expectRota(t, storeArgs("restore", b.Dir, archive), 1, b.Dir)

	b.Dir = filepath.Join(t.TempDir(), "copy")
	expectRota(t, storeArgs("restore", b.Dir, archive), 0, "Restored")
	expectRota(t, storeArgs("verify", b.Dir), 0, "sound")
	b.Restart()
	b.Raw("churn") // which ends its backlog
	b.WaitMetric(1, "rota_subscriptions")
	awaitDisk(b.Raw("p"))
	jobs.take(t, connectPresent(t, b, owner, true), 0, max(int(b.Metric(storeBacklog)), before))
	if got := retainedNow(t, b); !slices.Contains(got, "state 1 kept") {
		t.Errorf("retained: %q", got)
	}
}

func TestDurableBackupThroughAPipe(t *testing.T) {
	t.Parallel()
	b, owner, jobs := startDurable(t), rig.Persistent(rig.V5, "owner"), seriesOn("jobs", 512)
	parkSession(b, owner, 1, "jobs")
	jobs.publish(t, b.Raw("p"), 0, 100)
	archive := rig.Rota(t, storeArgs("backup", b.Dir, "-")...).Stdout
	b.Stop()
	b.Dir = filepath.Join(t.TempDir(), "copy")
	restore := func(archive string) rig.Result {
		cmd := rig.Command(t, rig.Binary(t), storeArgs("restore", b.Dir, "-")...)
		cmd.Stdin = strings.NewReader(archive)
		return rig.Run(t, cmd)
	}
	for _, bad := range []string{"", "not an archive", archive[:len(archive)/2]} {
		if result := restore(bad); result.Status != 1 {
			t.Errorf("restoring %d bad bytes: %+v", len(bad), result)
		}
	}
	if result := restore(archive); result.Status != 0 {
		t.Fatalf("restore: %+v", result)
	}
	b.Restart()
	jobs.take(t, b.Connect(owner), 0, 100)
}

func TestDurableToolsNeedAStore(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "misspelt")
	for _, args := range [][]string{storeArgs("verify", dir), storeArgs("inspect", dir), storeArgs("repair", dir), storeArgs("backup", dir, "-")} {
		expectRota(t, args, 1, dir)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("a tool created the directory")
	}
}
