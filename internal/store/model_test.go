package store

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
)

// model is the store's state, kept in the plainest way.
type model struct {
	nextID  uint64
	queues  map[uint64]*modelQueue
	holds   map[holdKey]modelHold
	objects map[string]string
}

type modelQueue struct {
	definition string
	messages   map[uint64]modelMessage
}

type modelMessage struct {
	data     string
	deadline int64
	marks    uint8
	sent     int64 // no later than it was stored
}

type modelHold struct {
	note       uint64
	message    string
	has, maybe bool // maybe: it was held when nothing else kept it for sure
}

func (h modelHold) allowedBy(want modelHold) bool {
	return (h.has == want.has && h.message == want.message) || (want.maybe && !h.has)
}

// change is one record's effect.
type change func(*model)

func newModel() *model {
	return &model{nextID: 1, queues: map[uint64]*modelQueue{}, holds: map[holdKey]modelHold{}, objects: map[string]string{}}
}

func (m *model) clone() *model {
	c := &model{m.nextID, map[uint64]*modelQueue{}, maps.Clone(m.holds), maps.Clone(m.objects)}
	for id, q := range m.queues {
		c.queues[id] = &modelQueue{q.definition, maps.Clone(q.messages)}
	}
	return c
}

func (m modelMessage) due(now int64) bool { return m.deadline != 0 && m.deadline <= now }

// mayBeGone reports whether the store may have expired it.
func (m modelMessage) mayBeGone(now int64) bool { return m.due(now) && m.marks&MarkNotify == 0 }

func (m modelMessage) selected(sel selection, now int64) bool {
	return (sel.only == 0 || m.marks&sel.only != 0) && (!sel.due || m.due(now))
}

func sortedKeys[V any](m map[uint64]V) []uint64 { return slices.Sorted(maps.Keys(m)) }

// payload is unique to serial, and half of it compresses.
func payload(serial uint64, size int) []byte {
	data := make([]byte, max(size, 8)+8)
	binary.BigEndian.PutUint64(data, serial)
	random := rand.NewPCG(serial, 1)
	for i := 8; i < size/2; i += 8 {
		binary.BigEndian.PutUint64(data[i:], random.Uint64())
	}
	return data[:max(size, 8)]
}
