package e2e

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A tenant is one test's use of a cluster that others may share. It keeps to
// topics and client IDs of its own.
type tenant struct {
	*rig.Cluster
	t    *testing.T
	name string
}

func newTenant(t *testing.T, c *rig.Cluster) *tenant { return &tenant{c, t, path.Base(t.Name())} }

func runTenants(t *testing.T, c *rig.Cluster, tests map[string]func(*testing.T, *tenant)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(t, newTenant(t, c)) })
	}
}

// own makes a topic, filter or client ID the tenant's.
func (x *tenant) own(name ...any) string { return x.name + "/" + fmt.Sprint(name...) }

// group is a filter of the tenant's, shared under its name.
func (x *tenant) group(filter string) string {
	return "$SharedSubscription/" + x.name + "/" + x.own(filter)
}

func (x *tenant) node(n int) *rig.Broker { return x.Nodes[n].For(x.t) }

func (x *tenant) raw(node int, id string) *rig.Raw {
	x.t.Helper()
	return x.node(node).Raw(x.own(id, "@", node))
}

func (x *tenant) mqtt(node int, id string, options ...connectOption) *pahoMember {
	x.t.Helper()
	return (&pubSub{Broker: x.node(node), t: x.t}).connect(x.own(id, "@", node), options...)
}

func (x *tenant) jms(node int, id string) *amqpClient {
	x.t.Helper()
	return dialAMQP(x.t, x.node(node), x.own(id, "@", node))
}

// jmsGroup joins the subscription that group names.
func (x *tenant) jmsGroup() amqp.ReceiverOptions {
	return amqp.ReceiverOptions{Name: x.name + "|global", SourceCapabilities: []string{"topic", "shared", "global"}}
}

// pump sends numbers at QoS 1 in the background.
func (x *tenant) pump(node int, topic string, count, size int) *pump {
	x.t.Helper()
	return startPump(x.raw(node, "to "+topic), numberedOn(x.own(topic), 1, size), count, 50)
}

// received counts the messages that have come to a node over its links.
func (x *tenant) received(node int) int {
	return int(x.node(node).Metric("rota_cluster_link_messages_total", `direction="received"`))
}

func (m *pahoMember) send(topic, payloads string, properties ...string) {
	m.t.Helper()
	for payload := range strings.FieldsSeq(payloads) {
		m.PubWith(pahoMessage(topic, 1, payload, properties...))
	}
}

// A crew is consumers that acknowledge whatever comes, and a record of it.
type crew struct {
	x    *tenant
	pace atomic.Int64 // how long each message takes, in nanoseconds

	mu      sync.Mutex
	numbers map[string][]int // by consumer
}

func (x *tenant) crew() *crew { return &crew{x: x, numbers: map[string][]int{}} }

func (c *crew) record(consumer string, payload []byte) {
	time.Sleep(time.Duration(c.pace.Load()))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.numbers[consumer] = append(c.numbers[consumer], numberIn(payload))
}

func (c *crew) addMQTT(node int, name, filter string, qos byte, options ...string) {
	c.x.t.Helper()
	c.x.node(node).Paho5(c.x.own(name), func(connect *paho.Connect, config *paho.ClientConfig) {
		connect.Properties.ReceiveMaximum = new(uint16(1000))
		config.OnPublishReceived = []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			c.record(name, r.Packet.Payload)
			return true, nil
		}}
	}).SubWith(paho.SubscribeOptions{Topic: filter, QoS: qos}, &paho.SubscribeProperties{User: userProperties(options)})
}

func (c *crew) addJMS(node int, name, address string, options amqp.ReceiverOptions) {
	c.x.t.Helper()
	client := c.x.jms(node, name)
	options.Credit = 1000
	receiver := client.receiver(address, options)
	client.sender(c.x.own("unused"), "topic") // its answer comes after the credit has arrived
	go func() {
		for {
			m, err := receiver.Receive(client.ctx, nil)
			if err != nil || receiver.AcceptMessage(client.ctx, m) != nil {
				return // await tells if that was too soon
			}
			c.record(name, m.GetData())
		}
	}()
}

func (c *crew) had(consumer string) []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.numbers[consumer])
}

// await returns what each consumer has had, once that is total messages, and starts a new record.
func (c *crew) await(total int) (numbers map[string][]int) {
	c.x.t.Helper()
	counts := map[string]int{}
	defer func() {
		if numbers == nil {
			c.x.t.Logf("the consumers had %v", counts)
		}
	}()
	rig.Eventually(c.x.t, fmt.Sprint(total, " deliveries"), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		sum := 0
		for consumer, had := range c.numbers {
			counts[consumer], sum = len(had), sum+len(had)
		}
		if sum >= total {
			numbers, c.numbers = c.numbers, map[string][]int{}
		}
		return sum >= total
	})
	return numbers
}

// awaitShared wants the numbers below count once among all consumers.
func (c *crew) awaitShared(count int) map[string][]int {
	c.x.t.Helper()
	numbers := c.await(count)
	wantCount(c.x.t, "the consumers together", slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(numbers))...))), count)
	return numbers
}

// awaitCopies wants the numbers below count, in order, at each of so many consumers.
func (c *crew) awaitCopies(consumers, count int) {
	c.x.t.Helper()
	for consumer, had := range c.await(consumers * count) {
		wantCount(c.x.t, consumer, had, count)
	}
}

func wantCount(t *testing.T, who string, got []int, count int) {
	t.Helper()
	for i, n := range got {
		if n != i {
			t.Fatalf("%s: message %d of %d is number %d, amid %v", who, i, len(got), n, got[max(0, i-3):min(len(got), i+4)])
		}
	}
	if len(got) != count {
		t.Fatalf("%s: %d messages, want %d", who, len(got), count)
	}
}
