package selector

import (
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/rotamq/rota/internal/alloctest"
)

type message map[string]Value

func (m message) Field(name string) Value { return m[name] }

func text(s string) Value { return Text([]byte(s)) }

var sample = message{
	"T": Bool(true), "F": Bool(false), "other": Other(),
	"JMSType": text("car"), "color": text("blue"), "weight": Int(2501), "age": Int(15),
	"Country": text("UK"), "NumberOfOrders": text("2"), "quote": text("literal's"), "empty": Text(nil),
	"least": Int(math.MinInt64), "most": Int(math.MaxInt64), "odd": Int(1<<24 + 1),
	"tenth": Float32(0.1), "even": Float32(1 << 24), "half": Float(0.5), "nan": Float(math.NaN()),
	"$a": Int(1), "_b": Int(2), "größe": Int(3), "ın": Int(4), "x-opt": Int(5), `a"b`: Int(6), "and": Int(7),
}

func mustCompile(t testing.TB, text string) *Selector {
	t.Helper()
	s, err := Compile(text)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return s
}

// evaluate tells false from unknown as a user can: by the selector's negation.
func evaluate(t testing.TB, text string, fields Fields) truth {
	t.Helper()
	switch {
	case mustCompile(t, text).Matches(fields):
		return yes
	case mustCompile(t, "NOT ("+text+")").Matches(fields):
		return no
	}
	return unknown
}

func (t truth) String() string { return [...]string{"false", "unknown", "true"}[t] }

var examples = map[truth][]string{
	yes: {
		`JMSType = 'car' AND color = 'blue' AND weight > 2500`,
		`quote = 'literal''s'`, `empty = ''`, `empty IS NOT NULL`, `color <> 'Blue'`, `'''' <> ''`,
		`age BETWEEN 15 AND 19`, `age NOT BETWEEN 16 AND 19`, `age BETWEEN 7 * 2 AND 15.0 AND T`,
		`age NOT BETWEEN 16 AND U`,
		`Country IN ('UK', 'US', 'France')`, `Country NOT IN ('uk', 'Peru')`,
		`U IS NULL`, `other IS NOT NULL`, `Color IS NULL`, `U + 1 IS NULL`, `(U = 1) IS NULL`,
		`T`, `NOT F`, `TRUE`, `T = TRUE`, `F <> true`, `T = NOT F`, `age > 1 = TRUE`,
		`U is null and color like 'bG_' escape 'G' or age not between 0 and 10`,
		"JMSType\t=\f\r\n'car'", "\ufeff T ", `age=15AND T`,

		// Precedence.
		`T OR T AND F`, `NOT age = 1`, `NOT color LIKE 'r%'`, `NOT NOT T`, `NOT T OR T`, `NOT age IS NULL`,
		`1 + 2 * 3 - 4 / 4 = 6`, `(1 + 2) * 3 = 9`, `10 - 3 - 2 = 5`, `100 / 10 / 5 = 2`, `- age + age = 0`,
		`+age = 15`, `- - age = 15`, `age--1 = 16`, `age-5 = 10`,

		// Literals.
		`least = -9223372036854775808L AND most = 9223372036854775807`, `+62 = 62`, `035 = 29`, `0 = 00`,
		`0x1d = 29`, `0X1DL = 29`, `0xFFFFFFFF = 4294967295`, `0xffffffffffffffff = -1`, `0b101 = 5`, `1__000 = 1000`,
		`0x1e+1 = 31`, `7E3 = 7000`, `-57.9E2 = -5790`, `7. = 7`, `.7e4 = 7000`, `5.e-1 = half`, `09.5 = 9.5`,
		`1d / 2 = half`, `0x1.8p1 = 3`, `tenth = 0.1f`, `-0.1F = -tenth`,

		// Java's arithmetic.
		`7 / 2 = 3`, `-7 / 2 = -3`, `7 / 2.0 = 3.5`, `-7 % 3 = -1`, `7.5 % -2 = 1.5`,
		`most + 1 = least`, `least / -1 = least`, `least % -1 = 0`, `-least = least`, `most <> most - 1`,
		`tenth <> 0.1`, `odd = even`, `even + 1 = even`, `even + 1.0 = odd`, `nan <> nan`, `-0.0 = 0`,

		// Names, and what Qpid JMS adds.
		`$a = 1 AND _b = 2 AND größe = 3 AND ın = 4`, `"x-opt" = 5 AND "a""b" = 6 AND "and" = 7`,
		"/* a ' note **/ T -- another\n AND T", `'/* */' <> '--'`,
	},
	no: {
		`NumberOfOrders > 1`, `NumberOfOrders = 2`, `NumberOfOrders <> 2`, `NumberOfOrders + 0 = 2`, `+color = color`,
		`'2' = 2`, `T = 1`, `color > JMSType`, `color <= color`, `T >= F`, `other = other`, `other <> 1`,
		`NumberOfOrders BETWEEN 1 AND 3`, `NumberOfOrders NOT BETWEEN 5 AND 6`, `age BETWEEN 16 AND U`,
		`age IN ('15')`, `age NOT IN ('x')`, `age LIKE '1_'`, `age NOT LIKE 'x'`,
		`age BETWEEN 19 AND 15`, `age NOT BETWEEN 15 AND 19`, `Country NOT IN ('UK')`,
		`age IS NULL`, `U IS NOT NULL`, `F`, `color`, `NOT T AND F`, `(T OR T) AND F`,
		`nan = nan`, `nan < 1`, `nan >= 1`, `nan NOT BETWEEN 1 AND 2`,
	},
	unknown: {
		`U`, `U = U`, `U <> 1`, `U = 'a'`, `U = other`, `U + 2 < 10`, `-U = 0`, `U + color = 1`,
		`U IN ('a')`, `U NOT IN ('a')`, `U LIKE '%'`, `U NOT LIKE 'a'`,
		`U BETWEEN 1 AND 2`, `U NOT BETWEEN 1 AND 2`, `age BETWEEN 1 AND U`,
		`1 / 0 = 0`, `1 % 0 = 0`, `1.0 / 0 > 0`, `1 / -0.0 < 0`, `1.5 % 0f = 0`,
	},
}

func TestExamples(t *testing.T) {
	for want, texts := range examples {
		for _, text := range texts {
			if got := evaluate(t, text, sample); got != want {
				t.Errorf("%s is %v, want %v", text, got, want)
			}
		}
	}
}

func TestTruthTables(t *testing.T) {
	const names = "TFU"
	letters := map[truth]string{yes: "T", no: "F", unknown: "U"}
	for op, want := range map[string]string{"AND": "TFU FFF UFU ", "OR": "TTT TFU TUU "} {
		var got strings.Builder
		for _, a := range names {
			for _, b := range names {
				got.WriteString(letters[evaluate(t, string(a)+" "+op+" "+string(b), sample)])
			}
			got.WriteString(" ")
		}
		if got.String() != want {
			t.Errorf("%s gives %q, want %q", op, got.String(), want)
		}
	}
}

var refusals = map[string]string{
	`a =`:                      `4: expected a name or a value, found the end`,
	`größe = = 1`:              `9: expected a name or a value, found "="`,
	`a b`:                      `3: expected an operator or the end, found the name "b"`,
	`(a`:                       `3: expected ")", found the end`,
	`a != 1`:                   `3: there is no operator !=; use <>`,
	"a = \x1b":                 `5: the character '\x1b' has no meaning here`,
	"a = '\xff'":               `6: the text is not valid UTF-8`,
	`a = 'b''`:                 `5: the string has no closing quote`,
	`"a = 1`:                   `1: the name has no closing quote`,
	`a /*/ b`:                  `3: the comment is never closed`,
	`/* */`:                    `6: expected a name or a value, found the end`,
	`a = NULL`:                 `5: NULL is not a value; use IS NULL or IS NOT NULL`,
	`a IS TRUE`:                `6: expected "NULL", found "TRUE"`,
	`a NOT b`:                  `7: expected BETWEEN, IN or LIKE, found the name "b"`,
	`a > 'x'`:                  `5: > needs a number, not a string`,
	`TRUE <= a`:                `1: <= needs a number, not a condition`,
	`1 < a < 3`:                `1: < needs a number, not a condition`,
	`a + 'x' = b`:              `5: + needs a number, not a string`,
	`-'x' = b`:                 `2: - needs a number, not a string`,
	`a + 1`:                    `1: a selector needs a condition, not a number`,
	`'a'`:                      `1: a selector needs a condition, not a string`,
	`a AND 1`:                  `7: AND needs a condition, not a number`,
	`NOT -a`:                   `5: NOT needs a condition, not a number`,
	`TRUE = 0`:                 `8: a condition cannot be compared with a number`,
	`a BETWEEN 'b' AND 'c'`:    `11: BETWEEN needs a number, not a string`,
	`a BETWEEN 1 OR 2`:         `13: expected "AND", found "OR"`,
	`a NOT IN (1, 2)`:          `11: expected a string in single quotes, found "1"`,
	`a IN ()`:                  `7: expected a string in single quotes, found ")"`,
	`1 IN ('a')`:               `1: IN needs a string, not a number`,
	`a LIKE 7`:                 `8: expected a string in single quotes, found "7"`,
	`a LIKE 'b' ESCAPE ''`:     `19: ESCAPE needs one character, not 0`,
	`a LIKE 'b' ESCAPE 'cd'`:   `19: ESCAPE needs one character, not 2`,
	`a = 09`:                   `5: the number "09" starts with 0 but is not octal`,
	`a = 9223372036854775808`:  `5: the number "9223372036854775808" is outside the range of a long`,
	`a = -9223372036854775809`: `5: the number "9223372036854775809" is outside the range of a long`,
	`a = 0x10000000000000000`:  `5: the number "0x10000000000000000" is outside the range of a long`,
	`a = 1e309`:                `5: the number "1e309" is outside the range of a double`,
	`a = 1e39f`:                `5: the number "1e39f" is outside the range of a float`,
}

func TestRefusals(t *testing.T) {
	for text, want := range refusals {
		if s, err := Compile(text); s != nil || err == nil || err.Error() != "selector, at character "+want {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	for keyword := range strings.FieldsSeq("NULL TRUE FALSE NOT AND OR BETWEEN LIKE IN IS ESCAPE escape") {
		if _, err := Compile(keyword + " = 0"); err == nil {
			t.Errorf("%s was taken for a name", keyword)
		}
	}
}

func TestLimits(t *testing.T) {
	repeat := strings.Repeat
	for name, c := range map[string]struct {
		limit int
		make  func(n int) string
	}{
		"length":      {MaxLength, func(n int) string { return "T" + repeat(" ", n-1) }},
		"parentheses": {MaxDepth, func(n int) string { return repeat("(", n) + "T" + repeat(")", n) }},
		"negations":   {MaxDepth, func(n int) string { return repeat("NOT ", n) + "T" }},
		"signs":       {MaxDepth, func(n int) string { return repeat("+", n-1) + "age > 0" }},
		"sums":        {MaxDepth, func(n int) string { return repeat("1 + ", n-1) + "1 > 0" }},
		"pattern":     {MaxPattern, func(n int) string { return "'" + repeat("é", n) + "' LIKE '" + repeat("_", n) + "'" }},
		"likes":       {MaxLikes, func(n int) string { return repeat("'a' LIKE 'b' OR ", n) + "T" }},
	} {
		if !mustCompile(t, c.make(c.limit)).Matches(sample) {
			t.Errorf("%s: no match at the limit", name)
		}
		if _, err := Compile(c.make(c.limit + 1)); err == nil || !strings.Contains(err.Error(), "the limit of") {
			t.Errorf("%s: past the limit, got %v", name, err)
		}
	}
	if !mustCompile(t, repeat("age = 1 OR ", 2000)+"age = 15").Matches(sample) {
		t.Error("a long run of ORs does not match")
	}
}

func TestBlankAndString(t *testing.T) {
	for _, blank := range []string{"", " \t\r\n"} {
		if s := mustCompile(t, blank); s != nil || s.String() != "" || !s.Matches(sample) {
			t.Errorf("%q compiles to %#v", blank, s)
		}
	}
	const typed = " a  like 'b' /* c */\n"
	if got := mustCompile(t, typed).String(); got != typed {
		t.Errorf("got %q", got)
	}
}

func TestMatchesAllocatesNothing(t *testing.T) {
	long := strings.Repeat("long ", 50)
	fields := message{"long": text(long)}
	all := []*Selector{mustCompile(t, "long IN ('a', '"+long+"') AND long LIKE '%"+long[:100]+"_%é'")}
	for _, texts := range examples {
		for _, text := range texts {
			all = append(all, mustCompile(t, text))
		}
	}
	all = append(all, mustCompile(t, "long LIKE '%"+long[:100]+"_%'"))
	if got := alloctest.Count(func() {
		for _, s := range all {
			s.Matches(sample)
			s.Matches(fields)
		}
	}); got > 0 {
		t.Errorf("%v allocations", got)
	}
}

func TestConcurrentUse(t *testing.T) {
	s := mustCompile(t, `name LIKE '%a_c%' AND n * 2 IS NOT NULL`)
	var group sync.WaitGroup
	for name, want := range map[string]bool{"xxabcxx": true, "xxacxx": false, "aéc": true} {
		group.Go(func() {
			fields := message{"name": text(name), "n": Int(1)}
			for range 2000 {
				if s.Matches(fields) != want {
					t.Errorf("%s: want %v", name, want)
					return
				}
			}
		})
	}
	group.Wait()
}

func FuzzCompile(f *testing.F) {
	for _, texts := range examples {
		for _, text := range texts {
			f.Add(text)
		}
	}
	for text := range refusals {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Compile(text)
		if err != nil && strings.ContainsFunc(err.Error(), func(c rune) bool { return c < ' ' }) {
			t.Fatalf("the error %q holds a control character", err)
		}
		if s == nil {
			return
		}
		matches := s.Matches(sample)
		negated, err := Compile("NOT (" + text + ")")
		if err != nil && !strings.Contains(err.Error(), "the limit of") {
			t.Fatalf("the negation is refused: %v", err)
		}
		if err == nil && matches && negated.Matches(sample) {
			t.Fatal("both the selector and its negation match")
		}
	})
}

func BenchmarkMatches(b *testing.B) {
	s := mustCompile(b, `JMSType = 'car' AND color LIKE '%lu_' AND weight > 2500`)
	for b.Loop() {
		s.Matches(sample)
	}
}
