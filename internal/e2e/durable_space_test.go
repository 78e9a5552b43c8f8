package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestDurableSpaceComesBack(t *testing.T) {
	t.Parallel()
	const count, rounds = 40, 8 // 20 MiB
	b := startDurable(t)
	worker, stalled := rig.Persistent(rig.V5, "worker"), rig.Persistent(rig.V5, "stalled")
	parkSession(b, worker, 1, "bulk")
	parkSession(b, stalled, 1, "rare")
	parkSession(b, rig.Persistent(rig.V5, "absent"), 1, "brief")
	bulk, rare, brief, publisher := seriesOn("bulk", 64<<10), seriesOn("rare", 64), seriesOn("brief", 1<<20), b.Raw("p")
	for i := range rounds {
		bulk.publish(t, publisher, i*count, (i+1)*count)
		rare.publish(t, publisher, i, i+1)
		publisher.Publish(expiring(brief.message(i), 1))
	}
	if size := directoryBytes(b.Dir); size < 20<<20 {
		t.Fatalf("the backlog takes only %d bytes", size)
	}
	b.Kill()
	b.Restart()
	bulk.take(t, b.Connect(worker), 0, rounds*count)
	rig.Eventually(t, "the directory to shrink", func() bool { return directoryBytes(b.Dir) < 4<<20 })
	b.Kill()
	b.Restart()
	b.WaitMetric(rounds, storeBacklog)
	rare.take(t, b.Connect(stalled), 0, rounds)
}

func TestDurableCompressCold(t *testing.T) {
	const count, coldAfter = 1000, 30 * time.Second
	b, owner := startDurable(t, "--compress-cold", "--store-limit", "32MiB"), rig.Persistent(rig.V5, "owner") // for small segments
	parkSession(b, owner, 1, "text")
	text := series{topics: []string{"text"}, size: 16 << 10, compressible: true}
	text.publish(t, b.Raw("p"), 0, count)
	cold, plain := time.Now().Add(coldAfter), directoryBytes(b.Dir)
	t.Parallel() // only now, so that the segments cool during other tests
	time.Sleep(time.Until(cold))
	rig.Eventually(t, "the directory to shrink", func() bool { return directoryBytes(b.Dir) < plain/3 })
	b.Kill()
	if result := rig.Rota(t, "store", "inspect", "--data", b.Dir); !strings.Contains(result.Stdout, "compressed=true") {
		t.Errorf("inspect: %+v", result)
	}
	b.Flags = nil // reading needs no flag
	b.Restart()
	text.take(t, b.Connect(owner), 0, count)
}

// A crowdedStore has one offline worker, and knows what was acknowledged.
type crowdedStore struct {
	t      *testing.T
	b      *rig.Broker
	worker rig.Connect
	jobs   series
	stored int
}

func newCrowdedStore(t *testing.T, flags ...string) *crowdedStore {
	s := &crowdedStore{t: t, b: startDurable(t, flags...), worker: rig.Persistent(rig.V5, "worker"), jobs: seriesOn("jobs", 32<<10)}
	parkSession(s.b, s.worker, 1, "$share/pool/jobs")
	return s
}

// fill publishes until a refusal. A full store may find a little room later.
func (s *crowdedStore) fill(v rig.Version, qos byte) {
	s.t.Helper()
	c := s.b.Connect(rig.Connect{Version: v, ID: "filler"})
	for ; s.stored < 1024; s.stored++ {
		m := s.jobs.message(s.stored)
		m.QoS = qos
		c.Send(m)
		switch p, err := c.Read(); {
		case err == nil && p.Type == packets.PUBACK+qos-1 && p.Reason == 0:
		case v == rig.V5 && p.Type == packets.PUBACK+qos-1 && p.Reason == codeQuota:
			c.Ping()
			return
		case v != rig.V5 && err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
			s.b.WaitLog("closed a connection", "the store is full")
			return
		default:
			s.t.Fatalf("message %d got %v (error: %v)", s.stored, p, err)
		}
	}
	s.t.Fatal("the store never filled")
}

func (s *crowdedStore) expectRefusals() {
	s.t.Helper()
	s.fill(rig.V5, 1)
	s.fill(rig.V5, 2)
	s.fill(rig.V311, 1)
	s.b.WaitLog("store is full, and refuses")
	expectTrafficInMemory(s.b)
}

// expectRecovery also shows that a refused message went nowhere.
func (s *crowdedStore) expectRecovery(c *rig.Raw) {
	s.t.Helper()
	publisher := s.b.Raw("p")
	rig.Eventually(s.t, "writes to resume", func() bool { return publisher.Offer(rig.Message("jobs", 1, "resumed")) == 0 })
	takeInOrder(c, "resumed")
}

func (s *crowdedStore) fillAndDrain(capacity int64, dir string) {
	s.expectRefusals()
	if s.stored*s.jobs.size < int(capacity/3) {
		s.t.Errorf("only %d messages fitted", s.stored)
	}
	for _, end := range []func(){s.b.Kill, s.b.Stop} {
		end()
		if size := directoryBytes(dir); size > capacity {
			s.t.Errorf("the directory has %d bytes", size)
		}
		s.b.Restart()
		s.expectRefusals()
	}
	c := connectPresent(s.t, s.b, s.worker, true)
	s.jobs.take(s.t, c, 0, s.stored)
	s.expectRecovery(c)
}

func TestDurableStoreLimit(t *testing.T) {
	t.Parallel()
	s := newCrowdedStore(t, "--store-limit", "8MiB")
	s.fillAndDrain(8<<20, s.b.Dir)
}

func TestDurableFullStoreAdmitsSessions(t *testing.T) {
	t.Parallel()
	s := newCrowdedStore(t, "--store-limit", "8MiB")
	parkSession(s.b, rig.Persistent(rig.V5, "known"), 1, "other")
	s.expectRefusals()
	afresh := rig.Persistent(rig.V5, "known")
	afresh.Resume = false
	connectPresent(t, s.b, afresh, false)
	connectPresent(t, s.b, rig.Persistent(rig.V311, "three"), false)

	c := connectPresent(t, s.b, rig.Persistent(rig.V5, "newcomer"), false)
	for n := 0; ; n++ {
		s.fill(rig.V5, 1)
		if code := c.TrySubscribe(packets.Properties{}, 1, fmt.Sprint("new/", n))[0]; code == codeQuota {
			break
		} else if n == 5 {
			t.Fatalf("a new durable subscription got %#x", code)
		}
	}
	c.Subscribe("$share/pool/jobs", 1)
	s.jobs.take(t, c, 0, s.stored)
	s.expectRecovery(c)
}

// smallDisk mounts 16 MiB of memory until the test ends.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", dir).CombinedOutput(); err != nil {
		t.Skipf("this test needs to mount a tmpfs: %v: %s", err, output)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, 0); err != nil {
			t.Error(err)
		}
	})
	return dir
}

func TestDurableDiskFilledByMessages(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(smallDisk(t), "data")
	newCrowdedStore(t, "--data", dir).fillAndDrain(16<<20, dir)
}

func TestDurableDiskFilledByAnotherProgram(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	s := newCrowdedStore(t, "--data", filepath.Join(disk, "data"))
	s.stored = 100
	s.jobs.publish(t, s.b.Raw("p"), 0, s.stored)
	hog := filepath.Join(disk, "hog")
	if err := os.WriteFile(hog, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	s.expectRefusals()
	for _, end := range []func(){s.b.Kill, s.b.Stop} {
		end()
		s.b.Restart()
		s.expectRefusals()
	}
	c := connectPresent(t, s.b, s.worker, true)
	s.jobs.take(t, c, 0, s.stored)
	s.b.WaitMetric(0, storeBacklog)
	if err := os.Remove(hog); err != nil {
		t.Fatal(err)
	}
	s.expectRecovery(c)
}
