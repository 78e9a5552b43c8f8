package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A keyedGroup follows what members hold, on the test's goroutine alone. Every
// acknowledgement is sent before its member leaves, so none may be forgotten.
type keyedGroup struct {
	t       *testing.T
	members []*pahoMember
	held    map[*pahoMember][]*paho.Publish
	holder  map[string]*pahoMember // by topic
	next    map[string]int         // likewise
	acked   int
}

func keysStayInOrderAsClientsComeAndGo(t *testing.T, x *tenant) {
	const keys, rounds, perRound = 10, 9, 100
	random := rand.New(rand.NewPCG(1, 2))
	g := &keyedGroup{t: t, held: map[*pahoMember][]*paho.Publish{}, holder: map[string]*pahoMember{}, next: map[string]int{}}
	join := func(n int) {
		g.members = append(g.members, x.mqtt(n%3, fmt.Sprint("member", n), roomFor(8)).subscribe(x.group("#"), 1, byTopic))
	}
	for n := range 4 {
		join(n)
	}
	for round := range rounds {
		var pumps []*pump
		for node := range 3 {
			pumps = append(pumps, startPump(x.raw(node, fmt.Sprint("publisher", round)), func(n int) rig.Packet {
				return numberedOn(x.own(node, "/", n%keys), 1, 0)((round*perRound + n) / keys)
			}, perRound, 20))
		}
		g.work(random, (3*round+1)*perRound)
		join(4 + round)
		g.work(random, (3*round+2)*perRound)
		g.dismiss(random.IntN(len(g.members)))
		for _, p := range pumps {
			p.finish(t)
		}
	}
	g.work(random, 3*rounds*perRound)
	wantEqual(t, "the number of messages", g.acked, 3*rounds*perRound)
}

// work has the members receive and acknowledge at random until so many messages are done.
func (g *keyedGroup) work(random *rand.Rand, until int) {
	g.t.Helper()
	for progress := time.Now(); g.acked < until; {
		m := g.members[random.IntN(len(g.members))]
		switch {
		case len(m.Messages) > 0:
			g.receive(m, <-m.Messages)
			progress = time.Now()
		case len(g.held[m]) > 0 && random.IntN(3) == 0:
			g.acked += len(g.held[m])
			m.ack(g.release(m)...)
		case time.Since(progress) > rig.Patience:
			g.t.Fatalf("stuck after %d of %d messages; the keys are at %v", g.acked, until, g.next)
		default:
			time.Sleep(50 * time.Microsecond)
		}
	}
}

func (g *keyedGroup) receive(m *pahoMember, p *paho.Publish) {
	g.t.Helper()
	if other := g.holder[p.Topic]; other != nil && other != m {
		g.t.Fatalf("%s got %s while %s held it", m.ClientID(), p.Topic, other.ClientID())
	}
	if got := numberIn(p.Payload); got != g.next[p.Topic] {
		g.t.Fatalf("%s got message %d of %s, want %d", m.ClientID(), got, p.Topic, g.next[p.Topic])
	}
	g.holder[p.Topic], g.held[m] = m, append(g.held[m], p)
	g.next[p.Topic]++
}

func (g *keyedGroup) release(m *pahoMember) []*paho.Publish {
	held := g.held[m]
	delete(g.held, m)
	for _, p := range held {
		delete(g.holder, p.Topic)
	}
	return held
}

// dismiss has a member leave with what it holds, which must come again.
func (g *keyedGroup) dismiss(i int) {
	for _, p := range g.release(g.members[i]) {
		g.next[p.Topic]--
	}
	g.members[i].leave()
	g.members = slices.Delete(g.members, i, i+1)
}
