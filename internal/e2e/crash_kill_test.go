package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// TestCrashUnderLoad kills the broker at random moments. Set ROTA_KILLS for a
// longer run, and ROTA_KILL_SEED for another schedule.
func TestCrashUnderLoad(t *testing.T) {
	t.Parallel()
	kills, seed := crashSetting(t, "ROTA_KILLS", 10), crashSetting(t, "ROTA_KILL_SEED", 1)
	r := newCrashRun(t, uint64(seed))
	for kill := range kills {
		r.load(crashRound{steady: kill%3 == 0})
		r.crash(fmt.Sprintf("kill %d of seed %d", kill+1, seed))
		r.checkRetained()
	}
	sent := r.drain()
	r.crash("the kill after draining")
	r.checkRetained()
	r.drain() // nothing at QoS 2 may come again
	r.crash("the last kill")
	r.b.Stop()
	if result := rig.Rota(t, "store", "verify", "--data", r.b.Dir); result.Status != 0 {
		t.Errorf("verify: %+v", result)
	}
	t.Logf("%d kills under load, %d more during a start, %d messages", kills, r.startKills, sent)
	for _, l := range r.ledgers {
		t.Logf("%s at QoS %d: %d messages, and %d repeats at QoS 1", l.filter, l.qos, l.distinct, l.repeats)
	}
}

func crashSetting(t *testing.T, name string, fallback int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("%s=%q: want a number above 0", name, text)
	}
	return n
}

type crashRun struct {
	t          *testing.T
	b          *rig.Broker
	random     *rand.Rand
	clients    []*crashClient
	publishers []*crashPublisher
	ledgers    []*crashLedger
	startKills int
}

func newCrashRun(t *testing.T, seed uint64) *crashRun {
	r := &crashRun{t: t, b: startDurable(t, "--max-inflight", "256"), random: rand.New(rand.NewPCG(seed, 0))}
	r.ledgers = []*crashLedger{
		{filter: "crash/#", qos: 1},
		{filter: "crash/+/+", qos: 2},
		{filter: "$share/one/crash/#", qos: 1, shared: true},
		{filter: "$share/two/crash/#", qos: 2, shared: true},
		{filter: "$SharedSubscription/global/crash/#", qos: 2, shared: true},
	}
	versions := []rig.Version{rig.V5, rig.V311, rig.V5}
	for i, l := range r.ledgers {
		for member, v := range versions {
			if member > 0 && !l.shared {
				break
			}
			connect := rig.Persistent(v, fmt.Sprintf("consumer-%d-%d", i, member))
			c := r.b.Connect(connect)
			c.Subscribe(l.filter, l.qos)
			c.Disconnect()
			r.clients = append(r.clients, &crashClient{connect: connect, role: &crashConsumer{ledger: l, unreleased: map[uint16]crashMessage{}}})
		}
	}
	// Only at QoS 1, since QoS 2 in flight ends with its session.
	r.clients = append(r.clients, &crashClient{
		connect: rig.Connect{Version: rig.V5, ID: "passer-by"}, role: &crashConsumer{ledger: r.ledgers[2]}, joins: r.ledgers[2],
	})
	for i := range crashPublishers {
		connect := rig.Persistent(versions[i/2], fmt.Sprintf("publisher-%d", i))
		r.b.Connect(connect).Disconnect()
		r.publishers = append(r.publishers, &crashPublisher{index: i, retained: map[string]int{}})
		r.clients = append(r.clients, &crashClient{connect: connect, role: r.publishers[i]})
	}
	return r
}

func (r *crashRun) pause(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }

// load returns at a random moment, with the clients at work.
func (r *crashRun) load(round crashRound) {
	for _, c := range r.clients {
		if r.random.IntN(6) > 0 {
			c.start(r.b, round)
		}
	}
	for range 1 + r.random.IntN(30) {
		r.pause(40 * time.Millisecond)
		switch c := r.clients[r.random.IntN(len(r.clients))]; {
		case c.conn == nil:
			c.start(r.b, round)
		case !round.steady:
			_ = c.conn.Conn.Close() // the client may have closed it
			if err := c.wait(); err != nil {
				r.t.Fatal(err)
			}
			if r.random.IntN(2) == 0 {
				c.start(r.b, round)
			}
		}
	}
}

// crash kills the broker, and starts it again with no client connected.
func (r *crashRun) crash(when string) {
	r.b.Kill()
	var faults error
	for _, c := range r.clients {
		faults = errors.Join(faults, c.wait())
	}
	if faults != nil {
		r.t.Fatalf("by %s:\n%v", when, faults)
	}
	if r.random.IntN(4) == 0 {
		cmd := rig.Command(r.t, rig.Binary(r.t), "serve", "--mqtt", "127.0.0.1:0", "--amqp", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data", r.b.Dir)
		if err := cmd.Start(); err != nil {
			r.t.Fatal(err)
		}
		r.pause(60 * time.Millisecond)
		_ = cmd.Process.Kill() // the status tells if it had ended
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			r.t.Errorf("a start after %s ended by itself: %v", when, err)
		}
		r.startKills++
	}
	r.b.Flags = []string{"--max-inflight", "256", "--loops", strconv.Itoa(1 + r.random.IntN(5))}
	r.b.Restart()
}

// checkRetained wants on each topic the last acknowledged value, or one that
// was sent after it.
func (r *crashRun) checkRetained() {
	c := r.b.Raw("inspector")
	c.Subscribe("crash/#", 0)
	stored := map[string]int{}
	for range int(r.b.Metric("rota_retained_messages")) {
		m, err := crashMessageOf(c.Next())
		if err != nil || !m.retain() || m.n >= r.publishers[m.publisher].sent {
			r.t.Fatalf("%v was never sent to be retained (%v)", m, err)
		}
		stored[m.topic()] = m.n
	}
	c.Disconnect()
	for _, p := range r.publishers {
		for topic, acknowledged := range p.retained {
			if n, ok := stored[topic]; !ok || n < acknowledged {
				r.t.Fatalf("%s retains message %d (present: %t), and message %d was acknowledged", topic, n, ok, acknowledged)
			}
		}
	}
}

// drain has every message acknowledged and wants it in every subscription.
func (r *crashRun) drain() (sent int) {
	for _, p := range r.publishers {
		p.finished = make(chan struct{})
	}
	for _, c := range r.clients {
		c.start(r.b, crashRound{steady: true, last: true})
	}
	defer func() {
		if r.t.Failed() {
			r.crash("the end") // the clients may know why
			r.t.FailNow()
		}
	}()
	for _, p := range r.publishers {
		rig.Receive(r.t, "a publisher's last acknowledgement", p.finished)
		if sent += p.sent; p.sent == 0 {
			r.t.Errorf("publisher %d sent nothing", p.index)
		}
	}
	for _, l := range r.ledgers {
		for count, movedAt := 0, time.Now(); count < sent && time.Since(movedAt) < rig.Patience; time.Sleep(10 * time.Millisecond) {
			if now := l.count(); now > count {
				count, movedAt = now, time.Now()
			}
		}
		for _, p := range r.publishers {
			if missing := l.missing(p.index, p.sent); len(missing) > 0 {
				r.t.Fatalf("%s lost %d acknowledged messages of publisher %d, from %v on", l.filter, len(missing), p.index, missing[:min(len(missing), 20)])
			}
		}
	}
	r.b.WaitMetric(0, "rota_store_backlog_messages")
	r.b.WaitMetric(0, "rota_messages_queued")
	if dropped := r.b.Metric("rota_messages_dropped_total"); dropped > 0 {
		r.t.Errorf("%v messages were dropped", dropped)
	}
	return sent
}
