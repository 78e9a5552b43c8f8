// Package client holds the load generator's own minimal clients. They allocate
// nothing per message. Apart from the AMQP codec they share no code with the
// broker, so that one mistake cannot hide on both sides.
package client

import (
	"context"
	"crypto/tls"
	"time"
)

// ReceiveMaximum is how many unacknowledged deliveries a subscriber accepts.
const ReceiveMaximum = 8192

// Config says how to reach a broker.
type Config struct {
	Addr     string
	TLS      *tls.Config // nil for none
	Username string
	Password string
	Timeout  time.Duration // for each answer while connecting and subscribing
}

// Driver speaks one protocol to one broker. It is safe for concurrent use.
type Driver interface {
	// Topic translates a topic or filter from MQTT's syntax, keeping its length.
	Topic(name string) string
	// Dial connects a client. The connection is dropped when ctx ends.
	Dial(ctx context.Context, session Session) (Conn, error)
	// Cleanup removes what closed connections have left on the broker.
	Cleanup(ctx context.Context) error
}

// Session describes one client.
type Session struct {
	ID         string
	QoS        int    // of everything it publishes or subscribes to
	Persistent bool   // its subscriptions outlive the connection
	Payload    int    // size of every payload it sends or receives
	Window     int    // most messages that a subscription of its will be behind
	Replicas   int    // NATS: of its subscriptions' streams and consumers; 0 for one
	ManyTopics bool   // it overwrites the topics of its slots
	Churns     bool   // it is used as a Churner
	KeySize    int    // MQTT 5: of the rota_key in each slot; 0 for none
	Dispatch   string // MQTT 5: the rota_dispatch of its subscriptions, if any
}

// Subscription is a filter in the driver's syntax.
type Subscription struct {
	Filter  string
	Name    string // letters and digits, the same for all members
	Members int    // 0 if it is not shared
}

// Slot is one message of a staged batch. Its fields are views of the encoded
// bytes, to be overwritten between sends.
type Slot struct {
	Topic   []byte
	Key     []byte
	Payload []byte
}

// Sink is told what a connection receives, once per read.
type Sink interface {
	// Received borrows the payloads until it returns. acked is how many more
	// publishes the broker has taken responsibility for or, on a Churner, how
	// many more subscribes and unsubscribes it has confirmed.
	Received(payloads [][]byte, acked int) error
}

// Conn is one connection. Subscribe and Stage come before Serve; from then on
// one goroutine may Send while any other pings or closes.
type Conn interface {
	// Subscribe returns once the broker has confirmed every subscription.
	Subscribe(subs []Subscription) error
	// Stage encodes the batch that Send writes.
	Stage(topic string, count int) ([]Slot, error)
	// SendLimit is how many unacknowledged publishes the broker accepts.
	SendLimit() int
	// Send publishes the first n slots in one write.
	Send(n int) error
	// Serve reads and acknowledges until the connection or the sink fails.
	Serve(sink Sink) error
	// Ping asks for a sign of life, and Answered reports whether all have come.
	Ping() error
	Answered() bool
	Close()
}

// Churner is a Conn that can change its subscriptions while it is served, in
// place of sending. Those of MQTT and NATS are.
type Churner interface {
	// Replace subscribes to each fresh filter and unsubscribes from as many of
	// the oldest, in one write, with a request for each. It awaits no answer.
	Replace(oldest, fresh []string) error
}

// batch is a run of equally long encoded messages.
type batch struct {
	wire   []byte
	stride int
}

// newBatch repeats head, a blank payload and tail. The topic lies at
// head[topicAt:][:topicLen].
func newBatch(head []byte, topicAt, topicLen, payload int, tail string, count int) (batch, []Slot) {
	b := batch{stride: len(head) + payload + len(tail)}
	b.wire = make([]byte, b.stride*count)
	slots := make([]Slot, count)
	for i := range slots {
		message := b.wire[i*b.stride:][:b.stride]
		copy(message, head)
		copy(message[len(head)+payload:], tail)
		slots[i] = Slot{Topic: message[topicAt:][:topicLen], Payload: message[len(head):][:payload]}
	}
	return b, slots
}
