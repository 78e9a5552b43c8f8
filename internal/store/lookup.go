package store

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

// The lookups in this file are for any goroutine, and may wait for the disk.

// HoldInfo describes a hold.
type HoldInfo struct {
	Owner   uint64
	Slot    uint32
	Note    uint64
	Message uint64 // its ID, or 0
	Size    int    // of the message; 0 if it is gone
}

// HoldsOf lists the holds of these owners in a replicated store, by owner and slot.
func (s *Store) HoldsOf(owners ...uint64) ([]HoldInfo, error) {
	var holds []hold
	s.mu.Lock()
	for _, owner := range slices.Compact(slices.Sorted(slices.Values(owners))) {
		for b := s.holds.owners[owner]; b != nil; b = b.next {
			holds = b.appendTo(holds)
		}
	}
	err := s.usable()
	s.mu.Unlock()
	if err != nil || len(holds) == 0 {
		return nil, err
	}
	slices.SortFunc(holds, func(a, b hold) int { return cmp.Compare(a.message, b.message) })
	infos := make([]HoldInfo, len(holds))
	if err := s.readAside(true, func(r *reader) error {
		for i, h := range holds {
			data, err := r.held(h.message)
			if err != nil {
				return err
			}
			infos[i] = HoldInfo{h.owner, uint32(h.slot), h.note, h.message, len(data)}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	slices.SortFunc(infos, func(a, b HoldInfo) int { return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Slot, b.Slot)) })
	return infos, nil
}

// held is blob for a hold's message, which is nil if there is none.
func (r *reader) held(id uint64) ([]byte, error) {
	if id == 0 {
		return nil, nil
	}
	data, err := r.blob(id)
	if errors.Is(err, errAbsent) {
		return nil, nil
	}
	return data, err
}

// ReadHold gives a hold and a copy of its message, or nil if it has none.
func (s *Store) ReadHold(owner uint64, slot uint32) (info HoldInfo, message []byte, ok bool, err error) {
	key := holdKey{owner, uint64(slot)}
	s.mu.Lock()
	value, ok, err := s.holds.get(key), s.holds.has(key), s.usable()
	s.mu.Unlock()
	if err != nil || !ok {
		return info, nil, false, err
	}
	err = s.readAside(false, func(r *reader) error {
		data, err := r.held(value.message)
		message = bytes.Clone(data)
		return err
	})
	return HoldInfo{owner, slot, value.note, value.message, len(message)}, message, err == nil, err
}

// Owners lists, in order, the owners that have holds in a replicated store.
func (s *Store) Owners() []uint64 {
	s.mu.Lock()
	owners := slices.Collect(maps.Keys(s.holds.owners))
	s.mu.Unlock()
	slices.Sort(owners)
	return owners
}

// Object gives a copy of an object's value.
func (s *Store) Object(key []byte) (value []byte, ok bool, err error) {
	for tried := uint64(0); ; {
		var id uint64
		s.mu.Lock()
		if slot, ok := s.objectSlots[string(key)]; ok {
			id = s.objects[slot].value
		}
		err := s.usable()
		s.mu.Unlock()
		switch {
		case err != nil || id == 0:
			return nil, false, err
		case id == tried:
			return nil, false, s.failOnRead(s.catalog.lost(id))
		}
		tried = id // which is absent if it was replaced and collected meanwhile
		if err := s.readAside(false, func(r *reader) error {
			data, err := r.held(id)
			value = bytes.Clone(data)
			return err
		}); err != nil || value != nil {
			return value, err == nil, err
		}
	}
}

// ObjectKeys lists, in order, the keys that begin with prefix.
func (s *Store) ObjectKeys(prefix string) (keys []string) {
	s.mu.Lock()
	for _, o := range s.objects {
		if strings.HasPrefix(o.key, prefix) {
			keys = append(keys, o.key)
		}
	}
	s.mu.Unlock()
	slices.Sort(keys)
	return keys
}

// TimeOf says when a message was stored, as roughly as QueueStats.Oldest. It never waits.
func (s *Store) TimeOf(id uint64) time.Time {
	p := &s.published
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.UnixMilli(p.timeline.timeOf(id))
}

// readAside reads blobs without holding up the store.
func (s *Store) readAside(sizesOnly bool, read func(*reader) error) error {
	defer s.unmapIfClosed()
	r := &reader{catalog: &s.catalog, sizesOnly: sizesOnly}
	return s.failOnRead(r.session(func() error { return read(r) }))
}

// failOnRead stops the store if err is damage. The caller must not hold mu.
func (s *Store) failOnRead(err error) error {
	if !IsDamage(err) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Load() { // and its files may have been removed on purpose
		return ErrClosed
	}
	s.fail(err)
	return err
}

// unmapIfClosed is for a reader that Close does not wait for.
func (s *Store) unmapIfClosed() {
	if s.closing.Load() {
		s.catalog.unmapIdle(0)
	}
}
