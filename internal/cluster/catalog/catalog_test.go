package catalog

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/rotamq/rota/engine"
)

const attached = engine.Sharing | engine.Attached

func TestNodesThatCreateAtOnceAgree(t *testing.T) {
	c := newCluster(t)
	other := shared("g", 0)
	other.Identity = "another filter"
	first, same, loser := c.nodes[0].create(shared("g", 0)), c.nodes[1].create(shared("g", 0)), c.nodes[2].create(other)
	c.settle()
	c.expect(first == same && c.nodes[1].Record(first).Here == engine.Sharing, "queues %d and %d: %+v", first, same, c.nodes[1].Record(first))
	c.expect(reflect.DeepEqual(c.nodes[2].Record(loser), engine.Record{}), "the loser has %+v", c.nodes[2].Record(loser))
}

func TestANameNeverGetsItsOldQueueBack(t *testing.T) {
	c := newCluster(t)
	a, b := c.nodes[0], c.nodes[1]
	late := b.create(shared("n", engine.Kept)) // which stays in its outbox
	old := a.create(shared("n", engine.Kept))
	c.commit(a)
	a.End(old, "n")
	c.commit(a)
	a.Forget(old)
	c.commit(a)
	c.settle()
	c.expect(late == old && !b.HasQueue(old), "a node that had not heard of the deletion brought the queue back")

	next := a.create(shared("n", engine.Kept))
	a.End(next, "n")
	last := a.create(shared("n", engine.Kept))
	c.settle()
	c.expect(next != old && last != next && b.Record(next).Ended && b.HasQueue(last) && !b.Record(last).Ended, "queues %d, %d, %d", old, next, last)
}

func TestACondemnedQueueIsNeverMade(t *testing.T) {
	c := newCluster(t)
	a, b, janitor := c.nodes[0], c.nodes[1], c.nodes[2]
	old := a.create(shared("n", engine.Kept))
	c.settle()
	a.End(old, "n")
	lost, permanent := a.create(shared("n", engine.Kept)), a.create(shared("q", engine.Kept|engine.Permanent))
	c.setLease(a, false)
	b.End(old, "n")
	c.settle()
	late := b.create(shared("n", engine.Kept))
	c.expect(late == lost && janitor.Condemn(lost) && !janitor.Condemn(permanent), "queues %d, %d and %d", late, lost, permanent)
	c.commit(janitor)
	c.settle()
	r := janitor.Record(lost)
	c.expect(r.Ended && r.Home, "nobody will clear it away: %+v", r)
	janitor.Forget(lost)
	c.settle()
	next := b.create(shared("n", engine.Kept))
	c.settle()
	c.expect(!b.HasQueue(lost) && b.HasQueue(next), "the condemned queue %d was made, or %d was not", lost, next)
}

func TestOneNodeAtATimeAttachesToAnExclusive(t *testing.T) {
	c := newCluster(t)
	a, b := c.nodes[1], c.nodes[2]
	queue := c.nodes[0].create(shared("x", engine.Kept|engine.Sole|engine.Homed))
	c.settle()
	a.Attend(queue, attached)
	b.Attend(queue, attached)
	b.End(queue, "x")
	c.settle()
	won, lost := a.Record(queue), b.Record(queue)
	c.expect(won.Home && won.Here == attached && !lost.Home && lost.Here == engine.Sharing && !lost.Ended, "%+v and %+v", won, lost)

	c.setLease(a, false)
	b.Attend(queue, attached)
	c.settle()
	now := b.Record(queue)
	c.expect(now.Home && now.Here == attached && now.Elsewhere == 0 && now.Tenure > won.Tenure, "after the holder's lapse: %+v", now)
}

func TestAGroupLastsWhileAnySessionSharesIt(t *testing.T) {
	c := newCluster(t)
	a := c.nodes[0]
	a.SaveSession("w", 7, []byte("record"))
	group, own := a.create(shared("g", 0)), a.create(engine.Entry{Session: "w", Definition: []byte("f"), Traits: engine.Homed})
	unanswered := a.create(engine.Entry{Session: "w", Definition: []byte("u"), Traits: engine.Homed})
	a.SaveShare("w", "$share/g/f", group, nil)
	a.SaveShare("w", "f", own, nil)
	c.settle()
	c.setLease(a, false)
	c.settle()
	heir := c.nodes[slices.IndexFunc(c.nodes, func(m *member) bool { return len(m.hosted()) == 1 })]
	c.expect(heir != a && slices.Contains(heir.moved, "w") && slices.Contains(a.moved, "w"), "the session stayed, or nobody was told")
	c.expect(!heir.Record(group).Ended && heir.Record(own).Home && heir.Record(unanswered).Ended, "the subscriptions did not follow")

	c.setLease(a, true)
	c.settle()
	a.DeleteSession("w")
	c.settle()
	c.expect(a.HasOwner(7), "a former host deleted the session")
	heir.DeleteSession("w")
	c.settle()
	c.expect(!a.HasOwner(7) && a.Record(group).Ended && a.Record(own).Ended, "the subscriptions outlived their last sharer")
}

func TestATicketWaitsForTheOtherNodes(t *testing.T) {
	c := newCluster(t)
	a, slow := c.nodes[0], c.nodes[2]
	slow.stalled = true
	_, ticket := a.Create(shared("g", 0))
	c.settle()
	c.expect(a.Committed() < ticket && a.InForce() < ticket, "it passed before every node had the subscription")
	c.now = c.now.Add(promptTime)
	c.settle()
	c.expect(a.Committed() == ticket && a.InForce() < ticket, "with a slow node: committed %d, in force %d", a.Committed(), a.InForce())
	c.setLease(slow, false)
	c.settle()
	c.expect(a.InForce() == ticket, "it waits for a node without a lease")
}

func TestCommandsEndWithTheirEpoch(t *testing.T) {
	c := newCluster(t)
	a := c.nodes[0]
	queue, ticket := a.Create(shared("g", engine.Kept))
	underWay := a.section.Take(1 << 20)
	c.setLease(a, false)
	c.setLease(a, true)
	c.expect(a.Epoch() == 0, "the epoch is in use before the engine has caught up")
	c.apply(a, underWay)
	c.settle()
	c.expect(a.Epoch() != 0 && !a.HasQueue(queue) && a.Committed() < ticket && !a.Record(queue).Pending,
		"epoch %d, committed %d of %d, %+v", a.Epoch(), a.Committed(), ticket, a.Record(queue))
}

// A snapshot must bring back all that later commands depend on, and all nodes must come to the same.
func TestRandomCommandsAgreeThroughSnapshots(t *testing.T) {
	for seed := range uint64(20) {
		c, random := newCluster(t), rand.New(rand.NewPCG(seed, 0))
		queues := []uint64{1}
		for range 400 {
			m, name, queue := c.nodes[random.IntN(3)], fmt.Sprint(random.IntN(4)), queues[max(len(queues)-1-random.IntN(6), 0)]
			[]func(){
				func() { queues = append(queues, m.create(shared(name, engine.Traits(random.IntN(8))))) },
				func() { queues = append(queues, m.create(engine.Entry{Session: name, Definition: []byte{1}})) },
				func() { m.Redefine(queue, shared(name, engine.Traits(random.IntN(8)))) },
				func() { m.Attend(queue, engine.Attendance(random.IntN(8))) },
				func() { m.End(queue, name) },
				func() { m.Forget(queue) },
				func() { m.NoteMovable(queue) },
				func() { m.Condemn(queue) },
				func() { m.SaveSession(name, uint64(name[0]), []byte(name)) },
				func() { m.SaveShare(name, fmt.Sprint(queue%3), queue, []byte(name)) },
				func() { m.DeleteShare(name, fmt.Sprint(queue%3)) },
				func() { m.DeleteSession(name) },
				func() { c.commit(m) },
				func() { c.settle() },
				func() { c.setLease(m, random.IntN(4) > 0) },
				func() {
					c.expect(m.section.Restore(c.nodes[0].section.Snapshot()(), c.leases) == nil, "a snapshot was refused")
				},
			}[random.IntN(16)]()
		}
		c.settle()
		var states []state
		for _, m := range c.nodes {
			s, err := decodeState(m.section.Snapshot()())
			c.expect(err == nil && s.bytes == m.charged && reflect.DeepEqual([]any{s.byName, s.bySession, s.shares, s.owners},
				[]any{m.state.byName, m.state.bySession, m.state.shares, m.state.owners}), "seed %d: the indexes have drifted (%v)", seed, err)
			states = append(states, s)
		}
		c.expect(reflect.DeepEqual(states[0], states[1]) && reflect.DeepEqual(states[0], states[2]), "seed %d: the nodes differ", seed)
	}
}
