package load

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/rotamq/rota/bench/internal/client"
)

type publisher struct {
	run      *run
	index    int
	conn     client.Conn
	window   *window
	fanout   int64 // subscriptions that receive each message
	inFlight int64 // most publishes unacknowledged at once
	crowded  bool  // other publishers share the window

	acked   atomic.Int64
	ackNews chan struct{}
	dueNews chan struct{}

	// The publishing goroutine's own.
	slots     []client.Slot
	topics    []byte // equally long names, end to end
	nextTopic int    // offset into topics
	keys      []byte // likewise
	nextKey   int
	ticket    ticket
	sent      int64
}

func (r *run) newPublisher(index int, conn client.Conn) (*publisher, error) {
	lane := index % r.lanes()
	p := &publisher{
		run: r, index: index, conn: conn, window: r.windows[lane], crowded: share(r.Publishers, r.lanes(), lane) > 1,
		fanout:   int64(share(r.subscriptions(), r.lanes(), lane)),
		inFlight: int64(min(r.InFlight, conn.SendLimit())),
		ackNews:  make(chan struct{}, 1), dueNews: make(chan struct{}, 1), ticket: newTicket(),
		keys: r.keysOf(index),
	}
	var topic string
	for _, name := range r.topicsOf(index) {
		topic = r.spell(name)
		p.topics = append(p.topics, topic...)
	}
	batch := r.Batch
	if r.QoS > 0 {
		batch = min(batch, conn.SendLimit())
	}
	var err error
	p.slots, err = conn.Stage(topic, batch)
	return p, err
}

// Received implements client.Sink.
func (p *publisher) Received(payloads [][]byte, acked int) error {
	if len(payloads) > 0 {
		return errors.New("received a message without having subscribed")
	}
	p.acked.Add(int64(acked))
	p.run.acked.Add(int64(acked))
	notify(p.ackNews)
	return nil
}

func notify(news chan<- struct{}) {
	select {
	case news <- struct{}{}:
	default:
	}
}

// await reports false if the phase stops before there is news.
func (ph *phase) await(news <-chan struct{}) bool {
	select {
	case <-news:
		return true
	case <-ph.stopped:
		return false
	}
}

// publish sends this publisher's part of a phase.
func (p *publisher) publish(ph *phase) error {
	r := p.run
	quota := share(ph.messages, r.Publishers, p.index)
	for done := int64(0); done < quota; {
		n := min(int64(len(p.slots)), quota-done)
		if r.Rate > 0 {
			if n = min(n, share(ph.released.Load(), r.Publishers, p.index)-done); n == 0 {
				if !ph.await(p.dueNews) {
					return nil
				}
				continue
			}
		}
		for r.QoS > 0 && p.sent+n-p.acked.Load() > p.inFlight {
			if !ph.await(p.ackNews) {
				return nil
			}
		}
		if !p.window.acquire(&p.ticket, int(n)) {
			return nil
		}
		p.stamp(ph, done, p.slots[:n])
		done += n
		p.sent += n
		r.sent.Add(n)
		r.expected.Add(n * p.fanout)
		if err := p.conn.Send(int(n)); err != nil {
			return err
		}
		if p.crowded {
			runtime.Gosched() // or one publisher would send a whole window back to back
		}
	}
	return nil
}

// stamp fills in the next messages; done is how many the phase has sent.
func (p *publisher) stamp(ph *phase, done int64, slots []client.Slot) {
	r := p.run
	var due int64
	if r.Timed() {
		due = r.now()
	}
	for i := range slots {
		slot := &slots[i]
		if r.Rate > 0 {
			// The schedule, not the clock: time spent waiting for a slow
			// broker to take the message is part of its latency.
			due = ph.due((done+int64(i))*int64(r.Publishers) + int64(p.index))
		}
		putStamp(slot.Payload, p.index, uint64(p.sent)+uint64(i), due)
		if len(p.topics) > len(slot.Topic) {
			if p.nextTopic += copy(slot.Topic, p.topics[p.nextTopic:]); p.nextTopic == len(p.topics) {
				p.nextTopic = 0
			}
		}
		if len(p.keys) > 0 {
			p.nextKey = (p.nextKey + copy(slot.Key, p.keys[p.nextKey:])) % len(p.keys)
		}
	}
}
