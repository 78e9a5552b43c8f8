package selector

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestLike(t *testing.T) {
	for _, c := range []struct {
		pattern        string
		match, exclude []string
	}{
		{`'12%3'`, []string{"123", "12993", "12333"}, []string{"1234", "12", "0123"}},
		{`'l_se'`, []string{"lose", "l😀se", "l\nse", "l\xffse"}, []string{"loose", "lse", "Lose"}},
		{`'\_%' ESCAPE '\'`, []string{"_foo", "_"}, []string{"bar", `\_`}},
		{`'\_%'`, []string{`\a`}, []string{"_foo"}},
		{`'A_fo_A%f%' ESCAPE 'A'`, []string{"_foo%foo"}, []string{"xfoo%foo", "_fooxfoo"}},
		{`'ééé%' ESCAPE 'é'`, []string{"é%"}, []string{"é", "éa"}},
		{`'!a!' ESCAPE '!'`, []string{"!a!"}, []string{"a", "a!"}},
		{`'%%a%' ESCAPE '%'`, []string{"%a", "%abc"}, []string{"a", "xa"}},
		{`''`, []string{""}, []string{"a"}},
		{`'%'`, []string{"", "a\nb"}, nil},
		{`'a%a'`, []string{"aa", "aba"}, []string{"a"}},
		{`'.*[a]'`, []string{".*[a]"}, []string{"a"}},
		{"'%\ufffd%'", []string{"a\ufffdb"}, []string{"a\xffb"}},
	} {
		for want, subjects := range map[truth][]string{yes: c.match, no: c.exclude} {
			for _, subject := range subjects {
				fields := message{"s": text(subject)}
				if evaluate(t, "s LIKE "+c.pattern, fields) != want || evaluate(t, "s NOT LIKE "+c.pattern, fields) == want {
					t.Errorf("%q LIKE %s should be %v", subject, c.pattern, want)
				}
			}
		}
	}
}

func likeByRegexp(pattern, subject string) bool {
	syntax := strings.NewReplacer("_", ".", "%", ".*").Replace(regexp.QuoteMeta(pattern))
	return regexp.MustCompile(`(?s)^` + syntax + `$`).MatchString(subject)
}

// The patterns are made from their subjects, so that long ones, which take
// several words of states, still match about half of the time.
func TestLikeAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("aab é世😀")
	matched := 0
	const rounds = 1500
	for round := range rounds {
		subject := make([]rune, random.IntN([]int{6, 70, 300}[round%3]))
		var pattern strings.Builder
		for i := range subject {
			subject[i] = alphabet[random.IntN(len(alphabet))]
			pattern.WriteString(pick(random, "_", "%", string(subject[i]), string(subject[i]), string(subject[i])))
		}
		for range min(len(subject), random.IntN(4)) {
			subject[random.IntN(len(subject))] = alphabet[random.IntN(len(alphabet))]
		}
		got := mustCompile(t, "s LIKE '"+pattern.String()+"'").Matches(message{"s": text(string(subject))})
		if got != likeByRegexp(pattern.String(), string(subject)) {
			t.Fatalf("%q LIKE %q is %v", string(subject), pattern.String(), got)
		}
		if got {
			matched++
		}
	}
	if matched < rounds/10 || matched > rounds*9/10 {
		t.Errorf("%d of %d matched, which tests one side only", matched, rounds)
	}
}

// A backtracking matcher would never finish this.
var slowestPattern = "s LIKE '" + strings.Repeat("%a", MaxPattern/2-1) + "b%'"

func TestLikeDoesNotBacktrack(t *testing.T) {
	s, subject := mustCompile(t, slowestPattern), strings.Repeat("a", 100_000)
	if s.Matches(message{"s": text(subject)}) || !s.Matches(message{"s": text(subject + "b")}) {
		t.Error("wrong answer")
	}
}

func BenchmarkLikeSlowest(b *testing.B) {
	s := mustCompile(b, slowestPattern)
	for _, size := range []int{1_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			fields := message{"s": text(strings.Repeat("a", size))}
			b.SetBytes(int64(size))
			for b.Loop() {
				s.Matches(fields)
			}
		})
	}
}
