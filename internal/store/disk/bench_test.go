package disk

import (
	"fmt"
	"syscall"
	"testing"
	"time"
)

// BenchmarkAppend compares ways to prepare a segment, preparation included.
func BenchmarkAppend(b *testing.B) {
	const segment = 32 << 20
	for _, size := range []int{1 << 10, 112 << 10} {
		for _, way := range []string{"allocated", "zeroed", "recycled"} {
			b.Run(fmt.Sprintf("%dKiB/%s", size>>10, way), func(b *testing.B) {
				dir, err := Make(b.TempDir())
				must(b, err)
				defer dir.Close()
				prepare := func(zero bool) File {
					f, err := dir.Create("segment")
					must(b, err)
					if must(b, f.Resize(segment)); zero {
						must(b, f.(osFile).writeZeros(0, segment))
					}
					must(b, f.Sync())
					return f
				}
				f, data, offset := prepare(way != "allocated"), make([]byte, size+40), 0
				before := cpuTime()
				for b.Loop() {
					if offset+len(data) > segment {
						if offset = 0; way != "recycled" {
							must(b, f.Close())
							f = prepare(way == "zeroed")
						}
					}
					_, err := f.WriteAt(data, int64(offset))
					must(b, err)
					must(b, f.Sync())
					offset += len(data)
				}
				b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
				must(b, f.Close())
			})
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
