package selector

import (
	"math"
	"math/rand/v2"
	"testing"
)

// An expression is a selector's text with its result, worked out naively on
// Go's own types: nil is NULL or unknown.
type expression struct {
	text   string
	result any
	level  int // of precedence, from 0 for OR to atom
}

const atom = 7

// at returns the text with parentheses only if that level needs them.
func (e expression) at(level int) string {
	if e.level < level {
		return "(" + e.text + ")"
	}
	return e.text
}

type incomparable struct{}

type generator struct {
	*rand.Rand
	fields map[string]any
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (g generator) Field(name string) Value {
	switch v := g.fields[name].(type) {
	case bool:
		return Bool(v)
	case int64:
		return Int(v)
	case float32:
		return Float32(v)
	case float64:
		return Float(v)
	case string:
		return text(v)
	case incomparable:
		return Other()
	}
	return Value{}
}

func (g generator) field() expression {
	name := pick(g.Rand, "a", "b", "c", "d")
	return expression{name, g.fields[name], atom}
}

func (g generator) number(depth int) expression {
	switch g.IntN(min(depth*3+2, 6)) {
	case 0:
		return g.field()
	case 1:
		return pick(g.Rand, expression{"0", int64(0), atom}, expression{"2", int64(2), atom}, expression{"-7", int64(-7), atom},
			expression{"16777217", int64(16777217), atom}, expression{"0.1", 0.1, atom}, expression{"0.1f", float32(0.1), atom})
	case 2:
		e := g.number(depth - 1)
		return expression{"- " + e.at(6), naiveArithmetic("-", int64(0), e.result), 6}
	}
	a, b, op := g.number(depth-1), g.number(depth-1), pick(g.Rand, "+", "-", "*", "/", "%")
	level := map[string]int{"+": 4, "-": 4, "*": 5, "/": 5, "%": 5}[op]
	return expression{a.at(level) + " " + op + " " + b.at(level+1), naiveArithmetic(op, a.result, b.result), level}
}

func (g generator) condition(depth int) expression {
	f, not := g.field(), pick(g.Rand, "", " NOT")
	onText := func(text string, test func(string) bool) expression {
		s, isText := f.result.(string)
		if f.result == nil {
			return expression{f.text + not + text, nil, 3}
		}
		return expression{f.text + not + text, isText && test(s) == (not == ""), 3}
	}
	switch g.IntN(min(depth*5+7, 12)) {
	case 0:
		return expression{f.text, naiveCompare("=", f.result, true), atom}
	case 1:
		return expression{f.text + " IS" + not + " NULL", (f.result == nil) == (not == ""), 3}
	case 2:
		return onText(" IN ('ab', '')", func(s string) bool { return s == "ab" || s == "" })
	case 3:
		pattern := pick(g.Rand, "%", "a_", "%b%", "_", "é%b")
		return onText(" LIKE '"+pattern+"'", func(s string) bool { return likeByRegexp(pattern, s) })
	case 4:
		other, op := pick(g.Rand, g.field(), expression{"'ab'", "ab", atom}, expression{"TRUE", true, atom}), pick(g.Rand, "=", "<>")
		return expression{f.text + op + other.text, naiveCompare(op, f.result, other.result), 3}
	case 5:
		a, b, op := g.number(2), g.number(2), pick(g.Rand, "=", "<>", "<", "<=", ">", ">=")
		return expression{a.text + op + b.text, naiveCompare(op, a.result, b.result), 3}
	case 6:
		x, low, high := g.number(1), g.number(1), g.number(1)
		result := naiveLogic(false, naiveCompare(">=", x.result, low.result), naiveCompare("<=", x.result, high.result))
		if not != "" {
			result = naiveLogic(true, naiveCompare("<", x.result, low.result), naiveCompare(">", x.result, high.result))
		}
		return expression{x.text + not + " BETWEEN " + low.text + " AND " + high.text, result, 3}
	case 7:
		e := g.condition(depth - 1)
		return expression{"NOT " + e.at(2), naiveCompare("=", e.result, false), 2}
	}
	a, b := g.condition(depth-1), g.condition(depth-1)
	if g.IntN(2) == 0 {
		return expression{a.text + " OR " + b.text, naiveLogic(true, a.result, b.result), 0}
	}
	return expression{a.at(1) + " AND " + b.at(1), naiveLogic(false, a.result, b.result), 1}
}

// naiveLogic is OR if true decides it, and AND if false does.
func naiveLogic(decisive bool, a, b any) any {
	switch {
	case a == decisive || b == decisive:
		return decisive
	case a == nil || b == nil:
		return nil
	}
	return !decisive
}

// widen converts a to the type of b, if that is a wider number.
func widen(a, b any) any {
	_, toFloat := b.(float32)
	_, toDouble := b.(float64)
	if n, ok := a.(int64); ok && toFloat {
		return float32(n)
	} else if ok && toDouble {
		return float64(n)
	}
	if n, ok := a.(float32); ok && toDouble {
		return float64(n)
	}
	return a
}

func both[T any](a, b any) (x, y T, ok bool) {
	x, first := widen(a, b).(T)
	y, second := widen(b, a).(T)
	return x, y, first && second
}

func naiveArithmetic(op string, a, b any) any {
	if x, y, ok := both[int64](a, b); ok {
		return naiveOperate(op, x, y, func() int64 { return x % y })
	}
	if x, y, ok := both[float32](a, b); ok {
		return naiveOperate(op, x, y, func() float32 { return float32(math.Mod(float64(x), float64(y))) })
	}
	if x, y, ok := both[float64](a, b); ok {
		return naiveOperate(op, x, y, func() float64 { return math.Mod(x, y) })
	}
	if a == nil || b == nil {
		return nil
	}
	return incomparable{}
}

func naiveOperate[T int64 | float32 | float64](op string, x, y T, remainder func() T) any {
	results := map[string]any{
		"+": x + y, "-": x - y, "*": x * y,
		"=": x == y, "<>": x != y, "<": x < y, "<=": x <= y, ">": x > y, ">=": x >= y,
	}
	if y != 0 {
		results["/"], results["%"] = x/y, remainder()
	}
	return results[op]
}

func naiveCompare(op string, a, b any) any {
	result := naiveArithmetic(op, a, b)
	if result != (incomparable{}) {
		return result
	}
	_, _, texts := both[string](a, b)
	_, _, booleans := both[bool](a, b)
	return (texts || booleans) && (op == "=" && a == b || op == "<>" && a != b)
}

func TestAgreesWithNaiveEvaluator(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4)), map[string]any{}}
	seen := map[truth]int{}
	for range 10_000 {
		for _, name := range []string{"a", "b", "c", "d"} {
			g.fields[name] = pick[any](g.Rand, nil, nil, true, false, incomparable{}, "", "ab", "éab",
				int64(0), int64(2), int64(-7), int64(math.MinInt64), float32(0.1), float32(1<<24), 0.1, -2.5, math.NaN(), math.Inf(1))
		}
		e := g.condition(g.IntN(4))
		want := map[any]truth{true: yes, false: no, nil: unknown}[e.result]
		if got := evaluate(t, e.text, g); got != want {
			t.Fatalf("%s is %v, want %v, of %#v", e.text, got, want, g.fields)
		}
		seen[want]++
	}
	if min(seen[yes], seen[no], seen[unknown]) < 500 {
		t.Errorf("the results are lopsided: %v", seen)
	}
}
