package store

// keptBytes of idle buffers stay in a pool, so that a message now and then allocates nothing.
const keptBytes = 64 << 10

// shedBuffers lets go of what a busy time left in the pools. It is for the
// store's goroutine, once the log has gone quiet.
func (s *Store) shedBuffers() {
	if len(s.log.staged) == 0 && cap(s.log.staged) > keptBytes {
		s.log.staged = nil
	}
	if r := s.idleRead; r != nil {
		r.feeds, r.scans = messageRead{}, messageRead{}
	}
	s.journalsMu.Lock()
	defer s.journalsMu.Unlock()
	for _, j := range s.openJournals {
		for j.blocks.bytes.Load() > keptBytes && j.blocks.idle.peek() != nil {
			j.blocks.get()
		}
		j.quiet.Store(true)
	}
}

// shedBatches is the loop's part of that, at its next Poll.
func (j *Journal) shedBatches() {
	j.quiet.Store(false)
	for class := dataClasses - 1; class >= 0 && j.batches.bytes.Load() > keptBytes; {
		if j.batches.pop(class) == nil {
			class--
		}
	}
}
