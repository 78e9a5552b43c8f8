package link

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

func mustCredentials(cluster, secret string) *credentials {
	c, err := newCredentials(cluster, []byte(secret))
	if err != nil {
		panic(err)
	}
	return c
}

var (
	genuine = sync.OnceValue(func() *credentials { return mustCredentials("blue", "open sesame") })
	births  atomic.Uint64
)

// A testNode is a mesh whose Ups, Downs and log a test can read.
type testNode struct {
	*Mesh
	t          testing.TB
	node       Node
	ups, downs chan *Session

	logMu sync.Mutex
	text  bytes.Buffer
	live  sync.Map // the session that is up, by node ID
}

// setup is what start lets a test change.
type setup struct {
	tuning
	credentials *credentials
}

// brisk notices silence sooner. A false alarm on a busy machine only costs a reconnect.
func brisk(s *setup) {
	s.heartbeat, s.silence, s.handshake, s.expiry = 20*time.Millisecond, 200*time.Millisecond, 500*time.Millisecond, time.Hour
}

// calm never gives up on a connection.
func calm(s *setup) { s.silence, s.handshake, s.expiry = time.Hour, time.Hour, time.Hour }

func start(t testing.TB, id uint64, changes ...func(*setup)) *testNode {
	t.Helper()
	s := setup{standard, genuine()}
	for _, change := range changes {
		change(&s)
	}
	n := &testNode{t: t, ups: make(chan *Session, 1000), downs: make(chan *Session, 1000)}
	n.node = Node{ID: id, Name: string(rune('a' + id - 1)), Born: births.Add(1)}
	var err error
	n.Mesh, err = listen(Options{
		Self: n.node, Bind: "127.0.0.1:0", Log: slog.New(slog.NewTextHandler(n, nil)),
		Up: func(s *Session) {
			if _, was := n.live.Swap(s.Node().ID, s); was {
				t.Error("two Ups in a row")
			}
			n.ups <- s
		},
		Down: func(s *Session) {
			if !n.live.CompareAndDelete(s.Node().ID, s) || s.Err() == nil {
				t.Errorf("a Down without its Up, or without a cause: %v", s.Err())
			}
			n.downs <- s
		},
	}, s.credentials, s.tuning)
	if err != nil {
		t.Fatal(err)
	}
	n.node.Addr = n.Addr().String()
	t.Cleanup(func() {
		n.Close()
		n.live.Range(func(id, _ any) bool {
			t.Errorf("no Down for node %v before Close returned", id)
			return true
		})
		if t.Failed() {
			t.Logf("the log of %s:\n%s", n.node.Name, strings.Join(n.lines(""), ""))
		}
	})
	return n
}

func (n *testNode) Write(p []byte) (int, error) {
	n.logMu.Lock()
	defer n.logMu.Unlock()
	return n.text.Write(p)
}

func (n *testNode) lines(containing string) (lines []string) {
	n.logMu.Lock()
	defer n.logMu.Unlock()
	for line := range strings.Lines(n.text.String()) {
		if strings.Contains(line, containing) {
			lines = append(lines, line)
		}
	}
	return lines
}

// at returns the node, as reached at another address.
func (n *testNode) at(address string) Node {
	node := n.node
	node.Addr = address
	return node
}

func (n *testNode) awaitUp() *Session {
	n.t.Helper()
	return receive(n.t, n.ups, "Up on "+n.node.Name)
}

func (n *testNode) awaitDown() *Session {
	n.t.Helper()
	return receive(n.t, n.downs, "Down on "+n.node.Name)
}

func receive[T any](t testing.TB, from <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("no %s", what)
	}
	return value
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

// join adds each node to the other, and returns their sessions.
func join(a, b *testNode) (ab, ba *Session) {
	a.t.Helper()
	a.Add(b.node)
	b.Add(a.node)
	return a.awaitUp(), b.awaitUp()
}

func send(s *Session, channel Channel, messages int, payload []byte) {
	b := s.NewBatch()
	b.B, b.Messages = append(b.B, payload...), messages
	s.Send(channel, b)
}

func poll(t testing.TB, s *Session, channel Channel) (b *Batch) {
	t.Helper()
	eventually(t, "a batch came", func() bool {
		b = s.Poll(channel)
		return b != nil
	})
	return b
}

// converse checks that the next batch each way is the one sent now.
func converse(t testing.TB, ab, ba *Session) {
	t.Helper()
	for _, way := range [][2]*Session{{ab, ba}, {ba, ab}} {
		send(way[0], Data, 1, []byte("hello"))
		b := poll(t, way[1], Data)
		if string(b.B) != "hello" || b.Messages != 1 {
			t.Fatalf("got %d messages in %.20q", b.Messages, b.B)
		}
		way[1].Done(Data, b)
	}
}

// bell returns a channel that rings at the session's wakes from now on.
func bell(s *Session) chan struct{} {
	rung := make(chan struct{}, 1)
	s.SetWake(func() { signal(rung) })
	<-rung
	return rung
}

// eitherDialer runs test with the lower ID as the first node, and with the higher.
func eitherDialer(t *testing.T, change func(*setup), test func(t *testing.T, a, b *testNode)) {
	t.Parallel()
	for name, ids := range map[string][2]uint64{"leader": {1, 2}, "follower": {2, 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t, ids[0], change), start(t, ids[1], change))
		})
	}
}

func (n *testNode) expectDown(s *Session, causes ...error) {
	n.t.Helper()
	if down := n.awaitDown(); down != s || !slices.Contains(causes, down.Err()) {
		n.t.Fatalf("session %d went down with %v; want %d with one of %v", down.id, down.Err(), s.id, causes)
	}
}
