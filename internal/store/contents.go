package store

import (
	"cmp"
	"errors"
	"slices"
)

// Queues visits the recovered queues, with the marks that their messages may
// have. Like Objects and Holds it is for use before any journal is, as it holds
// up commits; slices live for the call.
func (s *Store) Queues(visit func(queue uint64, definition []byte, marks uint8) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.startExpiry()
	for _, q := range slices.SortedFunc(slices.Values(s.queueList), func(a, b *queue) int { return cmp.Compare(a.id, b.id) }) {
		var marks uint8
		for i := range q.pages {
			marks |= q.pages[i].marks
		}
		if err := visit(q.id, q.definition, marks); err != nil {
			return err
		}
	}
	return nil
}

// Objects visits the recovered objects, in any order.
func (s *Store) Objects(visit func(key, value []byte) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reader.session(func() error {
		for _, o := range s.objectsByValue() {
			value, err := s.reader.need(o.value)
			if err == nil {
				s.scratch = append(s.scratch[:0], o.key...)
				err = visit(s.scratch, value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Holds visits the recovered holds, in any order, with the size of each one's
// message. message is nil unless there is one and the owner is a queue: the
// others are neither read nor verified before a Recall.
func (s *Store) Holds(visit func(owner uint64, slot uint32, note uint64, size int, message []byte) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	holds := s.holdsByMessage()
	pass := func(r *reader) error {
		return r.session(func() error {
			for _, h := range holds {
				if ofQueue := s.queues[h.owner] != nil; ofQueue == r.sizesOnly {
					continue
				}
				var message []byte
				var err error
				if h.message != 0 {
					message, err = r.blob(h.message)
				}
				size := len(message)
				if r.sizesOnly {
					message = nil
				}
				if err == nil || errors.Is(err, errAbsent) {
					err = visit(h.owner, uint32(h.slot), h.note, size, message)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := pass(&s.reader); err != nil {
		return err
	}
	return pass(&reader{catalog: &s.catalog, sizesOnly: true, skips: true})
}

// objectsByValue and holdsByMessage give the order that reads each frame once.
func (s *Store) objectsByValue() []object {
	objects := slices.Clone(s.objects)
	slices.SortFunc(objects, func(a, b object) int { return cmp.Compare(a.value, b.value) })
	return objects
}

func (s *Store) holdsByMessage() []hold {
	holds := s.holds.appendTo(make([]hold, 0, s.holds.count))
	slices.SortFunc(holds, func(a, b hold) int { return cmp.Compare(a.message, b.message) })
	return holds
}
