package shard

import "github.com/rotamq/rota/engine"

// pollBytes of events end a Poll.
const pollBytes = 1 << 20

// Poll implements engine.Journal. f must be an engine.ClusterFeed.
func (j *Journal) Poll(f engine.Feed) {
	j.takeUpEpoch()
	j.collect()
	j.learn()
	j.answerRewinds(f)
	j.commit(f, j.passed)
	for size := 0; size < pollBytes && len(j.blocks) > 0; {
		it, rest := cutItem(j.blocks[0][j.blockAt:])
		j.handle(f, it)
		if size, j.blockAt = size+len(it), j.blockAt+len(it); len(rest) == 0 {
			j.spareBlocks = append(j.spareBlocks, emptied(j.blocks[0]))
			j.blocks, j.blockAt = dropFirst(j.blocks, 1), 0
		}
	}
	j.finishScans(f)
	if len(j.blocks) > 0 {
		j.wake()
	}
}

func (j *Journal) commit(f engine.Feed, ticket uint64) {
	if ticket > j.committed {
		j.committed = ticket
		f.Committed(ticket)
	}
}

func (j *Journal) handle(f engine.Feed, it item) {
	to, b := it.address(), it.body()
	if int(to.partition) >= len(j.routes) {
		return
	}
	switch partition := to.partition; to.kind {
	case itemMessage:
		j.fed(f, partition, &b)
	case itemCommitted:
		j.commit(f, b.number())
	case itemOpened:
		j.opened(partition, b.number(), b.number())
	case itemBehind:
		j.setBehind(f, partition, b.number(), b.flag())
	case itemExpired:
		f.Expired(b.number(), int64(b.number()))
	case itemLapsed:
		f.Lapsed(b.number())
	case itemScanned:
		j.scanned(partition, &b)
	case itemScanEnded:
		j.scanEnded(partition, b.number(), b.number(), b.flag())
	case itemRecalled:
		j.recalls.answer(f, b.number(), b.optional())
	case itemRefused:
		f.(engine.ClusterFeed).Refused(b.number())
	case itemDeleted:
		f.Deleted(b.number(), int64(b.number()))
	case itemUp:
		j.pipeUp(f, partition, b.number(), b.flag())
	case itemRipe:
		j.routes[partition].ripe = true
		j.openTaps(partition)
	case itemDown:
		j.pipeDown(f, partition)
	}
}

// pipeUp tells the new pipe all that the journal is reading.
func (j *Journal) pipeUp(f engine.Feed, partition uint8, pipe uint64, led bool) {
	r := &j.routes[partition]
	if r.pipe, r.led = pipe, led; r.part != nil {
		r.part.pipe = pipe
	}
	j.openTaps(partition)
	j.resendRecalls(partition)
	j.resendScans(partition)
	j.reviewAll(f)
}

func (j *Journal) pipeDown(f engine.Feed, partition uint8) {
	r := &j.routes[partition]
	led := r.led
	j.closeTaps(partition)
	j.interruptScans(partition)
	if *r = (route{part: r.part}); r.part != nil {
		r.part.controls = r.part.controls[:0]
	}
	if led {
		f.(engine.ClusterFeed).Moved()
	}
	j.reviewAll(f)
}
