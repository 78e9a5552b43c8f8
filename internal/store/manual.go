package store

import "errors"

// This file drives a store with Options.Manual, so that a seed can decide the order of all work.

// Turn does the work of the store's goroutine that is due by Options.Now: journals'
// calls, expiry, lazy syncs and upkeep. It reports whether more is due at once.
func (s *Store) Turn() bool {
	now, next := s.turn()
	return next != 0 && next <= now
}

// RunReader does the read that a turn asked for, if any. The next turn takes the result.
func (s *Store) RunReader() bool {
	select {
	case r, ok := <-s.reads:
		if ok {
			s.fetch(&reader{catalog: &s.catalog}, r)
		}
		return ok
	default:
		return false
	}
}

// RunCollector is RunReader for a checkpoint and compaction.
func (s *Store) RunCollector() bool {
	select {
	case cy, ok := <-s.cycles:
		if ok {
			s.runCycle(cy)
		}
		return ok
	default:
		return false
	}
}

// Step is Turn, RunReader and RunCollector. It reports whether another has work at once.
func (s *Store) Step() bool {
	more, read, collected := s.Turn(), s.RunReader(), s.RunCollector()
	return more || read || collected
}

var errAbandoned = errors.New("abandoned")

// Abandon closes any store as a killed process would: without a sync or a checkpoint.
func (s *Store) Abandon() {
	s.mu.Lock()
	s.fail(errAbandoned)
	s.mu.Unlock()
	_ = s.Close()
}
