package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A shuffle kills a broker while messages move between subscriptions. Nobody
// acknowledges until the end, so no crash excuses a repeat: each confirmed
// message must then be in exactly one place. ROTA_KILLS and ROTA_KILL_SEED apply.
type shuffle struct {
	*pubSub
	random    *rand.Rand
	kills     int
	messages  sequence
	confirmed map[int]bool
}

const shuffleBatch = 300

func startShuffle(t *testing.T, messages sequence) *shuffle {
	seed := uint64(numberFromEnv(t, "ROTA_KILL_SEED", 1))
	return &shuffle{startPubSub(t), rand.New(rand.NewPCG(seed, 0)), numberFromEnv(t, "ROTA_KILLS", 6), messages, map[int]bool{}}
}

// feed publishes in the background. The result waits for that to end, as a kill may make it.
func (s *shuffle) feed(round int) (wait func()) {
	first := round * shuffleBatch
	bulk := startPump(s.Raw("bulk"), func(n int) rig.Packet { return s.messages(first + n) }, shuffleBatch, 20)
	return func() {
		_ = rig.Receive(s.t, "the publisher's end", bulk.done) // only what it confirmed counts
		for n := range int(bulk.confirmed.Load()) {
			s.confirmed[first+n] = true
		}
	}
}

// churn has consumers come, hold what they get, and go, and kills the broker at a random moment.
func (s *shuffle) churn(visit func() (rig.Connect, string)) {
	pause := func(most time.Duration) { time.Sleep(time.Duration(s.random.Int64N(int64(most)))) }
	var present [2]*rig.Raw
	for range 2 + s.random.IntN(10) {
		i := s.random.IntN(len(present))
		if present[i] != nil {
			_ = present[i].Conn.Close()
		}
		connect, filter := visit()
		present[i] = s.Connect(withWindow(connect, uint16(1+s.random.IntN(40))))
		present[i].Subscribe(filter, 1)
		pause(10 * time.Millisecond)
	}
	for _, c := range present {
		if c != nil && s.random.IntN(3) > 0 {
			_ = c.Conn.Close()
		}
	}
	pause(4 * time.Millisecond)
	s.Kill()
}

// audit drains the subscriptions, and returns how many messages came on each topic.
func (s *shuffle) audit(filters ...string) map[string]int {
	c := s.connect("auditor")
	for _, filter := range filters {
		c.subscribe(filter, 1)
	}
	seen, topics := map[int]bool{}, map[string]int{}
	missing := len(s.confirmed)
	count := func() {
		p := c.takeNext()
		n := numberIn(p.Payload)
		if seen[n] {
			s.t.Fatalf("message %d came twice, now on %s", n, p.Topic)
		}
		if seen[n] = true; s.confirmed[n] {
			missing--
		}
		topics[p.Topic]++
	}
	defer func() {
		s.t.Logf("%d kills, %d messages confirmed, %d missing: %v", s.kills, len(s.confirmed), missing, topics)
	}()
	wantEqual(s.t, "having confirmed messages", missing > 0, true)
	for missing > 0 {
		count()
	}
	rig.Eventually(s.t, "every backlog to be empty", func() bool {
		for len(c.Messages) > 0 {
			count()
		}
		return s.drained()
	})
	c.quiet()
	return topics
}

func TestPubSubRedeliveryNoticeIsAtomicWithTheRemoval(t *testing.T) {
	s := startShuffle(t, numberedOn("t", 1, 100))
	s.declare(deadLetters)
	s.declare(namedShared, "rota_max_deliveries=1")
	for round := range s.kills {
		wait := s.feed(round)
		s.churn(func() (rig.Connect, string) {
			id := fmt.Sprint("visitor", s.random.IntN(4))
			return rig.Connect{ID: id, Resume: true, Props: packets.Properties{SessionExpiryInterval: new(uint32(s.random.IntN(2) * 3600))}}, namedShared
		})
		wait()
		s.reopen(1 + s.random.IntN(4))
	}
	wantEqual(t, "having notices", s.audit(namedShared, deadLetters)["$SYS/failed/t"] > 0, true)
}

func TestPubSubAnyStaysOneMessageAcrossCrashes(t *testing.T) {
	s := startShuffle(t, numberedOn("t", 1, 100).withProperties(toAny))
	filters := []string{"$durable/a/t", "$durable/b/+", "$durable/c/$glob/t*", "t", "$share/g/t"}
	s.declare(filters[0])
	for round := range s.kills {
		wait := s.feed(round)
		// What goes straight to a non-durable subscription is not stored, so those come only after the publisher.
		volatile := round%2 == 1
		if volatile {
			wait()
			wait = func() {}
		}
		s.churn(func() (rig.Connect, string) {
			i := s.random.IntN(len(filters))
			if volatile && s.random.IntN(2) == 0 {
				return rig.Connect{ID: fmt.Sprint("clean", i)}, []string{"t", "$share/volatile/t"}[i%2]
			}
			return rig.Persistent(rig.V5, fmt.Sprint("kept", i)), filters[i]
		})
		wait()
		s.reopen(1 + s.random.IntN(4))
	}
	s.audit(filters[0])
}
