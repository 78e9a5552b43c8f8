package store

import (
	"errors"
	"slices"
)

// recallsMost go to the reader at a time. Callers bound the bytes that they
// ask for, since they know their messages' sizes.
const recallsMost = 1024

// recall is a Recall on its way through the reader.
type recall struct {
	journal *Journal
	owner   uint64
	slot    uint32
	message uint64
	data    []byte
}

// Recall asks for a hold's message, so that its owner need not keep it in
// memory. It is not logged. Feed.Recalled answers it.
func (j *Journal) Recall(owner uint64, slot uint32) {
	j.addControl(control{kind: controlRecall, queue: owner, slot: slot})
}

func (s *Store) takeRecalls() []recall {
	n := min(len(s.recalls), recallsMost)
	taken := s.recalls[:n:n]
	if s.recalls = s.recalls[n:]; len(s.recalls) == 0 {
		s.recalls = nil
	}
	for i := range taken {
		taken[i].message = s.holds.get(holdKey{taken[i].owner, uint64(taken[i].slot)}).message
	}
	return taken
}

func fetchRecalls(from *reader, recalls []recall) error {
	for i := range recalls {
		if recalls[i].message == 0 {
			continue
		}
		data, err := from.blob(recalls[i].message)
		if err != nil && !errors.Is(err, errAbsent) {
			return err
		}
		recalls[i].data = slices.Clone(data)
	}
	return nil
}

func (s *Store) answerRecalls(recalls []recall) {
	for _, r := range recalls {
		b := s.block(r.journal)
		b.large = append(b.large, r.data)
		b.weight += int64(len(r.data))
		s.emit(r.journal, eventRecalled, r.owner, int64(r.slot))
	}
	clear(recalls)
}
