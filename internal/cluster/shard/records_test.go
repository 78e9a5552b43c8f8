package shard

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/store"
)

// held lists an owner's holds as slot@partition.
func (n *node) held(owner uint64) (places []string) {
	n.c.t.Helper()
	holds, err := n.ListHolds(n.c.context(), owner)
	if err != nil {
		n.c.t.Fatal(err)
	}
	for _, h := range holds {
		places = append(places, fmt.Sprint(h.Slot, "@", h.Partition))
	}
	return places
}

const owner, otherOwner = 7 << 8, 8 << 8 // at home in partition 0

func TestHoldsStayWhereTheyLieWhenTheirOwnerMoves(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	old := c.nodes[0].newLoop()
	c.nodes[1].newLoop()
	next := c.nodes[1].newLoop()
	old.publish(2, "taken", queue)
	old.draw(queue, engine.DrawAll, 1)
	old.Take(queue, old.readAll(queue)[0].id, owner, 1, 0)
	old.HoldNew(owner, 2, 0, headFor(2), []byte("replaced"))
	old.HoldNew(owner, 2, 0, headFor(1), []byte("new"))
	old.Hold(owner, 3, 0, 0)
	old.HoldNew(owner, 4, 0, headFor(2), []byte("stale"))
	old.Forget(owner)
	old.HoldNew(owner, 4, 0, headFor(1), []byte("kept"))
	old.sync()
	expectAll(t, "holds", c.nodes[1].held(owner), "1@2", "2@1", "3@0", "4@1", "4@2")

	holds, err := c.nodes[1].Holds(c.context(), owner)
	if err != nil {
		t.Fatal(err)
	}
	next.Resolve(holds[3], holds[4])
	for slot := range uint32(5) {
		next.Recall(owner, slot+1)
	}
	c.until("the recalls", func() bool { return len(next.recalled) == 5 })
	expectAll(t, "recalled", next.recalled, "1:taken", "2:new", "3:none", "4:kept", "5:none")
	data, err := c.nodes[0].Recall(c.context(), 1, owner, 2)
	expect(t, "recalled by a goroutine", fmt.Sprint(textOf(data), err), "new<nil>")

	next.Hold(owner, 1, 9, 0)
	next.Release(owner, 2)
	next.Release(owner, 3)
	next.Submit()
	expectAll(t, "holds after releases", c.nodes[1].held(owner), "1@2", "4@1")
	expectAll(t, "owners", c.nodes[1].Owners(1), owner)
}

func TestAnyLoopMayReleaseTheHoldOfAnID(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	n := c.nodes[0]
	first, second, id := n.newLoop(), n.newLoop(), n.NewID()
	first.HoldNew(id, 1, 0, headFor(1), nil)
	first.HoldNew(id, 2, 0, headFor(2), nil)
	first.Submit()
	second.Release(id, 1)
	second.Submit()
	expectAll(t, "holds", n.held(id), "2@2")
}

func TestARefusedTakeIsToldBeforeItsTicket(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	l := c.nodes[0].newLoop()
	l.publish(1, "wanted twice", queue)
	l.publish(1, "wanted again", queue)
	l.draw(queue, engine.DrawAll, 1)
	messages := l.readAll(queue)
	l.Take(queue, messages[0].id, owner, 1, 0)
	l.Take(queue, messages[0].id, otherOwner, 1, 0)
	l.sync()
	expectAll(t, "refused", l.refused, otherOwner)

	// The answer is lost, so the journal must doubt every take of the entry.
	l.refused = nil
	c.lose(func(from, _ uint64) bool { return from == 2 })
	l.Take(queue, messages[1].id, owner, 2, 0)
	l.Take(queue, messages[1].id, otherOwner, 2, 0)
	c.until("the takes", func() bool { return len(c.nodes[1].heldIn(1, owner)) == 2 })
	c.awaitLoss()
	c.lose(nil)
	l.sync()
	expect(t, "refused after a loss", slices.Contains(l.refused, otherOwner), true)
	expectAll(t, "the loser's holds", c.nodes[0].held(otherOwner))
}

// heldIn reads a led partition without any post.
func (n *node) heldIn(partition uint8, owner uint64) (holds []store.HoldInfo) {
	n.readLed(partition, func(replica *store.Store) { holds, _ = replica.HoldsOf(owner) })
	return holds
}

func TestWriteKeepsItsGuards(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	n := c.nodes[0]
	for _, value := range []string{"first", "second"} {
		var records store.Proposal
		records.RequireNoHold(owner, 1)
		records.HoldNew(owner, 1, 0, nil, []byte(value))
		expect(t, "error", n.Write(c.context(), 1, &records), nil)
	}
	value, err := n.Recall(c.context(), 1, owner, 1)
	expect(t, "held", fmt.Sprint(string(value), err), "first<nil>")
	if err := n.Write(c.context(), partitions, new(store.Proposal)); err == nil {
		t.Error("a write to a partition that does not exist was taken")
	}
}

func TestWithoutALeaseNothingIsWrittenOrPromised(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	n := c.nodes[0]
	l := n.newLoop()
	l.publish(1, "before", queue)
	l.sync()

	c.cutOff(n)
	l.publish(1, string(make([]byte, 2<<20)), queue)
	ticket := l.Ticket()
	c.awaitLoss()
	expect(t, "busy", l.Busy(), true)
	n.lease.Store(0)
	c.until("the batch to be dropped", func() bool { return !l.Busy() })
	c.awaitLoss()
	expect(t, "lost lease", l.LostLease(), true)
	expect(t, "committed before LoseLease", l.reached >= ticket, false)
	l.LoseLease()
	c.until("the ticket to pass", func() bool { return l.reached >= ticket })

	l.publish(0, "without an epoch", queue)
	l.DeleteQueue(otherQueue)
	l.sync()
	_, answered := l.deleted[otherQueue]
	expect(t, "the deletion is answered", answered, true)
	if _, err := n.Holds(c.context(), owner); !errors.Is(err, ErrNoLease) {
		t.Errorf("listing holds gave %v", err)
	}

	c.lose(nil)
	c.grant(n)
	l.publish(1, "after", queue)
	l.draw(queue, engine.DrawAll, 1)
	expectAll(t, "stored", texts(l.readAll(queue)), "before", "after")
}

func TestNothingFollowsAListOfHoldsFromALapsedEpoch(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	stale, n := c.nodes[0], c.nodes[1]
	l := stale.newLoop()
	l.HoldNew(owner, 1, 0, headFor(1), nil)
	l.sync()
	c.setLease(stale, meta.Lease{Epoch: stale.lease.Load()}) // it has yet to notice
	expectAll(t, "holds", n.held(owner), "1@1")

	applied := n.Status()[1].Applied
	l.Release(owner, 1)
	ticket := l.Ticket()
	c.until("the entry to be logged", func() bool { return n.Status()[1].Applied > applied })
	expectAll(t, "holds afterwards", n.held(owner), "1@1")
	expect(t, "committed", l.reached >= ticket, false)
}

func TestScansGoOnAfterAnyID(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	l := c.nodes[0].newLoop()
	l.fill(queue, 100)
	for _, stopsEarly := range []bool{false, true} {
		seen := map[string]int{}
		for after, more := uint64(0), true; more; {
			r := l.scan(queue, after, 40)
			if len(r.messages) > 40 {
				t.Fatalf("a scan for 40 gave %d", len(r.messages))
			}
			if after, more = r.last, r.more; stopsEarly && len(r.messages) > 25 {
				r.messages, after, more = r.messages[:25], r.messages[24].id, true
			}
			for _, m := range r.messages {
				if seen[m.text]++; seen[m.text] > 1 {
					t.Fatalf("message %s came twice", m.text)
				}
			}
		}
		expect(t, "scanned", len(seen), 300)
	}
}

func TestAScanGivesTheOldestFirstAsFarAsItKnows(t *testing.T) {
	t.Parallel()
	at := func(times ...int64) (all []found) {
		for _, time := range times {
			all = append(all, found{time: time})
		}
		return all
	}
	sc := scan{legs: []leg{{found: at(2, 2, 9)}, {found: at(1, 2, 2, 3), more: true}, {}}}
	var order []int
	for p := sc.next(); p >= 0; p = sc.next() {
		sc.legs[p].given++
		order = append(order, p)
	}
	expectAll(t, "partitions", order, 1, 0, 0, 1, 1, 1)
}

func TestGaugesAndDeletionsSumThePartitions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	watcher, other := c.nodes[0].newLoop(), c.nodes[1].newLoop()
	other.fill(queue, 2)
	var depth atomic.Int64
	watcher.Watch(queue, &depth)
	watcher.sync()
	expect(t, "depth with the first ticket", depth.Load(), 6)
	watcher.fill(queue, 1)
	expect(t, "depth with a commit", depth.Load(), 9)
	c.prefer(0, c.nodes[1])
	c.awaitLeader(0, c.nodes[1])
	other.fill(queue, 1)
	c.until("another node's messages", func() bool { return depth.Load() == 12 })
	expect(t, "backlog", c.backlog(queue), 12)

	watcher.DeleteQueue(queue)
	watcher.sync()
	expect(t, "deleted", watcher.deleted[queue], 12)
}

func TestOneFullNodeMakesAllFull(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	for _, full := range []bool{true, false} {
		c.nodes[1].full.Store(full)
		c.until("the word to spread", func() bool { return c.nodes[0].Store.Full() == full && c.nodes[1].Store.Full() == full })
	}
}

func TestIDsTellTheirEpochAndHome(t *testing.T) {
	t.Parallel()
	var epoch uint64
	s := New(Options{Partitions: 6, Epoch: func() uint64 { return epoch }})
	s.started.Store(true)
	seen := map[uint64]bool{}
	for _, step := range [][2]uint64{{3, 3}, {3, 3}, {0, 3}, {1<<21 - 1, 1<<21 - 1}} {
		epoch = step[0]
		id := s.NewOwner("client")
		expect(t, "epoch", EpochOf(id), step[1])
		expect(t, "home", uint32(uint8(id)), engine.Origin("client")%6)
		expect(t, "repeated", seen[id], false)
		seen[id] = true
	}
}

func TestReadsAreAnsweredOnceThroughLostPosts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	n := c.nodes[0]
	l := n.newLoop()
	l.fill(queue, 10)
	var want []string
	for round := range uint32(3) {
		for i, read := range []func(){
			func() { expect(t, "scanned", len(l.scan(queue, 0, 100).messages), 30) },
			func() { expect(t, "backlog", c.backlog(queue), 30) },
			func() {
				l.HoldNew(owner, round, 0, headFor(1), []byte("held"))
				l.Recall(owner, round)
				l.Recall(owner, 99) // of a partition that answers sooner
				want = append(want, fmt.Sprint(round, ":held"), "99:none")
				c.until("the recalls", func() bool { return len(l.recalled) >= len(want) })
			},
			func() { expect(t, "holds", len(n.held(owner)), int(round)+1) },
		} {
			// The first post that follows is lost, one way or the other.
			from, lost := uint64(1+(int(round)+i)%2), false
			c.lose(func(sender, _ uint64) bool {
				loses := sender == from && !lost
				lost = lost || loses
				return loses
			})
			read()
		}
	}
	expectAll(t, "recalled", l.recalled, want...)
}

func TestScansAndRecallsMissAndRepeatNothingThroughLostPostsAndNewLeaders(t *testing.T) {
	t.Parallel()
	const each = 200
	c := newCluster(t, 3)
	l := c.nodes[0].newLoop()
	l.fill(queue, each)
	c.disturb(25)
	var want []string
	scanned := make([]int, partitions)
	for after, more, step := uint64(0), true, uint32(0); more; step++ {
		p := int(step) % partitions
		if step < partitions {
			c.prefer(uint8(p), c.nodes[(p+1)%len(c.nodes)])
		}
		if step == 11 { // so that the scan goes on under other leaders, however fast it is
			for p := range partitions {
				c.awaitLeader(uint8(p), c.nodes[(p+1)%len(c.nodes)])
			}
		}
		l.HoldNew(owner, step, 0, headFor(p), fmt.Append(nil, "held ", step))
		l.Recall(owner, step)
		want = append(want, fmt.Sprint(step, ":held ", step))

		r := l.scan(queue, after, 40)
		if after, more = r.last, r.more; step%2 == 0 && len(r.messages) > 7 { // as a patrol that finds no room
			r.messages, after, more = r.messages[:7], r.messages[6].id, true
		}
		for _, m := range r.messages {
			from, _ := splitID(m.id)
			if next := fmt.Sprint(scanned[from]*partitions + int(from)); m.text != next {
				t.Fatalf("partition %d gave message %s, want %s", from, m.text, next)
			}
			scanned[from]++
		}
	}
	expectAll(t, "scanned", scanned, each, each, each)
	c.until("the recalls", func() bool { return len(l.recalled) >= len(want) })
	expectAll(t, "recalled", l.recalled, want...)
}
