package shard

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rotamq/rota/internal/store"
)

type questionKind uint8

const (
	askStats questionKind = iota
	askHolds
	askMessage
)

// A question and its reply travel as JSON.
type question struct {
	Kind   questionKind
	Owners []uint64 `json:",omitempty"`
	Slot   uint32   `json:",omitempty"`
}

type reply struct {
	Stats map[uint64]store.QueueStats `json:",omitempty"`
	Holds []store.HoldInfo            `json:",omitempty"`
	Data  []byte                      `json:",omitempty"`
	Error string                      `json:",omitempty"`
}

// A query is a question on its way to one partition.
type query struct {
	question []byte
	// strict sends it after a barrier on the same pipe, which brings the
	// fences and proves that the other end still leads.
	strict bool
	reply  chan []byte // gets nil if the lease is lost

	// The router's.
	after  uint64 // parts of the stream
	serial uint64 // 0 until it is sent
}

// ask returns a reply from each of the streams' partitions.
func (s *Store) ask(ctx context.Context, streams []*stream, q question) ([]reply, error) {
	encoded, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	queries := make([]*query, len(streams))
	for i := range queries {
		queries[i] = &query{question: encoded, strict: q.Kind != askStats, reply: make(chan []byte, 1)}
	}
	if q.Kind != askStats && s.epoch() == 0 {
		return nil, ErrNoLease
	}
	s.call(func() {
		for i, st := range streams {
			st.queries = append(st.queries, queries[i])
			if st.schedule(queries[i]); st.epoch == 0 {
				st.failQueries()
			}
		}
	})
	replies := make([]reply, len(streams))
	for i, st := range streams {
		if err := s.await(ctx, queries[i], &replies[i]); err != nil {
			s.call(func() {
				for i, st := range streams {
					st.queries = slices.DeleteFunc(st.queries, func(q *query) bool { return q == queries[i] })
				}
			})
			return nil, fmt.Errorf("reading partition %d: %w", st.partition, err)
		}
	}
	return replies, nil
}

func (s *Store) await(ctx context.Context, q *query, r *reply) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s.closing:
		return errClosed
	case encoded := <-q.reply:
		if encoded == nil {
			return ErrNoLease
		}
		if err := json.Unmarshal(encoded, r); err != nil || r.Error == "" {
			return err
		}
		return fmt.Errorf("its leader says: %s", r.Error)
	}
}

// schedule is for a new query, or a new pipe.
func (st *stream) schedule(q *query) {
	if q.strict {
		st.addBarrier()
	}
	q.after, q.serial = st.submitted, 0
}

func (st *stream) sendQueries() {
	for _, q := range st.queries {
		if q.serial == 0 && q.after <= st.done {
			st.serial++
			q.serial = st.serial
			st.write(itemQuery, q.question, q.serial)
		}
	}
}

func (st *stream) replied(serial uint64, encoded *body) {
	if i := slices.IndexFunc(st.queries, func(q *query) bool { return q.serial == serial }); i >= 0 {
		st.queries[i].reply <- bytes.Clone(*encoded)
		st.queries = slices.Delete(st.queries, i, i+1)
	}
}

// failQueries ends those that need the lease.
func (st *stream) failQueries() {
	st.queries = slices.DeleteFunc(st.queries, func(q *query) bool {
		if q.strict {
			q.reply <- nil
		}
		return q.strict
	})
}

// startQuery reads on a goroutine of its own, since that may wait for the disk.
func (g *guest) startQuery(serial uint64, encoded []byte) {
	g.readers.Go(func() {
		r, err := read(g.replica, encoded)
		if err != nil {
			r = reply{Error: err.Error()}
		}
		encoded, _ := json.Marshal(r) // every reply can be encoded
		g.store.call(func() { g.write(itemReply, 0, encoded, serial) })
	})
}

func read(replica *store.Store, encoded []byte) (r reply, err error) {
	var q question
	if err := json.Unmarshal(encoded, &q); err != nil {
		return r, err
	}
	switch {
	case q.Kind == askStats:
		r.Stats = replica.QueueStats()
	case q.Kind == askHolds:
		r.Holds, err = replica.HoldsOf(q.Owners...)
	case q.Kind == askMessage && len(q.Owners) == 1:
		_, r.Data, _, err = replica.ReadHold(q.Owners[0], q.Slot)
	default:
		err = fmt.Errorf("a question of kind %d is not known", q.Kind)
	}
	return r, err
}
