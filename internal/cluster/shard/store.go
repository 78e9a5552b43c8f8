package shard

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/store"
)

// Errors of the blocking calls, beside the context's.
var (
	// ErrNoLease leaves it open whether a write was applied.
	ErrNoLease = errors.New("this node has no lease")
	errClosed  = errors.New("this node is stopping")
)

const (
	defaultMemory = 16 << 20
	allowanceMin  = 256 << 10
)

// Replicas is a partition.Set.
type Replicas interface {
	Leader(partition uint8) uint64
	Propose(partition uint8, term uint64, entry []byte) bool
	Full() bool
}

// Posts is a link.Mesh.
type Posts interface {
	Post(to uint64, service uint8, payload []byte) bool
	OnPost(service uint8, handle func(from uint64, payload []byte))
}

// Options configure a Store.
type Options struct {
	Self       uint64 // this node's ID
	Partitions int
	Replicas   Replicas
	// Epoch is the catalog's, and Leases is meta.Group.Leases. Neither is called before Start.
	Epoch  func() uint64
	Leases func() *meta.Leases
	// Memory is the bytes for batches that await their answers; 0 means 16 MiB.
	Memory int64
	Log    *slog.Logger
}

// A Store is an engine.Store, and the partition.Observer of this node's replicas.
type Store struct {
	options Options

	started   atomic.Bool
	full      atomic.Bool
	allowance atomic.Int64 // of each journal
	ids       idSource
	places    sharedPlaces

	bell      chan struct{}
	closing   chan struct{}
	closeOnce sync.Once
	running   sync.WaitGroup

	inboxMu sync.Mutex
	inbox   inbox

	mu     sync.Mutex // held for each of the router's turns
	router router
}

// New returns a Store whose journals wait for Start.
func New(options Options) *Store {
	options.Memory = cmp.Or(options.Memory, defaultMemory)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	s := &Store{options: options, bell: make(chan struct{}, 1), closing: make(chan struct{})}
	s.places.owners = make(map[uint64]slotPlaces)
	s.router.init(s)
	return s
}

// Start comes before that of the replicas.
func (s *Store) Start(mesh Posts) {
	s.router.mesh = mesh
	s.started.Store(true)
	mesh.OnPost(service, func(from uint64, payload []byte) {
		s.tell(func(in *inbox) { in.posts = append(in.posts, post{from, payload}) })
	})
	s.running.Go(s.run)
}

// Close comes after the loops have stopped, and after that of the replicas.
func (s *Store) Close() {
	s.closeOnce.Do(func() { close(s.closing) })
	s.running.Wait()
}

func (s *Store) epoch() uint64 {
	if !s.started.Load() {
		return 0
	}
	return s.options.Epoch()
}

func (s *Store) ring() {
	select {
	case s.bell <- struct{}{}:
	default:
	}
}

// tell adds to the router's inbox.
func (s *Store) tell(add func(*inbox)) {
	s.inboxMu.Lock()
	add(&s.inbox)
	s.inboxMu.Unlock()
	s.ring()
}

// call has the router run f, after the batches that were submitted before.
func (s *Store) call(f func()) {
	s.tell(func(in *inbox) { in.calls = append(in.calls, f) })
}

// has is false only on a node that is about to stop, as its cluster has more partitions than it expected.
func (s *Store) has(partition uint8) bool { return int(partition) < s.options.Partitions }

// Lead implements partition.Observer.
func (s *Store) Lead(partition uint8, term uint64, replica *store.Store) {
	if !s.has(partition) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.router.leaders[partition] = newLeader(&s.router, partition, term, replica)
	s.ring()
}

// Applied implements partition.Observer.
func (s *Store) Applied(partition uint8, results []store.Result) {
	if !s.has(partition) {
		return
	}
	s.tell(func(in *inbox) {
		for _, result := range results {
			result.RefusedOwners, result.Deleted = slices.Clone(result.RefusedOwners), slices.Clone(result.Deleted)
			in.results = append(in.results, appliedEntry{partition, result})
		}
	})
}

// Unlead implements partition.Observer.
func (s *Store) Unlead(partition uint8) {
	if !s.has(partition) {
		return
	}
	s.mu.Lock()
	l := s.router.leaders[partition]
	if l != nil {
		s.turn() // passes on the last results
		s.router.leaders[partition] = nil
		l.resign()
	}
	s.mu.Unlock()
	if s.ring(); l != nil {
		l.readers.Wait()
	}
}

// LeaderChanged implements partition.Observer.
func (s *Store) LeaderChanged(uint8) { s.ring() }

// NewJournal returns a *Journal.
func (s *Store) NewJournal(wake func()) engine.Journal {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &s.router
	j := newJournal(s, uint16(len(r.journals)), wake)
	r.journals = append(r.journals, j)
	s.allowance.Store(max(s.options.Memory/int64(len(r.journals)), allowanceMin))
	s.places.add(j)
	for _, st := range r.streams {
		st.introduce(j)
	}
	s.ring()
	return j
}

// Full reports that a node in reach has a full replica.
func (s *Store) Full() bool { return s.full.Load() }

// Partitions is their number.
func (s *Store) Partitions() int { return s.options.Partitions }

// Led lists the partitions that this node leads.
func (s *Store) Led() (partitions []uint8) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.router.leaders {
		if l != nil {
			partitions = append(partitions, l.partition)
		}
	}
	return partitions
}

// Owners lists those with holds in a partition, if this node leads it.
func (s *Store) Owners(partition uint8) (owners []uint64) {
	s.readLed(partition, func(replica *store.Store) { owners = replica.Owners() })
	return owners
}

// Queues lists a partition's queues, if this node leads it.
func (s *Store) Queues(partition uint8) (queues []uint64) {
	s.readLed(partition, func(replica *store.Store) {
		for queue := range replica.QueueStats() {
			queues = append(queues, queue)
		}
	})
	slices.Sort(queues)
	return queues
}

func (s *Store) readLed(partition uint8, read func(*store.Store)) {
	s.mu.Lock()
	l := s.router.leaders[partition]
	if l != nil {
		l.readers.Add(1)
		defer l.readers.Done()
	}
	s.mu.Unlock()
	if l != nil {
		read(l.replica)
	}
}
