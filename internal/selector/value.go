package selector

import (
	"bytes"
	"math"
)

type kind uint8

// The numbers come last, in the order in which Java promotes them.
const (
	kindNull kind = iota
	kindOther
	kindBool
	kindText
	kindInt
	kindFloat32
	kindFloat
)

// A Value is the value of a field. The zero Value is NULL.
type Value struct {
	text []byte
	bits uint64 // 0 or 1, an int64, or a float64, which holds any float32 exactly
	kind kind
}

// Bool returns a boolean.
func Bool(v bool) Value {
	if v {
		return Value{kind: kindBool, bits: 1}
	}
	return Value{kind: kindBool}
}

// Int returns a byte, short, int or long.
func Int(v int64) Value { return Value{kind: kindInt, bits: uint64(v)} }

// Float32 returns a float.
func Float32(v float32) Value { return Value{kind: kindFloat32, bits: math.Float64bits(float64(v))} }

// Float returns a double.
func Float(v float64) Value { return Value{kind: kindFloat, bits: math.Float64bits(v)} }

// Text returns a string. It borrows the UTF-8 bytes until Matches returns.
func Text(v []byte) Value { return Value{kind: kindText, text: v} }

// Other returns a value that is not NULL, but has no type that can be compared.
func Other() Value { return Value{kind: kindOther} }

func (v Value) isNumber() bool { return v.kind >= kindInt }

// promote converts a number to a floating-point kind no narrower than its own.
func (v Value) promote(to kind) float64 {
	switch {
	case v.kind != kindInt:
		return math.Float64frombits(v.bits)
	case to == kindFloat32:
		return float64(float32(int64(v.bits)))
	}
	return float64(int64(v.bits))
}

// A truth is ordered so that AND is the least of its operands and OR the greatest.
type truth uint8

const (
	no truth = iota
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func compare(op operator, a, b Value) truth {
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return unknown
	case a.kind == kindInt && b.kind == kindInt:
		return truthOf(compareNumbers(op, int64(a.bits), int64(b.bits)))
	case a.isNumber() && b.isNumber():
		to := max(a.kind, b.kind)
		return truthOf(compareNumbers(op, a.promote(to), b.promote(to)))
	case a.kind != b.kind || a.kind == kindOther || op != opEqual && op != opNotEqual:
		return no
	}
	equal := a.bits == b.bits && bytes.Equal(a.text, b.text)
	return truthOf(equal == (op == opEqual))
}

func compareNumbers[T int64 | float64](op operator, a, b T) bool {
	switch op {
	case opEqual:
		return a == b
	case opNotEqual:
		return a != b
	case opLess:
		return a < b
	case opLessOrEqual:
		return a <= b
	case opGreater:
		return a > b
	}
	return a >= b
}

func calculate(op operator, a, b Value) Value {
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return Value{}
	case !a.isNumber() || !b.isNumber():
		return Other()
	case (op == opDivide || op == opRemainder) && b.promote(kindFloat) == 0:
		return Value{}
	}
	to := max(a.kind, b.kind)
	if to == kindInt {
		if op == opRemainder {
			return Int(int64(a.bits) % int64(b.bits))
		}
		return Int(calculateNumbers(op, int64(a.bits), int64(b.bits)))
	}
	x, y := a.promote(to), b.promote(to)
	switch {
	case op == opRemainder: // exact, so it needs no rounding to float
		return Value{kind: to, bits: math.Float64bits(math.Mod(x, y))}
	case to == kindFloat32:
		return Float32(calculateNumbers(op, float32(x), float32(y)))
	}
	return Float(calculateNumbers(op, x, y))
}

func calculateNumbers[T int64 | float32 | float64](op operator, a, b T) T {
	switch op {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	case opMultiply:
		return a * b
	}
	return a / b
}
