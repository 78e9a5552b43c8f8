package admin

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPageIsARangeOfTheSortedRows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.IntRange(0, 30), 0, 100).Draw(t, "rows")
		p := page[int]{
			compare: func(a, b *int) int { return cmp.Compare(*a, *b) },
			offset:  rapid.IntRange(0, 12).Draw(t, "offset"),
			limit:   rapid.IntRange(1, 5).Draw(t, "limit"),
		}
		var reused int
		for _, reused = range rows {
			if p.offer(&reused); len(p.kept) > 2*(p.offset+p.limit) {
				t.Fatalf("keeps %d rows", len(p.kept))
			}
		}
		slices.Sort(rows)
		want := rows[min(p.offset, len(rows)):min(p.offset+p.limit, len(rows))]
		if got := p.rows(); !slices.Equal(got, want) || p.total != len(rows) {
			t.Fatalf("got %v of %d, want %v of %d", got, p.total, want, len(rows))
		}
	})
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*]{1,6}`).Draw(t, "pattern")
		text := rapid.StringMatching(`[ab]{0,6}`).Draw(t, "text")
		c := call{query: url.Values{"SubName": {pattern}}}
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(text); c.like("SubName")(text) != want {
			t.Fatalf("want %v", want)
		}
	})
}
