package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/e2e/workload"
)

const (
	publishers = 6
	// perPing messages are a publisher's pace.
	perPing = 20
	// It waits while any subscription lags by this many, as one may on a slow machine.
	lagMax = 1000
	// A client leaves a node that is silent for silence, or for greeting if it has yet to answer.
	silence  = 3 * time.Second
	greeting = 10 * time.Second
	// A client moves to another node about this often, in pings.
	stay = 100
)

// A load is clients that roam over the nodes until it stops.
type load struct {
	t          *testing.T
	ledgers    []*workload.Ledger
	publishers []*workload.Publisher
	exclusive  tenancy
	clients    []*client

	addresses   atomic.Pointer[[]string]
	connections atomic.Int64
	stopped     atomic.Bool
	faults      chan error
	running     sync.WaitGroup
}

func newLoad(t *testing.T, nodes []*rig.Node, seed uint64) *load {
	l := &load{t: t, faults: make(chan error, 64)}
	l.setNodes(nodes)
	var keyed packets.Properties
	keyed.User = []packets.User{{Key: "rota_dispatch", Value: "by-topic"}}
	for i, s := range []struct {
		*workload.Ledger
		members    int
		persistent bool
		options    packets.Properties
	}{
		{&workload.Ledger{Filter: "load/#", QoS: 1, Follows: 1}, 1, true, packets.Properties{}},
		{&workload.Ledger{Filter: "load/+/+", QoS: 2, Follows: 1}, 1, true, packets.Properties{}},
		{&workload.Ledger{Filter: "$share/one/load/#", QoS: 1}, 3, true, packets.Properties{}},
		{&workload.Ledger{Filter: "$share/two/load/#", QoS: 2}, 3, true, packets.Properties{}},
		// Only at QoS 1, since QoS 2 in flight ends with a clean session.
		{&workload.Ledger{Filter: "$durable/keyed/load/#", QoS: 1, Follows: workload.Keys}, 3, false, keyed},
		{&workload.Ledger{Filter: "$durable-exclusive/sole/load/#", QoS: 1, Follows: 1}, 2, false, packets.Properties{}},
	} {
		l.ledgers = append(l.ledgers, s.Ledger)
		for member := range s.members {
			connect := rig.Connect{Version: rig.V5, ID: fmt.Sprintf("consumer-%d-%d", i, member)}
			consumer := &workload.Consumer{Ledger: s.Ledger, Joins: !s.persistent}
			var role workload.Role = consumer
			if strings.HasPrefix(s.Filter, "$durable-exclusive/") {
				role = &tenant{Consumer: consumer, load: l}
			}
			if s.persistent {
				connect = rig.Persistent([]rig.Version{rig.V5, rig.V311}[member%2], connect.ID)
			}
			if s.persistent || member == 0 {
				c := nodes[member].Connect(connect)
				if codes := c.TrySubscribe(s.options, s.QoS, s.Filter); codes[0] != s.QoS {
					t.Fatalf("%s: %v", s.Filter, codes)
				}
				c.Disconnect()
			}
			l.addClient(connect, role)
		}
	}
	for i := range publishers {
		connect := rig.Connect{Version: rig.V5, ID: fmt.Sprintf("publisher-%d", i)}
		if i > 0 { // one that is clean must keep its order too
			connect = rig.Persistent([]rig.Version{rig.V5, rig.V311}[i/2%2], connect.ID)
			nodes[0].Connect(connect).Disconnect()
		}
		p := &workload.Publisher{Index: i, QoS: byte(1 + i%2), Pace: func(sent int) int { return l.allowance(i, sent) }}
		l.publishers = append(l.publishers, p)
		l.addClient(connect, p)
	}
	for i, c := range l.clients {
		c.load, c.random = l, rand.New(rand.NewPCG(seed, uint64(i+1)))
		l.running.Go(c.roam)
	}
	t.Cleanup(l.stop)
	return l
}

func (l *load) addClient(connect rig.Connect, role workload.Role) {
	l.clients = append(l.clients, &client{Client: workload.Client{Connect: connect, Role: role, Pings: true}})
}

// allowance is how many messages a publisher may send in the next ping time.
func (l *load) allowance(publisher, sent int) int {
	allowed := perPing
	for _, ledger := range l.ledgers {
		allowed = min(allowed, ledger.Complete()[publisher]+lagMax-sent)
	}
	return allowed
}

func (l *load) setNodes(nodes []*rig.Node) {
	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, n.Addr)
	}
	l.addresses.Store(&addresses)
}

func (l *load) sent() (sent workload.Counts) {
	for i, p := range l.publishers {
		sent[i], _ = p.Progress()
	}
	return sent
}

func (l *load) acknowledged() (done workload.Counts) {
	for i, p := range l.publishers {
		_, done[i] = p.Progress()
	}
	return done
}

func (l *load) stopPublishing() {
	for _, p := range l.publishers {
		p.Stop()
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

// check ends the test if a client has seen anything wrong.
func (l *load) check() {
	select {
	case err := <-l.faults:
		l.t.Helper()
		l.t.Fatalf("%v\n%s", err, l.describe())
	default:
	}
}

func (l *load) describe() string {
	var text strings.Builder
	fmt.Fprintf(&text, "the nodes are %v", *l.addresses.Load())
	for _, c := range l.clients {
		fmt.Fprintf(&text, "\n%s %s", c.Connect.ID, c.doing.Load())
	}
	return text.String()
}

type client struct {
	*load
	workload.Client
	random *rand.Rand
	doing  atomic.Value // a string
}

// errLeft ends a connection that the client itself is done with.
var errLeft = errors.New("it left")

func (c *client) roam() {
	for ended := error(nil); !c.stopped.Load(); time.Sleep(time.Duration(c.random.Int64N(int64(workload.PingTime)))) {
		addresses := *c.addresses.Load()
		address := addresses[c.random.IntN(len(addresses))]
		c.doing.Store(fmt.Sprintf("went to %s at %s, after: %v", address, time.Now().Format("15:04:05.000"), ended))
		conn, err := net.DialTimeout("tcp", address, silence)
		if ended = err; err != nil {
			continue
		}
		ended = c.converse(rig.Wrap(c.t, conn.(*net.TCPConn), c.Connect.Version))
		if !expected(ended) {
			c.faults <- fmt.Errorf("%s on %s at %s: %w", c.Connect.ID, address, time.Now().Format("15:04:05.000"), ended)
			return
		}
	}
}

func (c *client) converse(conn *rig.Raw) error {
	defer conn.Conn.Close()
	_ = conn.Conn.SetReadDeadline(time.Now().Add(greeting)) // the read reports a closed socket
	return c.Converse(conn, func(p rig.Packet) error {
		_ = conn.Conn.SetReadDeadline(time.Now().Add(silence)) // likewise
		if p.Type == packets.CONNACK {
			c.connections.Add(1)
		} else if p.Type == packets.PINGRESP && (c.stopped.Load() || c.random.IntN(stay) == 0) {
			return errLeft
		}
		return nil
	})
}

// expected reports whether a connection ended for a reason that a client must expect.
func expected(ended error) bool {
	refusal, refused := errors.AsType[workload.Refusal](ended)
	switch {
	case !refused:
		return errors.Is(ended, errLeft) || workload.Broken(ended)
	case refusal.Type == packets.CONNACK:
		return refusal.Reason == packets.ConnackServerUnavailable || refusal.Reason == 3
	}
	return refusal.Type == packets.SUBACK || retryable[refusal.Reason]
}

// The CONNECT of an abandoned connection can come late, and take the session over.
var retryable = map[byte]bool{0x88: true, packets.DisconnectServerShuttingDown: true, packets.DisconnectSessionTakenOver: true}
