package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestReplicatedJMS(t *testing.T) {
	t.Parallel()
	runTenants(t, evenlyLed(t, rig.StartCluster(t, 3)), map[string]func(*testing.T, *tenant){
		"every durable type follows its consumer": jmsDurablesFollow,
		"selectors and browsers":                  jmsSelectorsAndBrowsers,
		"a drain sees what was just sent":         jmsDrainSeesAll,
		"in use on another node":                  jmsInUseElsewhere,
		"a queue made on all nodes at once":       jmsQueueMadeAtOnce,
		"commit and rollback":                     jmsCommitAndRollback,
		"pipelined commits keep their order":      jmsPipelinedCommits,
	})
}

// evenlyLed waits until each node leads its share. A change of leader repeats what is in flight.
func evenlyLed(t *testing.T, c *rig.Cluster) *rig.Cluster {
	t.Helper()
	c.AwaitSettled()
	rig.Eventually(t, "the leaders to be spread", func() bool {
		var view api.Cluster
		c.Nodes[0].MustAPI(http.MethodGet, "/api/v1/cluster", "", &view)
		led := map[string]int{}
		for _, p := range view.Partitions {
			led[p.Leader]++
		}
		return !slices.ContainsFunc(c.Nodes, func(n *rig.Node) bool { return led[n.Name] < len(view.Partitions)/len(c.Nodes) })
	})
	return c
}

func (x *tenant) rawJMS(node int, id string) *rawamqp.Client {
	x.t.Helper()
	return rawamqp.Open(x.t, x.node(node), x.own(id))
}

func (x *tenant) toQueue(name string) codec.Attach { return rawamqp.To(x.own(name), "queue") }

func (x *tenant) fromQueue(name string) codec.Attach {
	return rawamqp.From("any", x.own(name), "queue")
}

// scatter sends each body as a client of its own, so that they lie in many partitions.
func (x *tenant) scatter(to codec.Attach, bodies ...string) {
	x.t.Helper()
	for i, body := range bodies {
		c := x.rawJMS(i%len(x.Nodes), "sender of "+body)
		c.Send(c.Link(to), nil, body)
		c.Close()
	}
}

func jmsDurablesFollow(_ *testing.T, x *tenant) {
	topic := x.own("t")
	sources := []codec.Attach{
		rawamqp.Durably(rawamqp.From("unshared", topic, "topic")),
		rawamqp.Durably(rawamqp.From("private", topic, "topic", "shared")),
		rawamqp.Durably(rawamqp.From(x.name+"|global", topic, "topic", "shared", "global")),
		rawamqp.From("named", "$durable/n/"+topic, "topic"),
		rawamqp.From("exclusive", "$durable-exclusive/e/"+topic, "topic"),
		x.fromQueue("q"),
	}
	visit := func(node int, bodies ...string) {
		c := x.rawJMS(node, "app")
		for _, source := range sources {
			if all := c.HasInAnyOrder(c.Link(source), bodies...); len(all) > 0 {
				c.Settle(all, codec.KindAccepted, nil)
			}
		}
		c.Close()
	}
	visit(0)
	for _, node := range []int{1, 2, 0} {
		bodies := strings.Fields(strings.ReplaceAll("a# b# c# d# e# f#", "#", fmt.Sprint(node)))
		x.scatter(rawamqp.To(topic), bodies...)
		x.scatter(x.toQueue("q"), bodies...)
		visit(node, bodies...)
	}
	visit(1)
}

func jmsSelectorsAndBrowsers(_ *testing.T, x *tenant) {
	const urgent = "JMSPriority > 4"
	selective := rawamqp.Filtered(rawamqp.Durably(rawamqp.From("urgent", x.own("t"), "topic")), codec.KindSelectorFilter, urgent)
	c := x.rawJMS(0, "app")
	c.Link(selective)
	c.Close()
	var high, low []string
	for i := range 6 {
		c = x.rawJMS(i%3, fmt.Sprint("sender", i))
		high, low = append(high, fmt.Sprint("high", i)), append(low, fmt.Sprint("low", i))
		for _, to := range []uint32{c.Link(x.toQueue("q")), c.Link(rawamqp.To(x.own("t")))} {
			c.Send(to, nil, low[i])
			header := codec.Header{Durable: true, Priority: codec.Some[uint8](9)}
			c.Post(codec.Transfer{Handle: to}, codec.AppendData(header.Append(nil), []byte(high[i])))
			c.Must(c.AwaitOutcome())
		}
	}
	browse := func(node int, bodies ...string) {
		browser, source := x.rawJMS(node, "browser"), x.fromQueue("q")
		source.Source.DistributionMode = []byte("copy")
		browser.Settle(browser.HasInAnyOrder(browser.Link(source), bodies...), codec.KindAccepted, nil)
		browser.Close()
	}
	browse(0, slices.Concat(high, low)...)
	c = x.rawJMS(1, "app")
	c.HasInAnyOrder(c.Link(selective), high...)
	c.Settle(c.HasInAnyOrder(c.Link(rawamqp.Filtered(x.fromQueue("q"), codec.KindSelectorFilter, urgent)), high...), codec.KindAccepted, nil)
	c.Close()
	browse(2, low...)
	c = x.rawJMS(0, "app")
	c.HasInAnyOrder(c.Link(x.fromQueue("q")), low...)
}

func jmsDrainSeesAll(_ *testing.T, x *tenant) {
	c := x.rawJMS(0, "app")
	queue, unshared := c.Link(x.fromQueue("q")), c.Link(rawamqp.Durably(rawamqp.From("sub", x.own("t"), "topic")))
	for _, body := range amqpBodies(12) {
		sender := x.rawJMS(1, "sender of "+body)
		sender.Send(sender.Link(x.toQueue("q")), nil, body)
		c.Takes(queue, body)
		sender.Send(sender.Link(rawamqp.To(x.own("t"))), nil, body)
		c.Takes(unshared, body)
	}
}

func jmsInUseElsewhere(_ *testing.T, x *tenant) {
	shared := rawamqp.Durably(rawamqp.From(x.name+"|global", x.own("t"), "topic", "shared", "global"))
	lookup := codec.Attach{Name: shared.Name, Role: codec.Receiver}
	exclusive := rawamqp.From("any", "$durable-exclusive/e/"+x.own("t"), "topic")
	user, other := x.rawJMS(0, "user"), x.rawJMS(1, "other")
	user.Link(shared)
	user.Link(exclusive)
	x.scatter(rawamqp.To(x.own("t")), "backlog")
	other.Refused(other.Detach(other.Link(lookup), true), codec.ResourceLocked, x.name)
	other.Refuses(exclusive, codec.ResourceLocked, "/e/")
	other.Refuses(rawamqp.Durably(rawamqp.From(x.name+"|global", x.own("elsewhere"), "topic", "shared", "global")), codec.ResourceLocked, x.name)

	user.Close()
	other.Takes(other.Link(exclusive), "backlog")
	other.Must(other.Detach(other.Link(lookup), true))
	late := x.rawJMS(2, "late")
	late.Refuses(lookup, codec.NotFound, x.name)
	late.Has(late.Link(shared), 0)
}

// A node that loses the race may close the connection, but not lose what it accepted.
func jmsQueueMadeAtOnce(t *testing.T, x *tenant) {
	for round := range 5 {
		name := fmt.Sprint("q", round)
		var senders []*rawamqp.Client
		for node := range x.Nodes {
			senders = append(senders, x.rawJMS(node, fmt.Sprint(name, " sender", node)))
		}
		for _, c := range senders {
			to := x.toQueue(name)
			to.InitialDeliveryCount = codec.Some[uint32](0)
			c.Put(&to)
			c.Post(codec.Transfer{}, rawamqp.Persistent(c.Socket.LocalAddr().String()))
		}
		var accepted []string
		for _, c := range senders {
			if rawamqp.KindOf(c.Await(codec.KindDisposition, codec.KindClose)) == codec.KindDisposition {
				accepted = append(accepted, c.Socket.LocalAddr().String())
			}
		}
		c := x.rawJMS(round%3, name+" reader")
		got := rawamqp.SortedBodies(c.Drain(c.Link(x.fromQueue(name)), 10))
		if len(accepted) == 0 || slices.ContainsFunc(accepted, func(body string) bool { return !slices.Contains(got, body) }) {
			t.Fatalf("%q were accepted, and the queue has %q", accepted, got)
		}
	}
}

func jmsCommitAndRollback(t *testing.T, x *tenant) {
	bodies := amqpBodies(12)
	x.scatter(x.toQueue("in"), bodies...)
	c, reader := x.rawJMS(1, "worker"), x.rawJMS(2, "reader")
	coordinator, in, out, results := c.Coordinator(), c.Link(x.fromQueue("in")), c.Link(x.toQueue("out")), reader.Link(x.fromQueue("out"))
	txn := c.Declare(coordinator)
	c.Settle(c.HasInAnyOrder(in, bodies...), codec.KindAccepted, txn)
	c.Send(out, txn, "rolled back")
	c.Must(c.Discharge(coordinator, txn, true))

	again := c.Collect(in, len(bodies))
	if slices.ContainsFunc(again, func(d rawamqp.Delivery) bool { return d.Failures != 1 }) {
		t.Fatalf("after one rollback came %v", again)
	}
	txn = c.Declare(coordinator)
	c.Settle(again, codec.KindAccepted, txn)
	c.Send(out, txn, "a", "b")
	reader.Has(results, 0)
	c.Must(c.Discharge(coordinator, txn, false))
	reader.Takes(results, "a", "b")
	c.Close()
	reader.Has(reader.Link(x.fromQueue("in")), 0)
}

// Commits with acknowledgements take longer than other commits, sends and a close.
func jmsPipelinedCommits(_ *testing.T, x *tenant) {
	x.scatter(x.toQueue("in"), "x", "y")
	c := x.rawJMS(0, "worker")
	coordinator, out := c.Coordinator(), c.Link(x.toQueue("out"))
	work := c.HasInAnyOrder(c.Link(x.fromQueue("in")), "x", "y")
	var txns [3][]byte
	for i, body := range []string{"1", "3", "4"} {
		txns[i] = c.Declare(coordinator)
		c.Send(out, txns[i], body)
	}
	c.Settle(work[:1], codec.KindAccepted, txns[0])
	c.Settle(work[1:], codec.KindAccepted, txns[1])
	c.Command(coordinator, (&codec.Discharge{TxnID: txns[0]}).Append(nil))
	c.Post(codec.Transfer{Handle: out}, rawamqp.Persistent("2"))
	c.Command(coordinator, (&codec.Discharge{TxnID: txns[1]}).Append(nil))
	c.Command(coordinator, (&codec.Discharge{TxnID: txns[2]}).Append(nil))
	c.Write(new(codec.Close).Append(nil))
	c.Must(c.AwaitOutcome())
	c.Must(c.AwaitClose())

	c = x.rawJMS(1, "reader")
	c.Has(c.Link(x.fromQueue("out")), 0, "1", "2", "3", "4")
	c.Has(c.Link(x.fromQueue("in")), 0)
}

// A mover's transactions each take messages from one queue, and send them to two others.
type mover struct {
	*rawamqp.Client
	coordinator, from uint32
	targets           []uint32
}

func (x *tenant) mover(node int, id string) *mover {
	c := x.rawJMS(node, id)
	return &mover{c, c.Coordinator(), c.Link(x.fromQueue("from")), []uint32{c.Link(x.toQueue("left")), c.Link(x.toQueue("right"))}}
}

func (m *mover) stage(work []rawamqp.Delivery) (txn []byte) {
	txn = m.Declare(m.coordinator)
	m.Settle(work, codec.KindAccepted, txn)
	for _, target := range m.targets {
		m.Send(target, txn, rawamqp.SortedBodies(work)...)
	}
	return txn
}

// moveTheRest goes on until all have moved, and requires that each did so once.
func (x *tenant) moveTheRest(node int, bodies []string) {
	x.t.Helper()
	m, auditor := x.mover(node, "last mover"), x.rawJMS(node, "auditor")
	left, right := auditor.Link(x.fromQueue("left")), auditor.Link(x.fromQueue("right"))
	var moved []rawamqp.Delivery
	rig.Eventually(x.t, "all messages to move", func() bool {
		work := m.Drain(m.from, uint32(len(bodies)))
		for one := range slices.Chunk(work, 1) {
			if err := m.Discharge(m.coordinator, m.stage(one), false); err != nil {
				m.Refused(err, codec.TransactionRollback, "gone to another consumer")
			}
		}
		moved = append(moved, auditor.Drain(left, uint32(2*len(bodies)))...)
		return len(work) == 0 && len(moved) >= len(bodies)
	})
	if got, want := rawamqp.SortedBodies(moved), slices.Sorted(slices.Values(bodies)); !slices.Equal(got, want) {
		x.t.Fatalf("moved %q\nwant %q", got, want)
	}
	auditor.HasInAnyOrder(right, bodies...)
}

// A partition's new leader sends again what the old one had lent to a consumer.
func TestReplicatedJMSCommitsAMessageOnce(t *testing.T) {
	t.Parallel()
	x, bodies := newTenant(t, evenlyLed(t, rig.StartCluster(t, 3))), amqpBodies(24)
	x.scatter(x.toQueue("from"), bodies...)
	slow := x.mover(0, "slow")
	txn := slow.stage(slow.Collect(slow.from, len(bodies)))
	quick := x.mover(1, "quick")
	x.Nodes[2].Stop()
	quick.Must(quick.Discharge(quick.coordinator, quick.stage(quick.Collect(quick.from, 1)), false))
	slow.Refused(slow.Discharge(slow.coordinator, txn, false), codec.TransactionRollback, "gone to another consumer")
	x.moveTheRest(1, bodies)
}

// The node dies with commits at every step: each starts a moment after the one before.
func TestReplicatedJMSTransactionsAreAtomicAcrossAKill(t *testing.T) {
	t.Parallel()
	const transactions, each, senders = 40, 3, 12
	x, bodies := newTenant(t, evenlyLed(t, rig.StartCluster(t, 3))), amqpBodies(transactions*each)
	for some := range slices.Chunk(bodies, len(bodies)/senders) {
		c := x.rawJMS(1, "sender of "+some[0])
		c.Send(c.Link(x.toQueue("from")), nil, some...)
	}
	m := x.mover(0, "mover")
	work := m.Collect(m.from, len(bodies))
	var txns [][]byte
	for some := range slices.Chunk(work, each) {
		txns = append(txns, m.stage(some))
	}
	began := time.Now()
	m.Must(m.Discharge(m.coordinator, txns[0], false))
	commitTime := time.Since(began)
	for _, txn := range txns[1:] {
		m.Command(m.coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
		time.Sleep(commitTime / 10)
	}
	x.Nodes[0].Kill()
	x.moveTheRest(1, bodies)
}

// A message for one subscription passes from a durable one to one in memory, whose node then dies.
func TestReplicatedJMSLoanOutlivesItsNode(t *testing.T) {
	t.Parallel()
	x := newTenant(t, evenlyLed(t, rig.StartCluster(t, 3)))
	durable := rawamqp.Durably(rawamqp.From("sub", x.own("t"), "topic"))
	owner, borrower, sender := x.rawJMS(0, "owner"), x.rawJMS(0, "borrower"), x.jms(1, "sender")
	handle, m := owner.Link(durable), amqpPersistent("lent")
	m.ApplicationProperties = map[string]any{"rota_delivery": "any"}
	amqpMust(t, sender.sender(x.own("t")).Send(sender.ctx, m, nil))
	owner.Collect(handle, 1)
	handle = borrower.Link(rawamqp.From("any", x.own("t")))
	owner.Close()
	borrower.Collect(handle, 1)
	borrower.Link(x.toQueue("q")) // its answer waits until the loan is committed
	x.Nodes[0].Kill()

	owner = x.rawJMS(1, "owner")
	wantEqual(t, "the message", owner.Collect(owner.Link(durable), 1)[0].Body, "lent")
}

func TestReplicatedJMSInAMinority(t *testing.T) {
	t.Parallel()
	x := newTenant(t, evenlyLed(t, rig.NewRelayedCluster(t, 3, rig.Options{}).Start()))
	sentAway := func(c *rawamqp.Client, cause string) {
		t.Helper()
		c.Refused(c.AwaitClose(), codec.ConnectionForced, cause)
		for _, frame := range c.Skipped {
			if kind := rawamqp.KindOf(frame); kind == codec.KindDisposition || kind == codec.KindAttach {
				t.Fatalf("a connection that was sent away got %v", kind)
			}
		}
	}
	bodies, own := amqpBodies(6), rawamqp.Durably(rawamqp.From("own", x.own("t"), "topic"))
	x.scatter(x.toQueue("from"), bodies...)
	m := x.mover(0, "mover")
	txn := m.stage(m.Collect(m.from, len(bodies)))
	consumer, waiting, idle, plain := x.rawJMS(0, "consumer"), x.rawJMS(0, "waiting"), x.rawJMS(0, "idle"), x.rawJMS(0, "plain")
	consumer.Link(own)
	waitingOut, idleOut := waiting.Link(x.toQueue("q")), idle.Link(x.toQueue("q"))
	plainIn, plainOut := plain.Link(rawamqp.From("any", x.own("plain"))), plain.Link(rawamqp.To(x.own("plain")))

	x.Partition(x.Nodes[0])
	waiting.Post(codec.Transfer{Handle: waitingOut}, rawamqp.Persistent("unanswered"))
	m.Command(m.coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
	for _, c := range []*rawamqp.Client{consumer, waiting, m.Client} {
		sentAway(c, "majority")
	}
	idle.Post(codec.Transfer{Handle: idleOut}, rawamqp.Persistent("refused"))
	sentAway(idle, "majority")
	for _, a := range []codec.Attach{x.fromQueue("q"), own, {Name: own.Name, Role: codec.Receiver}} {
		c := x.rawJMS(0, "latecomer")
		c.Put(&a)
		sentAway(c, "majority")
	}
	plain.Send(plainOut, nil, "still served")
	plain.Takes(plainIn, "still served")
	unconfirmed := x.rawJMS(0, "unconfirmed")

	rig.Eventually(t, "the lease to lapse", func() bool { return strings.Contains(x.Nodes[1].Log()+x.Nodes[2].Log(), "lease has lapsed") })
	x.Heal()
	x.Await(x.Nodes...)
	unconfirmed.Link(x.fromQueue("q"))
	unconfirmed.Put(&codec.Attach{Name: own.Name, Handle: 1, Role: codec.Receiver, Source: own.Source})
	sentAway(unconfirmed, "has not confirmed")
	x.moveTheRest(0, bodies)
}
