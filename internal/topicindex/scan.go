package topicindex

import (
	"strings"

	"github.com/rotamq/rota/internal/glob"
)

// Cursor is the position of one scan. It refers to no index and needs no closing.
type Cursor struct {
	filter  string
	pattern glob.Pattern // nil unless the filter is a glob
	next    []byte       // no topic before this one is left to visit
	done    bool
}

// NewCursor starts a scan for a valid MQTT filter or a glob with its prefix; a
// malformed glob matches nothing. The empty filter matches every topic, including
// those that start with "$".
func NewCursor(filter string) *Cursor {
	text, isGlob := strings.CutPrefix(filter, glob.FilterPrefix)
	if !isGlob {
		return &Cursor{filter: filter}
	}
	pattern, err := glob.Parse(text)
	if err != nil {
		return &Cursor{done: true}
	}
	return &Cursor{pattern: pattern, next: []byte(pattern.Prefix())}
}

// Scan visits, in byte order, the next topics that match the cursor's filter. It
// returns after examining budget topics (at least one) or after a visit that
// returns false, and reports whether the scan is over. visit borrows its topic.
//
// The index may change between calls, but not within visit. A topic that is
// present throughout a scan is visited exactly once, and none is visited twice.
func (x *Index[V]) Scan(c *Cursor, budget int, visit func(topic []byte, v V) bool) (done bool) {
	for !c.done {
		_, p := x.pageFrom(c.next)
		if p == nil {
			c.done = true
			break
		}
		for i, _ := p.search(c.next); i < p.len() && !c.done; {
			topic := p.topic(i)
			stopped := c.advance(borrow(topic)) && !visit(topic, p.values[i])
			if budget--; stopped || budget <= 0 {
				return c.done
			}
			if i++; i < p.len() && string(p.topic(i)) < string(c.next) {
				i, _ = p.search(c.next)
			}
		}
	}
	return true
}

// advance reports whether topic matches, and moves the cursor past it and past
// as many later topics as it proves cannot match.
func (c *Cursor) advance(topic string) (matches bool) {
	if c.pattern != nil {
		return c.advanceGlob(topic)
	}
	if c.filter == "" {
		c.moveTo(topic, justAfter)
		return true
	}
	if strings.HasPrefix(topic, "$") && (c.filter[0] == '+' || c.filter[0] == '#') {
		c.skipDollarTopics()
		return false
	}

	filter := c.filter
	start := 0        // of the topic's current level
	wildcardEnd := -1 // in topic, of the last level that a "+" stood for
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, "/")
		level, _, topicGoesOn := strings.Cut(topic[start:], "/")
		end := start + len(level)
		switch {
		case want == "#":
			c.moveTo(topic, justAfter)
			return true
		case want == "+":
			wildcardEnd = end
		case want != level:
			c.skipLevel(topic, start, want, filterGoesOn, wildcardEnd)
			return false
		}
		if !topicGoesOn {
			c.moveTo(topic, justAfter)
			return !filterGoesOn || filterRest == "#"
		}
		if !filterGoesOn {
			c.leaveWildcard(topic, wildcardEnd)
			return false
		}
		filter, start = filterRest, end+1
	}
}

func (c *Cursor) advanceGlob(topic string) (matches bool) {
	switch prefix := c.pattern.Prefix(); {
	case !strings.HasPrefix(topic, prefix):
		c.done = true
		return false
	case prefix == "" && strings.HasPrefix(topic, "$"):
		c.skipDollarTopics()
		return false
	default:
		c.moveTo(topic, justAfter)
		return c.pattern.Match(topic)
	}
}

func (c *Cursor) skipDollarTopics() { c.moveTo("%", "") } // the byte after '$'

// justAfter turns a string into the next one in byte order.
const justAfter = "\x00"

// skipLevel moves on from a topic whose level at start is not want. Topics with
// the right level come in two runs, want itself and then want+"/...", with
// others such as want+"-x" in between.
func (c *Cursor) skipLevel(topic string, start int, want string, filterGoesOn bool, wildcardEnd int) {
	rest := topic[start:]
	switch {
	case rest < want:
		c.moveTo(topic[:start], want)
	case filterGoesOn && strings.HasPrefix(rest, want) && rest[len(want)] < '/':
		c.moveTo(topic[:start+len(want)], "/")
	default:
		c.leaveWildcard(topic, wildcardEnd)
	}
}

// leaveWildcard moves past every topic under topic[:wildcardEnd], or ends the
// scan if there is no wildcard whose next level could be tried.
func (c *Cursor) leaveWildcard(topic string, wildcardEnd int) {
	if wildcardEnd < 0 {
		c.done = true
		return
	}
	c.moveTo(topic[:wildcardEnd], "0") // the byte after '/'
}

func (c *Cursor) moveTo(prefix, suffix string) {
	c.next = append(append(c.next[:0], prefix...), suffix...)
}
