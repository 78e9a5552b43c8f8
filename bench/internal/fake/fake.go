// Package fake is a tiny broker for tests, which misbehaves on request. It
// speaks just enough MQTT 5, MQTT 3.1.1 and core NATS.
package fake

import (
	"bufio"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Broker is configured by its exported fields, before it serves. Messages are
// numbered from 0 as they arrive.
type Broker struct {
	NATS           bool
	Password       string // required if set
	ReceiveMaximum uint16 // stated in CONNACK if set

	// Copies says how often to deliver a message; once if nil. The whole broker
	// stands still while it runs.
	Copies func(n int) int
	// Late makes a message wait for the next one.
	Late func(n int) bool
	// Ack gives a PUBACK's reason code, or -1 to withhold it; 0 if nil.
	Ack func(n int) int
	// Unsuback does the same for every UNSUBACK.
	Unsuback int

	listener net.Listener
	tasks    sync.WaitGroup

	mu            sync.Mutex // held while any packet is handled
	closed        bool
	conns         []*conn
	subscriptions []*subscription
	sessions      map[string]bool // by client ID: is it persistent?
	topics        map[string]bool
	published     int
	unsubscribed  []string
	late          []message
}

type conn struct {
	net.Conn
	in       *bufio.Reader
	v5       bool
	verbose  bool // in NATS
	packetID uint16
}

type message struct {
	topic   string
	qos     byte
	payload []byte
}

type subscription struct {
	group, filter string
	id            string // by which its client ends it
	members       []*conn
	turn          int
}

// Start serves on a loopback port until the test ends, and returns the address.
func (b *Broker) Start(t testing.TB) string {
	t.Helper()
	if err := b.Listen("127.0.0.1:0"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		b.Close()
		b.tasks.Wait()
	})
	return b.listener.Addr().String()
}

// Listen serves in the background.
func (b *Broker) Listen(addr string) (err error) {
	if b.listener, err = net.Listen("tcp", addr); err != nil {
		return err
	}
	b.sessions, b.topics = map[string]bool{}, map[string]bool{}
	b.tasks.Go(func() {
		for {
			socket, err := b.listener.Accept()
			if err != nil {
				return
			}
			b.tasks.Go(func() { b.serve(&conn{Conn: socket, in: bufio.NewReader(socket)}) })
		}
	})
	return nil
}

func (b *Broker) serve(c *conn) {
	defer c.Close()
	b.mu.Lock()
	b.conns = append(b.conns, c)
	closed := b.closed
	b.mu.Unlock()
	switch {
	case closed:
	case b.NATS:
		b.serveNATS(c)
	default:
		b.serveMQTT(c)
	}
}

// Close drops every connection, as a crash would.
func (b *Broker) Close() {
	_ = b.listener.Close()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for _, c := range b.conns {
		_ = c.Close()
	}
}

// Stats is what the broker has seen.
type Stats struct {
	Published, Topics, Subscriptions, PersistentSessions int
}

// Stats may not be called from a hook.
func (b *Broker) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := Stats{Published: b.published, Topics: len(b.topics), Subscriptions: len(b.subscriptions)}
	for _, persistent := range b.sessions {
		if persistent {
			stats.PersistentSessions++
		}
	}
	return stats
}

// Unsubscribed lists the filters that were subscribed to and then given up.
func (b *Broker) Unsubscribed() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.unsubscribed)
}

// unsubscribe ends an unshared subscription.
func (b *Broker) unsubscribe(c *conn, id string) {
	i := slices.IndexFunc(b.subscriptions, func(s *subscription) bool { return s.members[0] == c && s.id == id })
	if i >= 0 {
		b.unsubscribed = append(b.unsubscribed, b.subscriptions[i].filter)
		b.subscriptions = slices.Delete(b.subscriptions, i, i+1)
	}
}

func (b *Broker) subscribe(c *conn, group, filter, id string) {
	i := slices.IndexFunc(b.subscriptions, func(s *subscription) bool {
		return group != "" && s.group == group && s.filter == filter
	})
	if i < 0 {
		i = len(b.subscriptions)
		b.subscriptions = append(b.subscriptions, &subscription{group: group, filter: filter, id: id})
	}
	b.subscriptions[i].members = append(b.subscriptions[i].members, c)
}

// publish returns the message's number.
func (b *Broker) publish(m message, deliver func(*conn, message)) int {
	n, copies := b.published, 1
	b.published++
	b.topics[m.topic] = true
	if b.Copies != nil {
		copies = b.Copies(n)
	}
	if b.Late != nil && b.Late(n) {
		b.late = append(b.late, m)
		return n
	}
	for _, m := range append(slices.Repeat([]message{m}, copies), b.late...) {
		for _, s := range b.subscriptions {
			if matches(s.filter, m.topic) {
				deliver(s.members[s.turn%len(s.members)], m)
				s.turn++
			}
		}
	}
	b.late = nil
	return n
}

func matches(filter, topic string) bool {
	for {
		want, filterRest, moreFilter := strings.Cut(filter, "/")
		got, topicRest, moreTopic := strings.Cut(topic, "/")
		if want == "#" {
			return true
		}
		if want != "+" && want != got {
			return false
		}
		if !moreFilter || !moreTopic {
			return moreFilter == moreTopic || filterRest == "#"
		}
		filter, topic = filterRest, topicRest
	}
}
