package topicscope

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/alloctest"
	"github.com/rotamq/rota/trie"
)

func scopeOf(pattern string) Scope { return strings.Split(pattern, "*") }

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		pattern, filters string
		want             Coverage
	}{
		{"*", "# + a/# $SYS/# $glob/*", Covered},
		{"a/*", "a/ a/b a/+/c a/+/# a/b/# $glob/a/b? $glob/a/* $glob/[a]/x $glob/a\\x2fb", Covered},
		{"a/*", "a/#", CoveredButParent},
		{"a/*", "a # +/b ab/c $glob/a* $glob/a?b $glob/[ab]/c $glob/a/[", Uncovered},
		{"a*", "a/#", Covered},
		{"/*", "/#", Covered},
		{"a/*/*", "a/+/#", CoveredButParent},
		{"*/state", "+/state a/+/state $glob/*/state", Covered},
		{"*/state", "# a/state/# $glob/*state", Uncovered},
		{"a/+", "a/+ $glob/a/?", Uncovered},
		{"a/+", "$glob/a/+ $glob/a/\\x2b", Covered},
		{"a/#", "a/#", Uncovered},
		{"$glob/*", "$glob/a", Uncovered},
		{"a/\xff", "a/+", Uncovered},
	} {
		for filter := range strings.FieldsSeq(c.filters) {
			if got := scopeOf(c.pattern).Covers(filter); got != c.want {
				t.Errorf("%s in %s: got %d, want %d", filter, c.pattern, got, c.want)
			}
		}
	}
	if starAsText := (Scope{"a*"}); starAsText.Covers("$glob/a*") != Uncovered || starAsText.Covers(`$glob/a\*`) != Covered {
		t.Error("a star in a piece is not plain text")
	}
	if Scope(nil).Covers("a") != Uncovered {
		t.Error("the empty scope covers a topic")
	}
}

// sequences returns every way to join from one to most parts.
func sequences(parts []string, separator string, most int) []string {
	all := slices.Clone(parts)
	if most > 1 {
		for _, rest := range sequences(parts, separator, most-1) {
			for _, part := range parts {
				all = append(all, part+separator+rest)
			}
		}
	}
	return all
}

// No scope here has an "x", so each filter that leaves one does so by a short topic.
func TestCoversByBruteForce(t *testing.T) {
	filters := []string{"#"}
	for _, filter := range sequences([]string{"a", "", "+"}, "/", 3) {
		if filter != "" {
			filters = append(filters, filter)
		}
		filters = append(filters, filter+"/#")
	}
	for _, pattern := range sequences([]string{"a", "/", "*", "?", "[a]", "[!a]", "[a/]"}, "", 3) {
		filters = append(filters, trie.GlobPrefix+pattern)
	}
	routes := trie.New[int]()
	for i, filter := range filters {
		routes.Insert(filter, i)
	}
	matcher, topics := routes.NewMatcher(), sequences([]string{"a", "/", "x"}, "", 7)
	matches := make([][]int, len(topics))
	for i, topic := range topics {
		matches[i] = slices.Clone(matcher.Match([]byte(topic)))
	}

	for _, pattern := range append(sequences([]string{"a", "/", "*"}, "", 3), "a/*a", "*/*/", "*a/*", "a*/*", "*a*a*", "a/*/*") {
		scope, reference := scopeOf(pattern), regexp.MustCompile("^"+strings.ReplaceAll(pattern, "*", ".*")+"$")
		want := slices.Repeat([]Coverage{Covered}, len(filters))
		for i, topic := range topics {
			inside := reference.MatchString(topic)
			if scope.Contains([]byte(topic)) != inside {
				t.Fatalf("%s contains %s: want %v", pattern, topic, inside)
			}
			for _, f := range matches[i] {
				switch {
				case inside:
				case strings.HasSuffix(filters[f], "/#") && strings.Count(topic, "/") < strings.Count(filters[f], "/"):
					want[f] = min(want[f], CoveredButParent)
				default:
					want[f] = Uncovered
				}
			}
		}
		for f, filter := range filters {
			mayRefuse := strings.Contains(filter, "[a/]")
			if got := scope.Covers(filter); got > want[f] || got < want[f] && !mayRefuse {
				t.Fatalf("%s in %s: got %d, want %d", filter, pattern, got, want[f])
			}
		}
	}
}

func TestContainsDoesNotAllocate(t *testing.T) {
	long := strings.Repeat("level/", 20)
	scope, topic := Scope{long, long, long}, []byte(strings.Repeat(long, 4))
	if allocs := alloctest.Count(func() {
		if !scope.Contains(topic) || (Scope{long}).Contains(topic) {
			t.Error("wrong answer")
		}
	}); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}
