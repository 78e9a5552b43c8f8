package shard

import "math"

// While the engine has credit for a queue, every tap has some too: an idle one an
// equal share of it, and the busy ones all of it between them. So no partition
// starves, a message needs no round trip, and idle ones hold nobody up.
const (
	// recentRequests of the engine's without a message make a tap idle.
	recentRequests = 2
	// An idle tap gives its credit back if it has surplusShares, and more than surplusMin.
	surplusShares = 2
)

var surplusMin = credit{messages: 64, bytes: 64 << 10}

type credit struct{ messages, bytes int }

// creditMax leaves room for the arithmetic.
const creditMax = math.MaxInt / 8

func (c *credit) add(more credit) {
	c.messages = min(c.messages+min(max(more.messages, 0), creditMax), creditMax)
	c.bytes = min(c.bytes+min(max(more.bytes, 0), creditMax), creditMax)
}

func (c *credit) spend(used credit) {
	c.messages, c.bytes = c.messages-used.messages, c.bytes-used.bytes
}

func (c credit) dry() bool { return c.messages <= 0 || c.bytes <= 0 }

// share is one of n, rounded up.
func (c credit) share(n int) credit { return credit{(c.messages + n - 1) / n, (c.bytes + n - 1) / n} }

func (j *Journal) markDue(d *draw) {
	if !d.due {
		d.due, j.due = true, append(j.due, d)
	}
}

func (d *draw) countTaps() (open, busy int) {
	for i := range d.taps {
		open, busy = open+int(flag(d.taps[i].open)), busy+int(flag(d.taps[i].recent > 0))
	}
	return open, busy
}

// shareCredit tops up the taps that have less than half of their share.
func (j *Journal) shareCredit() {
	for _, d := range j.due {
		if d.due = false; d.credit.dry() {
			continue
		}
		open, busy := d.countTaps()
		for partition := range d.taps {
			t, sharers := &d.taps[partition], open
			if !t.open {
				continue
			}
			if t.recent > 0 {
				sharers = busy
			}
			if share := d.credit.share(sharers); 2*t.credit.messages < share.messages || 2*t.credit.bytes < share.bytes {
				more := credit{max(share.messages-t.credit.messages, 0), max(share.bytes-t.credit.bytes, 0)}
				t.credit.add(more)
				j.control(uint8(partition), itemRequest, false, d.queue, uint64(more.messages), uint64(more.bytes))
			}
		}
	}
	j.due = cleared(j.due)
}

// reclaimCredit follows a Request. Without it, every partition could come to
// keep the share of a busy one, and then use it at the same moment.
func (j *Journal) reclaimCredit(d *draw) {
	open, _ := d.countTaps()
	if open == 0 {
		return
	}
	share := d.credit.share(open)
	for partition := range d.taps {
		switch t := &d.taps[partition]; {
		case t.recent > 0:
			t.recent--
		case t.credit.messages > max(surplusShares*share.messages, surplusMin.messages),
			t.credit.bytes > max(surplusShares*share.bytes, surplusMin.bytes):
			j.openTap(d, uint8(partition), false)
			j.unsure = append(j.unsure, d)
		}
	}
}
