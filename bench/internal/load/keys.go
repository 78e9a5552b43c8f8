package load

import (
	"fmt"
	"strconv"
)

// The dispatch modes of a group.
const (
	roundRobin = "round-robin"
	byTopic    = "by-topic"
	byClient   = "by-client"
	byKey      = "by-key"
)

var dispatchModes = []string{"", roundRobin, byTopic, byClient, byKey}

// Keyed reports whether the broker is to keep each key in order on one member.
func (s Spec) Keyed() bool { return s.Dispatch != "" && s.Dispatch != roundRobin }

// keySize is the length of every rota_key, or 0 if there are none.
func (s Spec) keySize() int {
	if s.Keys == 0 {
		return 0
	}
	return len(strconv.Itoa(s.Publishers * s.Keys))
}

// keysOf lists, end to end, the keys that a publisher takes in turn. No other has them.
func (s Spec) keysOf(publisher int) (keys []byte) {
	for n := range s.Keys {
		keys = fmt.Appendf(keys, "%0*d", s.keySize(), publisher*s.Keys+n)
	}
	return keys
}

// keysInTurn is how many of what the group dispatches by a publisher goes
// through, so that a sequence number tells a message's key.
func (t topology) keysInTurn(publisher int) int {
	switch t.Dispatch {
	case byTopic:
		return len(t.topicsOf(publisher))
	case byKey:
		return t.Keys
	}
	return 1
}

// keyState is what a subscription has received of one key.
type keyState struct {
	member *subscriber
	next   uint64 // one past the highest number
}

// recordKey checks the first arrival of a message. Members neither come nor go
// during a run, so no key has a reason to move.
func (s *subscriber) recordKey(place int, seq uint64) error {
	keys := s.subscription.keys[place]
	key := &keys[seq%uint64(len(keys))]
	if key.member != nil && key.member != s {
		return fmt.Errorf("received a key that another member has, although the group dispatches %s", s.run.Dispatch)
	}
	if key.member = s; seq < key.next {
		s.keysReordered++
	}
	key.next = max(key.next, seq+1)
	return nil
}
