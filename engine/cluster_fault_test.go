package engine_test

import (
	"slices"
	"testing"

	"github.com/rotamq/rota/engine"
)

// In these tests node 0 is the oldest, and so the home of keyed groups.

func TestHomeThatComesBackGetsNoMessageForAGroupThatItLacks(t *testing.T) {
	m := newMesh(t, 1, 2, engine.LocalFirst)
	member, publisher := m.newUser(2, 5).join(groupSpec("g", engine.ByTopic)), m.newUser(1, 0)
	m.settle()
	m.isolate(0)
	for _, node := range []int{1, 2} {
		m.connect(0, node)
		publisher.publish("t/a", 0)
		m.drain()
	}
	before := m.crossedTo(0)
	publisher.publish("t/a", 0)
	m.drain()
	m.expect(slices.Equal(member.got, []int{0, 1, 2}), "the member got %v", member.got)
	m.expect(m.crossedTo(0) == before+1, "the oldest node is not the home again")
	m.end()
}

func TestHomeThatLosesAGroupsOnlyNodeGetsNoMoreForIt(t *testing.T) {
	m := newMesh(t, 1, 2, engine.LocalFirst)
	member, publisher := m.newUser(2, 5).join(groupSpec("g", engine.ByTopic)), m.newUser(1, 0)
	m.settle()
	m.cut(func(w *wire) bool { return w.from != 1 && w.to != 1 })
	publisher.publish("t/a", 0) // before its node has heard
	m.settle()
	publisher.publish("t/a", 0)
	m.drain()
	dropped := m.nodes[0].stats().Dropped[engine.DropDeleted]
	m.expect(slices.Equal(member.got, []int{1}) && dropped == 1, "the member got %v, and %d were counted as lost", member.got, dropped)
	m.end()
}

func (m *mesh) beginToStop(node int) {
	for _, h := range m.nodes[node].hosts {
		h.Wake()
		h.Drain()
	}
}

func (m *mesh) drained(node int) bool {
	return !slices.ContainsFunc(m.nodes[node].hosts, func(h *host) bool { return !h.Drained() })
}

func TestStoppingHomePausesItsGroupsUntilItHasLeft(t *testing.T) {
	m := newMesh(t, 1, 2, engine.LocalFirst)
	member, publisher := m.newUser(2, 1).join(groupSpec("g", engine.ByTopic)), m.newUser(1, 0)
	m.settle()
	m.beginToStop(0)
	m.expect(!m.drained(0), "it would leave before the others have heard")
	publisher.publish("t/a", 0)
	m.settle()
	m.expect(!publisher.publish("t/a", 0), "it takes more for a home that is about to go")

	// Or a worker that publishes before it acknowledges would keep the home from draining.
	member.publisher.Consumer = &member.consumer
	member.publish("t/a", 0)
	m.tick(1)
	m.expect(!member.paused && publisher.paused, "paused: the member %v, the publisher %v", member.paused, publisher.paused)

	m.drain()
	m.expect(m.drained(0), "it never drains")
	m.isolate(0)
	m.settle()
	m.expect(!publisher.paused && publisher.publish("t/a", 0), "it stays paused")
	m.drain()
	m.expect(slices.Equal(member.got, []int{0, 1}), "the member got %v", member.got)
	m.end()
}

func TestStoppingNodesMembersMakeWayForTheOthers(t *testing.T) {
	m := newMesh(t, 1, 2, engine.EqualShares)
	leaver, publisher := m.newUser(2, 5).join(groupSpec("g", 0)), m.newUser(0, 0)
	send := func() {
		for range 4 {
			publisher.publish("t/a", 0)
			m.drain()
		}
	}
	m.settle()
	m.beginToStop(2)
	send()
	m.expect(len(leaver.got) == 4, "the only member got %v", leaver.got)
	m.newUser(1, 5).join(groupSpec("g", 0))
	send()
	leaver.got = nil
	send()
	m.expect(len(leaver.got) == 0, "a member that is about to be disconnected got %v", leaver.got)
	m.end()
}

// Each client acknowledges only once its own publish has been taken.
func TestClientsOfTwoNodesThatWaitForEachOtherGoOn(t *testing.T) {
	for _, spec := range []engine.Spec{{}, groupSpec("", 0), groupSpec("", engine.ByTopic)} {
		m := newMesh(t, 1, 2, engine.LocalFirst, queueLimit(8))
		topics := []string{"a", "b"}
		for i, topic := range topics {
			spec.Key.Name, spec.Filter = topic, topic
			u := m.newUser(1+i, 2).join(spec)
			u.publisher.Consumer = &u.consumer
		}
		m.settle()
		for i, u := range m.users {
			for u.publish(topics[1-i], 0) {
				m.settle()
			}
		}
		m.tick(5)
		for _, u := range m.users {
			m.expect(!u.paused, "%+v: %s is still paused", spec, u.id)
		}
		m.end()
	}
}

func TestMembersOnTwoNodesShareTheirPolicysSelector(t *testing.T) {
	m := newMesh(t, 1, 2, engine.EqualShares)
	spec := groupSpec("g", 0)
	spec.Policy = engine.Policy{Name: "p", Selector: every(2).String()}
	for node := range 2 {
		m.newUser(node, 5).join(spec)
		m.settle()
	}
	for publisher := m.newUser(2, 0); m.posts < 8; m.drain() {
		publisher.publish("t/a", 0)
	}
	m.expect(len(m.users[0].got) == 2 && len(m.users[1].got) == 2, "they got %v and %v", m.users[0].got, m.users[1].got)
	m.end()
}
