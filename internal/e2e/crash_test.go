package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/e2e/workload"
)

// TestCrashUnderLoad kills the broker at random moments. Set ROTA_KILLS for a
// longer run, and ROTA_KILL_SEED for another schedule.
func TestCrashUnderLoad(t *testing.T) {
	t.Parallel()
	kills, seed := numberFromEnv(t, "ROTA_KILLS", 10), numberFromEnv(t, "ROTA_KILL_SEED", 1)
	r := newCrashRun(t, uint64(seed))
	for kill := range kills {
		r.load(kill%3 == 0)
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
		t.Logf("%s at QoS %d: %d messages, and %d repeats at QoS 1", l.Filter, l.QoS, l.Complete().Sum(), l.Repeats())
	}
}

type crashRun struct {
	t          *testing.T
	b          *rig.Broker
	random     *rand.Rand
	clients    []*crashClient
	publishers []*workload.Publisher
	ledgers    []*workload.Ledger
	startKills int
}

func newCrashRun(t *testing.T, seed uint64) *crashRun {
	r := &crashRun{t: t, b: startDurable(t, "--max-inflight", "256"), random: rand.New(rand.NewPCG(seed, 0))}
	r.ledgers = []*workload.Ledger{
		{Filter: "load/#", QoS: 1, Follows: 1},
		{Filter: "load/+/+", QoS: 2, Follows: 1},
		{Filter: "$share/one/load/#", QoS: 1},
		{Filter: "$share/two/load/#", QoS: 2},
		{Filter: "$SharedSubscription/global/load/#", QoS: 2},
	}
	versions := []rig.Version{rig.V5, rig.V311, rig.V5}
	for i, l := range r.ledgers {
		for member, v := range versions {
			if member > 0 && !strings.HasPrefix(l.Filter, "$") {
				break
			}
			connect := rig.Persistent(v, fmt.Sprintf("consumer-%d-%d", i, member))
			c := r.b.Connect(connect)
			c.Subscribe(l.Filter, l.QoS)
			c.Disconnect()
			r.addClient(connect, &workload.Consumer{Ledger: l})
		}
	}
	// Only at QoS 1, since QoS 2 in flight ends with its session.
	r.addClient(rig.Connect{Version: rig.V5, ID: "passer-by"}, &workload.Consumer{Ledger: r.ledgers[2], Joins: true})
	for i := range 4 {
		connect := rig.Persistent(versions[i/2], fmt.Sprintf("publisher-%d", i))
		r.b.Connect(connect).Disconnect()
		r.publishers = append(r.publishers, &workload.Publisher{Index: i, QoS: byte(1 + i%2), Retains: true})
		r.addClient(connect, r.publishers[i])
	}
	return r
}

func (r *crashRun) addClient(connect rig.Connect, role workload.Role) {
	r.clients = append(r.clients, &crashClient{Client: workload.Client{Connect: connect, Role: role}})
}

// A crashClient belongs to its connection's goroutine while it has one.
type crashClient struct {
	workload.Client
	conn *rig.Raw
	done chan error
}

// start connects. In a steady round no client leaves before the broker does.
func (c *crashClient) start(b *rig.Broker, steady bool) {
	if consumer, ok := c.Role.(*workload.Consumer); ok {
		consumer.Steady = steady
	}
	c.conn, c.done = b.Dial(c.Connect.Version), make(chan error, 1)
	go func() {
		err := c.Converse(c.conn, func(rig.Packet) error { return nil })
		if !steady && errors.Is(err, workload.ErrTakenOver) {
			err = nil // the CONNECT of an abandoned connection came late
		}
		c.done <- err
	}()
}

// wait returns what went wrong, other than that the connection ended.
func (c *crashClient) wait() error {
	if c.conn == nil {
		return nil
	}
	err := <-c.done
	_ = c.conn.Conn.Close() // it may be closed already
	c.conn = nil
	if err == nil || workload.Broken(err) && !errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return fmt.Errorf("%s: %w", c.Connect.ID, err)
}

func (r *crashRun) pause(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }

// load returns at a random moment, with the clients at work.
func (r *crashRun) load(steady bool) {
	for _, c := range r.clients {
		if r.random.IntN(6) > 0 {
			c.start(r.b, steady)
		}
	}
	for range 1 + r.random.IntN(30) {
		r.pause(40 * time.Millisecond)
		switch c := r.clients[r.random.IntN(len(r.clients))]; {
		case c.conn == nil:
			c.start(r.b, steady)
		case !steady:
			_ = c.conn.Conn.Close() // the client may have closed it
			if err := c.wait(); err != nil {
				r.t.Fatal(err)
			}
			if r.random.IntN(2) == 0 {
				c.start(r.b, steady)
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
		cmd := rig.Command(r.t, rig.Binary(r.t), serveArgsFor(r.b.Dir)...)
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
	c.Subscribe("load/#", 0)
	stored := map[string]int{}
	for range int(r.b.Metric("rota_retained_messages")) {
		m, err := workload.FromPacket(c.Next())
		if err != nil || !m.Retainable() || m.N >= r.sent()[m.Publisher] {
			r.t.Fatalf("%v was never sent to be retained (%v)", m, err)
		}
		stored[m.Topic()] = m.N
	}
	c.Disconnect()
	for _, p := range r.publishers {
		for topic, acknowledged := range p.Retained() {
			if n, ok := stored[topic]; !ok || n < acknowledged {
				r.t.Fatalf("%s retains message %d (present: %t), and message %d was acknowledged", topic, n, ok, acknowledged)
			}
		}
	}
}

func (r *crashRun) sent() (sent workload.Counts) {
	for i, p := range r.publishers {
		sent[i], _ = p.Progress()
	}
	return sent
}

// drain has every message acknowledged and wants it in every subscription.
func (r *crashRun) drain() int {
	for _, p := range r.publishers {
		p.Stop()
	}
	for _, c := range r.clients {
		c.Pings = true // or one that has all of its own would give up while others drain
		c.start(r.b, true)
	}
	defer func() {
		if r.t.Failed() {
			r.crash("the end") // the clients may know why
			r.t.FailNow()
		}
	}()
	r.b.WaitMetric(len(r.clients), "rota_clients")
	sent := r.sent()
	for i, p := range r.publishers {
		rig.Eventually(r.t, "a publisher's last acknowledgement", func() bool {
			_, done := p.Progress()
			return done == sent[i]
		})
		if sent[i] == 0 {
			r.t.Errorf("publisher %d sent nothing", i)
		}
	}
	for _, l := range r.ledgers {
		for have, movedAt := l.Complete(), time.Now(); have != sent; time.Sleep(10 * time.Millisecond) {
			if now := l.Complete(); now != have {
				have, movedAt = now, time.Now()
			} else if time.Since(movedAt) > rig.Patience {
				r.t.Fatalf("%s has all messages up to %v of each publisher, and has lost the next: %v were acknowledged", l.Filter, have, sent)
			}
		}
	}
	r.b.WaitMetric(0, "rota_store_backlog_messages")
	r.b.WaitMetric(0, "rota_messages_queued")
	if dropped := r.b.Metric("rota_messages_dropped_total"); dropped > 0 {
		r.t.Errorf("%v messages were dropped", dropped)
	}
	return sent.Sum()
}
