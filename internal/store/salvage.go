package store

import (
	"errors"
	"maps"
	"math/bits"
	"slices"
)

// salvage reads a store past its damage, and notes what is lost.
type salvage struct {
	store   *Store
	meter   *meter
	report  Report
	damaged map[string]bool // by file name
	lost    map[uint64]*QueueInfo
}

// note records err and returns nil, if it is damage.
func (v *salvage) note(err error) error {
	var damage *DamageError
	if !errors.As(err, &damage) {
		return err
	}
	if !slices.ContainsFunc(v.report.Damage, func(known *DamageError) bool { return *known == *damage }) {
		v.report.Damage = append(v.report.Damage, damage)
	}
	v.damaged[damage.File] = true
	return nil
}

// examine verifies every frame of a sealed file. If it is damaged, its sound
// frames get an index in memory.
func (v *salvage) examine(f *dataFile) error {
	c := &v.store.catalog
	c.use(f)
	defer c.release(f)
	defer func() {
		if v.damaged[f.name()] {
			f.sealAt = 0
		} else {
			f.marks = [streams][]byte{}
		}
	}()
	view, err := c.open(f)
	if err != nil {
		return v.note(err)
	}
	return v.note(guard(c.fault, func() error {
		if err := v.note(c.checkHeader(f.fileID, view.Bytes)); err != nil {
			return err
		}
		for offset := int64(fileHeaderSize); offset <= f.sealAt; {
			h, ok := wholeFrameAt(view.Bytes, f.fileID, offset)
			if !ok {
				_ = v.note(c.damage(f.fileID, offset, "a frame fails its checksum"))
				if h, offset, ok = nextWholeFrame(view.Bytes, f.fileID, offset+1); !ok || offset > f.sealAt {
					break
				}
			}
			if h.count > 0 {
				f.mark(&h, offset, true)
			}
			offset += h.size()
			f.sealEnd = offset
			if err := v.meter.add(h.size()); err != nil {
				return err
			}
		}
		return nil
	}))
}

// skipTo accounts for the batches lost before h, so that replay can go on.
func (v *salvage) skipTo(h *frame) {
	s := v.store
	v.report.LostBatches += int64(h.index - s.index - 1)
	v.report.LostInBatches += int64(h.first - s.nextID)
	s.index, s.nextID, v.report.LostTail = h.index-1, h.first, false
}

func (v *salvage) loseMessages(q *queue, count int64, cause error) {
	if err := v.noteRead(cause); err != nil {
		v.store.fail(err)
	}
	if v.lost[q.id] == nil {
		v.lost[q.id] = &QueueInfo{ID: q.id, Definition: string(q.definition)}
	}
	v.lost[q.id].Messages += count
}

// noteRead is note for a failed read, which known damage already explains.
func (v *salvage) noteRead(err error) error {
	if errors.As(err, new(*DamageError)) && len(v.report.Damage) > 0 {
		return nil
	}
	return v.note(err)
}

// prune takes every reference that cannot be read out of the state.
func (v *salvage) prune() error {
	s := v.store
	r := &reader{catalog: &s.catalog}
	// Having verified all frames, only references into damaged files can fail.
	var suspects []*dataFile
	for _, f := range s.catalog.files {
		if v.damaged[f.name()] {
			suspects = append(suspects, f)
		}
	}
	check := func(id uint64) error {
		if i := fileFrom(s.catalog.files, id); i < len(s.catalog.files) {
			if f := s.catalog.files[i]; f.spans[streamOf(id)].first <= id && !slices.Contains(suspects, f) {
				return nil
			}
		}
		return guard(s.catalog.fault, func() error {
			_, err := r.need(id)
			return err
		})
	}
	defer r.leave()
	for _, q := range s.queueList {
		if err := v.pruneQueue(q, check); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(v.lost)) {
		v.report.LostMessages = append(v.report.LostMessages, *v.lost[id])
	}
	for _, o := range s.objectsByValue() {
		if cause := check(o.value); cause != nil {
			if err := v.noteRead(cause); err != nil {
				return err
			}
			v.report.LostObjects = append(v.report.LostObjects, o.key)
			s.deleteObject([]byte(o.key))
		}
	}
	for _, h := range s.holdsByMessage() {
		if h.message == 0 || check(h.message) == nil {
			continue
		}
		s.holds.set(h.holdKey, holdValue{note: h.note})
		if len(v.report.Damage) > 0 { // otherwise it was held too late
			v.report.LostHeldMessages++
		}
	}
	return s.err
}

func (v *salvage) pruneQueue(q *queue, check func(id uint64) error) error {
	s := v.store
	// By index, since dropping a page moves the others.
	for left := len(q.pages); left > 0; left-- {
		i := left - 1
		if !s.openPage(q, i) {
			continue
		}
		p := &q.pages[i]
		for k := range p.body.words {
			w := &p.body.words[k]
			for rest := w.bits; rest != 0; rest &= rest - 1 {
				if cause := check(w.base + uint64(bits.TrailingZeros64(rest))); cause != nil {
					w.bits &^= rest & -rest
					p.count, p.blob, q.backlog, s.backlog = p.count-1, 0, q.backlog-1, s.backlog-1
					v.loseMessages(q, 1, cause)
				}
			}
		}
		if s.packPage(p); p.count == 0 {
			s.dropPage(q, i)
		} else if p.blob != 0 {
			p.body = nil
		}
		if err := v.meter.add(0); err != nil {
			return err
		}
	}
	return nil
}

// startWithoutCheckpoint prepares repair to replay whatever segments there are.
func (r *replay) startWithoutCheckpoint() {
	if r.salvage == nil {
		return
	}
	r.salvage.report.LostCheckpoint = true
	r.from.segment = max(lastSegment(r.names), 1)
	for _, name := range r.names {
		if id, ok := parseName(name); ok && id.kind == kindLog {
			r.from.segment = min(r.from.segment, id.number)
			_ = r.withFile(id, func(data []byte) error { // replay reports what is wrong with it
				if h, err := decodeFileHeader(data); err == nil {
					r.storeID = h.store
				}
				return nil
			})
		}
	}
}
