package access

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/config"
	"github.com/rotamq/rota/trie"
)

// TestMain fixes the seed; -rapid.seed=0 picks one at random.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func joined(separator string, most int, parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, most), func(parts []string) string { return strings.Join(parts, separator) })
}

func prefixed(rest *rapid.Generator[string], prefixes ...string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string { return rapid.SampledFrom(prefixes).Draw(t, "prefix") + rest.Draw(t, "rest") })
}

func withMQTTEnd(levels *rapid.Generator[string]) *rapid.Generator[string] {
	return rapid.OneOf(levels, rapid.Map(levels, func(text string) string { return text + "/#" }), rapid.Just("#"))
}

var (
	anyPattern = prefixed(rapid.OneOf(
		joined("", 4, "a", "b", "/", "/*", "*", "${UserID}", "${ClientID}", "${GroupID}"),
		withMQTTEnd(joined("/", 3, "a", "b", "", "+", "${UserID}", "a${GroupID}b"))), "", "", "", "$q/", "$SYS/")
	anyValue  = rapid.SampledFrom([]string{"a", "b", "ab", "", "a/b", "*", "+", "$q", "$SYS"})
	anyFilter = rapid.OneOf(
		prefixed(withMQTTEnd(joined("/", 3, "a", "b", "ab", "", "+", "$q")), "", "", "$SYS/", engine.NoticePrefix),
		prefixed(joined("", 4, "a", "b", "/", "*", "?", "[ab]", "[!a]", "[$]", "$"), "$glob/", "$glob/a/", "$glob/$SYS/", "$glob/"+engine.NoticePrefix))
)

// plainTopics is every topic of up to three levels from a few names.
var plainTopics = func() (topics []string) {
	names := []string{"a", "b", "ab", "aab", "", "$q"}
	for last, depth := []string{""}, 0; depth < 3; depth++ {
		var next []string
		for _, prefix := range last {
			for _, name := range names {
				topics, next = append(topics, prefix+name), append(next, prefix+name+"/")
			}
		}
		last = next
	}
	return slices.DeleteFunc(topics, func(topic string) bool { return topic == "" })
}()

// A modelGrant says with a regular expression what the manual says in words.
type modelGrant struct {
	text       string
	expression *regexp.Regexp
}

func newModelGrant(text string, c who, groups []string) modelGrant {
	value := func(v string) string {
		if v == "" || strings.ContainsAny(v, "/*+") {
			return `[^\s\S]`
		}
		return regexp.QuoteMeta(v)
	}
	if text == "#" {
		text = "*"
	}
	var choices []string
	for _, group := range append(groups, "") {
		choices = append(choices, strings.NewReplacer("${UserID}", value(c.user), "${ClientID}", value(c.id), "${GroupID}", value(group),
			"$", `\$`, "*", ".*", "+", "[^/]*", "/#", "(/.*)?").Replace(text))
	}
	return modelGrant{text, regexp.MustCompile("^(" + strings.Join(choices, "|") + ")$")}
}

func (g modelGrant) has(topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(g.text, "$q") && !strings.HasPrefix(g.text, "$SYS") {
		return strings.Trim(g.text, "*") == "" && !strings.HasPrefix(topic, "$SYS/")
	}
	return g.expression.MatchString(topic)
}

func (g modelGrant) reads(topic string) bool {
	return g.has(topic) || strings.HasSuffix(strings.TrimRight(g.text, "*"), "/") && strings.HasSuffix(g.text, "*") && g.has(topic+"/")
}

// drawWorld returns a client's rights, and the grants that are for it by their time to live.
func drawWorld(t *rapid.T, most int) (*Rights, map[time.Duration]modelGrant) {
	c, groups := who{id: anyValue.Draw(t, "id"), user: anyValue.Draw(t, "user")}, rapid.SliceOfN(anyValue, 0, 2).Draw(t, "groups")
	if c.user == "" {
		groups = nil
	}
	var objects config.Objects
	grants, padding := map[time.Duration]modelGrant{}, rapid.SampledFrom([]int{0, 40}).Draw(t, "padding")
	add := func(topic, clientID string) {
		fields, _ := json.Marshal(map[string]any{"Topic": topic, "ClientID": clientID, "ActionList": "Publish,Subscribe", "MaxMessageTimeToLive": len(objects) + 1})
		object, err := config.ParseObject(config.TopicPolicyKind, fmt.Sprint(len(objects)), fields, nil)
		if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	for _, topic := range rapid.SliceOfN(anyPattern.Filter(func(text string) bool { return text != "" }), 1, most).Draw(t, "topics") {
		add(topic, "another")
		objects = append(objects, slices.Repeat(objects[len(objects)-1:], padding)...)
		add(topic, strings.Repeat("*", 1+len(objects)%2))
		grants[time.Duration(len(objects))*time.Second] = newModelGrant(topic, c, groups)
	}
	w := &world{Gate: NewGate()}
	w.Update(&Logins{groupsOf: map[string][]string{c.user: groups}}, objects)
	return w.rights(c), grants
}

func TestPublishFindsTheFirstGrant(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		r, grants := drawWorld(t, 8)
		for _, topic := range append(slices.Clip(plainTopics), "$SYS/a", strings.Repeat("a/b", 300)) {
			var want time.Duration
			for timeToLive, grant := range grants {
				if grant.has(topic) && (want == 0 || timeToLive < want) {
					want = timeToLive
				}
			}
			if got, ok := r.Publish([]byte(topic)); got != want || ok != (want != 0) {
				t.Fatalf("%q: got %v, %v; want %v", topic, got, ok, want)
			}
		}
	})
}

func TestNoFilterReachesPastItsGrants(t *testing.T) {
	t.Parallel()
	var topics []string
	for _, topic := range plainTopics {
		topics = append(topics, topic, "$SYS/"+topic, engine.NoticePrefix+topic)
	}
	rapid.Check(t, func(t *rapid.T) {
		r, grants := drawWorld(t, 3)
		readable := func(topic string) bool {
			for _, grant := range grants {
				if grant.reads(strings.TrimPrefix(topic, engine.NoticePrefix)) {
					return true
				}
			}
			return false
		}
		for _, filter := range rapid.SliceOfN(anyFilter, 40, 40).Draw(t, "filters") {
			answer := reading(r, filter)
			if answer == "no" || filter == "" {
				continue
			}
			routes := trie.New[int]()
			routes.Insert(filter, 1)
			matcher := routes.NewMatcher()
			for _, topic := range topics {
				if len(matcher.Match([]byte(topic))) == 0 {
					continue
				}
				if arrives := answer == "yes" || r.MayRead([]byte(topic), nil); arrives != readable(topic) {
					t.Fatalf("%q is %s, and %q arrives: %v", filter, answer, topic, arrives)
				}
			}
		}
	})
}
