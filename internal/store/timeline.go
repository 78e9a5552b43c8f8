package store

import (
	"encoding/binary"
	"sort"
)

// A message's time is known to within timelineStep ms, or one part in
// timelineParts of its age if that is more.
const (
	timelineStep  = 1000
	timelineParts = 32
)

// timeline says when IDs were given out, so that no queue keeps times. It grows
// with the logarithm of the store's age.
type timeline []moment

// moment is the time of the IDs from first up to the next moment's.
type moment struct {
	first uint64
	time  int64
}

// note takes a batch's first ID and time, and reports whether t changed.
func (t *timeline) note(first uint64, now int64) bool {
	if n := len(*t); n > 0 && distance(now, (*t)[n-1].time) < timelineStep {
		return false
	}
	all := append(*t, moment{first, now})
	kept := all[:1]
	for i := 1; i < len(all); i++ {
		before := &kept[len(kept)-1]
		if i+1 < len(all) {
			// The clock may have been set back, so the three are in any order.
			from, to := min(before.time, all[i].time, all[i+1].time), max(before.time, all[i].time, all[i+1].time)
			if to-from <= distance(now, to)/timelineParts {
				before.time = from
				continue
			}
		}
		kept = append(kept, all[i])
	}
	*t = kept
	return true
}

// noteSkewed is note for times from several clocks. An earlier time replaces the
// later ones, or two clocks that take turns would each add a moment with every batch.
func (t *timeline) noteSkewed(first uint64, now int64) bool {
	n := len(*t)
	for n > 0 && (*t)[n-1].time >= now+timelineStep {
		n--
	}
	if n == len(*t) {
		return t.note(first, now)
	}
	if n == 0 || now >= (*t)[n-1].time+timelineStep {
		(*t)[n].time = now
		n++
	}
	*t = (*t)[:n]
	return true
}

func distance(a, b int64) int64 { return max(a-b, b-a) }

// timeOf gives 0 if the timeline is empty.
func (t timeline) timeOf(id uint64) int64 {
	if len(t) == 0 {
		return 0
	}
	return t[max(sort.Search(len(t), func(i int) bool { return t[i].first > id })-1, 0)].time
}

func (t timeline) appendTo(dst []byte) []byte {
	dst = appendNumbers(dst, entryTimes, uint64(len(t)))
	var previous moment
	for _, m := range t {
		dst = binary.AppendVarint(binary.AppendUvarint(dst, m.first-previous.first), m.time-previous.time)
		previous = m
	}
	return dst
}

func (d *decoder) timeline() timeline {
	t := make(timeline, d.length())
	var m moment
	for i := range t {
		m = moment{m.first + d.number(), m.time + d.signed()}
		t[i] = m
	}
	return t
}
