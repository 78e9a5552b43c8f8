package link

import (
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
)

const (
	judgeEvery   = 100 * time.Millisecond
	retryPacking = 2 * time.Second // after it did not pay
	smallestPack = 512

	// A connection that takes less for a byte (250 MB/s) keeps up with s2.
	slowByte = 4 * time.Nanosecond
)

// A compressor uses s2 only while the connection is the bottleneck, and the
// time that it saves there is well over the time that it takes.
type compressor struct {
	on        bool
	notBefore time.Time
	buffer    []byte

	// Since the last judgement.
	since            time.Time
	plain, wire      int
	packing, sending time.Duration
}

// pack returns the bytes to send for chunk, which are valid until the next call.
func (c *compressor) pack(chunk []byte) (body []byte, packed bool) {
	body = chunk
	if c.on && len(chunk) >= smallestPack {
		start := time.Now()
		size := s2.MaxEncodedLen(len(chunk))
		c.buffer = slices.Grow(c.buffer[:0], size)[:size]
		if encoded := s2.Encode(c.buffer, chunk); len(encoded) < len(chunk) {
			body, packed = encoded, true
		}
		c.packing += time.Since(start)
	}
	c.plain += len(chunk)
	c.wire += len(body)
	return body, packed
}

// sent notes how long the socket took to accept what was packed.
func (c *compressor) sent(start, end time.Time) {
	c.sending += end.Sub(start)
	if c.since.IsZero() {
		c.since = start
	}
	if period := end.Sub(c.since); period >= judgeEvery {
		c.judge(period, end)
		c.since, c.plain, c.wire, c.packing, c.sending = end, 0, 0, 0, 0
	}
}

func (c *compressor) judge(period time.Duration, now time.Time) {
	if c.wire == 0 {
		c.on = false
		return
	}
	ratio := float64(c.plain) / float64(c.wire)
	sendingPlain := time.Duration(float64(c.sending) * ratio)
	switch {
	case sendingPlain < period/2 || c.sending < time.Duration(c.wire)*slowByte:
		c.on = false
	case !c.on:
		c.on = now.After(c.notBefore)
	case ratio < 1.15 || sendingPlain-c.sending < 2*c.packing:
		c.on, c.notBefore = false, now.Add(retryPacking)
	}
}
