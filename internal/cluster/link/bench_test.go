package link

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/alloctest"
)

// A load moves 64-byte messages across a link, as an event loop would.
type load struct {
	from, to *Session
	wake     chan struct{}
}

func newLoad(t testing.TB) *load {
	l := &load{wake: make(chan struct{}, 1)}
	l.from, l.to = join(start(t, 1, calm), start(t, 2, calm))
	l.from.SetWake(func() { signal(l.wake) })
	l.to.SetWake(func() { signal(l.wake) })
	return l
}

// run keeps up to ahead batches of size messages on their way.
func (l *load) run(batches, size, ahead int) {
	for sent, done := 0, 0; done < batches; {
		for ; sent < min(batches, done+ahead) && !l.from.Full(Data); sent++ {
			send(l.from, Data, size, noise[:64*size])
		}
		<-l.wake
		for b := l.to.Poll(Data); b != nil; b = l.to.Poll(Data) {
			l.to.Done(Data, b)
			done++
		}
	}
}

func TestAllocations(t *testing.T) {
	const messages = 1 << 18
	l := newLoad(t)
	for _, size := range []int{64, 1024} {
		if each := alloctest.Count(func() { l.run(messages/size, size, 16) }) / messages; each >= 0.05 {
			t.Errorf("batches of %d allocate %.3f times a message", size, each)
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkLink reports the CPU time of both ends together. An op is a batch.
func BenchmarkLink(b *testing.B) {
	for _, c := range []struct{ size, ahead int }{{1, 1}, {1, 1000}, {64, 1}, {64, 64}, {1024, 16}, {4096, 16}} {
		b.Run(fmt.Sprintf("messages=%d/ahead=%d", c.size, c.ahead), func(b *testing.B) {
			l := newLoad(b)
			l.run(100, c.size, c.ahead)
			b.ReportAllocs()
			b.ResetTimer()
			before := cpuTime()
			l.run(b.N, c.size, c.ahead)
			b.ReportMetric(float64(cpuTime()-before)/float64(b.N*c.size), "cpu-ns/msg")
		})
	}
}
