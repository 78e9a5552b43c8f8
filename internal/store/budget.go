package store

// This file divides Options.Memory. The recent batches take three sixteenths.
// Each journal has seven shares of the rest: one for batches in transit, and two
// each for idle batches, idle event blocks and unpolled events.

const (
	defaultMemory = 64 << 20

	shareLeast  = 256 << 10 // two must hold an event block
	shareMost   = 4 << 20
	recentLeast = 1 << 20
	recentMost  = 12 << 20
)

func (t *tuning) recentBytes() int64 { return min(max(t.memory/16*3, recentLeast), recentMost) }

func (t *tuning) share(journals int64) int64 {
	return min(max((t.memory-t.recentBytes())/journals/7, shareLeast), shareMost)
}

// allowance is the bytes at which each of so many journals is busy.
func (t *tuning) allowance(journals int64) int64 {
	return min(max(t.capacity/16/journals, 16<<10), t.share(journals))
}

// bufferBytes bounds each pool of so many journals, and is the weight of
// unpolled events at which one's queues fall behind.
func (t *tuning) bufferBytes(journals int64) int64 { return 2 * t.share(journals) }
