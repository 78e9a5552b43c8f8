package partition

import (
	"sync"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	// unappliedMost is the bytes of proposals from which more are refused.
	unappliedMost = 64 << 20
	// bufferKept is the largest buffer that is kept for reuse.
	bufferKept = 2 << 20
)

// proposals carry entries from any goroutine to a leader's.
type proposals struct {
	mu        sync.Mutex
	term      uint64 // in which they are taken, or 0
	waiting   entryList
	unapplied int // bytes, whether waiting or in the log

	taken entryList // the leader's
}

type entryList struct {
	data []byte
	ends []int
}

func (l *entryList) reset() {
	if l.data, l.ends = l.data[:0], l.ends[:0]; cap(l.data) > bufferKept {
		l.data = nil
	}
}

func (p *proposals) add(term uint64, entry []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if term != p.term || term == 0 || p.unapplied >= unappliedMost {
		return false
	}
	p.unapplied += len(entry)
	p.waiting.data = append(p.waiting.data, entry...)
	p.waiting.ends = append(p.waiting.ends, len(p.waiting.data))
	return true
}

// begin drops what waits, and takes proposals for another term, or for none.
func (p *proposals) begin(term uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.term, p.unapplied = term, 0
	p.waiting.reset()
}

// drain passes on what waits, if anything does. The entries' data lives for the call.
func (p *proposals) drain(use func([]*raftpb.Entry)) {
	p.mu.Lock()
	p.waiting, p.taken = p.taken, p.waiting
	p.mu.Unlock()
	if len(p.taken.ends) == 0 {
		return
	}
	entries, start := make([]*raftpb.Entry, len(p.taken.ends)), 0
	for i, end := range p.taken.ends {
		entries[i], start = &raftpb.Entry{Data: p.taken.data[start:end]}, end
	}
	use(entries)
	p.taken.reset()
}

func (p *proposals) applied(entries []*raftpb.Entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range entries {
		if !changesMembers(e) {
			p.unapplied -= len(e.Data)
		}
	}
}
