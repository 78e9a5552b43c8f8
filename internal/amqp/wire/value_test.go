package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strings"
	"testing"
)

// golden joins hexadecimal bytes and 'quoted text'.
func golden(text string) []byte {
	out := []byte{}
	for i, part := range strings.Split(text, "'") {
		if i%2 == 1 {
			out = append(out, part...)
			continue
		}
		b, err := hex.DecodeString(strings.Join(strings.Fields(part), ""))
		if err != nil {
			panic(err)
		}
		out = append(out, b...)
	}
	return out
}

func succeed(t testing.TB, err *Error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err *Error, want string) {
	t.Helper()
	if err == nil || err.Error() != want {
		t.Errorf("got  %v\nwant %s", err, want)
	}
}

// show prints a value by way of every accessor that accepts it.
func show(v Value) string {
	var parts []string
	add := func(x any, ok bool) {
		if ok {
			parts = append(parts, fmt.Sprint(x))
		}
	}
	add(v.Bool())
	add(v.Int())
	if n, ok := v.Uint(); n > math.MaxInt64 {
		add(n, ok)
	}
	add(v.Float())
	add(v.Char())
	add(v.Timestamp())
	add(v.UUID())
	add(v.content(TypeDecimal32, TypeDecimal128))
	add(v.Binary())
	text, ok := v.Text()
	add(string(text), ok)
	for c, more := v.List(); more; {
		var element Value
		if element, more = c.Next(); more {
			parts = append(parts, show(element))
		}
	}
	m, _ := v.Map()
	for key, value := range m.All() {
		parts = append(parts, show(key)+"="+show(value))
	}
	for a, more := v.Array(); more; {
		var element Value
		if element, more = a.Next(nil); more {
			parts = append(parts, show(element))
		}
	}
	if kind, inner := v.Described(); kind != KindNone {
		parts = append(parts, show(v.Descriptor()), show(inner))
	}
	return v.Type().String() + "(" + strings.Join(parts, " ") + ")"
}

// encodings has every format code, and the examples of part 1 of the
// specification. Where an appender writes it, appended must be the same bytes.
var encodings = []struct {
	bytes, shown string
	appended     []byte
}{
	{"40", "null()", AppendNull(nil)},
	{"41", "boolean(true)", AppendBool(nil, true)},
	{"42", "boolean(false)", AppendBool(nil, false)},
	{"56 01", "boolean(true)", nil},
	{"56 00", "boolean(false)", nil},
	{"50 ff", "ubyte(255)", AppendUbyte(nil, 255)},
	{"60 ff01", "ushort(65281)", AppendUshort(nil, 65281)},
	{"43", "uint(0)", AppendUint(nil, 0)},
	{"52 ff", "uint(255)", AppendUint(nil, 255)},
	{"70 00000100", "uint(256)", AppendUint(nil, 256)},
	{"44", "ulong(0)", AppendUlong(nil, 0)},
	{"53 ff", "ulong(255)", AppendUlong(nil, 255)},
	{"80 ffffffffffffffff", "ulong(18446744073709551615)", AppendUlong(nil, math.MaxUint64)},
	{"51 80", "byte(-128)", AppendByte(nil, -128)},
	{"61 fffe", "short(-2)", nil},
	{"54 80", "int(-128)", nil},
	{"71 00000080", "int(128)", nil},
	{"55 7f", "long(127)", nil},
	{"81 ffffffffffffff7f", "long(-129)", nil},
	{"72 3fc00000", "float(1.5)", nil},
	{"82 c004000000000000", "double(-2.5)", nil},
	{"74 01020304", "decimal32([1 2 3 4])", nil},
	{"84 0102030405060708", "decimal64([1 2 3 4 5 6 7 8])", nil},
	{"94 01000000000000000000000000000002", "decimal128([1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 2])", nil},
	{"73 0001f600", "char(128512)", AppendChar(nil, '😀')},
	{"83 0000013167adb8a1", "timestamp(1311704463521)", AppendTimestamp(nil, 1311704463521)},
	{"98 01000000000000000000000000000002", "uuid([1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 2])", AppendUUID(nil, [16]byte{1, 15: 2})},
	{"a0 02 00ff", "binary([0 255])", AppendBinary(nil, "\x00\xff")},
	{"b0 00000001 07", "binary([7])", nil},
	{"a1 1e 'Hello Glorious Messaging World'", "string(Hello Glorious Messaging World)", AppendString(nil, "Hello Glorious Messaging World")},
	{"b1 00000002 'é'", "string(é)", nil},
	{"a3 00", "symbol()", AppendSymbol(nil, "")},
	{"b3 00000001 'a'", "symbol(a)", nil},
	{"45", "list()", Mark(0).End(first(BeginList(nil)))},
	{"c0 03 02 41 40", "list(boolean(true) null())", Mark(0).End(append(first(BeginList(nil)), codeTrue, codeNull))},
	{"d0 00000005 00000001 45", "list(list())", nil},
	{"c1 01 00", "map()", Mark(0).End(first(BeginMap(nil)))},
	{"d1 00000008 00000002 a301'k' 43", "map(symbol(k)=uint(0))", nil},
	{"e0 07 02 a3 01'a' 02'bc'", "array(symbol(a) symbol(bc))", AppendSymbols(nil, "a", "bc")},
	{"f0 00000009 00000002 61 0001 ffff", "array(short(1) short(-1))", nil},
	{"e0 02 02 41", "array(boolean(true) boolean(true))", nil},
	{"e0 07 02 005309 50 01 02", "array(ubyte(1) ubyte(2))", nil},
	{"e0 06 01 e0 03 01 50 07", "array(array(ubyte(7)))", nil},
	{"e0 01 00", "array()", nil},
	{"00 a103'URL' a11e'http://example.org/hello-world'", "described(string(URL) string(http://example.org/hello-world))", nil},
	{"00 80 0000468c00000004 a101'a'", "described(ulong(77567109365764) string(a))", AppendString(AppendDescriptor(nil, KindSelectorFilter), "a")},
	{
		"00 a311'example:book:list' c04003 a115'AMQP for & by Dummies' e02502a1 0e'Rob J. Godfrey' 13'Rafael H. Schloming' 40",
		"described(symbol(example:book:list) list(string(AMQP for & by Dummies) array(string(Rob J. Godfrey) string(Rafael H. Schloming)) null()))", nil,
	},
}

func first[A, B any](a A, _ B) A { return a }

func TestEncodings(t *testing.T) {
	covered := map[byte]bool{}
	for _, c := range encodings {
		v := Value(golden(c.bytes))
		covered[v[0]] = true
		succeed(t, v.Validate())
		if got := show(v); got != c.shown {
			t.Errorf("%s reads as %s, want %s", c.bytes, got, c.shown)
		}
		if c.appended != nil && !bytes.Equal(c.appended, v) {
			t.Errorf("%s is appended as %x, want %s", c.shown, c.appended, c.bytes)
		}
		if got, rest, err := Cut(append(bytes.Clone(v), 0xff)); !bytes.Equal(got, v) || len(rest) != 1 || err != nil {
			t.Errorf("%s is cut into %x, %x, %v", c.bytes, got, rest, err)
		}
		for n := 1; n < len(v); n++ {
			if _, _, err := Cut(v[:n]); err == nil || v[:n].Validate() == nil {
				t.Errorf("%d bytes of %s pass for a value", n, c.bytes)
			}
		}
	}
	for code, typ := range types {
		if (typ != TypeInvalid) != covered[byte(code)] {
			t.Errorf("format code %#x has no example", code)
		}
	}
}

func TestSizesWidenPast255(t *testing.T) {
	for size, head := range map[int]string{252: "c0 ff 01 a0fc", 253: "d0 00000103 00000001 a0fd", 256: "d0 00000109 00000001 b000000100"} {
		data := bytes.Repeat([]byte{7}, size)
		dst, mark := BeginList([]byte("before"))
		if got := mark.End(AppendBinary(dst, data)); !bytes.Equal(got, append(golden("'before'"+head), data...)) {
			t.Errorf("a list of %d bytes starts with %x", size, got[6:20])
		}
	}
	long := strings.Repeat("x", 256)
	if s := MakeSymbols("a", long); Value(s).Validate() != nil || !s.Has("a") || !s.Has(long) || s.Has("x") {
		t.Errorf("a long symbol gives %x", s)
	}
}

func TestDescriptors(t *testing.T) {
	for text, want := range map[string]Kind{
		"00 5310 45": KindOpen, "00 800000000000000010 45": KindOpen, "00 a30e'amqp:open:list' 45": KindOpen,
		"00 b300000011'amqp:amqp-value:*' 45": KindValue, "00 a321'apache.org:selector-filter:string' 45": KindSelectorFilter,
		"00 a10e'amqp:open:list' 45": KindUnknown, "00 5300 45": KindUnknown, "00 5210 45": KindUnknown, "45": KindNone,
	} {
		if kind, inner := Value(golden(text)).Described(); kind != want || string(inner) != "\x45" {
			t.Errorf("%s is %v of %x", text, kind, inner)
		}
	}
}

func TestMapLookup(t *testing.T) {
	m := Map(golden("c1 11 08 5301 41 a101'a' 5205 a301'b' 40 a101'a' 43"))
	if got := show(m.Get("a")); got != "uint(5)" || m.Get("b") == nil || m.Get("c") != nil || m.Len() != 4 || Map(nil).Get("a") != nil {
		t.Errorf("a is %s in %s", got, show(Value(m)))
	}
}

func TestMalformedValues(t *testing.T) {
	for text, want := range map[string]string{
		"57 00":                   "decode-error: format code 0x57 is unknown",
		"56 02":                   "decode-error: a boolean has the value 2",
		"e0 03 01 56 02":          "decode-error: a boolean has the value 2",
		"a1 01 ff":                "decode-error: a string is not valid UTF-8",
		"b0 ffffffff 00":          "decode-error: a value of type binary is cut short",
		"40 40":                   "decode-error: a value has 1 bytes past its end",
		"c0 00":                   "decode-error: the size of a list leaves no room for its count",
		"c0 02 02 40":             "decode-error: the bytes end where a value should start",
		"c0 03 01 40 40":          "decode-error: list has 1 bytes past its last element",
		"c1 02 01 40":             "decode-error: a map has the odd count 1",
		"e0 03 02 50 00":          "decode-error: a value of type ubyte is cut short",
		"d0 00000004 ffffffff":    "resource-limit-exceeded: list of 4294967295 elements is past the limit of 1048576",
		"f0 00000005 00000100 40": "resource-limit-exceeded: array of 256 zero-width elements is past the limit of 255",
	} {
		wantError(t, Value(golden(text)).Validate(), "amqp:"+want)
	}
	if _, ok := Value(golden("f0 00000005 00100000 40")).Array(); ok {
		t.Error("ten bytes give a cursor over a million elements")
	}
}

func TestElementLimit(t *testing.T) {
	list := func(n int) Value {
		dst, mark := BeginList(nil)
		return mark.End(append(dst, bytes.Repeat([]byte{codeNull}, n)...))
	}
	succeed(t, list(MaxElements).Validate())
	wantError(t, list(MaxElements+1).Validate(), "amqp:resource-limit-exceeded: list of 1048577 elements is past the limit of 1048576")
}

func TestDepthLimit(t *testing.T) {
	for name, wrap := range map[string]func(Value) Value{
		"list":       func(v Value) Value { return Mark(0).End(append(first(BeginList(nil)), v...)) },
		"map":        func(v Value) Value { return Mark(0).End(append(AppendNull(first(BeginMap(nil))), v...)) },
		"described":  func(v Value) Value { return AppendSection(nil, 9, v) },
		"descriptor": func(v Value) Value { return AppendNull(append(Value{codeDescribed}, v...)) },
		"array": func(v Value) Value {
			return append(append(binary.BigEndian.AppendUint32([]byte{0xf0}, uint32(4+len(v))), 0, 0, 0, 1), v...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := Value(AppendUbyte(nil, 1))
			for range MaxDepth {
				v = wrap(v)
			}
			succeed(t, v.Validate())
			wantError(t, wrap(v).Validate(), "amqp:resource-limit-exceeded: values nest deeper than the limit of 32")
		})
	}
}

func FuzzValue(f *testing.F) {
	for _, c := range encodings {
		f.Add(golden(c.bytes))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		show(input[:min(len(input), 1000)]) // accessors must be safe on anything
		v, rest, err := Cut(input)
		if (v == nil) == (err == nil) {
			t.Fatalf("Cut gives %x and %v", v, err)
		}
		if len(input) > 0 && Value(input).Validate() == nil && (err != nil || len(rest) > 0) {
			t.Fatalf("a valid value is cut into %x, %x, %v", v, rest, err)
		}
	})
}
