package store

// upkeep decides when the collector runs. It belongs to the store's goroutine.
type upkeep struct {
	generation uint64 // of the latest snapshot
	snapshot   snapshot
	cycle      *cycle // while saving or running
	saving     bool

	// Since the latest snapshot; the first two run on if it needed no checkpoint.
	logged int64 // bytes
	work   int64 // IDs added to queues, which a few bytes can make many of
	freed  bool  // some blob may have lost its last reference

	checkpointBytes int64
	checkpointAt    int64 // monotonic ms
	cost            int64 // ms that the last cycle took
	due             int64 // monotonic ms; 0 = never
	lastWrite       int64 // monotonic ms; 0 once the quiet after it was dealt with
	untidy          bool  // something was freed since the last quiet
	unfinished      bool  // the last cycle failed to write its checkpoint
}

// snapshotStep is how many queues are copied between two commits.
const snapshotStep = 2048

// Bytes of checkpoint for each ms, which pace the work on a large, nearly idle store.
const (
	snapshotRate   = 1000 // to look for free space
	checkpointRate = 100  // to take back less space than the checkpoint itself has
)

// keepUp starts or continues a cycle, if one is due.
func (s *Store) keepUp() error {
	u := &s.upkeep
	if u.cycle == nil && s.log.written == s.log.end && len(s.written) == 0 {
		if err := s.considerCycle(); err != nil {
			return err
		}
	}
	if u.saving && s.continueSnapshot(s.tuning.snapshotStep) {
		u.saving = false
		s.cycles <- u.cycle
	}
	return nil
}

func (s *Store) considerCycle() error {
	u, t := &s.upkeep, &s.tuning
	files, _ := s.catalog.totals()
	if s.replica != nil {
		s.reviewSpared()
	}
	u.untidy = u.untidy || u.freed
	if u.freed && files > 1 {
		wait := max(reclaimAfter, 20*u.cost, u.checkpointBytes/snapshotRate)
		if s.full.Load() {
			wait = max(spaceEvery/2, u.cost)
		}
		u.due = earlier(u.due, s.now+wait)
	}
	// Both bound the replay after a crash, and keep checkpoints a small part of the work.
	needed := u.logged >= max(t.segmentBytes, 2*u.checkpointBytes) || u.work >= 1<<22+u.checkpointBytes
	due := needed || (u.due != 0 && s.now >= u.due)

	quiet := u.lastWrite == 0
	if !quiet && s.now >= u.lastWrite+quietAfter {
		quiet, due = true, due || s.space.spareBytes.Load() > 0
		s.shedBuffers()
		if s.recent.trim(0); s.replica != nil {
			s.replica.entries.uncache(0)
		}
		// A large segment must be sealed before its space can come back.
		if u.untidy && s.log.segment.size > t.smallSegment() {
			due = true
			if err := s.roll(t.smallSegment(), 0); err != nil && !passing(err) {
				return err
			}
		}
		u.lastWrite, u.untidy = 0, false
	}
	if !due || s.log.written != s.log.end || s.log.sealAt != 0 {
		return nil
	}
	return s.beginCycle(&cycle{
		full: s.full.Load(), quiet: quiet, optional: !needed && !u.unfinished,
		oldBytes: u.checkpointBytes, tooSoonBy: u.checkpointAt + u.checkpointBytes/checkpointRate - s.now,
	})
}

func (s *Store) beginCycle(cy *cycle) error {
	if err := s.sync(); err != nil {
		return err
	}
	s.beginSnapshot()
	u := &s.upkeep
	cy.snapshot, cy.wallTime = &u.snapshot, s.wallTime
	u.cycle, u.saving = cy, true
	cy.logged, cy.work = u.logged, u.work
	u.logged, u.work, u.freed, u.due = 0, 0, false, 0
	return nil
}

func (s *Store) finishCycle(cy *cycle) error {
	u := &s.upkeep
	u.cycle, u.cost, u.unfinished = nil, cy.took.Milliseconds(), cy.checkpointBytes == 0 && !cy.skipped
	if cy.skipped {
		u.logged, u.work = u.logged+cy.logged, u.work+cy.work
	} else if !u.unfinished {
		u.checkpointBytes, u.checkpointAt = cy.checkpointBytes, s.now
		s.counts.Checkpoints++
		s.counts.Compactions += cy.compactions
	}
	if s.replica != nil {
		s.forgetCollected(cy)
	}
	if cy.again != 0 {
		u.due = s.now + max(cy.again, u.cost)
	}
	if cy.quiet {
		u.snapshot, s.collector.buffer = snapshot{}, nil
	}
	s.spaceDue = s.now
	return cy.err
}

// upkeepAt gives the time at which keepUp next has something to do, or 0.
func (s *Store) upkeepAt() int64 {
	u := &s.upkeep
	switch {
	case u.saving:
		return s.now
	case u.cycle != nil:
		return 0
	case u.lastWrite != 0:
		return earlier(u.due, u.lastWrite+quietAfter)
	}
	return u.due
}
