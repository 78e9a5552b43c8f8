package meta

import (
	"sync/atomic"
	"time"
)

// nodeBits end a stamp, after the microseconds. They make ties rare, and the order of the log settles those.
const nodeBits = 10

// A clock gives stamps that follow the wall clock, and come after every stamp
// that it has given or observed. Any goroutine may use it.
type clock struct {
	node uint64
	last atomic.Uint64
}

func (c *clock) stamp() uint64 {
	for {
		last := c.last.Load()
		next := max(uint64(time.Now().UnixMicro()), last>>nodeBits+1)<<nodeBits | c.node%(1<<nodeBits)
		if c.last.CompareAndSwap(last, next) {
			return next
		}
	}
}

func (c *clock) observe(stamp uint64) {
	for last := c.last.Load(); stamp > last && !c.last.CompareAndSwap(last, stamp); {
		last = c.last.Load()
	}
}
