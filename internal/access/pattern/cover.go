package pattern

import (
	"slices"
	"strings"

	"github.com/rotamq/rota/internal/glob"
	"github.com/rotamq/rota/internal/topicscope"
)

// A Filter is a subscription's topic filter, in MQTT or glob form.
type Filter struct {
	text   string
	prefix string // what every topic that it matches starts with
	exact  bool   // it matches its prefix alone
	isGlob bool
}

// ParseFilter takes a valid MQTT filter, or a glob with its prefix. It reports false for a malformed glob.
func ParseFilter(text string) (Filter, bool) {
	if rest, isGlob := strings.CutPrefix(text, glob.FilterPrefix); isGlob {
		parsed, err := glob.Parse(rest)
		if err != nil {
			return Filter{}, false
		}
		return Filter{text, parsed.Prefix(), len(parsed) == 1 && parsed.Prefix() != "", true}, true
	}
	if wildcard := strings.IndexAny(text, "+#"); wildcard >= 0 {
		return Filter{text: text, prefix: text[:wildcard]}, true
	}
	return Filter{text: text, prefix: text, exact: true}, true
}

// Under reports whether all that f matches starts with prefix, or is prefix without its last slash.
func (f Filter) Under(prefix string) bool { return strings.HasPrefix(f.prefix, prefix) }

// MayReach reports whether f might match a topic under a prefix that starts with $.
func (f Filter) MayReach(prefix string) bool {
	return f.Under(prefix) || !f.exact && f.prefix != "" && strings.HasPrefix(prefix, f.prefix)
}

// Cut returns the filter for what follows prefix in f's topics. It reports false unless that
// starts with a literal, since a wildcard there would take topics with a $, as no filter does.
func (f Filter) Cut(prefix string) (Filter, bool) {
	form := ""
	if f.isGlob {
		form = glob.FilterPrefix
	}
	rest, spelled := strings.CutPrefix(f.text, form+prefix)
	if !spelled || f.prefix == prefix || strings.HasPrefix(rest, glob.FilterPrefix) {
		return Filter{}, false
	}
	return ParseFilter(form + rest)
}

// parent is X for X/*, and otherwise nil.
func (p Pattern) parent() Pattern {
	if len(p) < 2 || !p.endsWith(Star) || !strings.HasSuffix(p[len(p)-2].Text, "/") {
		return nil
	}
	parent := slices.Clone(p[:len(p)-1])
	last := &parent[len(parent)-1]
	if last.Text = strings.TrimSuffix(last.Text, "/"); last.Text == "" {
		return parent[:len(parent)-1]
	}
	return parent
}

// A Readable is the topics that a Subscribe grant of a pattern opens. That of
// X/* has X too, since the filter that users write for it, X/#, matches X.
type Readable struct{ pattern, parent Pattern }

// NewReadable takes a pattern from ParseTopic.
func NewReadable(p Pattern) Readable { return Readable{p, p.parent()} }

// Has allocates nothing.
func (r Readable) Has(topic []byte, v *Values) bool {
	return MatchTopic(r.pattern, topic, v) || len(r.parent) > 0 && !r.pattern.misses(topic) && Match(r.parent, topic, v)
}

// Covers reports whether r has every topic that f can match. In doubt it says no.
func (r Readable) Covers(f Filter, v *Values) bool {
	p := r.pattern
	switch first := p[0].Text; {
	case p.IsStar():
		return !f.MayReach(SystemPrefix)
	case f.exact:
		return r.Has([]byte(f.prefix), v)
	case first == "" && f.Under("$"), !f.Under(strings.TrimSuffix(first, "/")):
		return false
	case p.Has(Level) || p.Has(Rest):
		return coversByLevel(p, f, v)
	}
	groups := []string{""}
	if p.Has(GroupID) {
		groups = v.groups
	}
	return slices.ContainsFunc(groups, func(group string) bool {
		coverage := p.scope(v, group).Covers(f.text)
		return coverage == topicscope.Covered || len(r.parent) > 0 &&
			(coverage == topicscope.CoveredButParent || r.parent.scope(v, group).Covers(f.text) == topicscope.Covered)
	})
}

// coversByLevel is for a pattern with MQTT's wildcards.
func coversByLevel(p Pattern, f Filter, v *Values) bool {
	if f.isGlob {
		// A glob's wildcards take slashes, so the levels before them must settle it.
		end := strings.LastIndexByte(f.prefix, '/')
		return end >= 0 && p.endsWith(Rest) && Match(p, f.prefix[:end], v)
	}
	// No literal and no value holds a +, so only a wildcard of p matches one of f.
	levels, open := strings.CutSuffix(f.text, "/#")
	if f.text == "#" {
		levels, open = "+", true
	}
	return (!open || p.endsWith(Rest)) && Match(p, levels, v)
}

// scope is empty if a variable has no value.
func (p Pattern) scope(v *Values, group string) topicscope.Scope {
	scope := topicscope.Scope{""}
	for i := range p {
		if p[i].Kind == Star {
			scope = append(scope, "")
		} else if text := v.text(&p[i], group); text != "" {
			scope[len(scope)-1] += text
		} else {
			return nil
		}
	}
	return scope
}
