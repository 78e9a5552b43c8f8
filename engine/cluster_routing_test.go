package engine_test

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rotamq/rota/engine"
)

func TestMessageCrossesOnceAndOnlyWhereItIsWanted(t *testing.T) {
	m := newMesh(t, 1, 2, engine.EqualShares)
	for _, filter := range []string{"t/a", "t/a", "t/+", "$glob/t*"} {
		m.newUser(1, 10).join(engine.Spec{Filter: filter})
	}
	m.newUser(1, 10).join(groupSpec("g", 0))
	m.newUser(1, 10).join(groupSpec("h", 0))
	wanting := slices.Clone(m.users)
	m.newUser(2, 10).join(engine.Spec{Filter: "t/b"})
	m.newUser(2, 10).join(engine.Spec{Filter: "t/a", Selector: every(1000)})
	m.posts = 1
	m.settle()
	m.newUser(0, 0).publish("t/a", 0)
	m.drain()
	for _, u := range wanting {
		m.expect(len(u.got) == 1, "%s got %v", u.id, u.got)
	}
	m.expect(m.crossedTo(1) == 1 && m.crossedTo(2)+m.crossedTo(0) == 0, "it crossed %d, %d and %d times", m.crossedTo(0), m.crossedTo(1), m.crossedTo(2))
	m.end()
}

func TestSubscribingWaitsOnlyForNewInterest(t *testing.T) {
	m := newMesh(t, 1, 1, engine.LocalFirst)
	first := m.newUser(0, 1).join(engine.Spec{Filter: "t/a"})
	m.nodes[0].settle()
	m.expect(!first.inForce, "it is in force before the other nodes have heard")
	m.settle()
	m.expect(first.inForce && m.newUser(0, 1).join(engine.Spec{Filter: "t/a"}).inForce, "it waits for nothing")
	third := m.newUser(0, 1).join(engine.Spec{Filter: "t/b"})
	m.isolate(0)
	m.nodes[0].settle()
	m.expect(third.inForce, "it waits for nodes that are gone")
	_, err := first.consumer.Subscribe(engine.Spec{Filter: "t/a", Durable: true}, engine.MemberOptions{})
	m.expect(errors.Is(err, engine.ErrNoMajority), "a durable subscription: %v", err)
	m.end()
}

func TestRoutingModes(t *testing.T) {
	for routing, want := range map[engine.Routing][]int{
		engine.LocalFirst: {10, 4, 4}, engine.EqualShares: {6, 6, 6}, engine.LocalOnly: {10, 0, 0},
	} {
		m := newMesh(t, 1, 1, routing)
		for _, node := range []int{0, 1, 1} {
			m.newUser(node, 10).join(groupSpec("g", 0))
		}
		publisher := m.newUser(0, 0)
		for range 18 {
			m.settle()
			publisher.publish("t/a", 0)
		}
		m.settle()
		got := []int{len(m.users[0].got), len(m.users[1].got), len(m.users[2].got)}
		m.expect(slices.Equal(got, want), "routing %d gives %v, want %v", routing, got, want)
		m.end()
	}
}

func TestStalledMemberGivesBackWhatItHasNoRoomFor(t *testing.T) {
	m := newMesh(t, 1, 2, engine.EqualShares)
	stalled, active := m.newUser(0, 2).join(groupSpec("g", 0)), m.newUser(1, 2).join(groupSpec("g", 0))
	m.settle()
	for node := range m.nodes {
		for publisher := m.newUser(node, 0); m.posts < 10*(node+1); {
			publisher.publish("t/a", 0)
		}
	}
	m.drain(active)
	m.tick(5)
	m.drain(active)
	m.expect(len(stalled.got) == 2 && len(active.got) == 28, "they got %d and %d", len(stalled.got), len(active.got))
	active.leave()
	m.drain()
	m.users[4].publish("t/a", 0)
	m.drain()
	m.expect(len(stalled.got) == 3, "it gets nothing after it has recovered")
	m.end()
}

func TestFullSubscriptionOnAnotherNodePausesAndIsEvicted(t *testing.T) {
	for _, spec := range []engine.Spec{{Filter: "t/#"}, groupSpec("g", 0), groupSpec("g", engine.ByTopic)} {
		m := newMesh(t, 1, 2, engine.LocalFirst, queueLimit(8))
		stalled, other := m.newUser(1, 2).join(spec), m.newUser(1, 2).join(engine.Spec{Filter: "other"})
		publisher := m.newUser(2, 0)
		for m.settle(); publisher.publish("t/a", 0); m.settle() {
			m.expect(m.posts < 20, "%v: the publisher is never paused", spec)
		}
		m.newUser(2, 0).publish("other", 0)
		m.tick(90)
		m.expect(len(other.got) == 1 && publisher.paused && !stalled.evicted, "%v: got %v, evicted %v", spec, other.got, stalled.evicted)
		m.tick(20)
		m.expect(stalled.evicted && !other.evicted && !publisher.paused, "%v: evicted %v, paused %v", spec, stalled.evicted, publisher.paused)
		m.end()
	}
}

func TestDeadNodesShareGoesToTheOthers(t *testing.T) {
	for _, dispatch := range []engine.Dispatch{engine.RoundRobin, engine.ByTopic} {
		m := newMesh(t, 1, 2, engine.EqualShares)
		survivor, doomed := m.newUser(0, 5).join(groupSpec("g", dispatch)), m.newUser(2, 5).join(groupSpec("g", dispatch))
		m.settle()
		for publisher := m.newUser(1, 0); m.posts < 20; {
			publisher.publish("t/"+string(rune('a'+m.posts)), 0)
		}
		m.settle()
		m.expect(len(doomed.got) > 0, "%v gave the other node nothing", dispatch)
		m.isolate(2)
		m.drain(survivor)
		m.expect(len(survivor.accepted) == 20, "%v: the survivor got %v", dispatch, survivor.accepted)
		m.end()
	}
}

// Members come and go on all nodes while one stays, so the group loses nothing.
func TestGroupAcrossNodesUnderChurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		routing := rapid.SampledFrom([]engine.Routing{engine.LocalFirst, engine.EqualShares}).Draw(t, "routing")
		m := newMesh(t, rapid.Uint64().Draw(t, "seed"), rapid.IntRange(1, 2).Draw(t, "loops"), routing)
		dispatch := rapid.SampledFrom([]engine.Dispatch{engine.RoundRobin, engine.ByTopic}).Draw(t, "dispatch")
		spec, spreads := groupSpec("g", dispatch), map[int]engine.Spread{}
		observer := m.newUser(m.random.IntN(3), 3).join(engine.Spec{Filter: "t/#"})
		for i := range 5 {
			m.newUser(m.random.IntN(3), 1+i).inspect = func(u *user, d *engine.Delivery) {
				for _, other := range m.users[1:] {
					holds := slices.ContainsFunc(other.unacked, func(r receipt) bool {
						return r.topic == string(d.Message.Topic) && spreads[r.number] != engine.All
					})
					m.expect(dispatch == engine.RoundRobin || d.Message.Delivery == engine.All || other == u || !holds, "a key is at two members")
				}
			}
		}
		steady := m.users[1].join(spec)
		m.settle()
		for range 300 {
			switch u := m.users[m.random.IntN(len(m.users))]; m.random.IntN(12) {
			case 0, 1, 2:
				spreads[m.posts] = []engine.Spread{0, 0, engine.Any, engine.All}[m.random.IntN(4)]
				u.publish("t/"+string(rune('a'+m.random.IntN(4))), spreads[m.posts])
			case 3:
				if u.member == nil {
					u.join(spec)
				} else if u != steady && u != observer {
					u.leave()
				}
			case 4:
				m.tick(m.random.IntN(3))
			default:
				for len(u.unacked) > 0 {
					u.answer(engine.Accepted)
				}
			}
			for range m.random.IntN(12) {
				m.step()
			}
		}
		m.drain()
		byGroup := map[int]int{}
		for _, u := range m.users[1:] {
			for _, number := range u.accepted {
				byGroup[number]++
			}
		}
		for number := range m.posts {
			group, own := byGroup[number], len(slices.DeleteFunc(slices.Clone(observer.got), func(n int) bool { return n != number }))
			right := map[engine.Spread]bool{
				0: group == 1 && own == 1, engine.Any: group+own == 1, engine.All: slices.Contains(steady.accepted, number) && own == 1,
			}
			m.expect(right[spreads[number]], "message %d with spread %d reached the group %d times and the observer %d", number, spreads[number], group, own)
		}
		m.end()
	})
}
