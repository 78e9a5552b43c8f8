package store

import "context"

// Report describes a store as Inspect, Verify or Repair found it.
type Report struct {
	Files       []FileInfo
	Queues      []QueueInfo
	Objects     []ObjectInfo // from Inspect only
	ObjectCount int
	Holds       int
	Index       uint64       // of the last batch that is applied
	Replica     *ReplicaInfo // nil for a single node's store

	Damage []*DamageError
	// What the damage takes with it.
	LostCheckpoint   bool        // and so everything from before the oldest segment
	LostTail         bool        // an unknown number of the last batches
	LostBatches      int64       // whose changes are undone
	LostInBatches    int64       // messages and values that those brought
	LostMessages     []QueueInfo // Messages counts the lost ones
	LostObjects      []string
	LostHeldMessages int64

	Originals string // the directory in which Repair kept the files that it replaced
}

// ReplicaInfo describes a replica's place in its Raft group.
type ReplicaInfo struct {
	ID, Term, Vote, LastIndex uint64
	Voters, Learners          []uint64
}

// FileInfo describes a segment or pack.
type FileInfo struct {
	Name       string
	Bytes      int64
	Items      int64 // messages, values and index pages, live or not
	Compressed bool
}

// QueueInfo describes a queue.
type QueueInfo struct {
	ID         uint64
	Definition string
	Messages   int64
}

// ObjectInfo describes an object.
type ObjectInfo struct {
	Key   string
	Bytes int64
}

// Progress hears how many bytes of a long task are done. total is 0 if unknown.
type Progress func(done, total int64)

// meter reports progress, and ends the work when its context does.
type meter struct {
	ctx         context.Context
	progress    Progress // may be nil
	done, total int64
	reported    int64
	passes      int64 // over the files; 0 means one
}

func (m *meter) add(bytes int64) error {
	if m.done += bytes; m.progress != nil && m.done-m.reported >= 1<<20 {
		m.reported = m.done
		m.progress(m.done, m.total)
	}
	return m.ctx.Err()
}

// finish reports that nothing is left.
func (m *meter) finish() {
	if m.progress != nil {
		m.progress(m.total, m.total)
	}
}
