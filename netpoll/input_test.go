package netpoll

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"time"
)

// frames consumes whole frames of that size.
func frames(size int) func([]byte) int {
	return func(input []byte) int { return len(input) / size * size }
}

func TestPartialFramesAreOfferedAgain(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(func() { p.consume = frames(7) })
	data, sent := noise(7*30000), 0
	for _, size := range []int{1, 1, 4, 1, 8, 6, 13, 100000, 3, len(data) - 100037} {
		r.write(client, data[sent:sent+size])
		sent += size
		r.await("every whole frame is taken, and the rest kept", func() bool {
			return bytes.Equal(p.taken, data[:sent/7*7]) && r.loop.inputBytes == sent%7
		})
	}
}

func TestInputBehindTheGreetingComesFirst(t *testing.T) {
	r := newRig(t)
	r.expect(r.dial(helloEarly, '1', '2', '3', '4', '5'), []byte{welcome})
	p := <-r.opened
	r.await("all input comes in order", func() bool { return string(p.taken) == "12345" })
}

// This also pins the private field of gnet that pollerOf reads.
func TestPauseStopsReadingTheSocket(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	other, neighbour := r.connect()
	r.on(p.conn.Pause)
	sent := r.writeUntilStuck(client, flood())
	r.check("a paused handler hears nothing", func() bool { return p.conn.Paused() && p.offered == 0 && p.causes == nil })
	r.check("no more than one read is kept", func() bool { return r.loop.inputBytes <= 64<<10 })

	r.write(other, []byte("hi"))
	r.await("the neighbour is still read", func() bool { return string(neighbour.taken) == "hi" })

	r.on(p.conn.Resume)
	r.await("all input comes", func() bool { return len(p.taken) == sent })
	r.check("it is intact", func() bool { return bytes.Equal(p.taken, flood()[:sent]) && !p.conn.Paused() })
}

// oneByteThenPause leaves the rest of a read unconsumed.
func (p *probe) oneByteThenPause([]byte) int {
	p.conn.Pause()
	return 1
}

func TestResumeOffersTheRestWithoutNewInput(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(func() { p.consume = p.oneByteThenPause })
	r.write(client, []byte("abc"))
	for _, want := range []string{"a", "ab", "abc"} {
		r.await("the handler has "+want, func() bool { return string(p.taken) == want })
		r.on(p.conn.Resume)
	}
}

func TestInputSurvivesAHangUpDuringAPause(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(func() { p.consume = p.oneByteThenPause })
	r.write(client, []byte("abc"))
	r.await("the handler pauses", p.conn.Paused)
	r.must(client.Close())
	r.rest()
	r.on(func() {
		p.consume = nil
		p.conn.Resume()
	})
	r.await("the connection ends", func() bool { return len(p.causes) == 1 })
	r.check("what was sent before the hang-up came first", func() bool { return string(p.taken) == "abc" })
}

func TestResetEndsAPausedConnection(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(p.conn.Pause)
	r.write(client, []byte("x"))
	r.await("reading stops", func() bool { return p.conn.muted })
	r.must(client.SetLinger(0))
	r.must(client.Close())
	r.rest()
	r.on(p.conn.Resume)
	r.await("everything is given back", func() bool {
		return len(p.causes) == 1 && r.loop.inputBytes == 0 && r.server.Connections() == 0
	})
}

func TestPeerThatNeverReadsIsNotReadEither(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(func() {
		p.consume = func(input []byte) int {
			p.send(input)
			return len(input)
		}
	})
	sent := r.writeUntilStuck(client, flood())
	r.check("little is owed", func() bool { return p.full && r.loop.OutputBytes() <= 2*repliesMax })
	r.check("the silence is the peer's fault", func() bool { return !p.conn.Paused() })
	r.expect(client, flood()[:sent])
	r.await("the memory comes back", func() bool { return r.loop.OutputBytes() == 0 && r.loop.inputBytes == 0 })
}

const frameSize = 2 << 20

func limitInput(timeout time.Duration) func(*LoopOptions, *ServerOptions) {
	return func(o *LoopOptions, _ *ServerOptions) { o.InputLimit, o.InputTimeout = frameSize/8, timeout }
}

func TestLargeFramesTakeTurnsPastTheInputLimit(t *testing.T) {
	const senders = 8
	r := newRig(t, limitInput(time.Minute))
	data, peak := noise(2*frameSize), 0
	var clients []io.Writer
	var probes []*probe
	for range senders {
		client, p := r.connect()
		r.on(func() {
			p.consume = func(input []byte) int {
				peak = max(peak, r.loop.inputBytes)
				return frames(frameSize)(input)
			}
		})
		clients, probes = append(clients, client), append(probes, p)
	}
	// Every sender is inside a frame before any can finish one.
	const begun = largeFrame + 1
	for i, client := range clients {
		_, err := client.Write(data[:begun])
		r.must(err)
		r.await("the frame is begun", func() bool { return probes[i].offered == begun })
	}
	results := make(chan error, senders)
	for _, client := range clients {
		go func() {
			_, err := client.Write(data[begun:])
			results <- err
		}()
	}
	for _, p := range probes {
		r.must(<-results)
		r.await("both frames come", func() bool { return bytes.Equal(p.taken, data) })
	}
	r.check("one frame was read at a time", func() bool { return peak < 2*frameSize })
	r.check("nothing is left", func() bool { return r.loop.inputBytes == 0 && len(r.loop.large.conns) == 0 })
}

func TestSlowLargeFrameIsEndedOnlyIfOthersWait(t *testing.T) {
	r := newRig(t, limitInput(TickInterval/2))
	data := noise(frameSize)
	slowClient, slow := r.connect()
	client, waiting := r.connect()
	r.on(func() { slow.consume, waiting.consume = frames(frameSize), frames(frameSize) })
	r.write(slowClient, data[:frameSize/2])
	r.await("the limit is passed", func() bool { return slow.offered == frameSize/2 && r.loop.InputFull() })
	r.rest()
	r.check("alone, it may take its time", func() bool { return slow.causes == nil })

	r.write(client, data)
	r.await("the waiting frame comes", func() bool { return bytes.Equal(waiting.taken, data) })
	r.check("the slow one is told why", func() bool {
		return len(slow.causes) == 1 && errors.Is(slow.causes[0], ErrSlowFrame) && waiting.causes == nil
	})
	r.expectEnd(slowClient)
}

func TestChargedInputCountsAgainstTheLimit(t *testing.T) {
	r := newRig(t, limitInput(time.Minute))
	r.check("full after a charge", func() bool { r.loop.ChargeInput(frameSize); return r.loop.InputFull() })
	r.check("not after its return", func() bool { r.loop.ChargeInput(-frameSize); return !r.loop.InputFull() })
}

func TestRepliesWrittenOutsideReceiveStopReadingToo(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(func() { p.conn.Replied(2 * repliesMax) })
	r.write(client, []byte("a"))
	r.await("replies that the socket took do not count", func() bool { return string(p.taken) == "a" })

	r.on(func() {
		p.lendAndCopy(flood())
		p.conn.Replied(repliesMax)
		p.conn.Replied(1)
	})
	r.write(client, []byte("b"))
	r.await("reading stops", func() bool { return p.conn.muted && string(p.taken) == "a" })
	r.expect(client, flood())
	r.await("reading goes on", func() bool { return string(p.taken) == "ab" })
}

func TestNoLargeFrameIsReadWhileChargedInputFillsTheLimit(t *testing.T) {
	r := newRig(t, limitInput(TickInterval/2))
	data := noise(frameSize)
	r.on(func() { r.loop.ChargeInput(frameSize) })
	results := make(chan error, 2)
	var probes []*probe
	for range cap(results) {
		client, p := r.connect()
		r.on(func() { p.consume = frames(frameSize) })
		go func() {
			_, err := client.Write(data)
			results <- err
		}()
		r.await("the frame is paused or taken", func() bool { return p.conn.Paused() || p.taken != nil })
		probes = append(probes, p)
	}
	client, small := r.connect()
	r.write(client, []byte("hi"))
	r.await("small frames are still read", func() bool { return string(small.taken) == "hi" })
	r.rest()
	for _, p := range probes {
		r.check("it waits, with no time limit", func() bool { return p.offered < frameSize/4 && p.causes == nil })
	}
	r.on(func() {
		r.loop.options.InputTimeout = time.Minute
		r.loop.ChargeInput(-frameSize)
	})
	for _, p := range probes {
		r.await("the frame comes", func() bool { return bytes.Equal(p.taken, data) })
		r.must(<-results)
	}
}

func TestLargeFrameIsNotTimedWhileItsHandlerPauses(t *testing.T) {
	r := newRig(t, limitInput(TickInterval/2))
	data := noise(frameSize)
	oldestClient, oldest := r.connect()
	client, waiting := r.connect()
	r.on(func() { oldest.consume, waiting.consume = frames(frameSize), frames(frameSize) })
	r.write(oldestClient, data[:frameSize/2])
	r.await("the limit is passed", func() bool { return oldest.offered == frameSize/2 })
	r.on(oldest.conn.Pause)
	r.write(client, data[:largeFrame+1])
	r.await("the other waits", func() bool { return waiting.offered > largeFrame })
	r.rest()
	r.check("the paused one stays", func() bool { return oldest.causes == nil && waiting.conn.Paused() })
	r.on(oldest.conn.Resume)
	r.await("its time runs again", func() bool { return len(oldest.causes) == 1 })
}

// sizedFrames cuts data into frames that begin with their size, small and large
// ones in runs.
func sizedFrames(data []byte) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{4, 100, 5000, readAheadMin, readSize - 1, readSize + 24, 300 << 10, 1<<20 + 24, 5 << 20}
	for end := 0; ; {
		size := sizes[random.IntN(len(sizes))]
		for range 1 + random.IntN(min(2<<20/size+1, 20)) {
			if end+size > len(data) {
				return data[:end]
			}
			binary.BigEndian.PutUint32(data[end:], uint32(size))
			end += size
		}
	}
}

// takeSized consumes such frames, and pauses after each tenth until the next turn.
func (p *probe) takeSized() func([]byte) int {
	count := 0
	return func(input []byte) (n int) {
		for len(input)-n >= 4 {
			size := int(binary.BigEndian.Uint32(input[n:]))
			if size > len(input)-n {
				p.conn.Expect(size)
				break
			}
			if n, count = n+size, count+1; count%10 == 0 {
				p.conn.Pause()
				p.conn.loop.Do(p.conn.Resume)
				break
			}
		}
		return n
	}
}

func TestFramesOfStatedSizesArriveIntact(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(func() { p.consume = p.takeSized() })
	data := sizedFrames(noise(32 << 20))
	r.write(client, data)
	r.await("all frames come", func() bool { return len(p.taken) == len(data) })
	r.check("they are intact", func() bool { return bytes.Equal(p.taken, data) })
	r.check("nothing is left charged", func() bool { return r.loop.inputBytes|r.loop.inputRoom == 0 && len(r.loop.large.conns) == 0 })
}

func TestAStatedSizeTakesNoMemoryUntilItsBytesCome(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(func() { p.consume = p.takeSized() })
	data := noise(5 * readSize)
	binary.BigEndian.PutUint32(data, 100<<20)
	r.write(client, data)
	r.await("the start is kept", func() bool { return r.loop.inputBytes == len(data) })
	r.check("its buffer follows it", func() bool { return cap(p.conn.in.B) <= 2*len(data) })
}

func TestStatedSizesAreBelievedOnlyWithinTheInputLimit(t *testing.T) {
	const limit, frame, clients = 4 << 20, 1<<20 + 1, 12
	r := newRig(t, func(o *LoopOptions, _ *ServerOptions) { o.InputLimit = limit })
	start := noise(frame/4 + 1)
	binary.BigEndian.PutUint32(start, frame)
	var probes []*probe
	for n := 1; n <= clients; n++ {
		client, p := r.connect()
		r.on(func() { p.consume = p.takeSized() })
		r.write(client, start)
		r.await("the start is kept", func() bool { return r.loop.inputBytes == n*len(start) })
		probes = append(probes, p)
	}
	var held int
	r.on(func() {
		for _, p := range probes {
			held += cap(p.conn.in.B)
			p.conn.dropInput()
		}
	})
	if came := clients * len(start); held > limit+2*came {
		t.Errorf("%d bytes of input hold %d, under a limit of %d", came, held, limit)
	}
}
