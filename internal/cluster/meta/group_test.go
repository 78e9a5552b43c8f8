package meta

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/consensus"
)

// A simClient is a connection, which closes when it is ousted.
type simClient struct {
	*Claim
	node            *simNode
	will            string
	granted, closed bool
	refusal         error
}

func (n *simNode) connect(protocol Protocol, id string) *simClient {
	c := &simClient{node: n, will: fmt.Sprint("will ", n.sim.random.Uint64())}
	c.Claim = n.submit(Request{
		Protocol: protocol, ClientID: id, Exclusive: true, Will: []byte(c.will), Ousted: func(*Claim) { n.sim.later(c.close) },
	})
	return c
}

func (c *simClient) close() {
	if c.open() {
		c.closed = true
		c.Release()
	}
}

func (c *simClient) open() bool { return c.node.Group == c.group && !c.closed }

// poll does what Claim does while it waits, and reports whether the wait is over.
func (c *simClient) poll() bool {
	select {
	case c.refusal = <-c.verdict:
		c.granted, c.closed = c.refusal == nil && !c.Ousted(), c.closed || c.refusal != nil
	default:
		if !c.group.HasLease() {
			c.granted = false
			c.decided.Store(true)
		}
	}
	return c.decided.Load()
}

type simWrite struct {
	group  *Group
	topic  string
	stamp  uint64
	ticket uint64
}

func (n *simNode) publish(topic string, data []byte) simWrite {
	value := engine.Retained{Stamp: n.Stamp(), Data: data}
	n.values[topic] = value
	return simWrite{n.Group, topic, value.Stamp, n.Keep(topic, value)}
}

func TestGroupUnderFaults(t *testing.T) {
	overSeeds(t, 8, func(t *testing.T, seed uint64) {
		s := newSim(t, seed, 4+int(seed%2), 3)
		s.awaitLeases()
		var clients []*simClient
		var writes []simWrite
		var owed []string // the wills of granted clients whose node crashed
		acknowledged := map[string]uint64{}
		observe := func() {
			s.step()
			holders := map[clientID]int{}
			clients = slices.DeleteFunc(clients, func(c *simClient) bool {
				if c.granted && !c.closed && !c.open() {
					owed = append(owed, c.will)
				}
				if c.open() && c.poll() && c.granted {
					if holders[c.client]++; holders[c.client] > 1 {
						t.Fatalf("at %v two connections have been granted %v", s.now, c.client)
					}
				}
				return !c.open()
			})
			writes = slices.DeleteFunc(writes, func(w simWrite) bool {
				if w.group.Kept() >= w.ticket {
					acknowledged[w.topic] = max(acknowledged[w.topic], w.stamp)
				}
				return w.group.Kept() >= w.ticket
			})
		}
		for range 4000 {
			n := s.nodes[s.random.IntN(len(s.nodes))]
			switch kind := s.random.IntN(60); {
			case kind == 0:
				s.strike()
			case n.Group == nil:
			case kind < 6:
				clients = append(clients, n.connect(MQTT+Protocol(kind%2), fmt.Sprint(s.random.IntN(6))))
			case kind < 8 && len(clients) > 0:
				if c := clients[s.random.IntN(len(clients))]; c.decided.Load() {
					c.close()
				}
			case kind < 16:
				writes = append(writes, n.publish(fmt.Sprint(s.random.IntN(200)), fmt.Append(nil, s.now)))
			}
			observe()
		}
		s.mend()
		for range 400 {
			observe()
		}

		first := s.nodes[0]
		for _, n := range s.nodes {
			if !reflect.DeepEqual(n.state.holders, first.state.holders) || !reflect.DeepEqual(n.state.retained, first.state.retained) {
				t.Fatal("the nodes' states differ")
			}
			if !reflect.DeepEqual(n.values, n.state.retained) {
				t.Error("a node's retained messages are not the committed ones")
			}
			if used := n.disk.Used(); used > 4*int64(len(n.state.encode()))+8<<10 {
				t.Errorf("the log takes %d bytes for a state of %d", used, len(n.state.encode()))
			}
		}
		for topic, stamp := range acknowledged {
			if first.state.retained[topic].Stamp < stamp {
				t.Errorf("an acknowledged message on %s is lost", topic)
			}
		}
		for _, c := range clients {
			if holders := first.state.holders[c.client]; len(holders) != 1 || holders[0].connection != c.connection {
				t.Errorf("an open connection's ID has the holders %v", holders)
			}
		}
		if len(first.state.holders) != len(clients) || len(acknowledged) == 0 {
			t.Errorf("%d IDs are held for %d connections, and %d topics were acknowledged", len(first.state.holders), len(clients), len(acknowledged))
		}
		for _, will := range owed {
			if s.wills[will] == 0 {
				t.Errorf("%s was never published", will)
			}
		}
	})
}

func TestOneClusterIsFoundedWhateverEachNodeSees(t *testing.T) {
	overSeeds(t, 60, func(t *testing.T, seed uint64) {
		// Any three of five overlap with any other three.
		s := newSim(t, seed, 5, 3)
		s.loss, s.delay = 0.2, 400*time.Millisecond
		for range 20 {
			clear(s.cut)
			for _, n := range s.nodes {
				for _, other := range s.nodes {
					if s.random.IntN(4) == 0 {
						s.cut[[2]uint64{n.id, other.id}], s.cut[[2]uint64{other.id, n.id}] = true, true
					}
				}
			}
			s.strike()
			s.run(500 * time.Millisecond)
		}
		s.mend()
		for _, n := range s.nodes {
			if n.Founded() != s.nodes[0].Founded() {
				t.Fatalf("a node is in cluster %x, and another in %x", n.Founded(), s.nodes[0].Founded())
			}
		}
		s.awaitVoters(s.nodes...)
	})
}

func TestFoundingNeedsEnoughNodesThatAgreeAndNoFoundedPeer(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 2, 3)
	s.add(4)
	s.add(0)
	s.run(10 * time.Second)
	if slices.ContainsFunc(s.nodes, func(n *simNode) bool { return n.Founded() != 0 }) {
		t.Fatal("founded by two nodes that expect three")
	}
	s.add(3)
	s.awaitLeases()

	// A learner that is left alone still keeps three newcomers from founding.
	old := slices.Clone(s.nodes)
	for _, n := range old {
		if n.expect != 0 {
			n.crash()
		}
	}
	s.run(leaseTime)
	late := []*simNode{s.add(3), s.add(3), s.add(3)}
	s.run(10 * time.Second)
	s.mend()
	for _, n := range late {
		if n.Founded() != old[0].Founded() {
			t.Error("a late node is no member of the first cluster")
		}
	}
}

func TestNodeOfAnotherClusterIsNoLearner(t *testing.T) {
	t.Parallel()
	s, other := newSim(t, 0, 1, 1), newSim(t, 1, 1, 1)
	s.awaitLeases()
	other.awaitLeases()
	ours, theirs := s.nodes[0], other.nodes[0]
	ours.SetMembers([]Member{{ID: theirs.id, Expect: 1, Cluster: theirs.Founded()}})
	ours.must(errors.Join(ours.turn(), ours.tick(), ours.turn()))
	if learners := ours.replica.Status().Learners; len(learners) > 0 {
		t.Errorf("it took the learners %v", learners)
	}
}

func TestLeaseLapsesHereFirstAndWillsFollowInTime(t *testing.T) {
	overSeeds(t, 9, func(t *testing.T, seed uint64) {
		s := newSim(t, seed, 3, 3)
		s.awaitLeases()
		lost := s.nodes[seed%3]
		c := lost.connect(MQTT, "c")
		s.await("the claim", c.poll)
		s.isolate(lost)
		cutAt := s.now
		s.await("the will", func() bool { return s.wills[c.will] > 0 })
		// An election or two may come in between.
		if took := s.now - cutAt; lost.HasLease() || took < leaseTime-renewTime-leaseMargin || took > 2*leaseTime {
			t.Errorf("the will came after %v, and HasLease is %t", took, lost.HasLease())
		}
		s.run(10 * time.Second)
		if s.wills[c.will] != 1 {
			t.Errorf("the will came %d times", s.wills[c.will])
		}
	})
}

func TestANodeStopsRatherThanTakeAnEpochThatIDsCannotHold(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	steady, last, late := s.nodes[0], s.nodes[1], s.nodes[2]
	steady.commands.Numbers(opSkip, lastEpoch-1-3)
	s.await("the skip", func() bool { return steady.state.epochs == lastEpoch-1 })

	var log strings.Builder
	last.crash()
	last.start()
	last.log = slog.New(slog.NewTextHandler(&log, nil))
	s.awaitLeases()
	if last.Epoch() != 2_097_151 || !strings.Contains(log.String(), "running out of leases") {
		t.Errorf("a node has the epoch %d, and logged: %s", last.Epoch(), &log)
	}

	late.crash()
	late.start()
	g := late.Group
	s.await("the refusal", func() bool { return late.stopped != nil || g.HasLease() })
	if !errors.Is(late.stopped, errNoEpochLeft) || g.HasLease() || g.Epoch() != 0 {
		t.Fatalf("the next node has the epoch %d, and stopped with %v", g.Epoch(), late.stopped)
	}
	s.run(2 * leaseTime)
	if steady.Epoch() == 0 || last.Epoch() == 0 {
		t.Error("the other nodes lost their leases")
	}
}

func TestRepeatedBatchAppliesOnce(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 1, 1)
	s.awaitLeases()
	n := s.nodes[0]
	c := n.connect(MQTT, "c")
	n.tasks[len(n.tasks)-1]()
	n.tasks = nil
	n.makeBatch(s.now)
	claiming := n.batch.entry
	s.await("the claim", c.poll)
	c.close()
	s.run(time.Second)
	n.must(n.state.Apply(claiming))
	if !c.granted || len(n.state.holders) > 0 {
		t.Errorf("granted: %t; after the release and a repeat the holders are %v", c.granted, n.state.holders)
	}
}

func TestSlowGroupIsNotGivenRepeats(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	s.delay = 400 * time.Millisecond
	batches := func() (sum uint64) {
		for _, node := range s.nodes[0].state.nodes {
			sum += node.batch
		}
		return sum
	}
	before := s.nodes[0].replica.Status().Applied - batches()
	s.run(time.Minute)
	if others := s.nodes[0].replica.Status().Applied - batches() - before; others > batches()/4 {
		t.Errorf("%d batches came with %d other entries", batches(), others)
	}
}

func TestStormOfClaimsTakesFewEntries(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	n := s.nodes[0]
	before := n.replica.Status().Applied
	var waiting []*simClient
	for i := range 20000 {
		if waiting = append(waiting, n.connect(MQTT, fmt.Sprint(i))); i%2000 == 0 {
			s.step()
		}
	}
	s.await("the claims", func() bool {
		waiting = slices.DeleteFunc(waiting, func(c *simClient) bool { return c.poll() && c.granted })
		return len(waiting) == 0
	})
	if entries := n.replica.Status().Applied - before; entries > 20 {
		t.Errorf("20,000 claims took %d entries", entries)
	}
}

func TestTakeoverDoesNotDependOnClocks(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	s.nodes[0].clock.observe(uint64(time.Now().Add(time.Hour).UnixMicro()) << nodeBits)
	ahead := s.nodes[0].connect(MQTT, "c")
	s.step()
	behind := s.nodes[1].connect(MQTT, "c")
	s.await("the second claim", behind.poll)
	if !behind.granted || ahead.open() {
		t.Errorf("the newer was granted: %t; the older is open: %t", behind.granted, ahead.open())
	}
}

func TestForwardedValueThatIsNeverCommittedIsUndone(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 3, 3)
	s.awaitLeases()
	committed := s.nodes[0].publish("t", []byte("committed"))
	s.run(time.Second)
	n := s.nodes[1]
	n.values["t"] = engine.Retained{Stamp: committed.stamp + 1, Data: []byte("forwarded")}
	n.Heard("t", committed.stamp+1)
	s.await("the committed value", func() bool { return string(n.values["t"].Data) == "committed" })
}

func TestTombstonesKeepOlderValuesOutAndAreSwept(t *testing.T) {
	t.Parallel()
	s := newSim(t, 0, 1, 1)
	s.awaitLeases()
	n := s.nodes[0]
	older := n.Stamp()
	n.publish("cleared", nil)
	n.publish("kept", []byte("x"))
	s.run(time.Second)
	n.Keep("cleared", engine.Retained{Stamp: older, Data: []byte("x")})
	n.Keep("expired", engine.Retained{Stamp: older, Data: []byte("x"), ExpiresAt: 1})
	s.run(sweepTime)
	if value, ok := n.state.retained["cleared"]; !ok || value.Data != nil || len(n.state.retained) != 2 {
		t.Errorf("the state is %v", n.state.retained)
	}
	n.state.sweep(time.Now().Add(tombstoneLife).UnixMilli())
	if topics := slices.Collect(maps.Keys(n.state.retained)); !slices.Equal(topics, []string{"kept"}) {
		t.Errorf("the topics are %v", topics)
	}
}

func TestDamagedLogIsRefusedUnlessOnlyItsEndIs(t *testing.T) {
	t.Parallel()
	for fromEnd, want := range map[int]error{1: nil, 300: consensus.ErrDamaged} {
		s := newSim(t, 0, 1, 1)
		s.run(10 * time.Second)
		n := s.nodes[0]
		n.crash()
		log, err := n.disk.Map("log")
		n.must(err)
		log.Bytes[len(log.Bytes)-fromEnd] ^= 1
		log.Unmap()
		if err := n.tryStart(); !errors.Is(err, want) {
			t.Errorf("with a bit flipped %d bytes from the end: got %v, want %v", fromEnd, err, want)
		}
	}
}
