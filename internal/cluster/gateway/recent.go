package gateway

// A message that several of a node's groups want is sent once, and then named
// by its place among the recent ones. Both sides keep the same list.
const (
	recentMax      = 4096
	recentBytesMax = 4 << 20 // but always the newest
)

type recent struct {
	ring           []remembered // by number
	added, dropped uint64
	bytes          int
}

type remembered struct {
	size   int
	serial uint64 // the sender's side
	data   []byte // the receiver's
}

// add returns the new message's place, after it has dropped those that must go.
func (r *recent) add(size int, drop func(*remembered)) *remembered {
	if r.ring == nil {
		r.ring = make([]remembered, recentMax)
	}
	for ; r.dropped < r.added && (r.added-r.dropped == recentMax || r.bytes+size > recentBytesMax); r.dropped++ {
		old := &r.ring[r.dropped%recentMax]
		r.bytes -= old.size
		drop(old)
	}
	place := &r.ring[r.added%recentMax]
	place.size = size
	r.added++
	r.bytes += size
	return place
}

// back returns the message added that many before the next, or nil.
func (r *recent) back(distance uint64) []byte {
	if distance == 0 || distance > r.added-r.dropped {
		return nil
	}
	return r.ring[(r.added-distance)%recentMax].data
}
