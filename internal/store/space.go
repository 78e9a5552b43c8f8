package store

import (
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/rotamq/rota/internal/store/disk"
)

const (
	// MinLimit is the smallest Options.Limit that leaves room to work.
	MinLimit = 8 << 20
	// MinReplicaLimit is MinLimit for a replicated store, which is one of several.
	MinReplicaLimit = 1 << 20

	largestMessage = 256 << 20
	sparesMost     = 3
	sayFullEvery   = 10_000 // ms
	spaceEvery     = 100    // ms between looks at the disk, while writing or full
)

// space holds the disk that the store has and does not use: the reserve file,
// which is given up when something else fills the disk, and spare segments.
type space struct {
	dir          disk.Dir
	segmentBytes int64

	mu     sync.Mutex // held through slow calls; the counters need no lock
	spares []string

	spareBytes, reserve atomic.Int64
}

// keepSpare takes a segment that nothing refers to, if it can use it.
func (sp *space) keepSpare(f *dataFile) bool {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if f.kind != kindLog || f.size != sp.segmentBytes || len(sp.spares) == sparesMost {
		return false
	}
	sp.spares = append(sp.spares, f.name())
	sp.spareBytes.Add(f.size)
	return true
}

// takeSpare returns a spare that no backup is reading, or a nil file.
func (sp *space) takeSpare() (string, disk.File) {
	for name := sp.popSpare(); name != ""; name = sp.popSpare() {
		if f, err := sp.dir.Claim(name); err == nil {
			return name, f
		}
		_ = sp.dir.Remove(name) // or the next Open will
	}
	return "", nil
}

func (sp *space) popSpare() (name string) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if n := len(sp.spares); n > 0 {
		name, sp.spares = sp.spares[n-1], sp.spares[:n-1]
		sp.spareBytes.Add(-sp.segmentBytes)
	}
	return name
}

func (sp *space) dropSpares() {
	for name := sp.popSpare(); name != ""; name = sp.popSpare() {
		_ = sp.dir.Remove(name) // or the next Open will
	}
}

// shed tries to free size bytes for a write that found the disk full. It keeps
// the reserve if that would not be enough, as it is then of more use later.
func (sp *space) shed(size int64) {
	sp.dropSpares()
	free, _, _ := sp.dir.Space()
	const slack = 16 << 10 // for rounding, and the file system's own blocks
	if need := max(size-free, 0); need <= sp.reserve.Load() {
		_ = sp.resizeReserve(max(sp.reserve.Load()-need-slack, 0))
	}
}

func (sp *space) resizeReserve(size int64) error {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	f, err := sp.dir.Open(reserveName)
	if errors.Is(err, fs.ErrNotExist) {
		f, err = sp.dir.Create(reserveName)
	}
	if err != nil {
		return err
	}
	if size >= 0 {
		err = f.Resize(size)
	}
	size, sizeErr := f.Size()
	sp.reserve.Store(size)
	return errors.Join(err, sizeErr, f.Close())
}

// checkSpace sets Full, early enough for all that was admitted before.
func (s *Store) checkSpace() {
	s.spaceDue, s.spaceChecked = s.now+spaceEvery, s.counts.BytesWritten
	t := &s.tuning
	_, used := s.catalog.totals()
	checkpoint := s.upkeep.checkpointBytes
	// The next segment, a pack, a checkpoint and the batches in transit.
	journals := max(s.journals.Load(), 1)
	headroom := 2*t.segmentBytes + checkpoint + journals*t.allowance(journals)
	reserve := min(max(used/4, min(1<<20/t.sharers, t.segmentBytes)), 2*t.segmentBytes) + checkpoint
	used += checkpoint + reserve

	full, cause := s.starved, "a write is waiting for space"
	if s.limit > 0 {
		if used+headroom > s.limit {
			full, cause = true, "its limit is reached"
		}
		if used+headroom+s.space.spareBytes.Load() > s.limit+t.segmentBytes {
			s.space.dropSpares()
		}
	}
	have := s.space.reserve.Load()
	if free, total, err := s.dir.Space(); err == nil && total > 0 {
		if free+s.space.spareBytes.Load()+have < reserve+t.sharers*headroom+min(largestMessage, total/8) {
			full, cause = true, "the disk is nearly full"
		}
		if (have < reserve-reserve/4 && free > reserve+headroom) || (have > 2*reserve && !full) {
			_ = s.space.resizeReserve(reserve) // a failure shows as a full disk soon enough
		}
	}
	if s.full.Swap(full) != full && full {
		s.upkeep.freed = true // compaction now settles for less
	}
	// A store at its limit can flip many times a second.
	if full && !s.saidFull && s.now >= s.sayFullAfter {
		s.saidFull, s.sayFullAfter = true, s.now+sayFullEvery
		s.logger.Warn("store is full, and refuses new messages until space returns", "dir", s.catalog.path, "cause", cause)
	} else if !full && s.saidFull {
		s.saidFull = false
		s.logger.Info("store has space again", "dir", s.catalog.path)
	}
}
