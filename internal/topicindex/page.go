package topicindex

import (
	"bytes"
	"slices"
)

// A page that passes either limit is split. Its key is a copy of a topic, so
// however long they are, it is not split into pages of fewer than pageTopicsMin.
const (
	pageTopicsMin = 8
	pageTopicsMax = 96
	pageBytesMax  = 4 << 10
)

// A page is a sorted run of topics. Their bytes lie together, so that a search
// misses the cache a few times and not at each comparison.
type page[V any] struct {
	text   []byte
	ends   []uint32 // of each topic in text
	values []V
}

func (p *page[V]) len() int { return len(p.ends) }

func (p *page[V]) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return p.ends[i-1]
}

// topic is valid until the page changes.
func (p *page[V]) topic(i int) []byte { return p.text[p.start(i):p.ends[i]] }

func (p *page[V]) last() string { return string(p.topic(p.len() - 1)) }

// search returns the place of the first topic that is not before topic.
func (p *page[V]) search(topic []byte) (i int, found bool) {
	for end := p.len(); i < end; {
		switch middle := (i + end) / 2; bytes.Compare(p.topic(middle), topic) {
		case 0:
			return middle, true
		case -1:
			i = middle + 1
		default:
			end = middle
		}
	}
	return i, false
}

func (p *page[V]) insert(i int, topic []byte, v V) {
	if size := len(p.text) + len(topic); size > cap(p.text) {
		p.text = append(make([]byte, 0, size+size/4), p.text...) // Insert would double it
	}
	start := p.start(i)
	p.text = slices.Insert(p.text, int(start), topic...)
	p.ends = slices.Insert(p.ends, i, start)
	p.values = slices.Insert(p.values, i, v)
	for ; i < p.len(); i++ {
		p.ends[i] += uint32(len(topic))
	}
}

// remove gives back spare room, so a page's size follows its contents and none need be merged.
func (p *page[V]) remove(i int) {
	start, end := p.start(i), p.ends[i]
	p.text = slices.Delete(p.text, int(start), int(end))
	p.ends = slices.Delete(p.ends, i, i+1)
	p.values = slices.Delete(p.values, i, i+1)
	for ; i < p.len(); i++ {
		p.ends[i] -= end - start
	}
	if len(p.text) < cap(p.text)/2 || p.len() < cap(p.values)/4 {
		*p = p.copyOf(0, p.len())
	}
}

func (p *page[V]) overfull() bool {
	return p.len() > pageTopicsMax || p.len() >= 2*pageTopicsMin && len(p.text) > pageBytesMax
}

// split keeps the later half, and returns the earlier.
func (p *page[V]) split() *page[V] {
	earlier := p.copyOf(0, p.len()/2)
	*p = p.copyOf(p.len()/2, p.len())
	return &earlier
}

func (p *page[V]) copyOf(from, to int) page[V] {
	start := p.start(from)
	part := page[V]{slices.Clone(p.text[start:p.start(to)]), slices.Clone(p.ends[from:to]), slices.Clone(p.values[from:to])}
	for i := range part.ends {
		part.ends[i] -= start
	}
	return part
}
