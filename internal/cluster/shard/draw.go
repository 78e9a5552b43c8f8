package shard

import "github.com/rotamq/rota/engine"

// A draw is a queue that this journal draws.
type draw struct {
	queue, tenure uint64
	scope         engine.Scope
	taps          []tap  // by partition; nil until the first Request after a Rewind
	credit        credit // the engine's
	behind        bool   // as the engine was told
	rewinding     bool   // it awaits Feed.Rewound
	due           bool
}

// A tap is a draw's feed from one partition.
type tap struct {
	cursor   uint64 // the last message that was fed, by the store's ID
	awaited  uint64 // the serial of the itemOpened before which events are stale, or 0
	credit   credit
	recent   uint8 // is set by a message, and falls with each Request
	open     bool
	caughtUp bool
}

// reaches reports whether a partition is in the scope.
func (j *Journal) reaches(scope engine.Scope, partition uint8) bool {
	return scope != engine.DrawLed || j.routes[partition].led
}

// Draw implements engine.ClusterJournal. DrawNone frees what was kept for the queue.
func (j *Journal) Draw(queue uint64, scope engine.Scope, tenure uint64) {
	if d := j.draws[queue]; d != nil {
		j.stop(d)
		for partition := range uint8(len(j.routes)) {
			if j.reaches(d.scope, partition) {
				j.control(partition, itemLeave, true, queue)
			}
		}
		delete(j.draws, queue)
	}
	if scope != engine.DrawNone {
		d := &draw{queue: queue, tenure: tenure, scope: scope, behind: true}
		j.draws[queue] = d
		j.attendAll(d)
	}
}

// Rewind implements engine.Journal. The next Poll answers it.
func (j *Journal) Rewind(queue uint64) {
	if d := j.draws[queue]; d != nil {
		if d.rewinding = true; d.taps != nil {
			j.stop(d)
			j.attendAll(d)
		}
	}
	if j.rewound = append(j.rewound, queue); len(j.rewound) == 1 {
		j.wake()
	}
}

func (j *Journal) stop(d *draw) {
	for partition := range d.taps {
		if d.taps[partition].open {
			j.routes[partition].feeds--
		}
	}
	d.taps, d.credit, d.behind = nil, credit{}, true
}

func (j *Journal) answerRewinds(f engine.Feed) {
	for i := 0; i < len(j.rewound); i++ { // the feed may add to it
		if d := j.draws[j.rewound[i]]; d != nil {
			d.rewinding, j.unsure = false, append(j.unsure, d)
		}
		f.Rewound(j.rewound[i])
	}
	j.rewound = j.rewound[:0]
	for len(j.unsure) > 0 {
		j.review(f, pop(&j.unsure))
	}
}

// Request implements engine.Journal. A queue that is not drawn gets nothing.
func (j *Journal) Request(queue uint64, messages, bytes int) {
	d := j.draws[queue]
	if d == nil {
		return
	}
	d.credit.add(credit{messages, bytes})
	if j.markDue(d); d.taps != nil {
		j.reclaimCredit(d)
		return
	}
	d.taps = make([]tap, len(j.routes))
	if j.attendAll(d); !j.lacks(d) {
		j.unsure = append(j.unsure, d) // no partition will speak
		j.wake()
	}
}

func (j *Journal) attendAll(d *draw) {
	for partition := range uint8(len(j.routes)) {
		j.attend(d, partition)
	}
}

// attend tells a partition of the draw, and opens its tap if the time has come.
func (j *Journal) attend(d *draw, partition uint8) {
	switch r := &j.routes[partition]; {
	case r.pipe == 0 || d.scope == engine.DrawLed && !r.ripe:
	case d.taps == nil:
		j.control(partition, itemAttend, true, d.queue, d.tenure)
	case !d.taps[partition].open:
		r.feeds++
		j.openTap(d, partition, true)
	}
}

// openTap starts a partition's feed after the cursor, without credit.
func (j *Journal) openTap(d *draw, partition uint8, ordered bool) {
	t := &d.taps[partition]
	j.serial++
	*t = tap{cursor: t.cursor, awaited: j.serial, open: true}
	j.control(partition, itemOpen, ordered, d.queue, d.tenure, j.serial, t.cursor)
	j.markDue(d)
}

func (j *Journal) openTaps(partition uint8) {
	for _, d := range j.draws {
		j.attend(d, partition)
	}
}

func (j *Journal) closeTaps(partition uint8) {
	for _, d := range j.draws {
		switch {
		case d.taps == nil:
		case d.scope == engine.DrawLed:
			d.taps[partition] = tap{}
		default:
			d.taps[partition] = tap{cursor: d.taps[partition].cursor}
		}
	}
}

func (j *Journal) opened(partition uint8, queue, serial uint64) {
	if d := j.draws[queue]; d != nil && d.taps != nil && d.taps[partition].awaited == serial {
		d.taps[partition].awaited = 0
	}
}

// running returns nil if a partition's events for the queue are stale.
func (j *Journal) running(queue uint64, partition uint8) (*draw, *tap) {
	if d := j.draws[queue]; d != nil && d.taps != nil {
		if t := &d.taps[partition]; t.open && t.awaited == 0 {
			return d, t
		}
	}
	return nil, nil
}

func (j *Journal) fed(f engine.Feed, partition uint8, b *body) {
	stored, queues := b.number(), j.queues[:0]
	for range b.count() {
		queues = append(queues, b.number())
	}
	j.queues = queues[:0]
	used := credit{1, len(*b)}
	for _, queue := range queues {
		if d, t := j.running(queue, partition); d != nil {
			t.cursor, t.recent = stored, recentRequests
			t.credit.spend(used)
			d.credit.spend(used)
			j.markDue(d)
			j.queues = append(j.queues, queue)
		}
	}
	if len(j.queues) > 0 {
		f.Message(j.queues, messageID(partition, stored), *b)
	}
}

func (j *Journal) setBehind(f engine.Feed, partition uint8, queue uint64, behind bool) {
	if d, t := j.running(queue, partition); d != nil {
		t.caughtUp = !behind
		j.review(f, d)
	}
}

// lacks reports whether some partition may have a message that it has not fed.
func (j *Journal) lacks(d *draw) bool {
	for partition := range d.taps {
		if !d.taps[partition].caughtUp && j.reaches(d.scope, uint8(partition)) {
			return true
		}
	}
	return d.taps == nil
}

func (j *Journal) review(f engine.Feed, d *draw) {
	if behind := j.lacks(d); behind != d.behind && !d.rewinding {
		d.behind = behind
		f.Behind(d.queue, behind)
	}
}

func (j *Journal) reviewAll(f engine.Feed) {
	for _, d := range j.draws {
		j.review(f, d)
	}
}
