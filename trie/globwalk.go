package trie

import (
	"math"
	"slices"
	"unicode/utf8"
)

// fewStars is how many stars are searched one by one before a map takes over.
const fewStars = 16

// globWalker runs all patterns at once over a topic, as a set of states. Its
// slices are scratch space, good until the next walk.
//
// Every node has one parent, so no state but a star can be reached twice for one
// character. A star, once reached, holds to the end of the topic.
type globWalker[V comparable] struct {
	since uint64 // nodes without a later insertion are passed over

	states []*globNode[V] // reached by the last character; no stars
	spare  []*globNode[V]

	stars   []*globNode[V]
	starSet map[*globNode[V]]struct{} // stars[fewStars:]
	exits   byteSet                   // the bytes that may lead on from a star
}

// walk returns the nodes at which topic ends, each once; their values match. It
// may leave out those that have gained no value after version since.
func (w *globWalker[V]) walk(root *globNode[V], topic []byte, since uint64) []*globNode[V] {
	if len(w.stars) > fewStars {
		clear(w.starSet)
	}
	w.since, w.exits = since, byteSet{}
	w.states, w.stars = w.states[:0], w.stars[:0]

	n, i := root, 0
	if len(topic) > 0 && topic[0] == '$' {
		n, i = root.literal('$'), 1 // the root's wildcards do not apply
	}
	// Until the first wildcard there is one state.
	for ; n != nil && i < len(topic) && n.star.Load() == nil && n.classes.Load() == nil; i++ {
		n = n.literal(topic[i])
	}
	w.enter(n)

	for i < len(topic) {
		if len(w.states) == 0 {
			if w.exits == (byteSet{}) {
				break
			}
			if i += w.skip(topic[i:]); i == len(topic) {
				break
			}
		}
		char, size := utf8.DecodeRune(topic[i:])
		w.step(char, topic[i:i+size])
		i += size
	}
	w.states = append(w.states, w.stars...)
	return w.states
}

// skip returns how many bytes lead nowhere from any star. No exit is a UTF-8
// continuation byte, so that is a whole number of characters.
func (w *globWalker[V]) skip(text []byte) int {
	for i, b := range text {
		if w.exits.has(b) {
			return i
		}
	}
	return len(text)
}

// step moves every state over one character, whose bytes are text.
func (w *globWalker[V]) step(char rune, text []byte) {
	states, stars := w.states, w.stars
	w.states, w.spare = w.spare[:0], states
	for _, n := range states {
		w.leave(n, char, text)
	}
	if w.exits.has(text[0]) {
		for _, n := range stars {
			w.leave(n, char, text)
		}
	}
}

func (w *globWalker[V]) leave(n *globNode[V], char rune, text []byte) {
	if classes := n.classes.Load(); classes != nil {
		w.enterClasses(classes, char)
	}
	for _, b := range text {
		if n = n.literal(b); n == nil {
			return
		}
	}
	w.enter(n)
}

func (w *globWalker[V]) enterClasses(t *classTree[V], char rune) {
	for ; t != nil && t.mayHave(char); t = t.right {
		w.enterClasses(t.left, char)
		if t.class.Has(char) {
			w.enter(t.child)
		}
	}
}

// enter adds n, which may be nil, and the star after it, which may match nothing.
func (w *globWalker[V]) enter(n *globNode[V]) {
	if n == nil || n.newest.Load() <= w.since {
		return
	}
	w.states = append(w.states, n)
	if star := n.star.Load(); star != nil && star.newest.Load() > w.since && !w.hasStar(star) {
		w.addStar(star)
	}
}

func (w *globWalker[V]) hasStar(star *globNode[V]) bool {
	if len(w.stars) <= fewStars {
		return slices.Contains(w.stars, star)
	}
	_, found := w.starSet[star]
	return found || slices.Contains(w.stars[:fewStars], star)
}

func (w *globWalker[V]) addStar(star *globNode[V]) {
	if len(w.stars) >= fewStars {
		if w.starSet == nil {
			w.starSet = make(map[*globNode[V]]struct{})
		}
		w.starSet[star] = struct{}{}
	}
	w.stars = append(w.stars, star)

	if first := star.first.Load(); first != nil {
		w.exits.add(first.label)
	}
	if others := star.others.Load(); others != nil {
		w.exits.addAll(&others.labels)
	}
	if classes := star.classes.Load(); classes != nil {
		exits := byteSet{classes.ascii[0], classes.ascii[1]}
		if classes.low <= classes.high {
			exits[3] = math.MaxUint64 // the first bytes of all other characters
		}
		w.exits.addAll(&exits)
	}
}
