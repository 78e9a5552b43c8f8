package link

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
	"time"
)

func TestOneSidedRemove(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		ab, ba, p := joinThrough(a, b)
		known := map[*testNode]Node{a: b.at(p.addr()), b: a.at(nowhere(t))}
		for _, remover := range []*testNode{a, b} {
			send(ab, Data, 1, []byte("stale"))
			send(ba, Data, 1, []byte("stale"))
			remover.Remove(known[remover].ID)
			if s := map[*testNode]*Session{a: ab, b: ba}[remover]; !errors.Is(s.Err(), errRemoved) {
				t.Fatal("right after Remove the session has", s.Err())
			}
			remover.Add(known[remover])
			a.expectDown(ab, errRemoved, errPeerEnded)
			b.expectDown(ba, errRemoved, errPeerEnded)
			ab, ba = a.awaitUp(), b.awaitUp()
			converse(t, ab, ba)
		}
	})
}

func TestRemoveDuringAnOutageIsLearnedByDialing(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		ab, ba, p := joinThrough(a, b)
		p.refuse(true)
		b.Remove(a.node.ID)
		b.expectDown(ba, errRemoved)
		p.refuse(false)
		a.expectDown(ab, errPeerEnded)
	})
}

func TestResetDuringAnOutageIsLearnedByTheHandshake(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		ab, ba, p := joinThrough(a, b)
		converse(t, ab, ba)
		p.refuse(true)
		send(ab, Data, 1, []byte("stale"))
		ba.Reset(nil)
		b.awaitDown()
		p.refuse(false)
		a.expectDown(ab, errPeerEnded)
		converse(t, a.awaitUp(), b.awaitUp())
	})
}

func TestPeerHearsOfResetAndClose(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		ab, ba := join(a, b)
		cause, woken := errors.New("a gap"), bell(ab)
		ab.Reset(cause)
		receive(t, woken, "wake at the end")
		a.expectDown(ab, cause)
		b.expectDown(ba, errPeerEnded)
		ab, ba = a.awaitUp(), b.awaitUp()
		converse(t, ab, ba)

		b.Add(a.at(nowhere(t)))
		for !ba.Full(Data) { // so that the close makes a write fail
			send(ba, Data, 1, noise)
		}
		a.Close()
		a.expectDown(ab, errClosed)
		b.expectDown(ba, errPeerEnded)
	})
}

func TestRestart(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		ab, _, p := joinThrough(a, b)
		p.refuse(true) // b dies without a word
		again := start(t, b.node.ID, calm)
		again.Add(a.node)
		a.expectDown(ab, errRestarted)

		a.Add(again.node)
		ab = a.awaitUp()
		converse(t, ab, again.awaitUp())
		if ab.Node() != again.node {
			t.Fatalf("the session is with %+v", ab.Node())
		}

		third := start(t, b.node.ID, calm)
		a.Add(third.node)
		a.expectDown(ab, errRestarted)
		third.Add(a.node)
		converse(t, a.awaitUp(), third.awaitUp())
	})
}

func TestNewAddressKeepsTheSession(t *testing.T) {
	eitherDialer(t, calm, func(t *testing.T, a, b *testNode) {
		ab, ba, p := joinThrough(a, b)
		p.refuse(true)
		a.Add(b.node)
		converse(t, ab, ba)
		if len(a.downs)+len(b.downs) > 0 || ab.Stats().Reconnects == 0 {
			t.Fatalf("it went down, or has %+v", ab.Stats())
		}
	})
}

func TestSessionEndsWithoutAConnection(t *testing.T) {
	eitherDialer(t, func(s *setup) { s.expiry = 500 * time.Millisecond }, func(t *testing.T, a, b *testNode) {
		ab, ba, p := joinThrough(a, b)
		p.refuse(true)
		send(ab, Data, 3, []byte("stale"))
		a.expectDown(ab, errUnreachable)
		b.expectDown(ba, errUnreachable)
		if ab.Lost() != 3 {
			t.Errorf("it lost %d", ab.Lost())
		}
		p.refuse(false)
		converse(t, a.awaitUp(), b.awaitUp())
	})
}

// Whatever ends sessions, and whenever, each one starts from nothing, and the
// two sides come to rest in the same one.
func TestSidesAgreeAfterChurn(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			nodes := [2]*testNode{start(t, 1, brisk), start(t, 2, brisk)}
			proxies := [2]*proxy{newProxy(t, nodes[1].node.Addr), newProxy(t, nodes[0].node.Addr)}
			add := func(i int) { nodes[i].Add(nodes[1-i].at(proxies[i].addr())) }
			sent, delivered := map[*Session]int{}, map[*Session]int{}
			step := func(i int) *Session {
				live, _ := nodes[i].live.Load(nodes[1-i].node.ID)
				s, _ := live.(*Session)
				if s == nil {
					return nil
				}
				sent[s]++
				send(s, Data, sent[s], fmt.Append(nil, s.id))
				for b := s.Poll(Data); b != nil; b = s.Poll(Data) {
					if delivered[s]++; b.Messages != delivered[s] || string(b.B) != fmt.Sprint(s.id) {
						t.Fatalf("batch %d of session %d is batch %d of session %s", delivered[s], s.id, b.Messages, b.B)
					}
					s.Done(Data, b)
				}
				return s
			}
			add(0)
			add(1)
			for range 300 {
				i := random.IntN(2)
				switch s, action := step(i), random.IntN(40); {
				case action == 0:
					nodes[i].Remove(nodes[1-i].node.ID)
					add(i)
				case action == 1 && s != nil:
					s.Reset(nil)
				case action == 2:
					proxies[i].refuse(false)
				case action == 3:
					proxies[i].deafen()
				}
				time.Sleep(time.Duration(random.IntN(8)) * time.Millisecond)
			}
			awaited := map[*Session]int{}
			eventually(t, "both sides were in one session", func() bool {
				ab, ba := step(0), step(1)
				if ab == nil || ba == nil {
					return false
				}
				if awaited[ab] == 0 {
					awaited[ab], awaited[ba] = sent[ab], sent[ba]
				}
				return delivered[ba] >= awaited[ab] && delivered[ab] >= awaited[ba]
			})
		})
	}
}

func TestListen(t *testing.T) {
	t.Parallel()
	if _, err := Listen(Options{Bind: "127.0.0.1:0"}); err == nil {
		t.Error("it listens without a secret")
	}
	b := start(t, 2)
	self := Node{ID: 1, Born: 1}
	m, err := Listen(Options{Self: self, Bind: "127.0.0.1:0", Cluster: "blue", Secret: []byte("open sesame")})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	self.Addr = m.Addr().String()
	m.Add(self)
	m.Add(b.node)
	b.Add(self)
	if b.awaitUp().Node() != self || m.peer(1) != nil {
		t.Error("it linked to the wrong node")
	}
}

func TestSourceAddress(t *testing.T) {
	for _, c := range []struct{ bound, target, want string }{
		{"127.0.0.2:9", "127.0.0.3:9", "127.0.0.2:0"},
		{"192.0.2.1:9", "192.0.2.2:9", "192.0.2.1:0"},
		{"[::]:9", "[2001:db8::1]:9", "<nil>"},
		{"127.0.0.1:9", "192.0.2.2:9", "<nil>"},
		{"192.0.2.1:9", "[2001:db8::1]:9", "<nil>"},
		{"192.0.2.1:9", "node.example:9", "<nil>"},
	} {
		if got := fmt.Sprint(Source(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.bound)), c.target)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
