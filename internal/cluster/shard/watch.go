package shard

import (
	"slices"
	"sync/atomic"
)

// A watch sums a queue's backlog over the partitions.
type watch struct {
	gauge  *atomic.Int64
	depths []int64 // by partition
	sum    int64
}

func (r *router) watch(queue uint64, gauge *atomic.Int64) {
	w, kind := r.watches[queue], itemWatch
	switch {
	case w == nil && gauge == nil:
		return
	case gauge == nil:
		delete(r.watches, queue)
		kind = itemUnwatch
	case w == nil:
		r.watches[queue] = &watch{gauge: gauge, depths: make([]int64, len(r.streams))}
	default:
		w.gauge = gauge
		gauge.Store(w.sum)
	}
	for _, st := range r.streams {
		if st.up {
			st.write(kind, nil, queue)
		}
		if gauge != nil {
			st.addBarrier() // holds the next ticket until the depth has come
		}
	}
}

func (r *router) setDepth(partition uint8, queue uint64, depth int64) {
	if w := r.watches[queue]; w != nil {
		w.sum, w.depths[partition] = w.sum+depth-w.depths[partition], depth
		w.gauge.Store(w.sum)
	}
}

// A gauge is a queue's backlog in a partition that this node leads.
type gauge struct {
	depth    atomic.Int64 // the store's
	told     int64
	watchers []*guest
}

func (l *leader) watch(g *guest, queue uint64) {
	w := l.gauges[queue]
	if w == nil {
		w = new(gauge)
		l.gauges[queue] = w
		l.journal.Watch(queue, &w.depth)
		l.newGauges = true
	}
	if w.told = -1; !slices.Contains(w.watchers, g) {
		w.watchers = append(w.watchers, g)
	}
	l.changed = true
}

func (l *leader) unwatch(g *guest, queue uint64) {
	w := l.gauges[queue]
	if w == nil {
		return
	}
	if w.watchers = slices.DeleteFunc(w.watchers, func(other *guest) bool { return other == g }); len(w.watchers) == 0 {
		delete(l.gauges, queue)
		l.journal.Watch(queue, nil)
	}
}

// tellDepths reports false while the store has yet to fill a new gauge.
func (l *leader) tellDepths() bool {
	if l.marks > 0 {
		return false
	}
	if !l.changed {
		return true
	}
	l.changed = false
	for queue, w := range l.gauges {
		if depth := w.depth.Load(); depth != w.told {
			w.told = depth
			for _, g := range w.watchers {
				g.write(itemDepth, 0, nil, queue, uint64(depth))
			}
		}
	}
	return true
}
