package wire

import "iter"

// A Cursor steps through the elements of a list or map. It stops at the first
// malformed one; Validate tells that from the end.
type Cursor struct {
	rest []byte
	left int
}

func (v Value) elements(t Type) (Cursor, bool) {
	data, ok := v.content(t, t)
	if !ok {
		return Cursor{}, false
	}
	count, rest, err := counted(v[0], data)
	return Cursor{rest, count}, err == nil
}

// List returns a cursor over a list.
func (v Value) List() (Cursor, bool) { return v.elements(TypeList) }

// Len is the number of elements that are still to come.
func (c *Cursor) Len() int { return c.left }

// Next returns the next element, or false after the last.
func (c *Cursor) Next() (Value, bool) {
	if c.left == 0 {
		return nil, false
	}
	n := measure(c.rest)
	if n < 0 {
		c.left = 0
		return nil, false
	}
	v := c.rest[:n:n]
	c.rest, c.left = c.rest[n:], c.left-1
	return v, true
}

// A Map is an encoded map, or nil for none.
type Map []byte

// Map returns a map.
func (v Value) Map() (Map, bool) {
	if v.Type() != TypeMap {
		return nil, false
	}
	return Map(v), true
}

// Len is the number of entries.
func (m Map) Len() int {
	c, _ := Value(m).elements(TypeMap)
	return c.left / 2
}

// All yields each key with its value.
func (m Map) All() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		c, _ := Value(m).elements(TypeMap)
		for {
			key, _ := c.Next()
			if value, ok := c.Next(); !ok || !yield(key, value) {
				return
			}
		}
	}
}

// Get returns the value of the first string or symbol key with that name, or
// nil if there is none.
func (m Map) Get(name string) Value {
	for key, value := range m.All() {
		if text, ok := key.Text(); ok && string(text) == name {
			return value
		}
	}
	return nil
}

// An Array steps through the elements of an array. Like a Cursor, it stops at
// the first malformed one.
type Array struct {
	// Descriptor is that of every element, or nil. Next leaves it out.
	Descriptor Value

	rest []byte
	left int
	code byte
}

// Array returns a cursor over an array.
func (v Value) Array() (Array, bool) {
	c, ok := v.elements(TypeArray)
	if !ok || len(c.rest) == 0 {
		return Array{code: codeNull}, ok && c.left == 0
	}
	code, rest, _, err := checkConstructor(c.rest, 0)
	if err != nil || width(code) == 0 && c.left > MaxZeroWidthElements {
		return Array{code: codeNull}, false
	}
	return Array{Value(c.rest).Descriptor(), rest, c.left, code}, true
}

// Type is the primitive type of every element.
func (a *Array) Type() Type { return types[a.code] }

// Len is the number of elements that are still to come.
func (a *Array) Len() int { return a.left }

// Next returns the next element, or false after the last. Elements share one
// format code, so it puts the value together in scratch, which it overwrites.
func (a *Array) Next(scratch []byte) (Value, bool) {
	before := a.rest
	if _, ok := a.nextContent(); !ok {
		return nil, false
	}
	return append(append(scratch[:0], a.code), before[:len(before)-len(a.rest)]...), true
}

func (a *Array) nextContent() ([]byte, bool) {
	if a.left == 0 {
		return nil, false
	}
	data, n := cut(a.code, a.rest)
	if n < 0 {
		a.left = 0
		return nil, false
	}
	a.rest, a.left = a.rest[n:], a.left-1
	return data, true
}

// Symbols is one encoded symbol, an array of them, or nil for none.
type Symbols []byte

// MakeSymbols encodes names as an array. It returns nil if there are none.
func MakeSymbols(names ...string) Symbols {
	if len(names) == 0 {
		return nil
	}
	return AppendSymbols(nil, names...)
}

// All yields each symbol.
func (s Symbols) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if name, ok := Value(s).Text(); ok {
			yield(name)
			return
		}
		for a, _ := Value(s).Array(); a.Type() == TypeSymbol; {
			if name, ok := a.nextContent(); !ok || !yield(name) {
				return
			}
		}
	}
}

// Has reports whether name is among the symbols.
func (s Symbols) Has(name string) bool {
	for symbol := range s.All() {
		if string(symbol) == name {
			return true
		}
	}
	return false
}
