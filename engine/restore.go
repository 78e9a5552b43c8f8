package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rotamq/rota/ring"
)

// A stored definition is a byte of these flags, then the owner, name, filter
// and selector, each after its length. Fields to come will follow, announced
// by a flag.
const (
	definitionShared = 1 << iota
	definitionPinned
	definitionExclusive
	definitionNoLocal
	definitionUnknown
)

func appendDefinition(dst []byte, spec Spec) []byte {
	var flags byte
	for bit, set := range []bool{spec.Shared, spec.Pinned, spec.Exclusive, spec.NoLocal} {
		if set {
			flags |= 1 << bit
		}
	}
	dst = append(dst, flags)
	for _, text := range []string{spec.Key.Owner, spec.Key.Name, spec.Filter, selectorText(spec.Selector)} {
		dst = appendField(dst, text)
	}
	return dst
}

func (e *Engine) decodeDefinition(data []byte) (spec Spec, err error) {
	if len(data) == 0 || data[0] >= definitionUnknown {
		return spec, errStoredRecord
	}
	flags, data := data[0], data[1:]
	spec.Shared, spec.Pinned = flags&definitionShared != 0, flags&definitionPinned != 0
	spec.Exclusive, spec.NoLocal = flags&definitionExclusive != 0, flags&definitionNoLocal != 0
	var selector string
	for _, text := range []*string{&spec.Key.Owner, &spec.Key.Name, &spec.Filter, &selector} {
		field, rest, ok := cutField(data)
		if !ok {
			return spec, errStoredRecord
		}
		*text, data = string(field), rest
	}
	if selector != "" {
		spec.Selector, err = e.options.CompileSelector(selector)
	}
	return spec, err
}

// A Restorer rebuilds an engine from the store, before any loop runs. It takes
// the queues first, then the rest in any order, and ends with Finish.
type Restorer struct {
	engine *Engine
	queues map[uint64]*subscription
	held   map[*subscription][]entry

	keepsOrphans bool
}

// NewRestorer must be used before the engine is.
func (e *Engine) NewRestorer() *Restorer {
	return &Restorer{engine: e, queues: make(map[uint64]*subscription), held: make(map[*subscription][]entry)}
}

// Queue restores a durable subscription, as yet without sharers. Queues must
// come in rising order.
func (r *Restorer) Queue(queue uint64, definition []byte) error {
	spec, err := r.engine.decodeDefinition(definition)
	if err != nil {
		return fmt.Errorf("subscription %d: %w", queue, err)
	}
	home := spec.Key.Owner
	if spec.Shared {
		home = spec.Key.Name
	}
	s := r.engine.loops[r.engine.LoopFor(home)].newSubscription(spec)
	s.queue.Store(queue)
	s.openFeed()
	r.engine.routes.Insert(s.filter, s)
	r.queues[queue] = s
	if !spec.Shared {
		return nil
	}
	// One loop's deletion can be lost in a crash that keeps another's creation.
	if older := r.engine.shared[s.sharedKey()]; older != nil {
		delete(r.queues, older.queue.Load())
		older.loop.end(older)
	}
	r.engine.shared[s.sharedKey()] = s
	return nil
}

// Object reports whether the object was one of the engine's.
func (r *Restorer) Object(key, value []byte) (bool, error) {
	if len(key) == 0 || key[0] != retainedPrefix {
		return false, nil
	}
	if err := r.engine.restoreRetained(value); err != nil {
		return true, fmt.Errorf("retained message on %q: %w", key[1:], err)
	}
	return true, nil
}

// Hold reports whether the hold was one of the engine's.
func (r *Restorer) Hold(owner uint64, slot uint32, message []byte) (bool, error) {
	s := r.queues[owner]
	if s == nil {
		return false, nil
	}
	if message == nil { // lost in a repair
		s.loop.journal.Release(owner, slot)
		return true, nil
	}
	var m Message
	if err := m.Decode(message); err != nil {
		return true, fmt.Errorf("backlog of %q: %w", s.key.Name, err)
	}
	r.held[s] = append(r.held[s], entry{ref: s.loop.copyMessage(&m), id: uint64(slot), kind: inHold})
	return true, nil
}

// Member gives a consumer back its share in a subscription, not attached. It
// returns nil if there is no such queue.
func (r *Restorer) Member(c *Consumer, queue uint64, options MemberOptions) *Member {
	s := r.queues[queue]
	if s == nil {
		return nil
	}
	return c.join(s, options)
}

func (s *subscription) orphaned() bool {
	return s.sole.consumer == nil && (s.group == nil || s.group.sharers == 0 && !s.group.pinned)
}

// KeepOrphans is for a store whose repair may have lost sharers. It comes after
// the last Member. Shared subscriptions without one then wait for somebody to
// join, and adopt is asked to call Member for each unshared one. It returns how
// many still wait.
func (r *Restorer) KeepOrphans(adopt func(queue uint64, key Key)) (waiting int) {
	r.keepsOrphans = true
	for queue, s := range r.queues {
		if !s.orphaned() {
			continue
		}
		r.engine.options.Log.Warn("keeping a subscription whose sessions a repair may have lost",
			"owner", s.key.Owner, "name", s.key.Name)
		if s.group == nil {
			adopt(queue, s.key)
		} else {
			waiting++
		}
	}
	return waiting
}

// Finish ends the subscriptions that have no sharer left: those whose last
// one was not persistent, or was never acknowledged.
func (r *Restorer) Finish() {
	for s, entries := range r.held {
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.id, b.id) })
		for _, e := range entries {
			s.push(e, ring.Ready)
			s.feed.holds = uint32(e.id)
		}
	}
	for _, s := range r.queues {
		if !s.orphaned() || s.group != nil && r.keepsOrphans {
			continue
		}
		if s.group != nil {
			delete(r.engine.shared, s.sharedKey())
		}
		s.loop.end(s)
	}
}
