package store

import (
	"cmp"
	"fmt"
	"runtime"
	"time"

	"github.com/rotamq/rota/internal/store/disk"
)

// Delays, in ms.
const (
	lazySync     = 1000 // for batches that nobody waits for
	witnessAfter = 50
	retryAfter   = 100  // a shortage
	settleAfter  = 500  // before seeing whether a file's references still change
	reclaimAfter = 2000 // something was freed
	quietAfter   = 2000 // the last write
	sleepMost    = 5000 // while a deadline waits, as the clock may be set
)

// groupBytes ends a group of batches, so that steady writers cannot put off its commit.
const groupBytes = 16 << 20

func (s *Store) ring() {
	select {
	case s.bell <- struct{}{}:
	default:
	}
}

func (s *Store) start() {
	s.workers.Go(func() {
		from := reader{catalog: &s.catalog}
		for r := range s.reads {
			s.fetch(&from, r)
		}
	})
	s.workers.Go(func() {
		for cy := range s.cycles {
			s.runCycle(cy)
		}
	})
	go s.run()
}

func (s *Store) runCycle(cy *cycle) {
	s.collector.run(cy)
	s.cyclesDone <- cy
	s.ring()
}

// run is the store's goroutine. Apart from Save and Apply, it alone writes the log and changes the state.
func (s *Store) run() {
	defer close(s.stopped)
	timer := time.AfterFunc(time.Hour, s.ring)
	timer.Stop()
	defer timer.Stop()
	var alarm int64 // when the timer rings; early is harmless, so it is seldom reset
	for !s.closing.Load() {
		now, next := s.turn()
		if next != 0 && next <= now {
			runtime.Gosched()
			continue
		}
		if next != 0 && (alarm <= now || next < alarm) {
			alarm = next
			timer.Reset(time.Duration(next-now) * time.Millisecond)
		}
		<-s.bell
	}
}

// turn does all that is due, and says when to come back unrung, or 0.
func (s *Store) turn() (now, next int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, 0
	}
	s.readClock()
	if err := s.work(); err != nil {
		s.fail(err)
	}
	if s.err != nil {
		return 0, 0
	}
	s.publishStats()
	s.alarm = s.nextTurn()
	return s.now, s.alarm
}

func (s *Store) readClock() {
	now := s.clock()
	s.now, s.wallTime = now.Sub(s.opened).Milliseconds()+1, now.UnixMilli()
}

func (s *Store) work() error {
	if err := s.takeResults(); err != nil {
		return err
	}
	err := s.write()
	if err != nil && !passing(err) {
		return err
	}
	if starved := err != nil || (s.replica != nil && (s.replica.saveWaits || s.replica.applyWaits)); starved != s.starved {
		if s.starved, s.spaceDue = starved, s.now; starved {
			s.logger.Warn("store cannot write, and keeps trying", "dir", s.catalog.path, "error", cmp.Or(err, ErrShortage))
		}
	}
	if disk.NoSpace(err) && s.log.written != s.log.end {
		s.space.shed(s.log.end - s.log.written)
	}
	if s.err != nil {
		return s.err
	}
	// Full must be up to date before Busy clears.
	if s.now >= s.spaceDue && (s.spaceDue > s.now-spaceEvery || s.full.Load() || s.starved || s.counts.BytesWritten != s.spaceChecked) {
		s.checkSpace()
	}
	s.deliver()
	return s.keepUp()
}

// deliver passes on what was applied.
func (s *Store) deliver() {
	s.feedReady()
	s.startRead()
	s.publishQueues()
	s.publishStats()
	s.wakeJournals()
}

func (s *Store) takeResults() error {
	select {
	case r := <-s.readsDone:
		if err := s.finishRead(r); err != nil {
			return err
		}
	default:
	}
	select {
	case cy := <-s.cyclesDone:
		return s.finishCycle(cy)
	default:
		return nil
	}
}

// write does the turn's work on the log. After a shortage it can be called again.
func (s *Store) write() error {
	// Expiry goes first, so that no feed moves between deciding and applying it.
	if at := s.sweepAt(s.wallTime); at != 0 && at <= s.wallTime && len(s.written) == 0 {
		if b := s.sweep(s.wallTime); b != nil && s.replica != nil {
			s.replica.propose(AppendEntry(nil, Header{Time: s.wallTime}, &Proposal{body: b.sections}))
		} else if b != nil {
			if err := s.stageBatch(b); err != nil {
				return err
			}
			s.written = append(s.written, b)
		}
	}
	err := s.commit()
	if err == nil && s.log.next != nil { // a roll that met a shortage, and that no batch has resumed
		err = s.roll(0, 0)
	}
	for frames := 0; err == nil && len(s.bulky) > 0 && frames < spillFrames; frames++ {
		err = s.spill()
	}
	if err != nil && !passing(err) {
		return err
	}
	if at := s.syncAt(); at != 0 && at <= s.now {
		if err := s.sync(); err != nil {
			return err
		}
	}
	if at := s.log.witnessDue; err == nil && at != 0 && at <= s.now {
		return s.witness()
	}
	return err
}

// commit takes a group of batches through one write and at most one sync, and
// applies them. If the log runs out of space, it commits those that fit.
func (s *Store) commit() error {
	if s.replica != nil {
		if err := s.takeControls(); err != nil {
			return err
		}
		return s.log.flush()
	}
	var shortage error
	for size := 0; size < groupBytes && shortage == nil; {
		b := s.inbox.peek()
		if b == nil {
			break
		}
		if shortage = s.stageBatch(b); shortage == nil {
			s.written = append(s.written, s.inbox.pop())
			size += int(b.weight())
		} else if !passing(shortage) {
			return shortage
		}
	}
	if err := s.log.flush(); err != nil {
		return err
	}
	for _, b := range s.written {
		if b.ticket != 0 && s.syncInterval == 0 && s.log.unsyncedSince != 0 {
			if err := s.sync(); err != nil {
				return err
			}
		}
	}
	for _, b := range s.written {
		if err := s.apply(b); err != nil {
			return fmt.Errorf("applying batch %d: %w", s.index+1, err)
		}
		s.answer(b)
	}
	clear(s.written)
	s.written = s.written[:0]
	s.raiseUsedIDs()
	return shortage
}

// answer tells an applied batch's journal.
func (s *Store) answer(b *batch) {
	if j := b.journal; j != nil {
		j.out.ticket, j.out.released = max(j.out.ticket, b.ticket), j.out.released+b.weight()
		s.notify(j)
	}
	if len(b.offsets) == 0 {
		b.recycle()
	}
}

// raiseUsedIDs keeps NewID clear of IDs that callers chose themselves.
func (s *Store) raiseUsedIDs() {
	for used := s.usedIDs.Load(); used < s.highestUsed; used = s.usedIDs.Load() {
		s.usedIDs.CompareAndSwap(used, s.highestUsed)
	}
}

func (s *Store) syncAt() int64 {
	switch {
	case s.log.unsyncedSince == 0:
		return 0
	case s.syncInterval > 0:
		return s.log.unsyncedSince + s.syncInterval.Milliseconds()
	}
	return s.log.unsyncedSince + lazySync
}

func (s *Store) nextTurn() int64 {
	if s.starved {
		if s.upkeep.saving {
			return s.now
		}
		return s.now + retryAfter
	}
	if len(s.bulky) > 0 || s.inbox.peek() != nil {
		return s.now
	}
	next := earlier(earlier(s.syncAt(), s.log.witnessDue), s.upkeepAt())
	if s.full.Load() {
		next = earlier(next, s.spaceDue)
	}
	if at := s.sweepAt(s.wallTime); at != 0 {
		next = earlier(next, s.now+min(max(at-s.wallTime, 0), sleepMost))
	}
	return next
}

// fail stops the store for good.
func (s *Store) fail(err error) {
	if s.err != nil {
		return
	}
	s.err = inStore(s.catalog.path, err)
	s.failed <- s.err
}

// patiently retries a read through a shortage of descriptors or address space.
func (s *Store) patiently(read func() error) error {
	for {
		if err := read(); !passing(err) || s.closing.Load() {
			return err
		}
		time.Sleep(retryAfter * time.Millisecond)
	}
}

// finish commits what was submitted and checkpoints it, after the goroutines end.
func (s *Store) finish() error {
	s.readClock()
	select {
	case cy := <-s.cyclesDone:
		if err := s.finishCycle(cy); err != nil {
			return err
		}
	default:
	}
	err := s.commit()
	for err == nil && s.inbox.peek() != nil {
		err = s.commit()
	}
	if s.err != nil || (err != nil && !passing(err)) {
		return err
	}
	if err := s.sync(); err != nil {
		return err
	}
	if err != nil {
		return fmt.Errorf("unacknowledged changes were not written: %w", err)
	}
	u := &s.upkeep
	if u.logged == 0 && !u.saving && !u.unfinished {
		s.space.dropSpares()
		return nil
	}
	cy := &cycle{last: true, quiet: true}
	if err := s.beginCycle(cy); err != nil {
		return err
	}
	s.continueSnapshot(len(s.queueList))
	s.collector.run(cy) // without space for a checkpoint, the log still has everything
	return cy.err
}
