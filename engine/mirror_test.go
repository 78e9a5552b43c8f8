package engine_test

import (
	"slices"
	"testing"

	"github.com/rotamq/rota/engine"
)

// theQueue is the one that a scriptedCatalog knows.
const theQueue = 7

// A scriptedCatalog is one node's view of one subscription, whose Record the test decides.
type scriptedCatalog struct {
	world         *world
	epoch, lapses uint64
	record        engine.Record
	changed       bool
	// Every command gets the one ticket.
	ticket, inForce uint64
	// As the engine last gave them.
	definition []byte
	here       engine.Attendance
}

func (c *scriptedCatalog) command() uint64 {
	c.record.Pending = true
	return c.ticket
}

func (c *scriptedCatalog) Create(e engine.Entry) (queue, ticket uint64) {
	return theQueue, c.Redefine(theQueue, e)
}

func (c *scriptedCatalog) Redefine(_ uint64, e engine.Entry) uint64 {
	c.definition = e.Definition
	return c.command()
}

func (c *scriptedCatalog) Attend(_ uint64, here engine.Attendance) uint64 {
	c.here = here
	return c.command()
}

func (c *scriptedCatalog) End(uint64, string) uint64   { return c.command() }
func (c *scriptedCatalog) Epoch() uint64               { return c.epoch }
func (c *scriptedCatalog) Lapses() uint64              { return c.lapses }
func (c *scriptedCatalog) Record(uint64) engine.Record { return c.record }
func (*scriptedCatalog) Forget(uint64)                 {}
func (*scriptedCatalog) NoteMovable(uint64)            {}
func (c *scriptedCatalog) Committed() uint64           { return c.inForce }
func (c *scriptedCatalog) InForce() uint64             { return c.inForce }

func (c *scriptedCatalog) Changes(int) (queues []uint64, done func()) {
	if !c.changed {
		return nil, nil
	}
	c.changed = false
	return []uint64{theQueue}, func() {}
}

// commit accepts the node's definition and attendance, and nothing else.
func (c *scriptedCatalog) commit() {
	c.record.Definition, c.record.Here, c.record.Tenure, c.record.Pending = c.definition, c.here, 1, false
	c.changed, c.inForce = true, c.ticket
	c.world.WakeLoops()
}

// A partitionStore is a memoryStore as the one partition that its node leads.
type partitionStore struct {
	*memoryStore
	catalog *scriptedCatalog
}

type partitionJournal struct {
	engine.Journal
	catalog *scriptedCatalog
}

func (s partitionStore) NewJournal(wake func()) engine.Journal {
	s.queues[theQueue] = &queue{id: theQueue}
	return partitionJournal{s.memoryStore.NewJournal(wake), s.catalog}
}

func (partitionJournal) Draw(uint64, engine.Scope, uint64)       {}
func (partitionJournal) Take(_, _, _ uint64, _ uint32, _ uint64) {}

func (j partitionJournal) Append(queues []uint64, deadline int64, marks uint8, head, body []byte) {
	if j.catalog.epoch != 0 {
		j.Journal.Append(queues, deadline, marks, head, body)
	}
}

// onScriptedMeshes runs a test with several interleavings.
func onScriptedMeshes(t *testing.T, test func(m *mesh, catalogs []*scriptedCatalog)) {
	for seed := range uint64(8) {
		var catalogs []*scriptedCatalog
		m := newMesh(t, seed, 2, engine.LocalFirst, func(o *engine.Options) {
			c := &scriptedCatalog{epoch: 1}
			catalogs = append(catalogs, c)
			o.Store, o.Cluster.Catalog = partitionStore{o.Store.(*memoryStore), c}, c
		})
		for i, c := range catalogs {
			c.world = m.nodes[i]
		}
		m.tick(1)
		test(m, catalogs)
	}
}

// found makes a subscription on the first node, and tells the others.
func (m *mesh) found(catalogs []*scriptedCatalog, spec engine.Spec) {
	spec.Durable = true
	m.expect(m.nodes[0].hosts[0].Pin(spec) == nil, "the subscription was refused")
	for _, c := range catalogs {
		c.definition = catalogs[0].definition
		c.commit()
	}
	m.settle()
}

func (m *mesh) stored(node int) int { return len(m.nodes[node].store.queues[theQueue].backlog) }

func (m *mesh) handle(node int) engine.Handle {
	h, found := m.nodes[node].FindQueue(theQueue)
	m.expect(found, "node %d has no mirror", node)
	return h
}

func TestMessagesSurviveADeletionThatTheCatalogRefuses(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, catalogs []*scriptedCatalog) {
		m.found(catalogs, groupSpec("g", 0))
		publisher := m.newUser(0, 0)
		m.expect(m.handle(0).Delete() == nil, "the deletion was refused at once")
		publisher.publish("t/undecided", 0)
		publisher.publish("t/undecided", engine.Any)
		for catalogs[0].commit(); m.step() && m.posts < 20; {
			publisher.publish("t/meanwhile", 0)
		}
		m.settle()
		m.expect(m.stored(0) == m.posts, "the queue has %d of %d messages", m.stored(0), m.posts)

		m.expect(m.handle(0).Delete() == nil, "the second deletion was refused at once")
		catalogs[0].record.Ended = true
		catalogs[0].commit()
		m.settle()
		publisher.publish("t/after", 0)
		m.settle()
		m.expect(m.stored(0) == m.posts-1, "a message went to the queue after its end")
	})
}

func TestAMessageThatALapsedNodeSaysItTookIsReadAgain(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, catalogs []*scriptedCatalog) {
		m.found(catalogs, groupSpec("g", 0))
		frozen := m.newUser(1, 1).join(groupSpec("g", 0))
		m.newUser(0, 0).publish("t/1", 0)
		m.settle()
		survivor := m.newUser(0, 1).join(groupSpec("g", 0))
		catalogs[0].lapses++
		m.tick(1)
		frozen.answer(engine.Taken)
		frozen.leave()
		m.tick(3)
		m.expect(len(survivor.got) == 1, "the message is stuck in its queue: %v", survivor.got)
	})
}

func TestAGroupThatBecameDurableElsewhereWaitsForTheLease(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, catalogs []*scriptedCatalog) {
		m.isolate(1)
		catalogs[1].epoch = 0
		for _, h := range m.nodes[1].hosts {
			h.LoseLease()
		}
		worker, publisher := m.newUser(1, 1).join(groupSpec("g", 0)), m.newUser(1, 0)
		for range 3 {
			publisher.publish("t/1", 0)
		}
		m.found(catalogs, groupSpec("g", 0))
		catalogs[1].epoch = 2
		m.tick(1)
		catalogs[1].commit()
		m.settle()
		m.expect(m.stored(1) == 2, "%d of the 2 messages that waited are stored", m.stored(1))
		m.drain()
		m.expect(!worker.evicted && slices.Equal(worker.got, []int{0, 1, 2}), "the worker got %v, evicted: %t", worker.got, worker.evicted)
		m.expect(catalogs[1].here == engine.Sharing|engine.Attached, "the catalog has the attendance %b", catalogs[1].here)
	})
}

func TestAPolicyReachesASubscriptionThatHadNoHome(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, catalogs []*scriptedCatalog) {
		spec := groupSpec("g", 0)
		spec.Policy = engine.Policy{Name: "p", Terms: engine.Terms{MaxDeliveries: 1}}
		catalogs[2].record.Home, catalogs[2].epoch = true, 0
		for _, h := range m.nodes[2].hosts {
			h.LoseLease()
		}
		m.found(catalogs, spec)
		for _, w := range m.nodes {
			for _, h := range w.hosts {
				h.ApplyPolicies(func(string) (engine.Terms, bool) { return engine.Terms{MaxDeliveries: 2}, true })
			}
		}
		catalogs[1].record.Home, catalogs[2].epoch = true, 2
		catalogs[1].commit()
		m.tick(1)
		for node, why := range map[int]string{1: "inherited it", 2: "got its lease"} {
			m.expect(m.handle(node).Info().Terms.MaxDeliveries == 2, "the old terms are in force on a node that %s", why)
		}
	})
}

func TestAMessageThatComesBackToAnEndedMirrorStaysInTheQueue(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, catalogs []*scriptedCatalog) {
		m.found(catalogs, groupSpec("g", 0))
		worker := m.newUser(0, 1).join(groupSpec("g", 0))
		m.newUser(0, 0).publish("t/1", 0)
		m.settle()
		catalogs[0].record.Ended = true
		catalogs[0].commit()
		m.settle()
		m.expect(worker.evicted && len(worker.got) == 1 && m.stored(0) == 1, "the home's patrol will find %d messages", m.stored(0))
	})
}

func TestAnEndedSessionsMessageIsReclaimedAsANotice(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, _ []*scriptedCatalog) {
		w, reader := m.nodes[0], m.newUser(0, 2).join(engine.Spec{Filter: "t"})
		undertaker := m.newUser(0, 2).join(engine.Spec{Filter: engine.NoticePrefix + "t"})
		lost := engine.Message{Topic: []byte("t"), QoS: 2, Notify: engine.Yes}
		w.store.holds[slot{9, 1}] = append(lost.AppendHead(nil), 0, 0, 0, 0)
		w.hosts[0].Reclaim(9, []uint32{1})
		m.tick(1)
		m.expect(len(undertaker.got) == 1 && len(reader.got)+len(w.store.holds) == 0,
			"%d notices, %d deliveries, %d holds", len(undertaker.got), len(reader.got), len(w.store.holds))
	})
}

func TestAMessageThatCameAfterItsQueuesEndIsPassedOn(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, catalogs []*scriptedCatalog) {
		m.found(catalogs, groupSpec("g", 0))
		m.newUser(0, 0).publish("t/1", engine.Any)
		catalogs[0].definition = nil // as after another node's last patrol
		catalogs[0].commit()
		m.settle()
		taker := m.newUser(0, 1).join(engine.Spec{Filter: "t/1"})
		catalogs[0].record.Ended, catalogs[0].record.Home = true, true
		catalogs[0].commit()
		m.settle()
		m.expect(len(taker.got) == 1 && m.nodes[0].store.queues[theQueue] == nil, "the taker got %v, or the queue is left", taker.got)
	})
}

func TestADrainWaitsForItsMemberToBeAgreed(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, catalogs []*scriptedCatalog) {
		m.found(catalogs, groupSpec("g", 0))
		m.newUser(0, 0).publish("t/1", 0)
		catalogs[1].ticket = 1
		worker, got := m.newUser(1, 5).join(groupSpec("g", 0)), -1
		worker.member.Drain(func() { got = len(worker.got) })
		m.settle()
		catalogs[1].commit()
		m.tick(2)
		m.expect(got == 1, "the drain ended after %d messages", got)
	})
}

func TestTheLoserOfAnExclusiveIsNeverToldThatItWon(t *testing.T) {
	onScriptedMeshes(t, func(m *mesh, catalogs []*scriptedCatalog) {
		spec := groupSpec("g", 0)
		spec.Exclusive = true
		m.found(catalogs, spec)
		loser := m.newUser(1, 5).join(spec)
		catalogs[1].here = engine.Sharing
		catalogs[1].commit()
		catalogs[1].record.Pending = true // with a later command
		m.settle()
		m.expect(loser.evicted, "it has a subscription that the catalog refused it")
	})
}
