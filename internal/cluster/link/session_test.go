package link

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"
)

// A script makes the same batches for a sender and for its receiver's check.
type script struct {
	random *rand.Rand
	count  int
}

var noise = func() []byte {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// next returns up to four chunks' worth.
func (s *script) next() (messages int, payload []byte) {
	s.count++
	return s.count, noise[s.random.IntN(1<<20):][:s.random.IntN(2<<s.random.IntN(20))]
}

func TestSessionSurvivesFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			a, b := start(t, 1, brisk), start(t, 2, brisk)
			proxies := []*proxy{newProxy(t, b.node.Addr), newProxy(t, a.node.Addr)}
			for i, p := range proxies {
				p.with(func() { p.random = rand.New(rand.NewPCG(seed, uint64(i))) })
				p.refuse(seed%3 == uint64(i)) // only a can dial, or only b, or both
			}
			a.Add(b.at(proxies[0].addr()))
			b.Add(a.at(proxies[1].addr()))
			sessions := [2]*Session{a.awaitUp(), b.awaitUp()}

			type flow struct {
				from, to        *Session
				channel         Channel
				sent, delivered script
			}
			var flows []*flow
			for i := range uint64(4) {
				f := &flow{from: sessions[i%2], to: sessions[1-i%2], channel: Channel(i / 2)}
				f.sent.random, f.delivered.random = rand.New(rand.NewPCG(i, seed)), rand.New(rand.NewPCG(i, seed))
				flows = append(flows, f)
			}
			eventually(t, "everything arrived", func() bool {
				finished := true
				for _, f := range flows {
					more := f.delivered.count < 50 || f.from.Stats().Reconnects < 6
					for more && f.sent.count < f.delivered.count+20 {
						messages, payload := f.sent.next()
						send(f.from, f.channel, messages, payload)
					}
					for got := f.to.Poll(f.channel); got != nil; got = f.to.Poll(f.channel) {
						if messages, payload := f.delivered.next(); got.Messages != messages || !bytes.Equal(got.B, payload) {
							t.Fatalf("got batch %d of %d bytes; want %d of %d", got.Messages, len(got.B), messages, len(payload))
						}
						f.to.Done(f.channel, got)
					}
					if err := f.from.Err(); err != nil {
						t.Fatal("the session ended:", err)
					}
					finished = finished && !more && f.delivered.count == f.sent.count && f.from.Buffered() == 0
				}
				return finished
			})
			for i, n := range []*testNode{a, b} {
				if lost := sessions[i].Lost(); lost != 0 {
					t.Errorf("%d messages are unacknowledged", lost)
				}
				if lines := n.lines("link refused: wrong"); lines != nil {
					t.Error("a network fault was blamed on the configuration:", lines)
				}
				proxies[i].with(func() { t.Log("cuts, stalls and black holes:", proxies[i].struck) })
			}
		})
	}
}

func TestSilenceIsNoticedAndIdlenessIsNot(t *testing.T) {
	// Ten times brisk's patience, as a false alarm would fail this test.
	eitherDialer(t, func(s *setup) { s.heartbeat = 20 * time.Millisecond }, func(t *testing.T, a, b *testNode) {
		ab, ba, p := joinThrough(a, b)
		time.Sleep(standard.silence * 5 / 4)
		if stats := ab.Stats(); !stats.Connected || stats.Reconnects != 0 {
			t.Fatalf("an idle session has %+v", stats)
		}
		p.deafen()
		converse(t, ab, ba)
		if stats := ab.Stats(); stats.Reconnects == 0 || len(append(a.lines("fell silent"), b.lines("fell silent")...)) == 0 {
			t.Fatalf("after a black hole it has %+v", stats)
		}
	})
}

func TestControlFlowsWhileDataIsNotPolled(t *testing.T) {
	t.Parallel()
	ab, ba := join(start(t, 1, calm), start(t, 2, calm))
	const size, batches = 128 << 10, 3 * Window / (128 << 10)
	for i := range batches {
		if full := ab.Full(Data); full != (i*(size+batchOverhead) > Window) {
			t.Fatalf("Full is %v after %d batches", full, i)
		}
		send(ab, Data, 1, noise[:size])
	}
	queued := ab.Buffered()
	eventually(t, "a window arrived", func() bool { return ba.Buffered() >= Window })
	for range batches {
		send(ab, Control, 0, noise[:size])
		ba.Done(Control, poll(t, ba, Control))
	}
	if held := ba.Buffered(); held > Window+size {
		t.Errorf("the receiver holds %d bytes", held)
	}
	eventually(t, "Control was acknowledged", func() bool { return ab.Buffered() == queued })

	room := bell(ab)
	for range batches {
		b := poll(t, ba, Data)
		b.B = b.B[len(b.B):] // as a decoder may
		ba.Done(Data, b)
	}
	receive(t, room, "wake for room")
	eventually(t, "all was freed", func() bool { return !ab.Full(Data) && ab.Buffered()+ba.Buffered() == 0 })
	want := Traffic{Messages: batches, Bytes: 2 * batches * size, WireBytes: 2 * batches * size}
	if sent, received := ab.Stats(), ba.Stats(); sent.Sent != want || received.Received != want || sent.BufferedHigh < batches*size {
		t.Errorf("the sender has %+v and the receiver %+v; want %+v", sent, received, want)
	}
}

func TestLoneBatchAndItsAckNeedNoHeartbeat(t *testing.T) {
	t.Parallel()
	still := func(s *setup) { s.heartbeat = time.Hour }
	ab, ba := join(start(t, 1, still), start(t, 2, still))
	arrived := bell(ba)
	for range 5 {
		send(ab, Data, 1, []byte("x"))
		receive(t, arrived, "wake for a batch")
		if held := ab.Buffered(); held != batchOverhead {
			t.Fatalf("one byte holds %d", held)
		}
		ba.Done(Data, ba.Poll(Data))
		eventually(t, "it was acknowledged", func() bool { return ab.Lost() == 0 })
	}
}

func TestLargeBatchArrivesWholeAcrossCuts(t *testing.T) {
	t.Parallel()
	ab, ba, p := joinThrough(start(t, 1, calm), start(t, 2, calm))
	want := bytes.Repeat(noise[1:], 12)
	send(ab, Data, 1, want)
	for cuts := 1; cuts <= 3; cuts++ {
		eventually(t, "more came", func() bool { return ba.Stats().Received.Bytes > uint64(cuts*len(want)/4) })
		p.refuse(false)
	}
	if got := poll(t, ba, Data); !bytes.Equal(got.B, want) {
		t.Fatalf("got %d other bytes", len(got.B))
	}
	if got := ba.Stats().Received.Bytes; got != uint64(len(want)) {
		t.Errorf("%d bytes were taken in for %d", got, len(want))
	}
}

func TestDeadPeerBlocksNoCaller(t *testing.T) {
	t.Parallel()
	a, b := start(t, 1, calm), start(t, 2, calm)
	ab, ba, p := joinThrough(a, b)
	converse(t, ab, ba)
	eventually(t, "hello was acknowledged and posts were up", func() bool { return ab.Lost() == 0 && a.Post(2, 0, nil) })
	p.deafen()

	finished := make(chan int)
	go func() {
		posts := 0
		for range 64 {
			send(ab, Data, 10, noise[:usualBatch])
			send(ab, Control, 10, noise[:1])
			if a.Post(2, 0, noise[:usualBatch]) {
				posts++
			}
		}
		a.Remove(2)
		send(ab, Data, 7, noise[:1])
		finished <- posts
	}()
	if posts := receive(t, finished, "return"); posts != Window/usualBatch {
		t.Errorf("%d posts were taken", posts)
	}
	a.expectDown(ab, errRemoved)
	if ab.Lost() != 647 || ab.Buffered() != 0 || ab.Full(Data) || ab.Stats().Connected {
		t.Errorf("it lost %d, and has %+v", ab.Lost(), ab.Stats())
	}
}

func TestWhatWasNotDoneWithCountsAsLost(t *testing.T) {
	t.Parallel()
	a, b := start(t, 1), start(t, 2)
	ab, ba := join(a, b)
	for _, messages := range []int{1, 10, 100} {
		send(ab, Data, messages, []byte("payload"))
	}
	eventually(t, "all came", func() bool { return ba.Stats().Received.Messages == 111 })
	ba.Done(Data, ba.Poll(Data))
	kept := ba.Poll(Data)
	eventually(t, "the first was acknowledged", func() bool { return ab.Lost() == 110 })
	ba.Reset(errors.New("enough"))
	a.awaitDown()
	b.awaitDown()
	if ba.Poll(Data) != nil || string(kept.B) != "payload" {
		t.Errorf("after Down there is more to poll, or the polled batch is %q", kept.B)
	}
	ba.Done(Data, kept)
	if ab.Lost() != 110 || ba.Buffered() != 0 {
		t.Errorf("%d are lost and %d bytes held", ab.Lost(), ba.Buffered())
	}
}

func TestSendingPastALimitEndsTheSession(t *testing.T) {
	t.Parallel()
	untouched, err := syscall.Mmap(-1, 0, MaxBatch+1, syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Munmap(untouched) }()
	for want, sizes := range map[string][]int{
		"over the limit":  {MaxBatch + 1},
		"wait to be sent": {MaxBatch, MaxBatch, MaxBatch, MaxBatch},
	} {
		s := newSession(Node{}, 1, 1)
		for _, size := range sizes {
			if s.Err() != nil {
				t.Fatal("it ended early:", s.Err())
			}
			s.Send(Data, &Batch{B: untouched[:size:size], Messages: 1})
		}
		if !bytes.Contains(fmt.Append(nil, s.Err()), []byte(want)) || s.Lost() != len(sizes) {
			t.Errorf("it lost %d with %v; want %q", s.Lost(), s.Err(), want)
		}
	}
}
