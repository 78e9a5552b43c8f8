package shard

import (
	"bytes"
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
)

const (
	// Each partition is asked for scanShares of a scan's limits, and at least scanMessagesMin.
	scanShares      = 2
	scanMessagesMin = 16
	trailsKept      = time.Minute
	trailsMost      = 32 // of one queue
)

type scans struct {
	active   map[uint64]*scan // by token
	complete []*scan
	trails   map[uint64][]*trail // by queue, oldest first
	sweptAt  time.Time
}

// selection is the messages that a scan wants.
type selection struct {
	only, with uint8
	due        bool
}

// A scan waits for one round of each partition, and merges them.
type scan struct {
	trail
	token, queue uint64
	scope        engine.Scope
	limit, share credit
	legs         []leg // by partition
	pending      int
}

// A leg is one partition's answer to a scan.
type leg struct {
	pending bool
	found   []found
	given   int
	last    uint64
	more    bool
}

type found struct {
	stored uint64
	time   int64
	data   []byte
}

// A trail remembers a scan, since one ID cannot tell how far every partition had come.
type trail struct {
	selection
	after, last uint64   // as the engine knows them
	from, to    []uint64 // the same, by partition
	ids         []uint64 // given in between
	ended       time.Time
}

// Scan implements engine.Journal. after is 0, or comes from a recent scan of the queue with the same selection.
func (j *Journal) Scan(token, queue, after uint64, only, with uint8, due bool, messages, bytes int) {
	sc := &scan{token: token, queue: queue, legs: make([]leg, len(j.routes))}
	sc.selection, sc.after = selection{only, with, due}, after
	sc.from = j.takeTrail(queue, sc.selection, after)
	sc.limit.add(credit{messages, max(bytes, 1)})
	if d := j.draws[queue]; d != nil {
		sc.scope = d.scope
	}
	for partition := range sc.legs {
		sc.legs[partition] = leg{pending: j.reaches(sc.scope, uint8(partition)), last: sc.from[partition]}
		sc.pending += int(flag(sc.legs[partition].pending))
	}
	if sc.pending == 0 {
		j.scans.complete = append(j.scans.complete, sc)
		j.wake()
		return
	}
	sc.share = sc.limit.share(max(sc.pending/scanShares, 1))
	sc.share.messages = min(max(sc.share.messages, scanMessagesMin), sc.limit.messages)
	j.scans.active[token] = sc
	for partition := range sc.legs {
		j.sendLeg(sc, uint8(partition))
	}
}

// takeTrail returns the place of after in each partition.
func (j *Journal) takeTrail(queue uint64, sel selection, after uint64) []uint64 {
	trails := j.scans.trails[queue]
	for i, t := range slices.Backward(trails) {
		if after == 0 || t.selection != sel {
			continue
		}
		if place := t.placeOf(after); place != nil {
			j.scans.trails[queue] = slices.Delete(trails, i, i+1)
			return place
		}
	}
	place := make([]uint64, len(j.routes))
	if partition, stored := splitID(after); int(partition) < len(place) {
		place[partition] = stored
	}
	return place
}

// placeOf returns nil if the scan did not pass that ID. Otherwise the trail is used up.
func (t *trail) placeOf(id uint64) []uint64 {
	if id == t.last {
		return t.to
	}
	at := slices.Index(t.ids, id)
	if at < 0 && id != t.after {
		return nil
	}
	for _, id := range t.ids[:at+1] {
		partition, stored := splitID(id)
		t.from[partition] = stored
	}
	return t.from
}

func (j *Journal) sendLeg(sc *scan, partition uint8) {
	if sc.legs[partition].pending {
		j.control(partition, itemScan, true, sc.token, sc.queue, sc.from[partition],
			uint64(sc.only), uint64(sc.with), flag(sc.due), uint64(sc.share.messages), uint64(sc.share.bytes))
	}
}

func (j *Journal) resendScans(partition uint8) {
	for _, sc := range j.scans.active {
		j.sendLeg(sc, partition)
	}
}

func (j *Journal) interruptScans(partition uint8) {
	for token, sc := range j.scans.active {
		if l := &sc.legs[partition]; l.pending {
			if l.found = nil; sc.scope == engine.DrawLed {
				j.scanEnded(partition, token, l.last, false)
			}
		}
	}
}

func (j *Journal) scanned(partition uint8, b *body) {
	if sc := j.scans.active[b.number()]; sc != nil && sc.legs[partition].pending {
		l := &sc.legs[partition]
		l.found = append(l.found, found{b.number(), int64(b.number()), bytes.Clone(b.optional())})
	}
}

func (j *Journal) scanEnded(partition uint8, token, last uint64, more bool) {
	sc := j.scans.active[token]
	if sc == nil || !sc.legs[partition].pending {
		return
	}
	l := &sc.legs[partition]
	l.pending, l.last, l.more = false, last, more
	if sc.pending--; sc.pending == 0 {
		delete(j.scans.active, token)
		j.scans.complete = append(j.scans.complete, sc)
	}
}

func (j *Journal) finishScans(f engine.Feed) {
	complete := j.scans.complete
	j.scans.complete = nil
	for _, sc := range complete {
		for partition := sc.next(); partition >= 0 && !sc.limit.dry(); partition = sc.next() {
			l := &sc.legs[partition]
			m := l.found[l.given]
			l.given++
			sc.ids = append(sc.ids, messageID(uint8(partition), m.stored))
			sc.limit.spend(credit{1, len(m.data)})
			f.Scanned(sc.token, messageID(uint8(partition), m.stored), m.data)
		}
		more := sc.end()
		j.serial++
		sc.last = messageID(anyLoop, j.serial) // no message has this ID
		if more || len(sc.ids) > 0 {
			j.scans.keep(sc.queue, sc.trail)
		}
		f.ScanEnded(sc.token, sc.last, more)
	}
}

// next returns the partition with the oldest message, or -1 if there is none or
// that is not known. Among messages of one time the partitions take turns.
func (sc *scan) next() int {
	best := -1
	for partition := range sc.legs {
		l := &sc.legs[partition]
		switch {
		case l.given == len(l.found) && l.more:
			return -1
		case l.given == len(l.found):
		case best < 0 || l.precedes(&sc.legs[best]):
			best = partition
		}
	}
	return best
}

func (l *leg) precedes(other *leg) bool {
	if own, others := l.found[l.given].time, other.found[other.given].time; own != others {
		return own < others
	}
	return l.given < other.given
}

func (sc *scan) end() (more bool) {
	sc.to = slices.Clone(sc.from)
	for partition, l := range sc.legs {
		if l.given == len(l.found) {
			sc.to[partition] = l.last
		} else if l.given > 0 {
			sc.to[partition] = l.found[l.given-1].stored
		}
		more = more || l.more || l.given < len(l.found)
	}
	return more
}

func (s *scans) keep(queue uint64, t trail) {
	if t.ended = time.Now(); t.ended.Sub(s.sweptAt) > trailsKept {
		s.sweptAt = t.ended
		for queue, trails := range s.trails {
			trails = slices.DeleteFunc(trails, func(old *trail) bool { return t.ended.Sub(old.ended) > trailsKept })
			if s.trails[queue] = trails; len(trails) == 0 {
				delete(s.trails, queue)
			}
		}
	}
	trails := append(s.trails[queue], &t)
	s.trails[queue] = dropFirst(trails, max(len(trails)-trailsMost, 0))
}
