package glob

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestSyntax(t *testing.T) {
	for _, c := range []struct{ pattern, hits, miss string }{
		{`a*b`, "ab a/x/b abb", "a abc Ab"},
		{`a**b`, "ab a*b", "a"},
		{`?`, "a / é 😀", "ab $"},
		{`*`, "a a/$b", "$SYS/a"},
		{`[$a]*`, "a", "$SYS"},
		{`\$*`, "$SYS", "a"},
		{`[]a]`, "] a", "[ a]"},
		{`[!]a]`, "b", "] a"},
		{`[a-]`, "a -", "b"},
		{`[-a]`, "a -", "b"},
		{`[--0]`, "- . / 0", "1"},
		{`[a-c-e]`, "b - e", "d"},
		{`[a\-c]`, "a - c", "b"},
		{`[a\]]`, "a ]", `\`},
		{`[a!^]`, "a ! ^", "b"},
		{`[\^a]`, "a ^", "b"},
		{`[[:]`, "[ :", "]"},
		{`[*?]`, "* ?", "a"},
		{`[а-я]`, "ж", "Ж a"},
		{`[!` + "\U0010FFFF" + `]`, "a \U0010FFFE", "\U0010FFFF"},
		{`[\x23-\x2B]`, "# + *", ", x"},
		{`\x2b/\x23`, "+/#", "a/b x2b/x23"},
		{`+/#`, "+/#", "a/b +"},
		{`\x2a\*\?\[\\\n`, `**?[\n`, `a*?[\n`},
		{`a]{b,c}`, "a]{b,c}", "a]b"},
		{"\uFFFD", "\uFFFD", "a"},
		{strings.Repeat("a", MaxBytes), strings.Repeat("a", MaxBytes), "a"},
		{"[" + strings.Repeat("a", MaxClassItems) + "]", "a", "b"},
		{"*/" + strings.Repeat("a", 1000), "x/" + strings.Repeat("a", 1000), "a"},
		{strings.Repeat("?", 1000) + "*", strings.Repeat("a", 1000), "a"},
		{strings.Repeat("*a", MaxWidth/2) + "b", strings.Repeat("a", 2000) + "b", strings.Repeat("a", 2000)},
	} {
		p, err := Parse(c.pattern)
		if err != nil {
			t.Errorf("%s: %v", c.pattern, err)
			continue
		}
		for want, topics := range map[bool]string{true: c.hits, false: c.miss} {
			for topic := range strings.FieldsSeq(topics) {
				if p.Match(topic) != want {
					t.Errorf("%s on %s: got %v", c.pattern, topic, !want)
				}
			}
		}
	}
}

func TestErrorsNameCauseAndPosition(t *testing.T) {
	for pattern, want := range map[string]string{
		``:             "the pattern is empty",
		`é[]`:          "character 2: the class is empty",
		`[!]`:          "character 1: the class is empty",
		`a[`:           "character 2: the class has no closing ]",
		`a[b-`:         "character 2: the class has no closing ]",
		`[a\]`:         "character 1: the class has no closing ]",
		`[az-a]`:       "character 3: the range from 'z' to 'a' is reversed",
		`[^a]`:         "character 2: write [! to negate",
		`[[:digit:]]`:  "character 2: named classes are not supported",
		`ab\`:          "character 3: nothing follows the backslash",
		`[a-\`:         "character 4: nothing follows the backslash",
		`a\x2`:         `character 2: \x needs two hexadecimal digits`,
		`\xg0`:         `character 1: \x needs two`,
		`\x+1`:         `character 1: \x needs two`,
		`\x00`:         "from 01 to 7f",
		`\xc3\xa9`:     "from 01 to 7f",
		"a\xff":        "character 2: invalid UTF-8",
		"[a\x00]":      "character 3: no topic holds U+0000",
		"[\x1b-\x01]*": `from '\x1b' to '\x01'`,

		strings.Repeat("*a", 511) + "b":                  "1022 places at once, and the limit is 64",
		"*" + strings.Repeat("ab", 64):                   "65 places",
		"*é" + strings.Repeat("?", 63):                   "65 places",
		"*[a-c]" + strings.Repeat("[c-e]x", 63):          "65 places",
		strings.Repeat("é", MaxBytes/2+1):                "1026 bytes, and the limit is 1024",
		"[" + strings.Repeat("a", MaxClassItems+1) + "]": "character 1: the class has more than 128",
	} {
		if _, err := Parse(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", pattern, err, want)
		}
	}
}

func TestAgainstRegularExpressions(t *testing.T) {
	chars := []string{"a", "b", "/", "$", "é", "€"}
	wildcards := [][2]string{
		{"*", ".*"}, {"*", ".*"}, {"*", ".*"}, {"?", "."}, {"[ba]", "[ab]"}, {"[!a]", "[^a]"},
		{"[b-éa-c]", "[a-é]"}, {"[!€$-/]", "[^€$-/]"},
	}
	random := rand.New(rand.NewPCG(1, 2))
	matches := 0
	for range 2000 {
		few := []string{chars[random.IntN(len(chars))], chars[random.IntN(len(chars))]}
		var text, expression strings.Builder
		for range 1 + random.IntN(6) {
			char := few[random.IntN(2)]
			part := [2]string{char, fmt.Sprintf("(?:%s)", regexp.QuoteMeta(char))}
			if random.IntN(2) == 0 {
				part = wildcards[random.IntN(len(wildcards))]
			}
			text.WriteString(part[0])
			expression.WriteString(part[1])
		}
		p, err := Parse(text.String())
		if err != nil {
			t.Fatal(err)
		}
		reference := regexp.MustCompile("^" + expression.String() + "$")
		for range 20 {
			var b strings.Builder
			for range random.IntN(8) {
				b.WriteString(few[random.IntN(2)])
			}
			topic := b.String()
			hidden := strings.HasPrefix(topic, "$") && strings.IndexAny(text.String(), "*?[") == 0
			want := reference.MatchString(topic) && !hidden
			if p.Match(topic) != want || want && !strings.HasPrefix(topic, p.Prefix()) {
				t.Fatalf("%s (prefix %q) on %q: want %v", &text, p.Prefix(), topic, want)
			}
			if want {
				matches++
			}
		}
	}
	if matches < 2000 {
		t.Errorf("only %d topics matched", matches)
	}
}

func FuzzEscapedTextMatchesItself(f *testing.F) {
	f.Add(`$a*[b-é]?\x2b`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse(text); err != nil && !utf8.ValidString(err.Error()) {
			t.Fatalf("the error %q cannot be a reason string", err)
		}
		p, err := Parse(strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(text))
		valid := text != "" && utf8.ValidString(text) && !strings.Contains(text, "\x00")
		if valid && len(text) <= MaxBytes/2 && (err != nil || !p.Match(text) || p.Match(text+"a")) {
			t.Fatalf("%q: %v", text, err)
		}
	})
}
