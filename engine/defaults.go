package engine

import (
	"cmp"
	"time"

	"github.com/rotamq/rota/trie"
)

// A Spread says how many consumers get a message. Unset, it is one member of
// each matching subscription. The values are stored, and never change.
type Spread uint8

const (
	// Any is one member of one matching subscription.
	Any Spread = iota + 1
	// All is every connected member of every matching subscription.
	All
)

// A Choice is a yes or no that may be left unstated.
type Choice uint8

// The zero Choice is unstated.
const (
	Yes Choice = iota + 1
	No
)

// A TopicDefault gives the messages on a filter's topics the options that
// their publishers do not state.
type TopicDefault struct {
	Filter     string
	Delivery   Spread
	Notify     bool
	TimeToLive time.Duration
}

type topicDefaults struct {
	list     []TopicDefault
	matchers []*trie.Matcher[int] // by loop; they give indexes in list
}

// SetTopicDefaults replaces the defaults, whose filters must be valid. Each
// option comes from the first match that sets it. Any goroutine may call it.
func (e *Engine) SetTopicDefaults(list []TopicDefault) {
	if len(list) == 0 {
		e.defaults.Store(nil)
		return
	}
	defaults, index := &topicDefaults{list: list}, trie.New[int]()
	for i, d := range list {
		index.Insert(d.Filter, i)
	}
	for range e.loops {
		defaults.matchers = append(defaults.matchers, index.NewMatcher())
	}
	e.defaults.Store(defaults)
}

// Complete readies a message for publishing. It fills in the topic's defaults,
// and caps its life at maxLife unless that is 0. identity, which may be nil and
// is borrowed as m is, comes back as the Sender of a notice.
func (l *Loop) Complete(m *Message, identity []byte, maxLife time.Duration) {
	m.notice, m.sender = false, nil
	if maxLife != 0 || l.engine.defaults.Load() != nil || identity != nil && (m.Notify == Yes || l.engine.limitsDeliveries.Load()) {
		l.complete(m, identity, maxLife)
	}
}

func (l *Loop) complete(m *Message, identity []byte, maxLife time.Duration) {
	if defaults := l.engine.defaults.Load(); defaults != nil {
		d := defaults.of(l.index, m.Topic)
		if m.Delivery = cmp.Or(m.Delivery, d.Delivery); m.Notify == 0 && d.Notify {
			m.Notify = Yes
		}
		if m.ExpiresAt == 0 && d.TimeToLive != 0 {
			m.ExpiresAt = l.nowMilli() + d.TimeToLive.Milliseconds()
		}
	}
	if maxLife != 0 {
		limit := l.nowMilli() + maxLife.Milliseconds()
		m.ExpiresAt = min(cmp.Or(m.ExpiresAt, limit), limit)
	}
	if m.Notify == Yes || l.engine.limitsDeliveries.Load() {
		m.sender = identity
	}
}

func (defaults *topicDefaults) of(loop int, topic []byte) (merged TopicDefault) {
	none := len(defaults.list)
	delivery, life := none, none
	for _, i := range defaults.matchers[loop].Match(topic) {
		d := &defaults.list[i]
		if d.Delivery != 0 && i < delivery {
			delivery, merged.Delivery = i, d.Delivery
		}
		if d.TimeToLive != 0 && i < life {
			life, merged.TimeToLive = i, d.TimeToLive
		}
		merged.Notify = merged.Notify || d.Notify
	}
	return merged
}
