package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/internal/store/disk"
)

// Options configure Open.
type Options struct {
	Dir string
	// SyncInterval 0 commits a ticket once it is synced. Otherwise it commits
	// once written, and a sync follows within this time.
	SyncInterval time.Duration
	// Limit is the bytes on disk, at least MinLimit; 0 leaves it to the disk.
	Limit int64
	// Memory is the bytes for buffers, which the journals share; 0 means 64 MiB.
	// The index of queues, holds and objects comes on top.
	Memory       int64
	CompressCold bool
	Log          *slog.Logger

	// Replicated makes the store one replica of a Raft group, whose log is the
	// store's. It changes only through Save and Apply, and its journals carry no
	// records. SyncInterval then bounds the wait of what Save was not told to sync.
	Replicated bool
	// ReplicaID is recorded if the store is created, and otherwise ignored.
	ReplicaID uint64
	// Founders, if the store is created, are its voters as of index 1 and term 1.
	// Without any, it starts at index 0.
	Founders []uint64
	// KeepBytes bounds the log that Keep holds back; 0 means 256 MiB. It is at most
	// an eighth of the store's capacity.
	KeepBytes int64
	// Sharers is the number of stores on this disk, which each count on that part
	// of it for their segments and reserve. The caller divides Limit and Memory.
	Sharers int

	// For tests; zero values are the defaults.
	SegmentBytes int64
	Disk         disk.Dir // used instead of Dir, and closed with the store
	Now          func() time.Time
	Manual       bool // no goroutines: the caller runs Step, or its parts
	tune         func(*tuning)
}

// tuning is sizes that suit the store's capacity and memory.
type tuning struct {
	capacity     int64
	memory       int64
	segmentBytes int64
	keepBytes    int64
	sharers      int64
	pageWords    int
	snapshotStep int
	coldAfter    int64 // ms from a segment's seal to its compression
}

// smallSegment is the size of the first segment, and the first after a quiet time.
func (t *tuning) smallSegment() int64 { return min(256<<10, t.segmentBytes) }

// Stats is the store's size, and its work since Open.
type Stats struct {
	DiskBytes int64
	Segments  int64 // packs too
	Queues    int64
	Backlog   int64 // a message counts once for each queue that has it
	Holds     int64
	Objects   int64

	Batches      int64
	BytesWritten int64 // to the log
	Syncs        int64 // of the log
	Checkpoints  int64
	Compactions  int64
	ColdReads    int64 // messages fed from files
	Expired      int64
}

// Store is an open data directory.
type Store struct {
	// Fixed by Open.
	dir          disk.Dir
	storeID      uint64
	tuning       tuning
	limit        int64
	syncInterval time.Duration
	compressCold bool
	options      Options
	replica      *replica // nil unless replicated
	logger       *slog.Logger
	clock        func() time.Time
	opened       time.Time

	// Shared.
	catalog      catalog
	space        space
	usedIDs      atomic.Uint64
	journals     atomic.Int64
	firstJournal atomic.Pointer[Journal]
	journalsMu   sync.Mutex
	openJournals []*Journal // under journalsMu
	allowance    atomic.Int64
	bufferBytes  atomic.Int64
	full         atomic.Bool
	inUse        atomic.Bool
	closing      atomic.Bool
	_            [64]byte
	inbox        handoff[batch, *batch]
	bell         chan struct{}
	failed       chan error
	reads        chan *read
	readsDone    chan *read
	cycles       chan *cycle
	cyclesDone   chan *cycle
	stopped      chan struct{}
	workers      sync.WaitGroup
	closeOnce    sync.Once
	statsMu      sync.Mutex
	stats        Stats
	published    published

	collector collector // the collector's, during a cycle

	// Under mu, which the store's goroutine holds for each turn.
	mu sync.Mutex
	state
	feeds
	scans
	expiry
	log             segmentLog
	upkeep          upkeep
	reader          reader
	idleRead        *read
	written         []*batch // in the log, and not yet applied
	notified        []*Journal
	bulky           []*queue // may have pages to spill
	borrowed        [borrowedMost]pagePlace
	borrowedCount   uint
	changed         []*queue // since the last publishQueues
	timelineChanged bool
	nextPage        uint64
	now             int64 // monotonic ms, from 1
	wallTime        int64 // Unix ms
	alarm           int64 // of the next turn, or 0
	spaceDue        int64
	spaceChecked    int64 // counts.BytesWritten at the last look
	starved         bool  // the last write met a shortage
	saidFull        bool
	sayFullAfter    int64
	counts          Stats
	err             error
	salvage         *salvage // during verify and repair

	// Scratch, also under mu.
	targets    []*queue
	addressed  []*Journal
	spareWords [][]word
	spilled    sections
	scratch    []byte
}

// Open creates or recovers the store in a directory, and locks it.
func Open(o Options) (*Store, error) {
	s, err := recoverLocked(&o)
	if err != nil {
		return nil, err
	}
	s.begin()
	return s, nil
}

// recoverLocked is Open without starting the store. It sets o.Disk.
func recoverLocked(o *Options) (*Store, error) {
	least := int64(MinLimit)
	if o.Replicated {
		least = MinReplicaLimit
	}
	switch {
	case o.Limit != 0 && o.Limit < least:
		return nil, fmt.Errorf("store limit of %d bytes is too small to work: the least is %d MiB", o.Limit, least>>20)
	case o.SyncInterval < 0:
		return nil, fmt.Errorf("sync interval %v is negative", o.SyncInterval)
	}
	if o.Disk == nil {
		dir, err := disk.Make(o.Dir)
		if err != nil {
			return nil, fmt.Errorf("store %q: %w", o.Dir, err)
		}
		o.Disk = dir
	}
	s := newStore(*o)
	err := s.dir.Lock()
	if err == nil {
		err = s.recover()
	}
	if err != nil {
		return nil, s.abort(err)
	}
	return s, nil
}

func (s *Store) abort(err error) error {
	s.fail(err)
	return errors.Join(s.err, s.release())
}

// begin puts a recovered store to work.
func (s *Store) begin() {
	s.log.head = s.position
	if s.replica != nil {
		s.replica.recovered()
	} else {
		s.raiseUsedIDs()
	}
	s.readClock()
	s.upkeep.freed = true // nothing is known yet of the files' use
	s.upkeep.lastWrite = s.now
	s.checkSpace()
	s.startFigures()
	s.publishStats()
	if s.options.Manual {
		close(s.stopped)
	} else {
		s.start()
	}
}

func newStore(o Options) *Store {
	s := &Store{
		dir: o.Disk, limit: o.Limit, syncInterval: o.SyncInterval, compressCold: o.CompressCold,
		logger: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), clock: o.Now,
		catalog: catalog{dir: o.Disk, path: o.Dir, replica: o.Replicated},
		bell:    make(chan struct{}, 1), failed: make(chan error, 1), stopped: make(chan struct{}),
		reads: make(chan *read, 1), readsDone: make(chan *read, 1),
		cycles: make(chan *cycle, 1), cyclesDone: make(chan *cycle, 1),
		idleRead: new(read), nextPage: firstPageID, state: newState(), options: o,
	}
	if s.clock == nil {
		s.clock = time.Now
	}
	s.opened = s.clock()
	_, total, _ := s.dir.Space() // 0 if the file system does not say
	sharers := int64(max(o.Sharers, 1))
	capacity := cmp.Or(earlier(total/sharers, o.Limit), 1<<40)
	s.tuning = tuning{
		capacity:     capacity,
		memory:       cmp.Or(o.Memory, defaultMemory),
		segmentBytes: cmp.Or(o.SegmentBytes, min(max(capacity/16&^0xffff, 64<<10), 32<<20)),
		keepBytes:    min(cmp.Or(o.KeepBytes, defaultKeepBytes), capacity/8),
		sharers:      sharers,
		pageWords:    1024, snapshotStep: snapshotStep, coldAfter: 30_000,
	}
	if o.tune != nil {
		o.tune(&s.tuning)
	}
	s.space.dir, s.space.segmentBytes = s.dir, s.tuning.segmentBytes
	s.reader.catalog = &s.catalog
	s.collector = collector{store: s, reader: reader{catalog: &s.catalog}, nextPack: 1}
	s.log.run = rand.Uint32()
	return s
}

// NewID returns an ID for a queue or a hold's owner, to any goroutine. It is
// never 0, nor one that was returned before a batch that the store still has.
func (s *Store) NewID() uint64 { return s.usedIDs.Add(1) }

// Full reports, to any goroutine, that no new messages should be admitted.
// What is submitted is written all the same.
func (s *Store) Full() bool { return s.full.Load() }

// Failed yields, once, the error after which nothing commits.
func (s *Store) Failed() <-chan error { return s.failed }

// Stats is cheap, and for any goroutine.
func (s *Store) Stats() Stats {
	s.statsMu.Lock()
	defer s.statsMu.Unlock()
	return s.stats
}

func (s *Store) publishStats() {
	files, bytes := s.catalog.totals()
	c := &s.counts
	c.DiskBytes = bytes + s.upkeep.checkpointBytes + s.space.reserve.Load() + s.space.spareBytes.Load()
	c.Segments, c.Queues, c.Backlog = int64(files), int64(len(s.queueList)), s.backlog
	c.Holds, c.Objects = int64(s.holds.count), int64(len(s.objects))
	s.statsMu.Lock()
	s.stats = *c
	s.statsMu.Unlock()
}

// Close writes and syncs all that was submitted, and checkpoints. Call it after
// the loops stop. It returns the store's failure, if there was one.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		s.closing.Store(true)
		s.ring()
		<-s.stopped
		s.mu.Lock() // an Apply may be starting a read
		close(s.reads)
		close(s.cycles)
		s.mu.Unlock()
		s.workers.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.err == nil {
			if err := s.finish(); err != nil {
				s.fail(err)
			}
		}
		if err := s.release(); err != nil {
			s.fail(err)
		}
	})
	return s.err
}

func (s *Store) release() error { return errors.Join(s.closeFiles(), s.dir.Close()) }

func (s *Store) closeFiles() (err error) {
	s.catalog.unmapIdle(0)
	s.log.syncMu.Lock()
	defer s.log.syncMu.Unlock()
	for _, f := range []disk.File{s.log.file, s.log.next} {
		if f != nil {
			err = errors.Join(err, f.Close())
		}
	}
	return err
}
