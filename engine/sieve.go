package engine

import (
	"bytes"
	"strings"

	"github.com/rotamq/rota/trie"
)

// A Selector picks messages by their content.
type Selector interface {
	// Selects is called on the loop with that index, and on several at once.
	Selects(loop int, m *Message) bool
	// String is the text that Options.CompileSelector makes it from.
	String() string
}

func selectorText(selector Selector) string {
	if selector == nil {
		return ""
	}
	return selector.String()
}

// A sieve keeps out of a subscription some of what its filter matches.
type sieve struct {
	selector    Selector // may be nil
	fromPolicy  bool     // the selector
	noLocal     bool     // its owner's own messages
	shunsQueues bool
	qos         QoSFilter
}

// newSieve returns nil if the filter alone decides.
func newSieve(d definition) *sieve {
	// Only a glob that starts with a dollar sign, perhaps escaped, can match a queue's topic.
	shunsQueues := strings.HasPrefix(d.Filter, trie.GlobPrefix+"$") || strings.HasPrefix(d.Filter, trie.GlobPrefix+`\`)
	if d.Selector != nil || d.NoLocal || d.QoSFilter != 0 || shunsQueues {
		return &sieve{d.Selector, d.selectorFromPolicy, d.NoLocal, shunsQueues, d.QoSFilter}
	}
	return nil
}

// excludes applies no-local and selectors. clientID is empty for a message
// that has been in a backlog, whose origin must then do.
func (l *Loop) excludes(s *subscription, clientID string, m *Message) bool {
	return (s.sieve != nil || s.loop == l && s.sole.options.NoLocal) && l.sifts(s, clientID, m)
}

func (l *Loop) sifts(s *subscription, clientID string, m *Message) bool {
	v := s.sieve
	// A client's unshared subscriptions are on its own loop.
	if s.loop == l && s.sole.options.NoLocal || v.noLocal {
		if s.key.Owner == clientID || clientID == "" && !m.notice && m.origin == originOf(s.key.Owner) {
			return true
		}
	}
	switch {
	case v == nil:
		return false
	case v.qos == OnlyQoS0 && m.QoS > 0, v.qos == AboveQoS0 && m.QoS == 0, v.shunsQueues && l.engine.isQueue(m.Topic):
		return true
	}
	return v.selector != nil && !v.selector.Selects(l.index, m)
}

func (e *Engine) isQueue(topic []byte) bool {
	for _, prefix := range e.options.QueuePrefixes {
		if bytes.HasPrefix(topic, []byte(prefix)) {
			return true
		}
	}
	return false
}

// compile returns nil for no text.
func (e *Engine) compile(selector string) (Selector, error) {
	if selector == "" {
		return nil, nil
	}
	return e.options.CompileSelector(selector)
}
