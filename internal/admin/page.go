package admin

import (
	"math"
	"slices"
	"strings"
)

const maxPageSize = 10_000

// A page picks a range of the sorted rows out of all that it is offered, and
// keeps at most twice as many as lie before the range's end.
type page[T any] struct {
	compare       func(a, b *T) int
	offset, limit int

	total int
	kept  []*T
	last  *T // a row after this one is beyond the range
}

// pageOf reads the parameters that every listing has. Rows that tie are ordered by identity.
func pageOf[T any](c *call, identity func(a, b *T) int, sorts map[string]func(a, b *T) int) *page[T] {
	key := choose(c, "Sort", identity, sorts)
	sign := choose(c, "Order", 1, map[string]int{"asc": 1, "desc": -1})
	return &page[T]{
		compare: ordered(key, sign, identity),
		offset:  c.number("Offset", 0, 0, math.MaxInt32),
		limit:   c.number("Limit", 100, 1, maxPageSize),
	}
}

func ordered[T any](key func(a, b *T) int, sign int, identity func(a, b *T) int) func(a, b *T) int {
	return func(a, b *T) int {
		if order := key(a, b); order != 0 {
			return sign * order
		}
		return identity(a, b)
	}
}

func (p *page[T]) offer(row *T) {
	p.total++
	if p.last != nil && p.compare(row, p.last) >= 0 {
		return
	}
	p.kept = append(p.kept, new(*row))
	if end := p.offset + p.limit; len(p.kept) == 2*end {
		slices.SortFunc(p.kept, p.compare)
		p.kept, p.last = p.kept[:end], p.kept[end-1]
	}
}

// leading is the rows up to the range's end, in order.
func (p *page[T]) leading() []*T {
	slices.SortFunc(p.kept, p.compare)
	return p.kept[:min(len(p.kept), p.offset+p.limit)]
}

// rows is never nil, so that it is an array in JSON.
func (p *page[T]) rows() []T {
	rows, leading := []T{}, p.leading()
	for _, row := range leading[min(p.offset, len(leading)):] {
		rows = append(rows, *row)
	}
	return rows
}

// inTurn runs one listing at a time, which bounds their memory and their share of the loops.
func (c *call) inTurn(list func() error) error {
	if c.invalid != nil {
		return c.invalid
	}
	select {
	case c.server.listing <- struct{}{}:
		defer func() { <-c.server.listing }()
		return list()
	case <-c.Context().Done():
		return c.Context().Err()
	}
}

// search returns whether any of some texts holds the Search parameter, in any case.
func (c *call) search() func(a, b, c string) bool {
	sought := strings.ToLower(strings.TrimSpace(c.query.Get("Search")))
	holds := func(text string) bool { return strings.Contains(strings.ToLower(text), sought) }
	return func(a, b, c string) bool { return sought == "" || holds(a) || holds(b) || holds(c) }
}

// exactly returns whether a text is the parameter, or that is absent.
func (c *call) exactly(name string) func(string) bool {
	want, absent := c.query.Get(name), !c.query.Has(name)
	return func(text string) bool { return absent || text == want }
}

// like returns whether a text fits the parameter, in which * matches any run.
func (c *call) like(name string) func(string) bool {
	parts := strings.Split(c.query.Get(name), "*")
	if len(parts) == 1 {
		return func(text string) bool { return parts[0] == "" || text == parts[0] }
	}
	first, middle, last := parts[0], parts[1:len(parts)-1], parts[len(parts)-1]
	return func(text string) bool {
		text, found := strings.CutPrefix(text, first)
		for i := 0; found && i < len(middle); i++ {
			_, text, found = strings.Cut(text, middle[i])
		}
		return found && strings.HasSuffix(text, last)
	}
}

func all[T any](*T) bool { return true }
