package store

import "sort"

// This file decides how much of the applied log a replica keeps for followers that are behind.

// Keep holds back the segments with the entries from this index on, for followers
// that lack them: up to Options.KeepBytes and 262,144 entries, or half a segment
// while the store is full. It is cheap. Until the first call, all are wanted.
func (s *Store) Keep(from uint64) {
	if r := s.replica; r.keep.Swap(from) != from && r.holding.Load() {
		s.ring()
	}
}

// keptFrom gives the first entry that must stay in its segment.
func (s *Store) keptFrom() uint64 {
	r, l := s.replica, &s.replica.entries
	if len(l.refs) == 0 {
		return s.index + 1
	}
	from, limit := r.keep.Load(), s.tuning.keepBytes
	if s.full.Load() {
		limit = min(limit, s.tuning.segmentBytes/2)
	}
	for _, sn := range r.snapshots {
		from = min(from, sn.Metadata.GetIndex()+1)
	}
	floor := l.refs[len(l.refs)-1].through - limit
	within := sort.Search(len(l.refs), func(i int) bool { return l.refs[i].through > floor })
	return min(max(from, l.base+1+uint64(within)), s.index+1)
}

// placeOf gives the place of an entry's frame, or the synced end of the log for the next entry.
func (s *Store) placeOf(index uint64) logPlace {
	if l := &s.replica.entries; index <= l.last() {
		return logPlace{l.at(index).file.number, l.at(index).offset}
	}
	return logPlace{s.log.id.number, s.log.synced}
}

// reviewSpared asks for a cycle once a segment that the last one spared may go.
func (s *Store) reviewSpared() {
	if r := s.replica; r.holding.Load() && s.placeOf(s.keptFrom()).segment > r.heldAt {
		r.holding.Store(false)
		s.upkeep.freed = true
	}
}

// forgetCollected drops the entries up to the last whose segment went in a cycle.
func (s *Store) forgetCollected(cy *cycle) {
	l := &s.replica.entries
	through := min(max(s.index, entriesSpare)-entriesSpare, min(cy.keptFrom, s.keptFrom())-1)
	s.catalog.mu.Lock()
	for index := cy.keptFrom - 1; index > max(through, l.base); index-- {
		if l.at(index).file.retired {
			through = index
		}
	}
	s.catalog.mu.Unlock()
	l.forget(through)
}
