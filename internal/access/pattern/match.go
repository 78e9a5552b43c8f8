package pattern

import (
	"bytes"
	"slices"
	"strings"
)

// Values are what the variables stand for. An empty one matches nothing.
type Values struct {
	user, client, commonName string
	groups                   []string
}

// NewValues leaves out each value that holds a slash or a wildcard, with which
// a client could reach past its own part of a pattern.
func NewValues(user, clientID, commonName string, groups []string) Values {
	safe := func(value string) string {
		if strings.ContainsAny(value, "/+#*?[") {
			return ""
		}
		return value
	}
	unsafe := func(group string) bool { return safe(group) == "" }
	if slices.ContainsFunc(groups, unsafe) {
		groups = slices.DeleteFunc(slices.Clone(groups), unsafe)
	}
	return Values{safe(user), safe(clientID), safe(commonName), groups}
}

// text is what a Literal or a variable stands for.
func (v *Values) text(t *Token, group string) string {
	switch t.Kind {
	case UserID:
		return v.user
	case ClientID:
		return v.client
	case CommonName:
		return v.commonName
	case GroupID:
		return group
	}
	return t.Text
}

// Text is a name or a topic.
type Text interface{ ~string | ~[]byte }

// Match reports whether p matches all of text. It allocates nothing. v may be nil if p has no variables.
func Match[T Text](p Pattern, text T, v *Values) bool {
	for i := range p {
		if p[i].Kind != GroupID {
			continue
		}
		for _, group := range v.groups {
			if match(p, text, v, group) {
				return true
			}
		}
		return false
	}
	return match(p, text, v, "")
}

// match goes back only to the last star, so it takes no more than len(text) passes over p.
func match[T Text](p Pattern, text T, v *Values, group string) bool {
	next, at, star, starAt := 0, 0, -1, 0
	for {
		fits := false
		if next == len(p) {
			if at == len(text) {
				return true
			}
		} else {
			switch t := &p[next]; t.Kind {
			case Star:
				if next == len(p)-1 {
					return true
				}
				star, starAt, fits = next, at, true
			case Level:
				for fits = true; at < len(text) && text[at] != '/'; {
					at++
				}
			case Rest:
				return at == len(text) || text[at] == '/'
			default:
				want := v.text(t, group)
				fits = want != "" && len(text)-at >= len(want) && string(text[at:at+len(want)]) == want
				at += len(want)
			}
		}
		switch {
		case fits:
			next++
		case star < 0 || starAt == len(text):
			return false
		default:
			starAt++
			next, at = star+1, starAt
		}
	}
}

// SystemPrefix starts the topics that the broker itself publishes on.
const SystemPrefix = "$SYS/"

// MatchTopic is Match with the rule for topics that start with $: a pattern
// must spell the $ out, except that a star alone takes all but the broker's own.
func MatchTopic(p Pattern, topic []byte, v *Values) bool {
	if p.misses(topic) {
		return p.IsStar() && !bytes.HasPrefix(topic, []byte(SystemPrefix))
	}
	return Match(p, topic, v)
}

// misses reports that topic starts with a $, and p with a wildcard or a variable.
func (p Pattern) misses(topic []byte) bool {
	return len(topic) > 0 && topic[0] == '$' && p[0].Kind != Literal
}
