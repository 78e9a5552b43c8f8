package chaos

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	// Clients ping this often, and take the answers as their clock.
	pingTime = 100 * time.Millisecond
	// A client leaves a node that is silent for silence, or for greeting if it has yet to answer.
	silence  = 3 * time.Second
	greeting = 10 * time.Second
	// A client moves to another node about this often, in pings.
	stay = 100
)

// A load is clients that roam over the nodes until it stops.
type load struct {
	t          *testing.T
	ledgers    []*ledger
	publishers []*publisher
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
		*ledger
		members    int
		persistent bool
		options    packets.Properties
	}{
		{&ledger{filter: "chaos/#", qos: 1, follows: 1}, 1, true, packets.Properties{}},
		{&ledger{filter: "chaos/+/+", qos: 2, follows: 1}, 1, true, packets.Properties{}},
		{&ledger{filter: "$share/one/chaos/#", qos: 1}, 3, true, packets.Properties{}},
		{&ledger{filter: "$share/two/chaos/#", qos: 2}, 3, true, packets.Properties{}},
		// Only at QoS 1, since QoS 2 in flight ends with a clean session.
		{&ledger{filter: "$durable/keyed/chaos/#", qos: 1, follows: keys}, 3, false, keyed},
		{&ledger{filter: "$durable-exclusive/sole/chaos/#", qos: 1, follows: 1}, 2, false, packets.Properties{}},
	} {
		l.ledgers = append(l.ledgers, s.ledger)
		for member := range s.members {
			connect := rig.Connect{Version: rig.V5, ID: fmt.Sprintf("consumer-%d-%d", i, member)}
			role := &consumer{load: l, ledger: s.ledger, joins: !s.persistent, unreleased: map[uint16]message{}}
			if s.persistent {
				connect = rig.Persistent([]rig.Version{rig.V5, rig.V311}[member%2], connect.ID)
			}
			if s.persistent || member == 0 {
				c := nodes[member].Connect(connect)
				if codes := c.TrySubscribe(s.options, s.qos, s.filter); codes[0] != s.qos {
					t.Fatalf("%s: %v", s.filter, codes)
				}
				c.Disconnect()
			}
			l.clients = append(l.clients, &client{connect: connect, role: role})
		}
	}
	for i := range publishers {
		connect := rig.Connect{Version: rig.V5, ID: fmt.Sprintf("publisher-%d", i)}
		if i > 0 { // one that is clean must keep its order too
			connect = rig.Persistent([]rig.Version{rig.V5, rig.V311}[i/2%2], connect.ID)
			nodes[0].Connect(connect).Disconnect()
		}
		l.publishers = append(l.publishers, &publisher{load: l, index: i})
		l.clients = append(l.clients, &client{connect: connect, role: l.publishers[i]})
	}
	for i, c := range l.clients {
		c.load, c.random = l, rand.New(rand.NewPCG(seed, uint64(i+1)))
		l.running.Go(c.roam)
	}
	t.Cleanup(l.stop)
	return l
}

func (l *load) setNodes(nodes []*rig.Node) {
	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, n.Addr)
	}
	l.addresses.Store(&addresses)
}

func (l *load) sent() (sent counts) {
	for i, p := range l.publishers {
		sent[i] = int(p.sent.Load())
	}
	return sent
}

func (l *load) acknowledged() (done counts) {
	for i, p := range l.publishers {
		done[i] = int(p.done.Load())
	}
	return done
}

func (l *load) stopPublishing() {
	for _, p := range l.publishers {
		p.mu.Lock()
		p.last = true
		p.mu.Unlock()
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
		fmt.Fprintf(&text, "\n%s %s", c.connect.ID, c.doing.Load())
	}
	return text.String()
}

// A role is a client's protocol state, which outlives its connections. It changes
// before the packet that speaks of it is written, so it is right wherever one breaks.
type role interface {
	// Each returns what to send. answer also gets the PINGRESPs.
	resume(c *rig.Raw) []byte
	answer(p rig.Packet) ([]rig.Packet, error)
}

type client struct {
	*load
	connect rig.Connect
	role    role
	random  *rand.Rand
	doing   atomic.Value // a string
}

// errLeft is a connection's end for a reason that a client must expect.
var errLeft = errors.New("it left")

func (c *client) roam() {
	for ended := error(nil); !c.stopped.Load(); time.Sleep(time.Duration(c.random.Int64N(int64(pingTime)))) {
		addresses := *c.addresses.Load()
		address := addresses[c.random.IntN(len(addresses))]
		c.doing.Store(fmt.Sprintf("went to %s at %s, after: %v", address, time.Now().Format("15:04:05.000"), ended))
		conn, err := net.DialTimeout("tcp", address, silence)
		if ended = err; err != nil {
			continue
		}
		ended = c.converse(rig.Wrap(c.t, conn.(*net.TCPConn), c.connect.Version))
		if !errors.Is(ended, errLeft) && !errors.Is(ended, io.EOF) && !errors.Is(ended, io.ErrUnexpectedEOF) && !errors.As(ended, new(*net.OpError)) {
			c.faults <- fmt.Errorf("%s on %s at %s: %w", c.connect.ID, address, time.Now().Format("15:04:05.000"), ended)
			return
		}
	}
}

func (c *client) converse(conn *rig.Raw) error {
	defer conn.Conn.Close()
	_ = conn.Conn.SetReadDeadline(time.Now().Add(greeting)) // the read reports a closed socket
	if err := conn.Write(c.connect.Encode()); err != nil {
		return err
	}
	switch connack, err := conn.Read(); {
	case err != nil:
		return err
	case connack.Type == packets.CONNACK && (connack.Reason == packets.ConnackServerUnavailable || connack.Reason == 3):
		return fmt.Errorf("%w: %v", errLeft, connack)
	case connack.Type != packets.CONNACK || connack.Reason != 0 || connack.SessionPresent != c.connect.Resume:
		return fmt.Errorf("got %v with Session Present %t", connack, connack.SessionPresent)
	}
	c.connections.Add(1)
	go func() {
		for conn.Write([]byte{packets.PINGREQ << 4, 0}) == nil {
			time.Sleep(pingTime)
		}
	}()
	for out := c.role.resume(conn); ; {
		if err := conn.Write(out); err != nil {
			return err
		}
		_ = conn.Conn.SetReadDeadline(time.Now().Add(silence)) // the read reports a closed socket
		p, err := conn.Read()
		switch {
		case err != nil:
			return err
		case p.Type == packets.DISCONNECT && retryable[p.Reason]:
			return fmt.Errorf("%w: %v", errLeft, p)
		case p.Type == packets.PINGRESP && (c.stopped.Load() || c.random.IntN(stay) == 0):
			return errLeft
		}
		replies, err := c.role.answer(p)
		if err != nil {
			return err
		}
		out = conn.Encode(replies...)
	}
}

// The CONNECT of an abandoned connection can come late, and take the session over.
var retryable = map[byte]bool{0x88: true, packets.DisconnectServerShuttingDown: true, packets.DisconnectSessionTakenOver: true}
