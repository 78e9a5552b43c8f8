package load

import (
	"fmt"
	"sync"

	"github.com/rotamq/rota/bench/internal/check"
)

// subscription is what the members of a group share.
type subscription struct {
	lane, place int // it is number place of its lane
	mu          sync.Mutex
	flows       []check.Flow // by the publisher's place in the lane
	keys        [][]keyState // likewise, if the dispatch is keyed
}

type subscriber struct {
	run           *run
	subscription  *subscription
	member        check.Member // under subscription.mu
	keysReordered int64        // likewise
}

// Received implements client.Sink.
func (s *subscriber) Received(payloads [][]byte, _ int) error {
	r := s.run
	now := r.now()
	fresh, err := s.record(payloads)
	if err != nil || fresh == 0 {
		return err
	}
	if r.Timed() {
		r.latency.record(payloads, now)
	}
	r.lastDelivery.Store(now)
	r.windows[s.subscription.lane].settle(s.subscription.place, fresh)
	r.delivered.Add(fresh)
	return nil
}

// record checks the messages, and returns how many had not arrived before.
func (s *subscriber) record(payloads [][]byte) (int64, error) {
	sub, size, lanes := s.subscription, s.run.Payload, s.run.lanes()
	sub.mu.Lock()
	defer sub.mu.Unlock()
	before := s.member.Unique
	previous, place := -1, 0 // messages come in runs, which saves most divisions
	for _, payload := range payloads {
		if len(payload) != size {
			return 0, fmt.Errorf("received a payload of %d bytes instead of %d", len(payload), size)
		}
		publisher, seq := stampOrigin(payload)
		if publisher != previous {
			previous, place = publisher, publisher/lanes
			if publisher%lanes != sub.lane || place >= len(sub.flows) {
				return 0, fmt.Errorf("received a damaged or misrouted message, marked as from publisher %d", publisher)
			}
		}
		if s.member.Record(place, seq) && sub.keys != nil {
			if err := s.recordKey(place, seq); err != nil {
				return 0, err
			}
		}
	}
	return s.member.Unique - before, nil
}
