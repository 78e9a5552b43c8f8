package shard

// service is the number of this package's posts. A post is a byte that says whether
// its sender has a full replica, and then frames: a kind, a partition, the pipe's
// ID, the offset of the data, how much the sender has received (8 bytes each),
// the size of the data (4), and the data.
const service = 20

const frameHeaderSize = 30

type frameKind uint8

const (
	frameToLeader frameKind = iota // the first of a pipe has no data, and is repeated until it is answered
	frameToStream
	frameEnd // from a leader that does not have the pipe
)

type frame struct {
	kind             frameKind
	partition        uint8
	pipe             uint64
	offset, received uint64
	data             []byte
}

func (f *frame) append(dst []byte) []byte {
	dst = append(dst, byte(f.kind), f.partition)
	dst = le.AppendUint64(le.AppendUint64(le.AppendUint64(dst, f.pipe), f.offset), f.received)
	return append(le.AppendUint32(dst, uint32(len(f.data))), f.data...)
}

func cutFrame(data []byte) (f frame, rest []byte, ok bool) {
	if len(data) < frameHeaderSize {
		return f, nil, false
	}
	end := frameHeaderSize + int(le.Uint32(data[26:]))
	if len(data) < end {
		return f, nil, false
	}
	return frame{
		frameKind(data[0]), data[1], le.Uint64(data[2:]), le.Uint64(data[10:]), le.Uint64(data[18:]), data[frameHeaderSize:end],
	}, data[end:], true
}

// A pipe is one end of the flow of items between a stream and a leader. Within a
// node the router hands out over directly. Between nodes it goes in frames, a
// window at a time, since all posts to a node share the link's room with the leases.
type pipe struct {
	id   uint64
	node uint64 // at the other end

	out     []byte
	outAt   int    // what comes before has been sent
	partial []byte // the beginning of an item

	sent, acknowledged uint64
	received, reported uint64
	mustSpeak          bool
	silentTicks        int
}

func (p *pipe) backlog() int { return len(p.out) - p.outAt }

// speak appends a frame to a post, if one is due.
func (p *pipe) speak(dst []byte, kind frameKind, partition uint8, window int) []byte {
	size := min(p.backlog(), window-int(p.sent-p.acknowledged))
	if size <= 0 && !p.mustSpeak && int(p.received-p.reported) < window/4 {
		return dst
	}
	f := frame{kind, partition, p.id, p.sent, p.received, p.out[p.outAt : p.outAt+size]}
	dst = f.append(dst)
	p.sent, p.reported, p.mustSpeak = p.sent+uint64(size), p.received, false
	switch p.outAt += size; {
	case p.backlog() == 0:
		p.out, p.outAt = emptied(p.out), 0
	case p.outAt > p.backlog():
		p.out, p.outAt = p.out[:copy(p.out, p.out[p.outAt:])], 0
	}
	return dst
}

// An itemTaker takes the items that come out of a pipe. They die with the call.
type itemTaker interface{ take(item) }

// hear reports false if a frame before this one was lost.
func (p *pipe) hear(f *frame, taker itemTaker) bool {
	if f.offset != p.received || f.received < p.acknowledged || f.received > p.sent {
		return false
	}
	p.received, p.acknowledged, p.silentTicks = p.received+uint64(len(f.data)), f.received, 0
	if len(p.partial) == 0 {
		p.partial = append(p.partial, takeItems(f.data, taker)...)
		return true
	}
	p.partial = append(p.partial, f.data...)
	if rest := takeItems(p.partial, taker); len(rest) < len(p.partial) {
		p.partial = append(emptied(p.partial), rest...)
	}
	return true
}

// handOver is speak and hear within a node.
func (p *pipe) handOver(taker itemTaker) {
	takeItems(p.out, taker)
	p.out = emptied(p.out)
}

func takeItems(data []byte, taker itemTaker) (rest []byte) {
	for {
		var it item
		if it, data = cutItem(data); it == nil {
			return data
		}
		taker.take(it)
	}
}
