package e2e

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A keyLedger follows keys from the members' side. A member holds a message from
// its arrival until just before the acknowledgement, or until just before it
// leaves, so it never holds one for longer than the broker believes.
type keyLedger struct {
	t  *testing.T
	mu sync.Mutex

	holder    map[string]*keyWorker // by topic
	last      map[string]int        // the number that was processed last
	processed int
	moves     int
}

type keyWorker struct {
	*pahoMember
	inbox   chan *paho.Publish
	holding map[string]int // by topic; nil once it has left. The ledger's lock guards it.
	stop    chan struct{}
	stopped chan struct{}
}

func (l *keyLedger) arrive(w *keyWorker, p *paho.Publish) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w.holding == nil {
		return
	}
	if other := l.holder[p.Topic]; other != nil && other != w {
		if l.moves++; other.holding[p.Topic] > 0 {
			l.t.Errorf("message %s on %s came while another member had that key in flight", p.Payload, p.Topic)
		}
	}
	l.holder[p.Topic] = w
	w.holding[p.Topic]++
	w.inbox <- p
}

func (l *keyLedger) process(w *keyWorker, p *paho.Publish) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := numberIn(p.Payload)
	if last, known := l.last[p.Topic]; known && n <= last {
		l.t.Errorf("message %d on %s came after %d", n, p.Topic, last)
	}
	l.last[p.Topic] = n
	l.processed++
	w.holding[p.Topic]--
}

func (l *keyLedger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.processed
}

func (l *keyLedger) hire(s *pubSub, form groupForm, id string, qos byte) *keyWorker {
	w := &keyWorker{inbox: make(chan *paho.Publish, 64), holding: map[string]int{}, stop: make(chan struct{}), stopped: make(chan struct{})}
	w.pahoMember = form.connect(s, id, roomFor(8), func(_ *paho.Connect, config *paho.ClientConfig) {
		config.OnPublishReceived = []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			l.arrive(w, r.Packet)
			return true, nil
		}}
	})
	go func() {
		defer close(w.stopped)
		for {
			select {
			case p := <-w.inbox:
				time.Sleep(100 * time.Microsecond) // so that there is always something in flight
				l.process(w, p)
				_ = w.session.Ack(p.Packet()) // the totals tell if it failed
			case <-w.stop:
				return
			case <-s.t.Context().Done():
				return
			}
		}
	}()
	s.t.Cleanup(func() { <-w.stopped })
	w.subscribe(form.prefix+"k/+", qos, byTopic)
	return w
}

// dismiss abandons what is in flight. At QoS 2 that would stay with the session, so the session ends.
func (l *keyLedger) dismiss(w *keyWorker, qos byte) {
	close(w.stop)
	<-w.stopped
	l.mu.Lock()
	w.holding = nil
	l.mu.Unlock()
	goodbye := rig.Packet{Type: packets.DISCONNECT}
	if qos == 2 {
		goodbye.Props.SessionExpiryInterval = new(uint32(0))
	}
	w.write(goodbye)
	rig.Receive(l.t, "the end of the connection", w.Done())
}

func TestPubSubKeysAreHandedOverSafelyUnderLoad(t *testing.T) {
	t.Parallel()
	for _, qos := range []byte{1, 2} {
		t.Run(fmt.Sprint("qos", qos), func(t *testing.T) {
			onGroupForms(t, func(t *testing.T, s *pubSub, form groupForm) { handOverUnderLoad(t, s, form, qos) })
		})
	}
}

// handOverUnderLoad runs longer with ROTA_KILLS, and to another schedule with ROTA_KILL_SEED.
func handOverUnderLoad(t *testing.T, s *pubSub, form groupForm, qos byte) {
	const batch = 40
	steps := 3 * numberFromEnv(t, "ROTA_KILLS", 10)
	random := rand.New(rand.NewPCG(uint64(numberFromEnv(t, "ROTA_KILL_SEED", 1)), uint64(qos)))
	l := &keyLedger{t: t, holder: map[string]*keyWorker{}, last: map[string]int{}}
	l.hire(s, form, "anchor", qos)
	var workers [4]*keyWorker
	bulk := s.Raw("bulk")
	accounted := func() int { return l.count() + int(s.Metric(metricDropped, `reason="session-ended"`)) }
	for step := range steps {
		var messages []rig.Packet
		for n := step * batch; n < (step+1)*batch; n++ {
			messages = append(messages, numberedOn(fmt.Sprint("k/", random.IntN(12)), qos, 0)(n))
		}
		bulk.Send(messages...)
		for range messages {
			if qos == 1 {
				bulk.Await(packets.PUBACK)
			} else {
				bulk.Send(rig.Packet{Type: packets.PUBREL, ID: bulk.Await(packets.PUBREC).ID})
			}
		}
		if i := random.IntN(len(workers)); workers[i] == nil {
			workers[i] = l.hire(s, form, fmt.Sprint("worker", i), qos)
		} else {
			l.dismiss(workers[i], qos)
			workers[i] = nil
		}
	}
	rig.Eventually(t, "every message to be processed or counted", func() bool { return accounted() >= steps*batch })
	s.expectNoMore()
	wantEqual(t, "the number processed or counted", accounted(), steps*batch)
	if qos == 1 {
		wantEqual(t, "drops", s.Metric(metricDropped), 0)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	wantEqual(t, "having moved keys", l.moves > 0, true)
	t.Logf("%d moves; %d of %d messages processed", l.moves, l.processed, steps*batch)
}
