package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/e2e/workload"
)

const (
	queue              = "moved"
	moversSubscription = "movers"
)

var fromQueue = amqp.ReceiverOptions{SourceCapabilities: []string{"queue"}}

func sharedDurable(name string) amqp.ReceiverOptions {
	return amqp.ReceiverOptions{
		Name: name + "|global", SourceCapabilities: []string{"topic", "shared", "global"},
		SourceDurability: amqp.DurabilityUnsettledState, SourceExpiryPolicy: amqp.ExpiryPolicyNever,
	}
}

// An amqpConn is a connection of Azure's client, with one session.
type amqpConn struct {
	*amqp.Session
	t      testing.TB
	conn   *amqp.Conn
	socket net.Conn
}

// dialAMQP takes the client ID, which by-client dispatch needs to be the same on each connection.
func dialAMQP(t testing.TB, b *rig.Broker, id string) *amqpConn {
	socket, err := net.DialTimeout("tcp", b.AMQP, rig.Patience)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	c := &amqpConn{t: t, socket: socket}
	ctx, cancel := patience()
	defer cancel()
	c.conn, err = amqp.NewConn(ctx, socket, &amqp.ConnOptions{ContainerID: id, HostName: "localhost", SASLType: amqp.SASLTypeAnonymous()})
	must(t, err)
	c.Session, err = c.conn.NewSession(ctx, nil)
	must(t, err)
	return c
}

func patience() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), rig.Patience)
}

func (c *amqpConn) receiver(address string, credit int32, options amqp.ReceiverOptions) *amqp.Receiver {
	ctx, cancel := patience()
	defer cancel()
	options.Credit = credit
	receiver, err := c.NewReceiver(ctx, address, &options)
	must(c.t, err)
	return receiver
}

// end has no takeover to offer: AMQP has none.
func (c *amqpConn) end(o order) order {
	if o.move == leave {
		must(c.t, c.conn.Close())
	} else {
		abort(c.socket)
	}
	return o
}

func (l *load) addAMQPMember(s *subscription, t traits, address string, options amqp.ReceiverOptions) {
	c := l.addClient("amqp-consumer", t, s)
	c.converse = func(t testing.TB, b *rig.Broker) order {
		conn := dialAMQP(t, b, c.name)
		receiver := conn.receiver(address, 200, options)
		for c.setReady(true); ; {
			if o, ends := c.next(); ends {
				return conn.end(o)
			}
			ctx, cancel := context.WithTimeout(context.Background(), workload.PingTime)
			delivery, err := receiver.Receive(ctx, nil)
			if cancel(); errors.Is(err, context.DeadlineExceeded) {
				continue
			}
			must(t, err)
			m, err := workload.FromPayload(delivery.GetData())
			must(t, err)
			must(t, s.Record(m))
			must(t, receiver.AcceptMessage(context.Background(), delivery))
		}
	}
}

// An amqpPublisher sends persistent messages, and again those that it had no answer to.
type amqpPublisher struct {
	mu         sync.Mutex
	sent, done int
	stopped    bool
}

func (p *amqpPublisher) Progress() (sent, done int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sent, p.done
}

func (p *amqpPublisher) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
}

// advance notes what is acknowledged, and begins more messages.
func (p *amqpPublisher) advance(done, more int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done = done; !p.stopped {
		p.sent += max(more, 0)
	}
}

func (l *load) addAMQPPublisher() {
	index, p := len(l.publishers), new(amqpPublisher)
	l.publishers = append(l.publishers, publisher{1, p})
	c := l.addClient("amqp-publisher", roams, nil)
	c.converse = func(t testing.TB, b *rig.Broker) order {
		conn := dialAMQP(t, b, c.name)
		// The watch ends the test if an answer is late, and that ends these calls.
		ctx := t.Context()
		relay, err := conn.NewSender(ctx, "", nil)
		must(t, err)
		c.setReady(true)
		for pace := time.Tick(workload.PingTime); ; <-pace {
			var receipts []amqp.SendReceipt
			sent, done := p.Progress()
			for n := done; n < sent; n++ {
				m := workload.Message{Publisher: index, QoS: 1, N: n}
				receipt, err := relay.SendWithReceipt(ctx, &amqp.Message{
					Header: &amqp.MessageHeader{Durable: true}, Properties: &amqp.MessageProperties{To: new(m.Topic())}, Data: [][]byte{m.Payload()},
				}, nil)
				must(t, err)
				receipts = append(receipts, receipt)
			}
			if o, ends := c.next(); ends {
				return conn.end(o)
			}
			for _, receipt := range receipts {
				state, err := receipt.Wait(ctx)
				if _, accepted := state.(*amqp.StateAccepted); !accepted {
					t.Fatalf("a message got %+v (error: %v)", state, err)
				}
			}
			p.advance(sent, l.allowance(index, sent))
		}
	}
}

// addMover adds a member of a shared durable subscription that moves its messages to
// the queue, in transactions. It rolls some back, and is cut off in the middle of others.
func (l *load) addMover() {
	c := l.addClient("mover", roams, nil)
	c.consumes = true
	random := rand.New(rand.NewPCG(*seed, uint64(len(l.clients))))
	c.converse = func(t testing.TB, b *rig.Broker) order {
		conn := rawamqp.Open(t, b, c.name)
		from := conn.Link(rawamqp.Durably(rawamqp.From(moversSubscription+"|global", "load/#", "topic", "shared", "global")))
		to, coordinator := conn.Link(rawamqp.To(queue, "queue")), conn.Coordinator()
		c.setReady(true)
		for pace := time.Tick(workload.PingTime); ; <-pace {
			work := conn.Drain(from, 500)
			txn := conn.Declare(coordinator)
			if len(work) > 0 {
				conn.Settle(work, codec.KindAccepted, txn)
				bodies := make([]string, len(work))
				for i, d := range work {
					bodies[i] = d.Body
				}
				conn.Send(to, txn, bodies...)
			}
			switch o, ends := c.next(); {
			case !ends:
			case o.move == leave:
				conn.Close()
				return o
			default:
				if o.move == takeOver { // here, a reset that races with the commit
					conn.Command(coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
				}
				abort(conn.Socket)
				return o
			}
			rollBack := random.IntN(10) == 0
			conn.Must(conn.Discharge(coordinator, txn, rollBack))
			conn.Skipped = nil // the flows that gave it credit
			if len(work) > 0 && rollBack {
				l.tally.rollbacks.Add(1)
			} else if len(work) > 0 {
				l.tally.commits.Add(1)
			}
		}
	}
}
