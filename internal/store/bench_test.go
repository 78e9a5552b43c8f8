package store

import (
	"runtime"
	"syscall"
	"testing"
	"time"
)

// pump moves messages through Append, sync, feed and Ack, the way a loop with
// one group of workers does. Once warm, it allocates nothing itself.
type pump struct {
	*rig
	queues         []uint64
	body           []byte
	holds          bool
	marks          uint8
	workers        [pumpWorkers][]uint64 // in flight
	batch          int                   // messages per commit
	sent, received int
	slot           uint32
}

const (
	pumpWorkers  = 8
	pumpInFlight = 8192 // per worker
)

func newPump(tb testing.TB, o Options, holds bool) *pump {
	p := &pump{rig: openRig(tb, o), queues: []uint64{1}, body: payload(1, 100), holds: holds, batch: 1024}
	p.CreateQueue(1, nil)
	p.Request(1, pumpWorkers*pumpInFlight, plenty)
	p.onMessage = func(_ []uint64, id uint64, _ []byte) {
		p.received++
		p.workers[id%pumpWorkers] = append(p.workers[id%pumpWorkers], id)
	}
	return p
}

func (p *pump) run(messages int) {
	for end := p.sent + messages; p.sent < end; {
		for range p.batch {
			p.Append(p.queues, 0, p.marks, p.body[:20], p.body[20:])
		}
		p.sent += p.batch
		ticket := p.Ticket()
		// Each worker lags by its own amount, so acks come far out of order.
		for i, ids := range p.workers {
			if len(ids) >= (i+1)*pumpInFlight/(pumpWorkers+1) {
				p.ack(uint64(i), ids)
				p.workers[i] = ids[:0]
			}
		}
		for p.Submit(); p.committed < ticket; p.Poll(p.rig) {
			<-p.woken
		}
	}
}

func (p *pump) ack(worker uint64, ids []uint64) {
	for _, id := range ids {
		if p.holds {
			p.slot++
			p.Hold(worker+2, p.slot%65536, 0, id)
			p.Release(worker+2, (p.slot-512)%65536)
		}
		p.Ack(1, id)
	}
	if p.holds {
		for i := range uint32(512) {
			p.Release(worker+2, (p.slot-i)%65536)
		}
	}
	p.Request(1, len(ids), 0)
}

func cpuTime() (user, system time.Duration) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
}

// BenchmarkDurablePath reports the whole process's CPU time per message.
func BenchmarkDurablePath(b *testing.B) {
	for _, c := range []struct {
		name     string
		interval time.Duration
		holds    bool
		batch    int
	}{
		{"synced/1024", 0, false, 1024}, {"synced/8192", 0, false, 8192},
		{"holds/1024", 0, true, 1024}, {"interval/1024", 100 * time.Millisecond, false, 1024},
	} {
		b.Run(c.name, func(b *testing.B) {
			p := newPump(b, Options{Dir: b.TempDir(), SyncInterval: c.interval}, c.holds)
			p.batch = c.batch
			p.run(1 << 21)
			user, system := cpuTime()
			b.ResetTimer()
			p.run(b.N)
			b.StopTimer()
			userAfter, systemAfter := cpuTime()
			b.ReportMetric(float64(userAfter-user)/float64(b.N), "user-ns/op")
			b.ReportMetric(float64(systemAfter-system)/float64(b.N), "system-ns/op")
		})
	}
}

func BenchmarkOpenNew(b *testing.B) {
	for b.Loop() {
		s, err := Open(Options{Dir: b.TempDir()})
		must(b, err)
		must(b, s.Close())
	}
}

func TestDurablePathAllocations(t *testing.T) {
	for _, c := range []struct {
		holds bool
		marks uint8
	}{{false, 0}, {true, 0}, {false, MarkNotify | MarkMovable}} {
		p := newPump(t, Options{Dir: t.TempDir(), SegmentBytes: 8 << 20}, c.holds)
		p.marks = c.marks
		p.run(1 << 17)
		var before, after runtime.MemStats
		const messages = 1 << 18 // several checkpoints' worth
		runtime.ReadMemStats(&before)
		p.run(messages)
		runtime.ReadMemStats(&after)
		each := float64(after.Mallocs-before.Mallocs) / messages
		t.Logf("%+v: %.5f allocations per message", c, each)
		if each >= 0.01 || p.received != p.sent {
			t.Errorf("%+v: %.4f allocations per message; %d of %d fed", c, each, p.received, p.sent)
		}
		p.close()
	}
}
