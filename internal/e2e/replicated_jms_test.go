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

func (x *tenant) rawJMS(node int, id string) *rawAMQP {
	x.t.Helper()
	return openRawAMQP(x.t, x.node(node), x.own(id))
}

func (x *tenant) toQueue(name string) codec.Attach { return linkTo(x.own(name), "queue") }

func (x *tenant) fromQueue(name string) codec.Attach { return linkFrom("any", x.own(name), "queue") }

// scatter sends each body as a client of its own, so that they lie in many partitions.
func (x *tenant) scatter(to codec.Attach, bodies ...string) {
	x.t.Helper()
	for i, body := range bodies {
		c := x.rawJMS(i%len(x.Nodes), "sender of "+body)
		c.send(c.link(to), nil, body)
		c.close()
	}
}

func sortedBodies(all []rawDelivery) []string {
	bodies := make([]string, len(all))
	for i, d := range all {
		bodies[i] = d.body
	}
	slices.Sort(bodies)
	return bodies
}

// hasInAnyOrder is has for the messages of several publishers.
func (c *rawAMQP) hasInAnyOrder(handle uint32, bodies ...string) []rawDelivery {
	c.t.Helper()
	all := c.drain(handle, uint32(len(bodies))+10)
	if got, want := sortedBodies(all), slices.Sorted(slices.Values(bodies)); !slices.Equal(got, want) {
		c.t.Fatalf("got %q\nwant %q", got, want)
	}
	return all
}

// collect waits for n messages, and leaves no credit.
func (c *rawAMQP) collect(handle uint32, n int) (all []rawDelivery) {
	c.t.Helper()
	c.grant(handle, uint32(n), false)
	for range n {
		all = append(all, c.delivery(c.await(codec.KindTransfer)))
	}
	return all
}

func jmsDurablesFollow(_ *testing.T, x *tenant) {
	topic := x.own("t")
	sources := []codec.Attach{
		durably(linkFrom("unshared", topic, "topic")),
		durably(linkFrom("private", topic, "topic", "shared")),
		durably(linkFrom(x.name+"|global", topic, "topic", "shared", "global")),
		linkFrom("named", "$durable/n/"+topic, "topic"),
		linkFrom("exclusive", "$durable-exclusive/e/"+topic, "topic"),
		x.fromQueue("q"),
	}
	visit := func(node int, bodies ...string) {
		c := x.rawJMS(node, "app")
		for _, source := range sources {
			if all := c.hasInAnyOrder(c.link(source), bodies...); len(all) > 0 {
				c.settle(all, codec.KindAccepted, nil)
			}
		}
		c.close()
	}
	visit(0)
	for _, node := range []int{1, 2, 0} {
		bodies := strings.Fields(strings.ReplaceAll("a# b# c# d# e# f#", "#", fmt.Sprint(node)))
		x.scatter(linkTo(topic), bodies...)
		x.scatter(x.toQueue("q"), bodies...)
		visit(node, bodies...)
	}
	visit(1)
}

func jmsSelectorsAndBrowsers(_ *testing.T, x *tenant) {
	const urgent = "JMSPriority > 4"
	selective := filtered(durably(linkFrom("urgent", x.own("t"), "topic")), codec.KindSelectorFilter, urgent)
	c := x.rawJMS(0, "app")
	c.link(selective)
	c.close()
	var high, low []string
	for i := range 6 {
		c = x.rawJMS(i%3, fmt.Sprint("sender", i))
		high, low = append(high, fmt.Sprint("high", i)), append(low, fmt.Sprint("low", i))
		for _, to := range []uint32{c.link(x.toQueue("q")), c.link(linkTo(x.own("t")))} {
			c.send(to, nil, low[i])
			header := codec.Header{Durable: true, Priority: codec.Some[uint8](9)}
			c.post(codec.Transfer{Handle: to}, codec.AppendData(header.Append(nil), []byte(high[i])))
			c.must(c.awaitOutcome())
		}
	}
	browse := func(node int, bodies ...string) {
		browser, source := x.rawJMS(node, "browser"), x.fromQueue("q")
		source.Source.DistributionMode = []byte("copy")
		browser.settle(browser.hasInAnyOrder(browser.link(source), bodies...), codec.KindAccepted, nil)
		browser.close()
	}
	browse(0, slices.Concat(high, low)...)
	c = x.rawJMS(1, "app")
	c.hasInAnyOrder(c.link(selective), high...)
	c.settle(c.hasInAnyOrder(c.link(filtered(x.fromQueue("q"), codec.KindSelectorFilter, urgent)), high...), codec.KindAccepted, nil)
	c.close()
	browse(2, low...)
	c = x.rawJMS(0, "app")
	c.hasInAnyOrder(c.link(x.fromQueue("q")), low...)
}

func jmsDrainSeesAll(_ *testing.T, x *tenant) {
	c := x.rawJMS(0, "app")
	queue, unshared := c.link(x.fromQueue("q")), c.link(durably(linkFrom("sub", x.own("t"), "topic")))
	for _, body := range amqpBodies(12) {
		sender := x.rawJMS(1, "sender of "+body)
		sender.send(sender.link(x.toQueue("q")), nil, body)
		c.takes(queue, body)
		sender.send(sender.link(linkTo(x.own("t"))), nil, body)
		c.takes(unshared, body)
	}
}

func jmsInUseElsewhere(_ *testing.T, x *tenant) {
	shared := durably(linkFrom(x.name+"|global", x.own("t"), "topic", "shared", "global"))
	lookup := codec.Attach{Name: shared.Name, Role: codec.Receiver}
	exclusive := linkFrom("any", "$durable-exclusive/e/"+x.own("t"), "topic")
	user, other := x.rawJMS(0, "user"), x.rawJMS(1, "other")
	user.link(shared)
	user.link(exclusive)
	x.scatter(linkTo(x.own("t")), "backlog")
	other.refused(other.detach(other.link(lookup), true), codec.ResourceLocked, x.name)
	other.refuses(exclusive, codec.ResourceLocked, "/e/")
	other.refuses(durably(linkFrom(x.name+"|global", x.own("elsewhere"), "topic", "shared", "global")), codec.ResourceLocked, x.name)

	user.close()
	other.takes(other.link(exclusive), "backlog")
	other.must(other.detach(other.link(lookup), true))
	late := x.rawJMS(2, "late")
	late.refuses(lookup, codec.NotFound, x.name)
	late.has(late.link(shared), 0)
}

// A node that loses the race may close the connection, but not lose what it accepted.
func jmsQueueMadeAtOnce(t *testing.T, x *tenant) {
	for round := range 5 {
		name := fmt.Sprint("q", round)
		var senders []*rawAMQP
		for node := range x.Nodes {
			senders = append(senders, x.rawJMS(node, fmt.Sprint(name, " sender", node)))
		}
		for _, c := range senders {
			to := x.toQueue(name)
			to.InitialDeliveryCount = codec.Some[uint32](0)
			c.put(&to)
			c.post(codec.Transfer{}, encodePersistent(c.socket.LocalAddr().String()))
		}
		var accepted []string
		for _, c := range senders {
			if frameKind(c.await(codec.KindDisposition, codec.KindClose)) == codec.KindDisposition {
				accepted = append(accepted, c.socket.LocalAddr().String())
			}
		}
		c := x.rawJMS(round%3, name+" reader")
		got := sortedBodies(c.drain(c.link(x.fromQueue(name)), 10))
		if len(accepted) == 0 || slices.ContainsFunc(accepted, func(body string) bool { return !slices.Contains(got, body) }) {
			t.Fatalf("%q were accepted, and the queue has %q", accepted, got)
		}
	}
}

func jmsCommitAndRollback(t *testing.T, x *tenant) {
	bodies := amqpBodies(12)
	x.scatter(x.toQueue("in"), bodies...)
	c, reader := x.rawJMS(1, "worker"), x.rawJMS(2, "reader")
	coordinator, in, out, results := c.coordinator(), c.link(x.fromQueue("in")), c.link(x.toQueue("out")), reader.link(x.fromQueue("out"))
	txn := c.declare(coordinator)
	c.settle(c.hasInAnyOrder(in, bodies...), codec.KindAccepted, txn)
	c.send(out, txn, "rolled back")
	c.must(c.discharge(coordinator, txn, true))

	again := c.collect(in, len(bodies))
	if slices.ContainsFunc(again, func(d rawDelivery) bool { return d.failures != 1 }) {
		t.Fatalf("after one rollback came %v", again)
	}
	txn = c.declare(coordinator)
	c.settle(again, codec.KindAccepted, txn)
	c.send(out, txn, "a", "b")
	reader.has(results, 0)
	c.must(c.discharge(coordinator, txn, false))
	reader.takes(results, "a", "b")
	c.close()
	reader.has(reader.link(x.fromQueue("in")), 0)
}

// Commits with acknowledgements take longer than other commits, sends and a close.
func jmsPipelinedCommits(_ *testing.T, x *tenant) {
	x.scatter(x.toQueue("in"), "x", "y")
	c := x.rawJMS(0, "worker")
	coordinator, out := c.coordinator(), c.link(x.toQueue("out"))
	work := c.hasInAnyOrder(c.link(x.fromQueue("in")), "x", "y")
	var txns [3][]byte
	for i, body := range []string{"1", "3", "4"} {
		txns[i] = c.declare(coordinator)
		c.send(out, txns[i], body)
	}
	c.settle(work[:1], codec.KindAccepted, txns[0])
	c.settle(work[1:], codec.KindAccepted, txns[1])
	c.command(coordinator, (&codec.Discharge{TxnID: txns[0]}).Append(nil))
	c.post(codec.Transfer{Handle: out}, encodePersistent("2"))
	c.command(coordinator, (&codec.Discharge{TxnID: txns[1]}).Append(nil))
	c.command(coordinator, (&codec.Discharge{TxnID: txns[2]}).Append(nil))
	c.write(new(codec.Close).Append(nil))
	c.must(c.awaitOutcome())
	c.must(c.awaitClose())

	c = x.rawJMS(1, "reader")
	c.has(c.link(x.fromQueue("out")), 0, "1", "2", "3", "4")
	c.has(c.link(x.fromQueue("in")), 0)
}

// A mover's transactions each take messages from one queue, and send them to two others.
type mover struct {
	*rawAMQP
	coordinator, from uint32
	targets           []uint32
}

func (x *tenant) mover(node int, id string) *mover {
	c := x.rawJMS(node, id)
	return &mover{c, c.coordinator(), c.link(x.fromQueue("from")), []uint32{c.link(x.toQueue("left")), c.link(x.toQueue("right"))}}
}

func (m *mover) stage(work []rawDelivery) (txn []byte) {
	txn = m.declare(m.coordinator)
	m.settle(work, codec.KindAccepted, txn)
	for _, target := range m.targets {
		m.send(target, txn, sortedBodies(work)...)
	}
	return txn
}

// moveTheRest goes on until all have moved, and requires that each did so once.
func (x *tenant) moveTheRest(node int, bodies []string) {
	x.t.Helper()
	m, auditor := x.mover(node, "last mover"), x.rawJMS(node, "auditor")
	left, right := auditor.link(x.fromQueue("left")), auditor.link(x.fromQueue("right"))
	var moved []rawDelivery
	rig.Eventually(x.t, "all messages to move", func() bool {
		work := m.drain(m.from, uint32(len(bodies)))
		for one := range slices.Chunk(work, 1) {
			if err := m.discharge(m.coordinator, m.stage(one), false); err != nil {
				m.refused(err, codec.TransactionRollback, "gone to another consumer")
			}
		}
		moved = append(moved, auditor.drain(left, uint32(2*len(bodies)))...)
		return len(work) == 0 && len(moved) >= len(bodies)
	})
	if got, want := sortedBodies(moved), slices.Sorted(slices.Values(bodies)); !slices.Equal(got, want) {
		x.t.Fatalf("moved %q\nwant %q", got, want)
	}
	auditor.hasInAnyOrder(right, bodies...)
}

// A partition's new leader sends again what the old one had lent to a consumer.
func TestReplicatedJMSCommitsAMessageOnce(t *testing.T) {
	t.Parallel()
	x, bodies := newTenant(t, evenlyLed(t, rig.StartCluster(t, 3))), amqpBodies(24)
	x.scatter(x.toQueue("from"), bodies...)
	slow := x.mover(0, "slow")
	txn := slow.stage(slow.collect(slow.from, len(bodies)))
	quick := x.mover(1, "quick")
	x.Nodes[2].Stop()
	quick.must(quick.discharge(quick.coordinator, quick.stage(quick.collect(quick.from, 1)), false))
	slow.refused(slow.discharge(slow.coordinator, txn, false), codec.TransactionRollback, "gone to another consumer")
	x.moveTheRest(1, bodies)
}

// The node dies with commits at every step: each starts a moment after the one before.
func TestReplicatedJMSTransactionsAreAtomicAcrossAKill(t *testing.T) {
	t.Parallel()
	const transactions, each, senders = 40, 3, 12
	x, bodies := newTenant(t, evenlyLed(t, rig.StartCluster(t, 3))), amqpBodies(transactions*each)
	for some := range slices.Chunk(bodies, len(bodies)/senders) {
		c := x.rawJMS(1, "sender of "+some[0])
		c.send(c.link(x.toQueue("from")), nil, some...)
	}
	m := x.mover(0, "mover")
	work := m.collect(m.from, len(bodies))
	var txns [][]byte
	for some := range slices.Chunk(work, each) {
		txns = append(txns, m.stage(some))
	}
	began := time.Now()
	m.must(m.discharge(m.coordinator, txns[0], false))
	commitTime := time.Since(began)
	for _, txn := range txns[1:] {
		m.command(m.coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
		time.Sleep(commitTime / 10)
	}
	x.Nodes[0].Kill()
	x.moveTheRest(1, bodies)
}

// A message for one subscription passes from a durable one to one in memory, whose node then dies.
func TestReplicatedJMSLoanOutlivesItsNode(t *testing.T) {
	t.Parallel()
	x := newTenant(t, evenlyLed(t, rig.StartCluster(t, 3)))
	durable := durably(linkFrom("sub", x.own("t"), "topic"))
	owner, borrower, sender := x.rawJMS(0, "owner"), x.rawJMS(0, "borrower"), x.jms(1, "sender")
	handle, m := owner.link(durable), amqpPersistent("lent")
	m.ApplicationProperties = map[string]any{"rota_delivery": "any"}
	amqpMust(t, sender.sender(x.own("t")).Send(sender.ctx, m, nil))
	owner.collect(handle, 1)
	handle = borrower.link(linkFrom("any", x.own("t")))
	owner.close()
	borrower.collect(handle, 1)
	borrower.link(x.toQueue("q")) // its answer waits until the loan is committed
	x.Nodes[0].Kill()

	owner = x.rawJMS(1, "owner")
	wantEqual(t, "the message", owner.collect(owner.link(durable), 1)[0].body, "lent")
}

func TestReplicatedJMSInAMinority(t *testing.T) {
	t.Parallel()
	x := newTenant(t, evenlyLed(t, rig.NewRelayedCluster(t, 3, rig.Options{}).Start()))
	sentAway := func(c *rawAMQP, cause string) {
		t.Helper()
		c.refused(c.awaitClose(), codec.ConnectionForced, cause)
		for _, frame := range c.skipped {
			if kind := frameKind(frame); kind == codec.KindDisposition || kind == codec.KindAttach {
				t.Fatalf("a connection that was sent away got %v", kind)
			}
		}
	}
	bodies, own := amqpBodies(6), durably(linkFrom("own", x.own("t"), "topic"))
	x.scatter(x.toQueue("from"), bodies...)
	m := x.mover(0, "mover")
	txn := m.stage(m.collect(m.from, len(bodies)))
	consumer, waiting, idle, plain := x.rawJMS(0, "consumer"), x.rawJMS(0, "waiting"), x.rawJMS(0, "idle"), x.rawJMS(0, "plain")
	consumer.link(own)
	waitingOut, idleOut := waiting.link(x.toQueue("q")), idle.link(x.toQueue("q"))
	plainIn, plainOut := plain.link(linkFrom("any", x.own("plain"))), plain.link(linkTo(x.own("plain")))

	x.Partition(x.Nodes[0])
	waiting.post(codec.Transfer{Handle: waitingOut}, encodePersistent("unanswered"))
	m.command(m.coordinator, (&codec.Discharge{TxnID: txn}).Append(nil))
	for _, c := range []*rawAMQP{consumer, waiting, m.rawAMQP} {
		sentAway(c, "majority")
	}
	idle.post(codec.Transfer{Handle: idleOut}, encodePersistent("refused"))
	sentAway(idle, "majority")
	for _, a := range []codec.Attach{x.fromQueue("q"), own, {Name: own.Name, Role: codec.Receiver}} {
		c := x.rawJMS(0, "latecomer")
		c.put(&a)
		sentAway(c, "majority")
	}
	plain.send(plainOut, nil, "still served")
	plain.takes(plainIn, "still served")
	unconfirmed := x.rawJMS(0, "unconfirmed")

	rig.Eventually(t, "the lease to lapse", func() bool { return strings.Contains(x.Nodes[1].Log()+x.Nodes[2].Log(), "lease has lapsed") })
	x.Heal()
	x.Await(x.Nodes...)
	unconfirmed.link(x.fromQueue("q"))
	unconfirmed.put(&codec.Attach{Name: own.Name, Handle: 1, Role: codec.Receiver, Source: own.Source})
	sentAway(unconfirmed, "has not confirmed")
	x.moveTheRest(0, bodies)
}
