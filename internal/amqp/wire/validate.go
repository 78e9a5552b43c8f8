package wire

import "unicode/utf8"

// Limits on one value.
const (
	// MaxDepth is how deep lists, maps, arrays and described values may nest.
	MaxDepth = 32
	// MaxElements is the most that one list, map or array may hold.
	MaxElements = 1 << 20
	// MaxZeroWidthElements is the most in an array whose elements take no
	// bytes. It keeps a walk over any input linear in the input's size.
	MaxZeroWidthElements = 255
)

// Validate checks that v is exactly one well-formed value, within the limits,
// whose strings and symbols are UTF-8. It reads each byte at most once.
func (v Value) Validate() *Error {
	if len(v) == 0 {
		return nil
	}
	rest, err := check(v, 0)
	if err == nil && len(rest) > 0 {
		return Errorf(DecodeError, "a value has %d bytes past its end", len(rest))
	}
	return err
}

// faultIn says why measure refused b.
func faultIn(b []byte) *Error {
	_, err := check(b, 0)
	return err
}

func tooDeep() *Error {
	return Errorf(ResourceLimitExceeded, "values nest deeper than the limit of %d", MaxDepth)
}

// check validates the value at the start of b, which is inside depth others.
func check(b []byte, depth int) (rest []byte, err *Error) {
	code, b, depth, err := checkConstructor(b, depth)
	if err != nil {
		return nil, err
	}
	return checkContent(code, b, depth)
}

// checkConstructor passes any descriptors, each of which is a level of
// nesting, and the format code after them.
func checkConstructor(b []byte, depth int) (code byte, rest []byte, inner int, err *Error) {
	for len(b) > 0 && b[0] == codeDescribed {
		if depth++; depth > MaxDepth {
			return 0, nil, 0, tooDeep()
		}
		if b, err = check(b[1:], depth); err != nil {
			return 0, nil, 0, err
		}
	}
	switch {
	case len(b) == 0:
		return 0, nil, 0, Errorf(DecodeError, "the bytes end where a value should start")
	case types[b[0]] == TypeInvalid:
		return 0, nil, 0, Errorf(DecodeError, "format code 0x%02x is unknown", b[0])
	}
	return b[0], b[1:], depth, nil
}

func checkContent(code byte, b []byte, depth int) (rest []byte, err *Error) {
	data, n := cut(code, b)
	t := types[code]
	if n < 0 {
		return nil, Errorf(DecodeError, "a value of type %v is cut short", t)
	}
	switch t {
	case TypeBool:
		if n == 1 && data[0] > 1 {
			err = Errorf(DecodeError, "a boolean has the value %d", data[0])
		}
	case TypeString, TypeSymbol:
		if !utf8.Valid(data) {
			err = Errorf(DecodeError, "a %v is not valid UTF-8", t)
		}
	case TypeList, TypeMap, TypeArray:
		err = checkElements(code, data, depth+1)
	}
	return b[n:], err
}

// counted splits the content of a list, map or array into count and elements.
func counted(code byte, data []byte) (count int, elements []byte, err *Error) {
	w := width(code)
	if len(data) < w {
		return 0, nil, Errorf(DecodeError, "the size of a %v leaves no room for its count", types[code])
	}
	claimed := unsigned(data[:w])
	switch {
	case claimed > MaxElements:
		return 0, nil, Errorf(ResourceLimitExceeded, "%v of %d elements is past the limit of %d", types[code], claimed, MaxElements)
	case types[code] == TypeMap && claimed%2 != 0:
		return 0, nil, Errorf(DecodeError, "a map has the odd count %d", claimed)
	}
	return int(claimed), data[w:], nil
}

func checkElements(code byte, data []byte, depth int) *Error {
	if depth > MaxDepth {
		return tooDeep()
	}
	count, rest, err := counted(code, data)
	switch {
	case err != nil:
	case types[code] == TypeArray:
		rest, err = checkArray(count, rest, depth)
	default:
		for ; count > 0 && err == nil; count-- {
			rest, err = check(rest, depth)
		}
	}
	if err == nil && len(rest) > 0 {
		return Errorf(DecodeError, "%v has %d bytes past its last element", types[code], len(rest))
	}
	return err
}

func checkArray(count int, b []byte, depth int) (rest []byte, err *Error) {
	if count == 0 && len(b) == 0 {
		return nil, nil // some encoders give an empty array no constructor
	}
	code, b, depth, err := checkConstructor(b, depth)
	if err == nil && width(code) == 0 && count > MaxZeroWidthElements {
		return nil, Errorf(ResourceLimitExceeded, "array of %d zero-width elements is past the limit of %d", count, MaxZeroWidthElements)
	}
	if width(code) == 0 {
		count = min(count, 1) // they are all the same
	}
	for ; count > 0 && err == nil; count-- {
		b, err = checkContent(code, b, depth)
	}
	return b, err
}
