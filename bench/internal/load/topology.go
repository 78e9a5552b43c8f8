package load

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
)

// filtersPerHolder is how many idle filters share a connection.
const filtersPerHolder = 1000

func (s Spec) members() int       { return max(s.Group, 1) }
func (s Spec) subscriptions() int { return s.Subscribers / s.members() }
func (s Spec) filterHolders() int { return ceilDiv(s.IdleFilters+s.IdleGlobs, filtersPerHolder) }

func (s Spec) lanes() int {
	lanes := min(s.subscriptions(), s.Topics)
	if s.Publishers > 0 {
		lanes = min(lanes, s.Publishers)
	}
	return lanes
}

// topology names a load's topics and clients. Publishers, topics and
// subscriptions are each dealt out in turn to as many lanes as the least
// numerous of them, and every subscription receives all that its lane sends.
// So 16 of each are 16 pairs, and one topic is all to all.
type topology struct {
	Spec
	prefix string // keeps this run apart from other traffic on the broker
}

func newTopology(spec Spec) topology {
	return topology{Spec: spec, prefix: "rb" + strings.ToLower(rand.Text()[:6])}
}

// share is how many of total things, dealt out in turn, go to one of the hands.
func share[N int | int64](total N, hands, hand int) N {
	return (total + N(hands-1-hand)) / N(hands)
}

func (t topology) name(role byte, n int) string { return fmt.Sprintf("%s%c%d", t.prefix, role, n) }

// topic names topic n. All of a lane's topics are equally long, so that one
// can overwrite another in an encoded message.
func (t topology) topic(n int) string {
	if t.Topics == t.lanes() {
		return fmt.Sprintf("%s/%d", t.prefix, n)
	}
	return fmt.Sprintf("%s/%d/%s", t.prefix, n%t.lanes(), t.device(n))
}

func (t topology) device(n int) string {
	return fmt.Sprintf("%0*d", len(strconv.Itoa(t.Topics-1)), n)
}

func (t topology) filter(lane int) string {
	if share(t.Topics, t.lanes(), lane) == 1 {
		return t.topic(lane)
	}
	return fmt.Sprintf("%s/%d/+", t.prefix, lane)
}

// idleFilter matches no topic, but only its last levels tell, so that a broker
// cannot set it aside at the root. The globs follow the wildcard filters.
func (t topology) idleFilter(n int) string {
	switch glob := n >= t.IdleFilters; {
	case glob && n%3 == 0:
		return fmt.Sprintf("$glob/%s/%d*/alarm-%d", t.prefix, n%t.lanes(), n)
	case glob && n%3 == 1:
		return fmt.Sprintf("$glob/%s/*%d/conf?g", t.prefix, n)
	case glob:
		return fmt.Sprintf("$glob/rb*/[0-9]*-%d/*", n)
	case n%2 == 0:
		return fmt.Sprintf("%s/%d/%s/alarm/#", t.prefix, n%t.lanes(), t.device(n))
	}
	return fmt.Sprintf("%s/+/%s/config", t.prefix, t.device(n))
}

// topicsOf lists the topics that a publisher takes in turn.
func (t topology) topicsOf(publisher int) []string {
	lanes := t.lanes()
	lane, place := publisher%lanes, publisher/lanes
	topics, publishers := share(t.Topics, lanes, lane), share(t.Publishers, lanes, lane)
	var names []string
	for i := place % topics; i < topics; i += publishers {
		names = append(names, t.topic(i*lanes+lane))
	}
	return names
}
