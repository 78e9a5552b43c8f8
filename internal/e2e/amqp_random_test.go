package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// A frameMonkey makes frames that are mostly in order, so that a connection
// gets deep into its states before one of them ends it.
type frameMonkey struct {
	*rand.Rand
	sessions [2]monkeySession
}

type monkeySession struct {
	begun   bool
	links   [5]byte // 's' sends, 'c' coordinates, 'r' receives, 0 is free
	partial [5]bool
	nextID  uint32
}

func pickOne[T any](m *frameMonkey, all ...T) T { return all[m.IntN(len(all))] }

func (m *frameMonkey) chance(n int) bool { return m.IntN(n) == 0 }

func (m *frameMonkey) txn() []byte { return []byte{7: byte(m.IntN(6))} }

func (m *frameMonkey) attach(s *monkeySession, handle uint32) codec.Attach {
	address, kind := pickOne(m, "a", "b"), pickOne(m, "topic", "queue")
	a := rawamqp.To(pickOne(m, address, address, ""), kind)
	a.Target.Dynamic = m.chance(8)
	switch s.links[handle] = pickOne[byte](m, 's', 's', 'c', 'r', 'r', 'r'); s.links[handle] {
	case 'c':
		a.Coordinator = new(codec.Coordinator)
	case 'r':
		a = rawamqp.From(pickOne(m, "S", "S|global", "T"), address, kind, pickOne(m, "shared", "-"), pickOne(m, "global", "-"))
		if m.chance(3) {
			a = rawamqp.Durably(a)
		}
		if m.chance(4) {
			a = rawamqp.Filtered(a, pickOne(m, codec.KindSelectorFilter, codec.KindNoLocalFilter), "JMSPriority > 4")
		}
		if a.Source.Dynamic, a.MaxMessageSize = m.chance(10), pickOne[uint64](m, 0, 0, 0, 100); m.chance(10) {
			a.Source = nil
		}
	}
	a.Handle, a.SenderSettleMode, a.ReceiverSettleMode = handle, codec.SenderSettleMode(m.IntN(3)), codec.ReceiverSettleMode(m.IntN(2))
	return a
}

func (m *frameMonkey) message(link byte) []byte {
	if link == 'c' {
		discharge := codec.Discharge{TxnID: m.txn(), Fail: m.chance(3)}
		return codec.AppendSection(nil, codec.KindValue, pickOne(m, new(codec.Declare).Append(nil), discharge.Append(nil)))
	}
	header := codec.Header{Durable: m.chance(2), Priority: codec.Some(uint8(m.IntN(9))), TTLMillis: codec.Some(pickOne[uint32](m, 0, 1, 5000))}
	properties := codec.Properties{To: []byte(pickOne(m, "a", "b", "#"))}
	return codec.AppendData(properties.Append(header.Append(nil)), make([]byte, pickOne(m, 0, 10, 10, 10, 2000, 40_000)))
}

func (m *frameMonkey) appendFrame(dst []byte) []byte {
	channel, handle := uint16(m.IntN(2)), uint32(m.IntN(5))
	s := &m.sessions[channel]
	switch link := s.links[handle]; {
	case !s.begun:
		s.begun = true
		return (&codec.Begin{IncomingWindow: pickOne[uint32](m, 0, 3, 1000)}).Append(dst, channel)
	case m.chance(150):
		*s = monkeySession{}
		return new(codec.End).Append(dst, channel)
	case link == 0:
		a := m.attach(s, handle)
		return a.Append(dst, channel)
	case m.chance(15):
		s.links[handle], s.partial[handle] = 0, false
		return (&codec.Detach{Handle: handle, Closed: m.chance(2)}).Append(dst, channel)
	case link == 'r' && m.chance(2):
		flow := codec.Flow{IncomingWindow: pickOne[uint32](m, 0, 3, 20, 1000, 1<<32-1), Handle: codec.Some(handle), Drain: m.chance(4), Echo: m.chance(4)}
		flow.LinkCredit = codec.Some(pickOne[uint32](m, 0, 2, 30, 1<<32-1))
		return flow.Append(dst, channel)
	case link == 'r':
		d := codec.Disposition{Role: codec.Receiver, First: pickOne(m, 0, m.Uint32N(20), 1<<32-1), Last: codec.Some(pickOne(m, m.Uint32N(40), m.Uint32())), Settled: !m.chance(4)}
		d.State.Kind = pickOne(m, codec.KindNone, codec.KindAccepted, codec.KindAccepted, codec.KindRejected, codec.KindReleased, codec.KindModified)
		if d.State.DeliveryFailed, d.State.UndeliverableHere = m.chance(2), m.chance(2); m.chance(3) {
			d.State.TxnID = m.txn()
		}
		return d.Append(dst, channel)
	}
	t := codec.Transfer{Handle: handle, Settled: m.chance(10), More: m.chance(10), Aborted: m.chance(30)}
	if !s.partial[handle] {
		t.DeliveryID, t.Payload = codec.Some(s.nextID), m.message(s.links[handle])
		s.nextID++
	}
	if s.partial[handle] = t.More && !t.Aborted; m.chance(4) && s.links[handle] == 's' {
		t.State.TxnID = m.txn()
	}
	return t.Append(dst, channel)
}

// playMonkey runs one connection, and returns once the broker has closed it.
func playMonkey(address string, seed uint64) error {
	m := &frameMonkey{Rand: rand.New(rand.NewPCG(seed, 0))}
	socket, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(rig.Patience))
	open := codec.Open{ContainerID: []byte(pickOne(m, "p", "q", "r", "s")), MaxFrameSize: codec.Some(pickOne[uint32](m, 512, 1<<20))}
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		// The broker may hang up at any point, so a write may fail.
		_, _ = socket.Write(open.Append([]byte(codec.HeaderAMQP)))
		for range 20 {
			var frames []byte
			for range 15 {
				start := len(frames)
				if frames = m.appendFrame(frames); m.chance(500) {
					frames[start+m.IntN(min(len(frames)-start, 60))] = byte(m.Uint32())
				}
			}
			_, _ = socket.Write(frames)
			time.Sleep(time.Millisecond) // for deliveries to come in between
		}
		if m.chance(2) {
			_, _ = socket.Write(new(codec.Close).Append(nil))
		}
		_ = socket.(*net.TCPConn).CloseWrite()
	})
	if _, err := io.Copy(io.Discard, socket); os.IsTimeout(err) {
		return fmt.Errorf("seed %d: %w", seed, err)
	}
	return nil
}

// The rig fails the test if the broker panics or races. ROTA_AMQP_SEEDS makes a longer run.
func TestAMQPRandomFrames(t *testing.T) {
	t.Parallel()
	seeds := numberFromEnv(t, "ROTA_AMQP_SEEDS", 120)
	rig.OnLoops(t, func(t *testing.T, b *rig.Broker) {
		const atOnce = 4
		var players sync.WaitGroup
		for first := range atOnce {
			players.Go(func() {
				for seed := first; seed < seeds && !t.Failed(); seed += atOnce {
					if err := playMonkey(b.AMQP, uint64(seed)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		players.Wait()
		if delivered := b.Metric("rota_messages_delivered_total"); delivered < float64(seeds) {
			t.Errorf("only %v messages were delivered", delivered)
		}

		// No link, delivery or transaction has been left behind.
		b.WaitMetric(0, "rota_clients")
		for _, id := range []string{"p", "q", "r", "s"} {
			c := rawamqp.Open(t, b, id)
			for _, name := range []string{"S", "T", "S|global", "T|global"} {
				if err := c.Unsubscribe(name); err != nil {
					c.Refused(err, codec.NotFound, "")
				}
			}
			c.Close()
		}
		b.WaitMetric(0, "rota_messages_queued")
	}, "--max-queued-messages", "8", "--stall-timeout", "200ms")
}
