// Package spare passes the memory of queues that are mostly empty from one
// connection to the next, so that none keeps the size of its largest burst.
package spare

import "sync"

// keptMax is the capacity up to which a slice stays with its owner.
const keptMax = 16

// Slices is a pool of empty slices. Once warm it does not allocate.
type Slices[T any] struct {
	// A sync.Pool takes pointers, so those go round too.
	filled, vacant sync.Pool
}

// Get returns an empty slice, which may be nil.
func (p *Slices[T]) Get() (s []T) {
	if box, ok := p.filled.Get().(*[]T); ok {
		s, *box = *box, nil
		p.vacant.Put(box)
	}
	return s
}

// Shed takes s and returns nil if s is empty and large. Otherwise it returns s.
func (p *Slices[T]) Shed(s []T) []T {
	if len(s) > 0 || cap(s) <= keptMax {
		return s
	}
	box, ok := p.vacant.Get().(*[]T)
	if !ok {
		box = new([]T)
	}
	*box = s
	p.filled.Put(box)
	return nil
}
