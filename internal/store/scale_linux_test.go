package store

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// These benchmarks are long and run once: use -benchtime 1x.

func anonymousMiB(tb testing.TB) (mib float64) {
	status, err := os.ReadFile("/proc/self/status")
	must(tb, err)
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, err = fmt.Sscan(rest, &mib)
	must(tb, err)
	return mib / 1024
}

// evict takes a directory out of the page cache, as a reboot would.
func evict(tb testing.TB, dir string) {
	entries, err := os.ReadDir(dir)
	must(tb, err)
	for _, entry := range entries {
		f, err := os.Open(filepath.Join(dir, entry.Name()))
		must(tb, err)
		must(tb, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
		must(tb, f.Close())
	}
}

// BenchmarkBacklog fills queues in turn with ROTA_BACKLOG_MIB, kills the store,
// and drains them from a cold cache.
func BenchmarkBacklog(b *testing.B) {
	for _, c := range []struct{ size, queues int }{{64, 1}, {1024, 1}, {64, 1000}} {
		b.Run(fmt.Sprintf("size=%d/queues=%d", c.size, c.queues), func(b *testing.B) {
			debug.FreeOSMemory()
			o := Options{Dir: b.TempDir()}
			messages := envNumber(b, "ROTA_BACKLOG_MIB", 256) << 20 / c.size
			var peak float64
			r := openRig(b, o)
			for queue := range c.queues {
				r.CreateQueue(uint64(queue+1), nil)
			}
			start, body, to := time.Now(), payload(1, c.size), []uint64{0}
			for n := 1; n <= messages; n++ {
				to[0] = uint64(n%c.queues + 1)
				if r.Append(to, 0, 0, nil, body); n%(1<<17/c.size) == 0 {
					r.commit()
				}
				if n%(1<<24/c.size) == 0 {
					peak = max(peak, anonymousMiB(b))
				}
			}
			r.commit()
			b.ReportMetric(time.Since(start).Seconds(), "fill-s")
			r.kill()
			evict(b, o.Dir)

			start = time.Now()
			r = openRig(b, o)
			received, window := 0, max(65536/c.queues, 1024)
			r.onMessage = func(queues []uint64, id uint64, _ []byte) {
				if received++; received == 1 {
					b.ReportMetric(time.Since(start).Seconds(), "first-s")
				}
				if r.Ack(queues[0], id); (id-1)/uint64(c.queues)%256 == 255 {
					r.Request(queues[0], 256, 0)
				}
				if received%(1<<24/c.size) == 0 {
					peak = max(peak, anonymousMiB(b))
				}
			}
			for queue := range c.queues {
				r.Request(uint64(queue+1), window, plenty)
			}
			for r.Submit(); received < messages; r.Submit() {
				<-r.woken
				r.Poll(r)
			}
			r.commit()
			b.ReportMetric(time.Since(start).Seconds(), "drain-s")
			b.ReportMetric(peak, "anon-MiB")
			r.eventually("the space", func() bool { return dirBytes(o.Dir) < 4<<20 })
		})
	}
}

// BenchmarkBacklogScan fills a queue with ROTA_BACKLOG_MIB of messages that have
// their own deadlines, every second one movable. From a cold cache, it finds the
// ten that are marked notify, and then acknowledges the movable ones.
func BenchmarkBacklogScan(b *testing.B) {
	const size = 64
	debug.FreeOSMemory()
	o := Options{Dir: b.TempDir()}
	messages := envNumber(b, "ROTA_BACKLOG_MIB", 256) << 20 / size
	r := openRig(b, o)
	r.CreateQueue(1, nil)
	body, to := payload(1, size), []uint64{1}
	for n := 1; n <= messages; n++ {
		marks := uint8(n%2) * MarkMovable
		if n%(messages/10) == 0 {
			marks |= MarkNotify
		}
		if r.Append(to, 1<<50+int64(n), marks, nil, body); n%2048 == 0 {
			r.commit()
		}
	}
	r.commit()
	r.close()
	evict(b, o.Dir)

	r = openRig(b, o)
	start, found, peak := time.Now(), 0, 0.0
	r.scan(1, selection{only: MarkNotify, with: MarkNotify}, func(uint64, []byte) { found++ })
	b.ReportMetric(time.Since(start).Seconds(), "find-s")
	start = time.Now()
	r.scan(1, selection{only: MarkMovable}, func(id uint64, _ []byte) {
		if r.Ack(1, id); id%(1<<18) == 1 {
			peak = max(peak, anonymousMiB(b))
		}
	})
	r.commit()
	b.ReportMetric(time.Since(start).Seconds(), "pass-s")
	b.ReportMetric(peak, "anon-MiB")
	if left := r.store.Stats().Backlog; found != 10 || left != int64(messages/2) {
		b.Errorf("found %d, and left %d of %d", found, left, messages)
	}
}

// BenchmarkOfflineSessions restarts with 100,000 queues of 10 messages each and
// 200,000 objects, and then times commits while checkpoints are made.
func BenchmarkOfflineSessions(b *testing.B) {
	const queues = 100_000
	o := Options{Dir: b.TempDir()}
	r := openRig(b, o)
	for n := range 11 * queues {
		if queue := uint64(n%queues + 1); n < queues {
			r.CreateQueue(queue, payload(queue, 60))
			r.Put(fmt.Append(nil, "session/", n), nil, payload(queue, 100))
			r.Put(fmt.Append(nil, "retained/", n), nil, payload(queue, 100))
		} else {
			r.Append([]uint64{queue}, 0, 0, nil, payload(queue, 100))
		}
		if n%1000 == 999 {
			r.commit()
		}
	}
	r.kill()
	evict(b, o.Dir)

	start := time.Now()
	r = openRig(b, o)
	must(b, r.store.Queues(func(uint64, []byte, uint8) error { return nil }))
	must(b, r.store.Objects(func(_, _ []byte) error { return nil }))
	b.ReportMetric(time.Since(start).Seconds(), "open-s")

	var longest time.Duration
	for body := payload(1, 100<<10); r.store.Stats().Checkpoints < 3; {
		start = time.Now()
		r.Put(nil, nil, body)
		r.commit()
		longest = max(longest, time.Since(start))
	}
	b.ReportMetric(longest.Seconds(), "longest-commit-s")

	received := 0
	r.onMessage = func([]uint64, uint64, []byte) { received++ }
	start = time.Now()
	for queue := range uint64(queues) {
		r.Request(queue+1, 100, plenty)
	}
	r.await("all messages", func() bool { return received == 10*queues })
	b.ReportMetric(time.Since(start).Seconds(), "drain-s")
}
