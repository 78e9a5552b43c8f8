package gateway

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/link"
)

// A tape is a link that keeps what is sent on it.
type tape struct {
	batches  map[link.Channel][][]byte
	messages int
	atRisk   int
	full     bool
}

func (t *tape) NewBatch() *link.Batch  { return new(link.Batch) }
func (t *tape) Full(link.Channel) bool { return t.full }

func (t *tape) Send(channel link.Channel, b *link.Batch) {
	t.batches[channel] = append(t.batches[channel], b.B)
	t.messages += b.Messages
	t.atRisk += b.Messages - b.Spared
}

func newSender() (*sender, *tape) {
	t := &tape{batches: map[link.Channel][][]byte{}}
	return &sender{link: t, setBlocked: func(bool) {}}, t
}

// calls is a Remote that writes down each call.
type calls []string

func (c *calls) note(args ...any) { *c = append(*c, fmt.Sprintln(args...)) }

func (c *calls) messages() (n int) {
	for _, call := range *c {
		if strings.HasPrefix(call, "forward ") || strings.HasPrefix(call, "lend ") {
			n++
		}
	}
	return n
}

func (c *calls) Forward(m *engine.Message, reach engine.Reach) {
	c.note("forward", reach, string(m.AppendHead(nil)), string(m.Payload))
}

func (c *calls) Lend(l engine.Lending, m *engine.Message) {
	c.note("lend", l, string(m.AppendHead(nil)), string(m.Payload))
}

func (c *calls) Advertise(a engine.Advert)                   { c.note("advertise", a) }
func (c *calls) Withdraw(id uint64)                          { c.note("withdraw", id) }
func (c *calls) Mark(version uint64)                         { c.note("mark", version) }
func (c *calls) Confirm(version uint64)                      { c.note("confirm", version) }
func (c *calls) Settle(token uint32, outcome engine.Outcome) { c.note("settle", token, outcome) }
func (c *calls) Waiting(id uint64)                           { c.note("waiting", id) }
func (c *calls) Drain(id, token uint64)                      { c.note("drain", id, token) }
func (c *calls) Drained(token uint64)                        { c.note("drained", token) }
func (c *calls) Evict(id uint64)                             { c.note("evict", id) }

func play(t *testing.T, tape *tape) (got calls) {
	t.Helper()
	in := receiver{peer: &got}
	for _, channel := range []link.Channel{link.Data, link.Control} {
		for _, batch := range tape.batches[channel] {
			if err := in.receive(channel, batch); err != nil {
				t.Fatal(err)
			}
			if in.recent.bytes > recentBytesMax && in.recent.added-in.recent.dropped > 1 {
				t.Fatalf("%d bytes are remembered", in.recent.bytes)
			}
		}
	}
	return got
}

// serialled returns a message that may be sent more than once.
func serialled(t *testing.T, serial uint16, size int) *engine.Message {
	t.Helper()
	stored := []byte{0x80, 0, 0, 0, 0, 0x10, byte(serial), byte(serial >> 8), 1, 0, 0, 0, 0, 0, 0, 0, 1, 't', 0}
	m := new(engine.Message)
	if err := m.Decode(append(stored, bytes.Repeat([]byte{byte(serial)}, size)...)); err != nil || m.Serial() == 0 {
		t.Fatalf("serial %d, %v", m.Serial(), err)
	}
	return m
}

func everyCall(r engine.Remote) {
	m := &engine.Message{Topic: []byte("a/b"), Properties: []byte{1, 1}, Payload: []byte("hello"), QoS: 2, ExpiresAt: 5, Delivery: engine.All}
	r.Forward(m, engine.ReachOwn|engine.ReachKeyed)
	r.Lend(engine.Lending{Member: 1 << 40, Epoch: 3, Token: 70000, Failures: 2, Stored: 1 << 50, Copy: true}, m)
	r.Lend(engine.Lending{Last: true}, m)
	r.Drained(8)
	r.Advertise(engine.Advert{})
	r.Advertise(engine.Advert{
		ID: 9, Kind: engine.AdvertMember, Key: engine.Key{Owner: "o", Name: "n"}, Filter: "f", Selector: "s", QoSFilter: engine.AboveQoS0,
		Terms:    engine.Terms{IdleExpiry: engine.Unlimited, MaxDeliveries: 4, MaxMessages: 5, Overflow: engine.DiscardOld, Dispatch: engine.ByKey, QoS: engine.AtMostQoS1},
		ClientID: "c", Count: 6, MaxQoS: 2, Window: 7, Epoch: 8, Full: true, Refuses: true, Stuck: true,
		Queue: 1 << 60, MemberSelector: "m", Browses: true,
	})
	r.Withdraw(1)
	r.Mark(2)
	r.Confirm(3)
	r.Settle(4, engine.Expired)
	r.Waiting(5)
	r.Evict(6)
	r.Drain(7, 8)
}

func TestEveryCallArrives(t *testing.T) {
	var want calls
	everyCall(&want)
	s, tape := newSender()
	everyCall(s)
	s.flush()
	if got := play(t, tape); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyForwardedMessagesAreLostWithASession(t *testing.T) {
	s, tape := newSender()
	for serial := range uint16(3) {
		s.Lend(engine.Lending{}, serialled(t, serial, 1))
	}
	s.flush()
	s.Forward(serialled(t, 0, 1), engine.ReachOwn)
	s.Forward(serialled(t, 3, 1), engine.ReachOwn)
	if s.flush(); tape.messages != 4 || tape.atRisk != 2 {
		t.Errorf("%d messages crossed, and %d could be lost", tape.messages, tape.atRisk)
	}
}

func TestRepeatedMessagesAreSentOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var want calls
	s, tape := newSender()
	const count = 3 * recentMax
	for n := range count {
		// The second is sometimes too old to be remembered.
		for _, serial := range []int{n, max(n-random.IntN(100)*random.IntN(100), 0)} {
			size := serial % 200
			if serial == 2*recentMax {
				size = recentBytesMax + 1
			}
			m := serialled(t, uint16(serial), size)
			s.Forward(m, engine.ReachOwn)
			want.Forward(m, engine.ReachOwn)
		}
		for i := 0; n == 100 && i <= forgetTicks; i++ {
			s.tick()
		}
	}
	s.flush()
	if !slices.Equal(play(t, tape), want) {
		t.Error("the messages differ")
	}
	if tape.messages <= count || tape.messages > count*7/4 {
		t.Errorf("%d of %d messages crossed", tape.messages, 2*count)
	}
}

func TestFullLinkStopsForwarding(t *testing.T) {
	s, tape := newSender()
	var changes []bool
	s.setBlocked = func(blocked bool) { changes = append(changes, blocked) }
	tape.full = true
	s.Forward(&engine.Message{Topic: []byte("t"), Payload: make([]byte, batchBytes)}, engine.ReachOwn)
	s.checkRoom()
	tape.full = false
	s.checkRoom()
	if !slices.Equal(changes, []bool{true, false}) {
		t.Errorf("blocked went %v", changes)
	}
}

// Whatever is accepted must survive being sent again.
func FuzzReceiver(f *testing.F) {
	s, seeds := newSender()
	everyCall(s)
	s.flush()
	f.Add(seeds.batches[link.Data][0], seeds.batches[link.Control][0])
	f.Add([]byte{byte(kindForward), 1, 1<<formBits | formRepeat}, []byte{byte(kindAdvertise), 0xff})
	f.Fuzz(func(t *testing.T, data, control []byte) {
		var want calls
		s, tape := newSender()
		for _, r := range []engine.Remote{&want, s} {
			in := receiver{peer: r}
			_, _ = in.receive(link.Data, data), in.receive(link.Control, control)
		}
		s.flush()
		// Made-up messages may share a serial, and the sender then repeats the first in place of the others.
		repeats := want.messages() > tape.messages
		if got := play(t, tape); len(got) != len(want) || !repeats && !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
